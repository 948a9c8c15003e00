"""Tests of normality

A small p-value says that the data is not normal. With many rows, it will be small for any real data.
"""

import numpy as np

from duckstat.declare import Fields, HigherMoments, HigherSummary, Samples, Struct, Values, X, aggregate
from duckstat.numerics.inference import chi2_result, quietly
from duckstat.numerics.libraries import scipy, special

TEST = Struct("statistic p_value n")


def _standardize(values: np.ndarray) -> bool:
    """Sort and standardize in place, unless there are fewer than 3 values, or no finite spread."""
    values.sort()
    if len(values) < 3 or not 0 < values[-1] - values[0] < np.inf:
        return False
    values -= values[len(values) // 2]
    values /= values[-1] - values[0]
    values -= values.mean()
    values /= values.std(ddof=1)
    return True


@aggregate(X, state=Values(X), returns=TEST)
def shapiro(x: Samples) -> Fields:
    """The Shapiro-Wilk test. Past 5,000 rows its approximation is not valid, so the p-value is NULL.

    Example:
        SELECT shapiro(x) FROM unnest([2, 3, 3, 4, 4, 5, 6, 9, 21]) t(x)
    """
    with quietly():
        w, p = np.transpose([scipy.stats.shapiro(each) if _standardize(each) else (np.nan, np.nan) for each in x])
    return {"statistic": w, "p_value": np.where(x.n <= 5000, p, np.nan), "n": x.n}


def _anderson_darling(z: np.ndarray) -> float:
    if not _standardize(z):
        return np.nan
    return -len(z) - np.arange(1, 2 * len(z), 2) @ (special.log_ndtr(z) + special.log_ndtr(-z[::-1])) / len(z)


@aggregate(X, state=Values(X), returns=TEST)
def anderson(x: Samples) -> Fields:
    """The Anderson-Darling test. The p-value is D'Agostino and Stephens's approximation, which needs 8 rows.

    Example:
        SELECT anderson(x) FROM unnest([2, 3, 3, 4, 4, 5, 6, 9, 21]) t(x)
    """
    statistic = np.array(x.map(_anderson_darling))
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
