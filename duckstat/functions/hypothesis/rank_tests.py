"""Rank tests

Compare distributions without assuming that they are normal. Each is exact wherever R's or SciPy's is, and otherwise
uses the normal or chi-square approximation with a correction for ties.
"""

import numpy as np

from duckstat.accumulators.ordered import Magnitudes, in_blocks, runs_if_too_large
from duckstat.declare import (
    ALTERNATIVE,
    BASELINE,
    GRP,
    Cells,
    Fields,
    Ordered,
    PerLabel,
    Sides,
    Sortable,
    Struct,
    TwoGroups,
    X,
    aggregate,
    interruptible,
    map_on_threads,
)
from duckstat.declare.vocabulary import A, B
from duckstat.functions.hypothesis.means import difference
from duckstat.functions.hypothesis.two_samples import SIZES, sizes
from duckstat.numerics.exact import mann_whitney_cdf, signed_rank_tails, smirnov_tail
from duckstat.numerics.inference import chi2_result, either_tail, if_positive, quietly, ratio
from duckstat.numerics.libraries import scipy, special
from duckstat.numerics.ragged import Ragged
from duckstat.numerics.ranks import compare, rank_sums, replace_by_ranks_within, tallies
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorted_runs import SortedRuns


def mann_whitney_test(a: Ordered, b: Ordered, alternative: str) -> Fields:
    u, _, _, ties = compare(in_blocks(a, b), len(a.n), with_ties=True)
    pairs = if_positive(a.n * b.n.astype(float))
    n = (a.n + b.n).astype(float)
    spread = (n + 1) - ties / (n * (n - 1))
    sd = np.sqrt(pairs / 12 * np.where(spread > 1, spread, np.nan))  # it is at least 3 unless all values tie
    less = special.ndtr((u - pairs / 2 + 0.5) / sd)
    greater = special.ndtr((pairs / 2 - u + 0.5) / sd)
    is_small = (np.maximum(a.n, b.n) < 50) | (np.minimum(a.n, b.n) <= 8)
    for group in interruptible(np.flatnonzero(is_small & (pairs > 0) & (ties == 0))):
        own_u = int(u[group])
        m = int(a.n[group])
        k = int(b.n[group])
        less[group] = mann_whitney_cdf(own_u, m, k)
        greater[group] = mann_whitney_cdf(m * k - own_u, m, k)
    return {
        "statistic": np.where(pairs > 0, u, np.nan),
        "p_value": either_tail(less, greater, alternative),
        "estimate": u / pairs,
        "effect_size": 2 * u / pairs - 1,
    }


@aggregate(
    X, GRP, BASELINE, ALTERNATIVE,
    state=TwoGroups(GRP, BASELINE, keep=Sortable(X), otherwise="kruskal"),
    returns=Struct("statistic p_value estimate effect_size", SIZES),
)  # fmt: skip
def mannwhitney(groups: Sides[Ordered], alternative: str) -> Fields:
    """The Mann-Whitney test, or Wilcoxon rank-sum test. The statistic is the comparison group's U.

    The estimate is the chance that a comparison value beats a baseline value, and the effect size the rank-biserial
    correlation. Without ties, the p-value is exact if both groups have under 50 rows or one has at most 8. Otherwise it
    has a continuity correction.

    Example:
        SELECT mannwhitney(x, g) FROM (VALUES (1, 'a'), (2, 'a'), (4, 'a'), (3, 'b'), (8, 'b'), (9, 'b')) t(x, g)
    """
    return sizes(groups) | mann_whitney_test(groups.baseline, groups.comparison, alternative)


