"""Rank tests

Compare distributions without assuming that they are normal. Each is exact wherever R's or SciPy's is, and otherwise
uses the normal or chi-square approximation with a correction for ties.
"""

import numpy as np
import scipy
from scipy import special

from duckstat.declare import (
    ALTERNATIVE,
    BASELINE,
    GRP,
    A,
    B,
    Cells,
    Fields,
    PerLabel,
    Samples,
    Sides,
    Struct,
    TwoGroups,
    Values,
    X,
    aggregate,
    interruptible,
    map_on_threads,
)
from duckstat.functions.hypothesis.means import difference
from duckstat.functions.hypothesis.two_samples import SIZES, sizes
from duckstat.numerics.exact import mann_whitney_cdf, smirnov_tail
from duckstat.numerics.inference import chi2_result, either_tail, if_positive, quietly, ratio
from duckstat.numerics.ragged import Ragged
from duckstat.numerics.ranks import pairs_in_order, replace_by_ranks, tie_term


@aggregate(
    X, GRP, BASELINE, ALTERNATIVE,
    state=TwoGroups(GRP, BASELINE, keep=Values(X), otherwise="kruskal"),
    returns=Struct("statistic p_value estimate effect_size", SIZES),
)  # fmt: skip
def mannwhitney(groups: Sides[Samples], alternative: str) -> Fields:
    """The Mann-Whitney test, or Wilcoxon rank-sum test. The statistic is the comparison group's U.

    The estimate is the chance that a comparison value beats a baseline value, and the effect size the rank-biserial
    correlation. Without ties, the p-value is exact if both groups have under 50 rows or one has at most 8. Otherwise it
    has a continuity correction.

    Example:
        SELECT mannwhitney(x, g) FROM (VALUES (1, 'a'), (2, 'a'), (4, 'a'), (3, 'b'), (8, 'b'), (9, 'b')) t(x, g)
    """
    a, b = groups.baseline, groups.comparison
    u, ties = pairs_in_order(a, b), tie_term(a, b)
    pairs, n = if_positive(a.n * b.n.astype(float)), (a.n + b.n).astype(float)
    spread = (n + 1) - ties / (n * (n - 1))
    sd = np.sqrt(pairs / 12 * np.where(spread > 1, spread, np.nan))  # it is at least 3 unless all values tie
    less, greater = special.ndtr((u - pairs / 2 + 0.5) / sd), special.ndtr((pairs / 2 - u + 0.5) / sd)
    is_small = (np.maximum(a.n, b.n) < 50) | (np.minimum(a.n, b.n) <= 8)
    for group in interruptible(np.flatnonzero(is_small & (pairs > 0) & (ties == 0))):
        own_u, m, k = int(u[group]), int(a.n[group]), int(b.n[group])
        less[group], greater[group] = mann_whitney_cdf(own_u, m, k), mann_whitney_cdf(m * k - own_u, m, k)
    return sizes(groups) | {
        "statistic": np.where(pairs > 0, u, np.nan),
        "p_value": either_tail(less, greater, alternative),
        "estimate": u / pairs,
        "effect_size": 2 * u / pairs - 1,
    }


def _signed_rank_test(differences: np.ndarray) -> tuple[float, float, float, float]:
    """The sum of the positive ranks, the sum of all ranks, and the two tail probabilities."""
    nonzero = differences[differences != 0]
    if not len(nonzero) or np.isnan(nonzero).any():
        return (np.nan,) * 4
    ranks, n = np.abs(nonzero), float(len(nonzero))
    ties = replace_by_ranks(ranks)
    above, total = ranks[nonzero > 0].sum(), n * (n + 1) / 2
    if len(differences) > (13 if ties or n < len(differences) else 50):
        z = (above - total / 2) / np.sqrt((n * (n + 1) * (2 * n + 1) - ties / 2) / 24)
        return above, total, special.ndtr(z), special.ndtr(-z)
    chances = np.zeros(int(2 * total) + 1)  # of each sum of doubled ranks, over all choices of signs
    chances[0] = 1
    for step in (2 * ranks).astype(int):
        chances = (chances + np.roll(chances, step)) / 2
    return above, total, chances[: int(2 * above) + 1].sum(), chances[int(2 * above) :].sum()


