"""Autocorrelation and stationarity

How a series depends on its own past. A pair of values with a gap in it is left out.
"""

import math
from typing import NamedTuple

import numpy as np

from duckstat.declare import (
    CONFIDENCE,
    INTEGER,
    Constant,
    Fields,
    Flag,
    Lists,
    Struct,
    Table,
    TimeSeries,
    aggregate,
    compiled,
    interruptible,
    whole_numbers,
)
from duckstat.functions.series.steps import (
    SERIES,
    TIME,
    VALUE,
    Steps,
    count_of,
    each_usable,
    is_constant,
    tables,
    unit_of,
)
from duckstat.numerics.libraries import scipy
from duckstat.numerics.minimizing import dot

LAGS = Constant("lags", None, domain=whole_numbers(1, 10_000), doc="By default 10·log10(n), or two seasons if more.")
TREND = Flag("trend", False, doc="Whether the series may be stationary about a line, rather than about a level.")
CORRELATIONS = Table(Struct(lag=INTEGER), "estimate ci_low ci_high")
UNIT_ROOT_TEST = Struct("statistic p_value", Struct(lags=INTEGER), "n")
_FEWEST_LAGS_FOR_FFT = 200
_ROWS_AT_ONCE = 512
_LONG = 20_000  # rows, from which a series is worth a thread


@compiled
def _center(y: np.ndarray, unit: float, out: np.ndarray) -> None:
    """In that unit, and with the gaps kept."""
    origin = 0.0 if np.isnan(y[0]) else y[0] / unit
    total = 0.0
    count = 0
    for step, value in enumerate(y):
        out[step] = value / unit - origin
        if not np.isnan(value):
            total += out[step]
            count += 1
    for step in range(len(y)):
        out[step] -= total / count


def _centered(y: np.ndarray) -> np.ndarray:
    centered = np.empty(len(y))
    _center(np.ascontiguousarray(y), unit_of(y), centered)
    return centered


@compiled
def _add_up_products(x: np.ndarray, out: np.ndarray) -> None:
    for lag in range(min(len(out), len(x))):
        out[lag] = dot(x[lag:], x[: len(x) - lag])


def _lagged_products(x: np.ndarray, lags: int) -> np.ndarray:
    """Σ x[t]·x[t + lag], from lag 0."""
    if lags < _FEWEST_LAGS_FOR_FFT:
        products = np.zeros(lags + 1)
        _add_up_products(x, products)
        return products
    size = scipy.fft.next_fast_len(len(x) + lags, real=True)
    return scipy.fft.irfft(np.abs(scipy.fft.rfft(x, size)) ** 2, size)[: lags + 1]


def autocorrelations(y: np.ndarray, lags: int) -> np.ndarray:
    """From lag 1. With gaps they are R's with `na.pass`, and NaN at a lag that has no pair."""
    if is_constant(y):
        return np.full(lags, np.nan)
    centered = _centered(y)
    is_gap = np.isnan(centered)
    centered[is_gap] = 0
    products = _lagged_products(centered, lags)
    if np.count_nonzero(is_gap):
        pairs = np.round(_lagged_products(1.0 * ~is_gap, lags))
        products = np.where(pairs > 0, products / (pairs + np.arange(lags + 1)), np.nan)
    return np.minimum(np.maximum(products[1:] / products[0], -1), 1)


def _correlation_table(estimates: np.ndarray, variances: np.ndarray, confidence: float) -> Fields:
    margin = scipy.special.ndtri((1 + confidence) / 2) * np.sqrt(variances)
    lags = np.arange(1, len(estimates) + 1)
    return {"lag": lags, "estimate": estimates, "ci_low": estimates - margin, "ci_high": estimates + margin}


def _lag_count(steps: Steps, lags: int | None) -> int:
    return min(lags or max(int(10 * np.log10(steps.n)), 2 * steps.clock.period), len(steps.y) - 1)


@aggregate(VALUE, TIME, LAGS, CONFIDENCE, state=SERIES, returns=CORRELATIONS)
def acf(series: TimeSeries, lags: int | None, confidence: float) -> Lists:
    """The correlation of a series with itself at each lag, from 1. The intervals are Bartlett's.

    Example:
        SELECT unnest(acf(sin(i), i, lags := 3), recursive := true) FROM range(50) t(i)
    """

    def table(steps: Steps) -> Fields:
        estimates = autocorrelations(steps.y, _lag_count(steps, lags))
        earlier = np.fmax(estimates**2, 0).cumsum() - estimates**2
        return _correlation_table(estimates, (1 + 2 * earlier) / steps.n, confidence)

    return tables(each_usable(series, table, threads_from=_LONG))


