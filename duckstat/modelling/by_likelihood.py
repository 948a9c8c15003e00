"""Fitting a regression by maximum likelihood in every group, and the fields that report it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckstat.declare.shapes import Struct
from duckstat.engine.api.sqltypes import BOOLEAN
from duckstat.engine.fits.stored import Stored
from duckstat.modelling.coefficients import (
    SEPARATION,
    TERM_MOMENTS,
    TESTED,
    coefficient_table,
    separation_fields,
    term_moments,
    wald_tests,
)
from duckstat.modelling.fitting import CannotFit, each_batch, notes_where
from duckstat.modelling.frame import FRAME
from duckstat.modelling.frame_batches import FrameBatch
from duckstat.modelling.kept_rows import ALL_ZERO, NO_RESIDUALS, NO_ROWS, NOT_FINITE, FramedRows
from duckstat.modelling.regression import HasLikelihood, HasResiduals, MaySeparate
from duckstat.modelling.standard_errors import (
    FOR_DIAGNOSIS,
    UNCERTAINTY,
    classic_covariance,
    kind_of_errors,
    packed_roots,
    robust_covariance,
)
from duckstat.numerics.families import Family
from duckstat.numerics.inference import Fields, if_positive, ratio
from duckstat.numerics.likelihood import Estimates, maximum_likelihood
from duckstat.numerics.matrices import diagonals
from duckstat.numerics.sandwich import ScoredRows
from duckstat.numerics.separation import SEPARATED_ETA
from duckstat.numerics.standardizing import Standardized, standardized_parts
from duckstat.numerics.term_matrix import TermMatrix
from duckstat.runtime.threads import map_on_threads

LIKELIHOOD_MEASURES = Struct("deviance null_deviance aic")
LIKELIHOOD_FIELDS = Struct(
    Struct(coefficients=TESTED), LIKELIHOOD_MEASURES, "dispersion log_likelihood df_resid", Struct(converged=BOOLEAN),
    SEPARATION, UNCERTAINTY, FOR_DIAGNOSIS, FRAME, TERM_MOMENTS,
)  # fmt: skip
NOT_CONVERGED = "The fit did not converge. Look for wild values, or take fewer terms."
_WORTH_THREADS = 20_000  # rows
ALL_SEPARATED = (
    "The predictors separate the outcomes, so no term has a finite estimate. "
    "Leave out the predictor that gives the outcome away, or take fewer terms."
)


@dataclass(frozen=True)
class _Part:
    """Some groups' rows, with their terms as a solver needs them, or else with the reason that they have no fit."""

    rows: FramedRows
    terms: Standardized | None
    note: str = ""

    @property
    def places(self) -> np.ndarray:
        return self.rows.places


Reasons = list[tuple[np.ndarray, str]]  # for which groups each holds, and its text


def _standard_parts(rows: FramedRows, reasons: Reasons, alpha: float) -> Iterator[_Part]:
    is_left = np.ones(len(rows.groups), bool)
    for holds, text in [(rows.groups.sizes == 0, NO_ROWS), *reasons]:
        if (is_left & holds).any():
            yield _Part(rows[is_left & holds], None, text)
            is_left &= ~holds
    if is_left.any():
        rows = rows[is_left]
        least_scales = np.sqrt(alpha / rows.groups.sums(rows.weights)) if alpha else None
        for places, terms in standardized_parts(rows.x, least_scales):
            yield _Part(rows[places], terms, "" if terms else NOT_FINITE)


def fit_standardized(
    batches: list[FramedRows],
    threads: int,
    fit: Callable[[FramedRows, Standardized], Fields],
    hopeless: Callable[[FramedRows], Reasons],
    without_fit: Callable[[FramedRows], Fields],
    alpha: float = 0,
) -> Fields:
    """Run `fit` on the groups that are not `hopeless`, and whose terms are finite. The others get `without_fit`."""

    def fit_part(part: _Part) -> Fields:
        if part.terms is None:
            raise CannotFit(part.note, without_fit(part.rows))
        return fit(part.rows, part.terms)

    def parts_of(rows: FramedRows) -> list[_Part]:
        return list(_standard_parts(rows, hopeless(rows), alpha))

    pieces = [piece for batch in batches for piece in batch.in_pieces()]
    threads = threads if sum(len(piece.x) for piece in pieces) >= _WORTH_THREADS else 0
    parts = [part for own in map_on_threads(parts_of, pieces, threads) for part in own]
    return each_batch(fit_part, parts, threads, about=lambda part: part.rows.header())


