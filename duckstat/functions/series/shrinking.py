"""Slopes that are shrunk towards 0 as far as a series' noise could explain them."""

import numpy as np

from duckstat.declare import interruptible
from duckstat.functions.series.background import robust_sd


def shrunk_slopes(x: np.ndarray, y: np.ndarray, noise: float, families: np.ndarray) -> np.ndarray:
    """The slopes of y on x's rows, each under a normal prior whose variance is learned from it and its family."""
    gram = x @ x.T / noise
    products = x @ y / noise
    sizes = np.bincount(families)
    variances = np.full(len(x), max(np.mean(y**2), noise) * 10)
    for _ in interruptible(range(12)):
        sds = np.sqrt(variances)
        inverse = np.linalg.inv(sds[:, None] * gram * sds + np.eye(len(x)))
        slopes = sds * (inverse @ (sds * products))
        settled = np.maximum(1 - np.diagonal(inverse), 1e-9)  # how far each slope is decided by the rows
        of_family = (np.bincount(families, slopes**2) / np.bincount(families, settled))[families]
        variances = np.where(sizes[families] > 1, (slopes**2 + 2 * of_family) / (settled + 2), of_family)
        variances = np.minimum(variances, 1e10 * noise)
    return slopes


def long_run_variance(remainder: np.ndarray, steps: float) -> float:
    """It is `steps` times the variance of the mean of so many values in a row."""
    sd = robust_sd(remainder)
    clipped = np.nan_to_num(remainder).clip(-3 * sd, 3 * sd)
    correlation = np.clip(np.nan_to_num(clipped[1:] @ clipped[:-1] / (clipped @ clipped)), 0, 0.99)
    return sd**2 * min((1 + correlation) / (1 - correlation), steps)
