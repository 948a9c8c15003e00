"""The co-moments of a frame's terms, without keeping rows.

Each set of factors that stand together in a term has a table, with the co-moments of the numbers at each of its levels.
Each pair of sets has a table of how their levels cross. Together they fill one matrix, so memory follows the number of
terms, and not the combinations of all factors.

For `y` on `x + a * b + c`, the sets are (a, b) and (c). Each set's own table gives the products of its terms with one
another, and with the shared columns, which every table has: the intercept, x and y. The table that crosses the two
sets gives the products of the terms of `a * b` with those of `c`. A `Placing` says where in the matrix a table's
columns go. In both, place 0 is the intercept's, so all other places count from 1.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from duckstat.accumulators.base import Source
from duckstat.accumulators.sums import Count, Sum
from duckstat.declare import UNLIMITED, Accumulator, CoMoments, Factor, Given, PerLabel, Products
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.derived import derived
from duckstat.engine.calls.function import Parameter
from duckstat.modelling.coding import Coding
from duckstat.modelling.formula import MOST_TERMS
from duckstat.modelling.frame_batches import FrameBatch, GroupLevels, frame_batches
from duckstat.modelling.layout import Layout, Powers, Slot
from duckstat.modelling.numbers_as_text import LevelLimit
from duckstat.modelling.predictors import Terms
from duckstat.numerics.products import Placing
from duckstat.numerics.segments import Segments
from duckstat.runtime.threads import interruptible

TermState = list[Any]  # the `Products` of the numbers if there are no factors, and otherwise each table's `Cells`
_MOST_SETS = 30  # with more, the pairs would cost more time than one table of all combinations does


@dataclass(frozen=True)
class _Set:
    factors: tuple[int, ...]
    slots: list[Slot]


def _sets(layout: Layout) -> list[_Set]:
    """A set that is part of another shares that one's table."""
    distinct = list(dict.fromkeys(slot.factors for slot in layout.level_slots))
    largest = [each for each in distinct if not any(set(each) < set(other) for other in distinct)]
    if len(largest) > _MOST_SETS:
        largest = [tuple(range(len(layout.factors)))]
    sets = [_Set(factors, []) for factors in largest]
    for slot in layout.level_slots:
        next(each for each in sets if set(slot.factors) <= set(each.factors)).slots.append(slot)
    return sets


def _crossed(a: _Set, b: _Set) -> tuple[int, ...]:
    return tuple(sorted({*a.factors, *b.factors}))


def _level_values(layout: Layout) -> list[Powers]:
    """The values that go to a term which depends on levels. Every table ends with a column for each."""
    return list(dict.fromkeys(slot.powers for slot in layout.level_slots if slot.powers))


def with_level_values(terms: Terms, *outcomes: Source, weight: Source | None = None) -> CoMoments:
    """Of the terms that depend on no level, then the outcomes, and then the values that the other terms get."""
    plain = Given(terms.values[: len(terms.layout.plain_slots)])
    return CoMoments(plain, *outcomes, _level_columns(terms), weight=weight)


def _level_columns(terms: Terms) -> Given:
    return Given([terms.values[terms.layout.values.index(powers)] for powers in _level_values(terms.layout)])


def level_limits(terms: Terms) -> list[Accumulator]:
    return [LevelLimit(Given([column]), MOST_TERMS) for column in terms.labels]


def term_products(terms: Terms, *outcomes: Source, weight: Source | None = None) -> list[Accumulator]:
    """The accumulators of a `TermState`."""
    numbers = with_level_values(terms, *outcomes, weight=weight)
    if not terms.labels:
        return [numbers]

    def table(factors: tuple[int, ...], keep: Accumulator) -> Accumulator:
        return PerLabel(Given([terms.labels[factor] for factor in factors]), keep=keep, most=UNLIMITED)

    sets = _sets(terms.layout)
    crossing = CoMoments(_level_columns(terms), weight=weight)
    own_tables = [table(each.factors, numbers) for each in sets]
    return (
        level_limits(terms)
        + own_tables
        + [table(_crossed(*pair), crossing) for pair in itertools.combinations(sets, 2)]
    )


