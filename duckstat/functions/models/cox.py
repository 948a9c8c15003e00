"""Cox regression

How predictors multiply the hazard of an event. The fit keeps the rows in memory.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from duckstat.declare import (
    BOOLEAN,
    CONFIDENCE,
    Column,
    Fields,
    Lists,
    Samples,
    Struct,
    Table,
    Values,
    WrongCall,
)
from duckstat.declare.vocabulary import NAMED_WEIGHT
from duckstat.functions.models.baseline_hazards import BASELINE, HasBaseline, baseline_fields
from duckstat.functions.models.hazard_checks import concordance, scores, trend_tests
from duckstat.functions.models.partial_likelihood import Cohort, HazardFit, proportional_hazards
from duckstat.functions.models.survival import DURATION, EVENT, START, followed
from duckstat.modelling import (
    FORMULA,
    FRAME,
    MISSING,
    OPTIONAL,
    PREDICTORS,
    TERM_MOMENTS,
    TESTED,
    VERSION,
    Description,
    FramedRows,
    HasIntervals,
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
from duckstat.modelling.description import as_text, listed
from duckstat.modelling.error_options import ONE_WAY_CLUSTER, Errors
from duckstat.modelling.frame import FOR_PREDICT, WITH_FORMULA
from duckstat.modelling.row_fits import NOT_CONVERGED, Reasons, fields_without_estimates, fit_standardized
from duckstat.modelling.standard_errors import (
    UNCERTAINTY,
    Covariance,
    cautions,
    classic_covariance,
    influence_of,
    kind_of_errors,
    packed_roots,
)
from duckstat.numerics.leaving_out import resting_on_one_cluster
from duckstat.numerics.levels import Levels
from duckstat.numerics.links import Link
from duckstat.numerics.matrices import about_zero, lower_triangular, root
from duckstat.numerics.sandwich import ScoredRows
from duckstat.numerics.segments import add_grams
from duckstat.numerics.separation import curvature_of
from duckstat.numerics.standardizing import Standardized
from duckstat.numerics.term_matrix import TermMatrix

_ALL_TERMS = "(all)"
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
    times = {"n_events": groups.sums(rows.columns["event"]), "outcome_mean": groups.means(rows.weights, rows.y)}
    return times | kind_of_errors(rows)


def _covariance(rows: FramedRows, terms: Standardized, fit: HazardFit, bread: np.ndarray) -> tuple[Covariance, Fields]:
    """As in R, weights that are not whole make the errors robust, and clusters get no correction."""
    count = len(rows.groups)
    classic = classic_covariance(bread, np.ones(count), np.full(count, np.inf))
    is_robust = rows.groups.any(rows.weights % 1 != 0) | bool(rows.clusters)
    if not is_robust.any():
        return classic, {}
    cohort = fit.point.cohort
    [clusters] = rows.clusters or [Levels(np.arange(len(rows.x)), np.arange(len(rows.x)), rows.groups)]
    of_row = clusters.of_row[cohort.origins]
    totals = np.column_stack([np.bincount(of_row, each, len(clusters)) for each in scores(fit.point).T])
    meat = np.zeros(bread.shape)
    add_grams(meat, totals, clusters.groups.owners)
    is_defined = np.isfinite(meat + bread).all(axis=(1, 2)) & (clusters.counts > 1)
    roots = np.full(bread.shape, np.nan)
    whitened = (fit.inverse_root @ meat @ fit.inverse_root.mT)[is_defined]
    roots[is_defined] = lower_triangular(root(whitened) @ bread[is_defined])
    covariance = replace(classic, root=np.where(is_robust[:, None, None], roots, bread))
    if not rows.clusters:
        return covariance, {"se": np.where(is_robust, "hc0", "classic")}
    # Which terms one cluster alone identifies follows from the terms themselves, as in least squares.
    plain_root = curvature_of(terms.x, rows.weights).inverse_root()
    unseen = resting_on_one_cluster(ScoredRows(terms.x, rows.weights, rows.weights, plain_root), clusters)
    influence, owners = influence_of(unseen, plain_root @ terms.to_units.mT)
    return replace(covariance, influence=influence, influence_owners=owners), {"se": "cr0"}


def _proportionality_tests(rows: FramedRows, terms: Standardized, fit: HazardFit, has_ended: np.ndarray) -> Lists:
    coding = rows.frames.coding
    formula = coding.layout.formula
    is_estimated = ~fit.is_collinear & ~fit.is_separated
    tests = trend_tests(fit.point, terms.to_units, np.array(coding.formula_term, np.int64), is_estimated)
    count = tests["df"].shape[1]
    names = [*map(formula.name_of, formula.terms[: count - 1]), _ALL_TERMS]
    table = {name: values.ravel() for name, values in tests.items()} | {"term": names * len(rows.groups)}
    return Lists(np.full(len(rows.groups), count), table, has_ended)


def _fit(rows: FramedRows, terms: Standardized, confidence: float) -> Fields:
    event = rows.columns["event"]
    terms.to_units[:, 0] = 0  # there is no intercept to take up the centres
    cohort = Cohort.of(terms.x, rows.y, event, rows.weights, rows.strata, rows.columns.get("start"))
    fit = proportional_hazards(terms, cohort, event)
    estimates = np.where(fit.is_collinear | fit.is_separated, np.nan, fit.values)
    has_ended = ~np.isnan(fit.log_likelihood)
    has_estimates = ~np.isnan(estimates).all(axis=1) | (not rows.frames.coding.layout.formula.terms)
    is_separated = fit.is_separated.any(axis=1)

    reference = np.where(_is_centred(rows.x), np.insert(rows.x.moments(rows.weights)[0], 0, 0, axis=1), 0)
    reference_eta = np.vecdot(reference, fit.values)
    bread = about_zero(fit.inverse_root @ terms.to_units.mT, reference) * np.where(has_ended, 1, np.nan)[:, None, None]
    covariance, about_errors = _covariance(rows, terms, fit, bread)
    tests = wald_tests(estimates, covariance.std_errors, covariance.df, confidence)
    mean_eta = rows.groups.means(rows.weights, rows.x.times(fit.values))
    standard_mean_eta = rows.groups.means(rows.weights, terms.x.times(fit.point.estimates))
    return {
        **_about_times(rows),
        **about_errors,
        **separation_fields(rows.frames, fit.is_separated, fit.values),
        **term_moments(rows.frames.coding, fit.values, *moments_of_terms(rows, fit.has_no_risk), fit.is_separated),
        **baseline_fields(rows, fit.point, reference_eta + standard_mean_eta - mean_eta),
        "coefficients": coefficient_table(rows.frames, tests, has_intercept=False),
        "log_likelihood": fit.log_likelihood,
        "null_log_likelihood": fit.null_log_likelihood,
        "concordance": np.where(has_ended, concordance(fit.point), np.nan),
        "converged": has_ended & (has_estimates | ~is_separated),
        "reference_eta": reference_eta,
        "df_tests": np.where(has_ended, np.inf, np.nan),
        "covariance_root": packed_roots(covariance.root),
        "proportional_hazards": _proportionality_tests(rows, terms, fit, has_ended),
        "note": notes_where(
            (~has_ended, NOT_CONVERGED),
            (~has_estimates & is_separated, ALL_SEPARATED),
            (~has_estimates, _NOTHING_VARIES),
            *cautions(rows, covariance, estimates),
        ),
    }


def _hopeless(rows: FramedRows) -> Reasons:
    return [(~rows.groups.any(rows.columns["event"] == 1), "There are no events.")]


def _without_fit(rows: FramedRows) -> Fields:
    return fields_without_estimates(rows.frames, has_intercept=False) | _about_times(rows)


class Cox(MaySeparate, HasLikelihood, HasIntervals, HasBaseline):
    title = "Cox regression"
    reads = (*MaySeparate.reads, "reference_eta")
    behind_digest = ("baseline",)
    since: ClassVar = {**MaySeparate.since, "baseline": OPTIONAL}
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

    @property
    def is_fitted(self) -> bool:
        is_null_model = self.stored.has("coefficients") and not self.stored.length("coefficients")
        return self.stored.has("reference_eta") if is_null_model else super().is_fitted

    def describe(self) -> Description:
        description = super().describe()
        if not self.stored.has("proportional_hazards"):
            return description
        p_values = {row.text("term"): row.figure("p_value") for row in self.stored.rows("proportional_hazards")}
        if np.isnan(overall := p_values.pop(_ALL_TERMS, np.nan)):
            return description
        note = f"The test of proportional hazards has a p_value of {as_text(overall)}."
        if overall < 0.05:
            terms = [term for term, p_value in p_values.items() if p_value < 0.05] or ["some term"]
            note += f" The effect of {listed(terms)} seems to change with time. A label can go in strata() instead."
        return replace(description, notes=[*description.notes, note])


def _check(predictors: Terms) -> None:
    if not predictors.formula.intercept:
        raise WrongCall("formula must have no 0 or - 1: the baseline hazard takes the intercept's place.")


_WEIGHT = NAMED_WEIGHT.but(
    doc=f"{NAMED_WEIGHT.doc} As in R, a row's event is not tied with itself, as those of repeated rows would be, and "
    "if a weight is not whole, the errors are robust."
)


@model(
    DURATION, EVENT, PREDICTORS.but(takes=("strata",)), FORMULA, CONFIDENCE, MISSING, START, _WEIGHT, ONE_WAY_CLUSTER,
    kind=Cox,
    state=Values(PREDICTORS, DURATION, EVENT, START, _WEIGHT, ONE_WAY_CLUSTER),
    returns=Struct(
        Struct(coefficients=TESTED), "log_likelihood null_log_likelihood concordance", Struct(converged=BOOLEAN),
        "n n_events", FOR_PREDICT, VERSION, SEPARATION, WITH_FORMULA, "outcome_mean reference_eta n_missing", FRAME,
        TERM_MOMENTS, UNCERTAINTY, Struct(proportional_hazards=Table("term statistic df p_value")), BASELINE,
    ),
    check=_check,
)  # fmt: skip
def cox(
    samples: Samples,
    time: list[Column],
    event: list[Column],
    predictors: Terms,
    confidence: float,
    start: list[Column],
    weight: list[Column],
    cluster: list[Column],
) -> Fields:
    """Cox's proportional hazards, with Efron's treatment of ties, as R's `coxph`. exp(estimate) is a hazard ratio.

    `predict` gives the hazard relative to a reference row, which has the mean of each number and the first level of
    each factor. `concordance` is the share of pairs whose events the model puts in order. A level without events is
    `separated`, as in `logistic`.

    With `start`, a subject may have a row for each stretch in which its predictors stay the same. `strata(x)` in the
    formula gives each level its own baseline hazard. `proportional_hazards` has R's `cox.zph` of each term and of all.

    Example:
        SELECT cox(weeks, quit, struct_pack(support)).coefficients
        FROM (SELECT i % 2 AS support, i % 9 + 3 * support AS weeks, i % 5 > 0 AS quit FROM range(40) t(i))
    """
    roles = Roles(time, weight, event=event, start=start)
    batches = framed_rows(followed(samples, time, start), predictors, roles, errors=Errors(cluster=cluster))
    return fit_standardized(batches, samples.threads, partial(_fit, confidence=confidence), _hopeless, _without_fit)
