"""Scaling

Put columns on a common scale. Each transform takes `OVER (...)`; its `_fit` and `_apply` halves prepare new
rows with statistics from training rows.
"""

from duckstat.accumulators import Moments, Summary
from duckstat.functions.shared.declare import aggregate
from duckstat.functions.shared.results import Fields, Struct
from duckstat.functions.shared.vocabulary import DDOF, X


@aggregate(X, DDOF, state=Moments(X), returns=Struct("mean sd"))
def zscore_fit(x: Summary, ddof: int) -> Fields:
    """The mean and standard deviation that `zscore_apply` scales by.

    Example:
        SELECT zscore_fit(x) FROM (VALUES (2), (4), (4), (6), (9)) t(x)
    """
    return {"mean": x.mean, "sd": x.sd(ddof)}
