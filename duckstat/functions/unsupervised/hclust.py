"""Hierarchical clustering

A tree of ever larger clusters, cut where k are left. It needs 4n² bytes for n rows, and a group may have 20,000.
"""

from functools import partial

import numpy as np

from duckstat.declare import (
    COLUMNS,
    DOUBLE,
    INTEGER,
    VARCHAR,
    Choice,
    Column,
    Fields,
    List,
    Lists,
    Samples,
    Struct,
    Values,
    WrongCall,
    one_list,
)
from duckstat.functions.unsupervised.cluster_models import ClusterModel
from duckstat.functions.unsupervised.clusterings import Clustering, K, clustering_shape, clusterings, order_of_centers
from duckstat.functions.unsupervised.groups import Group, sizes_of
from duckstat.functions.unsupervised.landmarks import IN_A_BLOB, Landmarks, stored_landmarks
from duckstat.functions.unsupervised.merging import AGGLOMERATIVE, agglomerate, divide, merges_of
from duckstat.functions.unsupervised.spaces import STANDARDIZE
from duckstat.modelling import Scorer, model
from duckstat.numerics.libraries import scipy

LINKAGE = Choice("linkage", "ward", among=(*AGGLOMERATIVE, "divisive"), doc="How far apart two clusters are.")
MOST_ROWS = 20_000


def _fit(group: Group, columns: list[Column], k: int, linkage: str) -> Clustering:
    group.require_distinct(k)
    n = len(group.rows)
    distances = scipy.spatial.distance.pdist(group.points)
    links = divide(distances, n) if linkage == "divisive" else agglomerate(distances, n, linkage)
    del distances
    merges, clusters = merges_of(links, k)
    centers = group.means(clusters, k)
    order = order_of_centers(centers)
    clusters = np.argsort(order)[clusters]
    distinct = group.first_of_each
    fields = {
        "linkage": linkage,
        "heights": one_list(n - 1, np.sort(links.heights)),
        "merges": one_list(n - 1, Lists(np.full(n - 1, 2), merges.ravel())),
    }
    landmarks = Landmarks.among(group.rows[distinct], clusters[distinct], group.space)
    return Clustering(centers[order], sizes_of(clusters, k), fields | landmarks.stored(columns))


class Hierarchy(ClusterModel):
    title = "Hierarchical clustering"
    reads = (*ClusterModel.reads, "rows_digest")
    behind_digest = ("arrays",)

    def scorer(self, given: list[Column]) -> Scorer:
        return stored_landmarks(self).scorer(self.frame.inputs(given))


@model(
    COLUMNS, K, LINKAGE, STANDARDIZE,
    kind=Hierarchy,
    state=Values(COLUMNS),
    returns=clustering_shape(Struct(linkage=VARCHAR, heights=List(DOUBLE), merges=List(List(INTEGER))), IN_A_BLOB),
)  # fmt: skip
def hclust(x: Samples, columns: list[Column], k: int, linkage: str, standardize: bool) -> Fields:
    """Hierarchical clustering by Euclidean distance. `predict` gives a row the cluster of its nearest fitted row.

    `'ward'` is R's `ward.D2`, and `'divisive'` is DIANA, whose heights are diameters. `centers` are the clusters'
    means. `heights` rise, and `merges` has the two nodes that each joins, as in SciPy's `linkage`: nodes 0 to n - 1 are
    the rows, sorted by their columns, and merge i makes node n + i. Tied distances allow several trees, of which that
    order picks one.

    Example:
        SELECT hclust(struct_pack(x), 2, 'single').heights FROM (VALUES (1), (2), (4), (10), (13)) t(x)
    """
    if x.n.max() > MOST_ROWS:
        raise WrongCall(
            f"a group has {x.n.max():,} rows, but the limit is {MOST_ROWS:,}, as each is compared with every other. "
            "Use kmeans, or fit on a sample and predict the rest."
        )
    return clusterings(partial(_fit, columns=columns, k=k, linkage=linkage), x, columns, standardize)
