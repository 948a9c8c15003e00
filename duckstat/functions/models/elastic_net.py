"""Elastic net

The penalties of lasso and ridge together. The notes on [ridge regression](#ridge-regression) apply.
"""

from duckstat.declare import PROBABILITY, Blocks, Constant, aggregate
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

L1_RATIO = Constant("l1_ratio", 0.5, domain=PROBABILITY, doc="The lasso's share of the penalty.")


@aggregate(
    RESPONSE, PREDICTORS, ALPHA, L1_RATIO, STANDARDIZE, FORMULA,
    state=response_products,
    returns=PENALIZED_MODEL,
    check=require_intercept,
    counts_missing=True,
)  # fmt: skip
def elastic_net(state: TermState, predictors: Terms, alpha: float, l1_ratio: float, standardize: bool) -> Blocks:
    """Minimises RSS / 2n + alpha·(l1_ratio·Σ|w| + (1 - l1_ratio)·Σw² / 2).

    Example:
        SELECT elastic_net(y, struct_pack(a, b), 0.1).coefficients
        FROM (SELECT i AS a, i % 3 AS b, 2 * i + i % 2 AS y FROM range(12) t(i))
    """
    return penalized_models(
        "elastic_net", state, predictors, Penalty(alpha * l1_ratio, alpha * (1 - l1_ratio), standardize)
    )


linear_kind(elastic_net, lambda model: describe_regression(model, "Elastic net"))(load_linear)
