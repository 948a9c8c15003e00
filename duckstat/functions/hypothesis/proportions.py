"""Tests of proportions

For outcomes that are yes or no, such as conversions.
"""

import numpy as np

from duckstat.declare import (
    ALTERNATIVE,
    BASELINE,
    CONFIDENCE,
    GRP,
    PROBABILITY,
    WEIGHT,
    Constant,
    Fields,
    Moments,
    Sides,
    Struct,
    Summary,
    TwoGroups,
    aggregate,
    whole_numbers,
)
from duckstat.declare.shapes import Z_TEST
from duckstat.declare.vocabulary import SUCCESS
from duckstat.functions.hypothesis.two_samples import MEANS, means
from duckstat.numerics.inference import bounded, if_positive, interval, p_value, ratio, tail_share
from duckstat.numerics.libraries import scipy, special

P = Constant("p", 0.5, domain=PROBABILITY, doc="The chance of success under the null hypothesis.")
COUNT = WEIGHT.but(domain=whole_numbers(0, 10**12))
OUTCOMES = Moments(SUCCESS, weight=COUNT)


def successes(outcomes: Summary) -> np.ndarray:
    return np.where(outcomes.n > 0, np.round(outcomes.mean * outcomes.n), 0)


def cohens_h(a: np.ndarray, b: np.ndarray | float) -> np.ndarray:
    return 2 * (np.arcsin(np.sqrt(a)) - np.arcsin(np.sqrt(b)))


@aggregate(
    SUCCESS, GRP, BASELINE, ALTERNATIVE, CONFIDENCE, COUNT,
    state=TwoGroups(GRP, BASELINE, keep=OUTCOMES, otherwise="chi2_test"),
    returns=Struct(Z_TEST, MEANS),
)  # fmt: skip
def prop_test(groups: Sides[Summary], alternative: str, confidence: float) -> Fields:
    """The pooled z-test of two success rates, without a continuity correction.

    The estimate is their difference. As in R, its standard error and interval are not pooled. The effect size
    is Cohen's h.

    Example:
        SELECT prop_test(i % 10 < 2 + i // 500, i // 500) FROM range(1000) t(i)
    """
    (k0, n0), (k1, n1) = ((successes(side), side.n) for side in (groups.baseline, groups.comparison))
    p0 = k0 / n0
    p1 = k1 / n1
    pooled = (k0 + k1) / (n0 + n1)
    z = ratio(p1 - p0, np.sqrt(pooled * (1 - pooled) * (1 / n0 + 1 / n1)))
    std_error = np.sqrt(p0 * (1 - p0) / n0 + p1 * (1 - p1) / n1)
    low, high = interval(p1 - p0, if_positive(std_error), None, alternative, confidence).values()
    return means(groups) | {
        "statistic": z,
        "p_value": p_value(z, None, alternative),
        "estimate": p1 - p0,
        "std_error": std_error,
        **bounded(low, high, alternative, -1, 1),
        "effect_size": cohens_h(p1, p0),
        "mean_baseline": p0,
        "mean_comparison": p1,
    }


@aggregate(SUCCESS, P, ALTERNATIVE, CONFIDENCE, COUNT, state=OUTCOMES, returns=Z_TEST)
def binom_test(outcomes: Summary, p: float, alternative: str, confidence: float) -> Fields:
    """The exact test of one success rate, the estimate.

    The statistic is the number of successes, the interval is Clopper and Pearson's, and the effect size is Cohen's h.

    Example:
        SELECT binom_test(i < 15) FROM range(20) t(i)
    """
    k = successes(outcomes)
    n = if_positive(outcomes.n)
    tail = tail_share(alternative, confidence)
    tables, which = np.unique(np.column_stack([k, outcomes.n]).astype(int), axis=0, return_inverse=True)
    exact = [scipy.stats.binomtest(*table, p, alternative).pvalue if table[1] else np.nan for table in tables.tolist()]
    low = np.where(k == 0, 0, special.betaincinv(k, n - k + 1, tail))
    high = np.where(k == n, 1, special.betainccinv(k + 1, n - k, tail))
    return {
        "statistic": np.where(n > 0, k, np.nan),
        "p_value": np.array(exact)[which],
        "estimate": k / n,
        "std_error": np.sqrt(k * (n - k) / n**3),
        **bounded(low, high, alternative, 0, 1),
        "effect_size": cohens_h(k / n, p),
        "n": outcomes.n,
    }
