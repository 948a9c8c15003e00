"""What ridge, lasso and elastic net share. The intercept is not penalized."""

from dataclasses import dataclass

import numpy as np

from duckstat.declare import (
    NOT_NEGATIVE,
    Accumulator,
    Blocks,
    Constant,
    Fields,
    Flag,
    Products,
    Struct,
    WrongCall,
    interruptible,
)
from duckstat.functions.models.coefficients import ESTIMATES, RESPONSE, coefficient_table, term_names
from duckstat.functions.models.term_products import FramedProducts, TermState, framed_products, term_products
from duckstat.modelling import Terms
from duckstat.modelling.frame import FOR_PREDICT, VERSION, WITH_FORMULA
from duckstat.numerics.least_squares import ridge_coefficients
from duckstat.numerics.libraries import scipy
from duckstat.numerics.matrices import root

ALPHA = Constant("alpha", 1, domain=NOT_NEGATIVE, doc="The strength of the penalty.")
STANDARDIZE = Flag(
    "standardize",
    False,
    doc="Whether the penalty is on terms scaled to a standard deviation of 1. Estimates keep their units.",
)
PENALIZED_MODEL = Struct(Struct(coefficients=ESTIMATES), "n", FOR_PREDICT, VERSION, WITH_FORMULA)


def response_products(predictors: Terms) -> list[Accumulator]:
    return term_products(predictors, RESPONSE)


def require_intercept(predictors: Terms) -> None:
    if not predictors.formula.intercept:
        raise WrongCall("formula leaves out the intercept, but this model always has one. Drop the 0 or the - 1.")


def _lasso_slopes(gram: np.ndarray, xy: np.ndarray, yy: float, l1: np.ndarray) -> np.ndarray:
    """The w that minimises w'Gw / 2 - xy'w + l1·|w|.

    The fitted vector Rw, where R'R = G, is the shortest one whose residual has no correlation above l1 with any
    column. That is a least-distance problem, which non-negative least squares solves exactly (Lawson and Hanson).
    """
    if not yy or not len(xy):
        return np.zeros(len(xy))
    sd = np.sqrt(np.diagonal(gram))
    unit = np.where(sd > 0, np.sqrt(yy) / sd, 0)  # of a slope, once x and y have length 1
    factor = root(gram) * unit / np.sqrt(yy)
    bounds = np.r_[(xy - l1) * unit, (-xy - l1) * unit] / yy
    system = np.vstack([np.hstack([factor, -factor]), np.maximum(bounds, -3)])  # a bound below -1 never binds
    multipliers = scipy.optimize.nnls(system, np.eye(len(system))[-1], maxiter=100 * len(bounds))[0]
    up, down = np.split(multipliers / (1 - system[-1] @ multipliers), 2)
    return (up - down) * unit


@dataclass(frozen=True)
class Penalty:
    """The estimates minimise RSS / 2n + l1·Σ|w| + l2·Σw² / 2, where w is each slope.

    With `standardize`, w is the slope times its term's standard deviation, which divides by n.
    """

    l1: float
    l2: float
    standardize: bool
    is_on_total: bool = False  # whether l2 is weighed against RSS / 2 instead


def _coefficients(x: Products, penalty: Penalty) -> np.ndarray:
    covariance = x.covariance(ddof=0)
    variances = np.diagonal(covariance, axis1=1, axis2=2)[:, :-1]
    squared_scales = np.where((variances > 0) & penalty.standardize, variances, 1)
    if not penalty.l1:
        return ridge_coefficients(x, penalty.l2 * squared_scales * (1 if penalty.is_on_total else x.n[:, None]))
    estimates = np.full((len(x.n), x.origin.shape[1]), np.nan)
    for group in interruptible(np.flatnonzero(np.isfinite(covariance).all(axis=(1, 2)))):
        matrix = covariance[group]
        mean = x.mean[group]
        own = squared_scales[group]
        gram = matrix[:-1, :-1] + np.diag(penalty.l2 * own)
        slopes = _lasso_slopes(gram, matrix[-1, :-1], matrix[-1, -1], penalty.l1 * np.sqrt(own))
        estimates[group] = np.r_[mean[-1] - mean[:-1] @ slopes, slopes]
    return estimates


def penalized_models(kind: str, state: TermState, terms: Terms, penalty: Penalty) -> Blocks:
    def models(some: FramedProducts) -> Fields:
        table = coefficient_table(term_names(some.frame), {"estimate": _coefficients(some.products, penalty)})
        return some.frame.stored(kind, len(some)) | {"coefficients": table, "n": some.products.n}

    return Blocks([(len(some), models(some)) for some in framed_products(state, terms)])
