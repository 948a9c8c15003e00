"""Samples that are larger than memory: sorted in runs on disk, and read back a range of values at a time.

A sample has a row of values, and may have a second row of weights.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from duckstat.numerics.ragged import Ragged
from duckstat.numerics.sorting import sort_rows
from duckstat.runtime.threads import interruptible, map_on_threads

_INDEX_STEP = 512  # a run keeps one value in so many in memory


class File(Protocol):
    def append(self, array: np.ndarray) -> int: ...

    def read_into(self, array: np.ndarray, start: int) -> None: ...


def _sort(rows: np.ndarray) -> None:
    if rows.size:
        sort_rows(rows[0] if len(rows) == 1 else rows)


@dataclass(frozen=True)
class _Run:
    file: File
    start: int
    n: int
    index: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, file: File) -> "_Run":
        _sort(rows)
        return cls(file, file.append(np.ascontiguousarray(rows)), rows.shape[1], rows[0, ::_INDEX_STEP].copy())

    def read_into(self, out: np.ndarray, first: int) -> None:
        for column, values in enumerate(out):
            self.file.read_into(values, self.start + 8 * (column * self.n + first))

    def _place_of(self, value: float, side: str) -> int:
        after = int(self.index.searchsorted(value, side))  # type: ignore[call-overload]
        if not after:
            return 0
        first = (after - 1) * _INDEX_STEP
        near = np.empty((1, min(_INDEX_STEP, self.n - first)))
        self.read_into(near, first)
        return first + int(near[0].searchsorted(value, side))

    def edges(self, splitters: np.ndarray) -> list[int]:
        """Where each block starts, and the last one ends."""
        return [0, *(self._place_of(each, side) for each in splitters for side in ("left", "right")), self.n]


class Block(NamedTuple):
    """The rows of each sample in a range of values. No value is in two blocks."""

    samples: list[Ragged]
    is_one_value: bool  # then a sample has at most one row, with a weight, which stands for all that have that value


class SortedRuns:
    """Some values split the rest into blocks. Each has a block to itself too, so that ties need no memory."""

    def __init__(
        self, chunks: Sequence[Iterable[np.ndarray]], width: int, file: File, block_rows: int, threads: int
    ) -> None:
        """`chunks` has each sample's rows, in arrays that may be overwritten."""
        self._width = width
        self._block_rows = block_rows
        self._threads = threads
        self._runs: list[list[_Run]] = []
        for of_sample in map(iter, chunks):
            self._runs.append([])
            while some := list(islice(of_sample, threads)):
                self._runs[-1] += map_on_threads(
                    lambda rows: _Run.of(rows, file), some, threads if len(some) > 1 else 0
                )
                del some
        indexes = np.sort(np.concatenate([np.empty(0), *(run.index for runs in self._runs for run in runs)]))
        self._splitters = np.unique(indexes[:: max(block_rows // _INDEX_STEP, 1)])
        blocks = 2 * len(self._splitters) + 1
        self._edges = [
            np.reshape([run.edges(self._splitters) for run in interruptible(runs)], (-1, blocks + 1)).astype(np.int64)
            for runs in self._runs
        ]
        self.starts = sum(edges.sum(axis=0) for edges in self._edges)  # the rows before each block, and then all rows

    def _rows(self, sample: int, block: int) -> np.ndarray:
        edges = self._edges[sample][:, block : block + 2]
        rows = np.empty((self._width, np.diff(edges).sum()))
        filled = 0
        for run, (first, last) in zip(self._runs[sample], edges.tolist(), strict=True):
            if last > first:
                run.read_into(rows[:, filled : filled + last - first], first)
                filled += last - first
        _sort(rows)
        return rows

    def _weight_of_ties(self, sample: int, block: int) -> np.ndarray:
        edges = self._edges[sample][:, block : block + 2]
        if not (total := float(np.diff(edges).sum())):
            return np.empty((2, 0))
        if self._width > 1:
            total = 0.0
            for run, (first, last) in zip(self._runs[sample], edges.tolist(), strict=True):
                rows = np.empty((self._width, last - first))  # no more than the run was
                run.read_into(rows, first)
                total += rows[1].sum()
        return np.array([[self._splitters[block // 2]], [total]])

    def block(self, number: int) -> Block:
        is_one_value = number % 2 == 1  # ranges and the splitters between them take turns
        read = self._weight_of_ties if is_one_value else self._rows
        samples = [read(sample, number) for sample in range(len(self._runs))]
        return Block([Ragged(rows, np.array([rows.shape[1]]), 0, is_sorted=True) for rows in samples], is_one_value)

    def blocks(self, step: int = 1) -> Iterator[Block]:
        """In rising order, or with a step of -1, in falling order."""
        filled = np.flatnonzero(np.diff(self.starts)).tolist()[::step]
        for first in range(0, len(filled), 2 * self._threads):
            yield from map_on_threads(self.block, filled[first : first + 2 * self._threads], self._threads)

    def from_the_top(self) -> Iterator[list[np.ndarray]]:
        """Each block's rows of each sample."""
        return ([each.data for each in block.samples] for block in self.blocks(step=-1))

    def at_ranks(self, ranks: np.ndarray) -> np.ndarray:
        """The values at these 0-based ranks, if there is one sample."""
        numbers = np.searchsorted(self.starts, ranks, "right") - 1
        found = np.empty(ranks.shape)
        for number in interruptible(np.unique(numbers).tolist()):
            [rows], is_one_value = self.block(number)
            found[numbers == number] = rows.values[
                0 if is_one_value else ranks[numbers == number] - self.starts[number]
            ]
        return found

    def sum_between(self, first: int, stop: int) -> float:
        """Of the values from one rank to before another, if there is one sample."""
        total = 0.0
        start = 0
        for [rows], is_one_value in self.blocks():
            size = int(rows.data[1, 0]) if is_one_value else len(rows.values)
            low, high = np.clip([first - start, stop - start], 0, size)
            if high > low:
                total += (high - low) * rows.values[0] if is_one_value else rows.values[low:high].sum()
            start += size
        return total
