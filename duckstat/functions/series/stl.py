"""Seasonal and trend decomposition by loess (Cleveland, Cleveland, McRae and Terpenning, 1990), with R's settings."""

import math

import numpy as np

from duckstat.declare import check_interrupt, compiled, inlined


@inlined
def _loess_at(y: np.ndarray, weights: np.ndarray, window: int, is_linear: bool, at: int, left: int) -> float:
    """The fit at one place, from a window that starts at `left`. NaN if no row there has any weight."""
    n = len(y)
    right = min(left + window, n) - 1
    reach = max(at - left, right - at) + max(window - n, 0) // 2
    total = total_x = total_xx = total_y = total_xy = 0.0
    for row in range(left, right + 1):
        x = row - at
        closeness = 1 - (abs(x) / reach) ** 3 if abs(x) > 0.001 * reach else 1.0
        weight = weights[row] * closeness**3 if abs(x) <= 0.999 * reach else 0.0
        total = total + weight
        total_x = total_x + weight * x
        total_xx = total_xx + weight * x * x
        total_y = total_y + weight * y[row]
        total_xy = total_xy + weight * x * y[row]
    if total <= 0:
        return np.nan
    mean_x = total_x / total
    mean_y = total_y / total
    variance = total_xx / total - mean_x * mean_x
    if is_linear and variance > (0.001 * (n - 1)) ** 2:
        return mean_y - mean_x * (total_xy / total - mean_x * mean_y) / variance
    return mean_y


@compiled
def _loess(y: np.ndarray, weights: np.ndarray, window: int, is_linear: bool, out: np.ndarray) -> None:
    """It fits at every tenth of a window, and draws lines between. `out` has one more place at either end."""
    n = len(y)
    jump = min((window + 9) // 10, max(len(y) - 1, 1))
    last_left = max(n - window, 0)
    for start in range(0, n + jump - 1, jump):
        at = min(start, n - 1)
        before = max(start - jump, 0)
        left = min(max((before if at < start else at) - window // 2, 0), last_left)
        fit = _loess_at(y, weights, window, is_linear, at, left)
        out[at + 1] = y[at] if np.isnan(fit) else fit
        for row in range(before + 1, at):
            out[row + 1] = out[before + 1] + (out[at + 1] - out[before + 1]) * (row - before) / (at - before)
    for at, left, nearest in ((-1, 0, 1), (n, last_left, n)):
        fit = _loess_at(y, weights, window, is_linear, at, left)
        out[at + 1] = out[nearest] if np.isnan(fit) else fit


@inlined
def _moving_mean(y: np.ndarray, length: int) -> np.ndarray:
    out = np.empty(len(y) - length + 1)
    total = 0.0
    for row in range(len(y)):
        total += y[row]
        if row >= length - 1:
            out[row - length + 1] = total / length
            total -= y[row - length + 1]
    return out


@compiled
def _seasonal_pass(detrended: np.ndarray, weights: np.ndarray, period: int, window: int, out: np.ndarray) -> None:
    """Smooth each step of the season over the cycles, and take out what that has of a trend."""
    n = len(detrended)
    cycles = np.empty(n + 2 * period)
    smooth = np.empty(n + 2)
    for step in range(period):
        own = detrended[step::period].copy()
        _loess(own, weights[step::period].copy(), window, False, smooth)
        for cycle in range(len(own) + 2):
            cycles[step + cycle * period] = smooth[cycle]
    low_pass = _moving_mean(_moving_mean(_moving_mean(cycles, period), period), 3)
    _loess(low_pass, np.ones(n), period | 1, True, smooth)
    for row in range(n):
        out[row] = cycles[period + row] - smooth[row + 1]


def loess(y: np.ndarray, weights: np.ndarray, window: int) -> np.ndarray:
    out = np.empty(len(y) + 2)
    _loess(y, weights, window, True, out)
    return out[1:-1]


def trend_window(period: int, seasonal_window: int, n: int) -> int:
    """Without a season it is a fifth of the series, within bounds."""
    if period == 1:
        return min(max(n // 5, 7), 101) | 1
    return math.ceil(1.5 * period / (1 - 1.5 / seasonal_window)) | 1


def robustness(remainder: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Tukey's biweights, which reach 0 at six times the median size."""
    sizes = np.abs(remainder) / max(6 * np.median(np.abs(remainder[is_known])), 1e-300)
    return is_known * np.where(sizes <= 0.001, 1, np.where(sizes <= 0.999, (1 - np.minimum(sizes, 1) ** 2) ** 2, 0))


def stl(
    y: np.ndarray, weights: np.ndarray, period: int, seasonal_window: int, robust: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The trend and the seasonal part. A gap has the weight 0, and a value to fall back on."""
    trend = np.zeros(len(y))
    seasonal = np.zeros(len(y))
    is_known = weights > 0
    for number in range(16 if robust else 2):
        check_interrupt()
        if robust and number:
            weights = robustness(y - trend - seasonal, is_known)
        if period > 1:
            _seasonal_pass(y - trend, weights, period, seasonal_window, seasonal)
        trend = loess(y - seasonal, weights, trend_window(period, seasonal_window, len(y)))
    return trend, seasonal
