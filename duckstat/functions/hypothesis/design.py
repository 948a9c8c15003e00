"""A linear model of factors and covariates, reduced to one row for each cell.

Every inner product of the full data is kept: a cell's row is √n times its means, and a few more rows carry the
variation within cells. Factors are coded with an indicator for every level, so no result depends on a coding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from duckstat.declare import Products, WrongCall, map_on_threads
from duckstat.numerics.matrices import root

MOST_INDICATORS = 2000
_TOLERANCE = 1e-9  # for a direction among columns of length 1
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Effect:
    """A term of the model, as the cells have it."""

    name: str
    factors: frozenset[str]
    numbers: frozenset[str] = frozenset()
    levels: np.ndarray | None = None  # each cell's combination of the factors, numbered from 0
    sources: tuple[int, ...] = ()  # the cells' columns that hold its values

    @property
    def members(self) -> frozenset[str]:
        return self.factors | self.numbers

    @property
    def width(self) -> int:
        return (1 if self.levels is None else self.levels.max() + 1) * max(len(self.sources), 1)


def _factored(factorisation: Callable[[np.ndarray], Any], matrix: np.ndarray) -> Any:
    """A large one takes seconds, so it gets a thread that an interrupt need not wait for."""
    return map_on_threads(factorisation, [matrix], threads=1 if matrix.size > 250_000 else 0)[0]


def _basis(columns: np.ndarray) -> np.ndarray:
    left, sizes, _ = _factored(partial(np.linalg.svd, full_matrices=False), columns)
    return left[:, sizes > _TOLERANCE]


def _unit(columns: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > 0, lengths, 1)


def _beyond(basis: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return columns - basis @ (basis.T @ columns)


@dataclass(frozen=True)
class _Rows:
    """Rows that have the data's inner products."""

    cell: np.ndarray
    ones: np.ndarray  # what the constant 1 has become
    centred: np.ndarray  # the cells' columns, less their means over all rows

    def __getitem__(self, rows: slice) -> "_Rows":
        return _Rows(self.cell[rows], self.ones[rows], self.centred[rows])

    def columns_of(self, effect: Effect, means: np.ndarray) -> np.ndarray:
        sources = list(effect.sources)
        if effect.levels is None:
            return self.centred[:, sources]
        values = self.centred[:, sources] + self.ones[:, None] * means[sources] if sources else self.ones[:, None]
        columns = np.zeros((len(values), effect.levels.max() + 1, values.shape[1]))
        columns[np.arange(len(values)), effect.levels[self.cell]] = values
        return columns.reshape(len(values), -1)


def _rows_of(cells: Products, means: np.ndarray, effects: list[Effect]) -> _Rows:
    """The variation within cells is pooled, unless some slope depends on the cell."""
    numbers, width = np.arange(len(means)), means.shape[1]
    if any(effect.factors and effect.sources for effect in effects):
        cell, within = np.repeat(numbers, width), root(cells.scatter).reshape(-1, width)
    else:
        cell, within = np.zeros(width, int), root(cells.scatter.sum(axis=0))
    sizes = np.sqrt(cells.n)
    return _Rows(np.r_[cell, numbers], np.r_[np.zeros(len(cell)), sizes], np.vstack([within, means * sizes[:, None]]))


class Design:
    """From one group's cells, whose last columns are the outcomes."""

    def __init__(self, cells: Products, effects: list[Effect], outcomes: int) -> None:
        self.n, self.effects = cells.n.sum(), effects
        means = (cells.origin - cells.origin[0]) + cells.rest
        overall = cells.n @ means / self.n
        means -= overall
        self.is_defined = bool(np.isfinite(cells.scatter.sum(axis=0)).all() and np.isfinite(cells.n @ means**2).all())
        if not self.is_defined:
            return
        widths = [1, *(effect.width for effect in effects)]
        if (levels := 1 + sum(effect.width for effect in effects if effect.factors)) > MOST_INDICATORS:
            raise WrongCall(
                f"the terms have {levels:,} levels in all, but the limit is {MOST_INDICATORS:,}. "
                "Was an id or a measurement passed as a factor? Bin it, or leave out the interactions."
            )
        rows, matrix = _rows_of(cells, means, effects), np.empty((0, sum(widths) + outcomes))
        for first in range(0, len(rows.cell), _ROWS_AT_ONCE):
            some = rows[first : first + _ROWS_AT_ONCE]
            blocks = [some.columns_of(effect, cells.origin[0] + overall) for effect in effects]
            matrix = np.vstack([matrix, np.column_stack([some.ones, *blocks, some.centred[:, -outcomes:]])])
            if len(matrix) > matrix.shape[1]:
                matrix = _factored(partial(np.linalg.qr, mode="r"), matrix)
        self._intercept, *self._blocks, self.outcomes = np.hsplit(matrix, np.cumsum(widths))
        self._model = self._span(self._blocks)
        self.df_resid = self.n - self._model.shape[1]
        self.residuals = self._without_rounding(_beyond(self._model, self.outcomes))

    def _span(self, blocks: list[np.ndarray]) -> np.ndarray:
        return _basis(_unit(np.hstack([self._intercept, *blocks])))

    def _without_rounding(self, part: np.ndarray) -> np.ndarray:
        return np.where(np.linalg.norm(part, axis=0) > 1e-14 * np.linalg.norm(self.outcomes, axis=0), part, 0)

    def explained_by(self, number: int, ss_type: int) -> np.ndarray:
        """The outcomes' coordinates in what one effect adds to the model: a row for each degree of freedom."""
        own, added, containing, base = self.effects[number], _unit(self._blocks[number]), [], []
        for place, (other, block) in enumerate(zip(self.effects, self._blocks, strict=True)):
            contains = other.members > own.members and (ss_type == 2 or other.numbers == own.numbers)
            is_adjusted_for = place < number if ss_type == 1 else place != number and not contains
            if is_adjusted_for:
                base.append(block)
            elif contains:
                containing.append(block)
        if ss_type == 3 and containing:  # as SAS defines it, also with empty cells (LaMotte, 2017)
            higher = np.hstack(containing)
            free = _beyond(self._span([*base, added]), higher) / np.linalg.norm(higher, axis=0).max()
            base, added = [*base, higher @ _basis(free.T)], self._model
        return self._without_rounding(_basis(_beyond(self._span(base), added)).T @ self.outcomes)
