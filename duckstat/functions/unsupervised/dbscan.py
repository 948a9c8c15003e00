"""DBSCAN

Clusters of any shape, where rows are dense. The others are noise. With more than ten columns the time grows with the
square of the rows, so a group may then have 200,000.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    BIGINT,
    COLUMNS,
    VARCHAR,
    Column,
    Constant,
    Fields,
    Samples,
    Struct,
    Values,
    WrongCall,
    whole_numbers,
)
from duckstat.functions.unsupervised.cluster_models import ClusterModel
from duckstat.functions.unsupervised.clusterings import Clustering, clustering_shape, clusterings, order_of_centers
from duckstat.functions.unsupervised.density import connected, core_points
from duckstat.functions.unsupervised.groups import Group, sizes_of
from duckstat.functions.unsupervised.landmarks import IN_A_BLOB, NOISE, Landmarks, stored_landmarks
from duckstat.functions.unsupervised.spaces import METRIC, STANDARDIZE, check_metric
from duckstat.modelling import Scorer, model
from duckstat.numerics.point_tree import tree_order

EPS = Constant("eps", domain=ABOVE_ZERO, sample=("20", "0.6"), doc="How near a neighbour is, after any standardizing.")
MIN_SAMPLES = Constant(
    "min_samples", 5, domain=whole_numbers(1, 100_000), doc="How many neighbours a core row has, counting itself."
)
_FEW_COLUMNS = 10
_MOST_ROWS_WITH_MORE = 200_000


def _fit(group: Group, columns: list[Column], eps: float, min_samples: int) -> Clustering:
    space = group.space
    fields = {"eps": eps, "min_samples": min_samples, "metric": group.space.metric}
    threshold = space.threshold(eps)
    order = tree_order(group.points)
    is_core = core_points(group.points[order], threshold, min_samples, space.is_manhattan)
    cores = order[is_core]
    others = order[~is_core]
    clusters = np.full(len(group.rows), NOISE)
    if not len(cores):
        note = "All rows are noise. Raise eps, or lower min_samples."
        return Clustering(group.rows[:0], clusters[:0], fields | {"n_noise": len(clusters), "note": note})

    cores = cores[tree_order(group.points[cores])]
    clusters[cores] = connected(group.points[cores], threshold, space.is_manhattan)
    landmarks = Landmarks(group.rows[cores], clusters[cores], space.scale, space.metric, eps)
    clusters[others] = landmarks.clusters_of(group.rows[others])

    k = clusters.max() + 1
    centers = group.means(clusters, k)
    by_center = order_of_centers(centers)
    fields |= replace(landmarks, clusters=np.argsort(by_center)[landmarks.clusters]).stored(columns)
    fields["n_noise"] = np.count_nonzero(clusters == NOISE)
    return Clustering(centers[by_center], sizes_of(clusters, k)[by_center], fields)


class Dbscan(ClusterModel):
    title = "DBSCAN"
    reads = (*ClusterModel.reads, "eps", "metric", "rows_digest")
    behind_digest = ("arrays",)
    measures = "n_noise eps min_samples"

    def scorer(self, given: list[Column]) -> Scorer:
        eps = self.stored.number("eps", ABOVE_ZERO)
        width = self.frame.size
        if self.stored.length("centers") or self.stored.has("rows_digest"):
            landmarks = stored_landmarks(self, eps)
        else:  # there are no core rows, so any one landmark that gives noise will do
            landmarks = Landmarks(np.zeros((1, width)), np.array([NOISE]), np.ones(width), self.metric)
        return landmarks.scorer(self.frame.inputs(given))


@model(
    COLUMNS, EPS, MIN_SAMPLES, METRIC, STANDARDIZE,
    kind=Dbscan,
    state=Values(COLUMNS),
    returns=clustering_shape(Struct(Struct(n_noise=BIGINT), "eps", min_samples=BIGINT, metric=VARCHAR), IN_A_BLOB),
    check=check_metric,
)  # fmt: skip
def dbscan(x: Samples, columns: list[Column], eps: float, min_samples: int, metric: str, standardize: bool) -> Fields:
    """DBSCAN: core rows that are neighbours share a cluster. `predict` gives -1 for noise, which `n_noise` counts.

    Any other row, fitted or new, joins its nearest core row if that is within `eps`. `centers` are the clusters' means.

    Example:
        WITH t(x) AS (VALUES (1), (2), (3), (10), (20), (21))
        SELECT x, predict(dbscan(struct_pack(x), 1.5, min_samples := 2) OVER (), t) FROM t ORDER BY x
    """
    if len(columns) > _FEW_COLUMNS and x.n.max() > _MOST_ROWS_WITH_MORE:
        raise WrongCall(
            f"a group has {x.n.max():,} rows, but with more than {_FEW_COLUMNS} columns the limit is "
            f"{_MOST_ROWS_WITH_MORE:,}. Reduce the columns with pca, or fit on a sample and predict the rest."
        )
    fit = partial(_fit, columns=columns, eps=float(eps), min_samples=min_samples)
    return clusterings(fit, x, columns, standardize, metric)
