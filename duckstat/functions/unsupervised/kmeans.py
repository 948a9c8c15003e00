"""k-means

Clusters of rows that lie close together. As with every clustering, the fit keeps the rows in memory, `predict` gives a
row's cluster from 0, and `model_summary` describes the clusters. They are numbered in the order of their `centers`,
which are in the columns' own units. `sd` has each column's standard deviation, and `scale` what it was divided by.
A group that cannot be clustered gets NULL centres, and a `note` that says why.
"""

from functools import partial

import numpy as np

from duckstat.declare import COLUMNS, SEED, Blocks, Column, Samples, Struct, Values, aggregate
from duckstat.functions.unsupervised.clusterings import (
    Clustering,
    Group,
    K,
    clustering_shape,
    clusterings,
    describe_clusters,
    frame_of_numbers,
    order_of_centers,
    scale_of,
)
from duckstat.functions.unsupervised.lloyd import Partition, k_means
from duckstat.functions.unsupervised.spaces import STANDARDIZE
from duckstat.modelling import CannotFit, Gives, Scorer, Stored, additive_scorer
from duckstat.modelling.kinds import model_kind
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


@aggregate(
    COLUMNS, K, SEED, STANDARDIZE,
    state=Values(COLUMNS),
    returns=clustering_shape(Struct("inertia")),
    counts_missing=True,
)  # fmt: skip
def kmeans(x: Samples, columns: list[Column], k: int, seed: int, standardize: bool) -> Blocks:
    """k-means clustering: the best of ten k-means++ starts and, on few rows, of up to 100 more by Hartigan's method.

    `inertia` is the sum of squared distances to the centres, after any standardizing.

    Example:
        SELECT kmeans(struct_pack(a, b), 2) FROM (VALUES (1, 1), (2, 1), (8, 9), (9, 7), (10, 8)) t(a, b)
    """
    return clusterings("kmeans", partial(_fit, k=k, seed=seed), x, columns, standardize)


def minus_squares_to_centers(model: Stored, given: list[Column]) -> Scorer:
    frame = frame_of_numbers(model)
    centers = model.matrix("centers", None, len(frame.terms))
    scale = scale_of(model, len(frame.terms))
    return additive_scorer(frame.inputs(given), -np.ones_like(centers) / scale**2, centers=centers, is_squared=True)


_describe = partial(describe_clusters, title="k-means", measures="inertia")


@model_kind(kmeans, Gives.CLUSTER, recognised_by="centers", also_reads=("scale",), describe=_describe)
def _load(model: Stored, given: list[Column]) -> Scorer | None:
    return place_of_highest(minus_squares_to_centers(model, given)) if model.has("centers") else None
