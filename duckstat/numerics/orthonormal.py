"""Orthonormal bases for a stack of matrices, leaving out directions that are only rounding."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import map_on_threads

_MOST_FOR_LOOPS = 40_000  # items in a matrix. LAPACK is quicker for a larger one, but slow to start for a small one.
_CLEARLY_KEPT = 1000  # a pivot is only near a singular value, so a shorter one decides nothing


class Basis(NamedTuple):
    """For each matrix. One of a lower rank than the others is filled up with zeros."""

    directions: np.ndarray  # as columns
    sizes: np.ndarray  # about how far the matrix reaches in each direction

    @property
    def rank(self) -> np.ndarray:
        return np.count_nonzero(self.sizes, axis=1)

    def fitted(self, columns: np.ndarray) -> np.ndarray:
        return self.directions @ (self.directions.mT @ columns)

    def residuals(self, columns: np.ndarray) -> np.ndarray:
        return columns - self.fitted(columns)


def _factored(factorisation: Callable[[np.ndarray], Any], matrices: np.ndarray) -> Any:
    """A large one takes seconds, so it gets a thread that an interrupt need not wait for."""
    return map_on_threads(factorisation, [matrices], threads=1 if matrices.size > 250_000 else 0)[0]


def triangular_roots(matrices: np.ndarray) -> np.ndarray:
    """The R of each QR decomposition: fewer rows, with the same inner products of columns."""
    return _factored(partial(np.linalg.qr, mode="r"), matrices)


@inlined
def _dot(vectors: np.ndarray, i: int, others: np.ndarray, j: int) -> float:
    total = 0.0
    for item in range(vectors.shape[1]):
        total = add_unordered(total, vectors[i, item] * others[j, item])
    return total


@inlined
def _take_out(vectors: np.ndarray, i: int, directions: np.ndarray, j: int) -> None:
    """Make vector i orthogonal to direction j."""
    share = _dot(vectors, i, directions, j)
    for item in range(vectors.shape[1]):
        vectors[i, item] -= share * directions[j, item]


@compiled
def _gram_schmidt(stack: np.ndarray, bases: np.ndarray, sizes: np.ndarray, is_clear: np.ndarray) -> None:
    """Each direction is the longest vector left. Vectors and directions are rows here, and the vectors are used up."""
    for matrix in range(len(stack)):
        vectors = stack[matrix]
        directions = bases[matrix]
        for rank in range(len(directions)):
            pivot = 0
            longest = 0.0
            total = 0.0
            for i in range(len(vectors)):
                square = _dot(vectors, i, vectors, i)
                total += square
                if square > longest:
                    pivot = i
                    longest = square
            if longest < _CLEARLY_KEPT**2:
                is_clear[matrix] = total <= 1
                break
            for j in range(rank):  # a second time, for what rounding left
                _take_out(vectors, pivot, directions, j)
            sizes[matrix, rank] = np.sqrt(_dot(vectors, pivot, vectors, pivot))
            for item in range(vectors.shape[1]):
                directions[rank, item] = vectors[pivot, item] / sizes[matrix, rank]
            for i in range(len(vectors)):
                _take_out(vectors, i, directions, rank)


def _by_singular_values(matrices: np.ndarray) -> Basis:
    left, sizes, _ = _factored(partial(np.linalg.svd, full_matrices=False), matrices)
    is_kept = sizes > 1
    left *= is_kept[:, None, :]
    return Basis(left, sizes * is_kept)


def _by_gram_schmidt(matrices: np.ndarray) -> Basis:
    count, rows, columns = matrices.shape
    directions = np.zeros((count, min(rows, columns), rows))
    sizes = np.zeros(directions.shape[:2])
    is_clear = np.ones(count, bool)
    _gram_schmidt(matrices.mT.copy(), directions, sizes, is_clear)
    if not is_clear.all():
        directions.mT[~is_clear], sizes[~is_clear] = _by_singular_values(matrices[~is_clear])
    return Basis(directions.mT, sizes)


def orthonormal_basis(matrices: np.ndarray) -> Basis:
    """Of the directions whose singular value is above 1. So scale each column to make its rounding at most 1 long."""
    basis = _by_singular_values(matrices) if matrices[0].size > _MOST_FOR_LOOPS else _by_gram_schmidt(matrices)
    rank = basis.rank.max()
    return Basis(basis.directions[:, :, :rank], basis.sizes[:, :rank])
