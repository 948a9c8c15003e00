"""k-means for one group: Lloyd's algorithm from greedy k-means++ starts (Arthur and Vassilvitskii, 2007)."""

from dataclasses import dataclass

import numpy as np
import scipy

from duckstat.declare import check_interrupt, interruptible
from duckstat.numerics.sorting import argsort

_STARTS, _MOST_STEPS = 10, 300
_SETTLED = 1e-6  # with many rows, the squared move of the centres at which to stop, as a share of the variance
_ROWS_FOR_STARTS = 20_000  # with more rows, the starts compete on a sample this large, and the best is finished on all


@dataclass(frozen=True)
class Clustering:
    centers: np.ndarray
    sizes: np.ndarray
    inertia: float


def _squared_distances(some: np.ndarray, points: np.ndarray) -> np.ndarray:
    return scipy.spatial.distance.cdist(some, points, "sqeuclidean")


def _starting_centers(points: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray | None:
    """Each is the best of a few points, drawn in proportion to their squared distance from the centres so far.

    None if there are fewer than k distinct points.
    """
    chosen, tries = [random.integers(len(points))], 2 + int(np.log(k))
    [nearest] = _squared_distances(points[chosen], points)
    while len(chosen) < k:
        check_interrupt()
        cumulative = np.cumsum(nearest)
        if cumulative[-1] == 0:
            return None
        candidates = np.searchsorted(cumulative, (1 - random.random(tries)) * cumulative[-1])
        nearest_with_each = np.minimum(nearest, _squared_distances(points[candidates], points))
        best = nearest_with_each.sum(axis=1).argmin()
        chosen.append(candidates[best])
        nearest = nearest_with_each[best]
    return points[chosen]


def _new_centers(points: np.ndarray, clusters: np.ndarray, sizes: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Each cluster's mean. An empty cluster takes one of the points that lie farthest from their centres."""
    means = np.transpose([np.bincount(clusters, column, len(sizes)) for column in points.T]) / sizes[:, None]
    if empty := np.count_nonzero(sizes == 0):
        means[sizes == 0] = points[np.argsort(distances)[-empty:]]
    return means


def _lloyd(points: np.ndarray, centers: np.ndarray, tolerance: float) -> Clustering:
    """Stops once the centres' squared moves add up to at most `tolerance`."""
    moved = np.inf
    for step in interruptible(range(_MOST_STEPS + 1)):
        clusters, distances = scipy.cluster.vq.vq(points, centers, check_finite=False)
        sizes = np.bincount(clusters, minlength=len(centers))
        if moved <= tolerance or step == _MOST_STEPS:
            break
        new_centers = _new_centers(points, clusters, sizes, distances)
        moved = np.sum((new_centers - centers) ** 2)
        if moved == 0:  # so the clusters are final already
            break
        centers = new_centers
    return Clustering(centers, sizes, distances @ distances)


def _best_of_starts(points: np.ndarray, k: int, tolerance: float, random: np.random.Generator) -> Clustering | None:
    fits = []
    for _ in range(_STARTS):
        if (centers := _starting_centers(points, k, random)) is None:
            return None
        fits.append(_lloyd(points, centers, tolerance))
    return min(fits, key=lambda fit: fit.inertia)


def _fit_many_rows(points: np.ndarray, k: int, tolerance: float, random: np.random.Generator) -> Clustering | None:
    sample = points[random.integers(len(points), size=_ROWS_FOR_STARTS)]
    rough = _best_of_starts(sample, k, tolerance, random)
    if rough is None:  # the sample may have missed the few points that differ
        rough = _best_of_starts(points, k, tolerance, random)
    return None if rough is None else _lloyd(points, rough.centers, tolerance)


def _in_fixed_order(columns: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The points sorted along a random line, so that the order in which the rows arrived does not matter."""
    weights = random.normal(size=len(columns))
    return columns.T[argsort(sum(column * weight for column, weight in zip(columns, weights, strict=True)))]


def k_means(columns: np.ndarray, k: int, seed: int) -> Clustering | None:
    """None if there are fewer than k distinct rows, or their distances overflow. `columns` is overwritten."""
    if columns.shape[1] < k:
        return None
    origin = np.median(columns, axis=1)
    columns -= origin[:, None]
    squares = np.array([column @ column for column in columns])
    bound_on_inertia = 4 * len(columns) * squares.sum()
    if not np.isfinite(bound_on_inertia):
        return None

    random = np.random.default_rng(seed)
    points = _in_fixed_order(columns, random)
    if len(points) > _ROWS_FOR_STARTS:
        fit = _fit_many_rows(points, k, _SETTLED * squares.mean() / len(points), random)
    else:
        fit = _best_of_starts(points, k, 0, random)
    if fit is None:
        return None
    order = np.lexsort(fit.centers.T[::-1])
    return Clustering(fit.centers[order] + origin, fit.sizes[order], fit.inertia)
