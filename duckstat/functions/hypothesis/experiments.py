"""Experiments

Read out an A/B test. The guide is [Experiments](../experiments.md).
"""

import numpy as np

from duckstat.declare import (
    ALTERNATIVE,
    BASELINE,
    CONFIDENCE,
    ESTIMATE_TEST,
    GRP,
    Accumulator,
    AgainstBaseline,
    Column,
    Comparisons,
    Constant,
    Fields,
    List,
    Lists,
    Sides,
    Struct,
    Summary,
    TwoGroups,
    X,
    aggregate,
    whole_numbers,
)
from duckstat.functions.hypothesis.arm_metrics import (
    COVARIATE,
    DENOMINATOR,
    UNIT,
    metrics_of,
    refuse_units_in_two_arms,
    state_of_arm,
)
from duckstat.functions.hypothesis.means import ttest
from duckstat.functions.hypothesis.multiple_tests import ADJUST, adjusted_within
from duckstat.functions.hypothesis.two_samples import MEANS
from duckstat.numerics.inference import if_positive, interval, ratio

PLANNED_N = Constant(
    "planned_n", 10_000, domain=whole_numbers(2), doc="The units in both arms at which the interval is to be tightest."
)
_MOST_ARMS = 1000
_BEST_RATIO = 8.212  # of the mixture's variance to the estimate's, for the narrowest 95% interval


def _two_arms(covariate: list[Column], denominator: list[Column], unit: list[Column]) -> Accumulator:
    return TwoGroups(GRP, BASELINE, keep=state_of_arm(covariate, denominator, unit), otherwise="ab_test_arms")


def _all_arms(covariate: list[Column], denominator: list[Column], unit: list[Column]) -> Accumulator:
    return AgainstBaseline(GRP, BASELINE, keep=state_of_arm(covariate, denominator, unit), most=_MOST_ARMS)


def _readout_shape(unit: list[Column]) -> Struct:
    return Struct(ESTIMATE_TEST, MEANS, "lift lift_ci_low lift_ci_high", "n_clusters" if unit else "")


def _lift(arms: Sides[Summary]) -> tuple[np.ndarray, np.ndarray]:
    """With its standard error."""
    a, b = arms.baseline, arms.comparison
    std_error = ratio(np.sqrt(b.variance() / b.n + (b.mean / a.mean) ** 2 * a.variance() / a.n), np.abs(a.mean))
    return ratio(b.mean_minus(a), np.abs(a.mean)), if_positive(std_error)


def _metrics(
    arms: Sides, group_of_pair: np.ndarray, denominator: list[Column], unit: list[Column]
) -> tuple[Sides[Summary], Fields]:
    """With the counts that differ from a t-test's if the rows are events."""
    metrics = metrics_of(arms, denominator, unit)
    if not unit:
        return metrics, {}
    refuse_units_in_two_arms(arms, group_of_pair)
    a, b = (units.sums(units.states[0]) for units in (arms.baseline, arms.comparison))
    return metrics, {
        "n": a + b,
        "n_baseline": a,
        "n_comparison": b,
        "n_clusters": metrics.baseline.n + metrics.comparison.n,
    }


def _readout(metrics: Sides[Summary], alternative: str, confidence: float) -> Fields:
    test, (lift, std_error) = ttest(metrics, False, alternative, confidence), _lift(metrics)
    low, high = interval(lift, std_error, test["df"], alternative, confidence).values()
    return test | {"lift": lift, "lift_ci_low": low, "lift_ci_high": high}


