"""Standard errors of least squares that allow for unequal variances (MacKinnon and White, 1985)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from duckstat.numerics.matrices import inverse_root
from duckstat.numerics.term_matrix import TermMatrix

_FITS_ITSELF = 1 - 1e-10  # a row's leverage


@dataclass(frozen=True)
class Robust:
    std_errors: np.ndarray
    f: float  # Wald's test of the slopes
    df: float


def _wald_f(slopes: np.ndarray, covariance: np.ndarray, unknown: np.ndarray) -> tuple[float, float]:
    """The test, and its degrees of freedom, of all contrasts that do not depend on a row which fits itself.

    `unknown` has each such row's influence on the slopes.
    """
    contrasts = scipy.linalg.null_space(unknown, rcond=1e-8).T if unknown.size else np.eye(len(slopes))
    whiten = inverse_root(contrasts @ covariance @ contrasts.T) if contrasts.size else None
    f = np.nan if whiten is None else np.mean((whiten @ contrasts @ slopes) ** 2)
    return f, len(contrasts) or np.nan


def _meat(
    blocks: Iterator[np.ndarray], r_inverse: np.ndarray, fitted_y: np.ndarray, residual_length: float, kind: str
) -> tuple[np.ndarray, np.ndarray]:
    """Σ residual²·qq' over the rows q of Q, where X = QR, and the rows of Q that fit themselves."""
    meat, self_fitting = np.zeros_like(r_inverse), [np.empty((0, len(r_inverse)))]
    for block in blocks:
        q = block[:, :-1] @ r_inverse
        residuals, leverage = (block[:, -1] - q @ fitted_y) / residual_length, np.einsum("ij,ij->i", q, q)
        if kind in ("hc2", "hc3"):
            self_fitting.append(q[leverage > _FITS_ITSELF])
            residuals /= np.where(leverage > _FITS_ITSELF, np.inf, 1 - leverage) ** (0.5 if kind == "hc2" else 1)
        q *= residuals[:, None]
        meat += q.T @ q
    return meat, np.vstack(self_fitting)


def sandwich(x: TermMatrix, y: np.ndarray, weights: np.ndarray, estimates: np.ndarray, kind: str) -> Robust:
    """`estimates` has NaN for each column that is not fitted. The rows are gone through twice, a block at a time."""
    is_fitted, std_errors = ~np.isnan(estimates), np.full(len(estimates), np.nan)
    size, has_intercept = int(is_fitted.sum()), is_fitted[0]
    if not 0 < size < len(y):
        return Robust(std_errors, np.nan, np.nan)
    centers, y_center = np.zeros(x.width), 0
    if has_intercept:  # centring keeps an offset out of the factorisation
        centers[x.numeric], y_center = x.numbers.mean(axis=1), y.mean()

    def weighted_blocks() -> Iterator[np.ndarray]:
        for rows, block in x.dense_blocks():
            yield np.column_stack([(block - centers)[:, is_fitted], y[rows] - y_center]) * np.sqrt(weights[rows, None])

    r = np.empty((0, size + 1))
    for block in weighted_blocks():
        r = np.linalg.qr(np.vstack([r, block]), mode="r")  # type: ignore[assignment]
    r_inverse = scipy.linalg.solve_triangular(r[:size, :size], np.eye(size), check_finite=False)
    residual_length = abs(r[size, size])

    meat, self_fitting = _meat(weighted_blocks(), r_inverse, r[:size, size], residual_length, kind)
    if kind == "hc1":
        meat *= len(y) / (len(y) - size)

    bread = r_inverse.copy()
    if has_intercept:
        bread[0] -= centers[is_fitted] @ r_inverse
    lengths = np.linalg.norm(bread, axis=1)
    bread /= lengths[:, None]
    units = lengths * residual_length  # of the estimates. The rest of the work is free of them.
    covariance, influence = bread @ meat @ bread.T, self_fitting @ bread.T
    influence[np.abs(influence) < 1e-8] = 0
    std_errors[is_fitted] = np.where(influence.any(axis=0), np.nan, units * np.sqrt(np.diagonal(covariance)))
    slopes = slice(1 if has_intercept else 0, None)
    scaled = estimates[is_fitted] / units
    return Robust(std_errors, *_wald_f(scaled[slopes], covariance[slopes, slopes], influence[:, slopes]))
