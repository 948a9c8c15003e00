"""Finding the sets of items that many baskets hold, by occurrence delivery (Uno, Kiyomi and Arimura, 2004).

The baskets lie end to end, each with its common items from the rarest and then END. A set grows only by a later item,
so an occurrence of a set is the place after its last item in a basket. The work follows the occurrences.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import WrongCall, check_interrupt, compiled, map_on_threads
from duckstat.numerics.libraries import scipy
from duckstat.numerics.ragged import in_batches
from duckstat.runtime.intrinsics import prefetch

MOST_RESULTS = 1_000_000
_END = 2**32 - 1
_OCCURRENCES_AT_ONCE = 1 << 20
_AHEAD = 16  # occurrences, whose baskets are fetched from memory before they are needed


class Itemsets(NamedTuple):
    """Sets of one length."""

    items: np.ndarray  # a row for each set
    counts: np.ndarray


class _Occurrences(NamedTuple):
    places: np.ndarray
    starts: np.ndarray  # of each set's places, and the last one's end


@compiled
def _count_extensions(baskets: np.ndarray, items: int, found: _Occurrences, least: int, out: np.ndarray) -> int:
    """Write a row (set, item, count) for each item that `least` occurrences of a set go on to.

    Returns how many, or -1 if `out` is too short.
    """
    tally = np.zeros(items, np.int64)
    met = np.empty(items, np.uint32)
    written = 0
    for parent in range(len(found.starts) - 1):
        distinct = 0
        for occurrence in range(found.starts[parent], found.starts[parent + 1]):
            prefetch(baskets, found.places[min(occurrence + _AHEAD, len(found.places) - 1)])
            for item in baskets[found.places[occurrence] :]:
                if item == _END:
                    break
                if not tally[item]:
                    met[distinct] = item
                    distinct = distinct + 1
                tally[item] += 1
        for item in met[:distinct]:
            if tally[item] >= least:
                if written == len(out):
                    return -1
                out[written, 0] = parent
                out[written, 1] = item
                out[written, 2] = tally[item]
                written += 1
            tally[item] = 0
    return written


@compiled
def _deliver(baskets: np.ndarray, items: int, found: _Occurrences, grown: np.ndarray, out: _Occurrences) -> None:
    """Write the occurrences of some rows of `_count_extensions`."""
    next_place = np.full(items, -1)  # in `out`, for each item that the current set grows by
    row = 0
    while row < len(grown):
        first = row
        parent = grown[row, 0]
        while row < len(grown) and grown[row, 0] == parent:
            next_place[grown[row, 1]] = out.starts[row]
            row += 1
        for occurrence in range(found.starts[parent], found.starts[parent + 1]):
            prefetch(baskets, found.places[min(occurrence + _AHEAD, len(found.places) - 1)])
            place = found.places[occurrence]
            for item in baskets[place:]:
                if item == _END:
                    break
                place += 1
                if next_place[item] >= 0:
                    out.places[next_place[item]] = place
                    next_place[item] += 1
        for each in range(first, row):
            next_place[grown[each, 1]] = -1


def too_many(what: str, mend: str) -> WrongCall:
    return WrongCall(f"a group has more than {MOST_RESULTS:,} {what}, which is the limit. {mend}.")


class _Search:
    def __init__(self, baskets: np.ndarray, items: int, least: int, max_length: int) -> None:
        self._baskets = baskets
        self._items = items
        self._least = least
        self._max_length = max_length
        self.found: list[Itemsets] = []

    def _room(self) -> int:
        return MOST_RESULTS - sum(len(each.counts) for each in self.found)

    def _extensions(self, sets: np.ndarray, occurrences: _Occurrences) -> np.ndarray:
        out = np.empty((min(len(sets) * self._items, MOST_RESULTS), 3), np.int64)
        count = _count_extensions(self._baskets, self._items, occurrences, self._least, out)
        grown = out[: max(count, 0)].copy()
        if len(grown):
            self.found.append(Itemsets(_longer_sets(sets, grown), grown[:, 2]))
        # A frequent set of n items has 2ⁿ frequent subsets.
        has_too_many_subsets = count > 0 and 2 ** (sets.shape[1] + 1) > MOST_RESULTS
        if count < 0 or has_too_many_subsets or self._room() < 0:
            raise too_many("frequent itemsets", "Raise min_support, or lower max_length")
        return grown

    def grow(self, sets: np.ndarray, occurrences: _Occurrences, threads: int = 0) -> None:
        """Find all frequent sets that start with one of these."""
        check_interrupt()
        grown = self._extensions(sets, occurrences)
        if not len(grown) or sets.shape[1] + 1 == self._max_length:
            return

        def grow_further(batch: np.ndarray) -> None:
            starts = np.concatenate([[0], np.cumsum(batch[:, 2])])
            own = _Occurrences(np.empty(starts[-1], np.int64), starts)
            _deliver(self._baskets, self._items, occurrences, batch, own)
            self.grow(_longer_sets(sets, batch), own)

        batch_size = max(_OCCURRENCES_AT_ONCE, grown[:, 2].sum() // 8 if threads else 0)  # each reads all the baskets
        batches = in_batches(grown, grown[:, 2], batch_size)
        map_on_threads(grow_further, batches, threads if len(batches) > 1 else 0)


def _longer_sets(sets: np.ndarray, grown: np.ndarray) -> np.ndarray:
    return np.column_stack([sets[grown[:, 0]], grown[:, 1].astype(np.int32)])


def _least_count(baskets: int, min_support: float) -> int:
    """Of baskets for that support. A decimal that is a share exactly, such as 0.07 of 100, counts as reached."""
    least = int(np.ceil(min_support * baskets))
    return least - 1 if (least - 1) / baskets >= min_support else least


def _laid_out(baskets: np.ndarray, items: np.ndarray, common: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The baskets with each item as its place in `common`, and where each starts."""
    places = np.full(items.max() + 1, len(common), np.int32)
    places[common] = np.arange(len(common))
    table = scipy.sparse.csr_array((np.ones(len(items), bool), (baskets.astype(np.int32), places[items])))
    members = table.indices.astype(np.uint32)  # sorted, and once in each basket
    members[members == len(common)] = _END
    return np.insert(members, table.indptr[1:], _END), table.indptr[:-1] + np.arange(table.shape[0])


def frequent_sets(
    baskets: np.ndarray, items: np.ndarray, min_support: float, max_length: int, threads: int
) -> list[Itemsets]:
    """Those of each length from 1, with each set's items in rising order. Baskets and items are numbered from 0."""
    rows_of_item = np.bincount(items)
    least = _least_count(baskets.max() + 1, min_support)
    common = np.flatnonzero(rows_of_item >= least)
    common = common[np.argsort(rows_of_item[common], kind="stable")]
    laid_out, starts = _laid_out(baskets, items, common)
    search = _Search(laid_out, len(common), least, max_length)
    search.grow(np.empty((1, 0), np.int32), _Occurrences(starts, np.array([0, len(starts)])), threads)

    def of_length(length: int) -> Itemsets:
        items, counts = zip(*(each for each in search.found if each.items.shape[1] == length), strict=True)
        return Itemsets(np.sort(common[np.concatenate(items)], axis=1), np.concatenate(counts))

    return [of_length(length) for length in sorted({each.items.shape[1] for each in search.found})]
