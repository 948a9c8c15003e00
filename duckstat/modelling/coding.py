"""Which term each level goes to. That depends only on how many levels the factors have, so groups can share it.

Here a term is one column of the model matrix, which has one coefficient. A factor is a predictor that has levels.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from duckstat.engine.calls.messages import WrongCall
from duckstat.modelling.formula import HOW_TO_ABSORB, MOST_TERMS
from duckstat.modelling.layout import Layout, Slot, first_varies_fastest
from duckstat.numerics.segments import Segments
from duckstat.numerics.sweep import ROUNDING_OF_FLOATS, ROUNDING_OF_VALUES, Rounding
from duckstat.numerics.term_matrix import TermMatrix

NO_TERM = -1  # of a reference level


class _Part(NamedTuple):
    """What one variable brings to a term: a power of its value, or one of its levels."""

    power: tuple[int, int] | None = None
    level: int | None = None


class Coding:
    def __init__(self, layout: Layout, level_counts: Sequence[int], intercept: bool = True) -> None:
        """Each factor's first level is its reference. Without an intercept, the first factor has none."""
        self.layout = layout
        self.level_counts = level_counts
        self.intercept = intercept and layout.formula.intercept
        parts = self._parts()
        self.size = sum(math.prod(map(len, of_term)) for of_term in parts)  # the terms, without the intercept
        if self.size > MOST_TERMS:
            raise WrongCall(
                f"the predictors make {self.size:,} terms, but the limit is {MOST_TERMS:,}. "
                "Leave out an id, merge rare levels, and convert numbers that were read as text with to_number(). "
                f"{HOW_TO_ABSORB}"
            )
        # The term that gets a slot's value, for each combination of its levels.
        self.tables = {slot: np.full([level_counts[each] for each in slot.factors], NO_TERM) for slot in layout.slots}
        self.formula_term: list[int] = []  # which of the formula's terms each came from
        slots = {(slot.term, slot.powers): slot for slot in layout.slots}
        for number, of_term in enumerate(parts):
            for chosen in first_varies_fastest(of_term):
                slot = slots[number, tuple(part.power for part in chosen if part.power)]
                self.tables[slot][tuple(part.level for part in chosen if not part.power)] = len(self.formula_term)
                self.formula_term.append(number)

    def _parts(self) -> list[list[list[_Part]]]:
        """For each term of the formula, and each of its variables, the parts that it may bring."""
        formula = self.layout.formula
        lacks_intercept = not self.intercept
        parts = []
        for number, term in enumerate(formula.terms):
            of_term = []
            for place in term:
                if place in self.layout.factors:
                    first = 1 if self.layout.has_reference(number, place) and not lacks_intercept else 0
                    count = self.level_counts[self.layout.factors.index(place)]
                    of_term.append([_Part(level=level) for level in range(first, count)])
                    lacks_intercept = False
                else:
                    of_term.append([_Part((place, power)) for power in range(1, formula.variables[place].degree + 1)])
            parts.append(of_term)
        return parts

    @property
    def lists_intercept(self) -> bool:
        """Absorbed effects take its place."""
        return self.intercept and not self.layout.formula.absorbed

    def name_of(self, slot: Slot, levels: Iterable[str]) -> str:
        """Of the term that gets a slot's value at these levels of its factors."""
        formula = self.layout.formula
        names = {place: formula.variables[place].name_of_power(power) for place, power in slot.powers}
        for factor, level in zip(slot.factors, levels, strict=True):
            place = self.layout.factors[factor]
            names[place] = f"{formula.variables[place].column}={level}"
        return ":".join(names[place] for place in formula.terms[slot.term])

    def terms_in(self, slot: Slot) -> tuple[np.ndarray, np.ndarray]:
        """A slot's terms, and for each a row with its levels of the slot's factors."""
        has_term = self.tables[slot] != NO_TERM
        return self.tables[slot][has_term], np.argwhere(has_term)

    @cached_property
    def numeric_terms(self) -> list[int]:
        """The term of each slot that has no factors."""
        return [int(self.tables[slot]) for slot in self.layout.plain_slots]

    @cached_property
    def rounding(self) -> Rounding:
        """The share of each term's values that may be rounding.

        A FLOAT's own counts only if it stands alone: its powers and products are made of the rounded value.
        """
        formula = self.layout.formula
        in_products = {place for term in formula.terms if len(term) > 1 for place in term}
        lone_floats = {
            (place,) for place in set(self.layout.floats) - in_products if formula.variables[place].degree == 1
        }
        if not lone_floats:
            return ROUNDING_OF_VALUES
        is_a_float = [formula.terms[number] in lone_floats for number in self.formula_term]
        return np.where(is_a_float, ROUNDING_OF_FLOATS, ROUNDING_OF_VALUES)

    @cached_property
    def level_ranges(self) -> list[slice]:
        """Where each factor's levels stand if all are numbered together."""
        return [slice(*ends) for ends in pairwise(itertools.accumulate(self.level_counts, initial=0))]

    @cached_property
    def term_of_level(self) -> np.ndarray:
        """With the levels numbered together. It is for a model without interactions, in which a level has one term."""
        return np.concatenate([np.empty(0, np.int64), *(self.tables[slot] for slot in self.layout.level_slots)])

    def columns_of(self, slot: Slot, levels: Sequence[np.ndarray] | Mapping[int, np.ndarray]) -> np.ndarray:
        """The column that gets a slot's value in each of some rows, from their levels of each factor, or -1 for none.

        The terms' columns count from 1, after the intercept's.
        """
        columns = np.where(self.tables[slot] == NO_TERM, -1, self.tables[slot] + 1).astype(np.int32)
        return columns[tuple(levels[factor] for factor in slot.factors)]

    def matrix(self, values: Sequence[np.ndarray], levels: Sequence[np.ndarray], groups: Segments) -> TermMatrix:
        """The terms of some rows, from each of the layout's values and their levels of each factor."""
        slots = self.layout.level_slots
        rows = groups.starts[-1]
        dummy_columns = np.empty((len(slots), rows), np.int32)
        dummy_values = np.ones((len(slots) if any(slot.powers for slot in slots) else 0, rows))
        for place, slot in enumerate(slots):
            dummy_columns[place] = self.columns_of(slot, levels)
            if slot.powers:
                dummy_values[place] = values[self.layout.values.index(slot.powers)]
        numeric = np.array(self.numeric_terms, np.int64) + 1
        numbers = np.array(values[: len(numeric)]).reshape(len(numeric), rows)
        return TermMatrix(
            self.size + 1, groups, numeric, numbers, dummy_columns, dummy_values, self.intercept, self.rounding
        )
