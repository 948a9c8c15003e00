"""What forecasts and decompositions need to know of a season."""

import numpy as np

from duckstat.functions.series.steps import count_of
from duckstat.functions.series.stl import stl

SEASONAL_WINDOW = 11  # cycles, as in R's forecast::mstl
STRONG = 0.64  # the strength above which Hyndman and Khandakar take a seasonal difference


def usable_period(y: np.ndarray, period: int) -> int:
    """A season must occur more than twice. Otherwise the period is 1."""
    return period if count_of(y) > 2 * period else 1


def by_cycle(y: np.ndarray, period: int) -> np.ndarray:
    """A row for each cycle. The last is filled up with NaN."""
    return np.append(y, np.full(-len(y) % period, np.nan)).reshape(-1, period)


def _step_means(y: np.ndarray, period: int) -> np.ndarray:
    """With the mean of all for a step that has no value."""
    cycles = by_cycle(y, period)
    means = np.nansum(cycles, axis=0) / (~np.isnan(cycles)).sum(axis=0)
    return np.where(np.isnan(means), np.nanmean(y), means)


def _joined(y: np.ndarray) -> np.ndarray:
    known = np.flatnonzero(~np.isnan(y))
    return np.interp(np.arange(len(y)), known, y[known])


def moving_trend(y: np.ndarray, period: int) -> np.ndarray:
    """The centred mean of one period. It is NaN for half a period at either end."""
    totals = np.cumsum(np.append(0, y - y[0]))
    means = (totals[period:] - totals[:-period]) / period
    if period % 2 == 0:
        means = (means[1:] + means[:-1]) / 2
    ends = np.full(period // 2, np.nan)
    return np.concatenate([ends, y[0] + means, ends])


def filled(y: np.ndarray, period: int) -> np.ndarray:
    """With each gap bridged by a line plus the season. It is for first guesses, and for tests that choose a model."""
    if not np.isnan(y).any():
        return y
    guess = _joined(y)
    if usable_period(y, period) == 1:
        return guess
    for _ in range(3):
        season = np.resize(_step_means(y - _joined(moving_trend(guess, period)), period), len(y))
        guess = _joined(y - season) + season
    return np.where(np.isnan(y), guess, y)


def classical(y: np.ndarray, period: int, is_multiplicative: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The moving trend, and the effect or the factor of each step of the season, from the series' first."""
    trend = moving_trend(filled(y, period), period)
    detrended = y / trend if is_multiplicative else y - trend
    if np.isnan(detrended).all():
        return trend, np.full(period, float(is_multiplicative))
    means = _step_means(detrended, period)
    return trend, means / means.mean() if is_multiplicative else means - means.mean()


def stl_parts(
    y: np.ndarray, period: int, window: int = SEASONAL_WINDOW, robust: bool = False
) -> tuple[np.ndarray, ...]:
    """The trend and the seasonal part of a series with gaps."""
    level = y[np.argmax(~np.isnan(y))]  # so that an offset costs no digits
    trend, seasonal = stl(filled(y - level, period), 1.0 * ~np.isnan(y), period, window, robust)
    return level + trend, seasonal


def seasonal_strength(y: np.ndarray, period: int) -> float:
    """The share of the variance about the trend that the season explains."""
    if usable_period(y, period) == 1:
        return 0.0
    trend, seasonal = stl_parts(y, period)
    variance = np.nanvar(y - trend)
    return 1 - np.nanvar(y - trend - seasonal) / variance if variance > 1e-20 * np.nanvar(y) else 0.0
