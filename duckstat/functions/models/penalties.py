"""What ridge, lasso and elastic net share. The intercept is not penalized."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from duckstat.declare import NOT_NEGATIVE, Column, Constant, Fields, Flag, Products, Struct, WrongCall
from duckstat.declare.vocabulary import NAMED_WEIGHT
from duckstat.modelling import (
    ESTIMATES,
    FRAME,
    RESPONSE,
    TERM_MOMENTS,
    VERSION,
    Terms,
    coefficient_table,
    each_batch,
    notes_where,
    term_moments,
)
from duckstat.modelling.frame import FOR_PREDICT, WITH_FORMULA
from duckstat.modelling.kept_rows import NO_ROWS, NOT_FINITE
from duckstat.modelling.term_products import FramedProducts, TermState, framed_products, rows_with_weight, term_products
from duckstat.numerics.lasso import lasso_slopes
from duckstat.numerics.least_squares import ridge_coefficients

ALPHA = Constant("alpha", 1, domain=NOT_NEGATIVE, doc="The strength of the penalty.")
STANDARDIZE = Flag(
    "standardize",
    False,
    doc="Whether the penalty is on terms scaled to a standard deviation of 1. Estimates keep their units.",
)
PENALIZED_MODEL = Struct(
    Struct(coefficients=ESTIMATES), "n", FOR_PREDICT, VERSION, WITH_FORMULA, "n_missing", FRAME, TERM_MOMENTS
)


def penalized_state(predictors: Terms, weight: list[Column]) -> tuple[Any, ...]:
    row_count = rows_with_weight(NAMED_WEIGHT, weight) if weight else None
    return term_products(predictors, RESPONSE, weight=NAMED_WEIGHT), row_count


def require_intercept(predictors: Terms) -> None:
    if not predictors.formula.intercept:
        raise WrongCall("formula leaves out the intercept, but this model always has one. Drop the 0 or the - 1.")


@dataclass(frozen=True)
class Penalty:
    """The estimates minimise RSS / 2n + l1·Σ|w| + l2·Σw² / 2, where w is each slope.

    With `standardize`, w is the slope times its term's standard deviation, which divides by n.
    """

    l1: float
    l2: float
    standardize: bool
    is_on_total: bool = False  # whether l2 is weighed against RSS / 2 instead


def _coefficients(x: Products, penalty: Penalty) -> np.ndarray:
    covariance = x.covariance(ddof=0)
    variances = np.diagonal(covariance, axis1=1, axis2=2)[:, :-1]
    squared_scales = np.where((variances > 0) & penalty.standardize, variances, 1)
    if not penalty.l1:
        return ridge_coefficients(x, penalty.l2 * squared_scales * (1 if penalty.is_on_total else x.n[:, None]))
    is_finite = np.isfinite(covariance).all(axis=(1, 2))
    covariance[~is_finite] = 0
    gram = covariance[:, :-1, :-1].copy()
    terms = np.arange(gram.shape[1])
    gram[:, terms, terms] += penalty.l2 * squared_scales
    slopes = lasso_slopes(gram, covariance[:, -1, :-1], covariance[:, -1, -1], penalty.l1 * np.sqrt(squared_scales))
    intercepts = x.mean[:, -1] - np.sum(x.mean[:, :-1] * slopes, axis=1)
    return np.where(is_finite[:, None], np.column_stack([intercepts, slopes]), np.nan)


def penalized_models(state: TermState, n: np.ndarray | None, terms: Terms, penalty: Penalty) -> Fields:
    """`n` counts each group's rows, if they have weights."""

    def models(some: FramedProducts) -> Fields:
        x = some.products
        estimates = _coefficients(x, penalty)
        return {
            **some.frames.stored(),
            **term_moments(some.frames.coding, estimates, *some.moments_of_terms()),
            "coefficients": coefficient_table(some.frames, {"estimate": estimates}),
            "note": notes_where((x.n == 0, NO_ROWS), (np.isnan(estimates[:, 0]), NOT_FINITE)),
        }

    return each_batch(models, framed_products(state, terms)) | ({} if n is None else {"n": n})
