"""Decomposition

A series as a trend, its seasons, what holidays and predictors add, and a remainder.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from duckstat.declare import (
    DOUBLE,
    Choice,
    Constant,
    Fields,
    Flag,
    List,
    Lists,
    Struct,
    Table,
    TimeSeries,
    WrongCall,
    aggregate,
    spell,
    whole_numbers,
)
from duckstat.functions.series.background import seasons_shown
from duckstat.functions.series.effects import effects_of
from duckstat.functions.series.holiday_dates import HOLIDAYS, Holidays
from duckstat.functions.series.predictors import NAMED_REGRESSORS
from duckstat.functions.series.seasons import SEASONAL_WINDOW, classical, stl_parts, usable_period
from duckstat.functions.series.steps import TIME, VALUE, WITH_PREDICTORS, Steps, each_usable, tables, unit_of
from duckstat.functions.series.timelines import PERIODS, Periods, Timeline, season_name, timeline_of
from duckstat.modelling import Terms

METHOD = Choice(
    "method", "stl", among=("stl", "classical"), sample="", doc="By loess, or by a moving mean and a fixed season."
)
ROBUST = Flag("robust", False, doc="Whether to keep outliers out of the trend and the season.")
WINDOW = Constant(
    "seasonal_window",
    SEASONAL_WINDOW,
    domain=whole_numbers(3, 10**6),
    doc="Over how many cycles the season may change.",
)
MULTIPLICATIVE = Flag(
    "multiplicative",
    False,
    by_name=True,
    sample="",
    doc="Whether the other parts are factors of the trend. Every value must then be above 0.",
)
_BY_CALENDAR = {"daily": "day", "weekly": "week", "yearly": "year"}


def _check(period: Periods, method: str, robust: bool) -> None:
    if method == "classical" and (robust or isinstance(period, list) or (period or 0) % 1):
        raise WrongCall("method is 'classical', which is not robust and has one whole period. Use 'stl'.")


def _several_seasons(
    y: np.ndarray, periods: list[int], window: int, robust: bool
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The trend, and each season that occurs twice. Each is found in turn, shortest first, from what others leave."""
    seasons = {period: np.zeros(len(y)) for period in sorted(periods) if usable_period(y, period) > 1}
    if not seasons:
        return stl_parts(y, 1, robust=robust)[0], {}
    for _ in range(2 if len(seasons) > 1 else 1):
        for number, period in enumerate(seasons):
            others = sum(own for each, own in seasons.items() if each != period)
            trend, seasons[period] = stl_parts(y - others, period, window + 4 * number, robust)
    return trend, seasons


class _Parts(NamedTuple):
    trend: np.ndarray
    seasons: dict[str, np.ndarray]  # by name, for those that were found
    holidays: np.ndarray
    predictors: np.ndarray


def _parts(
    steps: Steps,
    y: np.ndarray,
    timeline: Timeline,
    period: Periods,
    method: str,
    window: int,
    robust: bool,
    is_log: bool,
) -> _Parts:
    """Periods that are given are taken as they are. A whole one may change from cycle to cycle, even if it is long."""
    if period is None and method == "stl":
        whole = [int(each.period) for each in seasons_shown(y, timeline)]
        if steps.clock.steps_per_week == 1:  # a year of weeks is short enough for STL
            whole = [steps.clock.period]
            timeline = replace(timeline, long=[])
    else:
        given = period if isinstance(period, list) else [period or steps.clock.period]
        whole = [int(each) for each in given if each % 1 == 0]
        fractional = {season_name(steps.clock, each) for each in given if each % 1}
        timeline = replace(timeline, long=[each for each in timeline.long if each.name in fractional])
    effects = effects_of(y, timeline)
    y = y - effects.total

    if method == "classical" and 1 < whole[0] <= steps.n / 2:
        trend, season = map(np.log, classical(np.exp(y), whole[0], True)) if is_log else classical(y, whole[0])
        short = {whole[0]: np.resize(season, len(y))}
    else:
        trend, short = _several_seasons(y, whole, window | 1, robust)
    seasons = {name: curve.fitted for name, curve in effects.long.items()}
    for length, season in short.items():
        seasons[season_name(steps.clock, length)] = season
    return _Parts(trend, seasons, effects.of_holidays, effects.of_predictors)


def _parts_type(period: Periods, holidays: object, predictors: Terms) -> List:
    several = Struct(seasonals=List(DOUBLE)) if isinstance(period, list) else Struct()
    others = ["holidays"] * (holidays is not None) + ["predictors"] * bool(predictors)
    return Table(Struct(time=TIME), "value trend seasonal remainder", several, *_BY_CALENDAR, *others)


@aggregate(
    VALUE, TIME, PERIODS, METHOD, ROBUST, WINDOW, HOLIDAYS, NAMED_REGRESSORS, MULTIPLICATIVE,
    state=WITH_PREDICTORS, returns=_parts_type, check=_check,
)  # fmt: skip
def decompose(
    series: TimeSeries,
    period: Periods,
    method: str,
    robust: bool,
    seasonal_window: int,
    holidays: Holidays | None,
    predictors: Terms,
    multiplicative: bool,
) -> Lists:
    """A row for each step, whose value is `trend + seasonal + remainder`, plus `holidays` and `predictors` if given.

    `daily`, `weekly` and `yearly` are the parts of `seasonal`, and NULL for a season that was not found. With a list of
    periods, `seasonals` has the part of each. A gap has a trend and a seasonal part, but no value. If the series does
    not cover more than two seasons, `seasonal` is NULL and the trend is a plain loess.

    Example:
        SELECT unnest(decompose(i + 10 * (i % 2), i, period := 2), recursive := true) FROM range(6) t(i)
    """

    def table(steps: Steps) -> Fields:
        if multiplicative and (lowest := np.nanmin(steps.y)) <= 0:
            raise WrongCall(
                f"y is {spell(float(lowest))}, but must be above 0 for a multiplicative form. Take the additive one."
            )
        unit = unit_of(steps.y)
        y = np.log(steps.y) if multiplicative else steps.y / unit
        timeline = timeline_of(steps, 0, period, holidays, series.time_zone)
        parts = _parts(steps, y, timeline, period, method, seasonal_window, robust, multiplicative)
        seasonal = sum(parts.seasons.values())
        absent = np.full(len(y), np.nan)
        columns = {
            "trend": parts.trend,
            "seasonal": seasonal if parts.seasons else absent,
            "remainder": y - parts.trend - seasonal - parts.holidays - parts.predictors,
            **{field: parts.seasons.get(name, absent) for field, name in _BY_CALENDAR.items()},
        }
        if isinstance(period, list):
            columns["seasonals"] = np.array(
                [parts.seasons.get(season_name(steps.clock, each), absent) for each in period]
            ).T
        if holidays is not None:
            columns["holidays"] = parts.holidays
        if predictors:
            columns["predictors"] = parts.predictors
        in_units = {name: np.exp(each) if multiplicative else unit * each for name, each in columns.items()}
        return {"time": steps.times, "value": steps.y} | in_units

    result = tables(each_usable(series, table, predictors, threads_from=5000), series.in_time_type)
    if (seasons := result.elements.get("seasonals")) is not None:
        result.elements["seasonals"] = Lists(np.full(len(seasons), seasons.shape[1]), seasons.ravel())
    return result
