"""Drift

How far a column has moved between two periods.
"""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare import (
    BASELINE,
    DOUBLE,
    GRP,
    UNLIMITED,
    Accumulator,
    Cells,
    Column,
    Constant,
    Count,
    Factor,
    Label,
    Number,
    PerLabel,
    Samples,
    Sides,
    Totals,
    TwoGroups,
    Values,
    aggregate,
    derived,
    whole_numbers,
)
from duckstat.declare.extending import Argument, Call, arrays
from duckstat.numerics.quantiles import quantiles_of
from duckstat.numerics.ragged import sort_together


@dataclass(frozen=True, kw_only=True)
class _NumberOrText(Number):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.is_text:
            return Label(self.name).bind(call, argument)
        return super().bind(call, argument)


NUMBER_OR_LABEL = _NumberOrText("x", doc="A number, or a label that is text, ENUM or UUID.")
BINS = Constant("bins", 10, domain=whole_numbers(2, 10_000), doc="How many bins, of equal count in the baseline.")
_SHARE_OF_EMPTY_BIN = 1e-4
_NOISE = 0.03  # the index that chance may give on average. Each bin adds 1 / n of either side to it.


@dataclass(frozen=True)
class _Bins:
    """The bins of all groups, end to end, with the share of each side's values in them."""

    group: np.ndarray
    baseline: np.ndarray
    comparison: np.ndarray
    least_index: np.ndarray | float = 0  # of each group, where pooling may hide a shift


@derived
def is_missing(x: float) -> float:
    return 1.0 if math.isnan(x) else 0.0


def _state(x: list[Column]) -> tuple[Accumulator, Accumulator]:
    keep = PerLabel(NUMBER_OR_LABEL, keep=Count(), most=UNLIMITED) if x[0].is_label else Values(NUMBER_OR_LABEL)
    gaps = TwoGroups(GRP, BASELINE, keep=Totals(is_missing(NUMBER_OR_LABEL)), requires=[GRP])
    return TwoGroups(GRP, BASELINE, keep=keep), gaps.added_later()


def _bins_of_numbers(baseline: Samples, comparison: Samples, bins: int) -> _Bins:
    quantiles = quantiles_of(baseline, np.arange(bins + 1) / bins).T
    sort_together(baseline, comparison)

    def shares(edges: np.ndarray, *samples: np.ndarray) -> np.ndarray:
        repeated = edges[1:][edges[1:] == edges[:-1]]
        cuts = np.unique(np.r_[edges[1:-1], np.nextafter(repeated, np.inf)])
        return np.array([np.diff(np.r_[0, np.searchsorted(each, cuts), len(each)]) / len(each) for each in samples])

    of_groups = list(map(shares, quantiles, baseline, comparison))
    group = np.repeat(np.arange(len(of_groups)), [each.shape[1] for each in of_groups])
    return _Bins(group, *np.hstack(of_groups))


def _bin_of_each_label(group: np.ndarray, counts: np.ndarray, most_bins: np.ndarray) -> np.ndarray:
    """Numbered within its group, from the rows that it has on both sides.

    With too many labels, the commonest come first, and each bin takes them until it has its part of the rows.
    """
    order = np.lexsort([-counts, group])
    labels = Cells(np.bincount(group, minlength=len(most_bins)), [], counts[order])
    before = labels.running_sums(labels.states) - labels.states
    pooled = before * most_bins[group] // labels.sums(labels.states)[group]
    alone = np.arange(len(group)) - labels.starts[group]
    return np.where((labels.sizes > most_bins)[group], pooled, alone).astype(np.int64)[np.argsort(order)]


def _sorted_codes(a: Factor, b: Factor) -> np.ndarray:
    """The codes of both, in the order of their text. So pooling does not depend on the side."""
    ranks = arrays.numbers(pc.rank(pa.concat_arrays([a.levels, b.levels]), tiebreaker="dense")).astype(np.int64) - 1
    return ranks[np.concatenate([a.codes, len(a.levels) + b.codes])]


def _beyond_chance(
    group: np.ndarray, in_a: np.ndarray, in_b: np.ndarray, n_a: np.ndarray, n_b: np.ndarray
) -> np.ndarray:
    """The index that Pearson's statistic of all labels implies, less its mean and three standard deviations."""
    rows = in_a + in_b
    share = (n_a / (n_a + n_b))[group]
    spread = share * (1 - share)
    excess = np.bincount(group, (in_a - rows * share) ** 2 / (rows * spread) - 1, len(n_a))
    variance = np.bincount(group, 2 + (1 / spread - 6) / rows, len(n_a))
    return (excess - 3 * np.sqrt(np.maximum(variance, 0))) * (1 / n_a + 1 / n_b)


def _bins_of_labels(a: Cells[np.ndarray], b: Cells[np.ndarray], bins: int) -> _Bins:
    n_a = a.sums(a.states)
    n_b = b.sums(b.states)
    codes = _sorted_codes(a.factor, b.factor)
    width = len(a.factor.levels) + len(b.factor.levels)
    labels, label_of_cell = np.unique(np.concatenate([a.group, b.group]) * width + codes, return_inverse=True)
    of_a, of_b = np.split(label_of_cell, [len(a.group)])
    in_a = np.bincount(of_a, a.states, len(labels))
    in_b = np.bincount(of_b, b.states, len(labels))
    most_bins = np.maximum(1 + np.floor(_NOISE / (1 / n_a + 1 / n_b)), bins)
    group = labels // width
    bin_numbers = _bin_of_each_label(group, in_a + in_b, most_bins)
    keys, bin_of_label = np.unique(group * width + bin_numbers, return_inverse=True)
    is_pooled = np.bincount(group, minlength=len(n_a)) > most_bins
    return _Bins(
        keys // width,
        np.bincount(bin_of_label, in_a / n_a[group], len(keys)),
        np.bincount(bin_of_label, in_b / n_b[group], len(keys)),
        np.where(is_pooled, _beyond_chance(group, in_a, in_b, n_a, n_b), 0),
    )


def _shifts(baseline: np.ndarray, comparison: np.ndarray) -> np.ndarray:
    """What each bin adds to the index, from its two shares."""
    if_empty = np.minimum(_SHARE_OF_EMPTY_BIN, np.maximum(baseline, comparison) / 2)
    b, c = (np.where(shares > 0, shares, if_empty) for shares in (baseline, comparison))
    return np.where(b == c, 0, (c - b) * np.log(c / b))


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
    a = values.baseline
    b = values.comparison
    if isinstance(a, Cells):
        shares = _bins_of_labels(a, b, bins)
        has_both = a.sizes * b.sizes > 0
    else:
        shares = _bins_of_numbers(a, b, bins)
        has_both = a.n * b.n > 0
    missing = np.array([missing / rows for rows, missing in (gaps.baseline, gaps.comparison)])
    missing = np.where(np.isnan(missing).any(axis=0), 0, missing)  # as for a side whose state did not count its gaps
    present = 1 - missing
    in_bins = _shifts(*(present[:, shares.group] * [shares.baseline, shares.comparison]))
    of_values = np.maximum(np.bincount(shares.group, in_bins, len(has_both)), shares.least_index * present.min(axis=0))
    of_values = np.where(has_both, of_values, np.nan)
    has_one_empty_side = (present == 0).sum(axis=0) == 1  # then the other's values are one bin
    return _shifts(*missing) + np.where(has_one_empty_side, _shifts(*present), of_values)
