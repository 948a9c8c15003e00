"""The argument that holds a model's predictors, and the formula that may choose among them."""

import difflib
import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

from duckstat.declare.models.formula import Formula, Variable, mistake, parse_formula
from duckstat.declare.models.layout import Layout, Powers, Transform, transformed
from duckstat.declare.options import Option
from duckstat.declare.parameters import MOST_COLUMNS, Columns
from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.derived import as_loop
from duckstat.engine.calls.domains import ANY_NUMBER, Domain
from duckstat.engine.calls.messages import WrongCall, spell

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


@dataclass(frozen=True)
class Terms:
    """A call's predictors."""

    layout: Layout
    values: list[Column]  # one for each of the layout's values
    labels: list[Column]  # one for each of its factors

    @property
    def formula(self) -> Formula:
        return self.layout.formula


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
    if variable.column.lower() not in names:
        similar = difflib.get_close_matches(variable.column.lower(), names, 1)
        hint = f"Did you mean {similar[0]}?" if similar else f"It has {spell([name for name, _ in type.children])}."
        raise mistake(formula.text or "", variable.offset, f"the STRUCT has no column {variable.column}. {hint}")
    return names.index(variable.column.lower())


@dataclass(frozen=True, kw_only=True)
class Predictors(Columns):
    """A STRUCT of columns, bound as `Terms`. With a formula, only the columns that it names are read."""

    takes_dates: bool = True

    def _variable(self, call: Call, argument: Argument, formula: Formula, variable: Variable) -> Column:
        field = _field_of(variable, formula, argument.type)
        name, type = argument.type.children[field]
        is_text = type.id in (Id.VARCHAR, Id.ENUM)
        if variable.function == "factor" or (is_text and not variable.function):
            if not type.is_label:
                raise mistake(formula.text or "", variable.offset, f"{name} is {type}, which has no levels.")
            return call.add_column(name, argument, field=field, as_label=True)
        if not type.is_number and not type.is_date:
            mend = " Convert it with to_number()." if is_text else ""
            raise mistake(
                formula.text or "", variable.offset, f"{name} is {type}, but must be a number or a date.{mend}"
            )
        column = call.add_column(name, argument, field=field, domain=_DOMAINS.get(variable.function, ANY_NUMBER))
        if variable.function in _LOOPS:
            return call.add_derived(_LOOPS[variable.function], [column], ANY_NUMBER, variable.name)
        return column

    def bind(self, call: Call, argument: Argument) -> Any:
        formula = next((value for value in call.values.values() if isinstance(value, Formula)), None)
        if formula is None:
            variables = super().bind(call, argument)
            formula = Formula.of_columns(column.name for column in variables)
        else:
            variables = [self._variable(call, argument, formula, each) for each in formula.variables]
            for variable in formula.removed:  # a misspelt one would leave its term in
                _field_of(variable, formula, argument.type)
        layout = Layout(formula, [column.is_label for column in variables])
        if max(len(variables), len(layout.values)) > MOST_COLUMNS:
            raise WrongCall(f"formula has more than {MOST_COLUMNS} columns or products of numbers, which is the limit.")

        def value(powers: Powers) -> Column:
            first, *others = (variables[place] for place, power in powers for _ in range(power))
            return reduce(lambda a, b: call.add_derived(_product, [a, b], ANY_NUMBER), others, first)

        return Terms(layout, list(map(value, layout.values)), [variables[place] for place in layout.factors])

    def columns(self, call: Call) -> list[Column]:
        terms = call.values[self.name]
        return terms.values + terms.labels
