"""Ridge regression

Ridge, lasso and elastic net have scikit-learn's objectives, and keep the same state as `ols`. The intercept is not
penalized, and predictors are taken in their own units. If those differ, pass `standardize := true`.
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


class Ridge(PredictsMean):
    title = "Ridge regression"


@model(
    RESPONSE, PREDICTORS, ALPHA, STANDARDIZE, FORMULA, NAMED_WEIGHT, MISSING,
    kind=Ridge,
    state=penalized_state,
    returns=PENALIZED_MODEL,
    check=require_intercept,
)  # fmt: skip
def ridge(state: TermState, n: np.ndarray | None, predictors: Terms, alpha: float, standardize: bool) -> Fields:
    """Minimises RSS + alpha·Σw².

    Example:
        SELECT ridge(y, struct_pack(a, b)).coefficients
        FROM (SELECT i AS a, i % 3 AS b, 2 * i + i % 2 AS y FROM range(12) t(i))
    """
    return penalized_models(state, n, predictors, Penalty(0, alpha, standardize, is_on_total=True))
