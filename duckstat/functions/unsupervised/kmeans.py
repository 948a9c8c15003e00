"""k-means

Clusters of rows that lie close together. The fit keeps the rows in memory.
"""

from typing import Any

import numpy as np

from duckstat.declare import (
    BIGINT,
    COLUMNS,
    DOUBLE,
    FOR_PREDICT,
    SEED,
    VERSION,
    Column,
    Constant,
    Description,
    Fields,
    Frame,
    Gives,
    List,
    Samples,
    Scorer,
    Stored,
    Struct,
    Values,
    additive_scorer,
    aggregate,
    model_kind,
    whole_numbers,
)
from duckstat.functions.unsupervised.lloyd import k_means

K = Constant("k", domain=whole_numbers(1, 1000), doc="How many clusters.")


@aggregate(
    COLUMNS, K, SEED,
    state=Values(COLUMNS),
    returns=Struct(Struct(centers=List(List(DOUBLE)), sizes=List(BIGINT)), "inertia n", FOR_PREDICT, VERSION),
    counts_missing=True,
)  # fmt: skip
def kmeans(x: Samples, columns: list[Column], k: int, seed: int) -> Fields:
    """k-means clustering: the best of ten k-means++ starts. `predict` gives the cluster, from 0.

    Clusters are numbered in the order of their centres, and `inertia` is the sum of squared distances to them. One
    seed gives one answer, whatever the order of the rows. With fewer than k distinct rows, the centres are NULL.

    Example:
        SELECT kmeans(struct_pack(a, b), 2) FROM (VALUES (1, 1), (2, 1), (8, 9), (9, 7), (10, 8)) t(a, b)
    """
    fits = x.map(lambda rows: k_means(np.atleast_2d(rows), k, seed))
    return Frame.of_numbers(column.name for column in columns).stored("kmeans", len(fits)) | {
        "centers": [fit.centers.tolist() if fit else None for fit in fits],
        "sizes": [fit.sizes.tolist() if fit else None for fit in fits],
        "inertia": np.array([fit.inertia if fit else np.nan for fit in fits]),
        "n": x.n,
    }


def _describe(model: Stored) -> Description:
    if not model.has("centers"):
        return Description(
            "k-means", notes=["Nothing could be estimated. There are under k distinct rows, or a value is infinite."]
        )
    terms = Frame.load(model).terms
    centers = model.matrix("centers", None, len(terms))
    table: dict[str, Any] = {
        "cluster": list(map(str, range(len(centers)))),
        "rows": model.vector("sizes", len(centers)),
    }
    means = {f"mean of {term}": column for term, column in zip(terms, centers.T, strict=True)}
    return Description(f"k-means with {len(centers)} clusters", table | means, {"inertia": model.figure("inertia")})


@model_kind(kmeans, Gives.CLUSTER, recognised_by="centers", describe=_describe)
def _load(model: Stored, given: list[Column]) -> Scorer | None:
    """A cluster's score is minus the squared distance to its centre."""
    if not model.has("centers"):
        return None
    frame = Frame.load(model)
    if frame.level_ranges:
        raise model.wrong("predictors", "numbers, which have no levels")
    centers = model.matrix("centers", None, len(frame.terms))
    return additive_scorer(frame.inputs(given), -np.ones_like(centers), centers=centers, is_squared=True)
