"""Order statistics for compiled code, which cannot call NumPy's selection. Each function reorders its values."""

import math

import numpy as np

from duckstat.runtime.jit import compiled, inlined


@inlined
def _move_ahead(values: np.ndarray, start: int, stop: int, pivot: float, with_ties: bool) -> int:
    """Move the values below the pivot to the start, without a branch. Returns where the others begin."""
    for row in range(start, stop):
        value = values[row]
        values[row] = values[start]
        values[start] = value
        goes_ahead = not value > pivot if with_ties else value < pivot
        start += goes_ahead
    return start


@inlined
def median_of_three(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@compiled
def value_at_rank(values: np.ndarray, rank: int) -> float:
    """By Hoare's method. Afterwards nothing before the rank is larger, and nothing after it is smaller."""
    start = 0
    stop = len(values)
    share = 0.0  # it moves by the golden ratio, so that no regular order of the values is slow
    while True:
        share = (share + 0.618034) % 1
        third = (stop - start) // 3
        first = start + int(share * third)
        pivot = median_of_three(values[first], values[first + third], values[first + 2 * third])
        middle = _move_ahead(values, start, stop, pivot, False)
        if rank < middle:
            stop = middle
        elif middle > start:
            start = middle
        else:
            start = _move_ahead(values, start, stop, pivot, True)
            if rank < start:
                return pivot


@compiled
def quantile(values: np.ndarray, probability: float) -> float:
    """As NumPy's, of values without NaN."""
    if not len(values):
        return math.nan
    place = (len(values) - 1) * probability
    rank = int(place)
    below = value_at_rank(values, rank)
    if rank == place:
        return below
    above = math.inf
    for value in values[rank + 1 :]:
        above = min(above, value)
    return below if above == below else below + (place - rank) * (above - below)
