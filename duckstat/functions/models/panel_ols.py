"""Least squares with absorbed effects or instruments, from the rows themselves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from duckstat.declare import F_TEST, Fields, Lists, Struct, Table
from duckstat.functions.models.goodness import goodness
from duckstat.modelling import FramedRows, Stored, coefficient_table, notes_where, term_moments
from duckstat.modelling.by_likelihood import about_outcomes
from duckstat.modelling.coding import Coding
from duckstat.modelling.coefficients import wald_tests
from duckstat.modelling.description import as_text
from duckstat.modelling.kept_rows import NO_RESIDUALS, NOT_FINITE
from duckstat.modelling.row_fits import NOT_CONVERGED, Reasons, empty_coefficients, fit_standardized
from duckstat.modelling.standard_errors import Covariance, cautions, classic_covariance, packed_roots, robust_covariance
from duckstat.numerics.absorbing import Absorber
from duckstat.numerics.inference import chi2_result, f_result, if_positive, ratio
from duckstat.numerics.matrices import about_zero, times_vectors
from duckstat.numerics.newton import Curvature
from duckstat.numerics.sandwich import ScoredRows
from duckstat.numerics.standardizing import Standardized
from duckstat.numerics.term_matrix import TermMatrix
from duckstat.numerics.within import Within, weighted_fit

INSTRUMENTED = Struct(first_stage=Table("term", F_TEST), overidentification=Struct("statistic df p_value"))
_WEAK_BELOW = 10  # the first stage's F (Staiger and Stock, 1997)
_WEAK = (
    f"The instruments are weak: a first stage's F is under {_WEAK_BELOW}. "
    "The estimates may be biased, and their intervals too narrow."
)
_WEAK_TOGETHER = (
    "The instruments are too weak to tell the endogenous terms apart: given the others, one's first stage has an F "
    f"under {_WEAK_BELOW}. The estimates may be biased, and their intervals too narrow."
)
_NOT_IDENTIFIED = (
    "The instruments do not identify the endogenous terms. Each needs an instrument that the other terms and the "
    "effects do not explain."
)
_PERFECT_FIT = 1e-24  # as a share of the squares about the mean


class _Centred(NamedTuple):
    """Terms and an outcome without the absorbed effects or, if there is an intercept in their place, their means."""

    x: TermMatrix
    y: np.ndarray
    origin: np.ndarray
    y_origin: np.ndarray
    within: Within | None

    @classmethod
    def of(cls, rows: FramedRows, x: TermMatrix, absorber: Absorber | None) -> "_Centred":
        groups = rows.groups
        if absorber:
            within = Within.of(absorber, x, [rows.y])
            origin = np.zeros((len(groups), x.width))
            return cls(within.x, within.outcomes[0].residuals, origin, origin[:, 0], within)
        origin = x.centers(rows.weights)
        y_origin = groups.means(rows.weights, rows.y) * x.has_intercept
        return cls(x.less(origin), rows.y - groups.spread(y_origin), origin, y_origin, None)


@dataclass(frozen=True)
class _Fit:
    rows: FramedRows
    absorber: Absorber | None
    x: TermMatrix
    curvature: Curvature
    coefficients: np.ndarray
    residuals: np.ndarray

    @classmethod
    def of(cls, rows: FramedRows, absorber: Absorber | None, x: TermMatrix, y: np.ndarray) -> Self:
        coefficients, curvature = weighted_fit(x, rows.weights, y)
        return cls(rows, absorber, x, curvature, coefficients, y - x.times(coefficients))

    @property
    def rss(self) -> np.ndarray:
        return self.rows.groups.weighted_squares(self.rows.weights, self.residuals)

    @property
    def rank(self) -> np.ndarray:
        return self.curvature.rank + self.rows.absorbed_parameters

    def covariance(self, bread: np.ndarray) -> Covariance:
        rows = self.rows
        df_resid = if_positive(rows.groups.sizes - self.rank)
        if rows.errors.are_classic:
            return classic_covariance(bread, np.sqrt(self.rss / df_resid), df_resid)
        nan_if_saturated = rows.groups.spread(np.sign(df_resid))
        scores = rows.weights * self.residuals * nan_if_saturated
        scored = ScoredRows(self.x, scores, rows.weights, self.curvature.inverse_root(), self.absorber)
        return robust_covariance(bread, scored, rows, df_resid, is_least_squares=True)

    def f_test(self, is_tested: np.ndarray, covariance: Covariance | None = None) -> Fields:
        covariance = covariance or self.covariance(self.curvature.inverse_root())
        return f_result(*covariance.wald_f(self.coefficients, is_tested & self.curvature.is_kept), covariance.df)


def _columns_not_in(coding: Coding, other: Coding) -> np.ndarray:
    """A flag for each column of `coding`, of which the first is the intercept's."""
    own_terms = coding.layout.formula.terms_not_in(other.layout.formula)
    return np.append(False, np.isin(coding.formula_term, own_terms))


