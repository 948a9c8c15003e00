"""Drift

How far columns have moved between two periods.
"""

import math
import sys
from dataclasses import dataclass

import numpy as np

from duckstat.declare import (
    BASELINE,
    DOUBLE,
    GRP,
    UNLIMITED,
    Accumulator,
    Column,
    Constant,
    Count,
    Given,
    Label,
    Lists,
    Number,
    PerLabel,
    Samples,
    Sides,
    Table,
    Totals,
    TwoGroups,
    Values,
    aggregate,
    derived,
    equal_lists,
    interruptible,
    whole_numbers,
)
from duckstat.declare.extending import Argument, Call
from duckstat.declare.vocabulary import MIXED_COLUMNS
from duckstat.functions.metrics.drift_bins import Bins, bins_of, bins_of_both_sides
from duckstat.numerics.adjusting import adjusted_within
from duckstat.numerics.pearson import Margin, independence_test
from duckstat.numerics.segments import Segments


@dataclass(frozen=True, kw_only=True)
class _NumberOrText(Number):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.is_text:
            return Label(self.name).bind(call, argument)
        return super().bind(call, argument)


NUMBER_OR_LABEL = _NumberOrText("x", doc="A number, or a label that is text, ENUM or UUID.")
BINS = Constant("bins", 10, domain=whole_numbers(2, 10_000), doc="How many bins, of equal count in the baseline.")
_SHARE_OF_EMPTY_BIN = 1e-4


@derived
def is_missing(x: float) -> float:
    return 1.0 if math.isnan(x) else 0.0


def _kept(source: Number | Given, column: Column) -> Accumulator:
    return PerLabel(source, keep=Count(), most=UNLIMITED) if column.is_label else Values(source)


def _state(x: list[Column]) -> tuple[Accumulator, Accumulator]:
    gaps = TwoGroups(GRP, BASELINE, keep=Totals(is_missing(NUMBER_OR_LABEL)), requires=[GRP])
    return TwoGroups(GRP, BASELINE, keep=_kept(NUMBER_OR_LABEL, x[0])), gaps.added_later()


def _shifts(baseline: np.ndarray, comparison: np.ndarray) -> np.ndarray:
    """What each bin adds to the index, from its two shares."""
    if_empty = np.minimum(_SHARE_OF_EMPTY_BIN, np.maximum(baseline, comparison) / 2)
    b, c = (np.where(shares > 0, shares, if_empty) for shares in (baseline, comparison))
    return np.where(b == c, 0, (c - b) * np.log(c / b))


def _index(bins: Bins, counts: np.ndarray) -> np.ndarray:
    """For each side, `counts` has the number of rows and the number of missing values."""
    missing = counts[:, 1] / counts[:, 0]
    missing = np.where(np.isnan(missing).any(axis=0), 0, missing)  # an older stored state did not count its gaps
    present = 1 - missing
    in_bins = _shifts(*(present[:, bins.group] * [bins.baseline, bins.comparison]))
    of_values = np.bincount(bins.group, in_bins, len(bins.has_both))
    of_values = np.where(bins.has_both, np.maximum(of_values, bins.least_index * present.min(axis=0)), np.nan)
    has_one_empty_side = (present == 0).sum(axis=0) == 1  # then the other's values are one bin
    return _shifts(*missing) + np.where(has_one_empty_side, _shifts(*present), of_values)


@aggregate(NUMBER_OR_LABEL, GRP, BINS, BASELINE, state=_state, returns=DOUBLE)
def psi(values: Sides, gaps: Sides[np.ndarray], bins: int) -> np.ndarray:
    """The population stability index, Σ (c - b)·ln(c / b) over the comparison's and baseline's shares of each bin.

    By convention it uses the natural logarithm; below 0.1 is stable and above 0.25 a clear shift. Missing values are a
    bin. Numbers are cut at the baseline's quantiles, and a value that is a cut more than once gets a bin to itself.
    An empty bin counts as a share of 0.0001, or as half the other side's if that is less.

    With no drift, the index is about (bins - 1)·(1/n₁ + 1/n₂), so ten bins need some 500 rows a side. Each label is a
    bin, so cast numeric codes to VARCHAR. If there are more labels than `bins`, and that formula gives over 0.03,
    labels that are about equally common are pooled. Pooling can hide a shift among them, so the index is then at least
    what their chi-square statistic shows beyond chance.

    Example:
        SELECT psi(i % 50 + 5 * (i // 500), i // 500) FROM range(1000) t(i)
    """
    return _index(bins_of(values, bins), np.array([gaps.baseline, gaps.comparison]))


