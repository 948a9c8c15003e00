"""The centres of k-means for a batch of groups, on threads. `hartigan.py` has the search itself."""

import numpy as np

from duckstat.declare import map_on_threads
from duckstat.functions.unsupervised.hartigan import (
    Partitions,
    assign,
    draws_for,
    finish,
    room_for,
    search,
    search_each,
)
from duckstat.numerics.ragged import Ragged, in_batches

ROWS_FOR_STARTS = 20_000  # with more rows, the starts compete on a sample this large, and the best is finished on all
_SETTLED = 1e-6  # with many rows, the squared move of the centres at which to stop, as a share of the variance
_FEW_POINTS = 20
_ROWS_OF_A_TASK = 2000


def _fit_many_rows(points: np.ndarray, k: int, seed: int, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The centres, sizes and inertia of one group."""
    width, rows = points.shape
    random = np.random.default_rng(seed)
    room = room_for(rows + _FEW_POINTS, k, stop)
    settled = _SETTLED * np.einsum("ij,ij", points, points) / points.size / k  # as a gain in inertia for each row

    def best_of_starts(some: np.ndarray) -> tuple[np.ndarray, float]:
        centers = np.zeros((k, width))
        return centers, search(some, centers, draws_for(k, random), room, settled * some.shape[1])

    sample = points.take(random.integers(rows, size=ROWS_FOR_STARTS), axis=1)
    centers, inertia = best_of_starts(sample)
    if np.isnan(inertia):  # the sample may have missed the few points that differ
        centers, inertia = best_of_starts(points)
        return centers, room.sizes, inertia

    # It may also have missed wild points. If a few hold much of the inertia, try again with those in the sample.
    inertia = assign(points, centers, room)
    farthest = np.argpartition(room.nearest[:rows], -_FEW_POINTS)[-_FEW_POINTS:]
    if room.nearest[farthest].sum() > inertia / (10 * k):
        others, on_sample = best_of_starts(np.hstack([sample, points.take(farthest, axis=1)]))
        if not np.isnan(on_sample) and assign(points, others, room) < inertia:
            centers = others
    inertia = finish(points, centers, room, settled * rows)
    return centers, room.sizes, inertia


def k_means(points: Ragged, k: int, seed: int) -> Partitions:
    """Each group must have at least k points."""
    data = np.ascontiguousarray(points.data)
    groups = np.arange(len(points.n))
    found = Partitions(
        np.zeros((len(groups), k, len(data))), np.zeros((len(groups), k), np.int64), np.zeros(len(groups))
    )
    draws = draws_for(k, np.random.default_rng(seed))
    stop = np.zeros(1, np.int64)

    def fit(task: np.ndarray) -> None:
        rows = points.n[task].max()
        if rows <= ROWS_FOR_STARTS:
            search_each(data, points.starts, task, draws, room_for(rows, k, stop), np.empty(len(data) * rows), found)
            return
        [group] = task
        own = np.ascontiguousarray(data[:, points.starts[group] : points.starts[group + 1]])
        found.centers[group], found.sizes[group], found.inertia[group] = _fit_many_rows(own, k, seed, stop)

    is_large = points.n > ROWS_FOR_STARTS
    tasks = [*groups[is_large, None], *in_batches(groups[~is_large], points.n[~is_large], _ROWS_OF_A_TASK)]
    try:
        map_on_threads(fit, [task for task in tasks if len(task)], max(points.threads, 1))
    finally:
        stop[0] = 1  # for the threads that an interrupt has left behind
    return found
