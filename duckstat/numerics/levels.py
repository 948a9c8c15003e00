"""Labels as numbers from 0, in which each group of a batch has levels of its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import numbered
from duckstat.runtime.jit import compiled


@compiled
def _sort_by_counting(of_row: np.ndarray, next_places: np.ndarray, order: np.ndarray) -> None:
    for row, level in enumerate(of_row):
        order[next_places[level]] = row
        next_places[level] += 1


@dataclass(frozen=True)
class Levels:
    """They are numbered through all the groups, and within each in the order of their keys."""

    of_row: np.ndarray
    keys: np.ndarray  # of each level
    groups: Segments  # how many levels each has

    @classmethod
    def of(cls, keys: np.ndarray, rows: Segments) -> Self:
        """From each row's key, which is a whole number from 0."""
        width = keys.max(initial=0) + 1
        if len(rows) == 1 and width <= len(keys) and (sizes := np.bincount(keys)).all():  # so they are numbered already
            return cls(keys, np.arange(width), Segments.of_one(width))._with_sizes(sizes)
        cells, of_row = numbered(keys if len(rows) == 1 else rows.owners * width + keys)
        owners, own_keys = np.divmod(cells, width)
        return cls(of_row, own_keys, Segments(np.bincount(owners, minlength=len(rows))))

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def counts(self) -> np.ndarray:
        return self.groups.sizes

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many rows each level has."""
        return np.bincount(self.of_row, minlength=len(self))

    def _with_sizes(self, sizes: np.ndarray) -> Self:
        """Fill the cache of `sizes`, to save counting them."""
        vars(self)["sizes"] = sizes
        return self

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_row, values, len(self))

    def of_level(self, values: np.ndarray) -> np.ndarray:
        """For each level, the value of one of its rows."""
        found = np.empty(len(self), values.dtype)
        found[self.of_row] = values
        return found

    def order(self) -> np.ndarray:
        """The rows, level after level."""
        order = np.empty(len(self.of_row), np.int64)
        _sort_by_counting(self.of_row, np.cumsum(self.sizes) - self.sizes, order)
        return order

    def in_order(self, rows: np.ndarray) -> Self:
        """With all the rows in another order."""
        return type(self)(self.of_row[rows], self.keys, self.groups)._with_sizes(self.sizes)

    def take(self, groups: np.ndarray, rows: Segments) -> Self:
        """Some of the groups. `rows` are those of all."""
        taken, levels = self.groups.take(groups)
        if len(taken) == len(self.groups):
            return self
        taken_rows, places = rows.take(groups)
        shifts = self.groups.starts[:-1][groups] - taken.starts[:-1]
        return type(self)(self.of_row[places] - taken_rows.spread(shifts), self.keys[levels], taken)

    def crossed(self, other: Self) -> Self:
        """A level for each pair that some row has."""
        pairs, of_row = numbered(self.of_row * len(other) + other.of_row)
        owners = self.groups.owners[pairs // max(len(other), 1)]
        return type(self)(of_row, np.arange(len(pairs)), Segments(np.bincount(owners, minlength=len(self.groups))))

    def lies_within(self, other: Self, rows: Segments) -> np.ndarray:
        """For each group, whether each level here has all its rows in one level of the other."""
        return ~rows.any(self.of_level(other.of_row)[self.of_row] != other.of_row)
