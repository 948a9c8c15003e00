"""Experiments

Read out an A/B test. The guide is [Experiments](../experiments.md).
"""

from functools import partial

import numpy as np

from duckstat.accumulators.two_groups import AgainstBaseline, Comparisons
from duckstat.declare import (
    ALTERNATIVE,
    BASELINE,
    CONFIDENCE,
    ESTIMATE_TEST,
    GRP,
    Accumulator,
    Column,
    Constant,
    Fields,
    List,
    Lists,
    Samples,
    Sides,
    Struct,
    TwoGroups,
    Values,
    WrongCall,
    X,
    aggregate,
    whole_numbers,
)
from duckstat.declare.vocabulary import OPEN_PROBABILITY
from duckstat.functions.hypothesis.arm_metrics import (
    COVARIATE,
    DENOMINATOR,
    UNIT,
    Metric,
    arm_summaries,
    refuse_units_in_two_arms,
    state_of_arm,
)
from duckstat.functions.hypothesis.arm_quantiles import quantile_readout
from duckstat.functions.hypothesis.lift import lift_of
from duckstat.functions.hypothesis.means import ttest
from duckstat.functions.hypothesis.multiple_tests import ADJUST
from duckstat.functions.hypothesis.two_samples import MEANS
from duckstat.numerics.adjusting import adjusted_within
from duckstat.numerics.inference import bounded, if_positive, ratio, t_critical, tail_share


class _Quantile(Constant):
    def possible_values(self) -> tuple:
        return None, 0.5  # every quantile keeps the same rows


PLANNED_N = Constant(
    "planned_n", 10_000, domain=whole_numbers(2), doc="The units in both arms at which the interval is to be tightest."
)
QUANTILE = _Quantile(
    "quantile",
    None,
    domain=OPEN_PROBABILITY,
    by_name=True,
    sample="",
    doc="With it, the metric is this quantile of the rows' x, such as 0.5 for the median.",
)
_MOST_ARMS = 1000
_BEST_VARIANCE_RATIO = 8.212  # the r that gives the narrowest 95% interval: r = ln(1 + r) - 2 ln(0.05)


def _two_arms(covariate: list[Column], denominator: list[Column], unit: list[Column]) -> Accumulator:
    otherwise = "ab_test_arms for a single look"
    return TwoGroups(GRP, BASELINE, keep=state_of_arm(covariate, denominator, unit), otherwise=otherwise)


def _two_arms_and_rows(
    covariate: list[Column], denominator: list[Column], unit: list[Column], quantile: float | None
) -> tuple:
    rows = TwoGroups(GRP, BASELINE, keep=Values(X, UNIT)) if quantile else None
    return _two_arms(covariate, denominator, unit), rows


def _all_arms_and_rows(
    covariate: list[Column], denominator: list[Column], unit: list[Column], quantile: float | None
) -> tuple:
    arms = partial(AgainstBaseline, GRP, BASELINE, most=_MOST_ARMS)
    rows = arms(keep=Values(X, UNIT)) if quantile else None
    return arms(keep=state_of_arm(covariate, denominator, unit)), rows


def _check_quantile(quantile: float | None, covariate: list[Column], denominator: list[Column]) -> None:
    if quantile and (covariate or denominator):
        raise WrongCall(
            "quantile takes no covariate or denominator. For the quantile of a ratio, divide x in each row."
        )


def _readout_shape(unit: list[Column]) -> Struct:
    return Struct(ESTIMATE_TEST, MEANS, "lift lift_ci_low lift_ci_high", "n_clusters" if unit else "")


def _metrics_and_counts(
    arms: Sides, group_of_pair: np.ndarray, denominator: list[Column], unit: list[Column]
) -> tuple[Sides[Metric], Fields]:
    """If the rows are events, the counts replace those of the t-test, which are of units."""
    metrics = arm_summaries(arms, denominator, unit)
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


def _readout(metrics: Sides[Metric], alternative: str, confidence: float) -> Fields:
    test = ttest(metrics, False, alternative, confidence)
    lift = lift_of(metrics.baseline, metrics.comparison, t_critical(tail_share(alternative, confidence), test["df"]))
    ends = bounded(lift.low, lift.high, alternative, -np.inf, np.inf)
    return test | {"lift": lift.estimate, "lift_ci_low": ends["ci_low"], "lift_ci_high": ends["ci_high"]}


def _of_quantiles(
    of_means: Fields, metrics: Sides[Metric], rows: Sides[Samples], quantile: float, alternative: str, confidence: float
) -> Fields:
    a = metrics.baseline
    b = metrics.comparison
    fields = quantile_readout(rows, quantile, alternative, confidence)
    pooled_sd = np.sqrt(ratio(a.ss + b.ss, a.n + b.n - 2))
    return of_means | fields | {"effect_size": ratio(fields["estimate"], pooled_sd)}


