"""The number of rows, and the sum of a column. Either may be weighted."""

from typing import Any

import numpy as np

from duckstat.accumulators.base import Accumulator, Part, input_of, one_state, weights_of
from duckstat.accumulators.packing import damaged
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, gather, record
from duckstat.engine.calls.aggregates import DONE, PART
from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import Kernel, inlined

_SUM = record(doubles="sum lost")  # `lost` is what rounding has taken from `sum`


@Kernel
def _update_count(call: Address, part: Address, states: Address, columns: Address, count: int) -> int:
    weights = weights_of(at(part, PART), columns)
    if not weights and one_state(states, count):
        at(at(states, WORD)[0], FLOAT64)[0] += count
        return DONE
    for row in range(count):
        at(at(states, WORD)[row], FLOAT64)[0] += at(weights, FLOAT64)[row] if weights else 1.0
    return DONE


@Kernel
def _combine_counts(call: Address, part: Address, source: Address, target: Address) -> int:
    at(target, FLOAT64)[0] += at(source, FLOAT64)[0]
    return DONE


class Count(Accumulator):
    """`Count(weight=...)`, read as an array of floats."""

    update = _update_count
    combine = _combine_counts

    def state_size(self, part: Part) -> int:
        return FLOAT64.itemsize

    def read(self, part: Part, states: np.ndarray) -> np.ndarray:
        return gather(states, FLOAT64)

    def check_stored(self, part: Part, states: np.ndarray) -> None:
        is_possible = states >= 0 if part.weight else (states >= 0) & (states <= 2**53) & (states == np.floor(states))
        if not is_possible.all():
            raise damaged("it has an impossible count")


@inlined
def _add(state: Any, value: float) -> None:
    before = state.sum
    state.sum = before + value
    state.lost += value - (state.sum - before)


@inlined
def _term(values: Any, weights: Address, row: int) -> float:
    if not weights:
        return values[row]
    return at(weights, FLOAT64)[row] * values[row] if at(weights, FLOAT64)[row] > 0 else 0.0


@Kernel
def _update_sum(call: Address, part: Address, states: Address, columns: Address, count: int) -> int:
    values = input_of(at(part, PART), columns, 0)
    weights = weights_of(at(part, PART), columns)
    if one_state(states, count):
        total = 0.0
        for row in range(count):
            total = add_unordered(total, _term(values, weights, row))
        _add(at(at(states, WORD)[0], _SUM), total)
    else:
        for row in range(count):
            _add(at(at(states, WORD)[row], _SUM), _term(values, weights, row))
    return DONE


@Kernel
def _combine_sums(call: Address, part: Address, source: Address, target: Address) -> int:
    _add(at(target, _SUM), at(source, _SUM).sum)
    at(target, _SUM).lost += at(source, _SUM).lost
    return DONE


class Sum(Accumulator):
    """`Sum(x, weight=...)`, read as an array."""

    update = _update_sum
    combine = _combine_sums

    def state_size(self, part: Part) -> int:
        return _SUM.itemsize

    def read(self, part: Part, states: np.ndarray) -> np.ndarray:
        state = gather(states, _SUM)
        return np.where(np.isfinite(state["sum"]), state["sum"] + state["lost"], state["sum"])


@Kernel
def _update_totals(call: Address, address: Address, states: Address, columns: Address, count: int) -> int:
    part = at(address, PART)
    for row in range(count):
        at(at(states, WORD)[row], FLOAT64)[0] += 1
    for index in range(part.width):
        values = input_of(part, columns, index)
        for row in range(count):
            at(at(states, WORD)[row], FLOAT64)[1 + index] += values[row]
    return DONE


@Kernel
def _combine_totals(call: Address, part: Address, source: Address, target: Address) -> int:
    for index in range(1 + at(part, PART).width):
        at(target, FLOAT64)[index] += at(source, FLOAT64)[index]
    return DONE


class Totals(Accumulator):
    """`Totals(x, ...)`, for cells that are many and small. It is read as a row for the count, and one for each sum."""

    update = _update_totals
    combine = _combine_totals

    def state_size(self, part: Part) -> int:
        return FLOAT64.itemsize * (1 + len(part.columns))

    def read(self, part: Part, states: np.ndarray) -> np.ndarray:
        return gather(states, np.dtype((FLOAT64, (1 + len(part.columns),)))).T
