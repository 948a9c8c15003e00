"""Linear models of factors and covariates, reduced to one row for each cell.

Every inner product of the full data is kept: a cell's row is √n times its means, and a few more rows carry the
variation within cells. Factors are coded with an indicator for every level, so no result depends on a coding.

Groups of about the same size are fitted as one stack of matrices, whose first axis is the group. A group with fewer
cells or levels than the others is filled up with rows and columns of zeros, which change no answer.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckstat.declare import Cells, Factor, Products, WrongCall, interruptible
from duckstat.numerics.orthonormal import Basis, orthonormal_basis, triangular_roots
from duckstat.numerics.sweep import COLLINEAR_IN_DOUBLE_DOUBLE, ROUNDING_OF_VALUES

MOST_INDICATORS = 2000
_ROWS_AT_ONCE = 4096
_ITEMS_IN_A_STACK = 250_000
# As in `ols`, but less, since here the tolerances of all the columns in a direction add up.
_SHARE_OF_LENGTH = np.sqrt(COLLINEAR_IN_DOUBLE_DOUBLE) / 10


class Levels(NamedTuple):
    """The combinations of some factors that occur in each group."""

    of_cell: np.ndarray  # numbered from 0 in each group
    counts: np.ndarray  # for each group


def levels_of(cells: Cells[Products], factors: Sequence[Factor]) -> Levels:
    combination = cells.group
    for factor in factors:
        keys = combination * len(factor.levels) + factor.codes
        combination = np.unique(keys, return_inverse=True)[1]
    group = np.zeros(combination.max(initial=-1) + 1, int)
    group[combination] = cells.group
    counts = np.bincount(group, minlength=len(cells.sizes))
    firsts = np.cumsum(counts) - counts
    return Levels(combination - firsts[cells.group], counts)


@dataclass(frozen=True)
class Effect:
    """A term of the model, as the cells have it."""

    name: str
    factors: frozenset[str]
    numbers: frozenset[str] = frozenset()
    levels: Levels | None = None
    sources: tuple[int, ...] = ()  # the cells' columns that hold its values

    @property
    def members(self) -> frozenset[str]:
        return self.factors | self.numbers

    def widths(self, groups: np.ndarray) -> np.ndarray:
        """How many columns it has in each of these groups."""
        levels = np.ones(len(groups), int) if self.levels is None else self.levels.counts[groups]
        return levels * max(len(self.sources), 1)


@dataclass(frozen=True)
class _Rows:
    """For each of some groups, rows that have the data's inner products."""

    groups: np.ndarray
    centers: np.ndarray  # each group's means of the cells' columns
    cell: np.ndarray
    ones: np.ndarray  # what the constant 1 has become
    centred: np.ndarray  # the cells' columns, less the centres

    def __getitem__(self, rows: slice) -> "_Rows":
        return _Rows(self.groups, self.centers, self.cell[:, rows], self.ones[:, rows], self.centred[:, rows])

    def columns_of(self, effect: Effect) -> np.ndarray:
        sources = list(effect.sources)
        if effect.levels is None:
            return self.centred[:, :, sources]
        values = self.centred[:, :, sources] + self.ones * self.centers[:, None, sources] if sources else self.ones
        groups, rows, width = values.shape
        columns = np.zeros((groups, rows, effect.levels.counts[self.groups].max(), width))
        columns[np.arange(groups)[:, None], np.arange(rows), effect.levels.of_cell[self.cell]] = values
        return columns.reshape(groups, rows, -1)


