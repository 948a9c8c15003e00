"""Least squares from co-moments, for a batch of groups at once."""

from dataclasses import dataclass

import numpy as np

from duckstat.numerics.double_double import add, add_to_row_and_column, exact_sum, pair_at, set_pair
from duckstat.numerics.matrices import diagonals
from duckstat.numerics.products import Products
from duckstat.numerics.sweep import COLLINEAR_IN_DOUBLE_DOUBLE, ROUNDING_OF_VALUES, Rounding, sweep
from duckstat.runtime.jit import compiled


@dataclass(frozen=True)
class LeastSquares:
    """For each group, the least-squares fit of the last column on those before it.

    Column 0 is the intercept. A column that is not fitted, because earlier ones explain it, has NaN throughout.
    """

    coefficients: np.ndarray
    inverse: np.ndarray  # of X'WX
    origin: np.ndarray  # of each column, with 0 for the intercept
    inverse_root: np.ndarray  # the lower triangular T for which T'T inverts X'WX, with X taken about that origin
    rss: np.ndarray
    aliases: np.ndarray  # for each column that is not fitted, its coefficients on those that are; else 0


@compiled
def _restore_origin(sums: np.ndarray, origin: np.ndarray, is_swept: np.ndarray) -> None:
    """In swept sums, turn the intercept at the origin into the intercept at 0."""
    for group in range(len(sums)):
        matrix = sums[group]
        y = sums.shape[1] - 1
        for column in range(1, y):
            if is_swept[group, column]:
                add_to_row_and_column(matrix, 0, (-origin[group, column - 1], 0.0), column)
        set_pair(matrix, y, 0, add(pair_at(matrix, y, 0), (origin[group, y - 1], 0.0)))


def least_squares(x: Products, intercept: bool = True, rounding: Rounding = ROUNDING_OF_VALUES) -> LeastSquares:
    about_zero = x.about(np.zeros_like(x.origin)).sums
    squares = diagonals(about_zero[..., 0])[:, 1:-1]
    if intercept:
        sums = x.sums.copy()
        variation = diagonals(x.scatter)[:, :-1]
        least_for_intercept = 0.0
    else:
        sums = about_zero
        variation = squares
        least_for_intercept = np.inf
    negligible = np.insert(COLLINEAR_IN_DOUBLE_DOUBLE * variation, 0, least_for_intercept, axis=1)
    is_swept, inverse_root = sweep(sums, negligible, np.insert(rounding * np.sqrt(squares), 0, 0, axis=1))
    if intercept:
        _restore_origin(sums, np.ascontiguousarray(x.origin), is_swept)

    swept = sums[..., 0]
    is_defined = (x.n > 0) & np.isfinite(x.scatter).all(axis=(1, 2))
    is_fitted = is_swept & is_defined[:, None]
    rss = np.where(swept[:, -1, -1] > 1e-30 * x.scatter[:, -1, -1], swept[:, -1, -1], 0)  # 0 for a perfect fit
    return LeastSquares(
        coefficients=np.where(is_fitted, swept[:, -1, :-1], np.nan),
        inverse=np.where(is_fitted[:, :, None] & is_fitted[:, None, :], -swept[:, :-1, :-1], np.nan),
        origin=np.insert(x.origin[:, :-1], 0, 0, axis=1) if intercept else np.zeros(is_swept.shape),
        inverse_root=inverse_root,
        rss=np.where(is_defined, rss, np.nan),
        aliases=np.where(~is_swept[:, :, None] & is_fitted[:, None, :], swept[:, :-1, :-1], 0),
    )


def without_outcome(x: Products, rounding: Rounding) -> LeastSquares:
    """For what a fit says of the columns themselves. A column of zeros stands in for the outcome."""
    padded = Products(np.pad(x.origin, [(0, 0), (0, 1)]), np.pad(x.sums, [(0, 0), (0, 1), (0, 1), (0, 0)]))
    return least_squares(padded, rounding=rounding)


def ridge_coefficients(x: Products, alpha: np.ndarray) -> np.ndarray:
    """Least squares with `alpha`, which has an item for each group and predictor, added to their sums of squares."""
    sums = x.sums.copy()
    predictors = np.arange(1, x.origin.shape[1])
    high, low = np.moveaxis(sums[:, predictors, predictors], -1, 0)
    total, lost = exact_sum.__wrapped__(high, alpha)  # type: ignore[attr-defined]
    sums[:, predictors, predictors] = np.stack([total, low + lost], axis=-1)
    return least_squares(Products(x.origin, sums)).coefficients