def _normal_signed_rank_test(above: np.ndarray, n: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """Rows of the sum of the positive ranks, the sum of all ranks, and the two tail probabilities."""
    total = n * (n + 1) / 2
    z = (above - total / 2) / np.sqrt((n * (n + 1) * (2 * n + 1) - ties / 2) / 24)
    return np.array([above, total, special.ndtr(z), special.ndtr(-z)])


def _signed_rank_tests_in_memory(differences: Ragged) -> np.ndarray:
    groups = Segments(differences.n)
    is_ranked = np.abs(differences.values) > 0
    nonzero = differences.values[is_ranked]
    ranks = Ragged(np.abs(nonzero)[None], groups.counts(is_ranked), differences.threads)
    ties = replace_by_ranks_within(ranks)
    is_defined = (ranks.n > 0) & ~groups.any(np.isnan(differences.values))
    above = np.where(is_defined, ranks.sums(ranks.values * (nonzero > 0)), np.nan)
    tests = _normal_signed_rank_test(above, ranks.n.astype(float), ties)
    is_exact = is_defined & (differences.n <= np.where((ties > 0) | (ranks.n < differences.n), 13, 50))
    signed_rank_tails(ranks.values, ranks.starts, above, np.flatnonzero(is_exact), tests[2:])
    return tests


def _signed_rank_tests(differences: Ordered) -> np.ndarray:
    sides = [Magnitudes(differences, sign) for sign in (-1, 1)]
    if not (runs := runs_if_too_large(sides, differences.n, copies=6)):
        return _signed_rank_tests_in_memory(differences.samples)
    u, negative, positive, ties = compare(runs.blocks(), 1, with_ties=True)
    is_defined = (negative + positive > 0) & (not sides[0].met_nan)
    above = np.where(is_defined, u + positive * (positive + 1) / 2, np.nan)
    return _normal_signed_rank_test(above, negative + positive, ties)


@aggregate(A, B, ALTERNATIVE, state=Sortable(difference(A, B)), returns=Struct("statistic p_value effect_size n"))
def wilcoxon(differences: Ordered, alternative: str) -> Fields:
    """The Wilcoxon signed-rank test of a minus b. Differences of 0 count in `n` but are not ranked.

    As in SciPy, the statistic is the sum of the positive ranks or, for a two-sided test, the smaller of the two
    sums. The p-value is exact up to 50 pairs, or 13 with ties or zeros. The effect size is the rank-biserial
    correlation.

    Example:
        SELECT wilcoxon(after, before) FROM (VALUES (14, 10), (17, 12), (11, 12), (16, 13), (9, 7)) t(after, before)
    """
    above, total, less, greater = _signed_rank_tests(differences)
    return {
        "statistic": np.minimum(above, total - above) if alternative == "two-sided" else above,
        "p_value": either_tail(less, greater, alternative),
        "effect_size": 2 * above / total - 1,
        "n": differences.n,
    }


def _rank_sums(x: Ordered, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each cell, and Σ(t³ - t) of each group of n rows."""
    if not x.stays_in_memory(n, copies=4) and (
        runs := runs_if_too_large([x[[cell]] for cell in range(len(x.n))], n, copies=4)
    ):
        sums, ties = rank_sums(runs.blocks(), len(x.n))
        return sums, np.array([ties])
    cells = x.samples
    ties_of_each = replace_by_ranks_within(Ragged(cells.data, n.astype(int), cells.threads))
    return cells.sums(cells.values), ties_of_each


@aggregate(X, GRP, state=PerLabel(GRP, keep=Sortable(X)), returns=Struct("statistic df p_value effect_size n"))
def kruskal(cells: Cells[Ordered]) -> Fields:
    """The Kruskal-Wallis test of several groups. The effect size is epsilon squared, H / (n - 1).

    Example:
        SELECT kruskal(i // 2 + i % 3 * 4, i % 3) FROM range(15) t(i)
    """
    x = cells.states
    n = cells.sums(cells.states.n)
    sums, ties = _rank_sums(x, n)
    spread = (n + 1) - ties / (n * (n - 1))
    between = cells.sums(x.n * (sums / x.n - (n[cells.group] + 1) / 2) ** 2)
    test = chi2_result(12 * between / n / np.where(spread > 1, spread, np.nan), cells.sizes - 1)
    return test | {"effect_size": ratio(test["statistic"], n - 1), "n": n}


def _smirnov_test(a: np.ndarray, b: np.ndarray, alternative: str) -> tuple[float, float]:
    m = len(a)
    n = len(b)
    if not m or not n:
        return np.nan, np.nan
    if m * n >= 10_000:
        return tuple(scipy.stats.ks_2samp(a, b, alternative))
    pooled = np.sort(np.concatenate([a, b]))
    gaps = n * np.searchsorted(np.sort(a), pooled, "right") - m * np.searchsorted(np.sort(b), pooled, "right")
    gap = float({"two-sided": np.abs(gaps), "greater": gaps, "less": -gaps}[alternative].max())
    above = np.inf if alternative == "less" else gap
    below = np.inf if alternative == "greater" else gap
    return gap / (m * n), smirnov_tail(pooled, m, n, above, below)


def _large_smirnov_test(runs: SortedRuns, m: float, n: float, alternative: str) -> Fields:
    """With the approximations that SciPy uses for so many rows. The one-sided one is Hodges's (1958)."""
    if not m or not n:
        return {}
    above = below = 0.0  # how far the first sample's cdf gets from the second's
    for _, first, second in tallies(runs.from_the_top()):
        gaps = second / n - first / m
        above = max(above, gaps.max())
        below = max(below, -gaps.min())
    gap = {"two-sided": max(above, below), "greater": above, "less": below}[alternative]
    effective = m * n / (m + n)
    if alternative == "two-sided":
        return {"statistic": gap, "p_value": scipy.stats.kstwo.sf(gap, round(effective))}
    z = np.sqrt(effective) * gap
    correction = 2 * z * (max(m, n) + 2 * min(m, n)) / np.sqrt(m * n * (m + n)) / 3
    return {"statistic": gap, "p_value": np.exp(-2 * z**2 - correction)}


@aggregate(
    X, GRP, BASELINE, ALTERNATIVE,
    state=TwoGroups(GRP, BASELINE, keep=Sortable(X), otherwise="kruskal"),
    returns=Struct("statistic p_value", SIZES),
)  # fmt: skip
def ks_test(groups: Sides[Ordered], alternative: str) -> Fields:
    """The two-sample Kolmogorov-Smirnov test.

    The p-value is exact up to 10,000 rows a group. It allows for ties if the product of the groups' sizes is under
    10,000, as in R. With more rows, ties make it too large.

    As in R and SciPy, the alternative is about the cdf: `'greater'` says that the comparison group's cdf lies above
    the baseline's, so that its values are smaller.

    Example:
        SELECT ks_test(x, g) FROM (VALUES (1, 'a'), (2, 'a'), (4, 'a'), (3, 'b'), (8, 'b'), (9, 'b')) t(x, g)
    """
    a = groups.comparison
    b = groups.baseline
    if runs := runs_if_too_large([a, b], a.n + b.n, copies=8):
        return _large_smirnov_test(runs, float(a.n[0]), float(b.n[0]), alternative) | sizes(groups)
    pairs = list(zip(a.samples, b.samples, strict=True))
    threads = max(a.samples.useful_threads, b.samples.useful_threads)
    with quietly():
        statistic, p = np.transpose(map_on_threads(lambda pair: _smirnov_test(*pair, alternative), pairs, threads))
    return {"statistic": statistic, "p_value": p} | sizes(groups)