@aggregate(VALUE, TIME, LAGS, CONFIDENCE, state=SERIES, returns=CORRELATIONS)
def pacf(series: TimeSeries, lags: int | None, confidence: float) -> Lists:
    """The correlation at each lag that the shorter lags do not explain, by Durbin and Levinson's recursion.

    Example:
        SELECT unnest(pacf(sin(i), i, lags := 3), recursive := true) FROM range(50) t(i)
    """

    def table(steps: Steps) -> Fields:
        r = autocorrelations(steps.y, _lag_count(steps, lags))
        estimates = np.full(len(r), np.nan)
        weights = np.empty(0)
        for lag in interruptible(range(len(r))):
            partial = (r[lag] - weights @ r[:lag][::-1]) / (1 - weights @ r[:lag])
            if not abs(partial) <= 1:  # gaps can leave correlations that no series has
                break
            estimates[lag] = partial
            weights = np.append(weights - partial * weights[::-1], partial)
        return _correlation_table(estimates, np.full(len(r), 1 / steps.n), confidence)

    return tables(each_usable(series, table, threads_from=_LONG))


def ljung_box_test(y: np.ndarray, lags: int, fitted: int) -> Fields:
    if (n := count_of(y)) <= lags or lags <= fitted:
        return {}
    statistic = n * (n + 2.0) * np.sum(autocorrelations(y, lags) ** 2 / (n - np.arange(1, lags + 1)))
    df = lags - fitted
    return {"statistic": statistic, "df": df, "p_value": scipy.special.chdtrc(df, statistic)}


FITTED = Constant("fitted", 0, domain=whole_numbers(0), doc="For a model's residuals, its number of ARMA coefficients.")


@aggregate(
    VALUE,
    TIME,
    LAGS.but(default=10, doc="How many lags to test."),
    FITTED,
    state=SERIES,
    returns=Struct("statistic df p_value n"),
)
def ljung_box(series: TimeSeries, lags: int, fitted: int) -> list[Fields | None]:
    """Tests whether the autocorrelations up to a lag are all 0. The series must be longer than that.

    Example:
        SELECT ljung_box(sin(i), i) FROM range(50) t(i)
    """

    return each_usable(series, lambda steps: {"n": steps.n} | ljung_box_test(steps.y, lags, fitted), threads_from=_LONG)


@compiled
def _add_to_triangle(triangle: np.ndarray, y: np.ndarray, lags: int, start: int, stop: int) -> int:
    """Add the complete rows among some, by Householder's reflections. Returns how many those are."""
    size = len(triangle)
    level = size - lags - 2  # the column after the constant and any trend
    columns = np.empty((size, stop - start))
    count = 0
    for at in range(start, stop):
        columns[0, count] = 1
        if level == 2:
            columns[1, count] = at / len(y)
        columns[level, count] = y[at]
        for lag in range(1, lags + 1):
            columns[level + lag, count] = y[at + 1 - lag] - y[at - lag]
        columns[-1, count] = y[at + 1] - y[at]
        count += not np.isnan(columns[:, count].sum())
    for i in range(size):
        own = columns[i, :count]
        squares = dot(own, own)
        if squares < 1e-200:
            continue
        length = -math.copysign(math.sqrt(triangle[i, i] ** 2 + squares), triangle[i, i])
        head = triangle[i, i] - length
        for j in range(i + 1, size):
            factor = (head * triangle[i, j] + dot(own, columns[j, :count])) / (head * length)
            triangle[i, j] += factor * head
            for row in range(count):
                columns[j, row] += factor * own[row]
        triangle[i, i] = length
    return count


def _adf_triangle(y: np.ndarray, lags: int, trend: bool) -> tuple[np.ndarray, int]:
    """R of the QR of the constant, the trend, the last level, the lagged changes and the change, and their rows."""
    triangle = np.zeros((lags + trend + 3, lags + trend + 3))
    starts = interruptible(range(lags, len(y) - 1, _ROWS_AT_ONCE))
    count = sum(_add_to_triangle(triangle, y, lags, start, min(start + _ROWS_AT_ONCE, len(y) - 1)) for start in starts)
    return triangle, count


