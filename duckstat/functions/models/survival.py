"""Time to an event

Each row has a time, and whether the event happened then or the row was only followed until then. A row that is censored
at the time of an event is still at risk of it. As in R, times that differ only by rounding are tied, which is by up to
1.5e-8 of the mean time. These functions keep the rows in memory.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from duckstat.declare import (
    BIGINT,
    CONFIDENCE,
    FINITE,
    GRP,
    NOT_NEGATIVE,
    Accumulator,
    Column,
    Fields,
    Label,
    LabelLimit,
    Lists,
    Outcome,
    Samples,
    Struct,
    Table,
    Values,
    WrongCall,
    aggregate,
    compiled,
    interruptible,
    spell,
)
from duckstat.declare.parameters import Duration
from duckstat.numerics.inference import chi2_result, ratio, t_critical
from duckstat.numerics.levels import Levels
from duckstat.numerics.newton import Curvature
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import numbered

DURATION = Duration(
    "time", domain=NOT_NEGATIVE, doc="The time until the event, or until the row was last seen. An INTERVAL is in days."
)
EVENT = Outcome("event", doc="Whether the event happened: BOOLEAN, or 0 or 1.")
START = Duration(
    "start",
    None,
    by_name=True,
    domain=FINITE,
    sample="",
    doc="The time after which the row came to be at risk. A row whose `time` is no later is skipped.",
)
STRATUM = Label("stratum", None, by_name=True, doc="A label. Only the rows that share it are compared.")
MOST_LOGRANK_GROUPS = 1000
_PAIRS_AT_ONCE = 1 << 28
_CELLS_AT_ONCE = 1 << 18  # of the groups' covariance matrices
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
    typical = np.abs(np.minimum(means, 10 * medians))  # so that a wild time ties none
    is_new = np.diff(distinct, prepend=-np.inf) > lists.spread(np.where(has_fractions, _ROUNDING * typical, 0))
    is_new[lists.starts[:-1]] = True
    if is_new.all():
        return time
    tied = np.empty_like(time)
    tied[order] = distinct[is_new][np.cumsum(is_new) - 1][np.cumsum(is_distinct) - 1]
    return tied


class RiskTable(NamedTuple):
    """It has a line for each distinct time of each group."""

    order: np.ndarray  # of the rows, by group and time
    sizes: np.ndarray  # how many rows each line has
    groups: Segments  # of the lines
    times: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray


def risk_table(time: np.ndarray, event: np.ndarray, rows: Segments, signs: np.ndarray | None = None) -> RiskTable:
    """A row with the sign -1 marks the start of another, which is not at risk until after then."""
    order = rows.order(time)
    time = time[order]
    is_first = rows.run_starts(time)
    firsts = np.flatnonzero(is_first)
    groups = rows.where(is_first)
    before = np.arange(len(time) + 1) if signs is None else np.append(0, np.cumsum(signs[order]))
    at_risk = groups.spread(before[rows.starts[1:]]) - before[firsts]
    sizes = np.diff(firsts, append=len(time))
    return RiskTable(order, sizes, groups, time[firsts], at_risk, np.add.reduceat(event[order], firsts))


def followed(samples: Samples, time: list[Column], start: list[Column]) -> Samples:
    """The rows that were at risk for some time."""
    if not start:
        return samples
    starts, ends = (samples.values_of(each[0]) for each in (start, time))
    lengths = ends - starts
    rounding = _ROUNDING * np.abs(starts) * (lengths != np.floor(lengths))
    if len(wrong := np.flatnonzero(lengths < -rounding)):
        raise WrongCall(
            f"start is {spell(float(starts[wrong[0]]))} where time is {spell(float(ends[wrong[0]]))}, but must come "
            "before it. Count both from the same origin."
        )
    is_kept = lengths > rounding
    return replace(samples, data=samples.data.compress(is_kept, axis=1), n=Segments(samples.n).counts(is_kept))


@aggregate(DURATION, EVENT, CONFIDENCE, START, state=Values(DURATION, EVENT, START), returns=CURVE)
def kaplan_meier(rows: Samples, time: list[Column], confidence: float, start: list[Column]) -> Lists:
    """The share that has not yet had the event, after each time at which one happened. Without events it is NULL.

    The error is Greenwood's, and the interval is found for the logarithm, as in R's `survfit`.

    Example:
        SELECT unnest(kaplan_meier(weeks, quit), recursive := true)
        FROM (VALUES (2, true), (3, false), (5, true), (5, true), (8, false)) t(weeks, quit)
    """
    rows = followed(rows, time, start)
    times, event = rows.data[:2]
    owners = Segments(rows.n)
    signs = None
    if start:
        times = rows.data[[0, 2]].T.ravel()
        event = np.outer(event, [1, 0]).ravel()
        signs = np.tile([1, -1], rows.n.sum())
        owners = Segments(2 * rows.n)
    table = risk_table(with_ties(times, owners), event, owners, signs)
    has_events = table.events > 0
    groups = table.groups.where(has_events)
    at_risk = table.at_risk[has_events]
    events = table.events[has_events]
    survival = groups.running(np.multiply, 1 - events / at_risk)
    error_of_log = np.sqrt(groups.running(np.add, ratio(events / at_risk, at_risk - events)))
    factor = np.exp(t_critical((1 - confidence) / 2, None) * error_of_log)
    curve = {
        "time": table.times[has_events],
        "n_at_risk": at_risk,
        "n_events": events,
        "estimate": survival,
        "std_error": survival * error_of_log,
        "ci_low": survival / factor,
        "ci_high": np.minimum(survival * factor, 1),
    }
    return Lists(groups.sizes, curve)


@compiled
def _add_up_pairs(labels: np.ndarray, weights: np.ndarray, at_risk: np.ndarray, out: np.ndarray) -> None:
    """Each pair of rows adds the weight of its earlier one to its two labels. The rows come in the order of time."""
    for row, label in enumerate(labels):
        at_risk[label] -= 1
        for other in range(len(at_risk)):
            out[label, other] += weights[row] * at_risk[other]


def _add_pair_sums(labels: np.ndarray, weights: np.ndarray, pairs: np.ndarray) -> None:
    """`_add_up_pairs` of one stratum. Two rows are both at risk until the earlier one's time."""
    at_risk = np.bincount(labels, minlength=len(pairs)).astype(float)
    at_once = _PAIRS_AT_ONCE // len(pairs)
    for start in interruptible(range(0, len(labels), at_once)):
        _add_up_pairs(labels[start : start + at_once], weights[start : start + at_once], at_risk, pairs)


