"""A linear model of factors and covariates, reduced to one row for each cell.

Every inner product of the full data is kept: a cell's row is √n times its means, and a few more rows carry the
variation within cells. Factors are coded with an indicator for every level, so no result depends on a coding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from duckstat.declare import Products, WrongCall, map_on_threads
from duckstat.numerics.sweep import COLLINEAR_IN_DOUBLE_DOUBLE, ROUNDING_OF_VALUES

MOST_INDICATORS = 2000
_ROWS_AT_ONCE = 4096
# As in `ols`, but less, since here the tolerances of all the columns in a direction add up.
_SHARE_OF_LENGTH = np.sqrt(COLLINEAR_IN_DOUBLE_DOUBLE) / 10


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


class _Block(NamedTuple):
    """Some columns of the model."""

    columns: np.ndarray
    tolerances: np.ndarray | float  # for each, the length that may be only rounding


def _basis(*blocks: _Block) -> np.ndarray:
    """Orthonormal columns that span what is more than rounding."""
    scaled = np.hstack([block.columns / np.where(block.tolerances > 0, block.tolerances, 1) for block in blocks])
    left, sizes, _ = _factored(partial(np.linalg.svd, full_matrices=False), scaled)
    return left[:, sizes > 1]


def _beyond(basis: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return columns - basis @ (basis.T @ columns)


def _untangled(columns: np.ndarray, tolerances: np.ndarray, sources: int) -> _Block:
    """The same span, from sources that are orthogonal, as powers are not. Each level has a column for each source."""
    scaled = columns.reshape(-1, sources) / tolerances.reshape(-1, sources).max(axis=0).clip(min=np.finfo(float).tiny)
    left, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
    is_kept = sizes > 1
    return _Block((left * is_kept).reshape(len(columns), -1), 1 / sizes[is_kept].min(initial=np.inf))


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
    numbers = np.arange(len(means))
    width = means.shape[1]
    if any(effect.factors and effect.sources for effect in effects):
        cell = np.repeat(numbers, width)
        within = cells.scatter_roots().reshape(-1, width)
    else:
        cell = np.zeros(width, int)
        within = cells.pooled_scatter_root()
    sizes = np.sqrt(cells.n)
    return _Rows(np.r_[cell, numbers], np.r_[np.zeros(len(cell)), sizes], np.vstack([within, means * sizes[:, None]]))


class Design:
    """From one group's cells, whose last columns are the outcomes."""

    def __init__(self, cells: Products, effects: list[Effect], outcomes: int) -> None:
        self.n = cells.n.sum()
        self.effects = effects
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
        centers = cells.origin[0] + overall
        rows = _rows_of(cells, means, effects)
        matrix = np.empty((0, sum(widths) + outcomes))
        for first in range(0, len(rows.cell), _ROWS_AT_ONCE):
            some = rows[first : first + _ROWS_AT_ONCE]
            blocks = [some.columns_of(effect, centers) for effect in effects]
            matrix = np.vstack([matrix, np.column_stack([some.ones, *blocks, some.centred[:, -outcomes:]])])
            if len(matrix) > matrix.shape[1]:
                matrix = _factored(partial(np.linalg.qr, mode="r"), matrix)
        ones, *columns, self.outcomes = np.hsplit(matrix, np.cumsum(widths))
        self._intercept = _Block(ones, _SHARE_OF_LENGTH * np.sqrt(self.n))
        self._blocks = [
            _Block(own, self._tolerances(effect, own, centers)) for effect, own in zip(effects, columns, strict=True)
        ]
        self._model = self._span(self._blocks)
        self.df_resid = self.n - self._model.shape[1]
        self.residuals = self._without_rounding(_beyond(self._model, self.outcomes))

    def _tolerances(self, effect: Effect, columns: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """By the rule of `ols`. Only an effect without levels was centred, which hides the size of its values."""
        tolerances = _SHARE_OF_LENGTH * np.linalg.norm(columns, axis=0)
        if effect.levels is not None:
            return tolerances
        return np.maximum(tolerances, ROUNDING_OF_VALUES * np.sqrt(self.n) * np.abs(centers[list(effect.sources)]))

    def _span(self, blocks: list[_Block]) -> np.ndarray:
        return _basis(self._intercept, *blocks)

    def _without_rounding(self, part: np.ndarray) -> np.ndarray:
        return np.where(np.linalg.norm(part, axis=0) > 1e-14 * np.linalg.norm(self.outcomes, axis=0), part, 0)

    def _contrasts(self, number: int, base: list[_Block], containing: list[_Block]) -> _Block:
        """What type 3 adjusts for of the containing effects: as in SAS, also with empty cells (LaMotte, 2017)."""
        higher = _untangled(
            _beyond(self._span(base), np.hstack([block.columns for block in containing])),
            np.hstack([block.tolerances for block in containing]),
            max(len(self.effects[number].sources), 1),
        )
        free = _beyond(self._span([*base, self._blocks[number]]), higher.columns)
        return _Block(higher.columns @ _basis(_Block(free.T, higher.tolerances)), higher.tolerances)

    def explained_by(self, number: int, ss_type: int) -> np.ndarray:
        """The outcomes' coordinates in what one effect adds to the model: a row for each degree of freedom."""
        own = self.effects[number]
        base: list[_Block] = []
        containing: list[_Block] = []
        for place, (other, block) in enumerate(zip(self.effects, self._blocks, strict=True)):
            contains = other.members > own.members and (ss_type == 2 or other.numbers == own.numbers)
            is_adjusted_for = place < number if ss_type == 1 else place != number and not contains
            if is_adjusted_for:
                base.append(block)
            elif contains:
                containing.append(block)
        if ss_type == 3 and containing:
            base.append(self._contrasts(number, base, containing))
        has_every_effect = ss_type == 3 or len(base) + 1 == len(self.effects)
        whole = self._model if has_every_effect else self._span([*base, self._blocks[number]])
        added = _Block(_beyond(self._span(base), whole), 0.5)  # a direction is either in the base or at right angles
        return self._without_rounding(_basis(added).T @ self.outcomes)
