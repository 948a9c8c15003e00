"""Experiments

Size an A/B test, and read it out.
"""

import math
from dataclasses import replace

import numpy as np
import scipy

from duckstat.declare import (
    ABOVE_ZERO,
    ALTERNATIVE,
    BASELINE,
    BIGINT,
    CONFIDENCE,
    DOUBLE,
    ESTIMATE_TEST,
    FINITE,
    GRP,
    LEVEL,
    NOT_NEGATIVE,
    Accumulator,
    Column,
    CoMoments,
    Domain,
    Fields,
    Moments,
    Number,
    Products,
    Sides,
    Struct,
    Summary,
    TwoGroups,
    X,
    aggregate,
    check_interrupt,
    scalar,
)
from duckstat.functions.hypothesis.means import ttest
from duckstat.functions.hypothesis.two_samples import MEANS
from duckstat.numerics.inference import if_positive, interval, ratio, t_critical

COVARIATE = Number("covariate", None, doc="A measure from before the experiment, such as last month's x.")
EFFECT_SIZE = Number(
    "effect_size", domain=FINITE, doc="Cohen's d: the difference of means over the standard deviation."
)
N = Number("n", domain=ABOVE_ZERO, in_rows=NOT_NEGATIVE, doc="The number of rows in each group.")
ALPHA = Number(
    "alpha",
    0.05,
    domain=Domain("above 0 and below 0.8: for a confidence of 0.95, use 0.05", math.ulp(0), math.nextafter(0.8, 0)),
    doc="The significance level.",
)
POWER = Number(
    "power",
    0.8,
    domain=replace(LEVEL, wording="above 0.2 and below 1. The significance level is alpha"),
    doc="The wanted chance of finding the effect.",
)


def _cuped(groups: Sides[Products]) -> Sides[Summary]:
    """Each side's x - θ·(covariate - its mean), where θ is the slope of x on the covariate over both sides."""
    a, b = groups.baseline, groups.comparison
    n = a.n + b.n
    gap = np.where((a.n * b.n > 0)[:, None], (b.origin - a.origin) + (b.rest - a.rest), 0)
    total = a.scatter + b.scatter + (a.n * b.n / n)[:, None, None] * gap[:, :, None] * gap[:, None, :]
    theta = np.where(total[:, 1, 1] == 0, 0, total[:, 0, 1] / total[:, 1, 1])

    def adjusted(side: Products, covariate_excess: np.ndarray) -> Summary:
        (xx, xc), (_, cc) = np.moveaxis(side.scatter, 0, -1)
        ss, x = xx - 2 * theta * xc + theta**2 * cc, side.column(0)
        ss = np.where(ss <= 1e-14 * xx, 0, ss)  # the covariate explains all but rounding
        return replace(x, rest=x.rest - theta * covariate_excess, ss=np.where(side.n > 0, ss, np.nan))

    baseline, comparison = adjusted(a, -gap[:, 1] * b.n / n), adjusted(b, gap[:, 1] * a.n / n)
    return Sides(baseline, comparison, groups.baseline_label, groups.comparison_label)


def _state(covariate: list[Column]) -> Accumulator:
    return TwoGroups(GRP, BASELINE, keep=CoMoments(X, COVARIATE) if covariate else Moments(X), otherwise="tukey_hsd")


@aggregate(
    X, GRP, COVARIATE, BASELINE, ALTERNATIVE, CONFIDENCE,
    state=_state,
    returns=Struct(ESTIMATE_TEST, MEANS, "lift lift_ci_low lift_ci_high"),
)  # fmt: skip
def ab_test(groups: Sides, covariate: list[Column], alternative: str, confidence: float) -> Fields:
    """Welch's t-test with the lift: the estimate as a fraction of the baseline mean's size.

    The lift's interval is by the delta method. With a covariate, every field describes x as adjusted by CUPED,
    which narrows the intervals. Rows that lack the covariate are skipped, so give new users a 0 with `coalesce`.

    Example:
        SELECT ab_test(spend, arm, covariate := earlier)
        FROM (VALUES (10, 'a', 9), (15, 'a', 15), (7, 'a', 8), (13, 'b', 10), (19, 'b', 15), (9, 'b', 7))
            t(spend, arm, earlier)
    """
    groups = _cuped(groups) if covariate else groups
    test, a, b = ttest(groups, False, alternative, confidence), groups.baseline, groups.comparison
    lift = ratio(test["estimate"], np.abs(a.mean))
    std_error = ratio(np.sqrt(b.variance() / b.n + (b.mean / a.mean) ** 2 * a.variance() / a.n), np.abs(a.mean))
    low, high = interval(lift, if_positive(std_error), test["df"], alternative, confidence).values()
    return test | {"lift": lift, "lift_ci_low": low, "lift_ci_high": high}


def _power(effect_size: np.ndarray, n: np.ndarray, alpha: np.ndarray, alternative: str) -> np.ndarray:
    df, shift = if_positive(2 * n - 2), effect_size * np.sqrt(n / 2)
    directions = {"two-sided": (1, -1), "greater": (1,), "less": (-1,)}[alternative]
    critical = t_critical(alpha / len(directions), df)
    tails = [scipy.stats.nct.sf(critical, df, np.clip(sign * shift, -1e4, 1e4)) for sign in directions]
    return np.minimum(np.sum(tails, axis=0), 1)


@scalar(EFFECT_SIZE, N, ALPHA, ALTERNATIVE, returns=DOUBLE)
def ttest_power(columns: np.ndarray, alternative: str) -> np.ndarray:
    """The chance that a two-sample t-test with n rows in each group finds an effect of this size.

    Example:
        SELECT ttest_power(0.5, 64)
    """
    effect_size, n, alpha = columns
    return _power(effect_size, n, alpha, alternative)


@scalar(EFFECT_SIZE, POWER, ALPHA, ALTERNATIVE, returns=BIGINT)
def ttest_sample_size(columns: np.ndarray, alternative: str) -> np.ndarray:
    """The fewest rows in each group for which `ttest_power` reaches `power`. NULL if none does, as for an effect of 0.

    Example:
        SELECT ttest_sample_size(0.5)
    """
    effect_size, power, alpha = columns
    guess = 2 * ((t_critical(alpha / 2, None) + np.abs(t_critical(power, None))) / effect_size) ** 2
    too_few, enough = np.ones_like(guess), np.ceil(np.minimum(2 * guess + 1000, 1e15))
    enough[~(_power(effect_size, enough, alpha, alternative) >= power)] = np.nan
    while (enough - too_few > 1).any():
        check_interrupt()
        middle = np.ceil((too_few + enough) / 2)
        reaches = _power(effect_size, middle, alpha, alternative) >= power
        too_few, enough = np.where(reaches, too_few, middle), np.where(reaches, middle, enough)
    return enough
