"""The bins in which two sides of a column are compared."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare import (
    Cells,
    Factor,
    Samples,
    Sides,
)
from duckstat.declare.extending import arrays
from duckstat.numerics.quantiles import quantiles_of
from duckstat.numerics.ragged import sort_together

_NOISE = 0.03  # the index that chance may give on average. Each bin adds 1 / n of either side to it.


@dataclass(frozen=True)
class Bins:
    """The bins of all groups, end to end, with the share of each side's values in them."""

    has_both: np.ndarray  # whether each group has values on both sides
    group: np.ndarray
    baseline: np.ndarray
    comparison: np.ndarray
    least_index: np.ndarray | float = 0  # of each group, where pooling may hide a shift

    @property
    def sizes(self) -> np.ndarray:
        """How many bins each group has."""
        return np.bincount(self.group, minlength=len(self.has_both))


def _bins_between(quantiles: Iterable[np.ndarray], baseline: Samples, comparison: Samples) -> Bins:
    """Of samples that are sorted. Each group has its own quantiles, from the least value to the greatest."""

    def shares(edges: np.ndarray, *samples: np.ndarray) -> np.ndarray:
        repeated = edges[1:][edges[1:] == edges[:-1]]
        cuts = np.unique(np.r_[edges[1:-1], np.nextafter(repeated, np.inf)])
        return np.array([np.diff(np.r_[0, np.searchsorted(each, cuts), len(each)]) / len(each) for each in samples])

    of_groups = list(map(shares, quantiles, baseline, comparison))
    group = np.repeat(np.arange(len(of_groups)), [each.shape[1] for each in of_groups])
    return Bins(baseline.n * comparison.n > 0, group, *np.hstack(of_groups))


def _bins_of_numbers(baseline: Samples, comparison: Samples, bins: int) -> Bins:
    quantiles = quantiles_of(baseline, np.arange(bins + 1) / bins).T
    sort_together(baseline, comparison)
    return _bins_between(quantiles, baseline, comparison)


def bins_of_both_sides(baseline: Samples, comparison: Samples, bins: int) -> Bins:
    """Cut at the quantiles of both sides together. Cutting at the baseline's alone would make p-values too small."""
    sort_together(baseline, comparison)

    def quantiles(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        values = np.sort(np.concatenate([a, b]), kind="stable")  # which only has to merge the two
        return values[np.arange(bins + 1) * (len(values) - 1) // bins] if len(values) else values

    return _bins_between(map(quantiles, baseline, comparison), baseline, comparison)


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


def _bins_of_labels(a: Cells[np.ndarray], b: Cells[np.ndarray], bins: int) -> Bins:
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
    return Bins(
        a.sizes * b.sizes > 0,
        keys // width,
        np.bincount(bin_of_label, in_a / n_a[group], len(keys)),
        np.bincount(bin_of_label, in_b / n_b[group], len(keys)),
        np.where(is_pooled, _beyond_chance(group, in_a, in_b, n_a, n_b), 0),
    )


def bins_of(values: Sides, bins: int) -> Bins:
    of_sides = _bins_of_labels if isinstance(values.baseline, Cells) else _bins_of_numbers
    return of_sides(values.baseline, values.comparison, bins)
