"""The mean and the sum of squares of one column, in constant memory.

Rows add their distance from a centre, which costs no division. The centre moves to the mean, and the
running sum of squares is folded into a total, each time the weight has grown by a few square roots. So a
large offset costs no digits, rounding grows slowly with the rows, and a constant has a variance of exactly 0.
"""

from typing import Any

import numpy as np

from duckstat.accumulators.base import Accumulator, Part, input_of, one_state, weights_of
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, gather, record
from duckstat.engine.calls.aggregates import DONE, PART
from duckstat.numerics.summary import Summary, within_range
from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import Kernel, inlined
from duckstat.runtime.lanes import add_pair

_STATE = record(
    doubles="weight due center "  # the centre moves when `weight` would pass `due`
    "sum squares folded "  # of the distances; the sum of their squares is `squares + folded`
    "infinite"  # the sum of the values that are not finite; unless 0, only `weight` means anything
)
_SUMS = _STATE.fields["sum"][1]  # type: ignore[index]


@inlined
def _absorb(state: Any, weight: float, center: float, sum: float, squares: float) -> None:
    """Add rows that were summed about a centre of their own."""
    own = state.weight
    total = own + weight
    if own == 0:
        state.center = center
    moved = state.center + (state.sum + sum + weight * (center - state.center)) / total
    a = state.center - moved
    b = center - moved
    state.folded += (state.squares + a * (2 * state.sum + own * a)) + (squares + b * (2 * sum + weight * b))
    state.sum = (state.sum + own * a) + (sum + weight * b)
    state.weight = total
    state.center = moved
    state.squares = 0.0
    state.due = total + min(7 * total, 8 * np.sqrt(total * weight))


@inlined
def _add(address: Address, value: float, weight: float) -> None:
    state = at(address, _STATE)
    total = state.weight + weight
    if total > state.due:
        _absorb(state, weight, value, 0.0, 0.0)
    else:
        distance = value - state.center
        state.weight = total
        add_pair(address + _SUMS, weight * distance, weight * distance * distance)


@inlined
def _sums(values: Any, weights: Address, count: int, center: float) -> tuple[float, float, float]:
    total = sum = squares = 0.0
    for row in range(count):
        weight = at(weights, FLOAT64)[row] if weights else 1.0
        distance = values[row] - center
        total = add_unordered(total, weight)
        sum = add_unordered(sum, weight * distance)
        squares = add_unordered(squares, weight * distance * distance)
    return total, sum, squares


@Kernel
def _update(call: Address, part: Address, states: Address, columns: Address, count: int) -> int:
    values = input_of(at(part, PART), columns, 0)
    weights = weights_of(at(part, PART), columns)
    if one_state(states, count):
        first = 0
        while weights and first < count - 1 and at(weights, FLOAT64)[first] == 0:
            first += 1
        total, sum, _ = _sums(values, weights, count, values[first])
        center = values[first] + sum / total
        total, sum, squares = _sums(values, weights, count, center)
        if np.isfinite(squares):
            _absorb(at(at(states, WORD)[0], _STATE), total, center, sum, squares)
            return DONE
    unusual = weights
    for row in range(count):
        unusual |= not abs(values[row]) < np.inf
    if not unusual:
        for row in range(count):
            _add(at(states, WORD)[row], values[row], 1.0)
        return DONE
    for row in range(count):
        state = at(at(states, WORD)[row], _STATE)
        weight = at(weights, FLOAT64)[row] if weights else 1.0
        if weight > 0 and abs(values[row]) < np.inf:
            _add(at(states, WORD)[row], values[row], weight)
        elif weight > 0:
            state.weight += weight
            state.infinite += values[row]
    return DONE


@Kernel
def _combine(call: Address, part: Address, source: Address, target: Address) -> int:
    state = at(source, _STATE)
    if state.weight > 0:
        at(target, _STATE).infinite += state.infinite
        _absorb(at(target, _STATE), state.weight, state.center, state.sum, state.squares + state.folded)
    return DONE


class Moments(Accumulator):
    """`Moments(x, weight=...)`, read as a `Summary`."""

    update = _update
    combine = _combine

    def state_size(self, part: Part) -> int:
        return _STATE.itemsize

    def read(self, part: Part, states: np.ndarray) -> Summary:
        state = gather(states, _STATE)
        n = state["weight"]
        finite = state["infinite"] == 0
        rest = state["sum"] / n
        ss = np.maximum(state["squares"] + state["folded"] - state["sum"] * rest, 0)
        return Summary(
            n,
            np.where(finite, state["center"], state["infinite"]),
            np.where(finite, rest, 0),
            np.where(finite, within_range(ss, n, state["center"]), np.nan),
        )