def fields_without_estimates(frames: FrameBatch, has_intercept: bool | None = None) -> Fields:
    """The terms are still listed."""
    nothing = np.full((len(frames), 1 + frames.coding.size), np.nan)
    return {
        "coefficients": coefficient_table(frames, {"estimate": nothing}, has_intercept),
        **separation_fields(frames, np.zeros(nothing.shape, bool), nothing),
        "converged": False,
    }


def _null_deviance(x: TermMatrix, family: Family) -> np.ndarray:
    if not x.has_intercept:
        return family.deviance(np.zeros(len(x)))
    if not family.offset.any():
        return family.deviance(family.constant_fit()[x.groups.owners])
    only_intercept = Standardized(TermMatrix.of_intercept(x.groups), np.ones((len(x.groups), 1, 1)))
    return family.deviance(maximum_likelihood(only_intercept, family).eta)


def _measures(x: TermMatrix, family: Family, fit: Estimates) -> Fields:
    """The dispersion is Pearson's, as in R."""
    df_resid = x.groups.sizes - np.count_nonzero(~fit.is_collinear, axis=1)
    deviance = family.deviance(fit.eta)
    measures = {
        "deviance": deviance,
        "null_deviance": _null_deviance(x, family),
        "dispersion": ratio(x.groups.sums(family.squared_residuals(fit.eta)), df_resid) if family.has_dispersion else 1,
        "log_likelihood": family.log_likelihood(fit.eta, deviance),
        "df_resid": df_resid,
    }
    return {name: np.where(fit.has_values, values, np.nan) for name, values in measures.items()}


def _about_outcomes(rows: FramedRows, se: str) -> Fields:
    return kind_of_errors(se, rows.clusters) | {
        "outcome_mean": rows.groups.weighted_sums(rows.weights, rows.y) / rows.groups.sums(rows.weights),
        "weighted": rows.groups.any(rows.weights != 1),
    }


