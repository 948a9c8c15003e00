"""Elastic net

The penalties of lasso and ridge together. The notes on [ridge regression](#ridge-regression) apply.
"""

from duckstat.declare import PREDICTORS, PROBABILITY, Blocks, Column, Constant, Gives, aggregate, model_kind
from duckstat.functions.models.coefficients import RESPONSE, load_linear
from duckstat.functions.models.penalties import (
    ALPHA,
    PENALIZED_MODEL,
    elastic_net_coefficients,
    penalized_models,
    response_products,
)
from duckstat.functions.models.term_products import TermState

L1_RATIO = Constant("l1_ratio", 0.5, domain=PROBABILITY, doc="The lasso's share of the penalty.")


@aggregate(RESPONSE, PREDICTORS, ALPHA, L1_RATIO, state=response_products, returns=PENALIZED_MODEL)
def elastic_net(state: TermState, predictors: list[Column], alpha: float, l1_ratio: float) -> Blocks:
    """Minimises RSS / 2n + alpha·(l1_ratio·Σ|w| + (1 - l1_ratio)·Σw² / 2).

    Example:
        SELECT elastic_net(y, struct_pack(a, b), 0.1).coefficients
        FROM (SELECT i AS a, i % 3 AS b, 2 * i + i % 2 AS y FROM range(12) t(i))
    """
    return penalized_models(
        "elastic_net",
        state,
        predictors,
        lambda x: elastic_net_coefficients(x, alpha * l1_ratio, alpha * (1 - l1_ratio)),
    )


model_kind(elastic_net, Gives.NUMBER, recognised_by="coefficients")(load_linear)
