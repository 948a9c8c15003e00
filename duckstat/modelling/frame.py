"""The model frame: how predictors become terms. Fitting builds it from the rows, and scoring from the stored model.

Here a term is one column of the model matrix, which has one coefficient. A factor is a predictor that has levels.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from duckstat.declare.matching import columns_named
from duckstat.declare.shapes import List, Struct, Table
from duckstat.engine.api.sqltypes import INTEGER, VARCHAR
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.calls.results import Lists
from duckstat.engine.fits.stored import Stored
from duckstat.modelling.formula import MOST_TERMS, Formula, parse_formula
from duckstat.modelling.inputs import Inputs, inputs_of
from duckstat.modelling.layout import Layout, Slot, first_varies_fastest
from duckstat.numerics.inference import Fields
from duckstat.numerics.sweep import ROUNDING_OF_FLOATS, ROUNDING_OF_VALUES, Rounding
from duckstat.numerics.term_matrix import TermMatrix

FORMAT_VERSION = 2  # of stored models. Those of version 1 have no field for it.
FOR_PREDICT = Struct(kind=VARCHAR, predictors=Table(name=VARCHAR, levels=List(VARCHAR)))
VERSION = Struct(version=INTEGER)
WITH_FORMULA = Struct(formula=VARCHAR)
NO_TERM = -1  # of a reference level


class _Part(NamedTuple):
    """What one variable brings to a term: a power of its value, or one of its levels."""

    name: str
    power: tuple[int, int] | None = None
    level: int | None = None


class Frame:
    def __init__(
        self, layout: Layout, levels: list[list[str]], intercept: bool = True, reservation: object = None
    ) -> None:
        """`levels` has each factor's, with the reference first. Without an intercept, the first factor has none."""
        self.layout = layout
        self.levels = levels
        self._reservation = reservation
        self.intercept = intercept and layout.formula.intercept
        self.terms: list[str] = []
        self.formula_term: list[int] = []  # which of the formula's terms each came from
        self.tables: dict[
            Slot, np.ndarray
        ] = {}  # the term that gets a slot's value, for each combination of its levels
        parts = self._parts()
        if (count := sum(math.prod(map(len, of_term)) for of_term in parts)) > MOST_TERMS:
            raise WrongCall(
                f"the predictors make {count:,} terms, but the limit is {MOST_TERMS:,}. "
                "Leave out an id, merge rare levels, and convert numbers that were read as text with to_number()."
            )
        for slot in layout.slots:
            self.tables[slot] = np.full([len(levels[factor]) for factor in slot.factors], NO_TERM)
        slots = {(slot.term, slot.powers): slot for slot in layout.slots}
        for number, of_term in enumerate(parts):
            for chosen in first_varies_fastest(of_term):
                slot = slots[number, tuple(part.power for part in chosen if part.power)]
                self.tables[slot][tuple(part.level for part in chosen if not part.power)] = len(self.terms)
                self.terms.append(":".join(part.name for part in chosen))
                self.formula_term.append(number)

    def _parts(self) -> list[list[list[_Part]]]:
        """For each term of the formula, and each of its variables, the parts that it may bring."""
        formula = self.layout.formula
        lacks_intercept = not self.intercept
        parts = []
        for number, term in enumerate(formula.terms):
            of_term = []
            for place in term:
                variable = formula.variables[place]
                if place in self.layout.factors:
                    levels = enumerate(self.levels[self.layout.factors.index(place)])
                    own = [_Part(f"{variable.column}={level}", level=index) for index, level in levels]
                    has_reference = self.layout.has_reference(number, place) and not lacks_intercept
                    of_term.append(own[1:] if has_reference else own)
                    lacks_intercept = False
                else:
                    powers = range(1, variable.degree + 1)
                    of_term.append([_Part(variable.name_of_power(power), (place, power)) for power in powers])
            parts.append(of_term)
        return parts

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
        floats = {
            place for place in self.layout.floats if not any(place in term and len(term) > 1 for term in formula.terms)
        }
        floats = {place for place in floats if formula.variables[place].degree == 1}
        if not floats:
            return ROUNDING_OF_VALUES
        is_a_float = [len(formula.terms[term]) == 1 and formula.terms[term][0] in floats for term in self.formula_term]
        return np.where(is_a_float, ROUNDING_OF_FLOATS, ROUNDING_OF_VALUES)

    @cached_property
    def level_ranges(self) -> list[slice]:
        """Where each factor's levels stand if all are numbered together."""
        return [slice(*ends) for ends in pairwise(itertools.accumulate(map(len, self.levels), initial=0))]

    @cached_property
    def term_of_level(self) -> np.ndarray:
        """With the levels numbered together. It is for a frame without a formula, in which a level has one term."""
        return np.concatenate([np.empty(0, np.int64), *(self.tables[slot] for slot in self.layout.level_slots)])

    @classmethod
    def of_numbers(cls, names: Iterable[str]) -> Self:
        formula = Formula.of_columns(names)
        return cls(Layout(formula, [False] * len(formula.variables)), [])

    @classmethod
    def load(cls, model: Stored, intercept: bool = True) -> Self:
        names = model.columns("predictors").names("name", least=0 if model.has("formula") else 1)
        formula = _stored_formula(model).with_items_among(names) if model.has("formula") else Formula.of_columns(names)
        rows = model.rows("predictors")
        if names != [variable.name for variable in formula.variables]:
            raise model.wrong("predictors", "those of model.formula")
        for variable, row in zip(formula.variables, rows, strict=True):
            if variable.function not in ("", "factor") and row.has("levels"):
                raise row.wrong("levels", "NULL for a number")
        levels = [row.distinct_texts("levels") for row in rows if row.has("levels")]
        return cls(Layout(formula, [row.has("levels") for row in rows]), levels, intercept)

    @property
    def predictors(self) -> list[dict[str, Any]]:
        """As they are stored."""
        variables = self.layout.formula.variables
        levels = dict(zip(self.layout.factors, self.levels, strict=True))
        return [{"name": each.name, "levels": levels.get(place)} for place, each in enumerate(variables)]

    def stored(self, kind: str, groups: int = 1) -> Fields:
        """The fields that models of any kind have, for so many models with this frame."""
        formula = self.layout.formula
        rows = self.predictors
        predictors = Lists(np.full(groups, len(rows)), rows * groups, np.ones(groups, bool), self._reservation)
        fields = {"kind": kind, "predictors": predictors, "version": FORMAT_VERSION}
        return fields if formula.text is None else fields | {"formula": formula.text}

    def terms_of(self, slot: Slot, levels: Sequence[np.ndarray] | Mapping[int, np.ndarray]) -> np.ndarray:
        """The term that gets a slot's value in each of some rows, from their levels of each factor."""
        return self.tables[slot][tuple(levels[factor] for factor in slot.factors)]

    def matrix(self, values: np.ndarray, levels: Sequence[np.ndarray]) -> TermMatrix:
        """The terms of some rows, from a row for each of the layout's values and their levels of each factor."""
        slots = self.layout.level_slots
        rows = values.shape[1]
        hot = np.empty((rows, len(slots)), np.int32)
        hot_values = np.ones(hot.shape) if any(slot.powers for slot in slots) else np.empty((0, 0))
        for place, slot in enumerate(slots):
            terms = self.terms_of(slot, levels)
            hot[:, place] = np.where(terms == NO_TERM, -1, terms + 1)
            if slot.powers:
                hot_values[:, place] = values[self.layout.values.index(slot.powers)]
        numeric = np.array(self.numeric_terms, np.int64) + 1
        numbers = np.ascontiguousarray(values[: len(numeric)])
        return TermMatrix(len(self.terms) + 1, numeric, numbers, hot, hot_values, self.intercept, self.rounding)

    def inputs(self, given: list[Column]) -> Inputs:
        """Match the predictors with the columns that a call was given."""
        columns = columns_named([variable.column for variable in self.layout.formula.variables], given)
        numbers, labels = (
            [columns[place] for place in places] for places in (self.layout.numbers, self.layout.factors)
        )
        return inputs_of(numbers, labels, self.levels)


def _stored_formula(model: Stored) -> Formula:
    text = model.text("formula")
    try:
        return parse_formula(text)
    except WrongCall:
        raise model.wrong("formula", "a formula") from None