@aggregate(
    X, GRP, COVARIATE, BASELINE, ALTERNATIVE, CONFIDENCE, DENOMINATOR, UNIT, QUANTILE,
    state=_two_arms_and_rows,
    returns=_readout_shape,
    check=_check_quantile,
)  # fmt: skip
def ab_test(
    arms: Sides,
    rows: Sides[Samples],
    alternative: str,
    confidence: float,
    denominator: list[Column],
    unit: list[Column],
    quantile: float | None,
) -> Fields:
    """Welch's t-test of a metric, with the lift: the estimate as a fraction of the baseline's size.

    The metric is the mean of x, or with `denominator`, sum(x) / sum(denominator). Each row must be one randomised unit,
    unless `unit` names it. Then the rows are events, the errors allow for their clustering, and the field `n_clusters`
    counts the units, over whose spread the effect size is then taken. The errors of a ratio and of the lift are by the
    delta method. The test is NULL if an arm's denominators sum to 0, and the lift if the baseline's metric is 0.

    If the baseline's standard error is over a tenth of it, as with under 100 successes, the lift's interval is
    Fieller's. That is longer on one side, and has an infinite end if the baseline may be 0. With under ten successes
    in an arm, it covers less often than it says.

    With a covariate, every field describes the metric as adjusted by CUPED, which narrows the intervals. A unit's
    covariate is the mean over its events. Rows that lack one are skipped, so give new users a 0 with `coalesce`.

    With `quantile`, `mean_baseline` and `mean_comparison` hold each arm's quantile, and the rows are kept in memory.
    The test and the intervals go by ranks, and allow for `unit`. Many tied values make them cautious, and with too few
    rows beyond the quantile an end is infinite. `std_error` is the one that the 95% interval's width implies.

    Example:
        SELECT ab_test(spend, arm, covariate := earlier)
        FROM (VALUES (10, 'a', 9), (15, 'a', 15), (7, 'a', 8), (13, 'b', 10), (19, 'b', 15), (9, 'b', 7))
            t(spend, arm, earlier)
    """
    metrics, counts = _metrics_and_counts(arms, np.arange(len(arms.baseline_label)), denominator, unit)
    test = _readout(metrics, alternative, confidence) | counts
    return _of_quantiles(test, metrics, rows, quantile, alternative, confidence) if quantile else test


@aggregate(
    X, GRP, BASELINE, ADJUST, COVARIATE, DENOMINATOR, UNIT, ALTERNATIVE, CONFIDENCE, QUANTILE,
    state=_all_arms_and_rows,
    check=_check_quantile,
    returns=lambda unit: List(Struct(_readout_shape(unit), "p_adjusted")),
)  # fmt: skip
def ab_test_arms(
    arms: Comparisons,
    rows: Comparisons[Samples],
    quantile: float | None,
    adjust: str,
    denominator: list[Column],
    unit: list[Column],
    alternative: str,
    confidence: float,
) -> Lists:
    """`ab_test` of each other arm against the baseline, with p-values adjusted for their number. The intervals are not.

    In a group that lacks the baseline, the tests are NULL and `n_baseline` is 0.

    Example:
        SELECT arm.comparison, arm.lift, arm.p_adjusted
        FROM (SELECT unnest(ab_test_arms(10 + i % 7 + i % 3, ['a', 'b', 'c'][i % 3 + 1])) AS arm FROM range(90) t(i))
    """
    metrics, counts = _metrics_and_counts(
        arms.sides, np.repeat(np.arange(len(arms.counts)), arms.counts), denominator, unit
    )
    tests = _readout(metrics, alternative, confidence) | counts
    if quantile:
        tests = _of_quantiles(tests, metrics, rows.sides, quantile, alternative, confidence)
    return Lists(arms.counts, tests | {"p_adjusted": adjusted_within(tests["p_value"], arms.counts, adjust)})


def _always_valid(t: np.ndarray, df: np.ndarray, r: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """The p-value and the critical t, with effects mixed over a normal that has r times the estimate's variance.

    With u = t² / df, the likelihood ratio, 1 / p, is ((1 + u) / (1 + u / (1 + r)))^((df + 1) / 2) / √(1 + r).
    """
    u = t * t / df
    log_likelihood_ratio = (df + 1) / 2 * (np.log1p(u) - np.log1p(u / (1 + r))) - np.log1p(r) / 2
    needed = np.expm1((np.log1p(r) - 2 * np.log(alpha)) / (df + 1))  # the base of that power at p = alpha, less 1
    critical = np.where(needed >= r, np.inf, np.sqrt(df * needed * (1 + r) / (r - needed)))
    return np.minimum(np.exp(-log_likelihood_ratio), 1), critical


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

    The standard error is Welch's or the pooled one, whichever is larger. Otherwise a small arm that has had no success
    yet would seem to be known exactly.

    Example:
        SELECT ab_test_sequential(i % 7 + i % 2, i % 2, planned_n := 1000).p_value FROM range(400) t(i)
    """
    metrics, counts = _metrics_and_counts(arms, np.arange(len(arms.baseline_label)), denominator, unit)
    welch, pooled = (ttest(metrics, equal_var, "two-sided", confidence) for equal_var in (False, True))
    widening = np.maximum(pooled["std_error"] / if_positive(welch["std_error"]), 1)
    estimate = welch["estimate"]
    std_error = welch["std_error"] * widening
    statistic = welch["statistic"] / widening
    unit_count = welch["n"]
    p, critical = _always_valid(statistic, welch["df"], _BEST_VARIANCE_RATIO * unit_count / planned_n, 1 - confidence)
    margin = critical * std_error
    lift = lift_of(metrics.baseline, metrics.comparison, critical * widening)
    test = {"statistic": statistic, "std_error": std_error, "p_value": p}
    intervals = {"ci_low": estimate - margin, "ci_high": estimate + margin}
    lifts = {"lift": lift.estimate, "lift_ci_low": lift.low, "lift_ci_high": lift.high}
    return welch | counts | test | intervals | lifts
