"""The sweep operator (Goodnight, 1979), which finds collinear columns and inverts the rest.

It works on symmetric matrices of sums of products: in plain doubles or, with one more axis, in double-double precision.
Once the columns K are swept, and the others are J, the matrix holds -A[K,K]⁻¹ at [K,K], the coefficients of J on K at
[J,K], and at [J,J] what K leaves unexplained.
"""

from typing import NamedTuple

import numpy as np

from duckstat.numerics.double_double import Pair, add, divide, exact_sum, multiply, negate, pair_at, set_pair
from duckstat.numerics.matrices import diagonals
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import interruptible

# A column is collinear if those before it leave no more than this share of its sum of squares. The share is what
# rounding may leave, so it depends on the precision in which the products were summed.
COLLINEAR_IN_DOUBLE = 1e-11
COLLINEAR_IN_DOUBLE_DOUBLE = 1e-24
NEARLY_COLLINEAR = 1e-7  # below this share, sums in plain doubles leave its estimate too few digits
# It is also collinear if what they leave may come from storing the values as doubles, each off by this share of itself.
ROUNDING_OF_VALUES = 3e-16
ROUNDING_OF_FLOATS = ROUNDING_OF_VALUES * 2**29
Rounding = np.ndarray | float  # such a share for each term, or for all
_NOTHING_LEFT = 1e-29  # of a sum of squares in double-double precision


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


def is_nearly_collinear(inverse_root: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """For each column of a swept matrix or a stack, from its sum of squares. A column that was skipped is not."""
    return NEARLY_COLLINEAR * squares * diagonals(inverse_root) ** 2 > 1


@inlined
def _left_by_rounding(matrix: np.ndarray, pivot: int, rounding: np.ndarray, is_swept: np.ndarray) -> float:
    """The sum of squares that rounding, in the pivot's column and in those that explain it, may leave unexplained."""
    squares = rounding[pivot] ** 2
    for j in range(pivot):
        if is_swept[j] and rounding[j]:
            squares += (pair_at(matrix, pivot, j)[0] * rounding[j]) ** 2
    return squares


@compiled
def _sweep_columns(matrices: np.ndarray, start: int, stop: int, limits: tuple, out: tuple) -> None:
    negligible, rounding = limits
    is_swept, inverse_root = out
    for group in range(len(matrices)):
        matrix = matrices[group]
        for pivot in range(start, stop):
            by_rounding = _left_by_rounding(matrix, pivot, rounding[group], is_swept[group])
            is_swept[group, pivot] = sweep_column(matrix, pivot, max(negligible[group, pivot], by_rounding))
            if is_swept[group, pivot]:  # its row now holds what makes it orthogonal to the columns before it
                scale = np.sqrt(-pair_at(matrix, pivot, pivot)[0])
                for j in range(pivot + 1):
                    inverse_root[group, pivot, j] = -pair_at(matrix, pivot, j)[0] / scale if is_swept[group, j] else 0.0
        for i in range(len(matrix)):
            for j in range(i):
                set_pair(matrix, j, i, pair_at(matrix, i, j))


def sweep(matrices: np.ndarray, negligible: np.ndarray, rounding: np.ndarray | None = None) -> Swept:
    """Sweep the leading columns of each matrix, in order and in place.

    `negligible` has a row for each matrix, with an item for each column to try. So has `rounding`: the length of
    the vector of errors in that column's values.
    """
    limits = np.ascontiguousarray(negligible), np.zeros(negligible.shape) if rounding is None else rounding
    columns = negligible.shape[1]
    at_once = 1 + 100_000_000 // max(matrices.size, 1)
    swept = Swept(np.empty(negligible.shape, bool), np.zeros((len(matrices), columns, columns)))
    for start in interruptible(range(0, columns, at_once)):
        _sweep_columns(matrices, start, min(start + at_once, columns), limits, tuple(swept))
    return swept


@compiled
def _fill_roots(matrices: np.ndarray, roots: np.ndarray) -> None:
    for group in range(len(matrices)):
        matrix = matrices[group]
        sizes = np.diag(matrix[:, :, 0])
        for pivot in range(len(matrix)):
            column = matrix[pivot:, pivot, 0].copy()
            if sweep_column(matrix, pivot, _NOTHING_LEFT * sizes[pivot]):
                roots[group, pivot, pivot:] = column / np.sqrt(column[0])


def exact_roots(matrices: np.ndarray) -> np.ndarray:
    """For each double-double matrix A, the upper triangular R with R'R = A. It tells columns apart as the rows do."""
    roots = np.zeros(matrices.shape[:3])
    _fill_roots(matrices.copy(), roots)
    return roots
