"""Finding the sets of items that many baskets hold, by occurrence delivery (Uno, Kiyomi and Arimura, 2004).

The baskets lie end to end, each with its frequent items from the rarest and then END. A set grows only by a later
item, so an occurrence of a set is the place after its last item in a basket. The work follows the occurrences.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from duckstat.declare import WrongCall, check_interrupt, compiled

MOST_RESULTS = 1_000_000
_END = -1
_OCCURRENCES_AT_ONCE = 1 << 21


class Itemsets(NamedTuple):
    """Sets of one length."""

    items: np.ndarray  # a row for each set
    counts: np.ndarray


class _Occurrences(NamedTuple):
    places: np.ndarray
    starts: np.ndarray  # of each set's places, and the last one's end


@compiled
def _count_extensions(
    baskets: np.ndarray, found: _Occurrences, least: int, tally: np.ndarray, met: np.ndarray, out: np.ndarray
) -> int:
    """Write a row (set, item, count) for each item that `least` occurrences of a set go on to.

    Returns how many, or -1 if `out` is too short. `tally` is all 0 and `met` is room, each with an entry for each item.
    """
    written = 0
    for parent in range(len(found.starts) - 1):
        distinct = 0
        for occurrence in range(found.starts[parent], found.starts[parent + 1]):
            place = found.places[occurrence]
            while baskets[place] != _END:
                met[distinct] = baskets[place]
                distinct += not tally[baskets[place]]
                tally[baskets[place]] += 1
                place += 1
        for item in met[:distinct]:
            if tally[item] >= least:
                if written == len(out):
                    return -1
                out[written, 0], out[written, 1], out[written, 2] = parent, item, tally[item]
                written += 1
            tally[item] = 0
    return written


@compiled
def _deliver(baskets: np.ndarray, found: _Occurrences, grown: np.ndarray, ends: np.ndarray, out: _Occurrences) -> None:
    """Write the occurrences of some rows of `_count_extensions`. `ends` is all 0, with an entry for each item."""
    row = 0
    while row < len(grown):
        parent = grown[row, 0]
        first = row
        while row < len(grown) and grown[row, 0] == parent:
            ends[grown[row, 1]] = out.starts[row + 1]
            row += 1
        for occurrence in range(found.starts[parent + 1] - 1, found.starts[parent] - 1, -1):
            place = found.places[occurrence]
            while baskets[place] != _END:
                if ends[baskets[place]]:
                    ends[baskets[place]] -= 1
                    out.places[ends[baskets[place]]] = place + 1
                place += 1
        for each in range(first, row):
            ends[grown[each, 1]] = 0


def too_many(what: str, mend: str) -> WrongCall:
    return WrongCall(f"a group has more than {MOST_RESULTS:,} {what}, which is the limit. {mend}.")


def _in_batches(grown: np.ndarray, occurrences: int) -> Iterator[np.ndarray]:
    batch = (np.cumsum(grown[:, 2]) - 1) // occurrences
    return iter(np.split(grown, np.flatnonzero(np.diff(batch)) + 1) if len(grown) else [])


class _Search:
    def __init__(self, baskets: np.ndarray, item_count: int, least: int, max_length: int) -> None:
        self._baskets, self._least, self._max_length = baskets, least, max_length
        self._tally, self._met = np.zeros(item_count, np.int64), np.empty(item_count + 1, np.int64)
        self._room = MOST_RESULTS
        self.found: dict[int, list[Itemsets]] = {}  # by length

    def _extensions(self, occurrences: _Occurrences, length: int) -> np.ndarray:
        out = np.empty((min(self._room, (len(occurrences.starts) - 1) * len(self._tally)), 3), np.int64)
        count = _count_extensions(self._baskets, occurrences, self._least, self._tally, self._met, out)
        if count < 0 or (count and 2**length - 1 > MOST_RESULTS):  # as every part of a frequent set is frequent
            raise too_many("frequent itemsets", "Raise min_support, or lower max_length")
        self._room -= count
        return out[:count].copy()

    def grow(self, sets: np.ndarray, occurrences: _Occurrences) -> None:
        """Find all frequent sets that start with one of these."""

        def items_of(grown: np.ndarray) -> np.ndarray:
            return np.column_stack([sets[grown[:, 0]], grown[:, 1].astype(np.int32)])

        length = sets.shape[1] + 1
        grown = self._extensions(occurrences, length)
        if len(grown):
            self.found.setdefault(length, []).append(Itemsets(items_of(grown), grown[:, 2].copy()))
        if length == self._max_length:
            return
        for batch in _in_batches(grown, _OCCURRENCES_AT_ONCE):
            check_interrupt()
            starts = np.concatenate([[0], np.cumsum(batch[:, 2])])
            own = _Occurrences(np.empty(starts[-1], np.int64), starts)
            _deliver(self._baskets, occurrences, batch, self._tally, own)
            self.grow(items_of(batch), own)


def _least_count(baskets: int, min_support: float) -> int:
    """Of baskets for that support. A decimal that is a share exactly, such as 0.07 of 100, counts as reached."""
    least = int(np.ceil(min_support * baskets))
    return least - 1 if (least - 1) / baskets >= min_support else least


def frequent_sets(baskets: np.ndarray, items: np.ndarray, min_support: float, max_length: int) -> list[Itemsets]:
    """Those of each length from 1, with each set's items in rising order. Baskets and items are numbered from 0."""
    table = scipy.sparse.csr_array((np.ones(len(items), bool), (baskets, items)))
    counts, least = np.bincount(table.indices), _least_count(table.shape[0], min_support)
    frequent = np.flatnonzero(counts >= least)
    frequent = frequent[np.argsort(counts[frequent], kind="stable")]
    table = table[:, frequent].sorted_indices()
    laid_out = np.insert(table.indices.astype(np.int32), table.indptr[1:], _END)
    starts = table.indptr[:-1] + np.arange(table.shape[0])

    search = _Search(laid_out, len(frequent), least, max_length)
    search.grow(np.empty((1, 0), np.int32), _Occurrences(starts, np.array([0, len(starts)])))
    return [
        Itemsets(
            np.sort(frequent[np.concatenate([each.items for each in parts])], axis=1),
            np.concatenate([each.counts for each in parts]),
        )
        for _, parts in sorted(search.found.items())
    ]
