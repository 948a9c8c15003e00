"""k-means for one group: Lloyd's algorithm from greedy k-means++ starts (Arthur and Vassilvitskii, 2007)."""

import numpy as np
import scipy

from duckstat.declare import check_interrupt, interruptible
from duckstat.numerics.inference import Fields
from duckstat.numerics.sorting import argsort

_STARTS, _MOST_STEPS = 10, 300
_ROWS_FOR_STARTS = 20_000  # the starts compete on a sample this large, and the best is finished on all rows


def _start(points: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray | None:
    chosen = [random.integers(len(points))]
    nearest = scipy.spatial.distance.cdist(points[chosen], points, "sqeuclidean")[0]
    while len(chosen) < k:
        check_interrupt()
        if not (running := np.cumsum(nearest))[-1]:
            return None
        candidates = np.searchsorted(running, (1 - random.random(2 + int(np.log(k)))) * running[-1])
        outcomes = np.minimum(nearest, scipy.spatial.distance.cdist(points[candidates], points, "sqeuclidean"))
        best = outcomes.sum(axis=1).argmin()
        chosen, nearest = [*chosen, candidates[best]], outcomes[best]
    return points[chosen]


def _lloyd(points: np.ndarray, centers: np.ndarray, tolerance: float) -> tuple[float, np.ndarray, np.ndarray]:
    """The inertia, the centres and their sizes, once the centres' squared moves add up to at most `tolerance`."""
    moved = np.inf
    for step in interruptible(range(_MOST_STEPS + 1)):
        clusters, distances = scipy.cluster.vq.vq(points, centers, check_finite=False)
        sizes = np.bincount(clusters, minlength=len(centers))
        if moved <= tolerance or step == _MOST_STEPS:
            break
        means = np.transpose([np.bincount(clusters, column, len(centers)) for column in points.T]) / sizes[:, None]
        if empty := np.count_nonzero(sizes == 0):
            means[sizes == 0] = points[np.argsort(distances)[-empty:]]
        if not (moved := np.sum((means - centers) ** 2)):
            break
        centers = means
    return distances @ distances, centers, sizes


def k_means(columns: np.ndarray, k: int, seed: int) -> Fields:
    """`columns` is overwritten."""
    if columns.shape[1] < k:
        return {}
    origin = np.median(columns, axis=1)
    columns -= origin[:, None]
    spread = np.array([column @ column for column in columns])
    if not np.isfinite(4 * len(columns) * spread.sum()):
        return {}
    random = np.random.default_rng(seed)
    along_a_line = sum(
        column * weight for column, weight in zip(columns, random.normal(size=len(columns)), strict=True)
    )
    points = columns.T[argsort(along_a_line)]  # an order that does not depend on how the rows arrived
    is_large = len(points) > _ROWS_FOR_STARTS
    tolerance = 1e-6 * spread.mean() / len(points) * is_large
    for sample in [points[random.integers(len(points), size=_ROWS_FOR_STARTS)]] * is_large + [points]:
        if (first := _start(sample, k, random)) is not None:
            break
    else:
        return {}
    starts = [first, *(_start(sample, k, random) for _ in range(_STARTS - 1))]
    best = min((_lloyd(sample, start, tolerance) for start in starts if start is not None), key=lambda fit: fit[0])
    inertia, centers, sizes = _lloyd(points, best[1], tolerance) if is_large else best
    order = np.lexsort(centers.T[::-1])
    return {"centers": (centers[order] + origin).tolist(), "sizes": sizes[order].tolist(), "inertia": inertia}
