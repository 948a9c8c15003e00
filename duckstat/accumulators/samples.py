"""The kept rows of a batch of groups, and the ways to put them in order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from duckstat.accumulators.factor import Factor
from duckstat.engine.columns import Column
from duckstat.engine.jit import compiled

_SHORT = 256  # up to this many values, sorting is quicker than selecting


@dataclass(frozen=True)
class Samples:
    """The groups' rows laid end to end. They are a private copy, which may be reordered or overwritten."""

    data: np.ndarray  # a row for each column
    n: np.ndarray
    columns: list[Column]
    reservation: object = None  # counts the data against the memory limit while it lives

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each group starts, and the last one ends."""
        return np.concatenate([[0], np.cumsum(self.n)])

    @property
    def values(self) -> np.ndarray:
        return self.data[0]

    def slices(self) -> Iterator[slice]:
        return (slice(*ends) for ends in pairwise(self.starts.tolist()))

    def __iter__(self) -> Iterator[np.ndarray]:
        """Each group's values: a vector, or with several columns, a row for each."""
        data = self.values if len(self.data) == 1 else self.data
        return (data[..., rows] for rows in self.slices())

    def factor(self, index: int) -> Factor:
        return Factor.of(self.columns[index], self.data[index])

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each group's sum of an array that has an item for every row."""
        sums = np.zeros(len(self.n))
        sums[self.n > 0] = np.add.reduceat(values, self.starts[:-1][self.n > 0])
        return sums

    def sort(self) -> None:
        """Sort each group by its first column, taking the other columns along."""
        for group in self:
            if group.ndim == 1:
                group.sort()
            else:
                order = argsort(group[0])
                group[0].sort()
                for column in group[1:-1]:
                    column[:] = column[order]
                _permute_using_up(group[-1], order)

    def order_statistics(self, ranks: np.ndarray) -> np.ndarray:
        """The values at these 0-based ranks, given as a row for each group. An empty group gives NaN.

        Each group is left partitioned: nothing before one of its ranks is larger, nothing after it smaller.
        """
        ranks = np.clip(ranks, 0, np.maximum(self.n - 1, 0)[:, None]).astype(np.int64)
        _sort_short_groups(self.values, self.starts)
        for group in np.flatnonzero(self.n > _TINY).tolist():
            values = self.values[self.starts[group] : self.starts[group + 1]]
            if len(values) <= _SHORT:
                values.sort()
            else:
                _select(values, sorted(set(ranks[group].tolist())))
        found = np.full(ranks.shape, np.nan)
        found[self.n > 0] = self.values[(self.starts[:-1, None] + ranks)[self.n > 0]]
        return found


_TINY = 24  # up to this many, a call into NumPy costs more than an insertion sort


@compiled
def _sort_short_groups(values: np.ndarray, starts: np.ndarray) -> None:
    for group in range(len(starts) - 1):
        start, stop = starts[group], starts[group + 1]
        for row in range(start + 1, stop if stop - start <= _TINY else 0):
            value, place = values[row], row
            while place > start and values[place - 1] > value:
                values[place] = values[place - 1]
                place -= 1
            values[place] = value


def _select(values: np.ndarray, ranks: list[int]) -> None:
    """Put each rank in its place. NumPy's vectorised selection takes one rank at a time."""
    if not ranks:
        return
    if ranks[0] == 0 or ranks[-1] == len(values) - 1:
        rank, found = (0, values.argmin()) if ranks[0] == 0 else (ranks[-1], values.argmax())
        values[rank], values[found] = values[found], values[rank]
    else:
        rank = ranks[(len(ranks) - 1) // 2]
        values.partition(rank)
    _select(values[:rank], [each for each in ranks if each < rank])
    _select(values[rank + 1 :], [each - rank - 1 for each in ranks if each > rank])


@compiled
def _permute_using_up(values: np.ndarray, order: np.ndarray) -> None:
    """`values[:] = values[order]`, with `order` as the only scratch space."""
    scratch = order.view(np.float64)
    for row in range(len(order)):
        scratch[row] = values[order[row]]
    for row in range(len(order)):
        values[row] = scratch[row]


def argsort(values: np.ndarray) -> np.ndarray:
    return np.argsort(values)