def _overidentification(first: _Fit, second: _Fit) -> Fields:
    """Sargan's test or, under robust errors, Hansen's: whether the residuals go with the instruments to spare."""
    rows = second.rows
    root = first.curvature.inverse_root()
    width = first.x.width

    def moments_of(values: np.ndarray) -> np.ndarray:
        return times_vectors(root, first.x.products(rows.weights, rows.weights * values)[1])

    if rows.errors.are_classic:
        meat = np.eye(width) * (second.rss / rows.groups.sizes)[:, None, None]
    else:
        identities = np.tile(np.eye(width), (len(root), 1, 1))
        roots = replace(first, residuals=second.residuals).covariance(identities).root
        meat = roots.mT @ roots
    fitted = np.stack([moments_of(second.x.column(column)) for column in range(second.x.width)], axis=2)
    used = fitted @ second.curvature.inverse_root().mT  # the directions among the moments that the estimates set to 0
    spare = np.eye(width) * first.curvature.is_kept[:, None, :] - used @ used.mT
    sizes, directions = np.linalg.eigh(np.nan_to_num(spare @ meat @ spare, posinf=0, neginf=0))
    df = first.curvature.rank - second.curvature.rank
    is_spare = np.arange(width)[::-1] < df[:, None]  # the largest, which come last
    sizes[sizes <= 1e-12 * np.trace(meat, axis1=1, axis2=2)[:, None]] = np.nan  # as with too few clusters
    along_each = times_vectors(directions.mT, moments_of(second.residuals)) ** 2 / sizes
    return chi2_result(np.sum(along_each, axis=1, where=is_spare), df)


def _conditional_f(first: _Fit, second: _Fit, x: TermMatrix, column: int, is_instrument: np.ndarray) -> np.ndarray:
    """Sanderson and Windmeijer's (2016): the first stage of what the other terms leave of an endogenous one."""
    rows = second.rows
    others = second.x.with_columns(np.array([column]), [np.zeros(len(x))])
    slopes, _ = weighted_fit(others, rows.weights, x.column(column))
    left = x.column(column) - x.times(slopes)
    test = _Fit.of(rows, first.absorber, first.x, left).f_test(is_instrument)
    spare_instruments = first.curvature.rank - second.curvature.rank
    f = ratio(test["statistic"] * test["df"], spare_instruments + 1)
    return np.where(second.curvature.is_kept[:, column], f, np.nan)


def _explained(first: _Fit, term: np.ndarray) -> np.ndarray:
    """An endogenous term as its first stage fits it, or 0 if that is only rounding."""
    groups = first.rows.groups
    weights = first.rows.weights
    explained = first.x.times(first.coefficients)
    share = ratio(groups.weighted_squares(weights, explained), groups.weighted_squares(weights, term))
    return explained * groups.spread(share > _PERFECT_FIT)


