"""Small linear algebra on covariance matrices, and arrays as nested lists."""

import numpy as np

from duckstat.engine.columns import Column
from duckstat.engine.results import Lists

SINGULAR = 1e-13  # an eigenvalue of a correlation matrix below this share of the largest is rounding


def inverse_root(covariance: np.ndarray, drop_singular: bool = False) -> np.ndarray | None:
    """W with W'W the inverse, found on the correlation scale so that units do not matter.

    None if the matrix is not finite, or is singular and those directions are not to be dropped.
    """
    sd = np.sqrt(np.diagonal(covariance))
    if not np.isfinite(covariance).all() or not np.isfinite(sd).all():
        return None
    sd = np.where(sd > 0, sd, np.inf)
    variances, directions = np.linalg.eigh(covariance / sd / sd[:, None])
    kept = variances > SINGULAR * variances[-1]
    if not (kept.all() or (drop_singular and kept.any())):
        return None
    return (directions[:, kept] / np.sqrt(variances[kept])).T / sd


def root(scatter: np.ndarray) -> np.ndarray:
    """R with R'R = scatter, for one finite matrix or a stack. What is only rounding becomes exactly 0."""
    sd = np.sqrt(np.maximum(np.diagonal(scatter, axis1=-2, axis2=-1), 0))[..., None, :]
    scale = np.where(sd > 0, sd, 1)
    variances, directions = np.linalg.eigh(scatter / scale / scale.mT)
    return (directions * np.sqrt(np.where(variances > 1e-14, variances, 0))[..., None, :]).mT * sd


def lists_of(array: np.ndarray) -> Lists:
    """Each group's vector or matrix as a list. It is NULL where all its items are NaN."""
    filled = ~np.isnan(array).all(axis=tuple(range(1, array.ndim)))
    items = array[filled].ravel()
    if array.ndim == 3:
        return Lists(filled * array.shape[1], Lists(np.full(filled.sum() * array.shape[1], array.shape[2]), items))
    return Lists(filled * array.shape[1], items)


def names_of(columns: list[Column], groups: int) -> Lists:
    """The columns' names, once for each group."""
    return Lists(np.full(groups, len(columns)), [column.name for column in columns] * groups)
