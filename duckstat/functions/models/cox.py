"""Cox regression

How predictors multiply the hazard of an event. The fit keeps the rows in memory.
"""

from functools import cached_property, partial

import numpy as np

from duckstat.declare import BOOLEAN, CONFIDENCE, Column, Fields, Samples, Struct, Values, WrongCall
from duckstat.functions.models.partial_likelihood import proportional_hazards
from duckstat.functions.models.survival import DURATION, EVENT, with_ties
from duckstat.modelling import (
    FORMULA,
    FRAME,
    MISSING,
    PREDICTORS,
    TERM_MOMENTS,
    TESTED,
    VERSION,
    FramedRows,
    HasLikelihood,
    MaySeparate,
    Roles,
    Terms,
    coefficient_table,
    framed_rows,
    model,
    notes_where,
    term_moments,
)
from duckstat.modelling.by_likelihood import ALL_SEPARATED, moments_of_terms
from duckstat.modelling.coefficients import SEPARATION, separation_fields, wald_tests
from duckstat.modelling.frame import FOR_PREDICT, WITH_FORMULA
from duckstat.modelling.row_fits import NOT_CONVERGED, Reasons, fields_without_estimates, fit_standardized
from duckstat.numerics.links import Link
from duckstat.numerics.standardizing import Standardized
from duckstat.numerics.term_matrix import TermMatrix

_NOTHING_VARIES = "No predictor varies among the rows that are at risk when an event happens."


def _is_centred(x: TermMatrix) -> np.ndarray:
    """As in R, the reference row has each term's mean, except that a term which is only ever -1, 0 or 1 has 0."""
    is_centred = np.zeros((len(x.groups), x.width), bool)
    for column, values in zip(x.numeric, x.numbers, strict=True):
        is_centred[:, column] = x.groups.any(values != np.sign(values))
    for columns, values in zip(x.dummy_columns, x.dummy_values, strict=False):
        rows = (columns >= 0) & (values != np.sign(values))
        is_centred[x.groups.owners[rows], columns[rows]] = True
    return is_centred


def _about_times(rows: FramedRows) -> Fields:
    groups = rows.groups
    return {"n_events": groups.sums(rows.columns["event"]), "outcome_mean": groups.sums(rows.y) / groups.sizes}


def _fit(rows: FramedRows, terms: Standardized, confidence: float) -> Fields:
    fit = proportional_hazards(terms, with_ties(rows.y, rows.groups), rows.columns["event"])
    estimates = np.where(fit.is_collinear | fit.is_separated, np.nan, fit.values)
    tests = wald_tests(estimates, fit.std_errors, np.full(len(estimates), np.inf), confidence)
    means, _ = rows.x.moments(rows.weights)
    has_ended = ~np.isnan(fit.log_likelihood)
    has_estimates = ~np.isnan(estimates).all(axis=1)
    is_separated = fit.is_separated.any(axis=1)
    return {
        **_about_times(rows),
        **separation_fields(rows.frames, fit.is_separated, fit.values),
        **term_moments(rows.frames.coding, fit.values, *moments_of_terms(rows, fit.has_no_risk), fit.is_separated),
        "coefficients": coefficient_table(rows.frames, tests, has_intercept=False),
        "log_likelihood": fit.log_likelihood,
        "null_log_likelihood": fit.null_log_likelihood,
        "concordance": fit.concordance,
        "converged": has_ended & (has_estimates | ~is_separated),
        "reference_eta": np.vecdot(np.where(_is_centred(rows.x)[:, 1:], means, 0), fit.values[:, 1:]),
        "note": notes_where(
            (~has_ended, NOT_CONVERGED),
            (~has_estimates & is_separated, ALL_SEPARATED),
            (~has_estimates, _NOTHING_VARIES),
        ),
    }


def _hopeless(rows: FramedRows) -> Reasons:
    return [(~rows.groups.any(rows.columns["event"] == 1), "There are no events.")]


def _without_fit(rows: FramedRows) -> Fields:
    return fields_without_estimates(rows.frames, has_intercept=False) | _about_times(rows)


class Cox(MaySeparate, HasLikelihood):
    title = "Cox regression"
    reads = (*MaySeparate.reads, "reference_eta")
    link = Link.LOG
    measures = "n_events concordance log_likelihood null_log_likelihood"
    ratio_name = "hazard_ratio"
    same_rows = ("n_events", "null_log_likelihood")

    @property
    def coefficient_names(self) -> list[str]:
        return self.frame.terms

    @cached_property
    def constant_and_slopes(self) -> np.ndarray:
        return np.append(-self.stored.number("reference_eta"), np.nan_to_num(self.estimates))


def _check(predictors: Terms) -> None:
    if not predictors.formula.intercept or not predictors.formula.terms:
        raise WrongCall("formula must have a term, and no 0 or - 1: the baseline hazard takes the intercept's place.")


@model(
    DURATION, EVENT, PREDICTORS, FORMULA, CONFIDENCE, MISSING,
    kind=Cox,
    state=Values(PREDICTORS, DURATION, EVENT),
    returns=Struct(
        Struct(coefficients=TESTED), "log_likelihood null_log_likelihood concordance", Struct(converged=BOOLEAN),
        "n n_events", FOR_PREDICT, VERSION, SEPARATION, WITH_FORMULA, "outcome_mean reference_eta n_missing", FRAME,
        TERM_MOMENTS,
    ),
    check=_check,
)  # fmt: skip
def cox(samples: Samples, time: list[Column], event: list[Column], predictors: Terms, confidence: float) -> Fields:
    """Cox's proportional hazards, with Efron's treatment of ties, as R's `coxph`. exp(estimate) is a hazard ratio.

    `predict` gives the hazard relative to a reference row, which has the mean of each number and the first level of
    each factor. `concordance` is the share of pairs whose events the model puts in order. A level without events is
    `separated`, as in `logistic`.

    Example:
        SELECT cox(weeks, quit, struct_pack(support)).coefficients
        FROM (SELECT i % 2 AS support, i % 9 + 3 * support AS weeks, i % 5 > 0 AS quit FROM range(40) t(i))
    """
    batches = framed_rows(samples, predictors, Roles(time, event=event))
    return fit_standardized(batches, samples.threads, partial(_fit, confidence=confidence), _hopeless, _without_fit)
