"""Scaling

Put columns on a common scale. Each transform takes `OVER (...)`; its `_fit` and `_apply` halves prepare new
rows with statistics from training rows.
"""

import numpy as np

from duckstat.accumulators import Moments, Summary
from duckstat.engine.parameters import NumberFields
from duckstat.functions.shared.declare import aggregate, rowwise
from duckstat.functions.shared.results import Fields, Struct
from duckstat.functions.shared.vocabulary import DDOF, X


@aggregate(X, DDOF, state=Moments(X), returns=Struct("mean sd"))
def zscore_fit(x: Summary, ddof: int) -> Fields:
    """The mean and standard deviation that `zscore_apply` scales by.

    Example:
        SELECT zscore_fit(x) FROM (VALUES (2), (4), (4), (6), (9)) t(x)
    """
    return {"mean": x.mean, "sd": x.sd(ddof)}


@rowwise(X, NumberFields("fit", fields=("mean", "sd"), made_by="zscore_fit"))
def zscore_apply(x: float, mean: float, sd: float) -> float:
    """The z-score of x under a stored `zscore_fit`.

    Example:
        SELECT zscore_apply(130, {mean: 100, sd: 15})
    """
    return (x - mean) / sd if sd > 0 else np.nan
