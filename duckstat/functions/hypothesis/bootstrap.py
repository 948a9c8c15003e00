"""Bootstrap intervals of one sorted sample (Efron and Tibshirani, 1993).

Each statistic gives its estimate, its value in each resample, and its value with each row left out.
"""

import zlib

import numpy as np

from duckstat.declare import interruptible
from duckstat.numerics.libraries import special

_DRAWS_AT_ONCE = 1 << 18
Replicates = tuple[float, np.ndarray, np.ndarray]


def _of_moments(x: np.ndarray, statistic: str, resamples: int, random: np.random.Generator) -> Replicates:
    def of_resamples(count: int) -> np.ndarray:
        rows = x.take(random.integers(n, size=(count, n)))
        return rows.mean(axis=1) if statistic == "mean" else rows.std(axis=1, ddof=1)

    n = len(x)
    batches = np.array_split(np.arange(resamples), min(resamples, -(-n * resamples // _DRAWS_AT_ONCE)))
    draws = np.concatenate([of_resamples(len(batch)) for batch in interruptible(batches)])
    deviations = x - x.mean()
    if statistic == "mean":
        return x.mean(), draws, -deviations
    left = deviations @ deviations - deviations**2 * n / (n - 1)
    return x.std(ddof=1), draws, np.sqrt(np.maximum(left, 0))  # only the shape of these matters, not their scale


def _of_quantile(x: np.ndarray, p: float, resamples: int, random: np.random.Generator) -> Replicates:
    """A resample's k-th value is x at the k-th of n sorted uniforms, which is one draw from a beta distribution."""
    n = len(x)
    rank, share = divmod((n - 1) * p, 1)
    first = random.beta(rank + 1, n - rank, resamples)
    second = first + (1 - first) * random.beta(1, max(n - rank - 1, 1), resamples)
    below, above = (x[np.minimum(n * each, n - 1).astype(int)] for each in (first, second))
    estimate = x[int(rank)] + share * (x[min(int(rank) + 1, n - 1)] - x[int(rank)])

    rank_without, share_without = divmod((n - 2) * p, 1)
    places = int(rank_without), min(int(rank_without) + 1, n - 2)
    lower, upper = (x[place + (np.arange(n) <= place)] for place in places)
    return estimate, below + share * (above - below), lower + share_without * (upper - lower)


def interval(
    x: np.ndarray, statistic: str | float, resamples: int, method: str, confidence: float, seed: int
) -> tuple[float, float, float, float]:
    """The estimate, its standard error, and the ends of the interval. `x` is overwritten."""
    if not len(x) or not np.isfinite(x[-1] - x[0]):
        return (np.nan,) * 4
    if x[0] == x[-1]:
        return (x[0] if statistic != "sd" else 0 if len(x) > 1 else np.nan), np.nan, np.nan, np.nan
    x += 0.0  # -0.0 and 0.0 sort in either order
    random = np.random.default_rng([seed, zlib.crc32(x.data)])  # each group gets its own random stream
    origin = 0
    if isinstance(statistic, str):
        origin = x[len(x) // 2]
        x -= origin
        estimate, draws, without_each = _of_moments(x, statistic, resamples, random)
    else:
        estimate, draws, without_each = _of_quantile(x, statistic, resamples, random)
    levels = np.array([1 - confidence, 1 + confidence]) / 2
    if method == "bca":
        bias = special.ndtri((np.mean(draws < estimate) + np.mean(draws <= estimate)) / 2)
        influence = (without_each - without_each[0]).mean() - (without_each - without_each[0])
        influence /= np.abs(influence).max() or 1
        acceleration = np.sum(influence**3) / (6 * np.sum(influence**2) ** 1.5 or 1)
        z = bias + special.ndtri(levels)
        levels = special.ndtr(bias + z / np.maximum(1 - acceleration * z, 0))
    low, high = np.quantile(draws, levels) if not np.isnan(levels).any() else (np.nan, np.nan)
    if method == "basic":
        low, high = 2 * estimate - high, 2 * estimate - low
    shift = origin if statistic == "mean" else 0
    return estimate + shift, draws.std(ddof=1), low + shift, high + shift
