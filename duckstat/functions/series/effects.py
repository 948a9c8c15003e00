"""What holidays and predictors add to a series, beside its level and its short seasons."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from duckstat.declare import check_interrupt, interruptible
from duckstat.functions.series.long_seasons import Curve, long_season
from duckstat.functions.series.timelines import AROUND, Season, Timeline

_CYCLES_IN_A_LEVEL = 5
_LEAST_WINDOW = 15
_CLEARLY_LESS = 0.93
_YEARLY_MEMORY = 0.75  # the weight of a holiday beside that of a year later
_WILD = 5  # standard deviations
_MOST_NAMED_HOLIDAYS = 60  # with more, all have the same effects
_ALL = ""  # stands for every holiday


def robust_sd(values: np.ndarray) -> float:
    """Where most of them are 0, it goes by their mean size."""
    sizes = np.abs(values[~np.isnan(values)])
    usual = np.quantile(sizes, 0.8) / 1.2816
    return max(usual if usual > 1e-3 * sizes.mean() else 1.2533 * sizes.mean(), 1e-12)


@dataclass(frozen=True)
class Background:
    """A moving mean and a fixed season. Both are linear in the values, so predictors can lose theirs alike."""

    weights: np.ndarray  # of each past step, 0 or 1
    places: np.ndarray  # in the season
    period: int

    def _window_sums(self, values: np.ndarray) -> np.ndarray:
        reach = max(_CYCLES_IN_A_LEVEL * self.period, _LEAST_WINDOW) // 2
        totals = np.cumsum(np.concatenate([np.zeros(reach + 1), values, np.zeros(reach)]))
        return totals[2 * reach + 1 :] - totals[: len(values)]

    @cached_property
    def _counts(self) -> tuple[np.ndarray, np.ndarray]:
        in_windows = self._window_sums(self.weights)
        return in_windows, np.maximum(np.bincount(self.places, self.weights, self.period), 1)

    def parts(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The level at each step, and the effect of each place in the season."""
        in_windows, at_places = self._counts
        values = np.where(self.weights > 0, values, 0)
        season = np.zeros(self.period)
        for _ in range(3 if self.period > 1 else 1):
            level = self._window_sums(self.weights * (values - season[self.places])) / np.maximum(in_windows, 1)
            season = np.bincount(self.places, self.weights * (values - level), self.period) / at_places
        if not (has_level := in_windows > 0).all():
            level = np.interp(np.arange(len(level)), np.flatnonzero(has_level), level[has_level])
        return level, season

    def remainder(self, values: np.ndarray) -> np.ndarray:
        level, season = self.parts(values)
        return values - level - season[self.places]


def background_of(timeline: Timeline, is_used: np.ndarray) -> Background:
    """With the longest short season that has been seen."""
    count = len(is_used)
    if not (seasons := timeline.seasons_seen(np.count_nonzero(is_used))):
        return Background(1.0 * is_used, np.zeros(count, np.int64), 1)
    return Background(1.0 * is_used, seasons[-1].places[:count], int(seasons[-1].period))


def seasons_shown(y: np.ndarray, timeline: Timeline) -> list[Season]:
    """The shortest that has been seen, and a longer one if that explains clearly more."""
    is_known = ~np.isnan(y)
    count = np.count_nonzero(is_known)
    if len(seasons := timeline.seasons_seen(count)) < 2:
        return seasons
    shorter, longer = seasons
    both = background_of(timeline, is_known)
    level, season = both.parts(y)
    sizes = np.abs(y - level - season[both.places])[is_known]
    rest = (y - level)[is_known]
    places = shorter.places[: len(y)][is_known]
    rest -= (np.bincount(places, rest) / np.maximum(np.bincount(places), 1))[places]
    fitted_away = np.sqrt((count - longer.period) / (count - shorter.period))
    return seasons if sizes.mean() / fitted_away < _CLEARLY_LESS * np.abs(rest).mean() else [shorter]


def _shrunk(x: np.ndarray, y: np.ndarray, noise: float, families: np.ndarray) -> np.ndarray:
    """The slopes of y on x's rows, each under a normal prior whose variance is learned from it and its family."""
    gram = x @ x.T / noise
    products = x @ y / noise
    sizes = np.bincount(families)
    variances = np.full(len(x), max(np.mean(y**2), noise) * 10)
    for _ in interruptible(range(12)):
        sds = np.sqrt(variances)
        inverse = np.linalg.inv(sds[:, None] * gram * sds + np.eye(len(x)))
        slopes = sds * (inverse @ (sds * products))
        settled = np.maximum(1 - np.diagonal(inverse), 1e-9)  # how far each slope is decided by the rows
        of_family = (np.bincount(families, slopes**2) / np.bincount(families, settled))[families]
        variances = np.where(sizes[families] > 1, (slopes**2 + 2 * of_family) / (settled + 2), of_family)
        variances = np.minimum(variances, 1e10 * noise)
    return slopes


def _variance_of_mean(remainder: np.ndarray, steps: float) -> float:
    """The long-run variance: `steps` times the variance of the mean of so many values in a row."""
    sd = robust_sd(remainder)
    clipped = np.nan_to_num(remainder).clip(-3 * sd, 3 * sd)
    correlation = np.clip(np.nan_to_num(clipped[1:] @ clipped[:-1] / (clipped @ clipped)), 0, 0.99)
    return sd**2 * min((1 + correlation) / (1 - correlation), steps)


