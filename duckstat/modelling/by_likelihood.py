"""Fitting a regression by maximum likelihood in every group, and the fields that report it."""

from collections.abc import Callable
from functools import partial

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
from duckstat.modelling.fitting import notes_where
from duckstat.modelling.frame import FRAME
from duckstat.modelling.kept_rows import ALL_ZERO, NO_RESIDUALS, NOT_FINITE, FramedRows
from duckstat.modelling.regression import HasLikelihood, HasResiduals, MaySeparate
from duckstat.modelling.row_fits import NOT_CONVERGED, Reasons, fields_without_estimates, fit_standardized
from duckstat.modelling.standard_errors import (
    FOR_DIAGNOSIS,
    UNCERTAINTY,
    Covariance,
    cautions,
    classic_covariance,
    kind_of_errors,
    packed_roots,
    robust_covariance,
)
from duckstat.numerics.families import Binomial, Family, Gaussian
from duckstat.numerics.inference import Fields, if_positive, ratio
from duckstat.numerics.likelihood import Estimates, Maximizer, maximum_likelihood
from duckstat.numerics.links import Link
from duckstat.numerics.matrices import about_zero, diagonals
from duckstat.numerics.sandwich import ScoredRows
from duckstat.numerics.separation import SEPARATED_ETA
from duckstat.numerics.standardizing import Standardized
from duckstat.numerics.term_matrix import TermMatrix
from duckstat.numerics.within_likelihood import BesideEffects, maximum_within

LIKELIHOOD_MEASURES = Struct("deviance null_deviance aic")
LIKELIHOOD_FIELDS = Struct(
    Struct(coefficients=TESTED), LIKELIHOOD_MEASURES, "dispersion log_likelihood df_resid", Struct(converged=BOOLEAN),
    SEPARATION, UNCERTAINTY, FOR_DIAGNOSIS, FRAME, TERM_MOMENTS,
)  # fmt: skip
_AT_THE_EDGE = (
    "The fit did not converge, as when this link takes a mean to 0 or a chance to 1. Use the default link, and "
    "marginal_effects for differences."
)
ALL_SEPARATED = (
    "The predictors separate the outcomes, so no term has a finite estimate. "
    "Leave out the predictor that gives the outcome away, or take fewer terms."
)


def _null_deviance(x: TermMatrix, family: Family) -> np.ndarray:
    if not x.has_intercept:
        return family.deviance(np.zeros(len(x)))
    if not family.offset.any():
        return family.deviance(family.constant_fit()[x.groups.owners])
    only_intercept = Standardized(TermMatrix.of_intercept(x.groups), np.ones((len(x.groups), 1, 1)))
    return family.deviance(maximum_likelihood(only_intercept, family).eta)


def _measures(rows: FramedRows, family: Family, fit: Estimates) -> Fields:
    """The dispersion is Pearson's, as in R. A survey has no likelihood."""
    x = rows.x
    df_resid = x.groups.sizes - np.count_nonzero(~fit.is_collinear, axis=1) - rows.absorbed_parameters
    deviance = family.deviance(fit.eta)
    measures = {
        "deviance": deviance,
        "null_deviance": _null_deviance(x, family),
        "dispersion": ratio(x.groups.sums(family.squared_residuals(fit.eta)), df_resid) if family.has_dispersion else 1,
        "log_likelihood": np.nan if rows.errors.is_survey else family.log_likelihood(fit.eta, deviance),
        "df_resid": df_resid,
    }
    return {name: np.where(fit.has_values, values, np.nan) for name, values in measures.items()}


