"""The range and the first four moments of one column, summed about a centre as in `moments.py`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from duckstat.accumulators.base import Accumulator, Part, input_of, one_state, weights_of
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, gather, record
from duckstat.engine.calls.aggregates import DONE, PART
from duckstat.numerics.summary import within_range
from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import Kernel, inlined

_STATE = record(doubles="n min max center s1 s2 s3 s4")  # sk is the sum of the distances' k-th powers


@inlined
def _shifted(n: Any, sums: tuple, a: Any) -> tuple:
    """The sums of powers once `a` is added to every distance."""
    s1, s2, s3, s4 = sums
    return (
        s1 + n * a,
        s2 + a * (2 * s1 + n * a),
        s3 + a * (3 * s2 + a * (3 * s1 + n * a)),
        s4 + a * (4 * s3 + a * (6 * s2 + a * (4 * s1 + n * a))),
    )


@inlined
def _absorb(state: Any, n: float, low: float, high: float, center: float, sums: tuple) -> None:
    if state.n == 0:
        state.min = low
        state.max = high
        state.center = center
    moved = state.center + (state.s1 + sums[0] + n * (center - state.center)) / (state.n + n)
    own = _shifted(state.n, (state.s1, state.s2, state.s3, state.s4), state.center - moved)
    new = _shifted(n, sums, center - moved)
    state.s1 = own[0] + new[0]
    state.s2 = own[1] + new[1]
    state.s3 = own[2] + new[2]
    state.s4 = own[3] + new[3]
    state.n = state.n + n
    state.min = min(state.min, low)
    state.max = max(state.max, high)
    state.center = moved


@Kernel
def _update(call: Address, part: Address, states: Address, columns: Address, count: int) -> int:
    values = input_of(at(part, PART), columns, 0)
    weights = weights_of(at(part, PART), columns)
    if weights or not one_state(states, count):
        for row in range(count):
            value = values[row]
            weight = at(weights, FLOAT64)[row] if weights else 1.0
            if weight > 0:
                _absorb(at(at(states, WORD)[row], _STATE), weight, value, value, value, (0.0, 0.0, 0.0, 0.0))
        return DONE
    low = high = first = values[0]
    total = s1 = s2 = s3 = s4 = 0.0
    for row in range(count):
        low = min(low, values[row])
        high = max(high, values[row])
        total = total + (values[row] - first)
    center = first + total / count
    for row in range(count):
        d = values[row] - center
        s1 = add_unordered(s1, d)
        s2 = add_unordered(s2, d * d)
        s3 = add_unordered(s3, d * d * d)
        s4 = add_unordered(s4, (d * d) ** 2)
    _absorb(at(at(states, WORD)[0], _STATE), float(count), low, high, center, (s1, s2, s3, s4))
    return DONE


@Kernel
def _combine(call: Address, part: Address, source: Address, target: Address) -> int:
    state = at(source, _STATE)
    if state.n:
        _absorb(
            at(target, _STATE), state.n, state.min, state.max, state.center, (state.s1, state.s2, state.s3, state.s4)
        )
    return DONE


@dataclass(frozen=True)
class HigherSummary:
    """Each group's range, and its skewness and excess kurtosis in the population forms."""

    n: np.ndarray
    min: np.ndarray
    max: np.ndarray
    skewness: np.ndarray
    kurtosis: np.ndarray


class HigherMoments(Accumulator):
    """`HigherMoments(x, weight=...)`, read as a `HigherSummary`."""

    update = _update
    combine = _combine

    def state_size(self, part: Part) -> int:
        return _STATE.itemsize

    def read(self, part: Part, states: np.ndarray) -> HigherSummary:
        state = gather(states, _STATE)
        n = state["n"]
        sums = tuple(state[name] for name in ("s1", "s2", "s3", "s4"))
        _, m2, m3, m4 = np.array(_shifted.__wrapped__(n, sums, -sums[0] / n)) / n  # type: ignore[attr-defined]
        m2[~(within_range(m4) > 0)] = np.nan  # a constant, or powers out of a double's range
        low, high = np.where(n > 0, [state["min"], state["max"]], np.nan)
        return HigherSummary(n, low, high, m3 / m2**1.5, m4 / m2**2 - 3)
