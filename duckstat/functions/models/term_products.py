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
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from duckstat.accumulators.base import Source
from duckstat.declare import UNLIMITED, Accumulator, Cells, CoMoments, Factor, Given, PerLabel, Products
from duckstat.modelling import Frame, Terms
from duckstat.modelling.formula import MOST_TERMS
from duckstat.modelling.frame import NO_TERM
from duckstat.modelling.framing import frame_of
from duckstat.modelling.layout import Layout, Powers, Slot
from duckstat.modelling.numbers_as_text import LevelLimit
from duckstat.numerics.products import Placing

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


def level_limits(terms: Terms) -> list[Accumulator]:
    return [LevelLimit(Given([column]), MOST_TERMS) for column in terms.labels]


def term_products(terms: Terms, *outcomes: Source, weight: Source | None = None) -> list[Accumulator]:
    """The accumulators of a `TermState`."""
    layout = terms.layout
    level_values = Given([terms.values[layout.values.index(powers)] for powers in _level_values(layout)])
    numbers = CoMoments(Given(terms.values[: len(layout.plain_slots)]), *outcomes, level_values, weight=weight)
    if not terms.labels:
        return [numbers]

    def table(factors: tuple[int, ...], keep: Accumulator) -> Accumulator:
        return PerLabel(Given([terms.labels[factor] for factor in factors]), keep=keep, most=UNLIMITED)

    sets = _sets(layout)
    crossing = CoMoments(level_values, weight=weight)
    own_tables = [table(each.factors, numbers) for each in sets]
    return (
        level_limits(terms)
        + own_tables
        + [table(_crossed(*pair), crossing) for pair in itertools.combinations(sets, 2)]
    )


@dataclass(frozen=True)
class FramedProducts:
    """Some groups that share a frame. The columns of their products are its terms, and then the outcomes."""

    groups: slice
    frame: Frame
    products: Products

    def __len__(self) -> int:
        return len(self.products.n)


@dataclass(frozen=True)
class _Table:
    """One group's cells."""

    factors: dict[int, Factor]
    cells: Products


class _Assembly:
    """Adds one group's tables into one matrix."""

    def __init__(self, terms: Terms, tables: list[_Table], intercept: bool) -> None:
        factors = {number: factor for table in reversed(tables) for number, factor in table.factors.items()}
        self.frame, self._numberings = frame_of(terms, [factors[number] for number in sorted(factors)], intercept)
        self._level_values = _level_values(terms.layout)
        first = tables[0].cells
        shared = first.origin.shape[1] - len(self._level_values)  # the plain terms and the outcomes
        outcomes = shared - len(self.frame.numeric_terms)
        width = len(self.frame.terms) + outcomes
        self._shared_columns = np.array([*self.frame.numeric_terms, *range(width - outcomes, width)], np.int64)
        self.total = Products(np.zeros((1, width)), np.zeros((1, width + 1, width + 1, 2)))
        if len(first.n):
            self.total.origin[0, self._shared_columns] = first.origin[0, :shared]

    def _shared(self, cells: Products) -> Placing:
        places = np.append(0, self._shared_columns + 1)
        return Placing(np.arange(len(places)), np.tile(places, (len(cells.n), 1)))

    def _of_slots(self, table: _Table, slots: list[Slot]) -> Placing:
        levels = {number: self._numberings[number](factor.codes) for number, factor in table.factors.items()}
        first_value = 1 + table.cells.origin.shape[1] - len(self._level_values)
        sources = [first_value + self._level_values.index(slot.powers) if slot.powers else 0 for slot in slots]
        terms = np.column_stack([self.frame.terms_of(slot, levels) for slot in slots])
        return Placing(np.array(sources), np.where(terms == NO_TERM, -1, terms + 1))

    def _add(self, cells: Products, left: Placing, right: Placing) -> None:
        cells.add_block_to(self.total.sums[0], left, right)
        if left is not right:
            cells.add_block_to(self.total.sums[0], right, left)

    def add_own_table(self, table: _Table, own: _Set, is_first: bool) -> None:
        origin = np.zeros_like(table.cells.origin)
        origin[:, : len(self._shared_columns)] = self.total.origin[0, self._shared_columns]
        cells = table.cells.about(origin)
        shared = self._shared(table.cells)
        slots = self._of_slots(table, own.slots)
        if is_first:
            self._add(cells, shared, shared)
        self._add(cells, shared, slots)
        self._add(cells, slots, slots)

    def add_crossing(self, table: _Table, a: _Set, b: _Set) -> None:
        cells = table.cells.about(np.zeros_like(table.cells.origin))
        self._add(cells, self._of_slots(table, a.slots), self._of_slots(table, b.slots))


def _tables(cells: Cells[Products], numbers: tuple[int, ...]) -> Iterator[_Table]:
    cells = cells.where(cells.states.n > 0)
    factors = [factor.baseline_first() for factor in cells.factors]
    for rows in cells.slices():
        yield _Table(
            {number: factor[rows] for number, factor in zip(numbers, factors, strict=True)}, cells.states[rows]
        )


def framed_products(state: TermState, terms: Terms, intercept: bool = True) -> Iterator[FramedProducts]:
    """With only numbers, all groups come at once. With levels, each group has a frame of its own."""
    if not terms.labels:
        [products] = state
        yield FramedProducts(slice(0, len(products.n)), Frame(terms.layout, [], intercept), products)
        return
    sets = _sets(terms.layout)
    pairs = list(itertools.combinations(sets, 2))
    factors = [each.factors for each in sets] + [_crossed(*pair) for pair in pairs]
    for group, tables in enumerate(zip(*map(_tables, state, factors), strict=True)):
        assembly = _Assembly(terms, list(tables), intercept)
        for number, own in enumerate(sets):
            assembly.add_own_table(tables[number], own, is_first=number == 0)
        for table, pair in zip(tables[len(sets) :], pairs, strict=True):
            assembly.add_crossing(table, *pair)
        yield FramedProducts(slice(group, group + 1), assembly.frame, assembly.total)