@dataclass(frozen=True)
class FramedProducts:
    """Some groups that are fitted together. The columns of their products are the terms, and then the outcomes."""

    frames: FrameBatch
    products: Products

    @property
    def places(self) -> np.ndarray:
        return self.frames.places

    def moments_of_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Their means and covariances, for a model with one outcome."""
        return self.products.mean[:, :-1], self.products.covariance(ddof=0)[:, :-1, :-1]


@dataclass(frozen=True)
class LevelTable:
    """The cells of some groups."""

    groups: Segments
    levels: dict[int, np.ndarray]  # of each cell, for each factor that the table has
    cells: Products

    def __getitem__(self, places: np.ndarray) -> Self:
        groups, own = self.groups.take(places)
        return type(self)(groups, {factor: levels[own] for factor, levels in self.levels.items()}, self.cells[own])

    def placing_of_shared(self, terms: Sequence[int]) -> Placing:
        """For the constant, and for the cells' first columns, which are these terms in every cell."""
        places = np.array([0, *(term + 1 for term in terms)], np.int64)
        return Placing(np.arange(len(places)), np.tile(places, (len(self.cells.n), 1)))

    def placing_of_slots(self, coding: Coding, slots: list[Slot]) -> Placing:
        values = _level_values(coding.layout)
        first_value = 1 + self.cells.origin.shape[1] - len(values)
        sources = [first_value + values.index(slot.powers) if slot.powers else 0 for slot in slots]
        places = np.empty((len(self.cells.n), len(slots)), np.int64)
        for number, slot in enumerate(slots):
            places[:, number] = coding.columns_of(slot, self.levels)
        return Placing(np.array(sources, np.int64), places)


def _assembled(coding: Coding, sets: list[_Set], tables: list[LevelTable]) -> Products:
    """Each group's tables, added into one matrix."""
    first = tables[0]
    shared_count = first.cells.origin.shape[1] - len(_level_values(coding.layout))  # the plain terms and the outcomes
    width = coding.size + shared_count - len(coding.numeric_terms)
    shared_terms = [*coding.numeric_terms, *range(coding.size, width)]
    has_cells = first.groups.sizes > 0
    origin = np.zeros((len(first.groups), width))
    origin[np.ix_(has_cells, shared_terms)] = first.cells.origin[first.groups.starts[:-1][has_cells], :shared_count]
    sums = np.zeros((len(origin), width + 1, width + 1, 2))

    for table, own in zip(tables, sets, strict=False):
        owners = table.groups.owners
        cell_origin = np.zeros_like(table.cells.origin)
        cell_origin[:, :shared_count] = origin[:, shared_terms][owners]
        cells = table.cells.about(cell_origin)
        shared = table.placing_of_shared(shared_terms)
        slots = table.placing_of_slots(coding, own.slots)
        if table is first:
            cells.add_blocks_to(sums, owners, shared, shared)
        cells.add_blocks_to(sums, owners, shared, slots)
        cells.add_blocks_to(sums, owners, slots, slots)
    for table, pair in interruptible(zip(tables[len(sets) :], itertools.combinations(sets, 2), strict=True)):
        cells = table.cells.about(np.zeros_like(table.cells.origin))
        left, right = (table.placing_of_slots(coding, each.slots) for each in pair)
        cells.add_blocks_to(sums, table.groups.owners, left, right)
    return Products(origin, sums)


def framed_products(state: TermState, terms: Terms, intercept: bool = True) -> list[FramedProducts]:
    if not terms.labels:
        [products] = state
        return [FramedProducts(frames, products) for frames in frame_batches(terms, [], len(products.n), intercept)]
    sets = _sets(terms.layout)
    factors_of_tables = [each.factors for each in sets] + [_crossed(*pair) for pair in itertools.combinations(sets, 2)]
    found: dict[int, GroupLevels] = {}
    tables = []
    for cells, numbers in interruptible(zip(state, factors_of_tables, strict=True)):
        cells = cells.where(cells.states.n > 0)
        groups = Segments(cells.sizes)
        places = {}
        for number, factor in zip(numbers, map(Factor.baseline_first, cells.factors), strict=True):
            if number not in found:
                found[number] = GroupLevels(terms.formula.variables[terms.layout.factors[number]], factor, groups)
            places[number] = found[number].places_of(factor.codes, groups)
        tables.append(LevelTable(groups, places, cells.states))
    levels = [found[number] for number in sorted(found)]
    return [
        FramedProducts(frames, _assembled(frames.coding, sets, [table[frames.places] for table in tables]))
        for frames in frame_batches(terms, levels, len(tables[0].groups), intercept)
    ]


@derived
def _has_weight(weight: float) -> float:
    return 1.0 if weight > 0 else 0.0


def rows_with_weight(parameter: Parameter, weight: list[Column]) -> Accumulator:
    """It counts the rows of a model that keeps only sums."""
    return Sum(_has_weight(parameter)) if weight else Count()
