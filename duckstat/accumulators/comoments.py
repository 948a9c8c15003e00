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
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, copy_bytes, invoke
from duckstat.engine.calls.aggregates import DONE, PART
from duckstat.numerics.double_double import LANES, Pair, add, add_products, exact_sum, multiply
from duckstat.numerics.products import Products
from duckstat.numerics.sweep import sweep_column
from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import Kernel, compiled, inlined

_BLOCK = 16 * LANES
_SHORTEST_PLAIN_BATCH = 256
_LEAST_UNEXPLAINED = 1e-3


@inlined
def _blocks_before(row: int) -> int:
    full = row // LANES
    return LANES * full * (full + 1) // 2 + row % LANES * (full + 1)


@inlined
def _sums_in(state: Address, width: int) -> Address:
    return state + 8 * (width + 1)  # past the origin and its flag


@inlined
def _entry(state: Address, width: int, i: int, j: int) -> Any:
    """The high part of sum (i, j), for j <= i. Its low part is LANES further on."""
    return at(_sums_in(state, width) + _BLOCK * (_blocks_before(i) + j // LANES) + 8 * (j % LANES), FLOAT64)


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
def _address_of(array: np.ndarray) -> Address:
    """Numba frees an array after its last mention, so the caller must mention it again, or have it as an argument."""
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@inlined
def _center_batch(part: Any, columns: Address, origin: np.ndarray, z: np.ndarray) -> None:
    """Write the rows of √weight·(1, x - origin), with the origin at the batch's mean. A spare row gets zeros."""
    weights = weights_of(part, columns)
    count = z.shape[1]
    for row in range(count):
        z[0, row] = np.sqrt(at(weights, FLOAT64)[row]) if weights else 1.0
    for index in range(part.width):
        values = input_of(part, columns, index)
        total = 0.0
        first = values[0]
        for row in range(count):
            total = add_unordered(total, values[row] - first)
        center = origin[index] = first + total / count
        for row in range(count):
            z[index + 1, row] = (values[row] - center) * z[0, row]
    z[part.width + 1 :] = 0


@inlined
def _multiply_rows(z: np.ndarray, gram: np.ndarray) -> None:
    """The lower triangle of z·z', two rows by two at a time. Both have an even number of rows."""
    for i in range(0, len(z), 2):
        for j in range(0, i + 1, 2):
            ac = ad = bc = bd = 0.0
            for row in range(z.shape[1]):
                a = z[i, row]
                b = z[i + 1, row]
                c = z[j, row]
                d = z[j + 1, row]
                ac = add_unordered(ac, a * c)
                ad = add_unordered(ad, a * d)
                bc = add_unordered(bc, b * c)
                bd = add_unordered(bd, b * d)
            gram[i, j] = ac
            gram[i, j + 1] = ad
            gram[i + 1, j] = bc
            gram[i + 1, j + 1] = bd


@inlined
def _is_well_conditioned(gram: np.ndarray, own_state: np.ndarray, width: int) -> bool:
    """Whether each column keeps a fair share of its squares once the earlier ones are swept, or is constant."""
    for column in range(width + 1):
        squares = _entry(_address_of(own_state), width, column, column)[0]
        is_constant = column > 0 and squares == 0
        if not is_constant and not sweep_column(gram, column, _LEAST_UNEXPLAINED * squares):
            return False
    return True


@inlined
def _add_plainly(call: Address, address: Address, states: Address, columns: Address, count: int) -> bool:
    """Sum one group's batch in plain doubles, if it is well-conditioned.

    Its rounding is then small beside its own variation in every direction, and so beside the whole group's.
    """
    part = at(address, PART)
    width = part.width
    even_size = 2 * (part.width // 2 + 1)
    z = np.empty((even_size, count))
    gram = np.zeros((even_size, even_size))
    own_state = np.zeros(part.size // 8)
    _center_batch(part, columns, own_state, z)
    own_state[width] = 1  # the origin is set
    _multiply_rows(z, gram)
    for i in range(width + 1):
        for j in range(i + 1):
            _entry(_address_of(own_state), width, i, j)[0] = gram[i, j]
    if not _is_well_conditioned(gram, own_state, width):
        return False
    _merge_into(call, address, own_state, at(states, WORD)[0])
    return True


@inlined
def _merge_into(call: Address, part: Address, own_state: np.ndarray, target: Address) -> None:
    invoke(at(part, PART).combine, (call, part, _address_of(own_state), target))


@inlined
def _distances(part: Any, states: Address, columns: Address, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The high and low parts of each row's z, padded to whole blocks. A state without an origin takes its first row."""
    width = part.width
    weights = weights_of(part, columns)
    high = np.zeros((count, LANES * (width // LANES + 1)))
    low = np.zeros_like(high)
    for row in range(count):
        if weights and not at(weights, FLOAT64)[row] > 0:
            continue
        origin = at(at(states, WORD)[row], FLOAT64)
        has_origin = origin[width] != 0
        origin[width] = 1
        high[row, 0] = 1
        for index in range(width):
            value = input_of(part, columns, index)[row]
            if not has_origin:
                origin[index] = value
            high[row, index + 1], low[row, index + 1] = exact_sum(value, -origin[index])
    return high, low


@inlined
def _add_exactly(part: Any, states: Address, weights: Address, high: np.ndarray, low: np.ndarray) -> None:
    width = part.width
    high_start = _address_of(high)
    low_start = _address_of(low)
    row_size = high.strides[0]
    for row in range(len(high)):
        weight = at(weights, FLOAT64)[row] if weights else 1.0
        if not weight > 0:
            continue
        block = _sums_in(at(states, WORD)[row], width)
        for i in range(width + 1):
            factor = multiply((high[row, i], low[row, i]), (weight, 0.0)) if weights else (high[row, i], low[row, i])
            for offset in range(row * row_size, row * row_size + 8 * (i + 1), 8 * LANES):
                add_products(block, factor, high_start + offset, low_start + offset)
                block += _BLOCK


@Kernel
def _update(call: Address, address: Address, states: Address, columns: Address, count: int) -> int:
    part = at(address, PART)
    is_one_long_run = count >= _SHORTEST_PLAIN_BATCH and one_state(states, count)
    if not (is_one_long_run and _add_plainly(call, address, states, columns, count)):
        high, low = _distances(part, states, columns, count)
        _add_exactly(part, states, weights_of(part, columns), high, low)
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

    update = _update
    combine = _combine

    def state_size(self, part: Part) -> int:
        width = len(part.columns)
        return 8 * (width + 1) + _BLOCK * sum(row // LANES + 1 for row in range(width + 1))

    def stored_words(self, part: Part) -> np.ndarray:
        """The origin and its flag, and then the high and the low part of each sum, without the padding."""
        width = len(part.columns)
        i, j = np.tril_indices(width + 1)
        high = width + 1 + 2 * LANES * (_blocks_before.__wrapped__(i) + j // LANES) + j % LANES  # type: ignore[attr-defined]
        return np.concatenate([np.arange(width + 1), np.column_stack([high, high + LANES]).ravel()])

    def read(self, part: Part, states: np.ndarray) -> Products:
        width = len(part.columns)
        origin = np.empty((len(states), len(part.columns)))
        sums = np.empty((len(states), width + 1, width + 1, 2))
        _copy_out(states, origin, sums)
        return Products(origin, sums)
