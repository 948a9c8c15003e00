"""Quantile regression

How predictors move the median, or any other quantile. The fit keeps the rows in memory.
"""

from functools import partial

import numpy as np

from duckstat.declare import CONFIDENCE, Column, Constant, Domain, Fields, Samples, Struct, Values
from duckstat.modelling import (
    FRAME,
    MISSING,
    PREDICTORS,
    RESPONSE,
    TERM_MOMENTS,
    TESTED,
    FramedRows,
    HasIntervals,
    Roles,
    Terms,
    coefficient_table,
    framed_rows,
    model,
    notes_where,
    term_moments,
)
from duckstat.modelling.coefficients import wald_tests
from duckstat.modelling.kept_rows import ALL_ZERO, NO_RESIDUALS, NOT_FINITE
from duckstat.modelling.predictors import NAMED_FORMULA
from duckstat.modelling.row_fits import NOT_CONVERGED, Reasons, empty_coefficients, fit_standardized
from duckstat.modelling.standard_errors import UNCERTAINTY, packed_roots
from duckstat.numerics.inference import if_positive
from duckstat.numerics.libraries import special
from duckstat.numerics.linear_quantiles import linear_quantile, row_spreads
from duckstat.numerics.matrices import column_lengths, lower_triangular, root, times_vectors
from duckstat.numerics.newton import Curvature
from duckstat.numerics.standardizing import Standardized, centers_and_sizes
from duckstat.numerics.term_matrix import TermMatrix
from duckstat.runtime.threads import map_on_threads

QUANTILE = Constant("quantile", 0.5, domain=Domain("from 0.001 to 0.999", 0.001, 0.999), doc="Which quantile of y.")
_NO_DENSITY = (
    "So many values of y are equal, or the rows are so few, that the errors are unknown. For counts or ratings, use "
    "glm or ordinal."
)
_SAME_FIT = 1e-7  # on the standard scale


def _bandwidths(quantile: float, n: np.ndarray) -> np.ndarray:
    """Hall and Sheather's, halved until they stay within 0 and 1."""
    z = special.ndtri(quantile)
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    widths = (special.ndtri(0.975) ** 2 * 1.5 * density**2 / (2 * z * z + 1) / n) ** (1 / 3)
    return widths / 2 ** np.maximum(np.ceil(np.log2(widths / min(quantile, 1 - quantile))), 0)


def _standard_root(
    x: TermMatrix, rises: np.ndarray, widths: np.ndarray, quantile: float, plain: Curvature
) -> np.ndarray:
    """Of Hendricks and Koenker's sandwich. Each row's density follows from how far the fit `rises` over two widths."""
    densities = np.where(rises > _SAME_FIT, 2 * x.groups.spread(widths) / rises, 0)
    curvature = Curvature.of(x.products(densities, densities)[0] * plain.is_kept[:, None] * plain.is_kept[:, :, None])
    is_known = (curvature.rank == plain.rank) & ~x.groups.any(np.isnan(rises))
    inverse_root = curvature.inverse_root()
    found = np.sqrt(quantile * (1 - quantile)) * root(x.gram()) @ inverse_root.mT @ inverse_root
    return np.where(is_known[:, None, None], found, np.nan)


def _fit(rows: FramedRows, terms: Standardized, quantile: float, confidence: float, threads: int) -> Fields:
    x = terms.x
    groups = rows.groups
    # The scale has a say in which of several equally good fits is found, so it must not depend on the rows' order.
    sorted_y = np.sort(rows.y) if len(groups) == 1 else rows.y[groups.order(rows.y)]
    centers, scales = centers_and_sizes(sorted_y, groups, may_center=x.has_intercept)
    y = (rows.y - groups.spread(centers)) / groups.spread(scales)
    widths = _bandwidths(quantile, groups.sizes)
    quantiles = [np.full(len(groups), quantile), quantile - widths, quantile + widths]
    solve = partial(linear_quantile, x, y, spreads=row_spreads(x))
    standard, lower, upper = map_on_threads(solve, quantiles, len(quantiles) if threads and len(groups) == 1 else 0)

    plain = Curvature.of(x.gram())
    to_units = terms.to_units * scales[:, None, None]
    values = times_vectors(to_units, plain.zeroed(standard, ~plain.is_kept))
    values[:, 0] += centers
    df = if_positive(groups.sizes - plain.rank)
    roots = _standard_root(x, x.times(upper - lower), widths, quantile, plain)
    has_errors = np.isfinite(roots).all(axis=(1, 2)) & (df > 0)
    roots[has_errors] = lower_triangular(roots[has_errors])
    roots = roots @ to_units.mT
    has_errors &= np.isfinite(roots).all(axis=(1, 2))
    roots[~has_errors] = np.nan
    estimates = np.where(plain.is_kept, values, np.nan)
    residuals = (y - x.times(standard)) * groups.spread(scales)
    return {
        **term_moments(rows.frames.coding, values, *rows.x.moments(rows.weights)),
        "coefficients": coefficient_table(rows.frames, wald_tests(estimates, column_lengths(roots), df, confidence)),
        "quantile": np.full(len(groups), quantile),
        "loss": groups.weighted_sums(quantile - (residuals < 0), residuals) / groups.sizes,
        "df_resid": df,
        "df_tests": df,
        "outcome_mean": groups.means(rows.weights, rows.y),
        "covariance_root": packed_roots(roots),
        "note": notes_where(
            (np.isnan(standard).any(axis=1), NOT_CONVERGED),
            (plain.rank == 0, ALL_ZERO),
            (np.isnan(df), NO_RESIDUALS),
            (~has_errors, _NO_DENSITY),
        ),
    }


def _hopeless(rows: FramedRows) -> Reasons:
    return [(~np.isfinite(rows.groups.maxima(rows.y) - rows.groups.minima(rows.y)), NOT_FINITE)]


class QuantileRegression(HasIntervals):
    title = "Quantile regression"
    measures = "quantile loss df_resid"
    tests_by_f = True


@model(
    RESPONSE, PREDICTORS, QUANTILE, NAMED_FORMULA, CONFIDENCE.but(by_name=True), MISSING,
    kind=QuantileRegression,
    state=Values(PREDICTORS, RESPONSE),
    returns=Struct(Struct(coefficients=TESTED), "quantile loss df_resid", UNCERTAINTY, FRAME, TERM_MOMENTS),
)  # fmt: skip
def quantile_regression(
    samples: Samples, y: list[Column], predictors: Terms, quantile: float, confidence: float
) -> Fields:
    """A quantile of y as a weighted sum of the terms, as R's `rq`. Wild values of y hardly move it.

    The errors are quantreg's `nid`, which allow for unequal spreads. `loss` is the mean pinball loss. Several fits may
    be equally good, as any value between the middle two is a median. It then gives one between them, and R an end.
    From 20,000 rows on, which one may depend on their order.

    Example:
        SELECT quantile_regression(2 * i + i * sin(i) / 2, {x: i}, 0.9).coefficients FROM range(200) t(i)
    """
    fit = partial(_fit, quantile=quantile, confidence=confidence, threads=samples.threads)
    batches = framed_rows(samples, predictors, Roles(y))
    return fit_standardized(batches, samples.threads, fit, _hopeless, empty_coefficients) | {"se": "nid"}
