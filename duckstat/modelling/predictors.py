"""The argument that holds a model's predictors, and the formula that may choose among them."""

import difflib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from duckstat.declare.fields import (
    MOST_COLUMNS,
    how_to_cast,
    is_array_of_numbers,
    is_list_of_numbers,
    item_name,
    refuse_names_of_items,
)
from duckstat.declare.options import Option
from duckstat.declare.parameters import Columns
from duckstat.engine.api.sqltypes import Id, SqlType, struct_of
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.derived import as_loop
from duckstat.engine.calls.domains import ANY_NUMBER, Domain
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.modelling.formula import Formula, Variable, mistake, parse_formula
from duckstat.modelling.layout import Layout, Powers, Transform, transformed

_DOMAINS = {
    "ln": Domain("above 0 in ln(). Leave such rows out with FILTER, or use log1p()", math.ulp(0)),
    "log1p": Domain("above -1 in log1p(). Leave such rows out with FILTER", math.nextafter(-1, 0)),
    "sqrt": Domain("0 or more in sqrt(). Leave such rows out with FILTER", 0),
}


@as_loop
def _ln(x: float) -> float:
    return transformed(x, Transform.LN.value)


@as_loop
def _log1p(x: float) -> float:
    return transformed(x, Transform.LOG1P.value)


@as_loop
def _sqrt(x: float) -> float:
    return transformed(x, Transform.SQRT.value)


@as_loop
def _product(a: float, b: float) -> float:
    return a * b


_LOOPS = {"ln": _ln, "log1p": _log1p, "sqrt": _sqrt}
_FALSE_OR_TRUE = SqlType(Id.ENUM, "ENUM('false', 'true')", levels=("false", "true"))


@dataclass(frozen=True)
class Terms:
    """A call's predictors."""

    layout: Layout
    values: list[Column]  # one for each of the layout's values
    labels: list[Column]  # one for each of its factors
    dates: list[str]  # the names of the columns that count in days
    variables: list[Column]  # one for each of the formula's
    absorbed: Sequence[list[Column]] = ()  # those of each effect
    first_stage: "Terms | None" = None

    @property
    def formula(self) -> Formula:
        return self.layout.formula

    @property
    def columns(self) -> list[Column]:
        """All that a fit reads."""
        absorbed = [column for effect in self.absorbed for column in effect]
        return self.values + self.labels + absorbed + (self.first_stage.columns if self.first_stage else [])


def terms_of(call: Call, formula: Formula, variables: list[Column]) -> Terms:
    """From the column that each variable reads. The variables' functions and products are added to the call."""
    floats = {
        place
        for place, column in enumerate(variables)
        if column.type.id == Id.FLOAT and not column.is_label and formula.variables[place].function not in _LOOPS
    }
    layout = Layout(formula, [column.is_label for column in variables], floats)
    _check_size(layout, variables)
    computed = [
        call.add_derived(_LOOPS[each.function], [column], ANY_NUMBER, each.name) if each.function in _LOOPS else column
        for each, column in zip(formula.variables, variables, strict=True)
    ]

    def value(powers: Powers) -> Column:
        first, *others = (computed[place] for place, power in powers for _ in range(power))
        return reduce(lambda a, b: call.add_derived(_product, [a, b], ANY_NUMBER), others, first)

    labels = [variables[place] for place in layout.factors]
    dates = [formula.variables[place].column for place in layout.numbers if variables[place].type.is_date]
    return Terms(layout, list(map(value, layout.values)), labels, list(dict.fromkeys(dates)), variables)


def require_terms(predictors: Terms) -> None:
    if not predictors.formula.intercept or not predictors.formula.terms:
        raise WrongCall("formula must have a term, and no 0 or - 1.")


@dataclass(frozen=True)
class FormulaText(Option):
    is_always_constant = True  # it decides which columns are read

    @property
    def allowed(self) -> str:
        return "a formula, such as 'a + b * c'"

    def convert(self, value: Any, type: SqlType) -> Any:
        return parse_formula(value) if type.id == Id.VARCHAR else None


def _field_of(variable: Variable, formula: Formula, type: SqlType) -> int:
    names = [name.lower() for name, _ in type.children]
    if variable.field.lower() not in names:
        similar = difflib.get_close_matches(variable.field.lower(), names, 1)
        hint = f"Did you mean {similar[0]}?" if similar else f"It has {spell([name for name, _ in type.children])}."
        raise mistake(formula.text or "", variable.offset, f"the STRUCT has no column {variable.field}. {hint}")
    return names.index(variable.field.lower())


def _with_items(formula: Formula, struct: SqlType) -> Formula:
    fields = [struct.children[_field_of(variable, formula, struct)] for variable in formula.variables]
    refuse_names_of_items(dict(fields))
    return formula.with_items([type.length if is_array_of_numbers(type) else 0 for _, type in fields])


def _check_size(layout: Layout, variables: list[Column]) -> None:
    """Items of an ARRAY count only against the limit on terms."""
    is_item = [column.array_length > 0 for column in variables]
    values = [powers for powers in layout.values if not any(is_item[place] for place, _ in powers)]
    if max(is_item.count(False), len(values)) > MOST_COLUMNS:
        raise WrongCall(f"formula has more than {MOST_COLUMNS} columns or products of numbers, which is the limit.")


