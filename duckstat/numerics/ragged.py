"""Groups of rows laid end to end, and the ways to put them in order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from duckstat.numerics.sorting import SHORT, select, sort_rows
from duckstat.runtime.threads import interruptible, map_on_threads

R = TypeVar("R")

_WORTH_THREADS = 200_000  # values in a batch, if its groups are long enough to let go of the GIL for a while


@dataclass(frozen=True)
class Ragged:
    """The groups' rows laid end to end. They are a private copy, which may be reordered or overwritten."""

    data: np.ndarray  # a row for each column
    n: np.ndarray
    threads: int  # how many may be used
    is_sorted: bool = field(default=False, kw_only=True)  # from the start

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each group starts, and the last one ends."""
        return np.concatenate([[0], np.cumsum(self.n)])

    @property
    def values(self) -> np.ndarray:
        return self.data[0]

    def slices(self) -> Iterator[slice]:
        return (slice(*ends) for ends in interruptible(pairwise(self.starts.tolist())))

    def __getitem__(self, group: int) -> np.ndarray:
        """A group's values: a vector, or with several columns, a row for each."""
        rows = slice(self.starts[group], self.starts[group + 1])
        return self.values[rows] if len(self.data) == 1 else self.data[:, rows]

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, interruptible(range(len(self.n))))

    def sums(self, values: np.ndarray, skip_first: np.ndarray | int = 0, skip_last: np.ndarray | int = 0) -> np.ndarray:
        """Each group's sum of an array that has an item for every row, leaving out some rows at either end."""
        ends = np.column_stack([self.starts[:-1] + skip_first, self.starts[1:] - skip_last]).astype(np.int64)
        sums = np.zeros(len(self.n))
        filled = ends[:, 0] < ends[:, 1]
        ends = ends[filled].ravel()
        sums[filled] = np.add.reduceat(values, ends[ends < len(values)])[::2]
        return sums

    @property
    def total_weights(self) -> np.ndarray:
        """Of each group, where a second column holds weights."""
        return self.sums(self.data[1]) if len(self.data) > 1 else self.n.astype(float)

    def spread(self, per_group: np.ndarray) -> np.ndarray:
        """An item for each group as an item for each row."""
        return per_group if len(self.n) == 1 else np.repeat(per_group, self.n)

    @property
    def useful_threads(self) -> int:
        """For `map_on_threads`: none, unless there is much work in long groups."""
        return self.threads if len(self.values) >= max(_WORTH_THREADS, 2 * SHORT * len(self.n)) else 0

    def map(self, function: Callable[[np.ndarray], R]) -> list[R]:
        """A function of each group's values, on several threads where that pays."""
        return map_on_threads(function, list(self), self.useful_threads)

    def by_size(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The groups that have each size, and a matrix with a row for the values of each. It may be a view."""
        order = np.argsort(self.n, kind="stable")
        for groups in interruptible(np.split(order, np.flatnonzero(np.diff(self.n[order])) + 1)):
            if len(groups) == 1:
                yield groups, self[groups[0]][None]
            else:
                yield groups, self.values[self.starts[groups, None] + np.arange(self.n[groups[0]])]

    def sort(self) -> None:
        """Sort each group by its first column, taking the other columns along."""
        sort_together(self)

    def sort_short_groups(self) -> list[int]:
        """Sort the groups too short to be worth a call each, as rows of one array, and list the others."""
        for shortest, longest in ((2, 16), (17, SHORT)):
            chosen = (self.n >= shortest) & (self.n <= longest)
            if chosen.any():
                filled = np.arange(self.n[chosen].max()) < self.n[chosen, None]
                rows = (self.starts[:-1][chosen, None] + np.arange(filled.shape[1]))[filled]
                padded = np.full(filled.shape, np.inf)
                padded[filled] = self.values[rows]
                padded.sort()
                self.values[rows] = padded[filled]
        return np.flatnonzero(self.n > SHORT).tolist()

    def order_statistics(self, ranks: np.ndarray) -> np.ndarray:
        """The values at these 0-based ranks, given as a row for each group. An empty group gives NaN.

        Each group is left partitioned: nothing before one of its ranks is larger, nothing after it smaller.
        """
        ranks = np.clip(ranks, 0, np.maximum(self.n - 1, 0)[:, None]).astype(np.int64)

        def partition(group: int) -> None:
            select(self[group], sorted(set(ranks[group].tolist())))

        map_on_threads(partition, self.sort_short_groups(), self.useful_threads)
        found = np.full(ranks.shape, np.nan)
        found[self.n > 0] = self.values[(self.starts[:-1, None] + ranks)[self.n > 0]]
        return found


def in_batches(items: np.ndarray, sizes: np.ndarray, batch_size: float) -> list[np.ndarray]:
    """The items in order, cut wherever their sizes add up to another `batch_size`."""
    return np.split(items, np.flatnonzero(np.diff(np.cumsum(sizes) // batch_size)) + 1)


def sort_together(*samples: Ragged) -> None:
    """Sort several samples, whose groups share the threads."""
    waiting = []
    for each in samples:
        if each.is_sorted:
            continue
        groups = each.sort_short_groups() if len(each.data) == 1 else np.flatnonzero(each.n > 1).tolist()
        waiting += [each[group] for group in groups]
    map_on_threads(sort_rows, waiting, max(each.useful_threads for each in samples))
