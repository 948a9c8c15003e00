"""Passes over sorted samples that NumPy has no single call for."""

import numpy as np

from duckstat.accumulators.samples import Samples
from duckstat.engine.jit import compiled


@compiled
def _count_pairs(
    low: np.ndarray, low_starts: np.ndarray, high: np.ndarray, high_starts: np.ndarray, out: np.ndarray
) -> None:
    weighted = len(low) > 1
    for group in range(len(out)):
        total = 0.0
        for ties_count in (False, True):  # each tie is counted in one of the two passes
            i, j, passed = low_starts[group], high_starts[group], 0.0
            i_stop, j_stop = low_starts[group + 1], high_starts[group + 1]
            while i < i_stop and j < j_stop:  # a merge without branches, which would be coin tosses
                step = (low[0, i] < high[0, j]) | (ties_count & (low[0, i] == high[0, j]))
                passed += step * (low[1, i] if weighted else 1.0)
                total += (1 - step) * passed * (high[1, j] if weighted else 1.0)
                i, j = i + step, j + 1 - step
            for rest in range(j, j_stop):
                total += passed * (high[1, rest] if weighted else 1.0)
        out[group] = total / 2


def pairs_in_order(low: Samples, high: Samples) -> np.ndarray:
    """Mann and Whitney's U of `high`: the pairs in which its value is the larger, ties counting half.

    A second column holds weights, and a pair counts the product of its two. Both samples are left sorted.
    """
    low.sort()
    high.sort()
    out = np.empty(len(low.n))
    _count_pairs(low.data, low.starts, high.data, high.starts, out)
    return out
