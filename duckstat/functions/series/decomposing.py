"""Decomposition and anomalies

A series as a trend, a season and a remainder, and the points that these leave unexplained.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    DOUBLE,
    Choice,
    Constant,
    Constants,
    Fields,
    Flag,
    List,
    Lists,
    Struct,
    Table,
    TimeSeries,
    WrongCall,
    aggregate,
    whole_numbers,
)
from duckstat.declare.extending import Id, SqlType
from duckstat.functions.series.seasons import SEASONAL_WINDOW, by_cycle, classical, filled, stl_parts, usable_period
from duckstat.functions.series.steps import PERIOD, SERIES, TIME, VALUE, Steps, count_of, each_usable, tables, unit_of
from duckstat.functions.series.stl import stl, trend_window
from duckstat.numerics.libraries import scipy


@dataclass(frozen=True)
class _Periods(Constants):
    @property
    def allowed(self) -> str:
        return f"{self.domain.wording}, or a list of up to five"

    def convert(self, value: Any, type: SqlType) -> Any:
        if type.id != Id.LIST:
            return Constant.convert(self, value, type)
        return super().convert(value, type) if len(set(value)) == len(value) <= 5 else None


PERIODS = _Periods("period", None, domain=PERIOD.domain, doc=f"{PERIOD.doc} A list gives several seasons.")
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
THRESHOLD = Constant("threshold", 5, domain=ABOVE_ZERO, doc="The least size of a score that counts.")


def _check(period: Any, method: str, robust: bool) -> None:
    if method == "classical" and (robust or isinstance(period, list)):
        raise WrongCall("method is 'classical', which is not robust and has one period. Use 'stl'.")


def _several_seasons(y: np.ndarray, periods: list[int], window: int, robust: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each in turn, shortest first, from what the others leave. One that does not occur twice is NaN."""
    seasons = np.zeros((len(periods), len(y)))
    usable = sorted(each for each in periods if usable_period(y, each) > 1)
    if not usable:
        return stl_parts(y, 1, robust=robust)[0], seasons + np.nan
    for _ in range(2 if len(usable) > 1 else 1):
        for number, period in enumerate(usable):
            own = periods.index(period)
            trend, seasons[own] = stl_parts(y - seasons.sum(axis=0) + seasons[own], period, window + 4 * number, robust)
    seasons[~np.isin(periods, usable)] = np.nan
    return trend, seasons


def _parts_type(period: Any) -> List:
    several = Struct(seasonals=List(DOUBLE)) if isinstance(period, list) else Struct()
    return Table(Struct(time=TIME), "value trend seasonal remainder", several)


@aggregate(VALUE, TIME, PERIODS, METHOD, ROBUST, WINDOW, state=SERIES, returns=_parts_type, check=_check)
def decompose(series: TimeSeries, period: Any, method: str, robust: bool, seasonal_window: int) -> Lists:
    """A row for each step, whose value is its trend plus its seasonal part plus its remainder.

    A gap has a trend and a seasonal part, but no value. If the series does not cover more than two seasons,
    `seasonal` is NULL and the trend is a plain loess. With a list of periods, `seasonals` has the part of each.

    Example:
        SELECT unnest(decompose(i + 10 * (i % 2), i, period := 2), recursive := true) FROM range(6) t(i)
    """

    def parts(steps: Steps) -> Fields:
        unit = unit_of(steps.y)
        periods = period if isinstance(period, list) else [period or steps.clock.period]
        y = steps.y / unit
        if method == "classical" and 1 < periods[0] <= steps.n / 2:
            trend, effects = classical(y, periods[0])
            seasons = np.resize(effects, (1, len(y)))
        else:
            trend, seasons = _several_seasons(y, periods, seasonal_window | 1, robust)
        seasonal = np.nansum(seasons, axis=0)
        columns = {"trend": trend, "seasonal": np.where(np.isnan(seasons).all(axis=0), np.nan, seasonal)}
        columns |= {"remainder": y - trend - seasonal} | ({"seasonals": seasons.T} if isinstance(period, list) else {})
        return {"time": steps.times, "value": steps.y} | {name: unit * each for name, each in columns.items()}

    result = tables(each_usable(series, parts), series.in_time_type)
    if (seasons := result.elements.get("seasonals")) is not None:
        result.elements["seasonals"] = Lists(np.full(len(seasons), len(period)), seasons.ravel())
    return result


