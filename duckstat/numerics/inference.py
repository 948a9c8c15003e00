"""From a statistic to its p-value and interval. Tails come from survival functions, never from 1 - cdf."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from duckstat.numerics.libraries import special

Fields = dict[str, Any]  # a result by name, with an array for each field

_WORTH_INTERPOLATING = 200
_LEAST_SMOOTH_DF = 4
_DEGREE = 24


def ratio(numerator: np.ndarray | float, denominator: np.ndarray | float) -> np.ndarray:
    """A quotient that is undefined, not infinite, where the denominator is not above 0."""
    return np.where(np.greater(denominator, 0), np.divide(numerator, denominator), np.nan)


def t_tail(t: np.ndarray, df: np.ndarray | None) -> np.ndarray:
    """P(T > t), or for the normal distribution if `df` is None."""
    return special.ndtr(-t) if df is None else special.stdtr(df, -t)


def t_quantile(q: np.ndarray | float, df: np.ndarray) -> np.ndarray:
    """Far out, where SciPy's search overflows, the tail is a power law to the last digit."""
    log_ratio = -np.log(np.minimum(q, 1 - q) * df) / df - special.betaln(df / 2, 0.5) / df  # of |t| / sqrt(df)
    size = np.where(log_ratio > 20, np.sqrt(df) * np.exp(log_ratio), np.abs(special.stdtrit(df, q)))
    return np.sign(q - 0.5) * size


@lru_cache(64)
def _critical_by_inverse_df(tail: float) -> Callable[[np.ndarray], np.ndarray] | None:
    """A polynomial in 1 / df that is right but for rounding, or None if the tail is too far out for one."""
    curve = np.polynomial.Chebyshev.interpolate(lambda x: -t_quantile(tail, 1 / x), _DEGREE, [0, 1 / _LEAST_SMOOTH_DF])
    return curve if np.abs(curve.coef[-4:]).max() < 4e-15 * curve.coef[0] else None


def t_critical(tail: np.ndarray | float, df: np.ndarray | None) -> np.ndarray:
    """The value that T exceeds with probability `tail`. For many df it is interpolated, as SciPy searches for each."""
    if df is None:
        return -special.ndtri(tail)
    if np.ndim(tail) or np.size(df) < _WORTH_INTERPOLATING or not (curve := _critical_by_inverse_df(float(tail))):
        return -t_quantile(tail, df)
    critical = curve(1 / df)
    is_small = df < _LEAST_SMOOTH_DF
    critical[is_small] = -t_quantile(tail, df[is_small])
    return critical


def p_value(statistic: np.ndarray, df: np.ndarray | None, alternative: str) -> np.ndarray:
    """For a t statistic, or a z statistic if `df` is None."""
    if alternative == "two-sided":
        return 2 * t_tail(np.abs(statistic), df)
    return t_tail(statistic if alternative == "greater" else -statistic, df)


def interval(
    estimate: np.ndarray, std_error: np.ndarray, df: np.ndarray | None, alternative: str, confidence: float
) -> Fields:
    """A one-sided interval runs to infinity on the other side."""
    margin = t_critical(tail_share(alternative, confidence), df) * std_error
    return bounded(estimate - margin, estimate + margin, alternative, -np.inf, np.inf)


def estimate_test(
    estimate: np.ndarray,
    std_error: np.ndarray,
    df: np.ndarray | None,
    alternative: str,
    confidence: float,
    distance: np.ndarray | None = None,
) -> Fields:
    """The t or z test of an estimate, which lies `distance` from its null value; by default that is 0."""
    usable_error = if_positive(std_error)
    statistic = (estimate if distance is None else distance) / usable_error
    return ({} if df is None else {"df": if_positive(df)}) | {
        "statistic": statistic,
        "p_value": p_value(statistic, df, alternative),
        "estimate": estimate,
        "std_error": std_error,
        **interval(estimate, usable_error, df, alternative, confidence),
    }


def either_tail(less: np.ndarray, greater: np.ndarray, alternative: str) -> np.ndarray:
    """The p-value from a statistic's two tail probabilities."""
    return {"less": less, "greater": greater, "two-sided": np.minimum(2 * np.minimum(less, greater), 1)}[alternative]


def tail_share(alternative: str, confidence: float) -> float:
    """The probability beyond each finite end of an interval."""
    return (1 - confidence) / (2 if alternative == "two-sided" else 1)


def bounded(low: np.ndarray, high: np.ndarray, alternative: str, least: float, most: float) -> Fields:
    """An interval, opened to `least` or `most` on the side that a one-sided test ignores."""
    undefined = np.isnan(low) | np.isnan(high)
    return {
        "ci_low": np.where(undefined, np.nan, least if alternative == "less" else np.maximum(low, least)),
        "ci_high": np.where(undefined, np.nan, most if alternative == "greater" else np.minimum(high, most)),
    }


def if_positive(values: np.ndarray) -> np.ndarray:
    return np.where(np.greater(values, 0), values, np.nan)


def chi2_result(statistic: np.ndarray, df: np.ndarray) -> Fields:
    statistic = np.where(np.greater(df, 0), np.maximum(statistic, 0), np.nan)
    return {"statistic": statistic, "df": if_positive(df), "p_value": special.chdtrc(df, statistic)}


def f_result(statistic: np.ndarray, df: np.ndarray, df_resid: np.ndarray) -> Fields:
    df = if_positive(df)
    df_resid = if_positive(df_resid)
    statistic = np.where(np.isnan(df + df_resid), np.nan, statistic)
    return {"statistic": statistic, "df": df, "df_resid": df_resid, "p_value": special.fdtrc(df, df_resid, statistic)}


def f_test_of_squares(ss: np.ndarray, df: np.ndarray, ss_resid: np.ndarray, df_resid: np.ndarray) -> Fields:
    return f_result(ratio(ratio(ss, df), ratio(ss_resid, df_resid)), df, df_resid)


_warnings_lock = threading.Lock()


@contextmanager
def quietly() -> Iterator[None]:
    """Silence a SciPy routine whose warnings the caller has dealt with. The filters are shared by all threads."""
    with _warnings_lock, warnings.catch_warnings(action="ignore"):
        yield
