"""Alternating least squares: a vector for each user and each item, whose product fits a sparse table.

Each vector takes a few steps of conjugate gradients from where it was (Takács, Pilászy and Tikk, 2011), in float32.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from duckstat.declare import compiled, inlined, interruptible, map_on_threads
from duckstat.functions.recommend.tables import Sparse
from duckstat.runtime.intrinsics import add_unordered

_ROUNDS = 15
_STEPS = 3
_CELLS_IN_A_TASK = 1 << 15
_WORTH_THREADS = 20_000  # cells


class _Side(NamedTuple):
    """The table by rows or by columns, as in a CSR matrix."""

    starts: np.ndarray
    others: np.ndarray
    targets: np.ndarray
    penalties: np.ndarray  # of each vector's squared length


@inlined
def _dot(a: np.ndarray, row: Any, b: np.ndarray) -> Any:
    """Of one row of a matrix, which is quicker than taking the row out."""
    total = np.float32(0)
    for place in range(len(b)):
        total = add_unordered(total, a[row, place] * b[place])
    return total


@inlined
def _add(out: np.ndarray, times: float, a: np.ndarray, row: Any) -> None:
    for place in range(len(out)):
        out[place] += times * a[row, place]


@compiled
def _improve(
    side: _Side, weight: np.float32, diagonal: np.ndarray, fixed: np.ndarray, vectors: np.ndarray, start: int, stop: int
) -> None:
    """Move each vector x towards the solution of (diagonal + penalty + weight·Σ ff')x = Σ target·f.

    The sums go over its cells, and f is the `fixed` vector of a cell's other side. `scales` is the
    preconditioner, and `mapped` the matrix times the direction.
    """
    width = vectors.shape[1]
    room = np.empty((5, width), np.float32)
    own_diagonal = room[0]
    scales = room[1]
    residual = room[2]
    direction = room[3]
    mapped = room[4]
    for row in range(start, stop):
        x = vectors[row]
        first = side.starts[row]
        last = side.starts[row + 1]
        for place in range(width):
            own_diagonal[place] = diagonal[place] + side.penalties[row]
            scales[place] = 1 / (own_diagonal[place] + weight * (last - first) * diagonal[place] / len(fixed))
            residual[place] = -own_diagonal[place] * x[place]
            direction[place] = 0
        for cell in range(first, last):
            other = np.uint64(side.others[cell])
            _add(residual, side.targets[cell] - weight * _dot(fixed, other, x), fixed, other)
        last_error = np.float32(1)
        for _ in range(_STEPS):
            error = np.float32(0)
            for place in range(width):
                error = add_unordered(error, scales[place] * residual[place] * residual[place])
            if error < 1e-20:
                break
            for place in range(width):
                direction[place] = scales[place] * residual[place] + error / last_error * direction[place]
                mapped[place] = own_diagonal[place] * direction[place]
            for cell in range(first, last):
                other = np.uint64(side.others[cell])
                _add(mapped, weight * _dot(fixed, other, direction), fixed, other)
            curvature = np.float32(0)
            for place in range(width):
                curvature = add_unordered(curvature, direction[place] * mapped[place])
            step = error / curvature
            last_error = error
            for place in range(width):
                x[place] += step * direction[place]
                residual[place] -= step * mapped[place]


def _side(table: Sparse, penalty: float, penalty_per_cell: float) -> _Side:
    penalties = (penalty + penalty_per_cell * np.diff(table.indptr)).astype(np.float32)
    return _Side(
        table.indptr.astype(np.int64), table.indices.astype(np.int32), table.data.astype(np.float32), penalties
    )


def _improve_all(
    side: _Side, weight: float, diagonal: np.ndarray, fixed: np.ndarray, out: np.ndarray, threads: int
) -> None:
    marks = np.searchsorted(side.starts, np.arange(0, len(side.others), _CELLS_IN_A_TASK))
    tasks = list(pairwise([*marks.tolist(), len(out)]))
    improve = partial(_improve, side, np.float32(weight), diagonal.astype(np.float32), fixed, out)
    map_on_threads(lambda rows: improve(*rows), tasks, threads if len(side.others) > _WORTH_THREADS else 0)


def factorize(
    targets: Sparse,
    factors: int,
    seed: int,
    threads: int,
    *,
    weight: float,
    penalty: float,
    penalty_per_cell: float = 0,
    gaps_are_zeros: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The users' vectors and the items'. They minimize the penalties plus Σ weight·p² - 2·target·p over the cells.

    Here p is the product of a cell's two vectors. With `gaps_are_zeros`, p² is added for every user and item, whether
    or not they have a cell (Hu, Koren and Volinsky, 2008). A vector's penalty multiplies its squared length.
    """
    random = np.random.default_rng(seed)
    users, items = (0.01 * random.standard_normal((count, factors), np.float32) for count in targets.shape)
    by_user = _side(targets, penalty, penalty_per_cell)
    by_item = _side(targets.T.tocsr(), penalty, penalty_per_cell)
    for _ in interruptible(range(_ROUNDS)):
        for side, vectors, fixed in ((by_user, users, items), (by_item, items, users)):
            diagonal = np.zeros(factors)
            if gaps_are_zeros:  # a rotation of both sides keeps the products, and makes their part a diagonal
                diagonal, rotation = np.linalg.eigh(fixed.T @ fixed)
                fixed[:] = fixed @ rotation
                vectors[:] = vectors @ rotation
            _improve_all(side, weight, np.maximum(diagonal, 0), fixed, vectors, threads)
    return users, items
