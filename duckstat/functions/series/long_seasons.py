"""A season of which only a few cycles have been seen, such as the year.

Each harmonic is kept as far as the cycles agree on it. So a smooth wave and a dip at Christmas both come through, and
what differs from year to year does not.
"""

from typing import NamedTuple

import numpy as np

from duckstat.functions.series.timelines import Season
from duckstat.numerics.libraries import scipy

_MOST_BINS = 365
_MOST_CYCLES = 12
_MEMORY = 0.8  # the weight of a cycle beside the next
_BANDS = (1, 3, 13)  # the first harmonics of those that are tested together
_FOUND = 0.002  # a p-value, in any band
_LEAST_RATIO = 2  # of power to noise there, since a band's harmonics are far from independent
_KEPT = 0.2  # a p-value, in another


class Curve(NamedTuple):
    """At each step, past or coming."""

    fitted: np.ndarray
    from_others: np.ndarray  # the same, but each past cycle has only what the other cycles say of it


def _cycles(y: np.ndarray, bins: np.ndarray, size: int) -> np.ndarray:
    """A row of means for each whole cycle up to the last bin, less a trend through the cycles' own means."""
    is_known = ~np.isnan(y)
    count = min(int((np.ptp(bins) + 1) / size + 0.02), _MOST_CYCLES)
    seen, which = np.unique(bins[is_known], return_inverse=True)
    wanted = np.arange(bins[-1] + 1 - count * size, bins[-1] + 1)
    if count < 2 or np.count_nonzero(seen >= wanted[0]) < len(wanted) / 2:
        return np.empty((0, size))
    cycles = np.interp(wanted, seen, np.bincount(which, y[is_known]) / np.bincount(which)).reshape(count, size)
    means = cycles.mean(axis=1)
    extended = np.concatenate([[2 * means[0] - means[1]], means, [2 * means[-1] - means[-2]]])
    trend = np.interp(np.arange(cycles.size), size * (np.arange(-1, count + 1) + 0.5) - 0.5, extended)
    return cycles - trend.reshape(cycles.shape)


def _nearby_means(power: np.ndarray, share: float, least: int) -> np.ndarray:
    """Over the harmonics that lie within a share of each one's number."""
    numbers = np.arange(len(power))
    reach = np.maximum((share * numbers).astype(int), least)
    low = np.maximum(numbers - reach, 1)
    high = np.minimum(numbers + reach + 1, len(power))
    totals = np.append(0, np.cumsum(power))
    return (totals[high] - totals[low]) / np.maximum(high - low, 1)


def _gains(power: np.ndarray, noise: np.ndarray, cycles: int) -> np.ndarray:
    """The share of each harmonic that is kept, from the square of its mean and that mean's variance."""
    starts = [each for each in _BANDS if each < len(power)]
    sizes = np.diff(starts, append=len(power))
    ratios = np.add.reduceat(power, starts) / np.add.reduceat(noise, starts)
    p_values = scipy.special.fdtrc(2 * sizes, 2 * sizes * (cycles - 1), ratios)
    if not ((p_values < _FOUND) & (ratios > _LEAST_RATIO)).any():
        return np.zeros(len(power))
    gains = np.nan_to_num(1 - _nearby_means(noise, 0.4, 1) / _nearby_means(power, 0.25, 0)).clip(0, 1)
    return gains * np.append(False, np.repeat(p_values < _KEPT, sizes))


def long_season(y: np.ndarray, season: Season) -> Curve | None:
    """None if there are under two cycles, or they have nothing in common."""
    size = _MOST_BINS if season.name == "year" and season.period > 200 else min(round(season.period), _MOST_BINS)
    places = season.places * size
    bins = np.round(places).astype(np.int64)
    cycles = _cycles(y, bins[: len(y)], size)
    if not len(cycles):
        return None
    weights = _MEMORY ** np.arange(len(cycles))[::-1, None]
    weights /= weights.sum()
    harmonics = scipy.fft.rfft(cycles)
    mean = np.sum(weights * harmonics, axis=0)
    # With equal weights here, an event of one cycle adds as much to the noise as to the mean.
    gains = _gains(np.abs(harmonics.mean(axis=0)) ** 2, harmonics.var(axis=0, ddof=1) / len(cycles), len(cycles))
    if not gains.any():
        return None

    first = bins[len(y) - 1] + 1 - cycles.size
    fitted = np.interp(places - first, np.arange(size), scipy.fft.irfft(gains * mean, size), period=size)
    of_others = scipy.fft.irfft(gains * (mean - weights * harmonics) / (1 - weights), size).ravel()
    is_in_cycles = (bins >= first) & (np.arange(len(bins)) < len(y))
    return Curve(fitted, np.where(is_in_cycles, np.interp(places - first, np.arange(cycles.size), of_others), fitted))
