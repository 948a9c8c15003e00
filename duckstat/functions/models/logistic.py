"""Logistic regression

The probability of a yes or no. The fit keeps the rows in memory.
"""

import numpy as np

from duckstat.declare import (
    BOOLEAN,
    CONFIDENCE,
    OUTCOME,
    POSITIVE,
    WEIGHT,
    Blocks,
    Column,
    Fields,
    Samples,
    Struct,
    Values,
    WrongCall,
    aggregate,
)
from duckstat.functions.models.coefficients import (
    SEPARATION,
    SEPARATION_FIELDS,
    TESTED,
    Linear,
    linear_kind,
    load_linear,
)
from duckstat.functions.models.describing import describe_regression
from duckstat.functions.models.errors import CLUSTER, SE, UNCERTAINTY, Outcomes, check_errors, rows_and_outcomes
from duckstat.functions.models.likelihood_models import LIKELIHOOD_MEASURES, fit_groups, likelihood_model
from duckstat.functions.models.penalties import ALPHA
from duckstat.modelling import FORMULA, PREDICTORS, Description, Gives, Stored, Terms
from duckstat.modelling.frame import FOR_PREDICT, VERSION, WITH_FORMULA
from duckstat.modelling.framing import FramedRows
from duckstat.numerics.families import Logit
from duckstat.numerics.likelihood import maximum_likelihood
from duckstat.numerics.links import Link

YES_OR_NO = OUTCOME.but(name="y")


def _check(alpha: float, se: str, cluster: list[Column]) -> None:
    check_errors(se, cluster)
    if alpha > 0 and (cluster or se != "classic"):
        raise WrongCall(
            "alpha is above 0, but a penalized fit has no standard errors. Leave out alpha, or se and cluster."
        )


@aggregate(
    YES_OR_NO, PREDICTORS, ALPHA.but(default=0), POSITIVE.but(of="y"), CONFIDENCE, WEIGHT, SE, CLUSTER, FORMULA,
    state=Values(PREDICTORS, YES_OR_NO, WEIGHT, CLUSTER),
    returns=Struct(
        Struct(coefficients=TESTED), "log_likelihood", Struct(converged=BOOLEAN), "n", FOR_PREDICT, VERSION, SEPARATION,
        WITH_FORMULA, LIKELIHOOD_MEASURES, "pseudo_r2 df_resid", UNCERTAINTY,
    ),
    check=_check,
    counts_missing=True,
)  # fmt: skip
def logistic(
    samples: Samples,
    predictors: Terms,
    alpha: float,
    confidence: float,
    weight: list[Column],
    se: str,
    cluster: list[Column],
) -> Blocks:
    """Logistic regression by Newton's method, with Wald tests. `predict` gives the probability.

    A level that has only one outcome, or any term that separates some rows by their outcome, has no finite estimate.
    Such terms are NULL and are named in `separated`. The others are estimated from the remaining rows, and `predict`
    gives the separated rows nearly 0 or 1. `converged` says that the optimum for the remaining rows was found. It is
    false if no term has an estimate.

    A `weight` is the number of cases that a row stands for, though `n` and robust errors still go by rows, as in R.
    `pseudo_r2` is McFadden's.

    A penalty `alpha` adds alpha·Σw² / 2 to the loss, as scikit-learn's C = 1 / alpha does. Every term then has an
    estimate, but none has a test.

    Example:
        SELECT logistic(passed, struct_pack(hours)).coefficients
        FROM (SELECT i // 2 AS hours, i % 5 + i / 4 > 4 AS passed FROM range(20) t(i))
    """

    def model(rows: FramedRows, outcomes: Outcomes) -> Fields:
        family = Logit(outcomes.y, outcomes.weights, np.zeros(len(outcomes.y)))
        fields = likelihood_model(
            "logistic", rows, outcomes, family, maximum_likelihood(rows.x, family, alpha), se, confidence
        )
        fields.pop("dispersion", None)  # which is always 1
        if "deviance" in fields:
            fields["pseudo_r2"] = 1 - fields["deviance"] / fields["null_deviance"]
        return fields

    return fit_groups(samples, rows_and_outcomes(samples, predictors, weight, cluster), model)


def _describe(model: Stored) -> Description:
    return describe_regression(
        model, "Logistic regression", "pseudo_r2 deviance null_deviance log_likelihood aic", "odds_ratio"
    )


@linear_kind(logistic, _describe, ("coefficients", *SEPARATION_FIELDS), Gives.LOG_ODDS, recognised_by="converged")
def _load(model: Stored) -> Linear | None:
    return load_linear(model, link=Link.LOGIT)
