"""Lasso

A penalty that selects terms. The notes on [ridge regression](#ridge-regression) apply.
"""

import numpy as np

from duckstat.declare import Fields
from duckstat.declare.vocabulary import NAMED_WEIGHT
from duckstat.functions.models.penalties import (
    ALPHA,
    PENALIZED_MODEL,
    STANDARDIZE,
    Penalty,
    penalized_models,
    penalized_state,
    require_intercept,
)
from duckstat.modelling import FORMULA, MISSING, PREDICTORS, RESPONSE, PredictsMean, Terms, model
from duckstat.modelling.term_products import TermState


class Lasso(PredictsMean):
    title = "Lasso"


@model(
    RESPONSE, PREDICTORS, ALPHA, STANDARDIZE, FORMULA, NAMED_WEIGHT, MISSING,
    kind=Lasso,
    state=penalized_state,
    returns=PENALIZED_MODEL,
    check=require_intercept,
)  # fmt: skip
def lasso(state: TermState, n: np.ndarray | None, predictors: Terms, alpha: float, standardize: bool) -> Fields:
    """Minimises RSS / 2n + alpha·Σ|w|, which sets weak coefficients to exactly 0.

    Example:
        SELECT lasso(y, struct_pack(a, b)).coefficients
        FROM (SELECT i AS a, i % 3 AS b, 2 * i + i % 2 AS y FROM range(12) t(i))
    """
    return penalized_models(state, n, predictors, Penalty(alpha, 0, standardize))
