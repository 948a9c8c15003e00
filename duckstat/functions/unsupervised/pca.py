"""Components and clusters

Find structure in several numeric columns.
"""

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    BIGINT,
    COLUMNS,
    DOUBLE,
    FOR_PREDICT,
    FORMAT_VERSION,
    NEW_COLUMNS,
    SEED,
    VARCHAR,
    VERSION,
    Column,
    CoMoments,
    Constant,
    Fit,
    Fits,
    Flag,
    List,
    Lists,
    Samples,
    Stored,
    Struct,
    Values,
    aggregate,
    applies_fit,
    column_numbers,
    interruptible,
    lists_of,
    names_of,
    outputs_of,
    weighted_sums,
    whole_numbers,
)
from duckstat.functions.unsupervised.lloyd import k_means
from duckstat.numerics.inference import Fields, ratio
from duckstat.numerics.matrices import root
from duckstat.numerics.products import Products

STANDARDIZE = Flag("standardize", False, doc="Whether to scale each column to a standard deviation of 1 first.")
K = Constant("k", domain=whole_numbers(1, 1000), doc="How many clusters.")
VECTOR = List(DOUBLE)


@aggregate(
    COLUMNS, STANDARDIZE,
    state=CoMoments(COLUMNS),
    returns=Struct(
        Struct(eigenvalues=VECTOR, explained_ratio=VECTOR, components=List(VECTOR)),
        Struct(columns=List(VARCHAR), mean=VECTOR, scale=VECTOR),
        "n",
    ),
)  # fmt: skip
def pca(x: Products, columns: list[Column], standardize: bool) -> Fields:
    """Principal components of the sample covariance, from the largest. Memory does not grow with rows.

    `components` has a row for each component and an item for each column. A component's largest item is positive.
    A constant column keeps a scale of 1, and gets a last component to itself.

    Example:
        SELECT pca(struct_pack(a, b)) FROM (VALUES (1, 2), (2, 1), (3, 5), (6, 8)) t(a, b)
    """
    covariance = x.covariance()
    sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    scale = np.where(sd == 0, 1, sd) if standardize else np.where(np.isnan(sd), np.nan, 1)
    covariance = covariance / scale[:, None, :] / scale[:, :, None]
    defined = np.isfinite(covariance).all(axis=(1, 2)) & (sd > 0).any(axis=1)
    sizes, components = np.full(sd.shape, np.nan), np.full(covariance.shape, np.nan)
    for some in interruptible(np.array_split(np.flatnonzero(defined), 1 + defined.sum() * len(columns) ** 3 // 10**7)):
        _, sizes[some], components[some] = np.linalg.svd(root(covariance[some]))  # keeps small ones' digits
    leading = np.argmax(np.abs(components) >= np.abs(components).max(axis=2, keepdims=True) - 1e-9, axis=2)
    components *= np.sign(np.take_along_axis(components, leading[..., None], axis=2))
    return {
        "eigenvalues": lists_of(sizes**2),
        "explained_ratio": lists_of(ratio(sizes**2, np.sum(sizes**2, axis=1, keepdims=True))),
        "components": lists_of(components + 0.0),
        "columns": names_of(columns, len(x.n)),
        "mean": lists_of(x.mean),
        "scale": lists_of(scale),
        "n": x.n,
    }


def _scores(columns: np.ndarray, fits: Fits) -> Lists:
    scores, filled = outputs_of(fits, columns)
    filled &= ~np.isnan(scores[0])
    return Lists(filled.sum(axis=0), scores.T[filled.T])


@applies_fit(
    NEW_COLUMNS, Fit("fit", made_by="pca", fields=("components", "columns", "mean", "scale")),
    then=_scores,
    returns=VECTOR,
)  # fmt: skip
def pca_apply(fit: Stored, columns: list[Column]) -> np.ndarray | None:
    """A row's score on each component of a stored `pca`.

    Example:
        WITH t(a, b) AS (VALUES (1, 2), (2, 1), (3, 5), (6, 8))
        SELECT a, b, pca_apply(struct_pack(a, b), (SELECT pca(struct_pack(a, b)) FROM t)) FROM t
    """
    if not fit.has("components"):
        return None
    names = fit.names("columns")
    weights = fit.matrix("components", None, len(names)) / fit.vector("scale", len(names), ABOVE_ZERO)
    return weighted_sums(column_numbers(names, columns), weights, fit.vector("mean", len(names)))


@aggregate(
    COLUMNS, K, SEED,
    state=Values(COLUMNS),
    returns=Struct(Struct(centers=List(VECTOR), sizes=List(BIGINT)), "inertia n", FOR_PREDICT, VERSION),
)  # fmt: skip
def kmeans(x: Samples, columns: list[Column], k: int, seed: int) -> list[Fields]:
    """k-means clustering: the best of ten k-means++ starts. `predict` gives the cluster, from 0.

    Clusters are numbered in the order of their centres, and `inertia` is the sum of squared distances to them. One
    seed gives one answer, whatever the order of the rows. With fewer than k distinct rows, the centres are NULL.

    Example:
        SELECT kmeans(struct_pack(a, b), 2) FROM (VALUES (1, 1), (2, 1), (8, 9), (9, 7), (10, 8)) t(a, b)
    """
    about = {"kind": "kmeans", "predictors": [{"name": column.name} for column in columns], "version": FORMAT_VERSION}
    return x.map(lambda rows: k_means(np.atleast_2d(rows), k, seed) | about | {"n": rows.shape[-1]})
