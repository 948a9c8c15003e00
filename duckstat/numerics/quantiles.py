"""Sample quantiles by each of NumPy's methods (Hyndman and Fan, 1996), and Tukey's hinges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from duckstat.numerics.decimals import as_typed, snapped

# Continuous methods, by the plotting position (k - alpha) / (n + 1 - alpha - beta) of the k-th value.
_ALPHA_BETA = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_FROM_LINEAR: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda place: place,
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.round,
    "midpoint": lambda place: (np.floor(place) + np.ceil(place)) / 2,
}
_FROM_COUNT = {
    "inverted_cdf": lambda count: np.ceil(count) - 1,
    "averaged_inverted_cdf": lambda count: (np.ceil(count) + np.floor(count) - 1) / 2,
    "closest_observation": lambda count: np.round(count) - 1,
}
METHODS = (*_FROM_LINEAR, *_FROM_COUNT, *_ALPHA_BETA)


class Ranked(Protocol):
    """The values of a batch of groups."""

    @property
    def n(self) -> np.ndarray: ...

    def order_statistics(self, ranks: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Distances:
    """Of values from their groups' centres, known only through the values' order statistics."""

    values: Ranked
    centers: np.ndarray

    @property
    def n(self) -> np.ndarray:
        return self.values.n

    def order_statistics(self, ranks: np.ndarray) -> np.ndarray:
        """The k + 1 nearest values are neighbours in order. Bisection finds the first that is their nearer end."""
        last = np.maximum(self.n[:, None] - 1, 0)
        k = np.clip(ranks, 0, last).astype(np.int64)

        def reaches(first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            below, above = np.hsplit(self.values.order_statistics(np.hstack([first, first + k])), 2)
            return self.centers[:, None] - below, above - self.centers[:, None]

        low = np.zeros_like(k)
        high = last - k
        while (low < high).any():
            middle = (low + high) // 2
            is_too_low = np.greater(*reaches(middle)) & (low < high)
            low = np.where(is_too_low, middle + 1, low)
            high = np.where(is_too_low, high, middle)
        return np.minimum(np.maximum(*reaches(low)), np.maximum(*reaches(np.maximum(low - 1, 0))))


def _place(n: np.ndarray, p: np.ndarray, method: str) -> np.ndarray:
    """Where the quantile lies among the sorted values, counting from 0."""
    if method == "tukey":  # for quartiles: the median of each half, the middle value being in both
        depth = (n - 1) // 2 / 2
        return np.where(p < 0.5, depth, n - 1 - depth)
    if method in _FROM_LINEAR:
        return _FROM_LINEAR[method](snapped((n - 1) * p, 0.5))
    if method in _FROM_COUNT:
        return _FROM_COUNT[method](snapped(n * p, 0.5))
    alpha, beta = _ALPHA_BETA[method]
    return snapped(n * p + alpha + p * (1 - alpha - beta), 1) - 1


def quantiles_of(x: Ranked, probabilities: Sequence[float] | np.ndarray, method: str = "linear") -> np.ndarray:
    """A row for each probability, with an item for each group."""
    place = _place(x.n, np.asarray(probabilities, float)[:, None], method)
    below, above = np.vsplit(x.order_statistics(np.vstack([np.floor(place), np.ceil(place)]).T).T, 2)
    share = place - np.floor(place)
    gap = above - below
    between = np.where(np.isfinite(gap), below + share * gap, (1 - share) * below + share * above)
    return np.where(below == above, below, between)


def fences(q1: np.ndarray, q3: np.ndarray, k: float = 1.5) -> tuple[np.ndarray, np.ndarray]:
    """Tukey's fences. A value that lies on one, by the decimals that were typed, is not outside it."""
    if not k:
        return q1, q3
    reach = k * (q3 - q1)
    size = (1 + k) * np.maximum(np.abs(q1), np.abs(q3))
    return np.minimum(as_typed(q1 - reach, size), q1), np.maximum(as_typed(q3 + reach, size), q3)


def tail_counts(n: np.ndarray, lower: float, upper: float) -> tuple[np.ndarray, np.ndarray]:
    """floor(n * lower) and floor(n * (1 - upper)), as if the decimal fractions were stored exactly."""
    return np.floor(snapped(n * lower, 1)), n - np.ceil(snapped(n * upper, 1))
