"""What ridge, lasso and elastic net share. The intercept is not penalized."""

from collections.abc import Callable

import numpy as np
import scipy

from duckstat.declare import (
    FOR_PREDICT,
    NOT_NEGATIVE,
    VERSION,
    Accumulator,
    Blocks,
    Column,
    Constant,
    Fields,
    Products,
    Struct,
    interruptible,
)
from duckstat.functions.models.coefficients import ESTIMATES, RESPONSE, coefficient_table
from duckstat.functions.models.term_products import FramedProducts, TermState, framed_products, term_products
from duckstat.numerics.least_squares import ridge_coefficients
from duckstat.numerics.matrices import root

ALPHA = Constant("alpha", 1, domain=NOT_NEGATIVE, doc="The strength of the penalty.")
PENALIZED_MODEL = Struct(Struct(coefficients=ESTIMATES), "n", FOR_PREDICT, VERSION)


def response_products(predictors: list[Column]) -> tuple[Accumulator, ...]:
    return term_products(predictors, RESPONSE)


def penalized_models(
    kind: str, state: TermState, predictors: list[Column], fit: Callable[[Products], np.ndarray]
) -> Blocks:
    """`fit` gives a row of estimates for each group, with the intercept first."""

    def models(some: FramedProducts) -> Fields:
        table = coefficient_table(some.frame, {"estimate": fit(some.products)})
        return some.frame.stored(kind, len(some)) | {"coefficients": table, "n": some.products.n}

    return Blocks([(len(some), models(some)) for some in framed_products(state, predictors)])


def _lasso_slopes(gram: np.ndarray, xy: np.ndarray, yy: float, l1: float) -> np.ndarray:
    """The w that minimises w'Gw / 2 - xy'w + l1·|w|.

    The fitted vector Rw, where R'R = G, is the shortest one whose residual has no correlation above l1 with any
    column. That is a least-distance problem, which non-negative least squares solves exactly (Lawson and Hanson).
    """
    if not yy or not len(xy):
        return np.zeros(len(xy))
    sd = np.sqrt(np.diagonal(gram))
    unit = np.where(sd > 0, np.sqrt(yy) / sd, 0)  # of a slope, once x and y have length 1
    factor, bounds = root(gram) * unit / np.sqrt(yy), np.r_[(xy - l1) * unit, (-xy - l1) * unit] / yy
    system = np.vstack([np.hstack([factor, -factor]), np.maximum(bounds, -3)])  # a bound below -1 never binds
    multipliers = scipy.optimize.nnls(system, np.eye(len(system))[-1], maxiter=100 * len(bounds))[0]
    up, down = np.split(multipliers / (1 - system[-1] @ multipliers), 2)
    return (up - down) * unit


def elastic_net_coefficients(x: Products, l1: float, l2: float) -> np.ndarray:
    """Those that minimise RSS / 2n + l1·Σ|w| + l2·Σw² / 2."""
    if not l1:
        return ridge_coefficients(x, l2 * x.n)
    estimates, covariance = np.full((len(x.n), x.origin.shape[1]), np.nan), x.covariance(ddof=0)
    for group in interruptible(np.flatnonzero(np.isfinite(covariance).all(axis=(1, 2)))):
        matrix, mean = covariance[group], x.mean[group]
        slopes = _lasso_slopes(matrix[:-1, :-1] + l2 * np.eye(len(matrix) - 1), matrix[-1, :-1], matrix[-1, -1], l1)
        estimates[group] = np.r_[mean[-1] - mean[:-1] @ slopes, slopes]
    return estimates
