"""The sums of products of several columns, in double-double precision.

Normal equations square a problem's condition number, so they need twice the digits; with those, they match or
beat a QR factorisation, and unlike one they merge by addition. A state sums the products of z = (1, x - origin),
where the origin is its first row, so an offset costs nothing and a constant column is exactly 0.

A state is its origin, a flag that the origin is set, then the lower triangle of the sums, each row padded to
whole blocks of LANES.
"""

from typing import Any

import numpy as np

from duckstat.accumulators.base import Accumulator, Part, input_of, one_state, weights_of
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, copy_bytes, fill_bytes, invoke
from duckstat.engine.calls.aggregates import DONE, FULL, PART
from duckstat.engine.memory.heap import free, malloc
from duckstat.numerics.double_double import LANES, Pair, add, add_products, exact_sum, multiply
from duckstat.numerics.products import Products
from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import Kernel, compiled, inlined

_BLOCK = 16 * LANES
_SHORTEST_PLAIN_BATCH, _LEAST_UNEXPLAINED = 256, 1e-3


@inlined
def _blocks_before(row: int) -> int:
    full = row // LANES
    return LANES * full * (full + 1) // 2 + row % LANES * (full + 1)


@inlined
def _entry(state: Address, width: int, i: int, j: int) -> Any:
    """The high part of sum (i, j), for j <= i. Its low part is LANES further on."""
    return at(state + 8 * (width + 1) + _BLOCK * (_blocks_before(i) + j // LANES) + 8 * (j % LANES), FLOAT64)


@inlined
def _sum(state: Address, width: int, i: int, j: int) -> Pair:
    entry = _entry(state, width, i, j)
    return exact_sum(entry[0], entry[LANES])


@Kernel
def _combine(call: Address, address: Address, source: Address, target: Address) -> int:
    width = at(address, PART).width
    weight = _sum(source, width, 0, 0)
    if weight[0] == 0:
        return DONE
    if _sum(target, width, 0, 0)[0] == 0:
        copy_bytes(target, source, at(address, PART).size)
        return DONE
    for i in range(width + 1):  # Σ(zi + ai)(zj + aj), where a moves the source to the target's origin
        a_i = exact_sum(at(source, FLOAT64)[i - 1], -at(target, FLOAT64)[i - 1]) if i else (0.0, 0.0)
        moved_i = add(_sum(source, width, i, 0), multiply(a_i, weight))
        for j in range(i + 1):
            a_j = exact_sum(at(source, FLOAT64)[j - 1], -at(target, FLOAT64)[j - 1]) if j else (0.0, 0.0)
            shift = add(multiply(a_i, _sum(source, width, j, 0)), multiply(a_j, moved_i))
            entry = _entry(target, width, i, j)
            entry[0], entry[LANES] = add(_sum(target, width, i, j), add(_sum(source, width, i, j), shift))
    return DONE


@inlined
def _center_batch(part: Any, columns: Address, count: int, origin: Any, z: Address) -> None:
    """Write the rows of √weight·(1, x - origin), and a row of zeros, with the origin at the batch's mean."""
    weights, ones = weights_of(part, columns), at(z, FLOAT64)
    for row in range(count):
        ones[row] = np.sqrt(at(weights, FLOAT64)[row]) if weights else 1.0
    for index in range(part.width):
        values, out, total = input_of(part, columns, index), at(z + 8 * count * (index + 1), FLOAT64), 0.0
        first = values[0]
        for row in range(count):
            total = add_unordered(total, values[row] - first)
        center = origin[index] = first + total / count
        for row in range(count):
            out[row] = (values[row] - center) * ones[row]
    fill_bytes(z + 8 * count * (part.width + 1), 0, 8 * count)


@inlined
def _multiply_rows(z: Address, count: int, size: int, gram: Any) -> None:
    """The lower triangle of z·z', two rows by two at a time. `size` is even."""
    for i in range(0, size, 2):
        for j in range(0, i + 1, 2):
            a, b = at(z + 8 * count * i, FLOAT64), at(z + 8 * count * (i + 1), FLOAT64)
            c, d = at(z + 8 * count * j, FLOAT64), at(z + 8 * count * (j + 1), FLOAT64)
            ac = ad = bc = bd = 0.0
            for row in range(count):
                ac, ad = add_unordered(ac, a[row] * c[row]), add_unordered(ad, a[row] * d[row])
                bc, bd = add_unordered(bc, b[row] * c[row]), add_unordered(bd, b[row] * d[row])
            gram[i * size + j], gram[i * size + j + 1] = ac, ad
            gram[(i + 1) * size + j], gram[(i + 1) * size + j + 1] = bc, bd


@inlined
def _is_well_conditioned(gram: Any, size: int, state: Address, width: int) -> bool:
    """Whether each column keeps a fair share of its squares once the earlier ones are eliminated, or is constant."""
    for pivot in range(width + 1):
        left, squares = gram[pivot * size + pivot], _entry(state, width, pivot, pivot)[0]
        if not (left > _LEAST_UNEXPLAINED * squares or (pivot and squares == 0)):
            return False
        for i in range(pivot + 1, width + 1 if left else 0):
            for j in range(pivot + 1, i + 1):
                gram[i * size + j] -= gram[i * size + pivot] / left * gram[j * size + pivot]
    return True


@inlined
def _add_plainly(call: Address, address: Address, states: Address, columns: Address, count: int) -> bool:
    """Sum one group's batch in plain doubles, if it is well-conditioned.

    Its rounding is then small beside its own variation in every direction, and so beside the whole group's.
    """
    part = at(address, PART)
    width, size = part.width, (part.width + 2) & ~1
    state = malloc(part.size + 8 * size * size + 8 * count * (width + 2))
    if not state:
        return False
    gram, z = at(state + part.size, FLOAT64), state + part.size + 8 * size * size
    fill_bytes(state, 0, part.size)
    at(state, FLOAT64)[width] = 1.0
    _center_batch(part, columns, count, at(state, FLOAT64), z)
    _multiply_rows(z, count, size, gram)
    for i in range(width + 1):
        for j in range(i + 1):
            _entry(state, width, i, j)[0] = gram[i * size + j]
    is_added = _is_well_conditioned(gram, size, state, width)
    if is_added:
        invoke(part.combine, (call, address, state, at(states, WORD)[0]))
    free(state)
    return is_added


@Kernel
def _update(call: Address, address: Address, states: Address, columns: Address, count: int) -> int:
    part = at(address, PART)
    width, weights = part.width, weights_of(part, columns)
    if (
        count >= _SHORTEST_PLAIN_BATCH
        and one_state(states, count)
        and _add_plainly(call, address, states, columns, count)
    ):
        return DONE
    half = 8 * LANES * (width // LANES + 1)
    rows = malloc(2 * half * count)  # each row's z: the high parts, then the low parts
    if not rows:
        return FULL
    fill_bytes(rows, 0, 2 * half * count)
    for row in range(count):
        state, weight = at(states, WORD)[row], at(weights, FLOAT64)[row] if weights else 1.0
        if weight > 0:
            high, low, origin = (
                at(rows + 2 * half * row, FLOAT64),
                at(rows + half * (2 * row + 1), FLOAT64),
                at(state, FLOAT64),
            )
            first, origin[width], high[0] = origin[width] == 0, 1.0, 1.0
            for index in range(width):
                value = input_of(part, columns, index)[row]
                if first:
                    origin[index] = value
                high[index + 1], low[index + 1] = exact_sum(value, -origin[index])
    for row in range(count):
        high, low = rows + 2 * half * row, rows + half * (2 * row + 1)
        sums, weight = at(states, WORD)[row] + 8 * (width + 1), at(weights, FLOAT64)[row] if weights else 1.0
        for i in range(width + 1 if weight > 0 else 0):
            a = at(high, FLOAT64)[i], at(low, FLOAT64)[i]
            if weights:
                a = multiply(a, (weight, 0.0))
            for offset in range(0, 8 * (i + 1), 8 * LANES):
                add_products(sums, a, high + offset, low + offset)
                sums += _BLOCK
    free(rows)
    return DONE


@compiled
def _copy_out(states: np.ndarray, origin: np.ndarray, sums: np.ndarray) -> None:
    width = origin.shape[1]
    for group in range(len(states)):
        for i in range(width + 1):
            if i:
                origin[group, i - 1] = at(states[group], FLOAT64)[i - 1]
            for j in range(i + 1):
                high, low = _sum(states[group], width, i, j)
                sums[group, i, j, 0] = sums[group, j, i, 0] = high
                sums[group, i, j, 1] = sums[group, j, i, 1] = low


class CoMoments(Accumulator):
    """`CoMoments(x, ..., weight=...)`, read as `Products`."""

    update, combine = _update, _combine

    def state_size(self, part: Part) -> int:
        width = len(part.columns)
        return 8 * (width + 1) + _BLOCK * sum(row // LANES + 1 for row in range(width + 1))

    def read(self, part: Part, states: np.ndarray) -> Products:
        width, origin = len(part.columns), np.empty((len(states), len(part.columns)))
        sums = np.empty((len(states), width + 1, width + 1, 2))
        _copy_out(states, origin, sums)
        return Products(origin, sums)
