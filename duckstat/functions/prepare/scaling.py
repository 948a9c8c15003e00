"""Scaling

Put columns on a common scale. Each transform takes `OVER (...)`; its `_fit` and `_apply` halves prepare new
rows with statistics from training rows.
"""

import numpy as np

from duckstat.declare import (
    DDOF,
    Fields,
    HigherMoments,
    HigherSummary,
    Moments,
    Needs,
    Ordered,
    Sortable,
    Struct,
    Summary,
    X,
    aggregate,
    inlined,
    rowwise,
    transform,
)
from duckstat.declare.fits import NumberFields
from duckstat.declare.transforms import REDRAWN
from duckstat.declare.vocabulary import FREQUENCY
from duckstat.numerics.libraries import special
from duckstat.numerics.quantiles import quantiles_of

RANGE = NumberFields("fit", fields=("min", "max"), made_by="minmax_fit", ordered=True)


@inlined
def _rescaled(x: float, center: float, scale: float) -> float:
    return (x - center) / scale if 0 < scale < np.inf else np.nan


@aggregate(X, DDOF, FREQUENCY, state=Moments(X, weight=FREQUENCY), returns=Struct("mean sd"))
def zscore_fit(x: Summary, ddof: int) -> Fields:
    """The mean and standard deviation that `zscore_apply` scales by.

    Example:
        SELECT zscore_fit(x) FROM (VALUES (2), (4), (4), (6), (9)) t(x)
    """
    return {"mean": x.mean, "sd": x.sd(ddof)}


@rowwise(X, NumberFields("fit", fields=("mean", "sd"), made_by="zscore_fit", spread="sd"))
def zscore_apply(x: float, mean: float, sd: float) -> float:
    """The z-score of x under a stored `zscore_fit`.

    Example:
        SELECT zscore_apply(130, {mean: 100, sd: 15})
    """
    return _rescaled(x, mean, sd)


@aggregate(X, state=HigherMoments(X), returns=Struct("min max"))
def minmax_fit(x: HigherSummary) -> Fields:
    """The range that `minmax_apply` maps to 0 and 1.

    Example:
        SELECT minmax_fit(x) FROM (VALUES (2), (4), (10)) t(x)
    """
    return {"min": x.min, "max": x.max}


@rowwise(X, RANGE)
def minmax_apply(x: float, low: float, high: float) -> float:
    """Scales x by a stored `minmax_fit`. A value beyond the fitted range falls outside 0 to 1.

    Example:
        SELECT minmax_apply(12, {min: 2, max: 10})
    """
    return _rescaled(x, low, high - low)


@aggregate(X, state=Sortable(X), returns=Struct("median iqr"))
def robust_scale_fit(x: Ordered) -> Fields:
    """The median and interquartile range that `robust_scale_apply` scales by.

    Example:
        SELECT robust_scale_fit(x) FROM (VALUES (1), (2), (4), (7), (90)) t(x)
    """
    q1, median, q3 = quantiles_of(x, [0.25, 0.5, 0.75])
    return {"median": median, "iqr": q3 - q1}


@rowwise(X, NumberFields("fit", fields=("median", "iqr"), made_by="robust_scale_fit", spread="iqr"))
def robust_scale_apply(x: float, median: float, iqr: float) -> float:
    """Scales x by a stored `robust_scale_fit`.

    Example:
        SELECT robust_scale_apply(14, {median: 4, iqr: 5})
    """
    return _rescaled(x, median, iqr)


@aggregate(X, state=Sortable(X), returns=Struct("median mad"))
def robust_zscore_fit(x: Ordered) -> Fields:
    """The median, and the median absolute deviation times 1.4826, which estimates a normal's standard deviation.

    Example:
        SELECT robust_zscore_fit(x) FROM (VALUES (1), (2), (4), (7), (90)) t(x)
    """
    [median] = quantiles_of(x, [0.5])
    [distance] = quantiles_of(x.distances_from(np.where(np.isfinite(median), median, 0)), [0.5])
    return {"median": median, "mad": np.where(np.isfinite(median), distance / special.ndtri(0.75), np.nan)}


@rowwise(X, NumberFields("fit", fields=("median", "mad"), made_by="robust_zscore_fit", spread="mad"))
def robust_zscore_apply(x: float, median: float, mad: float) -> float:
    """Scales x by a stored `robust_zscore_fit`.

    Example:
        SELECT robust_zscore_apply(14, {median: 4, mad: 4.4})
    """
    return _rescaled(x, median, mad)


@rowwise(X, RANGE, REDRAWN)
def duckstat_minmax(x: float, low: float, high: float, redrawn: float) -> float:
    """As `minmax_apply`, but a redrawn value stays within the range."""
    if redrawn and x < low:
        x = low
    if redrawn and x > high:
        x = high
    return _rescaled(x, low, high - low)


@transform(zscore_fit, "zscore_apply")
def zscore() -> None:
    """How many standard deviations x lies from the mean. NULL where the values do not vary.

    Example:
        SELECT x, zscore(x) OVER () FROM (VALUES (2), (4), (4), (6), (9)) t(x)
    """


@transform(minmax_fit, "duckstat_minmax", Needs.THE_SAME)
def minmax() -> None:
    """Maps the least value to 0 and the greatest to 1. NULL where the values do not vary.

    Example:
        SELECT x, minmax(x) OVER () FROM (VALUES (2), (4), (10)) t(x)
    """


@transform(robust_scale_fit, "robust_scale_apply")
def robust_scale() -> None:
    """How many interquartile ranges x lies from the median.

    Example:
        SELECT x, robust_scale(x) OVER () FROM (VALUES (1), (2), (4), (7), (90)) t(x)
    """


@transform(robust_zscore_fit, "robust_zscore_apply")
def robust_zscore() -> None:
    """A z-score from the median and the scaled median absolute deviation, which outliers cannot inflate.

    Example:
        SELECT x, robust_zscore(x) OVER () FROM (VALUES (1), (2), (4), (7), (90)) t(x)
    """
