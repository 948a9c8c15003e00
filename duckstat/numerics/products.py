"""The co-moments of each group in a batch, in double-double precision."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from duckstat.numerics.double_double import add, add_to_row_and_column, exact_sum, pair_at, set_pair
from duckstat.numerics.summary import Summary, within_range
from duckstat.numerics.sweep import exact_roots, sweep
from duckstat.runtime.jit import compiled


@compiled
def _move(sums: np.ndarray, origin: np.ndarray, target: np.ndarray) -> None:
    """Change sums about `origin` into sums about `target`, in place."""
    for group in range(len(sums)):
        for column in range(origin.shape[1]):
            step = exact_sum(origin[group, column], -target[group, column])
            add_to_row_and_column(sums[group], column + 1, step, 0)


class Placing(NamedTuple):
    """Where some of the cells' columns go in a larger matrix. In both, column 0 is the constant 1."""

    sources: np.ndarray
    places: np.ndarray  # a row for each cell, with -1 where a column goes nowhere


@compiled
def _add_block(cells: np.ndarray, owners: np.ndarray, left: Placing, right: Placing, totals: np.ndarray) -> None:
    for cell in range(len(cells)):
        total = totals[owners[cell]]
        for a in range(len(left.sources)):
            for b in range(len(right.sources)):
                i = left.places[cell, a]
                j = right.places[cell, b]
                if i >= 0 and j >= 0:
                    product = pair_at(cells[cell], left.sources[a], right.sources[b])
                    set_pair(total, i, j, add(pair_at(total, i, j), product))


@compiled
def _add_cells(cells: np.ndarray, group: np.ndarray, out: np.ndarray) -> None:
    for cell in range(len(cells)):
        matrix = cells[cell]
        total = out[group[cell]]
        for i in range(len(matrix)):
            for j in range(len(matrix)):
                set_pair(total, i, j, add(pair_at(total, i, j), pair_at(matrix, i, j)))


@dataclass(frozen=True)
class Products:
    """Each group's weighted sums of products of z = (1, x - origin). The last axis holds the high and low parts."""

    origin: np.ndarray
    sums: np.ndarray

    def __getitem__(self, groups: Any) -> Self:
        return type(self)(self.origin[groups], self.sums[groups])

    @property
    def n(self) -> np.ndarray:
        """The total weight."""
        return self.sums[:, 0, 0, 0]

    @property
    def rest(self) -> np.ndarray:
        """The means, less the origin."""
        return self.sums[:, 0, 1:, 0] / self.n[:, None]

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.rest

    def _exact_scatter(self) -> np.ndarray:
        sums = self.sums.copy()
        sweep(sums, np.zeros((len(sums), 1)))
        return sums[:, 1:, 1:]

    @cached_property
    def scatter(self) -> np.ndarray:
        """The sums of products of deviations from the means: 0 without rows, NaN past a double's range."""
        scatter = self._exact_scatter()[..., 0]
        is_usable = np.isfinite(within_range(np.diagonal(scatter, axis1=1, axis2=2), self.n[:, None], self.origin))
        return np.where(is_usable[:, :, None] & is_usable[:, None, :] & np.isfinite(scatter), scatter, np.nan)

    def scatter_roots(self) -> np.ndarray:
        """For each group, R with R'R its scatter. Unlike the scatter, it keeps nearly collinear columns apart."""
        return exact_roots(self._exact_scatter())

    def pooled_scatter_roots(self, group: np.ndarray, groups: int) -> np.ndarray:
        """Take these as cells. The same for the sum of the scatters of each group's cells."""
        scatters = np.ascontiguousarray(self._exact_scatter())
        totals = np.zeros((groups, *scatters.shape[1:]))
        _add_cells(scatters, group, totals)
        return exact_roots(totals)

    def covariance(self, ddof: int = 1) -> np.ndarray:
        return self.scatter / np.where(self.n > ddof, self.n - ddof, np.nan)[:, None, None]

    def column(self, index: int) -> Summary:
        ss = np.where(self.n > 0, self.scatter[:, index, index], np.nan)
        return Summary(self.n, self.origin[:, index], self.rest[:, index], ss)

    def about(self, origin: np.ndarray) -> Self:
        """The same rows, summed about another origin."""
        sums = self.sums.copy()
        _move(sums, np.ascontiguousarray(self.origin), np.ascontiguousarray(origin))
        return type(self)(origin, sums)

    def pooled(self, group: np.ndarray, groups: int) -> Self:
        """Take these as cells, and add them up into groups."""
        origin = np.zeros((groups, self.origin.shape[1]))
        sums = np.zeros((groups, *self.sums.shape[1:]))
        filled = np.flatnonzero(self.n > 0)[::-1]
        origin[group[filled]] = self.origin[filled]
        _add_cells(self.about(origin[group]).sums, group, sums)
        return type(self)(origin, sums)

    def add_blocks_to(self, totals: np.ndarray, owners: np.ndarray, left: Placing, right: Placing) -> None:
        """Take these as cells, and add the products of two sets of their columns to their owners' totals."""
        _add_block(self.sums, owners, left, right, totals)
        if left is not right:
            _add_block(self.sums, owners, right, left, totals)
