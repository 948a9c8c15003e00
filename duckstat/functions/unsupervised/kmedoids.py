"""k-medoids

Clusters around real rows, which suit skewed data better than means do.
"""

from functools import partial

import numpy as np

from duckstat.declare import (
    COLUMNS,
    SEED,
    VARCHAR,
    Column,
    Fields,
    Samples,
    Struct,
    Values,
    check_interrupt,
    compiled,
    interruptible,
)
from duckstat.functions.unsupervised.cluster_models import ClusterModel
from duckstat.functions.unsupervised.clusterings import Clustering, K, clustering_shape, clusterings
from duckstat.functions.unsupervised.groups import Group, sizes_of
from duckstat.functions.unsupervised.landmarks import Landmarks
from duckstat.functions.unsupervised.spaces import METRIC, STANDARDIZE, Space, check_metric
from duckstat.modelling import Scorer, model

_MOST_FOR_PAM = 4000  # distinct rows
_SAMPLES = 5
_SAMPLE_SIZE = 2000
_DISTANCES_AT_ONCE = 1 << 18


def _in_blocks(points: np.ndarray, others: np.ndarray) -> list[np.ndarray]:
    size = max(_DISTANCES_AT_ONCE // len(others), 1)
    return [points[start : start + size] for start in range(0, len(points), size)]


@compiled
def _swap_costs(
    distances: np.ndarray, weights: np.ndarray, nearest: np.ndarray, first: np.ndarray, second: np.ndarray,
    adding: np.ndarray, dropping: np.ndarray,
) -> None:  # fmt: skip
    """What all swaps would change, in one pass (Schubert and Rousseeuw, 2021).

    `first` and `second` are each point's distances to its `nearest` medoid and to the next. Making a point a medoid
    changes the total by `adding[point]`, and then dropping a medoid changes it by `dropping[medoid, point]`.
    """
    for row in range(len(distances)):
        weight = weights[row]
        near = first[row]
        far = second[row]
        medoid = nearest[row]
        for point in range(len(distances)):
            distance = distances[row, point]
            adding[point] += weight * min(distance - near, 0.0)
            dropping[medoid, point] += weight * (min(max(distance, near), far) - near)


def _changes(distances: np.ndarray, weights: np.ndarray, medoids: list[int]) -> tuple[np.ndarray, np.ndarray, float]:
    """`adding` and `dropping` of `_swap_costs`, and the total distance now."""
    check_interrupt()
    to_medoids = np.vstack([distances[medoids], np.full(len(distances), np.inf)])
    first, second = np.partition(to_medoids, 1, axis=0)[:2].copy()
    adding = np.zeros(len(distances))
    dropping = np.zeros((len(medoids), len(distances)))
    _swap_costs(distances, weights, to_medoids.argmin(axis=0), first, second, adding, dropping)
    adding[medoids] = np.inf
    return adding, dropping, weights @ first


def _last_least(values: np.ndarray) -> int:
    """Of several that tie, R takes the last too."""
    return int(np.flatnonzero(values <= values.min() + 1e-12 * abs(values.min()))[-1])


def _pam(space: Space, points: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """Add the best medoid k times, and then make the best swap until none gains (Kaufman and Rousseeuw, 1990)."""
    distances = np.empty((len(points), len(points)))
    start = 0
    for block in interruptible(_in_blocks(points, points)):
        distances[start : start + len(block)] = space.distances(block, points)
        start += len(block)
    medoids = [_last_least(distances @ weights)]
    while len(medoids) < k:
        adding, _, _ = _changes(distances, weights, medoids)
        medoids.append(_last_least(adding))
    while True:
        adding, dropping, total = _changes(distances, weights, medoids)
        changes = adding + dropping
        medoid, point = np.unravel_index(changes.argmin(), changes.shape)
        if not changes[medoid, point] < -1e-12 * total:
            return np.sort(medoids)
        medoids[medoid] = int(point)


def _total_distance(space: Space, points: np.ndarray, weights: np.ndarray, medoids: np.ndarray) -> float:
    centers = points[medoids]
    least = [space.distances(centers, block).min(axis=0) for block in interruptible(_in_blocks(points, centers))]
    return weights @ np.concatenate(least)


def _clara(space: Space, points: np.ndarray, weights: np.ndarray, k: int, seed: int) -> np.ndarray:
    """The best of PAM on several samples, each of which includes the best medoids so far."""
    random = np.random.default_rng(seed)
    best = random.choice(len(points), k, replace=False)
    least = np.inf
    for _ in range(_SAMPLES):
        drawn = random.choice(len(points), _SAMPLE_SIZE, p=weights / weights.sum())
        sample, counts = np.unique(np.concatenate([best, drawn]), return_counts=True)
        medoids = sample[_pam(space, points[sample], counts.astype(float), k)]
        if (total := _total_distance(space, points, weights, medoids)) < least:
            best = medoids
            least = total
    return best


def _fit(group: Group, k: int, seed: int) -> Clustering:
    group.require_distinct(k)
    space = group.space
    rows = group.rows[group.first_of_each]
    points = space.points(rows)
    weights = np.diff(group.first_of_each, append=len(group.rows)).astype(float)
    medoids = _pam(space, points, weights, k) if len(rows) <= _MOST_FOR_PAM else _clara(space, points, weights, k, seed)
    clusters = Landmarks(rows[medoids], np.arange(k), space.scale, space.metric).clusters_of(group.rows)
    fields = {"inertia": _total_distance(space, points, weights, medoids), "metric": space.metric}
    return Clustering(rows[medoids], sizes_of(clusters, k), fields)


class KMedoids(ClusterModel):
    title = "k-medoids"
    reads = (*ClusterModel.reads, "metric")
    measures = "inertia"
    center_name = "medoid's "

    def scorer(self, given: list[Column]) -> Scorer:
        centers = self.centers
        return Landmarks(centers, np.arange(len(centers)), self.scale, self.metric).scorer(self.frame.inputs(given))


@model(
    COLUMNS, K, METRIC, STANDARDIZE, SEED,
    kind=KMedoids,
    state=Values(COLUMNS),
    returns=clustering_shape(Struct("inertia", metric=VARCHAR)),
    check=check_metric,
)  # fmt: skip
def kmedoids(x: Samples, columns: list[Column], k: int, metric: str, standardize: bool, seed: int) -> Fields:
    """k-medoids by PAM. `centers` are rows of the data, and `inertia` is the sum of the distances to them.

    With more than 4,000 distinct rows it uses CLARA: the best of PAM on five samples of 2,000, which follow `seed`.

    Example:
        SELECT kmedoids(struct_pack(a, b), 2).centers
        FROM (VALUES (1, 1), (2, 1), (3, 1), (8, 9), (9, 7), (9, 8)) t(a, b)
    """
    return clusterings(partial(_fit, k=k, seed=seed), x, columns, standardize, metric)
