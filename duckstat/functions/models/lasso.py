"""Lasso

A penalty that selects terms. The notes on [ridge regression](#ridge-regression) apply.
"""

from duckstat.declare import Blocks, aggregate
from duckstat.functions.models.coefficients import RESPONSE, linear_kind, load_linear
from duckstat.functions.models.describing import describe_regression
from duckstat.functions.models.penalties import (
    ALPHA,
    PENALIZED_MODEL,
    STANDARDIZE,
    Penalty,
    penalized_models,
    require_intercept,
    response_products,
)
from duckstat.functions.models.term_products import TermState
from duckstat.modelling import FORMULA, PREDICTORS, Terms


@aggregate(
    RESPONSE, PREDICTORS, ALPHA, STANDARDIZE, FORMULA,
    state=response_products,
    returns=PENALIZED_MODEL,
    check=require_intercept,
    counts_missing=True,
)  # fmt: skip
def lasso(state: TermState, predictors: Terms, alpha: float, standardize: bool) -> Blocks:
    """Minimises RSS / 2n + alpha·Σ|w|, which sets weak coefficients to exactly 0.

    Example:
        SELECT lasso(y, struct_pack(a, b)).coefficients
        FROM (SELECT i AS a, i % 3 AS b, 2 * i + i % 2 AS y FROM range(12) t(i))
    """
    return penalized_models("lasso", state, predictors, Penalty(alpha, 0, standardize))


linear_kind(lasso, lambda model: describe_regression(model, "Lasso"))(load_linear)
