"""Time to an event

Each row has a time, and whether the event happened then or the row was only followed until then. A row that is censored
at the time of an event is still at risk of it. As in R, times that differ only by rounding are tied, which is by up to
1.5e-8 of the mean time. These functions keep the rows in memory.
"""

import numpy as np

from duckstat.declare import (
    BIGINT,
    CONFIDENCE,
    GRP,
    NOT_NEGATIVE,
    Accumulator,
    Fields,
    LabelLimit,
    Lists,
    Outcome,
    Samples,
    Struct,
    Table,
    Values,
    aggregate,
    interruptible,
)
from duckstat.declare.parameters import Duration
from duckstat.numerics.inference import chi2_result, ratio, t_critical
from duckstat.numerics.newton import Curvature
from duckstat.numerics.segments import Segments

DURATION = Duration(
    "time", domain=NOT_NEGATIVE, doc="The time until the event, or until the row was last seen. An INTERVAL is in days."
)
EVENT = Outcome("event", doc="Whether the event happened: BOOLEAN, or 0 or 1.")
MOST_LOGRANK_GROUPS = 1000
_COUNTS_AT_ONCE = 1 << 18
_ROUNDING = 2.0**-26
CURVE = Table("time", Struct(n_at_risk=BIGINT), "n_events estimate std_error ci_low ci_high")


def with_ties(time: np.ndarray, groups: Segments | None = None) -> np.ndarray:
    """In each group, each run of times that differ only by rounding becomes its first. Whole numbers are exact."""
    groups = groups or Segments.of_one(len(time))
    if not (has_fractions := groups.any(time != np.floor(time))).any():
        return time
    order = groups.order(time)
    is_distinct = groups.run_starts(time[order])
    distinct = time[order[is_distinct]]
    lists = groups.where(is_distinct)
    medians = distinct[lists.starts[:-1] + lists.sizes // 2]
    means = lists.sums(distinct / lists.spread(lists.sizes))
    typical = np.minimum(means, 10 * medians)  # so that a wild time ties none
    is_new = np.diff(distinct, prepend=-np.inf) > lists.spread(np.where(has_fractions, _ROUNDING * typical, 0))
    is_new[lists.starts[:-1]] = True
    if is_new.all():
        return time
    tied = np.empty_like(time)
    tied[order] = distinct[is_new][np.cumsum(is_new) - 1][np.cumsum(is_distinct) - 1]
    return tied


def _risk_table(time: np.ndarray, event: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each time with an event: the time, the rows at risk, and the events."""
    times, events = np.unique(time[event == 1], return_counts=True)
    return times, len(time) - np.searchsorted(np.sort(time), times), events


def _curve(time: np.ndarray, event: np.ndarray, confidence: float) -> np.ndarray:
    times, at_risk, events = _risk_table(with_ties(time), event)
    survival = np.cumprod(1 - events / at_risk)
    error_of_log = np.sqrt(np.cumsum(ratio(events / at_risk, at_risk - events)))
    factor = np.exp(t_critical((1 - confidence) / 2, None) * error_of_log)
    return np.array(
        [times, at_risk, events, survival, survival * error_of_log, survival / factor, np.minimum(survival * factor, 1)]
    )


@aggregate(DURATION, EVENT, CONFIDENCE, state=Values(DURATION, EVENT), returns=CURVE)
def kaplan_meier(rows: Samples, confidence: float) -> Lists:
    """The share that has not yet had the event, after each time at which one happened. Without events it is NULL.

    The error is Greenwood's, and the interval is found for the logarithm, as in R's `survfit`.

    Example:
        SELECT unnest(kaplan_meier(weeks, quit), recursive := true)
        FROM (VALUES (2, true), (3, false), (5, true), (5, true), (8, false)) t(weeks, quit)
    """
    curves = rows.map(lambda group: _curve(group[0], group[1], confidence))
    names = ("time", "n_at_risk", "n_events", "estimate", "std_error", "ci_low", "ci_high")
    return Lists(np.array([curve.shape[1] for curve in curves]), dict(zip(names, np.hstack(curves), strict=True)))


def _logrank(time: np.ndarray, event: np.ndarray, labels: np.ndarray) -> tuple[float, int]:
    """The statistic and its degrees of freedom."""
    time = with_ties(time)
    times, at_risk, events = _risk_table(time, event)
    distinct, group = np.unique(labels, return_inverse=True)
    k = len(distinct)
    sorted_times = np.split(time[np.lexsort([time, group])], np.cumsum(np.bincount(group))[:-1])
    if k < 2 or not len(times):
        return np.nan, 0
    spread = events * np.nan_to_num(ratio(at_risk - events, at_risk - 1))
    excess = np.bincount(group, event, k)
    covariance = np.zeros((k, k))
    for some in interruptible(np.array_split(np.arange(len(times)), 1 + k * len(times) // _COUNTS_AT_ONCE)):
        shares = np.array([len(own) - np.searchsorted(own, times[some]) for own in sorted_times]) / at_risk[some]
        excess -= shares @ events[some]
        covariance -= shares * spread[some] @ shares.T
    np.fill_diagonal(covariance, 0)
    np.fill_diagonal(covariance, -covariance.sum(axis=1))  # as each row adds up to 0, without the rounding
    curvature = Curvature.of(covariance[None])
    _, [gain] = curvature.step(excess[None])
    return 2 * gain, int(curvature.rank[0])


def _logrank_state() -> tuple[Accumulator, list[Accumulator]]:
    return Values(DURATION, EVENT, GRP), [LabelLimit(GRP, MOST_LOGRANK_GROUPS)]


@aggregate(DURATION, EVENT, GRP, state=_logrank_state, returns=Struct("statistic df p_value n"))
def logrank(rows: Samples, _: list) -> Fields:
    """The log-rank test of whether up to 1,000 groups share one survival curve, as R's `survdiff`.

    Example:
        SELECT logrank(i % 9 + 3 * (i % 2), i % 5 > 0, i % 2) FROM range(40) t(i)
    """
    statistic, df = np.transpose(rows.map(lambda group: _logrank(*group)))
    return chi2_result(statistic, df) | {"n": rows.n}
