"""The sweep operator (Goodnight, 1979), which finds collinear columns and inverts the rest.

It works on symmetric matrices of sums of products: in plain doubles or, with one more axis, in double-double precision.
Once the columns K are swept, and the others are J, the matrix holds -A[K,K]⁻¹ at [K,K], the coefficients of J on K at
[J,K], and at [J,J] what K leaves unexplained.
"""

from typing import NamedTuple

import numpy as np

from duckstat.numerics.double_double import Pair, add, divide, exact_sum, multiply, negate, pair_at, set_pair
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import interruptible

# A column is collinear if those before it leave no more than this share of its sum of squares. The share is what
# rounding may leave, so it depends on the precision in which the products were summed.
COLLINEAR_IN_DOUBLE, COLLINEAR_IN_DOUBLE_DOUBLE = 1e-11, 1e-24


@inlined
def _add_to_row(matrix: np.ndarray, i: int, factor: Pair, pivot: int) -> None:
    """Add a multiple of the pivot's row to row i, up to the diagonal."""
    if matrix.ndim == 2:
        for j in range(i + 1):
            matrix[i, j] += factor[0] * matrix[pivot, j]
    else:
        for j in range(i + 1):
            set_pair(matrix, i, j, add(pair_at(matrix, i, j), multiply(factor, pair_at(matrix, pivot, j))))


@inlined
def sweep_column(matrix: np.ndarray, pivot: int, negligible: float) -> bool:
    """Sweep a column, unless what is left of its sum of squares is negligible. It keeps only the lower triangle."""
    if not pair_at(matrix, pivot, pivot)[0] > negligible:
        return False
    for j in range(pivot + 1, len(matrix)):  # so that the pivot's row is whole
        set_pair(matrix, pivot, j, pair_at(matrix, j, pivot))
    inverse = divide((1.0, 0.0), pair_at(matrix, pivot, pivot))
    for i in range(len(matrix)):
        if i != pivot:
            _add_to_row(matrix, i, negate(multiply(pair_at(matrix, pivot, i), inverse)), pivot)
    for i in range(len(matrix)):
        high, low = multiply(pair_at(matrix, pivot, i), inverse)
        set_pair(matrix, max(i, pivot), min(i, pivot), exact_sum(high, low))
    set_pair(matrix, pivot, pivot, negate(inverse))
    return True


class Swept(NamedTuple):
    """For each matrix A: which columns were not skipped, and the triangular T for which T'T inverts A over those."""

    is_swept: np.ndarray
    inverse_root: np.ndarray


@compiled
def _sweep_columns(matrices: np.ndarray, start: int, stop: int, negligible: np.ndarray, out: tuple) -> None:
    is_swept, inverse_root = out
    for group in range(len(matrices)):
        matrix = matrices[group]
        for pivot in range(start, stop):
            is_swept[group, pivot] = sweep_column(matrix, pivot, negligible[group, pivot])
            if is_swept[group, pivot]:  # its row now holds what makes it orthogonal to the columns before it
                scale = np.sqrt(-pair_at(matrix, pivot, pivot)[0])
                for j in range(pivot + 1):
                    inverse_root[group, pivot, j] = -pair_at(matrix, pivot, j)[0] / scale if is_swept[group, j] else 0.0
        for i in range(len(matrix)):
            for j in range(i):
                set_pair(matrix, j, i, pair_at(matrix, i, j))


def sweep(matrices: np.ndarray, negligible: np.ndarray) -> Swept:
    """Sweep the leading columns of each matrix, in order and in place.

    `negligible` has a row for each matrix, with an item for each column to try.
    """
    columns, at_once = negligible.shape[1], 1 + 100_000_000 // max(matrices.size, 1)
    swept = Swept(np.empty(negligible.shape, bool), np.zeros((len(matrices), columns, columns)))
    for start in interruptible(range(0, columns, at_once)):
        _sweep_columns(matrices, start, min(start + at_once, columns), np.ascontiguousarray(negligible), tuple(swept))
    return swept
