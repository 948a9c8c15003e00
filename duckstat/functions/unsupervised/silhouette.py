"""Judging clusters

How well any labels divide the rows.
"""

import numpy as np

from duckstat.declare import (
    COLUMNS,
    DOUBLE,
    LABEL,
    SEED,
    Samples,
    Values,
    WrongCall,
    aggregate,
    interruptible,
    map_on_threads,
)
from duckstat.functions.unsupervised.clusterings import threads_for
from duckstat.functions.unsupervised.groups import Groups, sort_groups
from duckstat.functions.unsupervised.spaces import METRIC, STANDARDIZE, Space, check_metric
from duckstat.modelling import CannotFit
from duckstat.numerics.ragged import Ragged

_MOST_EXACT = 20_000
_MOST_LABELS = 10_000
_SAMPLED = 10_000
_LEAST_OF_EACH = 20
_DISTANCES_AT_ONCE = 1 << 18


def _widths(
    space: Space, points: np.ndarray, clusters: np.ndarray, scored: np.ndarray, reference: np.ndarray
) -> np.ndarray:
    """The silhouette of each `scored` point. `reference` has those to compare with, sorted by cluster."""
    others = points[reference]
    sizes = np.bincount(clusters[reference])
    starts = np.cumsum(sizes) - sizes
    is_reference = np.zeros(len(points), bool)
    is_reference[reference] = True
    widths = []
    size = max(_DISTANCES_AT_ONCE // len(reference), 1)
    for start in interruptible(range(0, len(scored), size)):
        block = scored[start : start + size]
        own = np.arange(len(block)), clusters[block]
        totals = np.add.reduceat(space.distances(points[block], others), starts, axis=1)
        within = totals[own] / (sizes[clusters[block]] - is_reference[block])
        totals[own] = np.inf
        between = (totals / sizes).min(axis=1)
        widths.append((between - within) / np.maximum(within, between))
    return np.nan_to_num(np.concatenate(widths))  # a row that is alone in its cluster has 0


def _some_of_each(sizes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Places among rows that are sorted by cluster."""
    each = max(_MOST_EXACT // len(sizes), _LEAST_OF_EACH)
    starts = np.cumsum(sizes) - sizes
    return np.concatenate(
        [start + random.choice(size, min(size, each), replace=False) for start, size in zip(starts, sizes, strict=True)]
    )


def _mean_width(groups: Groups, place: int, labels: np.ndarray, metric: str, seed: int) -> float:
    _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(labels):
        return np.nan
    if len(sizes) > _MOST_LABELS:
        raise WrongCall(f"label has {len(sizes):,} values in one group, but the limit is {_MOST_LABELS:,}.")
    try:
        group = groups.group(place, metric)
    except CannotFit:
        return np.nan
    rows = group.rows
    scored = reference = np.arange(len(rows))
    if len(rows) > _MOST_EXACT:
        random = np.random.default_rng(seed)
        scored = random.choice(len(rows), _SAMPLED, replace=False)
        reference = _some_of_each(sizes, random)
    return _widths(group.space, group.points, clusters, scored, reference).mean()


@aggregate(
    COLUMNS, LABEL.but(doc="The row's cluster."), METRIC, STANDARDIZE, SEED,
    state=Values(LABEL, COLUMNS),
    returns=DOUBLE,
    check=check_metric,
)  # fmt: skip
def silhouette(x: Samples, metric: str, standardize: bool, seed: int) -> np.ndarray:
    """The mean silhouette, from -1 to 1: how much nearer rows are to their own cluster than to the next one.

    It is exact up to 20,000 rows. Past that, 10,000 rows are compared with a sample of each cluster, which follows
    `seed`. It is NULL with one cluster, or if each row has its own. To leave out noise, pass `nullif(label, -1)`.

    Example:
        SELECT silhouette(struct_pack(x), x > 5) FROM (VALUES (1), (2), (8), (9), (10)) t(x)
    """
    x.data[0] = x.factor(0).codes
    sort_groups(x)
    groups = Groups(Ragged(x.data[1:], x.n, x.threads), standardize)

    def mean_width(place: int) -> float:
        return _mean_width(groups, place, x[place][0], metric, seed)

    return np.array(map_on_threads(mean_width, range(len(x.n)), threads_for(x)))
