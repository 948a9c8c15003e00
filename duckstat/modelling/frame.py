"""The model frame: how a model's predictors become its terms, with the names of both."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any, Self

from duckstat.declare.matching import columns_named
from duckstat.declare.shapes import List, Struct, Table
from duckstat.engine.api.sqltypes import VARCHAR
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.fits.stored import Stored
from duckstat.modelling.coding import Coding
from duckstat.modelling.fitting import KIND
from duckstat.modelling.formula import Formula, parse_formula
from duckstat.modelling.inputs import Inputs, check_date_or_number, inputs_of
from duckstat.modelling.layout import Layout

_PREDICTORS = Struct(predictors=Table(name=VARCHAR, levels=List(VARCHAR)))
FOR_PREDICT = Struct(KIND, _PREDICTORS)
WITH_FORMULA = Struct(formula=VARCHAR)
FRAME = Struct(_PREDICTORS, WITH_FORMULA, dates=List(VARCHAR))  # all that `FrameBatch.stored` has


class Frame(Coding):
    def __init__(
        self, layout: Layout, levels: list[list[str]], intercept: bool = True, dates: list[str] | None = None
    ) -> None:
        """`levels` has each factor's, with the reference first. `dates` names the columns that were dates, if known."""
        super().__init__(layout, list(map(len, levels)), intercept)
        self.levels = levels
        self.dates = dates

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
        dates = model.texts("dates") if model.has("dates") else None
        if not set(dates or ()) <= {variable.column for variable in formula.variables}:
            raise model.wrong("dates", "a list of the model's columns")
        return cls(Layout(formula, [row.has("levels") for row in rows]), levels, intercept, dates)

    @property
    def predictors(self) -> list[dict[str, Any]]:
        """As they are stored."""
        levels = dict(zip(self.layout.factors, self.levels, strict=True))
        variables = self.layout.formula.variables
        return [{"name": each.name, "levels": levels.get(place)} for place, each in enumerate(variables)]

    def columns(self, given: list[Column]) -> tuple[list[Column], list[Column]]:
        """The numbers and the factors, among the columns that a call was given."""
        names = [variable.column for variable in self.layout.formula.variables]
        columns = columns_named(names, given)
        if self.dates is not None:
            for place in self.layout.numbers:
                check_date_or_number(columns[place], was_date=names[place] in self.dates)
        return [columns[place] for place in self.layout.numbers], [columns[place] for place in self.layout.factors]

    def inputs(self, given: list[Column]) -> Inputs:
        return inputs_of(*self.columns(given), self.levels)


@lru_cache(16)
def _layout_of_numbers(names: tuple[str, ...]) -> Layout:
    formula = Formula.of_columns(names)
    return Layout(formula, [False] * len(formula.variables))


def _stored_formula(model: Stored) -> Formula:
    text = model.text("formula")
    try:
        return parse_formula(text)
    except WrongCall:
        raise model.wrong("formula", "a formula") from None
