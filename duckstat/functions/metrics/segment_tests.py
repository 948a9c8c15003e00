"""Whether a segment changed otherwise than the rows outside it, in its share of the denominator or in its rate.

A rate is sum(x) / sum(d). Each variance is the larger of the pooled and the separate one, since either alone is far too
small when periods differ in size and values are rare or skewed. Each function takes arrays of segments.
"""

from typing import NamedTuple

import numpy as np

from duckstat.functions.metrics.segments import Sums

_ROUNDING = 1e-13  # of a sum of squares
_CLEARLY_NOT_0 = 9  # a squared z


class Rates(NamedTuple):
    """Of either period."""

    n: np.ndarray
    rate: np.ndarray
    variance: np.ndarray  # of the rate

    @classmethod
    def of(cls, sums: Sums) -> "Rates":
        rate = sums.x / sums.d
        squares = np.maximum(sums.xx - 2 * rate * sums.xd + rate * rate * sums.dd, _ROUNDING * sums.xx)
        return cls(sums.n, rate, squares / sums.d**2)

    @property
    def factor(self) -> np.ndarray:
        """By which the rate grew, or NaN if it is too near 0 for that to mean anything."""
        is_clear = (self.rate[0] * self.rate[1] > 0) & (self.rate**2 > _CLEARLY_NOT_0 * self.variance).all(axis=0)
        return np.where(is_clear, self.rate[1] / self.rate[0], np.nan)

    def with_later_rate(self, rate: np.ndarray) -> "Rates":
        return self._replace(rate=np.array([self.rate[0], rate]))

    def variance_of_change(self, factor: np.ndarray | float = 1) -> np.ndarray:
        """Of the comparison's rate, less so many times the baseline's."""
        return _larger_variance(self.n, np.array([factor**2 * self.variance[0], self.variance[1]]))


def _larger_variance(n: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Of the difference of two periods' means."""
    return np.maximum(variances.sum(axis=0), (variances * n * n).sum(axis=0) / (n[0] * n[1]))


def variance_of_shift(inside: Sums, outside: Sums) -> np.ndarray:
    """Of the change in the segment's share."""
    n = inside.n + outside.n
    total = inside.d + outside.d
    share = (inside.d / total * n).sum(axis=0) / n.sum(axis=0)
    return _larger_variance(n, (inside.dd * (1 - share) ** 2 + outside.dd * share**2) / total**2)


def _zero_if_undefined(statistics: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(statistics), statistics, 0)


def shift_statistic(inside_d: np.ndarray, outside_d: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The squared z of the change in the segment's share."""
    before, after = inside_d / (inside_d + outside_d)
    return _zero_if_undefined((after - before) ** 2 / variance)


def rate_statistic(inside: Rates, outside: Rates) -> np.ndarray:
    """The squared z. The change that all rows share may be an amount, a factor, or anything between the two."""
    of_few_rows = (1 / inside.n + 1 / outside.n).sum(axis=0) / 4  # so that one wild row proves nothing

    def statistic(excess: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return excess**2 / (variance + excess**2 * of_few_rows)

    before, after = inside.rate
    beyond_amount = after - before - (outside.rate[1] - outside.rate[0])
    by_amount = statistic(beyond_amount, inside.variance_of_change() + outside.variance_of_change())
    factor = outside.factor
    beyond_factor = after - factor * before
    of_outside = (before / outside.rate[0]) ** 2 * outside.variance_of_change(factor)
    by_factor = statistic(beyond_factor, inside.variance_of_change(factor) + of_outside)
    return _zero_if_undefined(np.where(beyond_amount * beyond_factor < 0, 0, np.fmin(by_amount, by_factor)))


def statistics_of(inside: Sums, outside: Sums) -> np.ndarray:
    """A row with the squared z of each segment's share, and one with that of its rate."""
    shift = shift_statistic(inside.d, outside.d, variance_of_shift(inside, outside))
    return np.array([shift, rate_statistic(Rates.of(inside), Rates.of(outside))])


def gap_statistic(inside: Sums, outside: Sums) -> np.ndarray:
    """The squared z of how far the segment's rate lies from that of the other rows, over both periods."""
    a, b = (Rates.of(Sums(*(each.sum(axis=0) for each in sums))) for sums in (inside, outside))
    return _zero_if_undefined((a.rate - b.rate) ** 2 / (a.variance + b.variance))
