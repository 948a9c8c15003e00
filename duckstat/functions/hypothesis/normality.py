"""Tests of normality

A small p-value says that the data is not normal. With many rows, it will be small for any real data.
"""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial.polynomial import polyval

from duckstat.declare import Fields, HigherMoments, HigherSummary, Samples, Struct, Values, X, aggregate
from duckstat.numerics.inference import chi2_result
from duckstat.numerics.libraries import special

TEST = Struct("statistic p_value n")
# Royston's (1995) corrections of the last two weights, as polynomials in 1 / √n.
_OF_LAST_WEIGHTS = (
    (0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633),
    (0, 0.221157, -0.147981, -2.071190, 4.434685, -2.706056),
)


def _standardized(x: Samples) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The groups of each size from 3, and each one's sorted z-scores. Those are NaN without a finite spread."""
    x.sort()
    for groups, z in x.by_size():
        if z.shape[1] >= 3:
            z -= z[:, [z.shape[1] // 2]]
            z /= z[:, [-1]] - z[:, [0]]
            z -= z.mean(axis=1, keepdims=True)
            z /= z.std(axis=1, ddof=1, keepdims=True)
            yield groups, z


def _shapiro_weights(n: int) -> np.ndarray:
    scores = special.ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    weights = scores / np.sqrt(scores @ scores)
    if n > 3:
        count = 1 if n <= 5 else 2
        last = weights[-count:] + [polyval(n**-0.5, each) for each in _OF_LAST_WEIGHTS[-count:]]
        weights[count:-count] *= np.sqrt((1 - 2 * last @ last) / (1 - 2 * weights[-count:] @ weights[-count:]))
        weights[-count:] = last
        weights[:count] = -last[::-1]
    return weights


def _shapiro_p(w: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Exact for three rows. For more, a function of W is nearly normal (Royston, 1995)."""
    of_three = np.maximum(6 / np.pi * np.arcsin(np.sqrt(w)) - 2, 0)
    y = np.log1p(-w)
    few_mean = polyval(n, (0.5440, -0.39978, 0.025054, -6.714e-4))
    few_sd = np.exp(polyval(n, (1.3822, -0.77857, 0.062767, -0.0020322)))
    of_few = special.ndtr((few_mean + np.log(np.maximum(-2.273 + 0.459 * n - y, 0))) / few_sd)
    mean = polyval(np.log(n), (-1.5861, -0.31082, -0.083751, 0.0038915))
    sd = np.exp(polyval(np.log(n), (-0.4803, -0.082676, 0.0030302)))
    return np.select([n == 3, n <= 11, n <= 5000], [of_three, of_few, special.ndtr((mean - y) / sd)], np.nan)


@aggregate(X, state=Values(X), returns=TEST)
def shapiro(x: Samples) -> Fields:
    """The Shapiro-Wilk test. Past 5,000 rows its approximation is not valid, so the p-value is NULL.

    Example:
        SELECT shapiro(x) FROM unnest([2, 3, 3, 4, 4, 5, 6, 9, 21]) t(x)
    """
    w = np.full(len(x.n), np.nan)
    for groups, z in _standardized(x):
        n = z.shape[1]
        w[groups] = np.minimum((z @ _shapiro_weights(n)) ** 2 / (n - 1), 1)
    return {"statistic": w, "p_value": _shapiro_p(w, x.n.astype(float)), "n": x.n}


@aggregate(X, state=Values(X), returns=TEST)
def anderson(x: Samples) -> Fields:
    """The Anderson-Darling test. The p-value is D'Agostino and Stephens's approximation, which needs 8 rows.

    Example:
        SELECT anderson(x) FROM unnest([2, 3, 3, 4, 4, 5, 6, 9, 21]) t(x)
    """
    statistic = np.full(len(x.n), np.nan)
    for groups, z in _standardized(x):
        n = z.shape[1]
        statistic[groups] = -n - (special.log_ndtr(z) + special.log_ndtr(-z[:, ::-1])) @ np.arange(1, 2 * n, 2) / n
    a = np.minimum(statistic * (1 + 0.75 / x.n + 2.25 / x.n**2), 153)  # beyond this the last parabola turns upwards
    p = np.select(
        [x.n < 8, a < 0.2, a < 0.34, a < 0.6],
        [
            np.nan,
            -np.expm1(-13.436 + 101.14 * a - 223.73 * a**2),
            -np.expm1(-8.318 + 42.796 * a - 59.938 * a**2),
            np.exp(0.9177 - 4.279 * a - 1.38 * a**2),
        ],
        np.exp(1.2937 - 5.709 * a + 0.0186 * a**2),
    )
    return {"statistic": statistic, "p_value": p, "n": x.n}


@aggregate(X, state=HigherMoments(X), returns=Struct("statistic df p_value n"))
def jarque_bera(x: HigherSummary) -> Fields:
    """The Jarque-Bera test, from skewness and kurtosis. Its chi-square p-value suits some thousands of rows or more.

    Example:
        SELECT jarque_bera(x) FROM unnest([2, 3, 3, 4, 4, 5, 6, 9, 21]) t(x)
    """
    return chi2_result(x.n / 6 * (x.skewness**2 + x.kurtosis**2 / 4), np.where(x.n > 0, 2, 0)) | {"n": x.n}
