"""Cox regression

How predictors multiply the hazard of an event. The fit keeps the rows in memory.
"""

import numpy as np

from duckstat.declare import BOOLEAN, CONFIDENCE, Blocks, Fields, Samples, Struct, Values, WrongCall, aggregate
from duckstat.functions.models.coefficients import (
    SEPARATION,
    SEPARATION_FIELDS,
    TESTED,
    Linear,
    has_estimates,
    linear_kind,
    separation_fields,
    stored_estimates,
    tested_table,
)
from duckstat.functions.models.describing import describe_regression
from duckstat.functions.models.likelihood_models import fit_groups
from duckstat.functions.models.partial_likelihood import proportional_hazards
from duckstat.functions.models.survival import DURATION, EVENT, with_ties
from duckstat.modelling import FORMULA, PREDICTORS, Description, Frame, Stored, Terms
from duckstat.modelling.frame import FOR_PREDICT, VERSION, WITH_FORMULA
from duckstat.modelling.framing import FramedRows, framed_rows
from duckstat.numerics.links import Link
from duckstat.numerics.term_matrix import TermMatrix


def _eta_of_reference(x: TermMatrix, values: np.ndarray) -> float:
    """As in R, the reference has each term's mean, except that a term which is only ever -1, 0 or 1 has 0."""
    _, means = x.products(np.zeros(len(x)), np.full(len(x), 1 / len(x)), np.zeros(x.width))
    is_centred = np.zeros(x.width, bool)
    is_centred[x.numeric] = ~np.isin(x.numbers, (-1, 0, 1)).all(axis=1)
    if len(x.hot_values):
        is_centred[x.hot[(x.hot >= 0) & ~np.isin(x.hot_values, (-1, 0, 1))]] = True
    return means[is_centred] @ values[is_centred]


def _model(rows: FramedRows, confidence: float) -> Fields:
    time, event = rows.others
    fit = proportional_hazards(rows.x, with_ties(time), event)
    model = {
        **rows.frame.stored("cox"),
        "n": len(time),
        "n_events": event.sum(),
        "outcome_mean": time.sum() / len(time),
    }
    if fit is None:
        no_terms = np.zeros(rows.x.width, bool)
        return {
            **model,
            **separation_fields(rows.frame, no_terms, None),
            "coefficients": tested_table(rows.frame.terms, no_terms, np.nan, np.nan, None, confidence),
            "converged": False,
        }
    return {
        **model,
        "coefficients": tested_table(rows.frame.terms, fit.is_estimated, fit.values, fit.std_errors, None, confidence),
        **separation_fields(rows.frame, fit.is_separated, fit.values),
        "log_likelihood": fit.log_likelihood,
        "null_log_likelihood": fit.null_log_likelihood,
        "concordance": fit.concordance,
        "converged": fit.is_estimated.any() or not fit.is_separated.any(),
        "reference_eta": _eta_of_reference(rows.x, fit.values),
    }


def _check(predictors: Terms) -> None:
    if not predictors.formula.intercept or not predictors.formula.terms:
        raise WrongCall("formula must have a term, and no 0 or - 1: the baseline hazard takes the intercept's place.")


@aggregate(
    DURATION, EVENT, PREDICTORS, FORMULA, CONFIDENCE,
    state=Values(PREDICTORS, DURATION, EVENT),
    returns=Struct(
        Struct(coefficients=TESTED), "log_likelihood null_log_likelihood concordance", Struct(converged=BOOLEAN),
        "n n_events", FOR_PREDICT, VERSION, SEPARATION, WITH_FORMULA, "outcome_mean reference_eta",
    ),
    check=_check,
    counts_missing=True,
)  # fmt: skip
def cox(samples: Samples, predictors: Terms, confidence: float) -> Blocks:
    """Cox's proportional hazards, with Efron's treatment of ties, as R's `coxph`. exp(estimate) is a hazard ratio.

    `predict` gives the hazard relative to a reference row, which has the mean of each number and the first level of
    each factor. `concordance` is the share of pairs whose events the model puts in order. A level without events is
    `separated`, as in `logistic`.

    Example:
        SELECT cox(weeks, quit, struct_pack(support)).coefficients
        FROM (SELECT i % 2 AS support, i % 9 + 3 * support AS weeks, i % 5 > 0 AS quit FROM range(40) t(i))
    """
    return fit_groups(samples, ((rows, confidence) for rows in framed_rows(samples, predictors)), _model)


def _describe(model: Stored) -> Description:
    measures = "n_events concordance log_likelihood null_log_likelihood"
    return describe_regression(model, "Cox regression", measures, "hazard_ratio")


@linear_kind(cox, _describe, also_reads=("reference_eta", *SEPARATION_FIELDS))
def _load(model: Stored) -> Linear | None:
    if not has_estimates(model):
        return None
    frame = Frame.load(model)
    slopes = np.nan_to_num(stored_estimates(model, frame.terms))
    return Linear(frame, np.append(-model.number("reference_eta"), slopes), Link.LOG)
