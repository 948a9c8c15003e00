"""Choosing some rows of a batch. A mask has a bit for each row, in bytes."""

import numpy as np

from duckstat.engine.api.native import BYTE, Address, at
from duckstat.runtime.jit import inlined
from duckstat.runtime.lanes import LANES, copy_lanes, count_ones, mask_where


@inlined
def mask_size(count: int) -> int:
    """In bytes, rounded up to whole words."""
    return 8 * (count // 64 + 1)


@inlined
def mark_equal(values: Address, count: int, value: float, mask: Address) -> int:
    """Returns how many rows are marked."""
    marked = 0
    for row in range(0, count, LANES):
        bits = mask_where(values + 8 * row, count - row, "==", value)
        at(mask, BYTE)[row >> 3] = bits
        marked += count_ones(bits)
    return marked


@inlined
def unmark_missing(values: Address, count: int, mask: Address) -> int:
    """Returns how many rows are still marked."""
    marked = 0
    for row in range(0, count, LANES):
        bits = mask_where(values + 8 * row, count - row, "<=", np.inf) & np.int64(at(mask, BYTE)[row >> 3])
        at(mask, BYTE)[row >> 3] = bits
        marked += count_ones(bits)
    return marked


@inlined
def copy_marked(words: Address, count: int, mask: Address, out: Address) -> Address:
    """`out`, which it returns, needs room for `LANES` more than are marked."""
    target = out
    for row in range(0, count, LANES):
        bits = np.int64(at(mask, BYTE)[row >> 3])
        copy_lanes(words + 8 * row, count - row, bits, target)
        target += 8 * count_ones(bits)
    return out
