"""Logistic regression

The probability of a yes or no. The fit keeps the rows in memory.
"""

import itertools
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
    Fields,
    Frame,
    FramedRows,
    Gives,
    List,
    Lists,
    Samples,
    Scorer,
    Stored,
    Struct,
    Values,
    aggregate,
    framed_rows,
    map_on_threads,
    model_kind,
)
from duckstat.functions.models.coefficients import (
    TESTED,
    coefficient_table,
    has_estimates,
    scorer_of_estimates,
    stored_estimates,
    wald_tests,
)
from duckstat.functions.models.penalties import ALPHA
from duckstat.numerics.likelihood import maximum_likelihood

YES_OR_NO = OUTCOME.but(name="y")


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


def _model(rows: FramedRows, alpha: float, confidence: float) -> Fields:
    [y] = rows.others
    fit = maximum_likelihood(rows.x, Bernoulli(np.where(y == 1, 1.0, -1.0)), alpha)
    is_estimated = ~fit.is_collinear & ~fit.is_separated
    estimates, std_errors = np.full((2, rows.x.width), np.nan)
    if fit.values is not None:
        estimates[is_estimated] = fit.values[is_estimated]
    if fit.std_errors is not None:
        std_errors[is_estimated] = fit.std_errors[is_estimated]
    separated = list(itertools.compress(["intercept", *rows.frame.terms], fit.is_separated))
    count = np.array([len(separated)])
    return rows.frame.stored("logistic") | {
        "coefficients": coefficient_table(rows.frame, wald_tests(estimates[None], std_errors[None], None, confidence)),
        "log_likelihood": fit.log_likelihood,
        "converged": fit.converged,
        "n": len(y),
        "separated": Lists(count, separated, valid=np.array([True])),
        "stand_ins": None if fit.values is None else Lists(count, fit.values[fit.is_separated]),
    }


@aggregate(
    YES_OR_NO, PREDICTORS, ALPHA.but(default=0), POSITIVE.but(of="y"), CONFIDENCE,
    state=Values(PREDICTORS, YES_OR_NO),
    returns=Struct(
        Struct(coefficients=TESTED), "log_likelihood", Struct(converged=BOOLEAN), "n", FOR_PREDICT, VERSION,
        separated=List(VARCHAR), stand_ins=List(DOUBLE),
    ),
)  # fmt: skip
def logistic(samples: Samples, predictors: list[Column], alpha: float, confidence: float) -> Blocks:
    """Logistic regression by Newton's method, with Wald tests. `predict` gives the probability.

    A level that has only one outcome, or any term that separates some rows by their outcome, has no finite estimate.
    Such terms are NULL and are named in `separated`. The others are estimated from the remaining rows, and `predict`
    gives the separated rows nearly 0 or 1. `converged` says that the optimum for the remaining rows was found. It is
    false if no term has an estimate.

    A penalty `alpha` adds alpha·Σw² / 2 to the loss, as scikit-learn's C = 1 / alpha does. Every term then has an
    estimate, but none has a test.

    Example:
        SELECT logistic(passed, struct_pack(hours)).coefficients
        FROM (SELECT i // 2 AS hours, i % 5 + i / 4 > 4 AS passed FROM range(20) t(i))
    """
    groups = list(framed_rows(samples, predictors))
    models = map_on_threads(lambda rows: _model(rows, alpha, confidence), groups, samples.useful_threads)
    return Blocks([(1, model) for model in models])


@model_kind(logistic, Gives.LOG_ODDS, recognised_by="converged", also_reads=("coefficients", "separated", "stand_ins"))
def _load(model: Stored, given: list[Column]) -> Scorer | None:
    if not has_estimates(model) and not model.has("stand_ins"):
        return None
    frame = Frame.load(model)
    estimates, names = stored_estimates(model, frame), np.array(["intercept", *frame.terms])
    separated = model.texts("separated") if model.has("separated") else []
    if separated or model.has("stand_ins"):
        is_separated = np.isin(names, separated) & np.isnan(estimates)
        if names[is_separated].tolist() != separated:
            raise model.wrong("separated", "terms that have no estimate, in their order")
        estimates[is_separated] = model.vector("stand_ins", len(separated))
    return scorer_of_estimates(model, frame, given, estimates)
