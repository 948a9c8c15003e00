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
    interruptible,
    lists_of,
)
from duckstat.declare.shapes import as_list, names_of
from duckstat.declare.vocabulary import NEW_COLUMNS
from duckstat.functions.unsupervised.spaces import STANDARDIZE
from duckstat.modelling import (
    Description,
    Fit,
    Frame,
    Kind,
    Scorer,
    Stored,
    applies_fit,
    linear_scorer,
    model,
    notes_where,
)
from duckstat.modelling.kept_rows import NOT_FINITE
from duckstat.modelling.kinds import version_of
from duckstat.numerics.inference import ratio
from duckstat.numerics.matrices import root

VECTOR = List(DOUBLE)
_MOST_SHOWN = 6  # components in a summary


class Pca(Kind):
    title = "Principal components"
    reads = ("components",)
    applied_by = "pca_apply(columns, fit)"

    @property
    def is_fitted(self) -> bool:
        return self.stored.has("components")

    def describe(self) -> Description:
        names = self.stored.names("columns")
        components = self.stored.matrix("components", None, len(names))
        shares = self.stored.vector("explained_ratio", len(components))
        columns = np.column_stack([components, shares, np.cumsum(shares)])[:_MOST_SHOWN]
        table = {"column": [*names, "share of variance", "cumulative share"]}
        for number, values in enumerate(columns, 1):
            table[f"component {number}"] = [f"{round(value, 3) + 0.0:.3f}" for value in values]
        notes = [f"The table has the first {_MOST_SHOWN} components."] if len(components) > _MOST_SHOWN else []
        if (self.stored.vector("scale", len(names)) != 1).any():
            notes.append("The columns were standardized.")
        return Description(self.title, table, notes=notes)


@model(
    COLUMNS, STANDARDIZE,
    kind=Pca,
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
        "note": notes_where(
            (x.n < 2, "It takes two rows that have a value in every column."),
            (~np.isfinite(covariance).all(axis=(1, 2)), NOT_FINITE),
            (~defined, "No column varies."),
        ),
    }


@applies_fit(
    NEW_COLUMNS, Fit("fit", made_by="pca", fields=("components", "columns", "mean", "scale"), optional=("version",)),
    then=as_list,
    returns=VECTOR,
)  # fmt: skip
def pca_apply(fit: Stored, columns: list[Column]) -> Scorer | None:
    """A row's score on each component of a stored `pca`.

    Example:
        WITH t(a, b) AS (VALUES (1, 2), (2, 1), (3, 5), (6, 8))
        SELECT a, b, pca_apply(struct_pack(a, b), (SELECT pca(struct_pack(a, b)) FROM t)) FROM t
    """
    version_of(fit)
    if not fit.has("components"):
        return None
    names = fit.names("columns")
    weights = fit.matrix("components", None, len(names)) / fit.vector("scale", len(names), ABOVE_ZERO)
    return linear_scorer(Frame.of_numbers(names), columns, weights, center=fit.vector("mean", len(names)))
