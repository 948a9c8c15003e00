"""The intervals of a forecast, from its errors at past origins. Those have a row for each, and NaN where unknown."""

import numpy as np

from duckstat.declare import compiled, inlined
from duckstat.numerics.libraries import scipy
from duckstat.numerics.selection import quantile

_MOST_BINS = 24  # parts of the season, each with its own spread
_PRIOR = 0.3  # the weight of the common spread in a bin, beside that of its own errors
_GROWTH = 0.3  # the power of the distance by which a spread grows, past the steps that were tried
_HINDSIGHT = 1.1  # margins are widened by this factor, since the methods were fitted and chosen on the same errors


@compiled
def mean_sizes(errors: np.ndarray, counts: np.ndarray, out: np.ndarray) -> float:
    """Put in `out` the mean size of the errors near each step ahead, and in `counts` their number at it.

    Returns the mean size of all.
    """
    horizon = len(out)
    totals = np.zeros((horizon + 1, 2))  # of the sizes and their number, before each step
    for ahead in range(horizon):
        total = 0.0
        counts[ahead] = 0
        for error in errors[:, ahead]:
            if not np.isnan(error):
                total += abs(error)
                counts[ahead] += 1
        totals[ahead + 1, 0] = totals[ahead, 0] + total
        totals[ahead + 1, 1] = totals[ahead, 1] + counts[ahead]
    for ahead in range(horizon):
        out[ahead] = _mean_between(totals, int(0.6 * ahead), min(int(1.5 * ahead + 2), horizon))
    return _mean_between(totals, 0, horizon)


@inlined
def _mean_between(totals: np.ndarray, start: int, stop: int) -> float:
    return (totals[stop, 0] - totals[start, 0]) / (totals[stop, 1] - totals[start, 1])


def _spreads(errors: np.ndarray) -> np.ndarray:
    """For each step ahead. They never shrink."""
    counts, spreads = np.empty((2, errors.shape[1]))
    mean_sizes(errors, counts, spreads)
    tried = max(int(np.count_nonzero(counts >= len(errors) / 4)), 1)
    spreads[:tried] = scipy.optimize.isotonic_regression(np.fmax(spreads[:tried], 0)).x
    spreads[tried:] = spreads[tried - 1] * (np.arange(tried + 1, len(spreads) + 1) / tried) ** _GROWTH
    return spreads


@compiled
def _widen(spreads: np.ndarray, errors: np.ndarray, origins: np.ndarray, places: np.ndarray, period: int) -> None:
    """Turn spreads into the margins that held 95% of the errors, allowing for the time of the season."""
    bin_count = min(period, _MOST_BINS)
    sizes = np.empty(errors.size)
    bins = np.empty(errors.size, np.int64)
    count = 0
    for number in range(len(errors)):
        for ahead, error in enumerate(errors[number]):
            if not np.isnan(error):
                sizes[count] = abs(error) / max(spreads[ahead], 1e-300)
                bins[count] = places[origins[number] + ahead] * bin_count // period
                count += 1
    totals = np.full(bin_count, _PRIOR * count / bin_count)
    counts = totals.copy()
    for each in range(count):
        totals[bins[each]] += sizes[each]
        counts[bins[each]] += 1
    for each in range(count):
        sizes[each] *= counts[bins[each]] / totals[bins[each]]
    usual = quantile(sizes[:count], 0.95)
    for ahead in range(len(spreads)):
        own = places[origins[-1] + ahead] * bin_count // period
        spreads[ahead] *= usual * totals[own] / counts[own]


def margins_of(errors: np.ndarray, origins: np.ndarray, places: np.ndarray, period: int) -> np.ndarray:
    """Of 95% intervals from the last origin, which has no errors. `places` has each step's in the shortest season."""
    spreads = _spreads(errors)
    _widen(spreads, errors, origins, places, period)
    for_few_origins = 1 + 2 / len(errors)
    return _HINDSIGHT * for_few_origins * spreads
