"""Tests of means

t-tests and z-tests, from moments alone, so memory does not grow with rows.
"""

import numpy as np

from duckstat.declare import (
    ALTERNATIVE,
    BASELINE,
    CONFIDENCE,
    ESTIMATE_TEST,
    GRP,
    Constant,
    Fields,
    Moments,
    Sides,
    Struct,
    Summary,
    TwoGroups,
    X,
    aggregate,
    derived,
)
from duckstat.declare.shapes import Z_TEST, with_weighted_counts
from duckstat.declare.vocabulary import EQUAL_VAR, FREQUENCY, SIGMA, A, B
from duckstat.functions.hypothesis.two_samples import MEANS, means
from duckstat.numerics.inference import estimate_test, ratio

MU = Constant("mu", 0, doc="The mean under the null hypothesis.")
_MOMENTS = Moments(X, weight=FREQUENCY)


@derived
def difference(a: float, b: float) -> float:
    return a - b


def _gap(a: Summary, b: Summary, equal_var: bool) -> tuple[Fields, np.ndarray]:
    """The difference of two means, a minus b, and the degrees of freedom of its standard error."""
    estimate = a.mean_minus(b)
    n = a.n + b.n
    pooled = ratio(a.ss + b.ss, n - 2)
    if equal_var:
        variance = pooled * (1 / a.n + 1 / b.n)
        df = np.where(a.n * b.n > 0, n - 2, np.nan)
    else:
        of_a = a.variance() / a.n
        of_b = b.variance() / b.n
        variance = of_a + of_b
        df = 1 / ((of_a / variance) ** 2 / (a.n - 1) + (of_b / variance) ** 2 / (b.n - 1))
    effect_size = ratio(estimate, np.sqrt(pooled))
    return {"estimate": estimate, "std_error": np.sqrt(variance), "effect_size": effect_size, "n": n}, df


@aggregate(
    X, GRP, BASELINE, EQUAL_VAR, ALTERNATIVE, CONFIDENCE, FREQUENCY,
    state=TwoGroups(GRP, BASELINE, keep=_MOMENTS, otherwise="ttest_ind(a, b) if each sample has its own column"),
    returns=with_weighted_counts(Struct(ESTIMATE_TEST, MEANS)),
)  # fmt: skip
def ttest(groups: Sides[Summary], equal_var: bool, alternative: str, confidence: float) -> Fields:
    """Welch's t-test of two groups' means, or with `equal_var`, Student's.

    The estimate is comparison minus baseline. The effect size is Cohen's d, over the pooled standard deviation.

    Example:
        SELECT ttest(revenue, arm)
        FROM (VALUES (10, 'a'), (12, 'a'), (9, 'a'), (14, 'b'), (17, 'b'), (13, 'b')) t(revenue, arm)
    """
    return ttest_ind(groups.comparison, groups.baseline, equal_var, alternative, confidence) | means(groups)


@aggregate(
    A, B, EQUAL_VAR, ALTERNATIVE, CONFIDENCE, FREQUENCY,
    state=tuple(Moments(sample, weight=FREQUENCY, requires=[sample, FREQUENCY]) for sample in (A, B)),
    returns=with_weighted_counts(ESTIMATE_TEST),
)  # fmt: skip
def ttest_ind(a: Summary, b: Summary, equal_var: bool, alternative: str, confidence: float) -> Fields:
    """The two-sample t-test for samples in two columns, of a minus b.

    Each column skips its own missing values, and `n` counts both. The effect size is Cohen's d.

    Example:
        SELECT ttest_ind(a, b) FROM (VALUES (14, 10), (17, 12), (13, 9), (16, NULL)) t(a, b)
    """
    gap, df = _gap(a, b, equal_var)
    return gap | estimate_test(gap["estimate"], gap["std_error"], df, alternative, confidence)


@aggregate(
    A, B, ALTERNATIVE, CONFIDENCE, FREQUENCY,
    state=Moments(difference(A, B), weight=FREQUENCY),
    returns=with_weighted_counts(ESTIMATE_TEST),
)  # fmt: skip
def ttest_paired(differences: Summary, alternative: str, confidence: float) -> Fields:
    """The paired t-test, of a minus b. The effect size is the mean difference over its standard deviation.

    Example:
        SELECT ttest_paired(after, before)
        FROM (VALUES (14, 10), (17, 12), (13, 12), (16, 13)) t(after, before)
    """
    return ttest_1samp(differences, 0, alternative, confidence)


@aggregate(X, MU, ALTERNATIVE, CONFIDENCE, FREQUENCY, state=_MOMENTS, returns=with_weighted_counts(ESTIMATE_TEST))
def ttest_1samp(x: Summary, mu: float, alternative: str, confidence: float) -> Fields:
    """The one-sample t-test. The estimate and interval are of the mean; the effect size is (mean - mu) / sd.

    Example:
        SELECT ttest_1samp(x, mu := 10) FROM (VALUES (11), (14), (9), (13), (12)) t(x)
    """
    distance = x.mean_minus(mu)
    test = estimate_test(x.mean, x.sd() / np.sqrt(x.n), x.n - 1, alternative, confidence, distance)
    return test | {"effect_size": ratio(distance, x.sd()), "n": x.n}


@aggregate(
    X, GRP, BASELINE, EQUAL_VAR, ALTERNATIVE, CONFIDENCE, FREQUENCY,
    state=TwoGroups(GRP, BASELINE, keep=_MOMENTS, otherwise="anova"),
    returns=with_weighted_counts(Struct(Z_TEST, MEANS)),
)  # fmt: skip
def ztest(groups: Sides[Summary], equal_var: bool, alternative: str, confidence: float) -> Fields:
    """Like `ttest`, but takes the standard error as known, which suits large samples.

    Example:
        SELECT ztest(i % 7 + i % 2, i % 2) FROM range(100) t(i)
    """
    gap, _ = _gap(groups.comparison, groups.baseline, equal_var)
    return gap | estimate_test(gap["estimate"], gap["std_error"], None, alternative, confidence) | means(groups)


@aggregate(X, MU, SIGMA, ALTERNATIVE, CONFIDENCE, FREQUENCY, state=_MOMENTS, returns=with_weighted_counts(Z_TEST))
def ztest_1samp(x: Summary, mu: float, sigma: float | None, alternative: str, confidence: float) -> Fields:
    """The one-sample z-test. The estimate and interval are of the mean; the effect size is (mean - mu) / sigma.

    Example:
        SELECT ztest_1samp(iq, mu := 100, sigma := 15) FROM (VALUES (112), (108), (96), (121)) t(iq)
    """
    distance = x.mean_minus(mu)
    sd = sigma or x.sd()
    test = estimate_test(x.mean, ratio(sd, np.sqrt(x.n)), None, alternative, confidence, distance)
    return test | {"effect_size": ratio(distance, sd), "n": x.n}
