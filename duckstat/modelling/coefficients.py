"""The fields that every regression reports of its estimates.

An array has a row for each group, whose first item is the intercept's, even in a model that has none.
"""

import numpy as np

from duckstat.declare.shapes import List, Struct, Table
from duckstat.declare.vocabulary import Y
from duckstat.engine.api.sqltypes import BOOLEAN, DOUBLE, VARCHAR
from duckstat.engine.calls.results import Lists
from duckstat.modelling.coding import Coding
from duckstat.modelling.formula import Formula
from duckstat.modelling.frame_batches import FrameBatch
from duckstat.numerics.inference import Fields, estimate_test
from duckstat.numerics.matrices import diagonals, times_vectors
from duckstat.numerics.newton import Curvature
from duckstat.runtime.threads import interruptible

RESPONSE = Y.but(doc="The value to predict.")
ESTIMATES = Table("term estimate")
TESTED = Table("term estimate std_error statistic p_value ci_low ci_high")
SEPARATION = Struct(separated=List(VARCHAR), stand_ins=List(DOUBLE))
TERM_MOMENTS = Struct(term_means=List(DOUBLE), contribution_sds=List(DOUBLE), term_is_binary=List(BOOLEAN))
_LEFT_BY_ROUNDING = 1e-14  # of a variance from which a part is taken


def coefficient_table(frames: FrameBatch, columns: Fields, has_intercept: bool | None = None) -> Lists:
    is_listed = np.ones(1 + frames.coding.size, bool)
    is_listed[0] = frames.coding.lists_intercept if has_intercept is None else has_intercept
    table = {name: values[:, is_listed].ravel() for name, values in columns.items()}
    return Lists(
        np.full(len(frames), is_listed.sum()),
        table | {"term": frames.term_names(is_listed)},
        np.ones(len(frames), bool),
    )


def wald_tests(estimates: np.ndarray, std_errors: np.ndarray, df: np.ndarray, confidence: float) -> Fields:
    """The columns of a `TESTED` table. They are z tests if any `df` is infinite."""
    std_errors = np.where(np.isnan(estimates), np.nan, std_errors)
    tests = estimate_test(estimates, std_errors, None if np.isinf(df).any() else df[:, None], "two-sided", confidence)
    tests.pop("df", None)
    return tests


def separation_fields(frames: FrameBatch, is_separated: np.ndarray, values: np.ndarray) -> Fields:
    """The fields `SEPARATION`. In a group that has no fit, the values are NaN."""
    counts = np.count_nonzero(is_separated, axis=1)
    has_stand_in = is_separated & ~np.isnan(values)
    return {
        "separated": Lists(counts, frames.term_names(is_separated), np.ones(len(frames), bool)),
        "stand_ins": Lists(np.count_nonzero(has_stand_in, axis=1), values[has_stand_in]),
    }


def contribution_sds(
    formula: Formula, formula_term: np.ndarray, slopes: np.ndarray, covariances: np.ndarray
) -> np.ndarray:
    """For each of the formula's terms, the standard deviation of what it adds.

    Whatever of an interaction its own lower terms could fit counts as theirs. So neither the origin of a number nor the
    choice of a reference level matters. It is NaN if the covariances have too few digits to tell.
    """
    terms = list(map(set, formula.terms))
    slopes = slopes.copy()
    variances = np.empty((len(slopes), len(terms)))
    for number in interruptible(reversed(range(len(terms)))):  # they are sorted by their order
        own = np.flatnonzero(formula_term == number)
        with_each = times_vectors(covariances[:, :, own], slopes[:, own])
        variances[:, number] = np.vecdot(slopes[:, own], with_each[:, own])
        if len(terms[number]) > 1:
            lower = np.flatnonzero([terms[other] < terms[number] for other in formula_term])
            if len(lower):
                fitted, gain = Curvature.of(covariances[:, lower[:, None], lower]).step(with_each[:, lower])
                slopes[:, lower] += fitted
                left = variances[:, number] - 2 * gain
                variances[:, number] = np.where(left < _LEFT_BY_ROUNDING * variances[:, number], np.nan, left)
    return np.sqrt(np.maximum(variances, 0))


def term_moments(
    coding: Coding,
    estimates: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    is_separated: np.ndarray | None = None,
) -> Fields:
    """The fields `TERM_MOMENTS`, from the means and covariances of the terms without the intercept."""
    has_fit = ~np.isnan(estimates).all(axis=1)
    formula_term = np.array(coding.formula_term, np.int64)
    slopes = np.nan_to_num(estimates[:, 1:])
    sds = contribution_sds(coding.layout.formula, formula_term, slopes, covariances)
    has_underflowed = (diagonals(covariances) < 1e-300) & (np.abs(means) < 1e-140) & (slopes != 0)
    sds[has_underflowed.any(axis=1) | ~np.isfinite(covariances).all(axis=(1, 2))] = np.nan
    if is_separated is not None:
        groups, terms = np.nonzero(is_separated[:, 1:])
        sds[groups, formula_term[terms]] = np.nan
    is_binary = (np.abs(diagonals(covariances) - means * (1 - means)) < 1e-12) & (means > 1e-11) & (means < 1 - 1e-11)
    return {
        "term_is_binary": Lists(has_fit * means.shape[1], is_binary[has_fit].ravel(), has_fit),
        "term_means": Lists(has_fit * means.shape[1], means[has_fit].ravel(), has_fit),
        "contribution_sds": Lists(has_fit * sds.shape[1], sds[has_fit].ravel(), has_fit),
    }
