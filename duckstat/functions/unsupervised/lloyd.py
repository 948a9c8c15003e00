"""The centres of k-means for one group.

Lloyd's algorithm runs from greedy k-means++ starts (Arthur and Vassilvitskii, 2007). Hartigan's then moves single
points, which finds gains that Lloyd's cannot. It matters most on few rows, where it also gets many random starts.
"""

from dataclasses import dataclass

import numpy as np

from duckstat.declare import check_interrupt, compiled, inlined, interruptible
from duckstat.numerics.libraries import scipy

_STARTS = 10
_MOST_STEPS = 300
_SETTLED = 1e-6  # with many rows, the squared move of the centres at which to stop, as a share of the variance
ROWS_FOR_STARTS = 20_000  # with more rows, the starts compete on a sample this large, and the best is finished on all
_FEW_POINTS = 20
# Hartigan's method is limited by the work of one pass over the points, which is rows × columns × k.
_MOST_WORK = 5_000_000
_WORK_OF_RANDOM_STARTS = 3_000_000
_MOST_RANDOM_STARTS = 100


@dataclass(frozen=True)
class Partition:
    centers: np.ndarray
    sizes: np.ndarray
    inertia: float


def _squared_distances(some: np.ndarray, points: np.ndarray) -> np.ndarray:
    return scipy.spatial.distance.cdist(some, points, "sqeuclidean")


def starting_centers(points: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray | None:
    """Each is the best of a few points, drawn in proportion to their squared distance from the centres so far.

    None if there are fewer than k distinct points.
    """
    chosen = [random.integers(len(points))]
    tries = 2 + int(np.log(k))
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


def _lloyd(points: np.ndarray, centers: np.ndarray, tolerance: float) -> Partition:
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
    return Partition(centers, sizes, distances @ distances)


def _best_of_starts(points: np.ndarray, k: int, tolerance: float, random: np.random.Generator) -> Partition | None:
    fits = []
    for _ in range(_STARTS):
        if (centers := starting_centers(points, k, random)) is None:
            return None
        fits.append(_lloyd(points, centers, tolerance))
    return min(fits, key=lambda fit: fit.inertia)


def _fit_many_rows(points: np.ndarray, k: int, tolerance: float, random: np.random.Generator) -> Partition | None:
    sample = points[random.integers(len(points), size=ROWS_FOR_STARTS)]
    rough = _best_of_starts(sample, k, tolerance, random)
    if rough is None:  # the sample may have missed the few points that differ
        return _best_of_starts(points, k, tolerance, random)

    # It may also have missed wild points. If a few hold much of the inertia, try again with those in the sample.
    centers = rough.centers
    squares = _squares_to_nearest(points, rough.centers)
    farthest = np.argpartition(squares, -_FEW_POINTS)[-_FEW_POINTS:]
    if squares[farthest].sum() > squares.sum() / (10 * k):
        other = _best_of_starts(np.concatenate([sample, points[farthest]]), k, tolerance, random)
        if other and _squares_to_nearest(points, other.centers).sum() < squares.sum():
            centers = other.centers
    return _lloyd(points, centers, tolerance)


def _squares_to_nearest(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    check_interrupt()
    return scipy.cluster.vq.vq(points, centers, check_finite=False)[1] ** 2


@inlined
def _square(points: np.ndarray, point: int, centers: np.ndarray, cluster: int) -> float:
    total = 0.0
    for column in range(points.shape[1]):
        total += (points[point, column] - centers[cluster, column]) ** 2
    return total


@inlined
def _shift(points: np.ndarray, point: int, centers: np.ndarray, sizes: np.ndarray, cluster: int, change: int) -> None:
    """Add a point to a cluster's mean, or with a change of -1, take it out."""
    sizes[cluster] += change
    for column in range(points.shape[1]):
        centers[cluster, column] += change * (points[point, column] - centers[cluster, column]) / sizes[cluster]


@compiled
def _hartigan(points: np.ndarray, centers: np.ndarray, clusters: np.ndarray, sizes: np.ndarray) -> float:
    """Move each point to the cluster that lowers the inertia most, until none moves. Returns the inertia.

    `centers` has the start, and gets the result. `clusters` and `sizes` are room to work in.
    """
    sizes[:] = 0
    for point in range(len(points)):
        clusters[point] = 0
        least = np.inf
        for cluster in range(len(centers)):
            square = _square(points, point, centers, cluster)
            if square < least:
                clusters[point] = cluster
                least = square
    for point in range(len(points)):
        _shift(points, point, centers, sizes, clusters[point], 1)

    inertia = 0.0
    for _ in range(_MOST_STEPS):
        moves = 0
        inertia = 0.0
        for point in range(len(points)):
            own = best = clusters[point]
            square = _square(points, point, centers, own)
            inertia += square
            if sizes[own] == 1:
                continue
            least = square * sizes[own] / (sizes[own] - 1) * (1 - 1e-12)  # what leaving saves
            for cluster in range(len(centers)):
                cost = _square(points, point, centers, cluster) * sizes[cluster] / (sizes[cluster] + 1)
                if cluster != own and cost < least:
                    best = cluster
                    least = cost
            if best != own:
                _shift(points, point, centers, sizes, own, -1)
                _shift(points, point, centers, sizes, best, 1)
                clusters[point] = best
                moves = moves + 1
        if not moves:
            break
    return inertia


def _refined(points: np.ndarray, fit: Partition, random: np.random.Generator) -> Partition:
    k = len(fit.centers)
    if points.size * k > _MOST_WORK:
        return fit
    random_starts = min(_WORK_OF_RANDOM_STARTS // (points.size * k), _MOST_RANDOM_STARTS)
    chosen = random.random((random_starts, len(points))).argpartition(k - 1, axis=1)[:, :k]
    starts = np.concatenate([fit.centers[None], points[chosen]])
    clusters = np.empty(len(points), np.int64)
    sizes = np.empty(k, np.int64)
    inertias = [_hartigan(points, centers, clusters, sizes) for centers in interruptible(starts)]
    polished = _lloyd(points, starts[np.argmin(inertias)], 0)  # whose means are free of the moves' rounding
    return polished if polished.inertia < fit.inertia else fit


def k_means(points: np.ndarray, k: int, random: np.random.Generator) -> Partition | None:
    """None if there are fewer than k points that their squared distances can tell apart."""
    if len(points) > ROWS_FOR_STARTS:
        variance = np.einsum("ij,ij", points, points) / points.size
        return _fit_many_rows(points, k, _SETTLED * variance, random)
    fit = _best_of_starts(points, k, 0, random)
    return None if fit is None else _refined(points, fit, random)
