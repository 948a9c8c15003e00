"""Ridge regression

Ridge, lasso and elastic net have scikit-learn's objectives, and keep the same state as `ols`. The intercept is not
penalized, and predictors are not standardized: scale them first if their units differ.
"""

from duckstat.declare import PREDICTORS, Blocks, Column, Gives, aggregate, model_kind
from duckstat.functions.models.coefficients import RESPONSE, load_linear
from duckstat.functions.models.penalties import ALPHA, PENALIZED_MODEL, penalized_models, response_products
from duckstat.functions.models.term_products import TermState
from duckstat.numerics.least_squares import ridge_coefficients


@aggregate(RESPONSE, PREDICTORS, ALPHA, state=response_products, returns=PENALIZED_MODEL)
def ridge(state: TermState, predictors: list[Column], alpha: float) -> Blocks:
    """Minimises RSS + alpha·Σw².

    Example:
        SELECT ridge(y, struct_pack(a, b)).coefficients
        FROM (SELECT i AS a, i % 3 AS b, 2 * i + i % 2 AS y FROM range(12) t(i))
    """
    return penalized_models("ridge", state, predictors, lambda x: ridge_coefficients(x, alpha))


model_kind(ridge, Gives.NUMBER, recognised_by="coefficients")(load_linear)
