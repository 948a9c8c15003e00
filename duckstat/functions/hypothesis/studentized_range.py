"""The upper tail of the studentized range of k normal means.

SciPy's is 1 - cdf, which is 0 or noise below 1e-11, and takes tens of milliseconds a value. This integrates the
tail itself with the trapezoid rule, which converges geometrically for such smooth, vanishing integrands.
"""

from functools import lru_cache

import numpy as np

from duckstat.numerics.libraries import scipy, special

_STEP = 0.15
_OFFSETS = np.arange(-60, 61) * _STEP


def _range_tail(w: np.ndarray, k: int) -> np.ndarray:
    """P(range > w): the largest value is z, and not all the others lie within w of it."""
    z = w[:, None] / 2 + _OFFSETS
    below = special.ndtr(z)
    some_lower = -np.expm1((k - 1) * np.log1p(-np.minimum(special.ndtr(z - w[:, None]) / below, 1)))
    return k * _STEP / np.sqrt(2 * np.pi) * np.sum(np.exp(-(z**2) / 2) * below ** (k - 1) * some_lower, axis=1)


def upper_tail(q: float, k: int, df: float) -> float:
    """The mean of P(range > q·s) over the estimate s of the standard deviation, integrated in log s."""
    if k == 2 or not 0 < q < 1e150:
        return 2 * special.stdtr(df, -q / np.sqrt(2))
    width = 1 / np.sqrt(2 * df)
    peak = -np.log1p(q**2 / (2 * df)) / 2  # where the integrand peaks for k = 2; more means move it towards 0
    top = min(0, max(peak, np.log(2 * np.sqrt(2 * np.log(k)) / q)))
    step = min(0.06, width / 2)
    u = np.arange(peak - 9 * width - 36 / df, top + 9 * width, step)
    log_scale = np.log(2) + df / 2 * (np.log(df / 2) - 1) - special.gammaln(df / 2)
    if df > 1000:  # Stirling's series, as the terms above cancel
        log_scale = np.log(df / np.pi) / 2 - 1 / (6 * df) + 1 / (45 * df**3)
    density = np.exp(log_scale - df * (np.expm1(2 * u) / 2 - u))
    return min(step * density @ _range_tail(q * np.exp(u), k), 1)


@lru_cache(4096)
def critical_value(tail: float, k: int, df: float) -> float:
    """The q with this upper tail. It lies between the one for a single pair and Bonferroni's for all pairs."""
    single, bonferroni = -np.sqrt(2) * special.stdtrit(df, [tail / 2, tail / (k * (k - 1))])
    if k == 2:
        return single
    return scipy.optimize.brentq(lambda q: upper_tail(q, k, df) / tail - 1, single, 1.01 * bonferroni, rtol=1e-13)
