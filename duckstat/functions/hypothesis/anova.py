"""One-way ANOVA

Compare the means of several groups, then find which differ. Memory grows with the groups, not the rows.
"""

import numpy as np

from duckstat.declare import (
    CONFIDENCE,
    F_TEST,
    GRP,
    Cells,
    Fields,
    Lists,
    Moments,
    PerLabel,
    Struct,
    Summary,
    Table,
    X,
    aggregate,
    interruptible,
)
from duckstat.declare.shapes import with_weighted_counts
from duckstat.declare.vocabulary import EQUAL_VAR, FREQUENCY
from duckstat.functions.hypothesis import studentized_range
from duckstat.functions.hypothesis.two_samples import MOST_PAIRED, PAIR, all_pairs
from duckstat.numerics.inference import f_result, f_test_of_squares, if_positive, ratio


def _weighted_between(cells: Cells[Summary], weights: np.ndarray) -> np.ndarray:
    """Σ weight·(mean - weighted grand mean)², from differences that an offset does not round."""
    means = cells.states.mean_minus(cells.states[cells.starts[cells.group]])
    grand_mean = cells.sums(weights * means) / cells.sums(weights)
    return cells.sums(weights * (means - grand_mean[cells.group]) ** 2)


def sums_of_squares(cells: Cells[Summary]) -> tuple[np.ndarray, np.ndarray]:
    """Between the groups, and within them."""
    undefined = np.where(cells.sizes > 0, 0, np.nan)
    return _weighted_between(cells, cells.states.n) + undefined, cells.sums(cells.states.ss) + undefined


def _welch(cells: Cells[Summary]) -> Fields:
    x = cells.states
    k = cells.sizes
    weights = ratio(x.n, x.variance())
    imbalance = cells.sums((1 - weights / cells.sums(weights)[cells.group]) ** 2 / (x.n - 1)) / (k**2 - 1)
    statistic = _weighted_between(cells, weights) / (k - 1) / (1 + 2 * (k - 2) * imbalance)
    return f_result(statistic, k - 1, ratio(1, 3 * imbalance))


@aggregate(
    X, GRP, EQUAL_VAR.but(default=True), FREQUENCY,
    state=PerLabel(GRP, keep=Moments(X, weight=FREQUENCY)),
    returns=with_weighted_counts(Struct(F_TEST, "effect_size n ss_between ss_within")),
)  # fmt: skip
def anova(cells: Cells[Summary], equal_var: bool) -> Fields:
    """One-way analysis of variance, or with `equal_var := false`, Welch's. The effect size is eta squared.

    Example:
        SELECT anova(i // 2 + i % 3 * 4, i % 3) FROM range(15) t(i)
    """
    between, within = sums_of_squares(cells)
    n = cells.sums(cells.states.n)
    test = f_test_of_squares(between, cells.sizes - 1, within, n - cells.sizes) if equal_var else _welch(cells)
    eta_squared = np.where(cells.sizes > 1, ratio(between, between + within), np.nan)
    return test | {"effect_size": eta_squared, "n": n, "ss_between": between, "ss_within": within}


@aggregate(
    X, GRP, CONFIDENCE, FREQUENCY,
    state=PerLabel(GRP, keep=Moments(X, weight=FREQUENCY), most=MOST_PAIRED),
    returns=Table(PAIR, "estimate ci_low ci_high p_value"),
)  # fmt: skip
def tukey_hsd(cells: Cells[Summary], confidence: float) -> Lists:
    """Tukey's comparison of every pair of up to 100 groups. The intervals and p-values hold for all pairs at once.

    Example:
        SELECT tukey_hsd(i // 2 + i % 3 * 4, i % 3) FROM range(15) t(i)
    """
    cells = cells.baseline_first()
    first, second, labels = all_pairs(cells)
    x = cells.states
    group = cells.group[first]
    k = cells.sizes[group]
    df = cells.sums(x.n - 1)[group]
    estimate = x[second].mean_minus(x[first])
    scale = if_positive(np.sqrt(ratio(cells.sums(x.ss)[group], df) * (1 / x.n[first] + 1 / x.n[second]) / 2))
    p, margin = np.full((2, len(first)), np.nan)
    for pair in interruptible(np.flatnonzero(scale > 0)):
        p[pair] = studentized_range.upper_tail(abs(estimate[pair]) / scale[pair], k[pair], df[pair])
        margin[pair] = studentized_range.critical_value(1 - confidence, k[pair], df[pair]) * scale[pair]
    tests = {"estimate": estimate, "ci_low": estimate - margin, "ci_high": estimate + margin, "p_value": p}
    return Lists(cells.sizes * (cells.sizes - 1) // 2, labels | tests)
