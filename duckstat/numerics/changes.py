"""Order statistics of a sample that changes a little at a time, as the frame of a moving window does."""

from typing import NamedTuple

import numpy as np

from duckstat.numerics.sorting import argsort
from duckstat.runtime.jit import compiled


class Changes(NamedTuple):
    """From an empty sample to each frame in turn."""

    values: np.ndarray
    signs: np.ndarray  # 1 for a value that enters, and -1 for one that leaves
    ends: np.ndarray  # of each frame's changes


@compiled
def _number_distinct(values: np.ndarray, order: np.ndarray, slots: np.ndarray, distinct: np.ndarray) -> int:
    count = 0
    for place in order:
        if not count or values[place] != distinct[count - 1]:
            distinct[count] = values[place]
            count = count + 1
        slots[place] = count - 1
    return count


@compiled
def _replay(changes: Changes, slots: np.ndarray, counts: np.ndarray, ranks: np.ndarray, out: np.ndarray) -> None:
    """For each row of ranks, a cursor walks on from the last frame. `below` counts the values left of it."""
    cursors = np.zeros(len(ranks), np.int64)
    below = np.zeros(len(ranks), np.int64)
    start = 0
    for frame in range(len(changes.ends)):
        for change in range(start, changes.ends[frame]):
            slot = slots[change]
            sign = changes.signs[change]
            counts[slot] += sign
            for row in range(len(cursors)):
                below[row] += sign * (slot < cursors[row])
        start = changes.ends[frame]
        for row in range(len(cursors)):
            rank = ranks[row, frame]
            cursor = cursors[row]
            before = below[row]
            if rank >= 0:
                while before > rank:
                    cursor -= 1
                    before -= counts[cursor]
                while before + counts[cursor] <= rank:
                    before += counts[cursor]
                    cursor += 1
            out[row, frame] = cursor
            cursors[row] = cursor
            below[row] = before


class Frames:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._slots = np.empty(len(changes.values), np.int64)
        distinct = np.empty(len(changes.values))
        self._distinct = distinct[: _number_distinct(changes.values, argsort(changes.values), self._slots, distinct)]

    def at_ranks(self, ranks: np.ndarray) -> np.ndarray:
        """A row of 0-based ranks for each frame. Those of an empty frame are -1, and give NaN."""
        ranks = np.asfortranarray(ranks)  # NumPy is slow along rows of a few items
        found = np.empty_like(ranks)
        _replay(self._changes, self._slots, np.zeros(len(self._distinct), np.int64), ranks.T, found.T)
        return np.where(ranks >= 0, self._distinct[found], np.nan)
