"""Tests of categories

Tests on counts of labels. For rows that are already counts, pass `weight`; `n` is then their total.

Where cells expect under one row, Pearson's statistic may vary far more than a chi-square does, and the usual p-value
finds effects in noise. So if `min_expected` is under 1 and the statistic's exact variance is over 1.1 times the usual,
the p-value comes from a scaled chi-square with the exact mean and variance. It is never below the usual one.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare import (
    ALTERNATIVE,
    CATEGORY,
    CONFIDENCE,
    WEIGHT,
    Cells,
    Count,
    Factor,
    Fields,
    Flag,
    Label,
    PerLabel,
    Struct,
    WrongCall,
    aggregate,
    interruptible,
    whole_numbers,
)
from duckstat.declare.extending import Id, arrays
from duckstat.declare.options import SharesOf
from duckstat.functions.hypothesis.exact_tables import TooLarge, fisher_test
from duckstat.functions.hypothesis.two_by_two import fisher_test_2x2
from duckstat.numerics.inference import bounded, if_positive, ratio, tail_share
from duckstat.numerics.pearson import Margin, independence_test, pearsons_test
from duckstat.numerics.segments import Segments

A = Label("a", doc="The label of the table's row.")
B = Label("b", doc="The label of the table's column.")
CORRECTION = Flag("correction", False, doc="Whether to apply Yates's correction to a 2 × 2 table.")
EXPECTED = SharesOf("expected", None, of="x", doc="Each label's share; by default they are equal.")
CHI2_TEST = Struct("statistic df p_value effect_size n min_expected")
_MOST_EXACT_CELLS = 1000
TABLE = PerLabel(A, B, keep=Count(weight=WEIGHT))


def _margin(table: Cells[np.ndarray], factor: Factor, n: np.ndarray) -> tuple[np.ndarray, Margin]:
    """The total of each cell's row or column, and what the test needs to know of those totals."""
    totals, count = table.margin(factor, table.states)
    inverse_totals = table.sums(table.states / totals / totals)
    return totals, Margin(count, np.where(n > 0, -table.maxima(-totals), np.nan), inverse_totals - count**2 / n)


@aggregate(A, B, CORRECTION, WEIGHT, state=TABLE, returns=CHI2_TEST)
def chi2_test(table: Cells[np.ndarray], correction: bool) -> Fields:
    """Pearson's chi-square test of independence. The effect size is Cramér's V, which is never corrected.

    Example:
        SELECT chi2_test(plan, churned, weight := users)
        FROM (VALUES ('free', true, 30), ('free', false, 70), ('paid', true, 12), ('paid', false, 88))
            t(plan, churned, users)
    """
    table = table.where(table.states > 0)
    observed = table.states
    n = table.sums(table.states)
    (row_totals, rows), (column_totals, columns) = (_margin(table, factor, n) for factor in table.factors)
    expected = row_totals * column_totals / n[table.group]
    in_empty_cells = np.where(table.sizes < rows.labels * columns.labels, n - table.sums(expected), 0)
    statistic = uncorrected = table.sums((observed - expected) ** 2 / expected) + in_empty_cells
    if correction:
        gap = table.maxima(np.abs(observed - expected))  # the same in all four cells
        is_2_by_2 = (rows.labels == 2) & (columns.labels == 2)
        statistic = np.where(is_2_by_2, statistic * np.maximum(1 - 0.5 / gap, 0) ** 2, statistic)
    cramers_v = np.sqrt(ratio(uncorrected, n * (np.minimum(rows.labels, columns.labels) - 1)))
    return independence_test(statistic, rows, columns, n) | {"effect_size": cramers_v, "n": np.round(n)}


@aggregate(CATEGORY, EXPECTED, WEIGHT, state=PerLabel(CATEGORY, keep=Count(weight=WEIGHT)), returns=CHI2_TEST)
def chi2_gof(counts: Cells[np.ndarray], expected: tuple[pa.Array, np.ndarray] | None) -> Fields:
    """The chi-square test of goodness of fit. The effect size is Cohen's w.

    A label that never occurs still counts if it is in `expected` or, without that, is a value of x's ENUM or BOOLEAN.

    Example:
        SELECT chi2_gof(arm, MAP {'a': 0.5, 'b': 0.5}, weight := users)
        FROM (VALUES ('a', 5120), ('b', 4880)) t(arm, users)
    """
    if expected is None:
        type = counts.factor.type
        k = np.maximum(counts.sizes, 2 if type.id == Id.BOOLEAN else len(type.levels))
        share = 1 / k[counts.group]
        least_share = 1 / k
        inverse_shares = k**2
    else:
        labels, shares = expected
        counts = counts.where(counts.states > 0)
        places = arrays.numbers(pc.index_in(counts.factor.levels, labels).fill_null(-1))[counts.factor.codes]
        if (places < 0).any():
            raise WrongCall(
                f"x has the label {counts.factor[places < 0].spelled()}, to which expected gives no share. "
                "Add it to the MAP, or leave it out with FILTER."
            )
        k = np.full(len(counts.sizes), len(shares))
        share = shares[places]
        least_share = shares.min()
        inverse_shares = np.sum(1 / shares)
    n = counts.sums(counts.states)
    fitted = share * n[counts.group]
    of_absent_labels = np.where(counts.sizes < k, n * (1 - counts.sums(share)), 0)
    statistic = counts.sums((counts.states - fitted) ** 2 / fitted) + of_absent_labels
    variance = 2 * (k - 1) + (inverse_shares - k**2 - 2 * k + 2) / n  # Haldane, 1937
    test = pearsons_test(statistic, np.where(n > 0, k - 1, 0), least_share * if_positive(n), k - 1, variance)
    return test | {"effect_size": np.sqrt(test["statistic"] / n), "n": np.round(n)}


