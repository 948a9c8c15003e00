"""Small linear algebra on covariance matrices."""

import numpy as np

SINGULAR = 1e-13  # an eigenvalue of a correlation matrix below this share of the largest is rounding


def inverse_roots(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For one finite matrix or a stack, W with W'W the inverse, found on the correlation scale so units do not matter.

    Also which rows of W are kept. Those of singular directions are 0.
    """
    sd = np.sqrt(np.diagonal(covariances, axis1=-2, axis2=-1))[..., None, :]
    sd = np.where(sd > 0, sd, np.inf)
    variances, directions = np.linalg.eigh(covariances / sd / sd.mT)
    is_kept = variances > SINGULAR * variances[..., -1:]
    return directions.mT / np.sqrt(np.where(is_kept, variances, np.inf))[..., None] / sd, is_kept


def inverse_root(covariance: np.ndarray, drop_singular: bool = False) -> np.ndarray | None:
    """The same for one matrix. None if it is not finite, or is singular and those directions are not to be dropped."""
    if not np.isfinite(covariance).all() or (np.diagonal(covariance) < 0).any():
        return None
    whiten, is_kept = inverse_roots(covariance)
    return whiten[is_kept] if is_kept.all() or (drop_singular and is_kept.any()) else None


def root(scatter: np.ndarray) -> np.ndarray:
    """R with R'R = scatter, for one finite matrix or a stack. What is only rounding becomes exactly 0."""
    sd = np.sqrt(np.maximum(diagonals(scatter), 0))[..., None, :]
    scale = np.where(sd > 0, sd, 1)
    variances, directions = np.linalg.eigh(scatter / scale / scale.mT)
    return (directions * np.sqrt(np.where(variances > 1e-14, variances, 0))[..., None, :]).mT * sd


def diagonals(matrices: np.ndarray) -> np.ndarray:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def times_vectors(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each of a stack of matrices times its own vector."""
    return np.einsum("...ij,...j->...i", matrices, vectors)


def about_zero(root: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """A root that multiplies (1, x - origin) as one that multiplies (1, x). It may be a stack."""
    moved = root.copy()
    moved[..., 0] -= times_vectors(root, origin)
    return moved


def column_lengths(matrix: np.ndarray) -> np.ndarray:
    """Also where their squares would leave a double's range."""
    return np.hypot.reduce(matrix, axis=-2)


def lower_triangular(roots: np.ndarray) -> np.ndarray:
    """For each square root R, the lower triangular T for which T'T is R'R. No item on its diagonal is negative."""
    lower = np.flip(np.linalg.qr(roots[..., ::-1], mode="r"), axis=(-2, -1))
    return np.where(diagonals(lower)[..., None] < 0, -lower, lower)