def _logrank(
    time: np.ndarray, event: np.ndarray, labels: np.ndarray, strata: Levels, rows: Segments
) -> tuple[np.ndarray, np.ndarray]:
    """The statistics and their degrees of freedom. Each group's labels are numbered from 0."""
    by_stratum = strata.order()
    runs = Segments(strata.sizes)
    table = risk_table(with_ties(time, rows)[by_stratum], event[by_stratum], runs)
    order = by_stratum[table.order]
    hazard = table.events / table.at_risk
    variance = np.nan_to_num(ratio(hazard * (1 - hazard), table.at_risk - 1))
    expected, weights = (np.repeat(table.groups.running(np.add, each), table.sizes) for each in (hazard, variance))
    labels = labels[order]
    count = labels.max() + 1
    excess = np.bincount(rows.owners * count + labels, event[order] - expected, len(rows) * count)

    pairs = np.zeros((len(rows), count, count))
    for group, span in zip(strata.groups.owners, map(slice, runs.starts[:-1], runs.starts[1:]), strict=True):
        _add_pair_sums(labels[span], weights[span], pairs[group])
    covariance = -(pairs + pairs.mT) * (1 - np.eye(count))
    covariance -= covariance.sum(axis=2, keepdims=True) * np.eye(count)  # since each row adds up to 0
    curvature = Curvature.of(covariance)
    return 2 * curvature.step(excess.reshape(-1, count))[1], curvature.rank


def _logrank_state() -> tuple[Accumulator, list[Accumulator]]:
    return Values(DURATION, EVENT, GRP, STRATUM), [LabelLimit(GRP, MOST_LOGRANK_GROUPS)]


@aggregate(DURATION, EVENT, GRP, STRATUM, state=_logrank_state, returns=Struct("statistic df p_value n"))
def logrank(rows: Samples, _: list) -> Fields:
    """The log-rank test of whether up to 1,000 groups share one survival curve, as R's `survdiff`.

    Example:
        SELECT logrank(i % 9 + 3 * (i % 2), i % 5 > 0, i % 2) FROM range(40) t(i)
    """
    time, event, codes, *stratum = rows.data
    stratum_keys = numbered(stratum[0] + 0.0)[1] if stratum else np.zeros(len(time), np.int64)
    groups = Segments(rows.n)
    labels, counts = groups.numbered(numbered(codes + 0.0)[1])
    statistic, df = np.zeros((2, len(groups)))
    for count in np.unique(counts[counts > 1]):
        alike = np.flatnonzero(counts == count)
        at_once = max(_CELLS_AT_ONCE // count**2, 1)
        for start in interruptible(range(0, len(alike), at_once)):
            places = alike[start : start + at_once]
            chosen, own = groups.take(places)
            statistic[places], df[places] = _logrank(
                time[own], event[own], labels[own], Levels.of(stratum_keys[own], chosen), chosen
            )
    return chi2_result(statistic, df) | {"n": rows.n}
