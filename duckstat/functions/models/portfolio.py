"""Portfolios

Markowitz's mean-variance portfolio, from the co-moments of returns, so memory does not grow with rows.
"""

import numpy as np

from duckstat.declare import (
    DOUBLE,
    VARCHAR,
    Column,
    Columns,
    CoMoments,
    Constant,
    Fields,
    Flag,
    Map,
    Products,
    Struct,
    aggregate,
    equal_lists,
    interruptible,
)
from duckstat.numerics.libraries import scipy
from duckstat.numerics.matrices import root

RETURNS = Columns("returns", doc="A STRUCT with each asset's return in the row's period.")
TARGET = Constant("target_return", None, doc="The mean return per period to have; by default, whatever is safest.")
LONG_ONLY = Flag("long_only", True, doc="Whether every weight must be 0 or more.")


def _least_risk(factor: np.ndarray, constraints: np.ndarray) -> np.ndarray:
    """The w that minimises |factor·w|, for which constraints·w is (1, 0, ...) if any is."""
    particular = np.linalg.lstsq(constraints, np.eye(len(constraints))[0])[0]
    free = scipy.linalg.null_space(constraints)
    return particular - free @ np.linalg.lstsq(factor @ free, factor @ particular)[0]


def _weights(mean: np.ndarray, covariance: np.ndarray, target: float | None, long_only: bool) -> np.ndarray:
    factor = root(covariance / (covariance.max() or 1))
    constraints = np.ones((1, len(mean)))
    if target is not None:
        excess = np.where(np.abs(mean - target) > 1e-12 * np.abs(mean).max(), mean - target, 0)
        constraints = np.vstack([constraints, excess / (np.abs(excess).max() or 1)])
    held = np.ones(len(mean), bool)
    weights = np.zeros(len(mean))
    if long_only:  # which assets to hold: the budget only sets the scale, and a steep penalty keeps to the target
        system = np.vstack([constraints[:1], 1e6 * constraints[1:], factor])
        held = scipy.optimize.nnls(system, np.eye(len(system))[0], maxiter=100 * len(mean))[0] > 0
    if held.any():
        weights[held] = _least_risk(factor[:, held], constraints[:, held])
    is_met = np.allclose(constraints @ weights, np.eye(len(constraints))[0], atol=1e-9)
    if not is_met or (long_only and weights.min() < -1e-9):
        return weights * np.nan
    return np.maximum(weights, 0) if long_only else weights


@aggregate(
    RETURNS, TARGET, LONG_ONLY,
    state=CoMoments(RETURNS),
    returns=Struct(Struct(weights=Map(VARCHAR, DOUBLE)), "expected_return risk n"),
)  # fmt: skip
def portfolio(x: Products, returns: list[Column], target_return: float | None, long_only: bool) -> Fields:
    """The weights, adding up to 1, with the least risk: the standard deviation of the return per period.

    They are NULL if no portfolio has the target return.

    Example:
        SELECT portfolio(struct_pack(stocks, bonds))
        FROM (VALUES (0.08, 0.01), (-0.04, 0.03), (0.11, 0.02), (0.01, 0.01)) t(stocks, bonds)
    """
    mean = x.mean
    covariance = x.covariance()
    weights = np.full(mean.shape, np.nan)
    for group in interruptible(np.flatnonzero(np.isfinite(covariance).all(axis=(1, 2)))):
        weights[group] = _weights(mean[group], covariance[group], target_return, long_only)
    found = ~np.isnan(weights[:, 0])
    entries = {"key": [column.name for column in returns] * found.sum(), "value": weights[found].ravel()}
    return {
        "weights": equal_lists(len(returns), found, entries),
        "expected_return": np.sum(weights * mean, axis=1),
        "risk": np.sqrt(np.maximum(np.einsum("gi,gij,gj->g", weights, covariance, weights), 0)),
        "n": x.n,
    }
