"""What holidays, and the days around them, add to a series."""

from typing import NamedTuple

import numpy as np

from duckstat.declare import interruptible
from duckstat.functions.series.background import Background, background_of
from duckstat.functions.series.shrinking import long_run_variance, shrunk_slopes
from duckstat.functions.series.timelines import AROUND, Timeline

_YEARLY_MEMORY = 0.75  # the weight of a holiday beside that of a year later
_MOST_NAMED_HOLIDAYS = 60  # with more, all have the same effects
_ALL = ""  # stands for every holiday


class HolidayTerm(NamedTuple):
    name: str
    offset: int  # in days from the holiday
    is_rest: bool = False  # whether it is a share of the way down or up to the week's most unusual day


def _names_for(name: str) -> list[str]:
    """A day off in place of a holiday is like that holiday, and like other such days."""
    plain, _, remark = name.partition(";")[0].partition(" (")
    return [plain, "observed"] if remark.startswith("observed") else [plain]


def holiday_terms(days: np.ndarray, holidays: dict[int, str]) -> dict[HolidayTerm, np.ndarray]:
    """The steps at which each term is not 0. The days must be in order."""
    are_named = len({_names_for(name)[0] for name in holidays.values()}) <= _MOST_NAMED_HOLIDAYS
    found: dict[HolidayTerm, list[np.ndarray]] = {}
    for day, name in interruptible(sorted(holidays.items())):
        for offset in (0, *(each for each in AROUND if day + each not in holidays)):
            if len(steps := np.arange(*np.searchsorted(days, [day + offset, day + offset + 1]))):
                for own in [_ALL, *_names_for(name)] if are_named else [_ALL]:
                    found.setdefault(HolidayTerm(own, offset), []).append(steps)
    return {term: np.concatenate(steps) for term, steps in found.items()}


def usual_days(is_known: np.ndarray, terms: dict[HolidayTerm, np.ndarray]) -> np.ndarray:
    """The past steps that have a value and are not near a holiday, unless too few would be left."""
    is_usual = is_known.copy()
    for term, steps in terms.items():
        if abs(term.offset) < 2:
            is_usual[steps[steps < len(is_usual)]] = False
    return is_usual if 2 * np.count_nonzero(is_usual) > np.count_nonzero(is_known) else is_known


def _slopes(
    remainder: np.ndarray, terms: dict[HolidayTerm, np.ndarray], to_rest: np.ndarray, steps_per_day: float
) -> np.ndarray:
    """Each holiday has the effect of all, and as much of its own as its history bears out."""
    is_near = np.zeros(len(to_rest), bool)
    is_near[np.concatenate(list(terms.values()))] = True
    rows = np.flatnonzero(is_near[: len(remainder)] & ~np.isnan(remainder))
    if not len(rows):
        return np.zeros(len(terms))
    x = np.array([np.isin(rows, steps) * (to_rest[rows] if term.is_rest else 1.0) for term, steps in terms.items()])
    _, families = np.unique(
        [(term.name == _ALL, abs(term.offset), term.is_rest) for term in terms], axis=0, return_inverse=True
    )
    noise = 2 * long_run_variance(remainder, steps_per_day)  # days near a holiday vary more than others
    recency = _YEARLY_MEMORY ** ((len(remainder) - rows) / steps_per_day / 365 / 2)
    return shrunk_slopes(
        x * recency, remainder[rows] * recency, max(noise, 1e-12 * np.mean(remainder[rows] ** 2)), families
    )


def _to_day_of_rest(timeline: Timeline, background: Background, season: np.ndarray) -> np.ndarray:
    """At each step, the week's most unusual day at that time less the step's own day. A holiday may be like it."""
    week = next((each for each in timeline.short if each.name == "week" and each.period == background.period), None)
    weekdays = len(np.unique(timeline.days % 7))
    if week is None or background.period % weekdays:
        return np.zeros(len(timeline))
    by_day = np.zeros((7, background.period // weekdays))
    time_of_day = week.places % by_day.shape[1]
    by_day[timeline.days % 7, time_of_day] = season[week.places]
    by_day = by_day[np.unique(timeline.days % 7)]
    unusual = by_day[np.abs(by_day - np.median(by_day, axis=0)).sum(axis=1).argmax()]
    return unusual[time_of_day] - season[week.places]


def holiday_part(
    y: np.ndarray, timeline: Timeline, background: Background, terms: dict[HolidayTerm, np.ndarray]
) -> np.ndarray:
    to_rest = _to_day_of_rest(timeline, background, background.parts(y)[1])
    terms = terms | {term._replace(is_rest=True): steps for term, steps in terms.items() if abs(term.offset) < 2}
    slopes = _slopes(background.remainder(y), terms, to_rest, len(timeline) / len(np.unique(timeline.days)))
    effects = np.zeros(len(timeline))
    for (term, steps), slope in zip(terms.items(), slopes, strict=True):
        np.add.at(effects, steps, slope * (to_rest[steps] if term.is_rest else 1))
    return effects


def holiday_table(y: np.ndarray, timeline: Timeline) -> dict[HolidayTerm, float]:
    """Effects that do not depend on the weekday, and so can be stored."""
    if not (terms := holiday_terms(timeline.days, timeline.holidays)):
        return {}
    remainder = background_of(timeline, usual_days(~np.isnan(y), terms)).remainder(y)
    slopes = _slopes(remainder, terms, np.zeros(len(y)), len(y) / len(np.unique(timeline.days)))
    return dict(zip(terms, slopes.tolist(), strict=True))