def _lags_by_aic(y: np.ndarray, trend: bool) -> int:
    """Up to Schwert's bound, or as many as leave half of the complete rows."""
    most = min(math.ceil(12 * (len(y) / 100) ** 0.25), len(y) // 2 - trend - 2)
    complete = count_of(y[1:] - y[:-1])
    while most > 0:
        triangle, rows = _adf_triangle(y, most, trend)
        if rows > max(triangle.shape[1], complete / 2 - most):
            squares = np.cumsum(triangle[::-1, -1] ** 2)[::-1][trend + 2 :]  # left by 0, 1, ... lags
            return int(np.argmin(rows * np.log(np.maximum(squares, 1e-24)) + 2 * np.arange(most + 1)))
        most //= 2
    return 0


class _Surface(NamedTuple):
    """MacKinnon's (1994): the normal quantile of the p-value is one polynomial below `turn`, and another above."""

    low: float
    turn: float
    high: float
    below: tuple[float, ...]
    above: tuple[float, ...]

    def p_value(self, statistic: float) -> float:
        if not self.low <= statistic <= self.high:
            return float(statistic > self.high)
        polynomial = self.below if statistic <= self.turn else self.above
        return scipy.special.ndtr(sum(each * statistic**power for power, each in enumerate(polynomial)))


_ABOUT_A_LEVEL = _Surface(-18.83, -1.61, 2.74, (2.1659, 1.4412, 0.038269), (1.7339, 0.93202, -0.12745, -0.010368))
_ABOUT_A_LINE = _Surface(-16.18, -2.89, 0.7, (3.2512, 1.6047, 0.049588), (2.5261, 0.61654, -0.37956, -0.060285))
ADF_LAGS = Constant(
    "lags", None, domain=whole_numbers(0, 500), doc="How many past changes to allow for. By default, by AIC."
)


@aggregate(VALUE, TIME, ADF_LAGS, TREND, state=SERIES, returns=UNIT_ROOT_TEST)
def adf_test(series: TimeSeries, lags: int | None, trend: bool) -> list[Fields | None]:
    """The augmented Dickey-Fuller test. A small p-value says that the series is stationary, and has no unit root.

    `n` counts the rows of its regression.

    Example:
        SELECT adf_test(i * i % 17, i, lags := 1) FROM range(50) t(i)
    """

    def test(steps: Steps) -> Fields:
        y = _centered(steps.y)
        y /= np.fmax.reduce(np.abs(y)) or 1
        count = _lags_by_aic(y, trend) if lags is None else lags
        triangle, rows = _adf_triangle(y, count, trend)
        if rows < triangle.shape[1] or np.abs(triangle.diagonal()).min() < 1e-10:
            return {"lags": count, "n": rows}
        level = np.linalg.inv(triangle[:-1, :-1])[1 + trend]
        sigma = abs(triangle[-1, -1]) / np.sqrt(rows - len(level))
        statistic = level @ triangle[:-1, -1] / (sigma * np.linalg.norm(level))
        p_value = (_ABOUT_A_LINE if trend else _ABOUT_A_LEVEL).p_value(statistic)
        return {"statistic": statistic, "p_value": p_value, "lags": count, "n": rows}

    return each_usable(series, test, threads_from=500)


def kpss_statistic(y: np.ndarray, lags: int, trend: bool = False) -> float:
    """A gap adds nothing to the running sums."""
    known = np.flatnonzero(~np.isnan(y))
    residuals = np.nan_to_num(_centered(y))
    spread = np.abs(residuals).max()
    if trend:
        times = known - known.mean()
        residuals[known] -= times * (times @ residuals[known]) / (times @ times)
    if is_constant(y) or np.abs(residuals).max() < 1e-12 * spread:
        return np.nan
    products = _lagged_products(residuals, lags)
    long_run = products[0] + 2 * products[1:] @ (1 - np.arange(1, lags + 1) / (lags + 1))
    return np.sum(np.cumsum(residuals[known]) ** 2) / len(known) / long_run


# The critical values of Kwiatkowski, Phillips, Schmidt and Shin (1992), without and with a trend.
_KPSS_LEVELS = (0.1, 0.05, 0.025, 0.01)
_KPSS_CRITICAL = ((0.347, 0.463, 0.574, 0.739), (0.119, 0.146, 0.176, 0.216))
KPSS_LAGS = Constant(
    "lags", None, domain=whole_numbers(0, 10_000), doc="Of the long-run variance. By default 4·(n / 100)^¼."
)


@aggregate(VALUE, TIME, KPSS_LAGS, TREND, state=SERIES, returns=UNIT_ROOT_TEST)
def kpss_test(series: TimeSeries, lags: int | None, trend: bool) -> list[Fields | None]:
    """The KPSS test. A small p-value says that the series is not stationary, which is the reverse of `adf_test`.

    As in R, the p-value comes from a table that runs from 0.01 to 0.1, and stays within that.

    Example:
        SELECT kpss_test(i + i * i % 17, i) FROM range(50) t(i)
    """

    def test(steps: Steps) -> Fields:
        count = min(int(4 * (steps.n / 100) ** 0.25) if lags is None else lags, len(steps.y) - 1)
        statistic = kpss_statistic(steps.y, count, trend)
        p_value = np.interp(statistic, _KPSS_CRITICAL[trend], _KPSS_LEVELS)
        return {"statistic": statistic, "p_value": p_value, "lags": count, "n": steps.n}

    return each_usable(series, test, threads_from=_LONG)