@aggregate(A, B, ALTERNATIVE, state=Values(difference(A, B)), returns=Struct("statistic p_value effect_size n"))
def wilcoxon(differences: Samples, alternative: str) -> Fields:
    """The Wilcoxon signed-rank test of a minus b. Differences of 0 count in `n` but are not ranked.

    As in SciPy, the statistic is the sum of the positive ranks or, for a two-sided test, the smaller of the two
    sums. The p-value is exact up to 50 pairs, or 13 with ties or zeros. The effect size is the rank-biserial
    correlation.

    Example:
        SELECT wilcoxon(after, before) FROM (VALUES (14, 10), (17, 12), (11, 12), (16, 13), (9, 7)) t(after, before)
    """
    above, total, less, greater = np.transpose(differences.map(_signed_rank_test))
    return {
        "statistic": np.minimum(above, total - above) if alternative == "two-sided" else above,
        "p_value": either_tail(less, greater, alternative),
        "effect_size": 2 * above / total - 1,
        "n": differences.n,
    }


@aggregate(X, GRP, state=PerLabel(GRP, keep=Values(X)), returns=Struct("statistic df p_value effect_size n"))
def kruskal(cells: Cells[Samples]) -> Fields:
    """The Kruskal-Wallis test of several groups. The effect size is epsilon squared, H / (n - 1).

    Example:
        SELECT kruskal(i // 2 + i % 3 * 4, i % 3) FROM range(15) t(i)
    """
    x, n = cells.states, cells.sums(cells.states.n)
    pooled = Ragged(x.data, n.astype(int), x.threads)
    spread = (n + 1) - np.array(pooled.map(replace_by_ranks)) / (n * (n - 1))
    between = cells.sums(x.n * (x.sums(x.values) / x.n - (n[cells.group] + 1) / 2) ** 2)
    test = chi2_result(12 * between / n / np.where(spread > 1, spread, np.nan), cells.sizes - 1)
    return test | {"effect_size": ratio(test["statistic"], n - 1), "n": n}


def _smirnov_test(a: np.ndarray, b: np.ndarray, alternative: str) -> tuple[float, float]:
    m, n = len(a), len(b)
    if not m or not n:
        return np.nan, np.nan
    if m * n >= 10_000:
        return tuple(scipy.stats.ks_2samp(a, b, alternative))
    pooled = np.sort(np.concatenate([a, b]))
    gaps = n * np.searchsorted(np.sort(a), pooled, "right") - m * np.searchsorted(np.sort(b), pooled, "right")
    gap = float({"two-sided": np.abs(gaps), "greater": gaps, "less": -gaps}[alternative].max())
    above, below = np.inf if alternative == "less" else gap, np.inf if alternative == "greater" else gap
    return gap / (m * n), smirnov_tail(pooled, m, n, above, below)


@aggregate(
    X, GRP, BASELINE, ALTERNATIVE,
    state=TwoGroups(GRP, BASELINE, keep=Values(X), otherwise="kruskal"),
    returns=Struct("statistic p_value", SIZES),
)  # fmt: skip
def ks_test(groups: Sides[Samples], alternative: str) -> Fields:
    """The two-sample Kolmogorov-Smirnov test.

    The p-value is exact up to 10,000 rows a group. It allows for ties if the product of the groups' sizes is under
    10,000, as in R. With more rows, ties make it too large.

    As in R and SciPy, the alternative is about the cdf: `'greater'` says that the comparison group's cdf lies above
    the baseline's, so that its values are smaller.

    Example:
        SELECT ks_test(x, g) FROM (VALUES (1, 'a'), (2, 'a'), (4, 'a'), (3, 'b'), (8, 'b'), (9, 'b')) t(x, g)
    """
    pairs = list(zip(groups.comparison, groups.baseline, strict=True))
    threads = max(groups.baseline.useful_threads, groups.comparison.useful_threads)
    with quietly():
        statistic, p = np.transpose(map_on_threads(lambda pair: _smirnov_test(*pair, alternative), pairs, threads))
    return {"statistic": statistic, "p_value": p} | sizes(groups)
