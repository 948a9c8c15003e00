"""What is known of each step of a series without its value: its place in each season, its holiday and predictors."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from duckstat.declare import Constant, Constants, Domain, WrongCall
from duckstat.declare.extending import Id, SqlType
from duckstat.functions.series.clocks import DAYS_IN_A_YEAR, Clock, first_days, months_of
from duckstat.functions.series.holiday_dates import Holidays
from duckstat.functions.series.steps import Steps, unit_of
from duckstat.functions.series.zones import on_wall_clock
from duckstat.numerics.libraries import scipy

Periods = float | list[float] | None

_DAYS_BEFORE_MONTH = np.array([0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334])
_MOST_SHORT_SEASONS = 2
_MONDAY = 4  # its days since 1970, modulo 7
AROUND = (-2, -1, 1, 2)  # the days from a holiday that may feel it


@dataclass(frozen=True)
class _Periods(Constants):
    @property
    def allowed(self) -> str:
        return f"{self.domain.wording}, or a list of up to five"

    def convert(self, value: Any, type: SqlType) -> Any:
        if type.id != Id.LIST:
            return Constant.convert(self, value, type)
        return super().convert(value, type) if len(set(value)) == len(value) <= 5 else None


PERIODS = _Periods(
    "period",
    None,
    domain=Domain("from 1 to 1,000,000", 1, 10**6),
    doc="The steps in a season, or a list such as `[7, 365.25]`. By default, those of the day, the week and the year.",
)


class Season(NamedTuple):
    """A short one has whole steps, and follows recent values. A long one is a smooth curve, learned from all cycles."""

    name: str
    period: float
    places: np.ndarray  # of each step: its number within a short season, or the cycles so far of a long one


@dataclass(frozen=True)
class Timeline:
    """Of a series' past steps, and then of some coming ones."""

    short: list[Season]  # the shortest first
    long: list[Season]
    predictors: np.ndarray  # a row for each term
    days: np.ndarray  # since 1970, or none if there are no holidays
    holidays: dict[int, str]  # by their days

    def __len__(self) -> int:
        return self.predictors.shape[1]

    def __getitem__(self, steps: slice) -> "Timeline":
        short, long = ([each._replace(places=each.places[steps]) for each in own] for own in (self.short, self.long))
        return Timeline(short, long, self.predictors[:, steps], self.days[steps], self.holidays)

    def seasons_seen(self, steps: int | np.integer) -> list[Season]:
        """The short ones that occur more than twice in so many steps."""
        return [each for each in self.short if steps > 2 * each.period]


def _years(days: np.ndarray) -> np.ndarray:
    """A date has the same place in every year. February 29 lies between its neighbours."""
    months = months_of(days)
    years, month = np.divmod(months, 12)
    day = days - first_days(months)
    return years + (_DAYS_BEFORE_MONTH[month] + day - ((month == 1) & (day == 28)) / 2) / 365


def season_name(clock: Clock, period: float) -> str:
    if clock.steps_per_year >= 2 and abs(period / clock.steps_per_year - 1) < 0.005:
        return "year"
    return {float(clock.steps_per_day): "day", clock.steps_per_week: "week"}.get(period, f"{period:g} steps")


def _wanted_periods(clock: Clock, period: Periods) -> list[float]:
    """For days and shorter steps, a single period is one more beside those of the calendar."""
    periods = period if isinstance(period, list) else [period or clock.period]
    if clock.steps_per_week > 1 and not isinstance(period, list) and period != 1:
        periods = [*periods, clock.steps_per_day, clock.steps_per_week, clock.steps_per_year]
    return sorted(
        {clock.steps_per_year if season_name(clock, each) == "year" else each for each in periods if each >= 2}
    )


def local_days(times: np.ndarray, clock: Clock, zone: str) -> np.ndarray:
    """Steps within a day go by the session's zone, even if they are even only in UTC."""
    is_within_day = clock.unit in ("tick", "opening hour")
    return on_wall_clock(times, zone if is_within_day else clock.zone) // clock.ticks_per_day


def _days_in_a_step(clock: Clock) -> int:
    """1 for anything up to a day."""
    is_coarse = clock.steps_per_week < 2 and clock.steps_per_year < 300
    return round(DAYS_IN_A_YEAR / clock.steps_per_year) if is_coarse else 1


def holidays_around(days: np.ndarray, holidays: Holidays, clock: Clock, dated_by_end: bool) -> dict[int, str]:
    """By their days. In a step of several days, a holiday is moved to the date of that step."""
    step = _days_in_a_step(clock)
    names = holidays.in_years_of(np.concatenate([days + min(*AROUND, -step), days + max(*AROUND, step)]))
    if step == 1:
        return names
    if dated_by_end:
        within = sorted(day for day in names if days[0] - step < day <= days[-1])
        return {int(days[days.searchsorted(day)]): names[day] for day in within}
    within = sorted(day for day in names if days[0] <= day < days[-1] + step)
    return {int(days[days.searchsorted(day, side="right") - 1]): names[day] for day in within}


def is_dated_by_end(steps: Steps, holidays: Holidays, zone: str) -> bool:
    """Whether each date ends its step. A week may start or end on a Sunday, so there the values have to tell."""
    clock = steps.clock
    if not clock.ticks_per_day:
        raise WrongCall(
            "holidays is given, but the times are whole numbers. Pass dates, or a predictor that marks the days."
        )
    if clock.unit == "month":
        return clock.anchor == 31
    if _days_in_a_step(clock) == 1:
        return False
    days = local_days(steps.times, clock, zone)
    if days[0] % 7 == _MONDAY:
        return False
    y = steps.y[steps.known_places] / unit_of(steps.y)
    unusual = y - scipy.ndimage.median_filter(y, 9, mode="mirror")

    def evidence(dated_by_end: bool) -> float:
        has_holiday = np.isin(days[steps.known_places], list(holidays_around(days, holidays, clock, dated_by_end)))
        return abs(np.nan_to_num(np.corrcoef(unusual, has_holiday)[0, 1])) * np.sqrt(steps.n)

    return evidence(True) > evidence(False) + 1


def timeline_of(steps: Steps, horizon: int, period: Periods, holidays: Holidays | None, zone: str) -> Timeline:
    clock = steps.clock
    times = np.concatenate([steps.times, steps.coming_times(horizon)])
    days = local_days(times, clock, zone) if clock.ticks_per_day else times
    numbers = np.arange(len(times))
    if clock.unit == "tick" and clock.steps_per_day:  # so that a season keeps to the wall clock
        numbers = on_wall_clock(times, zone) // clock.step

    short: list[Season] = []
    long = []
    for length in _wanted_periods(clock, period):
        name = season_name(clock, length)
        if length == int(length) and len(short) < _MOST_SHORT_SEASONS:
            short.append(Season(name, length, numbers % int(length)))
        else:
            long.append(Season(name, length, _years(days) if name == "year" else numbers / length))

    predictors = np.hstack([steps.predictors, steps.coming_predictors(horizon)])
    if holidays is None:
        return Timeline(short, long, predictors, days[:0], {})
    dated_by_end = is_dated_by_end(steps, holidays, zone)
    return Timeline(short, long, predictors, days, holidays_around(days, holidays, clock, dated_by_end))
