"""The model frame: how a model's predictors become its terms, with the names of both."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from duckstat.declare.matching import columns_named
from duckstat.declare.shapes import List, Struct, Table
from duckstat.engine.api.sqltypes import VARCHAR
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.fits.stored import Stored
from duckstat.modelling.coding import Coding
from duckstat.modelling.fitting import KIND
from duckstat.modelling.formula import Formula
from duckstat.modelling.formula_parser import parse_formula
from duckstat.modelling.inputs import Inputs, check_date_or_number, inputs_of
from duckstat.modelling.layout import Layout

_PREDICTORS = Struct(predictors=Table(name=VARCHAR, levels=List(VARCHAR)))
FOR_PREDICT = Struct(KIND, _PREDICTORS)
WITH_FORMULA = Struct(formula=VARCHAR)
FRAME = Struct(_PREDICTORS, WITH_FORMULA, dates=List(VARCHAR))  # all that `FrameBatch.stored` has


class Frame(Coding):
    def __init__(
        self,
        layout: Layout,
        levels: list[list[str]],
        intercept: bool = True,
        dates: list[str] | None = None,
        knots: Sequence[np.ndarray] = (),
    ) -> None:
        """`levels` has each factor's, with the reference first. `dates` names the columns that were dates, if known."""
        super().__init__(layout, list(map(len, levels)), intercept)
        self.levels = levels
        self.dates = dates
        self.knots = knots  # of each spline

    @cached_property
    def terms(self) -> list[str]:
        names = [""] * self.size
        for slot in self.layout.slots:
            for term, places in zip(*(each.tolist() for each in self.terms_in(slot)), strict=True):
                levels = (self.levels[factor][place] for factor, place in zip(slot.factors, places, strict=True))
                names[term] = self.name_of(slot, levels)
        return names

    @classmethod
    def of_numbers(cls, names: Iterable[str]) -> Self:
        return cls(_layout_of_numbers(tuple(names)), [])

    @classmethod
    def load(cls, model: Stored, intercept: bool = True, formula: Formula | None = None) -> Self:
        """A part of a model is given its `formula`."""
        formula = formula or (_stored_formula(model) if model.has("formula") else None)
        names = model.columns("predictors").names("name", least=0 if formula else 1)
        formula = formula.with_items_among(names) if formula else Formula.of_columns(names)
        rows = model.rows("predictors")
        if names != [variable.name for variable in formula.variables]:
            raise model.wrong("predictors", "those of model.formula")
        for variable, row in zip(formula.variables, rows, strict=True):
            if variable.function not in ("", "factor") and row.has("levels"):
                raise row.wrong("levels", "NULL for a number")
        levels = [row.distinct_texts("levels") for row in rows if row.has("levels")]
        dates = model.texts("dates") if model.has("dates") else None
        if not set(dates or ()) <= {source.column for source in formula.sources}:
            raise model.wrong("dates", "a list of the model's columns")
        return cls(
            Layout(formula, [row.has("levels") for row in rows]),
            levels,
            intercept,
            dates,
            _stored_knots(model, formula),
        )

    @property
    def predictors(self) -> list[dict[str, Any]]:
        """As they are stored."""
        levels = dict(zip(self.layout.factors, self.levels, strict=True))
        variables = self.layout.formula.variables
        return [{"name": each.name, "levels": levels.get(place)} for place, each in enumerate(variables)]

    def columns(self, given: list[Column]) -> tuple[list[Column], list[Column]]:
        """The sources of the numbers, and the factors, among the columns that a call was given."""
        variables = self.layout.formula.variables
        numbers = [source.column for place in self.layout.numbers for source in variables[place].sources]
        columns = columns_named([*numbers, *(variables[place].column for place in self.layout.factors)], given)
        if self.dates is not None:
            for name, column in zip(numbers, columns, strict=False):
                check_date_or_number(column, was_date=name in self.dates)
        return columns[: len(numbers)], columns[len(numbers) :]

    def inputs(self, given: list[Column]) -> Inputs:
        return inputs_of(*self.columns(given), self.levels)


@lru_cache(16)
def _layout_of_numbers(names: tuple[str, ...]) -> Layout:
    formula = Formula.of_columns(names)
    return Layout(formula, [False] * len(formula.variables))


def _stored_knots(model: Stored, formula: Formula) -> list[np.ndarray]:
    if not formula.splines:
        return []
    lists = model.items("knots", len(formula.splines))
    counts = (formula.variables[place].degree + 1 for place in formula.splines)
    all_knots = [lists.vector(str(number), count) for number, count in enumerate(counts, 1)]
    for knots in all_knots:
        has_inner_at_end = len(knots) > 2 and knots[0] < knots[-1] and (knots[0] == knots[1] or knots[-2] == knots[-1])
        if (np.diff(knots) < 0).any() or has_inner_at_end:
            raise model.wrong("knots", "lists of rising numbers")
    return all_knots


def _stored_formula(model: Stored) -> Formula:
    text = model.text("formula")
    try:
        return parse_formula(text)
    except WrongCall:
        raise model.wrong("formula", "a formula") from None
