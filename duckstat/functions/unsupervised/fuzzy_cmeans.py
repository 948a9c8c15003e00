"""Fuzzy c-means

Clusters to which a row may belong in part.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    COLUMNS,
    SEED,
    Column,
    Constant,
    Domain,
    Fields,
    Samples,
    Struct,
    Values,
    compiled,
    inlined,
    interruptible,
)
from duckstat.functions.unsupervised.cluster_models import ClusterModel
from duckstat.functions.unsupervised.clusterings import Clustering, K, clustering_shape, clusterings, order_of_centers
from duckstat.functions.unsupervised.groups import Group
from duckstat.functions.unsupervised.kmeans import centers_of
from duckstat.functions.unsupervised.partitions import ROWS_FOR_STARTS
from duckstat.functions.unsupervised.spaces import STANDARDIZE
from duckstat.modelling import Batch, GivesChances, Nested, Scorer, model, output_of, outputs_of, scorer
from duckstat.modelling.scores import place_of_highest
from duckstat.numerics.libraries import scipy

FUZZINESS = Constant(
    "fuzziness", 2, domain=Domain("from 1.01 to 10", 1.01, 10), doc="Near 1, each row belongs to one cluster."
)
_MOST_STEPS = 2000
_STEPS_AT_ONCE = 1 << 24
_MOST_OTHER_STARTS = 10
_TINY = 5e-324  # in place of the squared distance of a row that lies on a centre


class _Totals(NamedTuple):
    """For each cluster, over the rows. A row weighs its membership to the power of the fuzziness."""

    points: np.ndarray  # their weighted sum
    weights: np.ndarray
    squares: np.ndarray  # the weighted sum of squared distances
    sizes: np.ndarray  # of the rows that are nearest to it


@inlined
def _power(base: float, exponent: float) -> float:
    return base if exponent == 1 else base**exponent


@compiled
def _add_up(points: np.ndarray, centers: np.ndarray, fuzziness: float, totals: _Totals) -> None:
    squares = np.empty(len(centers))
    shares = np.empty(len(centers))
    for point in range(len(points)):
        nearest = 0
        total = 0.0
        for cluster in range(len(centers)):
            squares[cluster] = _TINY
            for column in range(points.shape[1]):
                squares[cluster] += (points[point, column] - centers[cluster, column]) ** 2
            nearest = cluster if squares[cluster] < squares[nearest] else nearest
        totals.sizes[nearest] += 1
        for cluster in range(len(centers)):
            shares[cluster] = _power(squares[nearest] / squares[cluster], 1 / (fuzziness - 1))
            total += shares[cluster]
        for cluster in range(len(centers)):
            membership = shares[cluster] / total
            weight = membership * _power(membership, fuzziness - 1)
            totals.weights[cluster] += weight
            totals.squares[cluster] += weight * squares[cluster]
            for column in range(points.shape[1]):
                totals.points[cluster, column] += weight * points[point, column]


class _Found(NamedTuple):
    centers: np.ndarray
    sizes: np.ndarray
    inertia: float


def _totals(points: np.ndarray, centers: np.ndarray, fuzziness: float) -> _Totals:
    k = len(centers)
    size = max(_STEPS_AT_ONCE // centers.size, 1)
    totals = _Totals(np.zeros(centers.shape), np.zeros(k), np.zeros(k), np.zeros(k, np.int64))
    for start in interruptible(range(0, len(points), size)):
        _add_up(points[start : start + size], centers, fuzziness, totals)
    return totals


def _settle(points: np.ndarray, centers: np.ndarray, fuzziness: float, tolerance: float) -> _Found:
    """Bezdek's iteration, until no centre moves by `tolerance` times the typical distance to one."""
    for step in range(_MOST_STEPS + 1):
        totals = _totals(points, centers, fuzziness)
        weights = totals.weights[:, None]
        inertia = totals.squares.sum()
        new_centers = np.where(weights > 0, totals.points / weights, centers)
        if step == _MOST_STEPS or np.abs(new_centers - centers).max() <= tolerance * np.sqrt(inertia / weights.sum()):
            break
        centers = new_centers
    return _Found(centers, totals.sizes, inertia if inertia > len(points) * _TINY else 0.0)


