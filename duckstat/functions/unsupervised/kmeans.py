"""k-means

Clusters of rows that lie close together. As with every clustering, the fit keeps the rows in memory, `predict` gives a
row's cluster from 0, and `model_summary` describes the clusters. They are numbered in the order of their `centers`,
which are in the columns' own units. `sd` has each column's standard deviation, and `scale` what it was divided by.
A group that cannot be clustered gets NULL centres, and a `note` that says why.
"""

from functools import partial
from typing import ClassVar

import numpy as np

from duckstat.declare import COLUMNS, SEED, Column, Fields, Samples, Struct, Values
from duckstat.functions.unsupervised.cluster_models import ClusterModel
from duckstat.functions.unsupervised.clusterings import (
    Clustering,
    Group,
    K,
    clustering_shape,
    clusterings,
    order_of_centers,
)
from duckstat.functions.unsupervised.lloyd import Partition, k_means
from duckstat.functions.unsupervised.spaces import STANDARDIZE
from duckstat.modelling import CannotFit, Scorer, model
from duckstat.modelling.kinds import version_of
from duckstat.modelling.scores import place_of_highest


def partition_of(group: Group, k: int, random: np.random.Generator) -> Partition:
    group.require_distinct(k)
    if (found := k_means(group.points, k, random)) is None:
        raise CannotFit("A few huge values hide the differences between the other rows. Leave them out, or lower k.")
    return found


def _fit(group: Group, k: int, seed: int) -> Clustering:
    found = partition_of(group, k, np.random.default_rng(seed))
    order = order_of_centers(found.centers)
    return Clustering(group.space.rows(found.centers[order]), found.sizes[order], {"inertia": found.inertia})


class KMeans(ClusterModel):
    title = "k-means"
    since: ClassVar = {"scale": 3}
    measures = "inertia"

    @property
    def scale(self) -> np.ndarray:
        was_stored_without = version_of(self.stored) < 3 and not self.stored.has("scale")
        return np.ones(self.frame.size) if was_stored_without else super().scale

    def scorer(self, given: list[Column]) -> Scorer:
        return place_of_highest(self.minus_squares_to_centers(given))


@model(
    COLUMNS, K, SEED, STANDARDIZE,
    kind=KMeans,
    state=Values(COLUMNS),
    returns=clustering_shape(Struct("inertia")),
)  # fmt: skip
def kmeans(x: Samples, columns: list[Column], k: int, seed: int, standardize: bool) -> Fields:
    """k-means clustering: the best of ten k-means++ starts and, on few rows, of up to 100 more by Hartigan's method.

    `inertia` is the sum of squared distances to the centres, after any standardizing.

    Example:
        SELECT kmeans(struct_pack(a, b), 2) FROM (VALUES (1, 1), (2, 1), (8, 9), (9, 7), (10, 8)) t(a, b)
    """
    return clusterings(partial(_fit, k=k, seed=seed), x, columns, standardize)