def _chi2_p_value(bins: Bins, counts: np.ndarray) -> np.ndarray:
    """Of a test of side by bin. Missing values are one more bin. If only one side has values, they are one bin."""
    rows, missing = counts.swapaxes(0, 1)
    present = rows - missing
    in_bins = np.where(bins.has_both[bins.group], present[:, bins.group] * [bins.baseline, bins.comparison], 0)
    unbinned = np.where(bins.has_both, 0, present)
    each_group = np.arange(len(bins.has_both))
    group = np.concatenate([bins.group, each_group, each_group])
    table = np.hstack([np.rint(in_bins), unbinned, missing])
    table = table[:, np.argsort(group, kind="stable")]

    groups = Segments(np.bincount(group))
    n = rows.sum(axis=0)
    totals = table.sum(axis=0)
    expected = totals * (rows / n)[:, groups.owners]
    statistic = groups.sums(np.where(expected > 0, (table - expected) ** 2 / expected, 0).sum(axis=0))
    sides = Margin.of_totals(rows.T.ravel(), Segments(np.full(len(n), 2)))
    return independence_test(statistic, sides, Margin.of_totals(totals, groups), n)["p_value"]


def _p_value(values: Sides, bins: int, of_index: Bins, counts: np.ndarray) -> np.ndarray:
    """Pooling can hide a shift, and many rare labels can drown one. So pooled labels are also tested one by one."""
    if isinstance(values.baseline, Samples):
        return _chi2_p_value(bins_of_both_sides(values.baseline, values.comparison, bins), counts)
    unpooled = bins_of(values, sys.maxsize)
    p = np.fmin(_chi2_p_value(of_index, counts), _chi2_p_value(unpooled, counts))
    is_pooled = of_index.has_both & (of_index.sizes < unpooled.sizes)
    return np.where(is_pooled, np.minimum(2 * p, 1), p)


def _state_of_columns(columns: list[Column]) -> tuple[list[Accumulator], Accumulator]:
    sources = [Given([column]) for column in columns]
    values: list[Accumulator] = [
        TwoGroups(GRP, BASELINE, keep=_kept(source, column), requires=[source, GRP])
        for source, column in zip(sources, columns, strict=True)
    ]
    return values, TwoGroups(GRP, BASELINE, keep=Totals(*map(is_missing, sources)), requires=[GRP])


@aggregate(
    MIXED_COLUMNS, GRP, BASELINE, BINS.but(by_name=True),
    state=_state_of_columns,
    returns=Table("term psi missing_baseline missing_comparison p_adjusted"),
)  # fmt: skip
def drift(values: list[Sides], gaps: Sides[np.ndarray], columns: list[Column], bins: int) -> Lists:
    """For each column, its `psi` and the share of missing values on each side. The highest `psi` comes first.

    With few rows, check `p_adjusted`, since a high `psi` may be chance. With many, even a tiny shift is significant.
    The test is a chi-square test, with Holm's adjustment for the number of columns. It cuts numbers at the quantiles of
    both sides together. A column that is constant or all NULL has no test.

    Leave `grp` itself, ids and running dates out of `columns`, or they come first.

    Example:
        SELECT drift({price: i % 50 + 10 * (i // 500), plan: ['free', 'paid'][1 + i % 2]}, i // 500)
        FROM range(1000) t(i)
    """
    totals = np.array([gaps.baseline, gaps.comparison])  # each side's rows, and then each column's missing values
    index = np.empty((totals.shape[2], len(columns)))
    p = np.empty_like(index)
    for place, own in interruptible(enumerate(values)):
        counts = totals[:, [0, 1 + place]]
        own_bins = bins_of(own, bins)
        index[:, place] = _index(own_bins, counts)
        p[:, place] = _p_value(own, bins, own_bins, counts)
    missing_baseline, missing_comparison = (totals[:, 1:] / totals[:, :1]).mT

    both_have_rows = totals[:, 0].min(axis=0) > 0
    order = np.argsort(-index[both_have_rows], axis=1, kind="stable")
    ranked = np.flatnonzero(both_have_rows)[:, None], order
    table = {
        "term": np.array([column.name for column in columns], object)[order].ravel(),
        "psi": index[ranked].ravel(),
        "missing_baseline": missing_baseline[ranked].ravel(),
        "missing_comparison": missing_comparison[ranked].ravel(),
        "p_adjusted": adjusted_within(p[ranked].ravel(), np.full(len(order), len(columns)), "holm"),
    }
    return equal_lists(len(columns), both_have_rows, table)
