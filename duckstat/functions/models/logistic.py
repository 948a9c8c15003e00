"""Logistic regression

The probability of a yes or no. The fit keeps the rows in memory.
"""

from typing import Any

from duckstat.declare import (
    BOOLEAN,
    CONFIDENCE,
    OUTCOME,
    POSITIVE,
    WEIGHT,
    Column,
    Domain,
    Fields,
    Samples,
    Struct,
    WrongCall,
)
from duckstat.functions.models.penalties import ALPHA
from duckstat.modelling import (
    FORMULA,
    FRAME,
    MISSING,
    PREDICTORS,
    TERM_MOMENTS,
    TESTED,
    VERSION,
    LikelihoodModel,
    Roles,
    Terms,
    framed_rows,
    model,
)
from duckstat.modelling.absorbed import ABSORBED
from duckstat.modelling.by_likelihood import LIKELIHOOD_MEASURES, likelihood_fits
from duckstat.modelling.coefficients import SEPARATION
from duckstat.modelling.error_options import CLUSTER, NAMED_ERROR_OPTIONS, SE, Errors, check_errors, kept_values
from duckstat.modelling.frame import FOR_PREDICT, WITH_FORMULA
from duckstat.modelling.predictors import PANEL_PREDICTORS
from duckstat.modelling.regression import YesOrNo
from duckstat.modelling.standard_errors import FOR_DIAGNOSIS, LAGS_USED, UNCERTAINTY
from duckstat.numerics.families import Family, Logit

YES_OR_NO = OUTCOME.but(name="y")


def _check(alpha: float, se: str, predictors: Terms, **options: Any) -> None:
    if alpha > 0 and not Errors.of(options | {"se": se}).are_classic:
        raise WrongCall(
            "alpha is above 0, but a penalized fit has no standard errors. Leave out alpha, or se and cluster. "
            "Pass a sampling weight as weight."
        )
    if alpha > 0 and predictors.absorbed:
        raise WrongCall("alpha is above 0, but a penalized fit absorbs no effects. Add them to the terms with +.")


class Logistic(LikelihoodModel, YesOrNo):
    title = "Logistic regression"
    family = Logit
    outcomes = Domain("0 or 1. Or name the positive label with positive :=", 0, 1)
    measures = "pseudo_r2 deviance null_deviance log_likelihood aic"
    ratio_name = "odds_ratio"

    @property
    def is_penalized(self) -> bool:
        return self.stored.has("deviance") and not self.stored.has("covariance_root")


def _own_fields(fields: Fields, _: Family) -> Fields:
    del fields["dispersion"]  # which is always 1
    return fields | {"pseudo_r2": 1 - fields["deviance"] / fields["null_deviance"]}


@model(
    YES_OR_NO, PANEL_PREDICTORS, ALPHA.but(default=0), POSITIVE.but(of="y"), CONFIDENCE, WEIGHT, SE, CLUSTER, FORMULA,
    MISSING, *NAMED_ERROR_OPTIONS,
    kind=Logistic,
    state=kept_values(PREDICTORS, YES_OR_NO, WEIGHT),
    returns=Struct(
        Struct(coefficients=TESTED), "log_likelihood", Struct(converged=BOOLEAN), "n", FOR_PREDICT, VERSION, SEPARATION,
        WITH_FORMULA, LIKELIHOOD_MEASURES, "pseudo_r2 df_resid", UNCERTAINTY, "n_missing", FOR_DIAGNOSIS, FRAME,
        TERM_MOMENTS, Struct(has_positive=BOOLEAN), LAGS_USED, ABSORBED,
    ),
    check=(check_errors, _check),
)  # fmt: skip
def logistic(
    samples: Samples,
    y: list[Column],
    predictors: Terms,
    alpha: float,
    positive: object,
    confidence: float,
    weight: list[Column],
    **options: Any,
) -> Fields:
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
    batches = framed_rows(samples, predictors, Roles(y, weight), errors=Errors.of(options), family=Logit)
    fields = likelihood_fits(batches, samples.threads, Logit, confidence, _own_fields, alpha)
    return fields | {"has_positive": positive is not None}