class _Solution(NamedTuple):
    fit: _Fit
    fields: Fields  # those of `INSTRUMENTED`
    failures: Reasons  # for which a group has no fit
    notes: Reasons


def _two_stages(rows: FramedRows, absorber: Absorber | None, centred: _Centred) -> _Solution:
    assert rows.first_stage
    instruments = _Centred.of(rows, rows.first_stage.z, absorber)
    is_endogenous = _columns_not_in(rows.frames.coding, rows.first_stage.coding)
    is_instrument = _columns_not_in(rows.first_stage.coding, rows.frames.coding)
    endogenous = np.flatnonzero(is_endogenous).tolist()
    x = centred.x
    firsts = [_Fit.of(rows, absorber, instruments.x, x.column(column)) for column in endogenous]
    fitted = [_explained(first, x.column(column)) for column, first in zip(endogenous, firsts, strict=True)]
    second = _Fit.of(rows, absorber, x.with_columns(np.array(endogenous, np.int64), fitted), centred.y)
    second = replace(second, residuals=centred.y - x.times(second.coefficients))

    failures: Reasons = [(~rows.first_stage.z.is_finite, NOT_FINITE)]
    if instruments.within:
        failures.append((~instruments.within.has_converged, NOT_CONVERGED))
    _, without_instruments = weighted_fit(x, rows.weights, centred.y)
    failures.append((second.curvature.rank < without_instruments.rank, _NOT_IDENTIFIED))
    if not firsts:  # an endogenous factor has only one level
        return _Solution(second, {}, failures, [])
    tests = [first.f_test(is_instrument) for first in firsts]
    table = {name: np.column_stack([test[name] for test in tests]) for name in F_TEST.fields}
    listed = {name: values.ravel() for name, values in table.items()} | {"term": rows.frames.term_names(is_endogenous)}
    fields = {
        "first_stage": Lists(np.full(len(rows.groups), len(firsts)), listed),
        "overidentification": _overidentification(firsts[0], second),
    }
    notes: Reasons = [(np.any(table["statistic"] < _WEAK_BELOW, axis=1), _WEAK)]
    if len(endogenous) > 1:
        conditional = [_conditional_f(firsts[0], second, x, column, is_instrument) for column in endogenous]
        notes.append((np.any(np.array(conditional) < _WEAK_BELOW, axis=0), _WEAK_TOGETHER))
    return _Solution(second, fields, failures, notes)


def _measures(fit: _Fit, centred: _Centred) -> Fields:
    rows = fit.rows
    groups = rows.groups
    has_intercept = rows.x.has_intercept
    means = groups.means(rows.weights, rows.y) * has_intercept
    total_squares = groups.weighted_squares(rows.weights, rows.y - groups.spread(means))
    has_likelihood = not rows.first_stage and not rows.errors.is_survey
    log_weights = groups.sums(np.log(rows.weights)) if "weight" in rows.columns else 0
    fields = goodness(
        fit.rss, total_squares, groups.sizes, fit.rank, has_intercept, log_weights if has_likelihood else np.nan
    )
    if centred.within:
        within_squares = groups.weighted_squares(rows.weights, centred.y)
        is_left = within_squares > _PERFECT_FIT * total_squares
        fields["within_r2"] = 1 - ratio(fit.rss, within_squares * is_left)
    return fields


def _without_rounding(fit: _Fit, centred: _Centred) -> _Fit:
    """What is left of a perfect fit is no noise."""
    groups = fit.rows.groups
    if centred.within:
        squares = centred.within.outcomes[0].squares_within_runs * 1e4  # as the effects are solved to fewer digits
    else:
        squares = groups.weighted_squares(fit.rows.weights, centred.y)
    is_perfect = fit.rss <= _PERFECT_FIT * squares
    return replace(fit, residuals=fit.residuals * groups.spread(~is_perfect)) if is_perfect.any() else fit