@dataclass(frozen=True, kw_only=True)
class Predictors(Columns):
    """A STRUCT of columns, bound as `Terms`. With a formula, only the columns that it names are read."""

    sample_formula: str = "{a} * factor({label}) + {b}"  # for the common tests

    takes_dates: bool = True
    takes_effects: bool = False
    takes_instruments: bool = False

    def boolean_needs_levels(self, call: Call, layout: Layout, place: int) -> bool:
        """In `layout`, every BOOLEAN is a factor. One stays a number wherever that makes the same terms."""
        has_intercept = layout.formula.intercept and call.values.get("intercept") is not False
        return layout.has_every_level(place, has_intercept)

    def _factors(self, call: Call, formula: Formula, struct: SqlType) -> set[int]:
        """The places of the variables that have levels."""
        factors = set()
        booleans = set()
        for place, variable in enumerate(formula.variables):
            _, type = struct.children[_field_of(variable, formula, struct)]
            if variable.function == "factor" or (type.is_text and not variable.function):
                factors.add(place)
            elif type.id == Id.BOOLEAN and not variable.function and call.reads_columns:  # see `type_in_signature`
                booleans.add(place)
        layout = Layout(formula, [place in factors | booleans for place in range(len(formula.variables))])
        return factors | {place for place in booleans if self.boolean_needs_levels(call, layout, place)}

    def type_in_signature(self, argument: Argument, value: Terms) -> SqlType:
        """A state has a BOOLEAN that is a factor as an ENUM. So in a state's type, a plain BOOLEAN is a number."""
        fields = dict(argument.type.children)
        for terms in filter(None, [value, value.first_stage]):
            for place, column in zip(terms.layout.factors, terms.labels, strict=True):
                is_plain = terms.formula.text is not None and not terms.formula.variables[place].function
                if is_plain and column.type.id == Id.BOOLEAN:
                    fields[column.name] = _FALSE_OR_TRUE
        return struct_of(fields)

    def _variable(
        self, call: Call, argument: Argument, formula: Formula, variable: Variable, is_factor: bool
    ) -> Column:
        field = _field_of(variable, formula, argument.type)
        name, type = argument.type.children[field]
        if variable.item:
            assert type.item
            name = item_name(name, variable.item)
            type = type.item
        add_column = partial(call.add_column, name, argument, field=field, item=variable.item)
        if is_list_of_numbers(type):
            raise mistake(formula.text or "", variable.offset, f"{name} is {type}. {how_to_cast(name, type)}")
        if is_factor:
            if not type.is_label:
                raise mistake(formula.text or "", variable.offset, f"{name} is {type}, which has no levels.")
            return add_column(as_label=True)
        was_a_boolean = type == _FALSE_OR_TRUE and not call.reads_columns  # in a state, where it is also a factor
        if not type.is_number and not type.is_date and not was_a_boolean:
            mend = " Convert it with to_number()." if type.is_text else ""
            raise mistake(
                formula.text or "", variable.offset, f"{name} is {type}, but must be a number or a date.{mend}"
            )
        return add_column(domain=_DOMAINS.get(variable.function, ANY_NUMBER))

    def _terms(self, call: Call, argument: Argument, formula: Formula) -> Terms:
        formula = _with_items(formula, argument.type)
        factors = self._factors(call, formula, argument.type)
        variables = [
            self._variable(call, argument, formula, variable, is_factor=place in factors)
            for place, variable in enumerate(formula.variables)
        ]
        for variable in formula.removed:  # a misspelt one would leave its term in
            _field_of(variable, formula, argument.type)
        return terms_of(call, formula, variables)

    def bind(self, call: Call, argument: Argument) -> Any:
        formula = next((value for value in call.values.values() if isinstance(value, Formula)), None)
        if formula is None:
            variables = super().bind(call, argument)
            return terms_of(call, Formula.of_columns(column.name for column in variables), variables)
        if formula.absorbed and not self.takes_effects:
            raise WrongCall("formula has effects after |, which only ols, glm and logistic absorb. Add them with +.")
        if formula.first_stage and not self.takes_instruments:
            raise WrongCall("formula has instruments, which only ols takes.")
        terms = self._terms(call, argument, formula)
        absorbed = [
            [self._variable(call, argument, formula, variable, is_factor=True) for variable in effect]
            for effect in formula.absorbed
        ]
        first_stage = self._terms(call, argument, formula.first_stage) if formula.first_stage else None
        return replace(terms, absorbed=absorbed, first_stage=first_stage)

    def columns(self, call: Call) -> list[Column]:
        return call.values[self.name].columns


PREDICTORS = Predictors(
    "predictors",
    labels="text",
    doc="A STRUCT of columns. Text and ENUM are dummy-coded against their first level, and dates count in days.",
)
PANEL_PREDICTORS = PREDICTORS.but(takes_effects=True)
FORMULA = FormulaText("formula", None, doc="The [terms](../modelling.md#formulas). The STRUCT may then be a whole row.")
NAMED_FORMULA = FORMULA.but(by_name=True)
NEW_PREDICTORS = Columns(
    "predictors",
    labels="text",
    spare_allowed=True,
    takes_dates=True,
    doc="A STRUCT with the model's columns, or a whole row.",
)
