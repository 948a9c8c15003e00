"""Principal components

The directions in which several numeric columns vary most.
"""

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    COLUMNS,
    DOUBLE,
    VARCHAR,
    Column,
    CoMoments,
    Fields,
    List,
    Products,
    Struct,
    aggregate,
    interruptible,
    lists_of,
)
from duckstat.declare.shapes import as_list, names_of
from duckstat.declare.vocabulary import NEW_COLUMNS
from duckstat.functions.unsupervised.spaces import STANDARDIZE
from duckstat.modelling import Fit, Frame, Scorer, Stored, applies_fit, linear_scorer
from duckstat.numerics.inference import ratio
from duckstat.numerics.matrices import root

VECTOR = List(DOUBLE)


@aggregate(
    COLUMNS, STANDARDIZE,
    state=CoMoments(COLUMNS),
    returns=Struct(
        Struct(eigenvalues=VECTOR, explained_ratio=VECTOR, components=List(VECTOR)),
        Struct(columns=List(VARCHAR), mean=VECTOR, scale=VECTOR),
        "n",
    ),
    counts_missing=True,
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
    sizes = np.full(sd.shape, np.nan)
    components = np.full(covariance.shape, np.nan)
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


@applies_fit(
    NEW_COLUMNS, Fit("fit", made_by="pca", fields=("components", "columns", "mean", "scale")),
    then=as_list,
    returns=VECTOR,
)  # fmt: skip
def pca_apply(fit: Stored, columns: list[Column]) -> Scorer | None:
    """A row's score on each component of a stored `pca`.

    Example:
        WITH t(a, b) AS (VALUES (1, 2), (2, 1), (3, 5), (6, 8))
        SELECT a, b, pca_apply(struct_pack(a, b), (SELECT pca(struct_pack(a, b)) FROM t)) FROM t
    """
    if not fit.has("components"):
        return None
    names = fit.names("columns")
    weights = fit.matrix("components", None, len(names)) / fit.vector("scale", len(names), ABOVE_ZERO)
    return linear_scorer(Frame.of_numbers(names), columns, weights, center=fit.vector("mean", len(names)))
