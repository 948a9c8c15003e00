"""Logistic regression

The probability of a yes or no. The fit keeps the rows in memory.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from duckstat.declare import (
    BOOLEAN,
    CONFIDENCE,
    DOUBLE,
    FOR_PREDICT,
    OUTCOME,
    POSITIVE,
    PREDICTORS,
    VARCHAR,
    VERSION,
    Blocks,
    Column,
    List,
    Lists,
    Samples,
    Struct,
    Terms,
    Values,
    aggregate,
    term_matrices,
)
from duckstat.functions.models.coefficients import TESTED, linear_model
from duckstat.functions.models.penalized import ALPHA
from duckstat.numerics.inference import Fields
from duckstat.numerics.likelihood import maximum_likelihood
from duckstat.numerics.term_matrix import TermMatrix

Y = OUTCOME.but(name="y")


@dataclass(frozen=True)
class Bernoulli:
    """The `Likelihood` of yes or no, where eta is the log-odds of yes."""

    side: np.ndarray  # 1 for yes and -1 for no

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.side[rows])

    def constant_fit(self) -> float:
        return special.logit(np.mean(self.side > 0))

    def at(self, eta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        margin = self.side * eta
        odds = np.exp(-np.abs(margin))  # of the less likely outcome
        likelier = 1 / (1 + odds)
        chance_of_a_miss = np.where(margin > 0, odds * likelier, likelier)
        log_likelihood = np.minimum(margin, 0).sum() - np.log1p(odds).sum()
        return log_likelihood, self.side * chance_of_a_miss, odds * likelier**2


def _model(terms: Terms, x: TermMatrix, y: np.ndarray, alpha: float, confidence: float) -> Fields:
    fit = maximum_likelihood(x, Bernoulli(2 * y - 1), alpha)
    estimates, std_errors = np.full((2, x.width), np.nan)
    is_estimated, count = ~fit.is_collinear & ~fit.is_separated, np.array([fit.is_separated.sum()])
    separated = [name for name, flag in zip(["intercept", *terms.names], fit.is_separated, strict=True) if flag]
    model = {
        "log_likelihood": fit.log_likelihood,
        "converged": fit.converged,
        "n": len(y),
        "separated": Lists(count, separated, valid=np.array([True])),
    }
    if fit.values is not None:
        estimates[is_estimated] = fit.values[is_estimated]
        model["stand_ins"] = Lists(count, fit.values[fit.is_separated])
    if fit.std_errors is not None:
        std_errors[is_estimated] = fit.std_errors[is_estimated]
    return model | linear_model("logistic", terms, estimates[None], std_errors[None], None, confidence)


@aggregate(
    Y, PREDICTORS, ALPHA.but(default=0), POSITIVE.but(of="y"), CONFIDENCE,
    state=Values(PREDICTORS, Y),
    returns=Struct(
        Struct(coefficients=TESTED), "log_likelihood", Struct(converged=BOOLEAN), "n", FOR_PREDICT, VERSION,
        separated=List(VARCHAR), stand_ins=List(DOUBLE),
    ),
)  # fmt: skip
def logistic(samples: Samples, predictors: list[Column], alpha: float, confidence: float) -> Blocks:
    """Logistic regression by Newton's method, with Wald tests. `predict` gives the probability.

    A level that has only one outcome, or any term that separates some rows by their outcome, has no finite estimate.
    Such terms are NULL and are named in `separated`. The others are estimated from the remaining rows, and `predict`
    gives the separated rows nearly 0 or 1. If no rows remain, all estimates are NULL and `converged` is false.

    A penalty `alpha` adds alpha·Σw² / 2 to the loss, as scikit-learn's C = 1 / alpha does. Every term then has an
    estimate, but none has a test.

    Example:
        SELECT logistic(passed, struct_pack(hours)).coefficients
        FROM (SELECT i // 2 AS hours, i % 5 + i / 4 > 4 AS passed FROM range(20) t(i))
    """
    return Blocks([(1, _model(terms, x, y, alpha, confidence)) for terms, x, [y] in term_matrices(samples, predictors)])