def _note_on_overlap(found: _Found, rows: int) -> str | None:
    gaps = scipy.spatial.distance.pdist(found.centers)
    if (gaps < 0.01 * np.sqrt(found.inertia / rows)).any():
        return "Some centres coincide, as they often do with many columns. Lower fuzziness, to 1.3 or so."
    return None


def _best_start(group: Group, k: int, fuzziness: float, seed: int) -> np.ndarray:
    """The centres of k-means, or of a few random starts that have roughly settled. All rows judge between them."""
    random = np.random.default_rng(seed)
    sample = points = group.points
    if len(points) > ROWS_FOR_STARTS:
        sample = points[random.integers(len(points), size=ROWS_FOR_STARTS)]
    of_k_means = centers_of(group, k, seed)
    count = min(_STEPS_AT_ONCE // (20 * k * sample.size), _MOST_OTHER_STARTS)
    starts = [of_k_means, *(points[random.choice(group.first_of_each, k, replace=False)] for _ in range(count))]
    candidates = [of_k_means, *(_settle(sample, centers, fuzziness, 1e-3).centers for centers in starts)]
    return min(candidates, key=lambda centers: _totals(points, centers, fuzziness).squares.sum())


def _fit(group: Group, k: int, fuzziness: float, seed: int) -> Clustering:
    points = group.points
    start = _best_start(group, k, fuzziness, seed)
    found = _settle(points, start, fuzziness, 1e-5 if len(points) > ROWS_FOR_STARTS else 1e-9)
    order = order_of_centers(found.centers)
    fields = {"inertia": found.inertia, "fuzziness": fuzziness, "note": _note_on_overlap(found, len(points))}
    return Clustering(group.space.rows(found.centers[order]), found.sizes[order], fields)


class _Memberships(NamedTuple):
    minus_squares: Nested
    exponent: float


@scorer
def _log_memberships(fit: _Memberships, batch: Batch) -> None:
    minus_squares = outputs_of(fit.minus_squares, batch)
    for cluster in range(len(minus_squares)):
        out = output_of(batch, cluster)
        for row in range(batch.size):
            out[row] = fit.exponent * np.log(_TINY - minus_squares[cluster, row])


class FuzzyCMeans(ClusterModel, GivesChances):
    title = "Fuzzy c-means"
    reads = (*ClusterModel.reads, "fuzziness")
    measures = "inertia fuzziness"
    center_name = "centre's "

    def log_chances(self, given: list[Column]) -> Scorer:
        squares = self.minus_squares_to_centers(given)
        fit = _Memberships(squares.nested, -1 / (self.stored.number("fuzziness", FUZZINESS.domain) - 1))
        clusters = pa.array(range(squares.width), pa.int32())
        return _log_memberships(fit, width=squares.width, uses=squares).with_notes(clusters)

    def scorer(self, given: list[Column]) -> Scorer:
        return place_of_highest(self.log_chances(given))


@model(
    COLUMNS, K, FUZZINESS, STANDARDIZE, SEED,
    kind=FuzzyCMeans,
    state=Values(COLUMNS),
    returns=clustering_shape(Struct("inertia fuzziness")),
)  # fmt: skip
def fuzzy_cmeans(x: Samples, columns: list[Column], k: int, fuzziness: float, standardize: bool, seed: int) -> Fields:
    """Fuzzy c-means. `predict_proba` gives a row's memberships, which add up to 1, and `predict` the largest.

    `inertia` is the sum of squared distances to all centres, each times the membership to the power of `fuzziness`.
    `sizes` counts each row in its nearest cluster.

    Example:
        SELECT predict_proba(fuzzy_cmeans(struct_pack(x), 2), {x: 4}) FROM (VALUES (1), (2), (8), (9), (10)) t(x)
    """
    fit = partial(_fit, k=k, fuzziness=float(fuzziness), seed=seed)
    return clusterings(fit, x, columns, standardize)
