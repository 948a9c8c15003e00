"""Sums of squares that notice when they leave a double's range."""

import math

import numpy as np

from duckstat.numerics.summary import within_range
from duckstat.runtime.jit import inlined


@inlined
def square(x: float) -> float:
    """x², but above 0 unless x is 0, and NaN rather than so large that a sum of finite numbers could overflow."""
    if 1e140 < abs(x) < math.inf:
        return math.nan
    return 1e-300 if 0 < abs(x) < 1e-150 else x * x


def mean_square(total: np.ndarray, n: np.ndarray) -> np.ndarray:
    """From a sum of `square`s. It is infinite only if a value was."""
    return np.where(total == np.inf, total, within_range(total)) / np.where(n > 0, n, np.nan)
