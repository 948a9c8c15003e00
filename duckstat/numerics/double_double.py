"""Arithmetic on pairs (high, low) of doubles, whose sum has about 32 significant digits (Dekker, 1971)."""

from typing import Any

import numpy as np

from duckstat.runtime.intrinsics import fused_multiply_add
from duckstat.runtime.jit import cgutils, inlined, intrinsic, ir, types

Pair = tuple[float, float]
LANES = 4


@inlined
def exact_sum(a: float, b: float) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inlined
def add(a: Pair, b: Pair) -> Pair:
    high, low = exact_sum(a[0], b[0])
    return exact_sum(high, low + (a[1] + b[1]))


@inlined
def negate(a: Pair) -> Pair:
    return -a[0], -a[1]


@inlined
def multiply(a: Pair, b: Pair) -> Pair:
    high = a[0] * b[0]
    return high, fused_multiply_add(a[0], b[0], -high) + (a[0] * b[1] + a[1] * b[0])


@inlined
def divide(a: Pair, b: Pair) -> Pair:
    first = a[0] / b[0]
    return exact_sum(first, add(a, multiply((-first, 0.0), b))[0] / b[0])


@intrinsic
def add_products(_: Any, sums: Any, a: Any, b_high: Any, b_low: Any) -> Any:
    """Add a·b to LANES sums at once. `sums` holds their high parts, then their low parts, left unnormalised."""
    lanes = ir.VectorType(ir.DoubleType(), LANES)

    def emit(_: Any, builder: Any, __: Any, given: Any) -> None:
        def spread(value: Any) -> Any:
            first = builder.insert_element(lanes(ir.Undefined), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        def fma(*operands: Any) -> Any:
            kind = ir.FunctionType(lanes, [lanes] * 3)
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fma.v{LANES}f64"), operands)

        at_high, at_b_high, at_b_low = (builder.inttoptr(given[index], lanes.as_pointer()) for index in (0, 2, 3))
        at_low = builder.gep(at_high, [ir.IntType(32)(1)])
        high, low, b_high, b_low = (builder.load(each, align=8) for each in (at_high, at_low, at_b_high, at_b_low))
        a_high, a_low = map(spread, cgutils.unpack_tuple(builder, given[1]))
        product = builder.fmul(a_high, b_high)
        total = builder.fadd(high, product)
        from_product = builder.fsub(total, high)
        from_high = builder.fsub(high, builder.fsub(total, from_product))
        small = fma(a_low, b_high, fma(a_high, b_low, fma(a_high, b_high, builder.fneg(from_product))))
        builder.store(total, at_high, align=8)
        builder.store(builder.fadd(low, builder.fadd(from_high, small)), at_low, align=8)

    return types.void(types.intp, types.UniTuple(types.float64, 2), types.intp, types.intp), emit


@inlined
def pair_at(matrix: np.ndarray, i: int, j: int) -> Pair:
    """Of a matrix whose third axis holds the high and low parts, or of a plain one."""
    if matrix.ndim == 2:
        return matrix[i, j], 0.0
    return matrix[i, j, 0], matrix[i, j, 1]


@inlined
def set_pair(matrix: np.ndarray, i: int, j: int, value: Pair) -> None:
    if matrix.ndim == 2:
        matrix[i, j] = value[0]
    else:
        matrix[i, j, 0], matrix[i, j, 1] = value


@inlined
def add_to_row_and_column(matrix: np.ndarray, target: int, factor: Pair, source: int) -> None:
    """In a matrix of sums of products, make the variable `target` into target + factor·source."""
    for j in range(len(matrix)):
        set_pair(matrix, target, j, add(pair_at(matrix, target, j), multiply(factor, pair_at(matrix, source, j))))
    for j in range(len(matrix)):
        set_pair(matrix, j, target, add(pair_at(matrix, j, target), multiply(factor, pair_at(matrix, j, source))))