def require_two_sided(alternative: str, shape: tuple[int, ...]) -> None:
    if alternative != "two-sided":
        raise WrongCall(
            f"alternative is '{alternative}', but must be 'two-sided' for a table of {shape[0]} × {shape[1]}. "
            "Choose two labels of each with FILTER."
        )


def _table_of(rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> np.ndarray:
    shape = rows.max() + 1, columns.max() + 1
    if shape[0] * shape[1] > _MOST_EXACT_CELLS:
        raise _too_large(*shape, counts.sum())
    table = np.zeros(shape)
    table[rows, columns] = counts
    return table


def _too_large(rows: int, columns: int, n: float) -> WrongCall:
    return WrongCall(
        f"a table of {rows:,} × {columns:,} with {n:,.0f} rows is too large to test exactly. "
        "Use chi2_test, or merge rare labels."
    )


def _larger_test(table: np.ndarray, alternative: str) -> tuple[float, float]:
    require_two_sided(alternative, table.shape)
    try:
        return fisher_test(table)
    except TooLarge:
        raise _too_large(table.shape[0], table.shape[1], table.sum()) from None


@aggregate(
    A, B, ALTERNATIVE, CONFIDENCE, WEIGHT.but(domain=whole_numbers(0, 10**9)),
    state=TABLE,
    returns=Struct("statistic p_value estimate ci_low ci_high n"),
)  # fmt: skip
def fisher_exact(cells: Cells[np.ndarray], alternative: str, confidence: float) -> Fields:
    """Fisher's exact test of a table of counts.

    For 2 × 2, the statistic and the estimate are the sample odds ratio, with each pair of labels in order: above 1, the
    second label of a goes with the second of b. The interval is the exact conditional one, as in R.

    A larger table has no estimate, and its statistic is its own probability. If labels are equally common, the limit is
    about 12,000 rows for 2 × 3, 2,000 for 2 × 5, 300 for 3 × 3 or 2 × 10, 150 for 4 × 4 and 50 for 5 × 5. Rare labels
    allow more rows. A table may have 1,000 cells.

    Example:
        SELECT fisher_exact(treated, cured, weight := patients)
        FROM (VALUES (false, false, 8), (false, true, 2), (true, false, 1), (true, true, 5)) t(treated, cured, patients)
    """
    cells = cells.where(cells.states > 0).baseline_first()
    tail = tail_share(alternative, confidence)
    groups = Segments(cells.sizes)
    (rows, heights), (columns, widths) = (groups.numbered(factor.codes) for factor in cells.factors)
    is_two_by_two = (heights == 2) & (widths == 2)
    own = is_two_by_two[cells.group]
    tables = np.zeros((len(groups), 4))
    tables[cells.group[own], 2 * rows[own] + columns[own]] = cells.states[own]
    found = np.full((len(groups), 5), np.nan)
    for group in interruptible(np.flatnonzero(is_two_by_two)):
        fisher_test_2x2(tables[group], tail, found[group])
    less, greater, two_sided, low, high = found.T
    p = {"less": less, "greater": greater, "two-sided": two_sided}[alternative]
    a, b, c, d = tables.T
    odds_ratio = a * d / (b * c)

    statistic = odds_ratio.copy()
    for group in interruptible(np.flatnonzero((heights > 1) & (widths > 1) & ~is_two_by_two)):
        span = slice(cells.starts[group], cells.starts[group + 1])
        statistic[group], p[group] = _larger_test(_table_of(rows[span], columns[span], cells.states[span]), alternative)
    test = {"statistic": statistic, "p_value": p, "estimate": odds_ratio, "n": cells.sums(cells.states)}
    return test | bounded(low, high, alternative, 0, np.inf)
