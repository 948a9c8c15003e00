"""A random order of rows that follows from their contents and a seed, and not from the order in which they came."""

import numpy as np

from duckstat.runtime.intrinsics import bits
from duckstat.runtime.jit import compiled
from duckstat.runtime.threads import interruptible


@compiled
def _mix_in(hashes: np.ndarray, values: np.ndarray) -> None:
    """One round of SplitMix64 for each row. All NaNs hash alike, and so do both zeros."""
    for row in range(len(values)):
        word = hashes[row] + np.uint64(-1 if np.isnan(values[row]) else bits(values[row] + 0.0))
        word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        hashes[row] = (word ^ (word >> np.uint64(31))) + np.uint64(1)


def shuffled_order(columns: np.ndarray, seed: int) -> np.ndarray:
    hashes = np.zeros(columns.shape[1], np.uint64)
    for column in interruptible(columns):
        _mix_in(hashes, column)
    order = np.argsort(hashes)
    np.random.default_rng(seed).shuffle(order)  # or rows that are alike would stay together
    return order
