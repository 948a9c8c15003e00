"""Penalized regression

Ridge, lasso and elastic net with scikit-learn's objectives, from the same state as `ols`. The intercept is not
penalized, and predictors are not standardized: scale them first if their units differ.
"""

from collections.abc import Callable

import numpy as np
import scipy

from duckstat.declare import (
    FOR_PREDICT,
    NOT_NEGATIVE,
    PREDICTORS,
    PROBABILITY,
    VERSION,
    Accumulator,
    Blocks,
    Cells,
    Column,
    Constant,
    Struct,
    aggregate,
    blocks_of,
    interruptible,
    term_products,
)
from duckstat.functions.models.coefficients import ESTIMATES, linear_model
from duckstat.functions.models.ols import RESPONSE
from duckstat.numerics.matrices import root
from duckstat.numerics.products import Products

ALPHA = Constant("alpha", 1, domain=NOT_NEGATIVE, doc="The strength of the penalty.")
L1_RATIO = Constant("l1_ratio", 0.5, domain=PROBABILITY, doc="The lasso's share of the penalty.")
MODEL = Struct(Struct(coefficients=ESTIMATES), "n", FOR_PREDICT, VERSION)
State = Products | Cells[Products]


def _state(predictors: list[Column]) -> tuple[Accumulator, ...]:
    return term_products(predictors, RESPONSE)


def _models(kind: str, state: State, predictors: list[Column], fit: Callable[[Products], np.ndarray]) -> Blocks:
    blocks = blocks_of(state, predictors)
    return Blocks([(len(x.n), linear_model(kind, terms, fit(x)) | {"n": x.n}) for _, terms, x in blocks])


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


def _elastic_net(x: Products, l1: float, l2: float) -> np.ndarray:
    if not l1:
        return x.penalized(l2 * x.n).regress().coefficients
    estimates, covariance = np.full((len(x.n), x.origin.shape[1]), np.nan), x.covariance(ddof=0)
    for group in interruptible(np.flatnonzero(np.isfinite(covariance).all(axis=(1, 2)))):
        matrix, mean = covariance[group], x.mean[group]
        slopes = _lasso_slopes(matrix[:-1, :-1] + l2 * np.eye(len(matrix) - 1), matrix[-1, :-1], matrix[-1, -1], l1)
        estimates[group] = np.r_[mean[-1] - mean[:-1] @ slopes, slopes]
    return estimates


@aggregate(RESPONSE, PREDICTORS, ALPHA, state=_state, returns=MODEL)
def ridge(state: State, predictors: list[Column], alpha: float) -> Blocks:
    """Minimises RSS + alpha·Σw².

    Example:
        SELECT ridge(y, struct_pack(a, b)).coefficients
        FROM (SELECT i AS a, i % 3 AS b, 2 * i + i % 2 AS y FROM range(12) t(i))
    """
    return _models("ridge", state, predictors, lambda x: x.penalized(alpha).regress().coefficients)


@aggregate(RESPONSE, PREDICTORS, ALPHA, state=_state, returns=MODEL)
def lasso(state: State, predictors: list[Column], alpha: float) -> Blocks:
    """Minimises RSS / 2n + alpha·Σ|w|, which sets weak coefficients to exactly 0.

    Example:
        SELECT lasso(y, struct_pack(a, b)).coefficients
        FROM (SELECT i AS a, i % 3 AS b, 2 * i + i % 2 AS y FROM range(12) t(i))
    """
    return _models("lasso", state, predictors, lambda x: _elastic_net(x, alpha, 0))


@aggregate(RESPONSE, PREDICTORS, ALPHA, L1_RATIO, state=_state, returns=MODEL)
def elastic_net(state: State, predictors: list[Column], alpha: float, l1_ratio: float) -> Blocks:
    """Minimises RSS / 2n + alpha·(l1_ratio·Σ|w| + (1 - l1_ratio)·Σw² / 2).

    Example:
        SELECT elastic_net(y, struct_pack(a, b), 0.1).coefficients
        FROM (SELECT i AS a, i % 3 AS b, 2 * i + i % 2 AS y FROM range(12) t(i))
    """
    return _models(
        "elastic_net", state, predictors, lambda x: _elastic_net(x, alpha * l1_ratio, alpha * (1 - l1_ratio))
    )
