"""Collinearity

How far each term of a regression is explained by the others.
"""

from bisect import bisect_right

import numpy as np

from duckstat.declare import VARCHAR, Blocks, Fields, Products, Struct, Table, aggregate, equal_lists
from duckstat.functions.models.penalties import require_intercept
from duckstat.modelling import FORMULA, PREDICTORS, Terms, each_batch
from duckstat.modelling.coding import Coding
from duckstat.modelling.term_products import FramedProducts, TermState, framed_products, term_products
from duckstat.numerics.inference import if_positive
from duckstat.numerics.least_squares import without_outcome

VIF_TABLE = Table("term estimate", Struct(predictor=VARCHAR), "gvif df")


def _inflation(x: Products, coding: Coding) -> tuple[np.ndarray, np.ndarray]:
    """For each group, the terms' correlations and their inverse, whose diagonal is infinite for collinear ones."""
    fit = without_outcome(x, coding.rounding)
    squares = if_positive(np.diagonal(x.scatter, axis1=1, axis2=2))
    scale = np.sqrt(squares[:, :, None]) * np.sqrt(squares[:, None, :])
    inverse = fit.inverse[:, 1:, 1:] * scale
    # Item (i, j) says whether the collinear term i depends on term j by more than rounding.
    depends_on = fit.aliases[:, 1:, 1:] ** 2 * squares[:, None, :] > 1e-14 * squares[:, :, None]
    groups, terms = np.nonzero(depends_on.any(axis=1) | depends_on.any(axis=2))
    inverse[groups, terms, terms] = np.inf
    return x.scatter / scale, inverse


def _generalized(correlation: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """From each group's blocks of one predictor's terms (Fox and Monette, 1992)."""
    is_collinear = np.isinf(np.diagonal(inverse, axis1=1, axis2=2)).any(axis=1)
    return np.where(is_collinear, np.inf, np.exp(np.linalg.slogdet(correlation)[1] + np.linalg.slogdet(inverse)[1]))


def _table(some: FramedProducts) -> Fields:
    coding = some.frames.coding
    has_rows = some.products.n > 0
    correlation, inverse = _inflation(some.products[has_rows], coding)
    gvif, df = np.empty((2, len(inverse), coding.size))
    for number in set(coding.formula_term):
        own = slice(coding.formula_term.index(number), bisect_right(coding.formula_term, number))
        gvif[:, own] = _generalized(correlation[:, own, own], inverse[:, own, own])[:, None]
        df[:, own] = own.stop - own.start
    formula = coding.layout.formula
    columns = {
        "term": some.frames.term_names(has_rows[:, None] & (np.arange(1 + coding.size) > 0)),
        "estimate": np.diagonal(inverse, axis1=1, axis2=2).ravel(),
        "predictor": [formula.name_of(formula.terms[number]) for number in coding.formula_term] * len(inverse),
        "gvif": gvif.ravel(),
        "df": df.ravel(),
    }
    return {"table": equal_lists(coding.size, has_rows, columns)}


@aggregate(
    PREDICTORS, FORMULA, state=lambda predictors: term_products(predictors), returns=VIF_TABLE, check=require_intercept
)
def vif(state: TermState, predictors: Terms) -> Blocks:
    """Each term's variance inflation factor, 1 / (1 - R²) on the others. It is infinite for collinear terms.

    `gvif` is the generalized factor of the term's whole `predictor`, which has `df` terms, as in R's `car::vif`. It
    does not depend on the reference level. To compare predictors with different `df`, take `gvif ^ (1 / df)`.

    Example:
        SELECT vif(struct_pack(a, b, c)) FROM (SELECT i AS a, i + i % 3 AS b, i % 4 AS c FROM range(12) t(i))
    """
    return each_batch(_table, framed_products(state, predictors))["table"]
