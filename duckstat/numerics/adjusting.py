"""P-values adjusted for the other tests of their family."""

import numpy as np

from duckstat.runtime.threads import interruptible


def adjust(p: np.ndarray, method: str) -> np.ndarray:
    """Of sorted p-values. A family may be large, so each step works in place."""
    m = len(p)
    if method == "bonferroni":
        adjusted = np.full(m, float(m))
    elif method in ("holm", "hochberg"):
        adjusted = np.arange(m, 0, -1, dtype=float)
    else:
        adjusted = np.arange(1.0, m + 1)
        np.divide(m, adjusted, out=adjusted)
        if method == "by":
            adjusted *= adjusted.sum() / max(m, 1)  # 1 + 1/2 + ... + 1/m
    adjusted *= p
    if method == "holm":
        np.maximum.accumulate(adjusted, out=adjusted)
    else:
        np.minimum.accumulate(adjusted[::-1], out=adjusted[::-1])
    return np.minimum(adjusted, 1, out=adjusted)


def adjusted_within(p: np.ndarray, sizes: np.ndarray, method: str) -> np.ndarray:
    """Of families that lie end to end. NaN is no test."""
    adjusted = np.full(len(p), np.nan)
    for family in interruptible(np.split(np.arange(len(p)), np.cumsum(sizes)[:-1])):
        tests = family[np.argsort(p[family])][: np.count_nonzero(~np.isnan(p[family]))]
        adjusted[tests] = adjust(p[tests], method)
    return adjusted
