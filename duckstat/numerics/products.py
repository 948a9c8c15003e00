"""Co-moments of a batch of groups, and the linear algebra that has to be done at their full precision."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from duckstat.numerics.double_double import Pair, add, divide, exact_sum, multiply, negate
from duckstat.numerics.summary import Summary, within_range
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import interruptible


@inlined
def _get(matrix: np.ndarray, i: int, j: int) -> Pair:
    return matrix[i, j, 0], matrix[i, j, 1]


@inlined
def _set(matrix: np.ndarray, i: int, j: int, value: Pair) -> None:
    matrix[i, j, 0], matrix[i, j, 1] = value


@inlined
def _eliminate(matrix: np.ndarray, pivot: int) -> None:
    """One step of the sweep operator (Goodnight, 1979), in the form that keeps the matrix symmetric."""
    inverse = divide((1.0, 0.0), _get(matrix, pivot, pivot))
    for i in range(len(matrix)):
        if i != pivot:
            factor = negate(multiply(_get(matrix, i, pivot), inverse))
            for j in range(i + 1):
                if j != pivot:
                    _set(matrix, i, j, add(_get(matrix, i, j), multiply(factor, _get(matrix, pivot, j))))
                    _set(matrix, j, i, _get(matrix, i, j))
    for i in range(len(matrix)):
        _set(matrix, i, pivot, add((0.0, 0.0), multiply(_get(matrix, pivot, i), inverse)))
        _set(matrix, pivot, i, _get(matrix, i, pivot))
    _set(matrix, pivot, pivot, negate(inverse))


@compiled
def _sweep_column(sums: np.ndarray, pivot: int, negligible: np.ndarray, swept: np.ndarray) -> None:
    for group in range(len(sums)):
        swept[group, pivot] = sums[group, pivot, pivot, 0] > negligible[group, pivot]
        if swept[group, pivot]:
            _eliminate(sums[group], pivot)


def _sweep(sums: np.ndarray, negligible: np.ndarray, swept: np.ndarray) -> None:
    """Sweep each leading column, unless what is left of its sum of squares is negligible."""
    for pivot in interruptible(range(swept.shape[1])):
        _sweep_column(sums, pivot, negligible, swept)


@compiled
def _move(sums: np.ndarray, origin: np.ndarray, target: np.ndarray) -> None:
    """Change sums about `origin` into sums about `target`, in place."""
    for group in range(len(sums)):
        matrix = sums[group]
        for i in range(1, len(matrix)):  # z_i becomes z_i + step·z_0, first in row i and then in column i
            step = exact_sum(origin[group, i - 1], -target[group, i - 1])
            for j in range(len(matrix)):
                _set(matrix, i, j, add(_get(matrix, i, j), multiply(step, _get(matrix, 0, j))))
            for j in range(len(matrix)):
                _set(matrix, j, i, add(_get(matrix, j, i), multiply(step, _get(matrix, j, 0))))


@compiled
def _add_cells(cells: np.ndarray, group: np.ndarray, sources: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for cell in range(len(cells)):
        matrix, total = cells[cell], out[group[cell]]
        for a in range(len(sources)):
            for b in range(len(sources)):
                i, j = places[cell, a], places[cell, b]
                if i >= 0 and j >= 0:
                    _set(total, i, j, add(_get(total, i, j), _get(matrix, sources[a], sources[b])))


@dataclass(frozen=True)
class Regression:
    """For each group, the least-squares fit of the last column on those before it.

    Column 0 is the intercept. A column that is not fitted, because earlier ones explain it, has NaN throughout.
    """

    coefficients: np.ndarray
    inverse: np.ndarray  # of X'WX
    rss: np.ndarray
    aliases: np.ndarray  # for each column that is not fitted, its coefficients on those that are; else 0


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

    @cached_property
    def scatter(self) -> np.ndarray:
        """The sums of products of deviations from the means: 0 without rows, NaN past a double's range."""
        sums = self.sums.copy()
        _sweep(sums, np.zeros((len(sums), 1)), np.empty((len(sums), 1), bool))
        scatter = sums[:, 1:, 1:, 0]
        is_usable = np.isfinite(within_range(np.diagonal(scatter, axis1=1, axis2=2), self.n[:, None], self.origin))
        return np.where(is_usable[:, :, None] & is_usable[:, None, :] & np.isfinite(scatter), scatter, np.nan)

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

    def pooled(self, group: np.ndarray, groups: int, width: int, columns: np.ndarray, indicators: np.ndarray) -> Self:
        """Take these as cells, and add them up into groups of `width` columns, some of them dummies.

        Each cell's own columns go to the positions `columns`. Its row of `indicators` lists the dummies that
        are 1 in it, with -1 for none.
        """
        shared = np.zeros((groups, self.origin.shape[1]))
        filled = np.flatnonzero(self.n > 0)[::-1]
        shared[group[filled]] = self.origin[filled]
        own = np.broadcast_to(np.r_[0, columns + 1], (len(group), len(columns) + 1))
        places = np.hstack([own, np.where(indicators < 0, -1, indicators + 1)])
        sources = np.r_[np.arange(len(columns) + 1), np.zeros(indicators.shape[1], int)]
        origin, sums = np.zeros((groups, width)), np.zeros((groups, width + 1, width + 1, 2))
        origin[:, columns] = shared
        _add_cells(self.about(shared[group]).sums, group, sources, np.ascontiguousarray(places), sums)
        return type(self)(origin, sums)

    def penalized(self, alpha: np.ndarray | float) -> Self:
        """With `alpha`, one or for each group, added to each column's sum of squares but the last, for a ridge."""
        sums, columns = self.sums.copy(), np.arange(1, self.origin.shape[1])
        high, low = np.moveaxis(sums[:, columns, columns], -1, 0)
        total, lost = exact_sum.py_func(high, np.reshape(alpha, (-1, 1)))  # type: ignore[attr-defined]
        sums[:, columns, columns] = np.stack([total, low + lost], axis=-1)
        return type(self)(self.origin, sums)

    def regress(self, intercept: bool = True) -> Regression:
        """A column is left out when the earlier ones explain all but 1e-12 of it, or all but its rounding."""
        raw = self.about(np.zeros_like(self.origin)).sums
        squares = np.diagonal(raw[..., 0], axis1=1, axis2=2)[:, :-1]
        spread = np.diagonal(self.scatter, axis1=1, axis2=2)[:, :-1] if intercept else squares[:, 1:]
        negligible = np.maximum(1e-24 * spread, 1e-31 * squares[:, 1:])
        negligible = np.column_stack([np.full(len(raw), 0 if intercept else np.inf), negligible])
        sums, swept = self.sums.copy() if intercept else raw, np.empty(negligible.shape, bool)
        _sweep(sums, negligible, swept)
        if intercept:
            _restore_origin(sums, np.ascontiguousarray(self.origin), swept)
        defined = (self.n > 0) & np.isfinite(self.scatter).all(axis=(1, 2))
        usable = swept & defined[:, None]
        rss = np.where(sums[:, -1, -1, 0] > 1e-30 * self.scatter[:, -1, -1], sums[:, -1, -1, 0], 0)
        return Regression(
            np.where(usable, sums[:, -1, :-1, 0], np.nan),
            np.where(usable[:, :, None] & usable[:, None, :], -sums[:, :-1, :-1, 0], np.nan),
            np.where(defined, rss, np.nan),
            np.where(~swept[:, :, None] & usable[:, None, :], sums[:, :-1, :-1, 0], 0),
        )


@compiled
def _restore_origin(sums: np.ndarray, origin: np.ndarray, swept: np.ndarray) -> None:
    """In swept sums, turn the intercept at the origin into the intercept at 0."""
    for group in range(len(sums)):
        matrix, last = sums[group], sums.shape[1] - 1
        for i in range(1, last):
            if swept[group, i]:
                step = (-origin[group, i - 1], 0.0)
                for j in range(last + 1):
                    _set(matrix, 0, j, add(_get(matrix, 0, j), multiply(step, _get(matrix, i, j))))
                for j in range(last + 1):
                    _set(matrix, j, 0, add(_get(matrix, j, 0), multiply(step, _get(matrix, j, i))))
        _set(matrix, last, 0, add(_get(matrix, last, 0), (origin[group, last - 1], 0.0)))
