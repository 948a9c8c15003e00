"""Satterthwaite's degrees of freedom, from how surely a covariance is known.

Each of the `changes` is what the covariance would gain from one of some independent errors, of standard size, in the
variances. Without any, the degrees of freedom are infinite.
"""

import numpy as np


def degrees_of_freedom(root: np.ndarray, changes: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """Of each row's weighted sum."""
    variances = np.sum((contrasts @ root.T) ** 2, axis=1)
    shares = np.vecdot(contrasts @ changes, contrasts) / variances
    return 2 / np.sum(shares**2, axis=0)


def joint_degrees_of_freedom(root: np.ndarray, changes: np.ndarray, contrasts: np.ndarray) -> float:
    """Of an F test's denominator, by Fai and Cornelius's (1996) rule, as in lmerTest."""
    _, _, directions = np.linalg.svd(root @ contrasts.T, full_matrices=False)
    each = degrees_of_freedom(root, changes, directions @ contrasts)
    if not np.ptp(each) > 1e-8:
        return float(each[0])
    if each.min() <= 2:
        return 2.0
    total = np.sum(each / (each - 2))
    return float(2 * total / (total - len(each)))