class _Variation:
    """Between and within the cells of every group. That within is pooled, unless some slope depends on the cell."""

    def __init__(self, cells: Cells[Products], effects: list[Effect]) -> None:
        states = cells.states
        self.cells = cells
        self.n = cells.sums(states.n)
        origin = np.zeros((len(self.n), states.origin.shape[1]))
        origin[cells.group] = states.origin[cells.starts[cells.group]]
        means = (states.origin - origin[cells.group]) + states.rest
        overall = np.column_stack([cells.sums(states.n * column) / self.n for column in means.T])
        self.centers = origin + overall
        self.between = (means - overall[cells.group]) * np.sqrt(states.n)[:, None]
        squares = self.between**2 + np.diagonal(states.scatter, axis1=1, axis2=2)
        self.is_defined = (self.n > 0) & np.isfinite([cells.sums(column) for column in squares.T]).all(axis=0)
        self.is_pooled = not any(effect.factors and effect.sources for effect in effects)
        if self.is_pooled:
            self.within = states.pooled_scatter_roots(cells.group, len(self.n))
        else:
            self.within = states.scatter_roots()

    def row_counts(self, groups: np.ndarray) -> np.ndarray:
        cells = self.cells.sizes[groups]
        return cells + self.within.shape[1] * (1 if self.is_pooled else cells)

    def rows(self, groups: np.ndarray) -> _Rows:
        sizes = self.cells.sizes[groups, None]
        places = np.arange(sizes.max())
        is_filled = (places < sizes)[:, :, None]
        cell = self.cells.starts[groups, None] + np.minimum(places, sizes - 1)
        width = self.within.shape[1]
        if self.is_pooled:
            within = self.within[groups]
            cell_within = np.repeat(cell[:, :1], width, axis=1)
        else:
            within = (self.within[cell] * is_filled[..., None]).reshape(len(groups), -1, width)
            cell_within = np.repeat(cell, width, axis=1)
        ones = np.sqrt(self.cells.states.n[cell, None]) * is_filled
        return _Rows(
            groups,
            self.centers[groups],
            cell=np.hstack([cell_within, cell]),
            ones=np.hstack([np.zeros((*cell_within.shape, 1)), ones]),
            centred=np.hstack([within, self.between[cell] * is_filled]),
        )


def _lengths(columns: np.ndarray) -> np.ndarray:
    """As a row for each group."""
    return np.sqrt(np.einsum("gij,gij->gj", columns, columns))[:, None, :]


class _Block(NamedTuple):
    """Some columns of the model."""

    columns: np.ndarray
    tolerances: np.ndarray  # for each, the length that may be only rounding


def _basis(*blocks: _Block) -> Basis:
    """Of what is more than rounding."""
    scaled = [block.columns / np.where(block.tolerances > 0, block.tolerances, 1) for block in blocks]
    return orthonormal_basis(np.dstack(scaled))


def _untangled(block: _Block, sources: int) -> _Block:
    """The same span, from sources that are orthogonal, as powers are not. Each level has a column for each source."""
    groups, rows, _ = block.columns.shape
    tolerances = block.tolerances.reshape(groups, -1, sources).max(axis=1, keepdims=True)
    basis = _basis(_Block(block.columns.reshape(groups, -1, sources), tolerances))
    least = basis.sizes.min(axis=1, where=basis.sizes > 0, initial=np.inf)
    return _Block(basis.directions.reshape(groups, rows, -1), 1 / least[:, None, None])


class Part(NamedTuple):
    """A part of the outcomes in each group: what an effect explains, or what none does."""

    columns: np.ndarray  # one for each outcome
    df: np.ndarray

    @property
    def ss(self) -> np.ndarray:
        return np.einsum("gij,gij->g", self.columns, self.columns)