def _spread(remainder: np.ndarray) -> float:
    """A standard deviation that outliers do not move. Where most of the series is flat, it goes by the mean size."""
    sizes = np.abs(remainder[~np.isnan(remainder)])
    usual = np.quantile(sizes, 0.8) / 1.2816
    return max(usual if usual > 1e-3 * sizes.mean() else 1.2533 * sizes.mean(), 1e-12)


def _fit_by_medians(y: np.ndarray, period: int) -> np.ndarray:
    seasonal = np.zeros(len(y))
    for _ in range(2):
        window = min(trend_window(period, SEASONAL_WINDOW, len(y)), (len(y) - 1) | 1)  # an odd one
        trend = scipy.ndimage.median_filter(y - seasonal, window, mode="mirror")
        if period > 1:
            cycles = by_cycle(y - trend, period)
            seasonal = np.resize(np.median(np.where(np.isnan(cycles), cycles[-2], cycles), axis=0), len(y))
    return trend + seasonal


class _Judged(NamedTuple):
    expected: np.ndarray
    scores: np.ndarray
    spread: float


def _judge(y: np.ndarray, period: int) -> _Judged:
    """By STL without the points that stand out: at first from medians, which even a spike at the end cannot pull.

    A point scores no more than its distance from the medians, since those follow a change of level and STL blurs it.
    """
    by_medians = fit = _fit_by_medians(filled(y, period), period)
    for _ in range(3):
        is_usual = np.abs(y - fit) <= 4 * _spread(y - fit)
        fit = np.add(*stl(np.where(is_usual, y, fit), 1.0 * is_usual, period, SEASONAL_WINDOW))
    spread = _spread(y - fit) * count_of(y) / (count_of(y) - period)  # the season has fitted some of the noise
    sizes = np.minimum(np.abs(y - fit), np.abs(y - by_medians))
    return _Judged(fit, np.sign(y - fit) * sizes / spread, spread)


def _judge_on_best_scale(y: np.ndarray, period: int) -> _Judged:
    plain = _judge(y - y[0], period)
    if np.nanmin(y) > 0:
        logs = _judge(np.log(y), period)
        is_varied = np.ptp(logs.expected) > 0.1  # or else both scales are alike
        if is_varied and logs.spread * np.exp(np.nanmean(np.log(y))) < 0.9 * plain.spread:
            return logs._replace(expected=np.exp(logs.expected))
    return plain._replace(expected=y[0] + plain.expected)


@aggregate(VALUE, TIME, PERIOD, THRESHOLD, state=SERIES, returns=Table(Struct(time=TIME), "value expected score"))
def anomalies(series: TimeSeries, period: int | None, threshold: float) -> Lists:
    """The points that lie far from a robust fit of the trend and the season. The list is empty if there are none.

    `score` is the distance in robust standard deviations, and is negative below the fit. A positive series is judged
    on the log scale if that fits it better. A lasting change of level is no anomaly. Under ten values give NULL.

    Example:
        SELECT unnest(anomalies(if(i = 29, 50, 10), i), recursive := true) FROM range(30) t(i)
    """

    def points(steps: Steps) -> Fields | None:
        if steps.n < 10:
            return None
        unit = unit_of(steps.y)
        own_period = usable_period(steps.y, period or steps.clock.period)
        expected, scores, _ = _judge_on_best_scale(steps.y / unit, own_period)
        columns = {"time": steps.times, "value": steps.y, "expected": unit * expected, "score": scores}
        return {name: each[np.abs(scores) >= threshold] for name, each in columns.items()}

    return tables(each_usable(series, points), series.in_time_type)
