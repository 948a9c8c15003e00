"""From a statistic to its p-value and interval. Tails come from survival functions, never from 1 - cdf."""

import numpy as np
from scipy import special

from duckstat.functions.shared.results import Fields, Struct

ESTIMATE_TEST = Struct("statistic df p_value estimate std_error ci_low ci_high effect_size n")


def ratio(numerator: np.ndarray | float, denominator: np.ndarray | float) -> np.ndarray:
    """A quotient that is undefined, not infinite, where the denominator is not above 0."""
    return np.where(np.greater(denominator, 0), np.divide(numerator, denominator), np.nan)


def t_tail(t: np.ndarray, df: np.ndarray | None) -> np.ndarray:
    """P(T > t), or for the normal distribution if `df` is None."""
    return special.ndtr(-t) if df is None else special.stdtr(df, -t)


def t_critical(tail: float, df: np.ndarray | None) -> np.ndarray:
    """The value that T exceeds with probability `tail`."""
    return -special.ndtri(tail) if df is None else -special.stdtrit(df, tail)


def p_value(statistic: np.ndarray, df: np.ndarray | None, alternative: str) -> np.ndarray:
    """For a t statistic, or a z statistic if `df` is None."""
    if alternative == "two-sided":
        return 2 * t_tail(np.abs(statistic), df)
    return t_tail(statistic if alternative == "greater" else -statistic, df)


def interval(
    estimate: np.ndarray, std_error: np.ndarray, df: np.ndarray | None, alternative: str, confidence: float
) -> Fields:
    """A one-sided interval runs to infinity on the other side."""
    margin = t_critical((1 - confidence) / (2 if alternative == "two-sided" else 1), df) * std_error
    endless = np.where(np.isnan(estimate + margin), np.nan, np.inf)
    return {
        "ci_low": -endless if alternative == "less" else estimate - margin,
        "ci_high": endless if alternative == "greater" else estimate + margin,
    }


def estimate_test(
    estimate: np.ndarray,
    std_error: np.ndarray,
    df: np.ndarray | None,
    alternative: str,
    confidence: float,
    distance: np.ndarray | None = None,
) -> Fields:
    """The t or z test of an estimate, which lies `distance` from its null value; by default that is 0."""
    usable_error = np.where(std_error > 0, std_error, np.nan)
    statistic = (estimate if distance is None else distance) / usable_error
    return {
        "statistic": statistic,
        "df": df if df is None else np.where(df > 0, df, np.nan),
        "p_value": p_value(statistic, df, alternative),
        "estimate": estimate,
        "std_error": std_error,
        **interval(estimate, usable_error, df, alternative, confidence),
    }
