"""Passes over sorted samples that NumPy has no single call for."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from duckstat.numerics.ragged import Ragged, sort_together
from duckstat.numerics.sorted_runs import Block
from duckstat.numerics.sorting import SHORT, argsort
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import map_on_threads


@inlined
def _first_not_below(values: np.ndarray, place: int, stop: int, value: float) -> int:
    while place + 4 <= stop:  # four at a time, as a branch on each could not be predicted
        step = (values[place] < value) + (values[place + 1] < value) + (values[place + 2] < value)
        if values[place + 3] >= value:
            return place + step
        place += 4
    while place < stop and values[place] < value:
        place += 1
    return place


@compiled
def _count_pairs(
    low: np.ndarray, low_starts: np.ndarray, high: np.ndarray, high_starts: np.ndarray, out: np.ndarray
) -> None:
    values = low[0]
    weighted = len(low) > 1
    for group in range(len(out)):
        start = low_starts[group]
        stop = low_starts[group + 1]
        if weighted:
            for row in range(start + 1, stop):
                low[1, row] += low[1, row - 1]
        below = start
        through = start
        total = 0.0
        for row in range(high_starts[group], high_starts[group + 1]):
            below = _first_not_below(values, below, stop, high[0, row])
            through = max(through, below)
            while through < stop and values[through] == high[0, row]:
                through += 1
            if not weighted:
                total += below + through - 2 * start
            elif through > start:
                total += high[1, row] * ((low[1, below - 1] if below > start else 0) + low[1, through - 1])
        out[group] = total / 2


def _pairs_in_order(low: Ragged, high: Ragged) -> np.ndarray:
    """Mann and Whitney's U of `high`: the pairs in which its value is the larger, ties counting half.

    A second column holds weights, and a pair counts the product of its two. Both samples are left sorted, and
    the weights of `low` cumulated.
    """
    threads = max(low.useful_threads, high.useful_threads)
    out = np.empty(len(low.n))
    sort_together(low, high)

    def count(first: int) -> None:
        _count_pairs(low.data, low.starts[first:], high.data, high.starts[first:], out[first : first + share])

    share = -(-len(out) // max(threads, 1))
    map_on_threads(count, range(0, len(out), share), threads)
    return out


@compiled
def _count_ties(a: np.ndarray, a_starts: np.ndarray, b: np.ndarray, b_starts: np.ndarray, out: np.ndarray) -> None:
    for group in range(len(out)):
        i = a_starts[group]
        j = b_starts[group]
        previous = np.nan
        run = 0.0
        total = 0.0
        i_stop = a_starts[group + 1]
        j_stop = b_starts[group + 1]
        while i < i_stop or j < j_stop:
            from_a = j == j_stop or (i < i_stop and a[i] <= b[j])
            value = a[i] if from_a else b[j]
            run = run + 1 if value == previous else 0.0
            i = i + from_a
            j = j + (not from_a)
            previous = value
            total = total + 3 * run * (run + 1)
        out[group] = total


def _tie_term(a: Ragged, b: Ragged) -> np.ndarray:
    """Σ(t³ - t) over the ties of t values in two sorted samples taken together."""
    out = np.empty(len(a.n))
    _count_ties(a.values, a.starts, b.values, b.starts, out)
    return out


class Comparison(NamedTuple):
    """Of two samples, for each group. A row counts by its weight."""

    u: np.ndarray  # the pairs in which the second's value is the larger, ties counting half
    first_size: np.ndarray
    second_size: np.ndarray
    ties: np.ndarray  # Σ(t³ - t) over the ties of t values in both together, if that was asked for


def compare(blocks: Iterable[Block], groups: int, with_ties: bool = False) -> Comparison:
    """From blocks in rising order."""
    u, first_size, second_size, ties = np.zeros((4, groups))
    for (first, second), is_one_value in blocks:
        own_first = first.total_weights
        own_second = second.total_weights
        u += first_size * own_second + _pairs_in_order(first, second)
        first_size += own_first
        second_size += own_second
        if with_ties:
            tied = own_first + own_second
            ties += tied**3 - tied if is_one_value else _tie_term(first, second)
    return Comparison(u, first_size, second_size, ties)


def rank_sums(blocks: Iterable[Block], samples: int) -> tuple[np.ndarray, float]:
    """Each sample's sum of its ranks among all, and Σ(t³ - t), from one group's blocks in rising order."""
    sums = np.zeros(samples)
    ties = 0.0
    before = 0.0
    for block in blocks:
        sizes = np.concatenate([each.total_weights for each in block.samples])
        if block.is_one_value:
            sums += sizes * (before + (sizes.sum() + 1) / 2)
            ties += sizes.sum() ** 3 - sizes.sum()
        else:
            pooled = Ragged(np.concatenate([each.values for each in block.samples])[None], sizes.astype(int), 0)
            ties += replace_by_ranks(pooled.values)
            sums += sizes * before + pooled.sums(pooled.values)
        before += sizes.sum()
    return sums, ties


def tallies(pairs: Iterable[Sequence[np.ndarray]]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The distinct values from the top, and the weight of either sample at or above each.

    Each pair has one group's sorted rows of two samples, in a range of values below those of the last pair.
    """
    before = [0.0, 0.0]
    for pair in pairs:
        sides = [side if len(side) == 1 else side[:, side[1] > 0] for side in pair]
        values = np.sort(np.concatenate([side[0] for side in sides]), kind="stable")
        if not len(values):
            continue
        values = values[np.append(True, values[1:] != values[:-1])]
        weights = []
        for side, earlier in zip(sides, before, strict=True):
            rows = side.shape[1] - np.searchsorted(side[0], values)[::-1]
            weights.append(earlier + (np.r_[0, np.cumsum(side[1, ::-1])][rows] if len(side) > 1 else rows))
        before = [each[-1] for each in weights]
        yield values[::-1], weights[0], weights[1]


@compiled
def _rank(values: np.ndarray, order: np.ndarray, ordered: np.ndarray) -> float:
    start = 0
    ties = 0.0
    for stop in range(1, len(order) + 1):
        if stop == len(order) or ordered[stop] != ordered[start]:
            for place in range(start, stop):
                values[order[place]] = (start + stop + 1) / 2
            ties += float(stop - start) ** 3 - (stop - start)
            start = stop
    return ties


def replace_by_ranks(values: np.ndarray) -> float:
    """Overwrite values with their ranks from 1, ties sharing the mean rank. Returns Σ(t³ - t) over ties of t."""
    order = argsort(values)
    return _rank(values, order, values[order])


@compiled
def _rank_short_groups(values: np.ndarray, starts: np.ndarray, ties: np.ndarray) -> None:
    """By counting, which for so few is quicker than sorting."""
    ranks = np.empty(SHORT)
    for group in range(len(ties)):
        own = values[starts[group] : starts[group + 1]]
        if len(own) > SHORT:
            continue
        for row in range(len(own)):
            below = equal = 0
            for other in range(len(own)):
                below += own[other] < own[row]
                equal += own[other] == own[row]
            ranks[row] = below + (equal + 1) / 2
            ties[group] += equal * equal - 1
        for row in range(len(own)):
            own[row] = ranks[row]


def replace_by_ranks_within(groups: Ragged) -> np.ndarray:
    """`replace_by_ranks` of each group's one column."""
    ties = np.zeros(len(groups.n))
    _rank_short_groups(groups.values, groups.starts, ties)
    long = np.flatnonzero(groups.n > SHORT)
    ties[long] = map_on_threads(replace_by_ranks, [groups[each] for each in long.tolist()], groups.useful_threads)
    return ties
