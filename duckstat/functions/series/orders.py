"""The orders of an ARIMA model, and choosing them as Hyndman and Khandakar (2008) do."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from duckstat.declare import check_interrupt
from duckstat.functions.series.dependence import kpss_statistic
from duckstat.functions.series.seasons import STRONG, seasonal_strength
from duckstat.functions.series.steps import is_constant

_KPSS_AT_5_PERCENT = 0.463
_MOST_MODELS = 94
LONG_PERIOD = 24


class Orders(NamedTuple):
    p: int
    q: int
    seasonal_p: int
    seasonal_q: int
    has_constant: bool  # a mean, or after one difference, a drift

    @property
    def counts(self) -> np.ndarray:
        return np.array(self[:4])

    @property
    def arma_size(self) -> int:
        return self.p + self.q + self.seasonal_p + self.seasonal_q


class Wanted(NamedTuple):
    """What the call gave. None is to be chosen."""

    p: int | None = None
    d: int | None = None
    q: int | None = None
    seasonal: list[int] | None = None


def differences_needed(y: np.ndarray, period: int, wanted: Wanted) -> tuple[int, int]:
    """d and D, for a series without gaps: D if its season is strong, and d until KPSS finds it stationary."""
    seasonal_d = wanted.seasonal[1] if wanted.seasonal else int(seasonal_strength(y, period) > STRONG)
    if wanted.d is not None:
        return wanted.d, seasonal_d
    size = np.ptp(y)
    for _ in range(seasonal_d):
        y = y[period:] - y[:-period]
    for d in range(2):
        if len(y) < 4 or is_constant(y) or np.ptp(y) < 1e-12 * size:
            return d, seasonal_d
        if not kpss_statistic(y, int(3 * np.sqrt(len(y)) / 13)) > _KPSS_AT_5_PERCENT:
            return d, seasonal_d
        y = np.diff(y)
    return 2, seasonal_d


def difference_polynomial(d: int, seasonal_d: int, period: int) -> np.ndarray:
    polynomial = np.ones(1)
    for lag in [1] * d + [period] * seasonal_d:
        polynomial = np.append(polynomial, np.zeros(lag)) - np.append(np.zeros(lag), polynomial)
    return polynomial


class Search:
    """Steps from the best model so far to any neighbour with a lower AICc."""

    def __init__(self, wanted: Wanted, n: int, period: int, differences: int) -> None:
        most = min(5, n // 3, period - 1 if period > 1 else 5)
        most_seasonal = 0 if period == 1 else min(1 if period > LONG_PERIOD else 2, n // 3 // period)
        seasonal_p, _, seasonal_q = wanted.seasonal or (None, None, None)
        given = zip(
            (wanted.p, wanted.q, seasonal_p, seasonal_q), (most, most, most_seasonal, most_seasonal), strict=True
        )
        # The least and the most of each field of `Orders`.
        self._ranges = [(0, limit) if own is None else (own, own) for own, limit in given]
        is_free = wanted.p is None or wanted.q is None  # given orders get a mean and no drift, as in R's arima
        has_mean = int(differences == 0)
        self._ranges.append((0, int(differences <= 1)) if is_free else (has_mean, has_mean))

    def _nearest(self, *orders: int) -> Orders:
        pairs = zip(orders, self._ranges, strict=True)
        p, q, seasonal_p, seasonal_q, constant = [min(max(each, low), high) for each, (low, high) in pairs]
        return Orders(p, q, seasonal_p, seasonal_q, bool(constant))

    @property
    def simplest(self) -> Orders:
        return self._nearest(0, 0, 0, 0, 1)

    @property
    def is_settled(self) -> bool:
        return all(low == high for low, high in self._ranges)

    def _neighbors(self, of: Orders) -> Iterator[Orders]:
        moves = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))
        for ar, ma in moves:
            yield self._nearest(of.p, of.q, of.seasonal_p + ar, of.seasonal_q + ma, of.has_constant)
        for ar, ma in moves:
            yield self._nearest(of.p + ar, of.q + ma, of.seasonal_p, of.seasonal_q, of.has_constant)
        yield self._nearest(*of[:4], not of.has_constant)

    def best(self, aicc_of: Callable[[Orders], float]) -> Orders:
        tried: dict[Orders, float] = {}

        def score(orders: Orders) -> float:
            if orders not in tried:
                check_interrupt()
                tried[orders] = aicc_of(orders)
            return tried[orders]

        # As the fields of `Orders`.
        starts = ((0, 0, 0, 0, 1), (2, 2, 1, 1, 1), (1, 0, 1, 0, 1), (0, 1, 0, 1, 1), (0, 0, 0, 0, 0))
        best = min((self._nearest(*each) for each in starts), key=score)
        while len(tried) < _MOST_MODELS:
            if (better := next((each for each in self._neighbors(best) if score(each) < score(best)), None)) is None:
                break
            best = better
        return best
