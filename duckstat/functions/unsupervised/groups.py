"""The rows of a batch of groups, made ready to be clustered."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from duckstat.declare import interruptible, map_on_threads
from duckstat.functions.unsupervised.spaces import Space, check_degrees
from duckstat.modelling import CannotFit
from duckstat.numerics.ragged import Ragged, in_batches
from duckstat.numerics.sorting import lexical_order

_ROWS_SORTED_TOGETHER = 4000
# Past these, sums of squares lose digits.
_LEAST_SD = 1e-135
_MOST_SD = 1e145


def sort_groups(samples: Ragged) -> None:
    """Sort each group's rows in place, so that the order in which they came makes no difference."""

    def sort(groups: np.ndarray) -> None:
        columns = samples.data[:, samples.starts[groups[0]] : samples.starts[groups[-1] + 1]]
        order = lexical_order(columns)
        if len(groups) > 1:
            group_of_row = np.repeat(np.arange(len(groups), dtype=np.uint16), samples.n[groups])
            order = order[np.argsort(group_of_row[order], kind="stable")]
        for column in columns:
            column[:] = column[order] + 0.0  # which makes -0.0 zero

    filled = np.flatnonzero(samples.n)
    if len(filled):
        map_on_threads(sort, in_batches(filled, samples.n[filled], _ROWS_SORTED_TOGETHER), samples.useful_threads)


def _medians(samples: Ragged, column: np.ndarray) -> np.ndarray:
    middle = np.column_stack([(samples.n - 1) // 2, samples.n // 2])
    return Ragged(column[None].copy(), samples.n, samples.threads).order_statistics(middle).mean(axis=1)


def _standard_deviations(samples: Ragged, column: np.ndarray, medians: np.ndarray) -> np.ndarray:
    """At any magnitude. A single row gives 0."""
    deviations = column - samples.spread(medians)
    largest = np.zeros(len(samples.n))
    largest[samples.n > 0] = np.maximum.reduceat(np.abs(deviations), samples.starts[:-1][samples.n > 0])
    deviations /= samples.spread(largest)
    deviations -= samples.spread(samples.sums(deviations) / samples.n)
    return np.where(largest == 0, 0, largest * np.sqrt(samples.sums(deviations**2) / (samples.n - 1)))


def too_few_distinct(k: int, distinct: int) -> str:
    return f"k is {k}, but the distinct rows are only {distinct}. Lower k."


def sizes_of(clusters: np.ndarray, k: int) -> np.ndarray:
    return np.bincount(clusters + 1, minlength=k + 1)[1:]


@dataclass(frozen=True)
class Group:
    """One group's rows, which are finite and sorted."""

    rows: np.ndarray
    space: Space
    first_of_each: np.ndarray  # where each run of equal rows starts

    @cached_property
    def points(self) -> np.ndarray:
        return self.space.points(self.rows)

    def require_distinct(self, k: int) -> None:
        if len(self.first_of_each) < k:
            raise CannotFit(too_few_distinct(k, len(self.first_of_each)))

    def means(self, clusters: np.ndarray, k: int) -> np.ndarray:
        """Of the rows of each cluster, in the columns' own units. The cluster -1 is left out."""
        sums = np.column_stack([np.bincount(clusters + 1, column, k + 1)[1:] for column in self.points.T])
        return self.space.rows(sums / sizes_of(clusters, k)[:, None])


class Groups:
    """From rows that `sort_groups` has sorted. `origins`, `sds` and `scales` have a row for each group."""

    def __init__(self, samples: Ragged, standardize: bool) -> None:
        self.samples = samples
        self.origins = np.empty((len(samples.n), len(samples.data)))
        self.sds = np.empty(self.origins.shape)
        for place, column in enumerate(interruptible(samples.data)):
            self.origins[:, place] = _medians(samples, column)
            self.sds[:, place] = _standard_deviations(samples, column, self.origins[:, place])
        self.scales = np.where((self.sds > 0) & standardize, self.sds, 1.0)

        measured = self.sds if standardize else self.sds.max(axis=1, keepdims=True)
        can_be_squared = ((measured == 0) | (measured > _LEAST_SD) & (measured < _MOST_SD)).all(axis=1)
        self._is_finite = self._count(~np.isfinite(samples.data).all(axis=0)) == 0
        self.notes = np.full(len(samples.n), None)  # why a group cannot be clustered
        self.notes[~can_be_squared] = "A column's spread is too large or too small to be squared. Rescale it."
        self.notes[~self._is_finite] = "A value is infinite. Leave its row out with FILTER."
        self.notes[samples.n == 0] = "No row has a value in every column."
        self.is_usable = can_be_squared & self._is_finite & (samples.n > 0)
        self.sds[~self.is_usable] = np.nan
        self.scales[~self.is_usable] = np.nan

        self._is_first = np.ones(samples.data.shape[1], bool)  # of a run of equal rows
        self._is_first[1:] = (samples.data[:, 1:] != samples.data[:, :-1]).any(axis=0)
        self._is_first[samples.starts[:-1][samples.n > 0]] = True

    def _count(self, is_counted: np.ndarray) -> np.ndarray:
        return np.diff(np.searchsorted(np.flatnonzero(is_counted), self.samples.starts))

    @property
    def distinct(self) -> np.ndarray:
        """How many different rows each group has."""
        return self._count(self._is_first)

    def points(self, is_wanted: np.ndarray) -> Ragged:
        """The coordinates of some groups' rows, for Euclidean distances."""
        samples = self.samples
        points = Ragged(
            samples.data.compress(np.repeat(is_wanted, samples.n), axis=1), samples.n[is_wanted], samples.threads
        )
        for column, origin, scale in zip(points.data, self.origins.T, self.scales.T, strict=True):
            column -= points.spread(origin[is_wanted])
            column /= points.spread(scale[is_wanted])
        return points

    def group(self, place: int, metric: str) -> Group:
        """Raises `CannotFit` if it has a note."""
        span = slice(*self.samples.starts[place : place + 2])
        rows = np.ascontiguousarray(self.samples.data[:, span].T)
        if metric == "haversine" and self._is_finite[place]:
            check_degrees(rows)
        if not self.is_usable[place]:
            raise CannotFit(self.notes[place])
        return Group(rows, Space(self.origins[place], self.scales[place], metric), np.flatnonzero(self._is_first[span]))
