"""Outliers

Find extreme values, or pull them in.
"""

import numpy as np

from duckstat.accumulators.repeated import repeated
from duckstat.declare import (
    BOOLEAN,
    COLUMNS,
    DOUBLE,
    NOT_NEGATIVE,
    QUANTILE_METHOD,
    VARCHAR,
    Choice,
    Column,
    CoMoments,
    Constant,
    Fields,
    List,
    Needs,
    Ordered,
    Products,
    Sortable,
    Struct,
    X,
    aggregate,
    lists_of,
    rowwise,
    transform,
)
from duckstat.declare.fits import NumberFields
from duckstat.declare.matching import covariance_of
from duckstat.declare.shapes import names_of
from duckstat.declare.vocabulary import FREQUENCY, LOWER, NEW_COLUMNS, UPPER, tail_shares
from duckstat.modelling import Fit, Frame, Scorer, Stored, additive_scorer, applies_fit
from duckstat.modelling.scores import norm_of
from duckstat.numerics.matrices import inverse_root
from duckstat.numerics.quantiles import METHODS, fences, quantiles_of, tail_counts

K = Constant("k", 1.5, domain=NOT_NEGATIVE, doc="How many IQRs the fences lie beyond the quartiles.")
QUARTILE_METHOD = QUANTILE_METHOD.but(
    among=(*METHODS, "tukey"), doc="A quantile method, named as in NumPy, or `'tukey'` for hinges."
)
WINSOR_METHOD = Choice(
    "method", "observed", among=("observed", *METHODS), doc="`'observed'`, or a quantile method to clip at."
)


@aggregate(X, K, QUARTILE_METHOD, FREQUENCY, state=Sortable(X, FREQUENCY), returns=Struct("lower upper q1 q3 iqr"))
def iqr_fence(x: Ordered, k: float, method: str) -> Fields:
    """Tukey's fences, q1 - k·iqr and q3 + k·iqr. Values strictly outside them are outliers.

    Example:
        SELECT iqr_fence(x, method := 'tukey')
        FROM unnest([0, 21, 21, 31, 41, 51, 61, 71, 81, 91, 91, 200]) t(x)
    """
    q1, q3 = quantiles_of(repeated(x), [0.25, 0.75], method)
    lower, upper = fences(q1, q3, k)
    return {"lower": lower, "upper": upper, "q1": q1, "q3": q3, "iqr": q3 - q1}


@rowwise(X, NumberFields("fence", fields=("lower", "upper"), made_by="iqr_fence", ordered=True), returns=BOOLEAN)
def iqr_outlier_apply(x: float, lower: float, upper: float) -> float:
    """Whether x lies strictly outside a stored `iqr_fence`.

    Example:
        SELECT iqr_outlier_apply(12, {lower: 1, upper: 9})
    """
    if lower <= x <= upper:
        return 0.0
    return 1.0 if x < lower or x > upper else np.nan


@aggregate(
    X, LOWER, UPPER, WINSOR_METHOD, FREQUENCY,
    state=Sortable(X, FREQUENCY),
    returns=Struct("lower upper"),
    check=tail_shares,
)  # fmt: skip
def winsor_fit(values: Ordered, lower: float, upper: float | None, method: str) -> Fields:
    """The bounds that `winsor_apply` clips to.

    With `'observed'`, they are the nearest values left once the floor(n·lower) smallest and the
    floor(n·(1 - upper)) largest are set aside.

    Example:
        SELECT winsor_fit(x, 0.1, 0.9) FROM range(1, 11) t(x)
    """
    x = repeated(values)
    lower, upper = tail_shares(lower, upper)
    if method == "observed":
        below, above = tail_counts(x.n, lower, upper)
        low, high = x.order_statistics(np.column_stack([below, x.n - 1 - above])).T
    else:
        low, high = quantiles_of(x, [lower, upper], method)
    return {"lower": low, "upper": high}


@rowwise(X, NumberFields("fit", fields=("lower", "upper"), made_by="winsor_fit", ordered=True))
def winsor_apply(x: float, lower: float, upper: float) -> float:
    """Clips x to the bounds of a stored `winsor_fit`.

    Example:
        SELECT winsor_apply(12, {lower: 1, upper: 9})
    """
    clipped = lower if x < lower else upper if x > upper else x
    return clipped if lower <= upper else np.nan


@aggregate(
    COLUMNS,
    state=CoMoments(COLUMNS),
    returns=Struct(columns=List(VARCHAR), mean=List(DOUBLE), covariance=List(List(DOUBLE))),
)
def mahalanobis_fit(x: Products, columns: list[Column]) -> Fields:
    """The means and sample covariance matrix that `mahalanobis_apply` measures by.

    Example:
        SELECT mahalanobis_fit(struct_pack(a, b)) FROM (VALUES (1, 2), (2, 1), (3, 5), (6, 8)) t(a, b)
    """
    return {"columns": names_of(columns, len(x.n)), "mean": lists_of(x.mean), "covariance": lists_of(x.covariance())}


@applies_fit(
    NEW_COLUMNS, Fit("fit", made_by="mahalanobis_fit", fields=("columns", "mean", "covariance"), takes_handle=True),
    returns=DOUBLE,
)  # fmt: skip
def mahalanobis_apply(fit: Stored, columns: list[Column]) -> Scorer | None:
    """A row's distance from the centre of a stored `mahalanobis_fit`. NULL if the covariance is singular.

    Example:
        SELECT mahalanobis_apply({a: 3, b: 4}, {columns: ['a', 'b'], mean: [0, 0], covariance: [[1, 0], [0, 1]]})
    """
    names = fit.names("columns")
    inputs = Frame.of_numbers(names).inputs(columns)
    covariance = covariance_of(fit, len(names)) if fit.has("covariance") else None
    if covariance is None or (whiten := inverse_root(covariance)) is None:
        return None
    return norm_of(additive_scorer(inputs, whiten, centers=fit.vector("mean", len(names))))


@transform(winsor_fit, "winsor_apply")
def winsor() -> None:
    """Winsorizes x: replaces the values in each tail with the bound that `winsor_fit` finds.

    Example:
        SELECT x, winsor(x, 0.2, 0.8) OVER () FROM (VALUES (-30), (4), (5), (6), (40)) t(x)
    """


@transform(iqr_fence, "iqr_outlier_apply", Needs.THE_SAME)
def iqr_outlier() -> None:
    """Whether x lies strictly outside the fences of `iqr_fence`.

    Example:
        SELECT x, iqr_outlier(x) OVER () FROM (VALUES (3), (4), (5), (6), (40)) t(x)
    """


@transform(mahalanobis_fit, "mahalanobis_apply", large=True)
def mahalanobis() -> None:
    """A row's distance from the centre under the sample covariance. It finds rows that are odd only in combination.

    Example:
        SELECT a, b, mahalanobis(struct_pack(a, b)) OVER ()
        FROM (VALUES (1, 1), (2, 2), (3, 3), (4, 4), (1, 4)) t(a, b)
    """
