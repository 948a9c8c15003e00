"""The number of rows, or their total weight."""

import numpy as np

from duckstat.accumulators.base import Accumulator, Part, one_state, weights_of
from duckstat.engine.aggregate import DONE, PART
from duckstat.engine.jit import Kernel
from duckstat.engine.native import DOUBLE, WORD, Address, at, gather


@Kernel
def _update(call: Address, part: Address, states: Address, columns: Address, count: int) -> int:
    weights = weights_of(at(part, PART), columns)
    if not weights and one_state(states, count):
        at(at(states, WORD)[0], DOUBLE)[0] += count
        return DONE
    for row in range(count):
        at(at(states, WORD)[row], DOUBLE)[0] += at(weights, DOUBLE)[row] if weights else 1.0
    return DONE


@Kernel
def _combine(call: Address, part: Address, source: Address, target: Address) -> int:
    at(target, DOUBLE)[0] += at(source, DOUBLE)[0]
    return DONE


class Count(Accumulator):
    """`Count(weight=...)`, read as an array of floats."""

    update, combine = _update, _combine

    def state_size(self, part: Part) -> int:
        return DOUBLE.itemsize

    def read(self, part: Part, states: np.ndarray) -> np.ndarray:
        return gather(states, DOUBLE)
