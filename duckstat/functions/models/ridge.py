"""Ridge regression

Ridge, lasso and elastic net have scikit-learn's objectives, and keep the same state as `ols`. The intercept is not
penalized, and predictors are taken in their own units. If those differ, pass `standardize := true`.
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
def ridge(state: TermState, predictors: Terms, alpha: float, standardize: bool) -> Blocks:
    """Minimises RSS + alpha·Σw².

    Example:
        SELECT ridge(y, struct_pack(a, b)).coefficients
        FROM (SELECT i AS a, i % 3 AS b, 2 * i + i % 2 AS y FROM range(12) t(i))
    """
    return penalized_models("ridge", state, predictors, Penalty(0, alpha, standardize, is_on_total=True))


linear_kind(ridge, lambda model: describe_regression(model, "Ridge regression"))(load_linear)
