"""Arithmetic within each group, on arrays that have an item for every row of a batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from duckstat.numerics.sorting import argsort, numbered
from duckstat.runtime.intrinsics import add_unordered, borrowed
from duckstat.runtime.jit import compiled, inlined


@compiled
def _weighted_sums(weights: np.ndarray, values: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    weights, values = borrowed((weights, values))
    for group in range(len(out)):
        own_weights = weights[starts[group] : starts[group + 1]]
        own_values = values[starts[group] : starts[group + 1]]
        total = 0.0
        for row in range(len(own_values)):
            total = add_unordered(total, own_weights[row] * own_values[row])
        out[group] = total


@compiled
def _weighted_squares(weights: np.ndarray, values: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    weights, values = borrowed((weights, values))
    for group in range(len(out)):
        total = 0.0
        for row in range(np.uint64(starts[group]), np.uint64(starts[group + 1])):
            total = add_unordered(total, weights[row] * values[row] * values[row])
        out[group] = total


@compiled
def _accumulate(values: np.ndarray, starts: np.ndarray, operation: int) -> None:
    for group in range(len(starts) - 1):
        for row in range(starts[group] + 1, starts[group + 1]):
            if operation == 0:
                values[row] += values[row - 1]
            elif operation == 1:
                values[row] *= values[row - 1]
            else:
                values[row] = np.logaddexp(values[row], values[row - 1])


@dataclass(frozen=True)
class Segments:
    """Which rows belong to which group, when the groups lie end to end."""

    sizes: np.ndarray

    @classmethod
    def of_one(cls, rows: int) -> Self:
        return cls(np.array([rows]))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each group starts, and the last one ends."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @cached_property
    def owners(self) -> np.ndarray:
        """The group of each row."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def spread(self, per_group: np.ndarray) -> np.ndarray:
        """An item for each group as an item for each row, or for a single group, as one that broadcasts."""
        return per_group if len(self) == 1 else np.repeat(per_group, self.sizes, axis=0)

    def _reduce(self, operation: np.ufunc, values: np.ndarray, of_none: Any, dtype: type | None = None) -> np.ndarray:
        is_filled = self.sizes > 0
        found = operation.reduceat(values, self.starts[:-1][is_filled], dtype=dtype)
        results = np.full(len(self), of_none, found.dtype)
        results[is_filled] = found
        return results

    def sums(self, values: np.ndarray) -> np.ndarray:
        return self._reduce(np.add, values, 0)

    def counts(self, flags: np.ndarray) -> np.ndarray:
        return self._reduce(np.add, flags, 0, np.int64)

    def maxima(self, values: np.ndarray) -> np.ndarray:
        return self._reduce(np.maximum, values, -np.inf)

    def minima(self, values: np.ndarray) -> np.ndarray:
        return self._reduce(np.minimum, values, np.inf)

    def any(self, flags: np.ndarray) -> np.ndarray:
        return self._reduce(np.logical_or, flags, False)

    def weighted_sums(self, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        sums = np.empty(len(self))
        _weighted_sums(np.ascontiguousarray(weights, float), np.ascontiguousarray(values, float), self.starts, sums)
        return sums

    def weighted_squares(self, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        sums = np.empty(len(self))
        _weighted_squares(np.ascontiguousarray(weights, float), np.ascontiguousarray(values, float), self.starts, sums)
        return sums

    def means(self, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self.weighted_sums(weights, values) / self.sums(weights)

    def running(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """For each row, `np.add`, `np.multiply` or `np.logaddexp` of its group's values up to it."""
        totals = values.astype(float)
        _accumulate(totals, self.starts, ["add", "multiply", "logaddexp"].index(operation.__name__))
        return totals

    def where(self, is_kept: np.ndarray) -> Self:
        """The same groups, with only some of their rows."""
        return type(self)(self.counts(is_kept))

    def take(self, groups: np.ndarray) -> tuple[Self, np.ndarray | slice]:
        """Some groups, given as flags or as rising places, and their rows."""
        places = np.arange(len(self))[groups]
        taken = type(self)(self.sizes[places])
        if len(places) and places[-1] - places[0] == len(places) - 1:
            return taken, slice(self.starts[places[0]], self.starts[places[-1] + 1])
        shifts = np.repeat(self.starts[places] - taken.starts[:-1], taken.sizes)
        return taken, np.arange(len(shifts)) + shifts

    def order(self, values: np.ndarray) -> np.ndarray:
        """The rows of each group in the order of their values."""
        order = argsort(np.ascontiguousarray(values, float))
        if len(self) == 1:
            return order
        owners = self.owners[order].astype(np.min_scalar_type(len(self)))  # NumPy sorts small integers in one pass
        return order[np.argsort(owners, kind="stable")]

    def numbered(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Renumber each group's codes from 0. Also returns how many distinct codes each group has."""
        width = codes.max(initial=0) + 1
        distinct, which = numbered(self.owners * width + codes)
        counts = np.bincount(distinct // width, minlength=len(self))
        return which - self.spread(np.cumsum(counts) - counts), counts

    def run_starts(self, values: np.ndarray) -> np.ndarray:
        """Whether each row is its group's first, or differs from the one before."""
        is_start = np.ones(len(values), bool)
        is_start[1:] = values[1:] != values[:-1]
        is_start[self.starts[:-1][self.sizes > 0]] = True
        return is_start


@inlined
def _end_of_run(owners: np.ndarray, start: int) -> int:
    stop = start + 1
    while stop < len(owners) and owners[stop] == owners[start]:
        stop += 1
    return stop


@compiled
def add_grams(totals: np.ndarray, rows: np.ndarray, owners: np.ndarray) -> None:
    """Add A'A to each group's total, where A is the rows that it owns."""
    start = 0
    while start < len(rows):
        stop = _end_of_run(owners, start)
        total = totals[owners[start]]
        total += rows[start:stop].T @ rows[start:stop]
        start = stop


@compiled
def apply_own(matrices: np.ndarray, rows: np.ndarray, owners: np.ndarray, out: np.ndarray) -> None:
    """Write the product of each row's own group's matrix with that row."""
    start = 0
    while start < len(rows):
        stop = _end_of_run(owners, start)
        np.dot(rows[start:stop], matrices[owners[start]].T, out[start:stop])
        start = stop