def moments_of_terms(rows: FramedRows, is_separated_row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The average row leaves out those that are separated, whose stand-ins would move every row's contributions."""
    means, covariances = rows.x.moments(rows.weights)
    is_left_out = is_separated_row & rows.groups.spread(rows.groups.any(~is_separated_row))
    if is_left_out.any():
        means, _ = rows.x.moments(np.where(is_left_out, 0, rows.weights))
    return means, covariances


def _bread(inverse_root: np.ndarray, to_units: np.ndarray, has_values: np.ndarray) -> np.ndarray:
    """The root of the covariance in the terms' own units, or NaN if a column of it is too small for a double."""
    bread = inverse_root @ to_units.mT
    has_underflowed = (diagonals(inverse_root) != 0) & (np.abs(diagonals(bread)) < np.finfo(float).tiny)
    return np.where((has_values & ~has_underflowed.any(axis=1))[:, None, None], bread, np.nan)


def _notes(fit: Estimates, df: np.ndarray) -> pa.Array:
    is_separated = fit.is_separated.any(axis=1)
    has_no_estimate = ~fit.has_values | (fit.is_collinear | fit.is_separated).all(axis=1)
    return notes_where(
        (is_separated & has_no_estimate, ALL_SEPARATED),
        (fit.is_collinear.all(axis=1), ALL_ZERO),
        (~is_separated & ~fit.converged, NOT_CONVERGED),
        (np.isnan(df), NO_RESIDUALS),
    )


def _likelihood_fields(
    rows: FramedRows, terms: Standardized, family: Family, fit: Estimates, se: str, confidence: float
) -> Fields:
    fields = _measures(rows.x, family, fit)
    is_robust = se != "classic" or rows.clusters is not None
    df = np.where(fit.has_values, np.inf, np.nan)
    if family.has_dispersion and not is_robust:
        df = if_positive(fields["df_resid"])
    std_errors = np.full(fit.values.shape, np.nan)

    if fit.inverse_root is not None:  # which a penalized fit lacks
        bread = _bread(fit.inverse_root, terms.to_units, fit.has_values)
        if is_robust:
            scores = family.at(fit.eta)[1]
            no_origin = np.zeros(fit.values.shape)
            scored = ScoredRows(terms.x, scores, family.fishers_weights(fit.eta), no_origin, fit.inverse_root)
            covariance = robust_covariance(bread, scored, se, rows.clusters, fields["df_resid"], is_least_squares=False)
            fields["leverage_root"] = packed_roots(bread)
        else:
            covariance = classic_covariance(bread, np.sqrt(fields["dispersion"]), df)
        std_errors = covariance.std_errors
        parameters = rows.groups.sizes - fields["df_resid"] + family.extra_parameters
        fields |= {"covariance_root": packed_roots(covariance.root), "aic": 2 * (parameters - fields["log_likelihood"])}

    estimates = np.where(fit.is_collinear | fit.is_separated, np.nan, fit.values)
    is_separated_row = rows.groups.spread(np.any(fit.is_separated, axis=1)) & (np.abs(fit.eta) > SEPARATED_ETA)
    return fields | {
        "coefficients": coefficient_table(rows.frames, wald_tests(estimates, std_errors, df, confidence)),
        **separation_fields(rows.frames, fit.is_separated, fit.values),
        **term_moments(rows.frames.coding, fit.values, *moments_of_terms(rows, is_separated_row), fit.is_separated),
        **_about_outcomes(rows, se),
        "converged": fit.converged,
        "df_tests": df,
        "note": _notes(fit, df),
    }


Solver = Callable[[Standardized, Family], tuple[Family, Estimates]]


def likelihood_fits(
    batches: list[FramedRows],
    threads: int,
    family: type[Family],
    confidence: float,
    se: str = "classic",
    own_fields: Callable[[Fields, Family], Fields] = lambda fields, _: fields,
    alpha: float = 0,
    solver: Solver | None = None,
) -> Fields:
    """The `LIKELIHOOD_FIELDS` of each group, or what `own_fields` makes of them.

    A `solver` may estimate a parameter of the family as well.
    """

    def outcomes_of(rows: FramedRows) -> Family:
        return family(rows.y, rows.weights, rows.offset, rows.groups)

    def hopeless(rows: FramedRows) -> Reasons:
        y_is_constant = rows.groups.minima(rows.y) == rows.groups.maxima(rows.y)
        has_no_start = ~np.isfinite(outcomes_of(rows).constant_fit())
        never_varies = has_no_start & y_is_constant & ~rows.groups.any(np.isinf(rows.y))
        return [(never_varies, "y is the same in every row."), (has_no_start, NOT_FINITE)]

    def fit(rows: FramedRows, terms: Standardized) -> Fields:
        outcomes = outcomes_of(rows)
        if solver:
            outcomes, estimates = solver(terms, outcomes)
        else:
            estimates = maximum_likelihood(terms, outcomes, alpha)
        return own_fields(_likelihood_fields(rows, terms, outcomes, estimates, se, confidence), outcomes)

    def without_fit(rows: FramedRows) -> Fields:
        return fields_without_estimates(rows.frames) | _about_outcomes(rows, se)

    return fit_standardized(batches, threads, fit, hopeless, without_fit, alpha)


class LikelihoodModel(MaySeparate, HasResiduals, HasLikelihood):
    """A stored model from `likelihood_fits`. A subclass names its `family`."""

    measures = "deviance null_deviance df_resid dispersion aic"
    same_rows: tuple[str, ...] = ("null_deviance",)

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        self.link = self.family.link

    @property
    def dispersion(self) -> float:
        return self.stored.figure("dispersion") if self.family.has_dispersion else 1.0

    @property
    def estimated_dispersion(self) -> float | None:
        return self.dispersion if self.family.has_dispersion else None

    @property
    def misfit(self) -> float:
        return self.stored.figure("deviance") if self.family.has_dispersion else super().misfit