class Design:
    """The models of a stack of groups. The cells' last columns are the outcomes."""

    def __init__(self, rows: _Rows, n: np.ndarray, effects: list[Effect], outcomes: int) -> None:
        self.groups = rows.groups
        self.effects = effects
        widths = [1, *(effect.widths(self.groups).max() for effect in effects)]
        matrix = np.empty((len(n), 0, sum(widths) + outcomes))
        for first in range(0, rows.cell.shape[1], _ROWS_AT_ONCE):
            some = rows[first : first + _ROWS_AT_ONCE]
            blocks = [some.columns_of(effect) for effect in effects]
            matrix = np.hstack([matrix, np.dstack([some.ones, *blocks, some.centred[:, :, -outcomes:]])])
            if matrix.shape[1] > matrix.shape[2]:
                matrix = triangular_roots(matrix)
        ones, *columns, self._outcomes = np.dsplit(matrix, np.cumsum(widths))
        root_n = np.sqrt(n)[:, None, None]
        self._rounding_of_values = ROUNDING_OF_VALUES * root_n * np.abs(rows.centers[:, None, :])
        self._intercept = _Block(ones, _SHARE_OF_LENGTH * root_n)
        self._blocks = [self._block(effect, own) for effect, own in zip(effects, columns, strict=True)]
        self._model = self._span(self._blocks)
        self.residual = self._part(self._model.residuals(self._outcomes), n - self._model.rank)

    def _block(self, effect: Effect, columns: np.ndarray) -> _Block:
        """Tolerances are as in `ols`. Only an effect without levels was centred, which hides its values' size."""
        tolerances = _SHARE_OF_LENGTH * _lengths(columns)
        if effect.levels is None:
            tolerances = np.maximum(tolerances, self._rounding_of_values[:, :, list(effect.sources)])
        return _Block(columns, tolerances)

    def _span(self, blocks: list[_Block]) -> Basis:
        return _basis(self._intercept, *blocks)

    def _part(self, columns: np.ndarray, df: np.ndarray) -> Part:
        """With 0 in place of what is only rounding."""
        is_kept = (_lengths(columns) > 1e-14 * _lengths(self._outcomes)) & (df > 0)[:, None, None]
        return Part(columns * is_kept, np.maximum(df, 0))

    def _contrasts(self, number: int, base: list[_Block], containing: list[_Block]) -> _Block:
        """What type 3 adjusts for of the containing effects: as in SAS, also with empty cells (LaMotte, 2017)."""
        span = self._span(base)
        columns = span.residuals(np.dstack([block.columns for block in containing]))
        tolerances = np.dstack([block.tolerances for block in containing])
        higher = _untangled(_Block(columns, tolerances), max(len(self.effects[number].sources), 1))
        # Nearly collinear covariates would round to slightly different directions if they were factored again.
        same_span = _Block(span.directions, np.array(_SHARE_OF_LENGTH))
        free = _basis(same_span, self._blocks[number]).residuals(higher.columns)
        return _Block(higher.columns @ _basis(_Block(free.mT, higher.tolerances)).directions, higher.tolerances)

    def explained_by(self, number: int, ss_type: int) -> Part:
        """What one effect adds to the model."""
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
        with_it = self._model if has_every_effect else self._span([*base, self._blocks[number]])
        without_it = self._span(base)
        return self._part(without_it.residuals(with_it.fitted(self._outcomes)), with_it.rank - without_it.rank)


def _check_levels(effects: list[Effect], groups: np.ndarray) -> None:
    levels = 1 + np.max(sum(effect.widths(groups) for effect in effects if effect.factors), initial=0)
    if levels > MOST_INDICATORS:
        raise WrongCall(
            f"the terms have {levels:,} levels in all, but the limit is {MOST_INDICATORS:,}. "
            "Was an id or a measurement passed as a factor? Bin it, or leave out the interactions."
        )


def _stacks(groups: np.ndarray, items: np.ndarray) -> Iterator[np.ndarray]:
    """Groups whose matrices have about as many items, within a factor of 2."""
    powers = np.ceil(np.log2(items)).astype(int)
    for power in np.unique(powers).tolist():
        alike = groups[powers == power]
        at_once = max(_ITEMS_IN_A_STACK // 2**power, 1)
        for first in range(0, len(alike), at_once):
            yield alike[first : first + at_once]


def designs(cells: Cells[Products], effects: list[Effect], outcomes: int = 1) -> Iterator[Design]:
    """A group without rows, or whose sums of squares are not finite, is in none of them."""
    variation = _Variation(cells, effects)
    groups = np.flatnonzero(variation.is_defined)
    _check_levels(effects, groups)
    widths = 1 + sum(effect.widths(groups) for effect in effects) + outcomes
    for stack in interruptible(_stacks(groups, variation.row_counts(groups) * widths)):
        yield Design(variation.rows(stack), variation.n[stack], effects, outcomes)
