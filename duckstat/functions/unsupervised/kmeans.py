"""k-means

Clusters of rows that lie close together. As with every clustering, the fit keeps the rows in memory, `predict` gives a
row's cluster from 0, and `model_summary` describes the clusters. They are numbered in the order of their `centers`,
which are in the columns' own units. `sd` has each column's standard deviation, and `scale` what it was divided by.
A group that cannot be clustered gets NULL centres, and a `note` that says why.
"""

from typing import ClassVar

import numpy as np

from duckstat.declare import COLUMNS, SEED, Column, Fields, Lists, Samples, Struct, Values, equal_lists
from duckstat.functions.unsupervised.cluster_models import ClusterModel
from duckstat.functions.unsupervised.clusterings import K, clustering_shape, fields_of, order_of_centers
from duckstat.functions.unsupervised.groups import Group, Groups, sort_groups, too_few_distinct
from duckstat.functions.unsupervised.partitions import k_means
from duckstat.functions.unsupervised.spaces import STANDARDIZE
from duckstat.modelling import CannotFit, Scorer, model
from duckstat.modelling.kinds import version_of
from duckstat.modelling.scores import place_of_highest
from duckstat.numerics.ragged import Ragged

_HIDDEN = "A few huge values hide the differences between the other rows. Leave them out, or lower k."


def centers_of(group: Group, k: int, seed: int) -> np.ndarray:
    """For a method that starts from k-means. They are in the coordinates of the group's points."""
    group.require_distinct(k)
    found = k_means(Ragged(group.points.T, np.array([len(group.points)]), threads=1), k, seed)
    if np.isnan(found.inertia[0]):
        raise CannotFit(_HIDDEN)
    return found.centers[0]


def _fit(groups: Groups, k: int, seed: int) -> Fields:
    notes = groups.notes.copy()
    distinct = groups.distinct
    has_too_few = groups.is_usable & (distinct < k)
    notes[has_too_few] = [too_few_distinct(k, count) for count in distinct[has_too_few]]
    is_tried = groups.is_usable & ~has_too_few
    found = k_means(groups.points(is_tried), k, seed)
    inertia = np.full(len(notes), np.nan)
    inertia[is_tried] = found.inertia
    is_fitted = ~np.isnan(inertia)
    notes[is_tried & ~is_fitted] = _HIDDEN

    fitted = np.flatnonzero(is_fitted[is_tried])[:, None]
    order = order_of_centers(found.centers[is_fitted[is_tried]])
    centers = groups.origins[is_fitted, None] + found.centers[fitted, order] * groups.scales[is_fitted, None]
    return {
        "centers": equal_lists(k, is_fitted, Lists(np.full(order.size, centers.shape[2]), centers.ravel())),
        "sizes": equal_lists(k, is_fitted, found.sizes[fitted, order].ravel()),
        "inertia": inertia,
        "note": notes.tolist(),
    }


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
    """k-means clustering: Hartigan's method from ten k-means++ starts and, on few rows, from up to 200 more.

    `inertia` is the sum of squared distances to the centres, after any standardizing.

    Example:
        SELECT kmeans(struct_pack(a, b), 2) FROM (VALUES (1, 1), (2, 1), (8, 9), (9, 7), (10, 8)) t(a, b)
    """
    sort_groups(x)
    groups = Groups(x, standardize)
    return fields_of(groups, columns) | _fit(groups, k, seed)