def _of_predictors(y: np.ndarray, predictors: np.ndarray, background: Background) -> np.ndarray:
    """At each step, from their past means."""
    is_used = background.weights > 0
    past = predictors[:, : len(y)][:, is_used]
    spans = np.ptp(past, axis=1)
    if not spans.any():
        return 0 * predictors.sum(axis=0)  # with their gaps
    standard = (predictors - past.mean(axis=1, keepdims=True)) / np.where(spans > 0, spans, np.inf)[:, None]
    x = np.array([background.remainder(each[: len(y)])[is_used] for each in interruptible(standard)])
    y = background.remainder(y)[is_used]
    unexplained = y - np.linalg.lstsq(x.T, y, 1e-8)[0] @ x
    noise = _variance_of_mean(unexplained, 10) * len(y) / max(len(y) - len(x), 1)
    return _shrunk(x, y, max(noise, 1e-12 * np.mean(y**2), 1e-30), np.arange(len(x))) @ standard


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


def holiday_slopes(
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
    noise = 2 * _variance_of_mean(remainder, steps_per_day)  # days near a holiday vary more than others
    recency = _YEARLY_MEMORY ** ((len(remainder) - rows) / steps_per_day / 365 / 2)
    return _shrunk(x * recency, remainder[rows] * recency, max(noise, 1e-12 * np.mean(remainder[rows] ** 2)), families)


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


def _of_holidays(
    y: np.ndarray, timeline: Timeline, background: Background, terms: dict[HolidayTerm, np.ndarray]
) -> np.ndarray:
    to_rest = _to_day_of_rest(timeline, background, background.parts(y)[1])
    terms = terms | {term._replace(is_rest=True): steps for term, steps in terms.items() if abs(term.offset) < 2}
    slopes = holiday_slopes(background.remainder(y), terms, to_rest, len(timeline) / len(np.unique(timeline.days)))
    effects = np.zeros(len(timeline))
    for (term, steps), slope in zip(terms.items(), slopes, strict=True):
        np.add.at(effects, steps, slope * (to_rest[steps] if term.is_rest else 1))
    return effects


def holiday_table(y: np.ndarray, timeline: Timeline) -> dict[HolidayTerm, float]:
    """Effects that do not depend on the weekday, and so can be stored."""
    if not (terms := holiday_terms(timeline.days, timeline.holidays)):
        return {}
    remainder = background_of(timeline, usual_days(~np.isnan(y), terms)).remainder(y)
    slopes = holiday_slopes(remainder, terms, np.zeros(len(y)), len(y) / len(np.unique(timeline.days)))
    return dict(zip(terms, slopes.tolist(), strict=True))


@dataclass(frozen=True)
class Effects:
    """At each step, past or coming."""

    of_holidays: np.ndarray
    of_predictors: np.ndarray
    long: dict[str, Curve]  # the long seasons that were found, by name

    @property
    def total(self) -> np.ndarray:
        return self.of_holidays + self.of_predictors + sum(each.fitted for each in self.long.values())

    @property
    def out_of_sample(self) -> np.ndarray:
        """With each cycle's long season learned from the others, as that of the future is."""
        return self.of_holidays + self.of_predictors + sum(each.from_others for each in self.long.values())


def usual_days(is_known: np.ndarray, terms: dict[HolidayTerm, np.ndarray]) -> np.ndarray:
    """The past steps that have a value and are not near a holiday, unless too few would be left."""
    is_usual = is_known.copy()
    for term, steps in terms.items():
        if abs(term.offset) < 2:
            is_usual[steps[steps < len(is_usual)]] = False
    return is_usual if 2 * np.count_nonzero(is_usual) > np.count_nonzero(is_known) else is_known


def effects_of(y: np.ndarray, timeline: Timeline) -> Effects:
    count = len(y)
    terms = holiday_terms(timeline.days, timeline.holidays)
    is_usual = usual_days(~np.isnan(y), terms)
    background = background_of(timeline, is_usual)
    of_holidays = np.zeros(len(timeline))
    of_predictors = np.zeros(len(timeline))
    if len(timeline.predictors):
        of_predictors = _of_predictors(y, timeline.predictors, background)
    if terms or len(timeline.predictors):
        remainder = background.remainder(y - of_predictors[:count])
        background = background_of(timeline, is_usual & (np.abs(remainder) <= _WILD * robust_sd(remainder)))
    if len(timeline.predictors):
        of_predictors = _of_predictors(y, timeline.predictors, background)
    if terms:
        of_holidays = _of_holidays(y - of_predictors[:count], timeline, background, terms)

    long = {}
    rest = y - (of_holidays + of_predictors)[:count]
    for season in timeline.long:
        check_interrupt()
        if count > 1.9 * season.period:
            _, short = background.parts(rest)
            if curve := long_season(rest - short[background.places], season):
                long[season.name] = curve
                rest = rest - curve.fitted[:count]
    return Effects(of_holidays, of_predictors, long)