def about_outcomes(rows: FramedRows) -> Fields:
    return kind_of_errors(rows) | {
        "outcome_mean": rows.groups.means(rows.weights, rows.y),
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


def _notes(rows: FramedRows, family: Family, fit: Estimates, df: np.ndarray, others: Reasons) -> pa.Array:
    edged_links = (Link.IDENTITY, Link.LOG) if isinstance(family, Binomial) else (Link.IDENTITY, Link.SQRT)
    has_edge = family.link in edged_links and not isinstance(family, Gaussian)
    is_separated = fit.is_separated.any(axis=1)
    has_no_estimate = ~fit.has_values | (fit.is_collinear | fit.is_separated).all(axis=1)
    return notes_where(
        (is_separated & has_no_estimate, ALL_SEPARATED),
        (fit.is_collinear.all(axis=1) & (rows.effects is None), ALL_ZERO),
        (~is_separated & ~fit.converged & has_edge, _AT_THE_EDGE),
        (~is_separated & ~fit.converged, NOT_CONVERGED),
        *others,
        (np.isnan(df), NO_RESIDUALS),
    )


def _covariance(rows: FramedRows, terms: Standardized, family: Family, fit: Estimates, fields: Fields) -> Covariance:
    """`fields` gains the roots."""
    assert fit.inverse_root is not None
    bread = _bread(fit.inverse_root, terms.to_units, fit.has_values)
    if fit.within:  # the effects keep the mean eta as it is, whatever the slopes are
        means, _ = rows.x.moments(fit.within.absorber.weights)
        bread = about_zero(bread, np.insert(means, 0, 0, axis=1))
    if rows.errors.are_classic:
        df = if_positive(fields["df_resid"]) if family.has_dispersion else np.full(len(bread), np.inf)
        covariance = classic_covariance(bread, np.sqrt(fields["dispersion"]), df)
    else:
        scores = family.at(fit.eta)[1]
        if fit.within:
            weights = fit.within.absorber.weights
            scored = ScoredRows(fit.within.x, scores * (weights > 0), weights, fit.inverse_root, fit.within.absorber)
        else:
            scored = ScoredRows(terms.x, scores, family.fishers_weights(fit.eta), fit.inverse_root)
        covariance = robust_covariance(bread, scored, rows, fields["df_resid"], is_least_squares=False)
        fields["leverage_root"] = packed_roots(bread)
    fields["covariance_root"] = packed_roots(covariance.root)
    return covariance


def _likelihood_fields(
    rows: FramedRows, terms: Standardized, family: Family, fit: Estimates, confidence: float
) -> Fields:
    fields = _measures(rows, family, fit)
    estimates = np.where(fit.is_collinear | fit.is_separated, np.nan, fit.values)
    df = np.full(len(estimates), np.inf)
    std_errors = np.full(estimates.shape, np.nan)
    notes = []
    if fit.inverse_root is not None:  # which a penalized fit lacks
        covariance = _covariance(rows, terms, family, fit, fields)
        df = covariance.df
        std_errors = covariance.std_errors
        notes = cautions(rows, covariance, estimates)
        parameters = rows.groups.sizes - fields["df_resid"] + family.extra_parameters
        fields["aic"] = 2 * (parameters - fields["log_likelihood"])
    df = np.where(fit.has_values, df, np.nan)
    if rows.absorbed:
        fields |= rows.absorbed.fields(fit.effects, rows.weights)

    is_separated_row = rows.groups.spread(np.any(fit.is_separated, axis=1)) & (np.abs(fit.eta) > SEPARATED_ETA)
    return fields | {
        "coefficients": coefficient_table(rows.frames, wald_tests(estimates, std_errors, df, confidence)),
        **separation_fields(rows.frames, fit.is_separated, fit.values),
        **term_moments(rows.frames.coding, fit.values, *moments_of_terms(rows, is_separated_row), fit.is_separated),
        **about_outcomes(rows),
        "converged": fit.converged,
        "df_tests": df,
        "note": _notes(rows, family, fit, df, notes),
    }


Solver = Callable[[Maximizer, Standardized, Family], tuple[Family, Estimates]]


def likelihood_fits(
    batches: list[FramedRows],
    threads: int,
    family: type[Family],
    confidence: float,
    own_fields: Callable[[Fields, Family], Fields] = lambda fields, _: fields,
    alpha: float = 0,
    solver: Solver = lambda maximize, terms, outcomes: (outcomes, maximize(terms, outcomes)),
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
        maximize: Maximizer = partial(maximum_likelihood, alpha=alpha)
        if rows.effects:
            maximize = maximum_within
            terms = BesideEffects(terms.x, terms.to_units, rows.effects, threads)
        outcomes, estimates = solver(maximize, terms, outcomes_of(rows))
        return own_fields(_likelihood_fields(rows, terms, outcomes, estimates, confidence), outcomes)

    def without_fit(rows: FramedRows) -> Fields:
        return fields_without_estimates(rows.frames) | about_outcomes(rows)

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
