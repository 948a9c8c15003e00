"""Elastic net

The penalties of lasso and ridge together. The notes on [ridge regression](#ridge-regression) apply.
"""

import numpy as np

from duckstat.declare import PROBABILITY, Constant, Fields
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

L1_RATIO = Constant("l1_ratio", 0.5, domain=PROBABILITY, doc="The lasso's share of the penalty.")


class ElasticNet(PredictsMean):
    title = "Elastic net"


@model(
    RESPONSE, PREDICTORS, ALPHA, L1_RATIO, STANDARDIZE, FORMULA, NAMED_WEIGHT, MISSING,
    kind=ElasticNet,
    state=penalized_state,
    returns=PENALIZED_MODEL,
    check=require_intercept,
)  # fmt: skip
def elastic_net(
    state: TermState, n: np.ndarray | None, predictors: Terms, alpha: float, l1_ratio: float, standardize: bool
) -> Fields:
    """Minimises RSS / 2n + alpha·(l1_ratio·Σ|w| + (1 - l1_ratio)·Σw² / 2).

    Example:
        SELECT elastic_net(y, struct_pack(a, b), 0.1).coefficients
        FROM (SELECT i AS a, i % 3 AS b, 2 * i + i % 2 AS y FROM range(12) t(i))
    """
    return penalized_models(state, n, predictors, Penalty(alpha * l1_ratio, alpha * (1 - l1_ratio), standardize))
