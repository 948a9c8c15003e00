"""Every pair of groups

They take up to 100 groups, and list the pairs in the order of `tukey_hsd`. `p_adjusted` corrects for the number of
pairs. The intervals do not.
"""

import numpy as np

from duckstat.declare import (
    CONFIDENCE,
    ESTIMATE_TEST,
    GRP,
    Cells,
    Fields,
    Lists,
    Moments,
    Ordered,
    PerLabel,
    Sortable,
    Summary,
    Table,
    X,
    aggregate,
    interruptible,
)
from duckstat.declare.shapes import with_weighted_counts
from duckstat.declare.vocabulary import FREQUENCY
from duckstat.functions.hypothesis.means import ttest_ind
from duckstat.functions.hypothesis.multiple_tests import ADJUST
from duckstat.functions.hypothesis.rank_tests import mann_whitney_test
from duckstat.functions.hypothesis.two_samples import MOST_PAIRED, PAIR, all_pairs
from duckstat.numerics.adjusting import adjusted_within

_ROWS_AT_ONCE = 1 << 18


def _with_adjusted(cells: Cells, tests: Fields, adjust: str) -> Lists:
    pairs = cells.sizes * (cells.sizes - 1) // 2
    return Lists(pairs, tests | {"p_adjusted": adjusted_within(tests["p_value"], pairs, adjust)})


@aggregate(
    X, GRP, ADJUST, CONFIDENCE, FREQUENCY,
    state=PerLabel(GRP, keep=Moments(X, weight=FREQUENCY), most=MOST_PAIRED),
    returns=with_weighted_counts(Table(PAIR, ESTIMATE_TEST, "p_adjusted")),
)  # fmt: skip
def pairwise_ttest(cells: Cells[Summary], adjust: str, confidence: float) -> Lists:
    """Welch's `ttest` of every pair. Unlike `tukey_hsd`, it does not assume that the groups are equally spread.

    Example:
        SELECT pairwise_ttest(i // 2 + i % 3 * 4, i % 3) FROM range(15) t(i)
    """
    cells = cells.baseline_first()
    first, second, labels = all_pairs(cells)
    tests = ttest_ind(cells.states[second], cells.states[first], False, "two-sided", confidence)
    return _with_adjusted(cells, labels | tests, adjust)


@aggregate(
    X, GRP, ADJUST,
    state=PerLabel(GRP, keep=Sortable(X), most=MOST_PAIRED),
    returns=Table(PAIR, "statistic p_value estimate effect_size n p_adjusted"),
)  # fmt: skip
def pairwise_mannwhitney(cells: Cells[Ordered], adjust: str) -> Lists | None:
    """`mannwhitney` of every pair.

    Example:
        SELECT pairwise_mannwhitney(i // 2 + i % 3 * 4, i % 3) FROM range(15) t(i)
    """
    cells = cells.baseline_first()
    first, second, labels = all_pairs(cells)
    x = cells.states
    if not len(first):
        return None
    n = x.n[first] + x.n[second]
    starts_batch = np.diff(np.cumsum(n) // _ROWS_AT_ONCE) + (n[:-1] >= _ROWS_AT_ONCE)  # so a large pair is alone
    batches = np.split(np.arange(len(n)), np.flatnonzero(starts_batch) + 1)
    parts = [mann_whitney_test(x[first[some]], x[second[some]], "two-sided") for some in interruptible(batches)]
    tests = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return _with_adjusted(cells, labels | tests | {"n": n}, adjust)
