"""Rotations of factor loadings, which have a row for each column and a column for each factor."""

import numpy as np

_MOST_STEPS = 1000
_SETTLED = 1e-5  # R stops at this gain too
_PROMAX_POWER = 4


def varimax(loadings: np.ndarray) -> np.ndarray:
    """The orthogonal matrix that makes the squared loadings vary most, with Kaiser's normalization."""
    lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
    unit = loadings / np.where(lengths > 0, lengths, 1)
    rotation = np.eye(loadings.shape[1])
    before = 0.0
    for _ in range(_MOST_STEPS):
        rotated = unit @ rotation
        left, sizes, right = np.linalg.svd(unit.T @ (rotated**3 - rotated * np.mean(rotated**2, axis=0)))
        rotation = left @ right
        if sizes.sum() <= before * (1 + _SETTLED):
            break
        before = sizes.sum()
    return rotation


def promax(loadings: np.ndarray) -> np.ndarray:
    """The oblique matrix that brings varimax's loadings nearest their fourth powers (Hendrickson and White, 1964)."""
    first = varimax(loadings)
    rotated = loadings @ first
    second = np.linalg.lstsq(rotated, np.sign(rotated) * np.abs(rotated) ** _PROMAX_POWER)[0]
    return first @ second * np.linalg.norm(np.linalg.inv(second), axis=1)  # so that each factor's variance is 1


def in_standard_order(loadings: np.ndarray) -> np.ndarray:
    """The matrix that puts the factors in the order of their squared loadings, and makes each one's sum positive."""
    order = np.argsort(-np.sum(loadings**2, axis=0), kind="stable")
    return np.diag(np.where(loadings.sum(axis=0) < 0, -1.0, 1.0))[:, order]
