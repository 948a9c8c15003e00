"""Passes over sorted samples that NumPy has no single call for."""

import numpy as np

from duckstat.accumulators.samples import Samples, sort_together
from duckstat.accumulators.threads import map_on_threads
from duckstat.engine.jit import compiled, inner


@inner
def _first_not_below(values: np.ndarray, place: int, stop: int, value: float) -> int:
    while place + 4 <= stop:  # four at a time, as a branch on each would be a coin toss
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
        for row in range(start + 1, stop if weighted else 0):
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


def pairs_in_order(low: Samples, high: Samples) -> np.ndarray:
    """Mann and Whitney's U of `high`: the pairs in which its value is the larger, ties counting half.

    A second column holds weights, and a pair counts the product of its two. Both samples are left
    sorted, and the weights of `low` cumulated.
    """
    threads, out = max(low.useful_threads, high.useful_threads), np.empty(len(low.n))
    sort_together(low, high)

    def count(first: int) -> None:
        _count_pairs(low.data, low.starts[first:], high.data, high.starts[first:], out[first : first + share])

    share = -(-len(out) // threads)
    map_on_threads(count, range(0, len(out), share), threads)
    return out
