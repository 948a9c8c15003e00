"""Kept values that a statistic needs only in their order, so that a group may be larger than memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from duckstat.accumulators import pieces
from duckstat.accumulators.base import Part, Source
from duckstat.accumulators.brackets import FEWEST_VALUES, values_at_ranks
from duckstat.accumulators.samples import Samples
from duckstat.accumulators.sliding import changes_between
from duckstat.accumulators.values import Values, copy_segments, samples_of, segments_of, sizes_of, spilled_rows
from duckstat.numerics.changes import Frames
from duckstat.numerics.quantiles import Distances, Ranked
from duckstat.numerics.ragged import in_batches
from duckstat.numerics.sorted_runs import Block, SortedRuns
from duckstat.runtime.threads import interruptible

_ALWAYS_IN_MEMORY = 20_000  # rows. So every test is past its exact range on disk.
# In rows, so that an interrupt is soon seen.
_LARGEST_RUN = 1 << 25
_LARGEST_BLOCK = 1 << 22
_BYTES_AT_ONCE = 1 << 18
_LEAST_FOR_A_THREAD = 64 << 20  # bytes, or its runs would be many and short


class Ordered:
    """Each group's values, and perhaps weights. They are read in whichever way suits their size and their likeness."""

    def __init__(self, part: Part, states: np.ndarray) -> None:
        self.part = part
        self.states = states
        self.n = sizes_of(part, states)
        self.width = len(part.columns)

    def __getitem__(self, groups: Any) -> "Ordered":
        return Ordered(self.part, self.states[groups])

    @cached_property
    def samples(self) -> Samples:
        """All in memory, unless `runs_if_too_large` says that they would not fit."""
        return samples_of(self.part, self.states)

    @property
    def room(self) -> int:
        """The bytes that are left under the memory limit."""
        return self.part.call.memory.needed.limit - self.part.call.memory.needed.used

    def stays_in_memory(self, n: np.ndarray, copies: int) -> bool:
        """Whether so many copies of each group's n rows can be had in memory, or must be for want of a disk."""
        most = max(self.room // (8 * self.width * copies), _ALWAYS_IN_MEMORY)
        return n.max() <= most or not self.part.call.client.temp_directory

    def _batches(self) -> Iterator[np.ndarray]:
        """All the rows, in small arrays."""
        segments = segments_of(self.states)
        row_size = 8 * self.width
        for segment in segments[segments["source"] < 0]:
            yield from (rows.T for _, rows in spilled_rows(self.part, segment))
        in_memory = segments[segments["source"] > 0]
        for some in interruptible(in_batches(in_memory, in_memory["size"], _BYTES_AT_ONCE)):
            some["place"] = np.cumsum(some["size"]) - some["size"]
            rows = np.empty((self.width, some["size"].sum() // row_size))
            copy_segments(some, rows)
            yield rows

    def chunks(self, size: int) -> Iterator[np.ndarray]:
        """All the rows, in new arrays of this size and then a smaller one."""
        left = int(self.n.sum())
        chunk = np.empty((self.width, min(size, left)))
        filled = 0
        for rows in self._batches():
            while count := min(rows.shape[1], chunk.shape[1] - filled):
                chunk[:, filled : filled + count] = rows[:, :count]
                rows = rows[:, count:]
                filled = filled + count
                left = left - count
                if filled == chunk.shape[1]:
                    yield chunk
                    chunk = np.empty((self.width, min(size, left)))
                    filled = 0

    @cached_property
    def _runs(self) -> SortedRuns | None:
        return runs_if_too_large([self], self.n)

    @cached_property
    def _frames(self) -> Frames | None:
        with self.part.call.memory.needed.counting():  # since fewer frames at once would take hardly less
            changes = changes_between(self.states, self.n)
            return None if changes is None else Frames(changes)

    def order_statistics(self, ranks: np.ndarray) -> np.ndarray:
        """The values at these 0-based ranks, given as a row for each group. An empty group gives NaN."""
        ranks = np.minimum(np.maximum(ranks, 0), self.n[:, None] - 1).astype(np.int64)
        if self._frames:
            return self._frames.at_ranks(ranks)
        with suppress(MemoryError):  # since runs on disk take even less
            if (found := self._without_copies(ranks)) is not None:
                return found
        return self._runs.at_ranks(ranks) if self._runs else self.samples.order_statistics(ranks)

    def _without_copies(self, ranks: np.ndarray) -> np.ndarray | None:
        """The order statistics, if every group is large and in memory."""
        if self.width > 1 or self.n.min() < FEWEST_VALUES:
            return None
        found = np.empty(ranks.shape)
        for group in interruptible(range(len(ranks))):
            segments = segments_of(self.states[group : group + 1])
            if (segments["source"] < 0).any():
                return None
            if (values := values_at_ranks(segments, ranks[group], self.part.call.client.threads)) is None:
                return None
            found[group] = values
        return found

    def middle(self, tails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each group's least and greatest value, and its sum, without so many values at either end."""
        ranks = np.column_stack([tails[:, 0], self.n - 1 - tails[:, 1]])
        if self._runs:
            total = self._runs.sum_between(int(ranks[0, 0]), int(ranks[0, 1]) + 1)
            return self.order_statistics(ranks), np.array([total])
        return self.samples.order_statistics(ranks), self.samples.sums(self.samples.values, *tails.T)

    def distances_from(self, centers: np.ndarray) -> Ranked:
        """Of each value from its group's centre. The values cannot be read afterwards."""
        if self._frames or self._runs:
            return Distances(self, centers)
        distances = self.samples.values
        distances -= self.samples.spread(centers)
        np.abs(distances, out=distances)
        return self.samples


class Magnitudes(Ordered):
    """Those of the values that have one sign, for `runs_if_too_large`. It notes whether it met NaN."""

    def __init__(self, values: Ordered, sign: int) -> None:
        super().__init__(values.part, values.states)
        self._sign = sign
        self.met_nan = False

    def chunks(self, size: int) -> Iterator[np.ndarray]:
        for [values] in super().chunks(size):
            self.met_nan |= bool(np.isnan(values).any())
            values *= self._sign
            yield values[values > 0][None]


def runs_if_too_large(samples: Sequence[Ordered], n: np.ndarray, copies: int = 2) -> SortedRuns | None:
    """The samples of one group as sorted runs, or None if so many `copies` of each group's n rows fit in memory.

    For a batch of several groups of which one does not fit, it raises MemoryError, so that they come one at a time.
    """
    if samples[0].stays_in_memory(n, copies):
        return None
    if len(n) > 1:
        raise MemoryError
    call = samples[0].part.call
    width = samples[0].width
    room = samples[0].room
    threads = min(call.client.threads, max(room // _LEAST_FOR_A_THREAD, 1))
    rows = max(room // (8 * width * threads), _ALWAYS_IN_MEMORY)  # that each thread has room for
    chunks = [each.chunks(min(rows // (5 * width), _LARGEST_RUN)) for each in samples]
    return SortedRuns(chunks, width, call.scratch_file(), min(rows // 32, _LARGEST_BLOCK), threads)


def in_blocks(first: Ordered, second: Ordered) -> Iterable[Block]:
    """Two samples in rising order of their values. If they fit in memory, they are one block."""
    runs = runs_if_too_large([first, second], first.n + second.n)
    return runs.blocks() if runs else [Block([first.samples, second.samples], is_one_value=False)]


class Sortable(Values):
    """`Sortable(x)` or `Sortable(x, weight)`, read as `Ordered`."""

    def __init__(self, *inputs: Source) -> None:
        super().__init__(*inputs)
        self.setting = pieces.ALWAYS

    def read(self, part: Part, states: np.ndarray) -> Ordered:
        return Ordered(part, states)
