"""Collinearity

How far each term of a regression is explained by the others.
"""

import numpy as np

from duckstat.declare import PREDICTORS, Blocks, Column, Lists, Products, aggregate, equal_lists
from duckstat.functions.models.coefficients import ESTIMATES
from duckstat.functions.models.term_products import FramedProducts, TermState, framed_products, term_products
from duckstat.numerics.inference import if_positive
from duckstat.numerics.least_squares import least_squares


def _inflation_factors(x: Products) -> np.ndarray:
    """A row for each group. They are the diagonal of the inverse correlation matrix."""
    with_any_outcome = Products(np.pad(x.origin, [(0, 0), (0, 1)]), np.pad(x.sums, [(0, 0), (0, 1), (0, 1), (0, 0)]))
    fit, squares = least_squares(with_any_outcome), if_positive(np.diagonal(x.scatter, axis1=1, axis2=2))
    explains = fit.aliases[:, 1:, 1:] ** 2 * squares[:, None, :] > 1e-14 * squares[:, :, None]
    is_collinear = explains.any(axis=1) | explains.any(axis=2)
    return np.where(is_collinear, np.inf, squares * np.diagonal(fit.inverse, axis1=1, axis2=2)[:, 1:])


def _table(groups: FramedProducts) -> Lists:
    terms, has_rows = groups.frame.terms, groups.products.n > 0
    factors = _inflation_factors(groups.products)[has_rows]
    return equal_lists(len(terms), has_rows, {"term": terms * len(factors), "estimate": factors.ravel()})


@aggregate(PREDICTORS, state=lambda predictors: term_products(predictors), returns=ESTIMATES)
def vif(state: TermState, predictors: list[Column]) -> Blocks:
    """Each term's variance inflation factor, 1 / (1 - R²) on the others. It is infinite for collinear terms.

    Example:
        SELECT vif(struct_pack(a, b, c)) FROM (SELECT i AS a, i + i % 3 AS b, i % 4 AS c FROM range(12) t(i))
    """
    return Blocks([(len(groups), _table(groups)) for groups in framed_products(state, predictors)])
