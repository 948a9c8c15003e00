"""The distributions of rank statistics in small samples."""

import itertools
import math
from functools import cache

import numpy as np

from duckstat.numerics.libraries import special
from duckstat.runtime.jit import compiled


@compiled
def _fill_chances_of_u(chances: np.ndarray, m: int, n: int) -> None:
    """U's generating function is the product over i ≤ m of (1 - q^(n+i)) / (1 - q^i)."""
    chances[:1] = 1
    for i in range(1, m + 1):
        for value in range(len(chances) - 1, n + i - 1, -1):
            chances[value] -= chances[value - n - i]
        for value in range(i, len(chances)):
            chances[value] += chances[value - i]
        chances *= i / (n + i)


def mann_whitney_cdf(u: int, m: int, n: int) -> float:
    """P(U ≤ u) for samples of m and n without ties."""
    if 2 * u > m * n:
        return 1 - mann_whitney_cdf(m * n - u - 1, m, n)
    chances = np.zeros(u + 1)
    _fill_chances_of_u(chances, min(m, n), max(m, n))
    return chances.sum()


@compiled
def signed_rank_tails(
    ranks: np.ndarray, starts: np.ndarray, sums: np.ndarray, groups: np.ndarray, out: np.ndarray
) -> None:
    """For some groups, the chances that random signs give at most their sum of positive ranks, and at least that."""
    for group in groups:
        own = ranks[starts[group] : starts[group + 1]]
        other_sum = own.sum() - sums[group]
        chances = np.zeros(int(2 * min(sums[group], other_sum)) + 1)  # of each doubled sum in the smaller tail
        chances[0] = 0.5 ** len(own)
        for rank in own:
            for total in range(len(chances) - 1, int(2 * rank) - 1, -1):
                chances[total] += chances[total - int(2 * rank)]
        is_high = int(sums[group] > other_sum)
        out[is_high, group] = chances.sum()
        out[1 - is_high, group] = 1 - chances[:-1].sum()


@compiled
def smirnov_tail(pooled: np.ndarray, m: int, n: int, above: float, below: float) -> float:
    """The chance that, if the sorted values are dealt at random into samples of m and n, the first one's cdf rises
    `above` the second's or falls `below` it by so much. Those two are in units of 1 / mn.

    Tied values are dealt one by one, but the cdfs are compared only after the last of them.
    """
    chances = np.zeros(m + 1)  # of each count in the first sample, while no bound has been reached
    tail = 0.0
    chances[0] = 1
    for dealt in range(1, m + n + 1):
        left = m + n - dealt + 1
        for first in range(min(dealt, m), max(dealt - n - 1, 0) - 1, -1):
            chances[first] *= (n - (dealt - 1 - first)) / left
            if first > 0:
                chances[first] += chances[first - 1] * (m - first + 1) / left
        if dealt == m + n or pooled[dealt - 1] != pooled[dealt]:
            for first in range(max(dealt - n, 0), min(dealt, m) + 1):
                gap = first * n - (dealt - first) * m
                if gap >= above or -gap >= below:
                    tail += chances[first]
                    chances[first] = 0
    return min(tail, 1.0)


@cache
def _spearman_tails(n: int) -> list[float]:
    """P(S ≥ s) for each s, from all n! orders."""
    orders = np.fromiter(itertools.chain.from_iterable(itertools.permutations(range(n))), np.int8).reshape(-1, n)
    counts = np.bincount(np.square(orders - np.arange(n, dtype=np.int8)).sum(axis=1))
    return (np.cumsum(counts[::-1])[::-1] / len(orders)).tolist()


def spearman_tail(rho: float, n: int) -> float:
    """The chance of a rank correlation of at most rho without ties, or NaN where the series fails, far in the tail.

    It is exact up to 9 rows, and past that the Edgeworth series of Best and Roberts (1975), as in R.
    """
    s = round((1 - rho) * (n**3 - n) / 6)  # the sum of the squared differences of ranks
    if n <= 9:
        return _spearman_tails(n)[s]
    if s == 0:
        return 1
    x = (6 * (s - 1) / (n**3 - n) - 1) * math.sqrt(n - 1)
    b = 1 / n
    by_power = [  # of x²
        0.2274 + 0.2531 * b + 0.1745 * b**2,
        -0.0758 + 0.1033 * b + 0.3932 * b**2,
        -0.0879 * b - 0.0151 * b**2,
        0.0072 * b - 0.0831 * b**2,
        0.0131 * b**2,
        -0.00046 * b**2,
    ]
    tail = special.ndtr(-x) + x * b * np.polynomial.polynomial.polyval(x**2, by_power) * math.exp(-(x**2) / 2)
    return min(tail, 1) if tail > 0 else math.nan
