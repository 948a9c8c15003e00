"""Logistic regression

The probability of a yes or no. The fit keeps the rows in memory.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from duckstat.accumulators import Samples, Values
from duckstat.engine.columns import Column
from duckstat.engine.results import Blocks
from duckstat.engine.sqltypes import BOOLEAN
from duckstat.functions.penalized import ALPHA
from duckstat.functions.regression import FOR_PREDICT
from duckstat.functions.shared.coefficients import TESTED, linear_model
from duckstat.functions.shared.declare import aggregate
from duckstat.functions.shared.matrices import inverse_root
from duckstat.functions.shared.results import Fields, Struct
from duckstat.functions.shared.terms import Terms, dense_terms
from duckstat.functions.shared.vocabulary import CONFIDENCE, OUTCOME, POSITIVE, PREDICTORS

Y = OUTCOME.but(name="y")
_ROWS_AT_ONCE = 8192  # so that a block stays in the cache
_MOST_STEPS = 50


@dataclass(frozen=True)
class _Point:
    estimates: np.ndarray
    log_likelihood: float
    objective: float
    gradient: np.ndarray
    hessian: np.ndarray


def _evaluate(x: np.ndarray, y: np.ndarray, penalty: np.ndarray, estimates: np.ndarray) -> _Point:
    log_likelihood, gradient, hessian = 0.0, -penalty * estimates, np.diag(penalty)
    for first in range(0, len(y), _ROWS_AT_ONCE):
        sign = 2 * y[first : first + _ROWS_AT_ONCE] - 1
        rows = np.vstack([np.ones(len(sign)), x[:, first : first + _ROWS_AT_ONCE]])
        margin = sign * (estimates @ rows)
        miss = special.expit(-margin)
        log_likelihood += np.sum(np.minimum(margin, 0) + np.log1p(-np.minimum(miss, 1 - miss)))
        gradient += rows @ (sign * miss)
        rows *= np.sqrt(miss * (1 - miss))
        hessian += rows @ rows.T
    return _Point(estimates, log_likelihood, log_likelihood - penalty @ estimates**2 / 2, gradient, hessian)


def _newton(x: np.ndarray, y: np.ndarray, penalty: np.ndarray) -> tuple[np.ndarray, np.ndarray, float] | None:
    """The estimates, their covariance and the log-likelihood. Under separation the steps never shrink: None."""
    start = np.r_[special.logit(y.mean()), np.zeros(len(x))]
    if len(y) > 100_000 and 0 < y[::20].mean() < 1 and (rough := _newton(x[:, ::20], y[::20], penalty / 20)):
        start = rough[0]
    point = _evaluate(x, y, penalty, start)
    is_penalized = bool(penalty.any())  # then there is a maximum, however flat or far
    for _ in range(_MOST_STEPS * (4 if is_penalized else 1)):
        if (whiten := inverse_root(point.hessian, drop_singular=is_penalized)) is None:
            return None
        step = whiten.T @ (whiten @ point.gradient)
        gains_nothing = is_penalized and step @ point.gradient <= 1e-15 * abs(point.objective)
        if gains_nothing or np.all(np.abs(step) <= 1e-9 * np.maximum(np.abs(point.estimates), 1)):
            return point.estimates + step, whiten.T @ whiten, point.log_likelihood
        worst = point.objective - 1e-12 * abs(point.objective)
        while not (trial := _evaluate(x, y, penalty, point.estimates + step)).objective >= worst:
            step /= 2
        point = trial
    return None


def _independent(gram: np.ndarray) -> np.ndarray:
    """Which columns are not explained by those before them."""
    left, kept = gram.copy(), np.zeros(len(gram), bool)
    for index in range(len(gram)):
        kept[index] = left[index, index] > 1e-11 * gram[index, index]
        if kept[index]:
            left -= np.outer(left[index], left[index] / left[index, index])
    return kept


def _fit(terms: Terms, x: np.ndarray, y: np.ndarray, alpha: float, confidence: float) -> Fields:
    estimates, std_errors = np.full((2, 1, len(x) + 1), np.nan)
    model: Fields = {"converged": False, "n": len(y)}
    if len(y) and 0 < y.mean() < 1:
        first = x[:, 0].copy()
        x -= first[:, None]  # so that a constant becomes exactly 0
        x -= (rest := x.mean(axis=1))[:, None]
        gram = x @ x.T
        kept = np.ones(len(x), bool) if alpha else _independent(gram)
        sd = np.sqrt((np.diagonal(gram)[kept] + alpha) / len(y))
        x = x if kept.all() else x[kept]
        x /= sd[:, None]
        if np.isfinite(gram).all() and (fit := _newton(x, y, np.r_[0, alpha / sd**2])):
            to_units, fitted = np.diag(np.r_[1, 1 / sd]), np.r_[True, kept]
            to_units[0, 1:] = -(first + rest)[kept] / sd
            estimates[0, fitted] = to_units @ fit[0]
            std_errors[0, fitted] = np.nan if alpha else np.sqrt(np.diagonal(to_units @ fit[1] @ to_units.T))
            model |= {"converged": True, "log_likelihood": fit[2]}
    return model | linear_model("logistic", terms, estimates, std_errors, None, confidence)


@aggregate(
    Y, PREDICTORS, ALPHA.but(default=0), POSITIVE.but(of="y"), CONFIDENCE,
    state=Values(PREDICTORS, Y),
    returns=Struct(Struct(coefficients=TESTED), "log_likelihood", Struct(converged=BOOLEAN), "n", FOR_PREDICT),
)  # fmt: skip
def logistic(samples: Samples, predictors: list[Column], alpha: float, confidence: float) -> Blocks:
    """Logistic regression by Newton's method, with Wald tests. `predict` gives the probability.

    If the classes can be separated, no estimates exist: they are NULL and `converged` is false. A penalty `alpha`
    adds alpha·Σw² / 2 to the loss, as scikit-learn's C = 1 / alpha does; it always converges, but has no tests.

    Example:
        SELECT logistic(passed, struct_pack(hours)).coefficients
        FROM (SELECT i // 2 AS hours, i % 5 + i / 4 > 4 AS passed FROM range(20) t(i))
    """
    return Blocks([(1, _fit(terms, x, y, alpha, confidence)) for terms, x, [y] in dense_terms(samples, predictors)])
