"""One pass over each group's rows that have both of two columns. Each function gives a row for each figure."""

from typing import NamedTuple

import numpy as np

from duckstat.declare import compiled, inlined
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import numbered
from duckstat.runtime.intrinsics import add_unordered


class Labels(NamedTuple):
    codes: np.ndarray  # from 0 in each group, and -1 for a gap
    counts: np.ndarray  # of each group's labels
    order: np.ndarray  # of each group's rows by their codes

    @classmethod
    def of(cls, given: np.ndarray, groups: Segments) -> "Labels":
        is_present = ~np.isnan(given)
        codes = np.full(len(given), -1, np.int32)
        codes[is_present], counts = groups.where(is_present).numbered(numbered(given[is_present])[1])
        return cls(codes, counts, groups.order(codes))


@compiled
def _of_ranks(xs: np.ndarray, ys: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    for group in range(len(starts) - 1):
        own_xs = xs[starts[group] : starts[group + 1]]
        own_ys = ys[starts[group] : starts[group + 1]]
        n = x = y = xx = yy = xy = 0.0
        for row in range(len(own_xs)):
            both = (own_xs[row] == own_xs[row]) & (own_ys[row] == own_ys[row])
            a = own_xs[row] if both else 0.0
            b = own_ys[row] if both else 0.0
            n = add_unordered(n, 1.0 if both else 0.0)
            x = add_unordered(x, a)
            y = add_unordered(y, b)
            xx = add_unordered(xx, a * a)
            yy = add_unordered(yy, b * b)
            xy = add_unordered(xy, a * b)
        out[0, group] = n
        out[1, group] = (xy - x * y / n) ** 2 / (_squares(n, x, xx) * _squares(n, y, yy))


@inlined
def _squares(n: float, total: float, squares: float) -> float:
    """About the mean. NaN for a constant."""
    centered = squares - total * total / n
    return centered if centered > 1e-12 * squares else np.nan


def of_ranks(x: np.ndarray, y: np.ndarray, groups: Segments) -> np.ndarray:
    """The number of rows, and the square of the correlation."""
    out = np.empty((2, len(groups)))
    _of_ranks(x, y, groups.starts, out)
    return out


@compiled
def _between_labels(codes: np.ndarray, counts: np.ndarray, ys: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    for group in range(len(counts)):
        sizes = np.zeros(counts[group])
        sums = np.zeros(counts[group])
        squares = 0.0
        for row in range(starts[group], starts[group + 1]):
            if codes[row] >= 0 and not np.isnan(ys[row]):
                sizes[codes[row]] += 1
                sums[codes[row]] += ys[row]
                squares += ys[row] ** 2
        n = sizes.sum()
        total = sums.sum()
        between = 0.0
        out[1, group] = 0
        for label in range(len(sizes)):
            if sizes[label]:
                between += sizes[label] * (sums[label] / sizes[label] - total / n) ** 2
                out[1, group] += 1
        out[0, group] = n
        out[2, group] = between / _squares(n, total, squares)


def between_labels(labels: Labels, y: np.ndarray, groups: Segments) -> np.ndarray:
    """The number of rows, that of labels, and the share of y's variance that lies between them."""
    out = np.empty((3, len(groups)))
    _between_labels(labels.codes, labels.counts, y, groups.starts, out)
    return out


@inlined
def _write_margin(totals: np.ndarray, out: np.ndarray) -> None:
    labels = inverses = 0.0
    least = np.inf
    for total in totals:
        if total:
            labels += 1
            inverses += 1 / total
            least = min(least, total)
    out[0] = labels
    out[1] = least
    out[2] = inverses - labels**2 / totals.sum()


@compiled
def _of_table(a: Labels, b: Labels, starts: np.ndarray, out: np.ndarray) -> None:
    """Pearson's statistic is n·(Σ cell² / (its row's total · its column's total) - 1).

    The rows come in the order of a, so only one row of the table is held at a time.
    """
    for group in range(len(starts) - 1):
        row_totals = np.zeros(a.counts[group])
        column_totals = np.zeros(b.counts[group])
        for row in range(starts[group], starts[group + 1]):
            if a.codes[row] >= 0 and b.codes[row] >= 0:
                row_totals[a.codes[row]] += 1
                column_totals[b.codes[row]] += 1
        cells = np.zeros(len(column_totals))
        owners = np.full(len(column_totals), -1)  # the label of a that each of the cells counts for
        total = 0.0
        for row in a.order[starts[group] : starts[group + 1]]:
            i = a.codes[row]
            j = b.codes[row]
            if i >= 0 and j >= 0:
                count = cells[j] if owners[j] == i else 0.0
                total += (2 * count + 1) / (row_totals[i] * column_totals[j])  # by which the cell's square grows
                cells[j] = count + 1
                owners[j] = i
        out[0, group] = row_totals.sum()
        out[1, group] = row_totals.sum() * (total - 1)
        _write_margin(row_totals, out[2:5, group])
        _write_margin(column_totals, out[5:8, group])


def of_table(a: Labels, b: Labels, groups: Segments) -> np.ndarray:
    """The number of rows, Pearson's statistic, and the three figures of a `Margin` for a and then for b."""
    out = np.empty((8, len(groups)))
    _of_table(a, b, groups.starts, out)
    return out