def _fields(rows: FramedRows, _: Standardized, threads: int, confidence: float) -> Fields:
    absorber = Absorber(rows.effects, rows.weights, threads) if rows.effects else None
    centred = _Centred.of(rows, rows.x, absorber)
    if rows.first_stage:
        fit, fields, failures, notes = _two_stages(rows, absorber, centred)
    else:
        fit = _Fit.of(rows, absorber, centred.x, centred.y)
        fields = {}
        failures = []
        notes = []
    is_in_range = np.isfinite(fit.rss) & np.isfinite(fit.curvature.sizes).all(axis=1)
    failures.insert(0, (~is_in_range, NOT_FINITE))
    if centred.within:
        failures.insert(1, (~centred.within.has_converged, NOT_CONVERGED))
    fit = _without_rounding(fit, centred)
    nan_if_failed = np.where(np.any([holds for holds, _ in failures], axis=0), np.nan, 1)

    values = fit.coefficients * nan_if_failed[:, None]
    values[:, 0] += centred.y_origin - np.vecdot(centred.origin, values)
    estimates = np.where(fit.curvature.is_kept, values, np.nan)
    means, covariances = rows.x.moments(rows.weights)
    origin = np.insert(means, 0, 0, axis=1) if centred.within else centred.origin  # effects keep the mean as it is
    bread = about_zero(fit.curvature.inverse_root(), origin) * nan_if_failed[:, None, None]
    covariance = fit.covariance(bread)
    measures = _measures(fit, centred) | fit.f_test(np.arange(rows.x.width) > 0, covariance)
    if rows.absorbed and centred.within:
        effects = centred.within.effects_beside(values, centred.within.outcomes[0])
        for levels, own in zip(rows.absorbed.effects.each, effects, strict=True):
            own *= levels.groups.spread(nan_if_failed)
        fields |= rows.absorbed.fields(effects, rows.weights)
    notes += [(rows.groups.sizes <= fit.rank, NO_RESIDUALS), *cautions(rows, covariance, estimates)]
    return {
        **fields,
        **{name: values * nan_if_failed for name, values in measures.items()},
        **_about_rows(rows),
        **term_moments(rows.frames.coding, values, means, covariances),
        "coefficients": coefficient_table(
            rows.frames, wald_tests(estimates, covariance.std_errors, covariance.df, confidence)
        ),
        "df_tests": if_positive(covariance.df) * nan_if_failed,
        "covariance_root": packed_roots(covariance.root),
        "note": notes_where(*failures, *notes),
    }


def _about_rows(rows: FramedRows) -> Fields:
    return about_outcomes(rows) | {"intercept": rows.frames.coding.intercept}


def _hopeless(rows: FramedRows) -> Reasons:
    return [(rows.groups.any(np.isinf(rows.y) | ~np.isfinite(rows.weights)), NOT_FINITE)]


def _without_fit(rows: FramedRows) -> Fields:
    return _about_rows(rows) | empty_coefficients(rows)


def fit_rows(batches: list[FramedRows], threads: int, confidence: float) -> Fields:
    fit = partial(_fields, threads=threads, confidence=confidence)
    return fit_standardized(batches, threads, fit, _hopeless, _without_fit)


def notes_on_instruments(model: Stored) -> Iterator[str]:
    for row in model.rows("first_stage") if model.has("first_stage") else []:
        f, df, p_value = (as_text(row.figure(name)) for name in ("statistic", "df", "p_value"))
        if f:
            yield f"First stage of {as_text(row.text('term'))}: F {f} on {df} df, p_value {p_value}."
    if model.has("overidentification") and (test := model.struct("overidentification")).has("statistic"):
        statistic, df, p_value = (as_text(test.figure(name)) for name in ("statistic", "df", "p_value"))
        doubt = " The instruments disagree, so some may be invalid." if test.figure("p_value") < 0.05 else ""
        yield f"Overidentification: chi-square {statistic} on {df} df, p_value {p_value}.{doubt}"
