"""Passes over sorted samples that NumPy has no single call for."""

import numpy as np

from duckstat.numerics.ragged import Ragged, sort_together
from duckstat.numerics.sorting import argsort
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
    values, weighted = low[0], len(low) > 1
    for group in range(len(out)):
        start, stop = low_starts[group], low_starts[group + 1]
        if weighted:
            for row in range(start + 1, stop):
                low[1, row] += low[1, row - 1]
        below, through, total = start, start, 0.0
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


def pairs_in_order(low: Ragged, high: Ragged) -> np.ndarray:
    """Mann and Whitney's U of `high`: the pairs in which its value is the larger, ties counting half.

    A second column holds weights, and a pair counts the product of its two. Both samples are left sorted, and
    the weights of `low` cumulated.
    """
    threads, out = max(low.useful_threads, high.useful_threads), np.empty(len(low.n))
    sort_together(low, high)

    def count(first: int) -> None:
        _count_pairs(low.data, low.starts[first:], high.data, high.starts[first:], out[first : first + share])

    share = -(-len(out) // max(threads, 1))
    map_on_threads(count, range(0, len(out), share), threads)
    return out


@compiled
def _count_ties(a: np.ndarray, a_starts: np.ndarray, b: np.ndarray, b_starts: np.ndarray, out: np.ndarray) -> None:
    for group in range(len(out)):
        i, j, previous, run, total = a_starts[group], b_starts[group], np.nan, 0.0, 0.0
        i_stop, j_stop = a_starts[group + 1], b_starts[group + 1]
        while i < i_stop or j < j_stop:
            from_a = j == j_stop or (i < i_stop and a[i] <= b[j])
            value = a[i] if from_a else b[j]
            run = run + 1 if value == previous else 0.0
            i, j, previous, total = i + from_a, j + (not from_a), value, total + 3 * run * (run + 1)
        out[group] = total


def tie_term(a: Ragged, b: Ragged) -> np.ndarray:
    """Σ(t³ - t) over the ties of t values in two sorted samples taken together."""
    out = np.empty(len(a.n))
    _count_ties(a.values, a.starts, b.values, b.starts, out)
    return out


@compiled
def _rank(values: np.ndarray, order: np.ndarray, ordered: np.ndarray) -> float:
    start, ties = 0, 0.0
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