@aggregate(
    X, GRP, COVARIATE, BASELINE, ALTERNATIVE, CONFIDENCE, DENOMINATOR, UNIT, state=_two_arms, returns=_readout_shape
)
def ab_test(arms: Sides, alternative: str, confidence: float, denominator: list[Column], unit: list[Column]) -> Fields:
    """Welch's t-test of a metric, with the lift: the estimate as a fraction of the baseline's size.

    The metric is the mean of x, or with `denominator`, sum(x) / sum(denominator). Each row must be one randomised unit,
    unless `unit` names it. Then the rows are events, the errors allow for their clustering, and the field `n_clusters`
    counts the units. The errors of a ratio and of the lift are by the delta method.

    With a covariate, every field describes the metric as adjusted by CUPED, which narrows the intervals. A unit's
    covariate is the mean over its events. Rows that lack one are skipped, so give new users a 0 with `coalesce`.

    Example:
        SELECT ab_test(spend, arm, covariate := earlier)
        FROM (VALUES (10, 'a', 9), (15, 'a', 15), (7, 'a', 8), (13, 'b', 10), (19, 'b', 15), (9, 'b', 7))
            t(spend, arm, earlier)
    """
    metrics, counts = _metrics(arms, np.arange(len(arms.baseline_label)), denominator, unit)
    return _readout(metrics, alternative, confidence) | counts


@aggregate(
    X, GRP, BASELINE, ADJUST, COVARIATE, DENOMINATOR, UNIT, ALTERNATIVE, CONFIDENCE,
    state=_all_arms,
    returns=lambda unit: List(Struct(_readout_shape(unit), "p_adjusted")),
)  # fmt: skip
def ab_test_arms(
    arms: Comparisons, adjust: str, denominator: list[Column], unit: list[Column], alternative: str, confidence: float
) -> Lists:
    """`ab_test` of each other arm against the baseline, with p-values adjusted for their number. The intervals are not.

    Example:
        SELECT arm.comparison, arm.lift, arm.p_adjusted
        FROM (SELECT unnest(ab_test_arms(10 + i % 7 + i % 3, ['a', 'b', 'c'][i % 3 + 1])) AS arm FROM range(90) t(i))
    """
    metrics, counts = _metrics(arms.sides, np.repeat(np.arange(len(arms.counts)), arms.counts), denominator, unit)
    tests = _readout(metrics, alternative, confidence) | counts
    return Lists(arms.counts, tests | {"p_adjusted": adjusted_within(tests["p_value"], arms.counts, adjust)})


def _always_valid(t: np.ndarray, df: np.ndarray, spread: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """The p-value and the critical t. Effects are mixed over a normal with `spread` times the estimate's variance."""
    u = t * t / df
    log_odds = (df + 1) / 2 * (np.log1p(u) - np.log1p(u / (1 + spread))) - np.log1p(spread) / 2
    needed = np.expm1((np.log1p(spread) - 2 * np.log(alpha)) / (df + 1))
    critical = np.where(needed >= spread, np.inf, np.sqrt(df * needed * (1 + spread) / (spread - needed)))
    return np.minimum(np.exp(-log_odds), 1), critical


@aggregate(
    X, GRP, COVARIATE, BASELINE, PLANNED_N, CONFIDENCE, DENOMINATOR, UNIT, state=_two_arms, returns=_readout_shape
)
def ab_test_sequential(
    arms: Sides, planned_n: int, confidence: float, denominator: list[Column], unit: list[Column]
) -> Fields:
    """`ab_test` with a two-sided p-value and intervals that stay valid however often you look, and whenever you stop.

    It is a mixture sequential probability ratio test, in the form for a t statistic of Lindon and others (2022). At
    `planned_n` units, its 95% interval is 1.55 times as wide as that of `ab_test`. At a tenth of that it is 2.0 times,
    and at ten times, 1.65. Any `planned_n` is valid, but it must stay the same from look to look. With very few units
    the interval is infinite.

    Example:
        SELECT ab_test_sequential(i % 7 + i % 2, i % 2, planned_n := 1000).p_value FROM range(400) t(i)
    """
    metrics, counts = _metrics(arms, np.arange(len(arms.baseline_label)), denominator, unit)
    test, (lift, lift_error) = ttest(metrics, False, "two-sided", confidence), _lift(metrics)
    p, critical = _always_valid(test["statistic"], test["df"], _BEST_RATIO * test["n"] / planned_n, 1 - confidence)
    estimate, margin, lift_margin = test["estimate"], critical * if_positive(test["std_error"]), critical * lift_error
    intervals = {"ci_low": estimate - margin, "ci_high": estimate + margin}
    lifts = {"lift": lift, "lift_ci_low": lift - lift_margin, "lift_ci_high": lift + lift_margin}
    return test | counts | {"p_value": p} | intervals | lifts
