"""Lasso

A penalty that selects terms. The notes on [ridge regression](#ridge-regression) apply.
"""

from duckstat.declare import PREDICTORS, Blocks, Column, Gives, aggregate, model_kind
from duckstat.functions.models.coefficients import RESPONSE, load_linear
from duckstat.functions.models.penalties import (
    ALPHA,
    PENALIZED_MODEL,
    elastic_net_coefficients,
    penalized_models,
    response_products,
)
from duckstat.functions.models.term_products import TermState


@aggregate(RESPONSE, PREDICTORS, ALPHA, state=response_products, returns=PENALIZED_MODEL)
def lasso(state: TermState, predictors: list[Column], alpha: float) -> Blocks:
    """Minimises RSS / 2n + alpha·Σ|w|, which sets weak coefficients to exactly 0.

    Example:
        SELECT lasso(y, struct_pack(a, b)).coefficients
        FROM (SELECT i AS a, i % 3 AS b, 2 * i + i % 2 AS y FROM range(12) t(i))
    """
    return penalized_models("lasso", state, predictors, lambda x: elastic_net_coefficients(x, alpha, 0))


model_kind(lasso, Gives.NUMBER, recognised_by="coefficients")(load_linear)
