"""The argument that holds a model's predictors, and the formula that may choose among them."""

import difflib
import math
from collections.abc import Mapping, Sequence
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
from duckstat.modelling.formula import Formula, Variable
from duckstat.modelling.formula_parser import OF_A_COLUMN, parse_formula, with_dots_as
from duckstat.modelling.formula_tokens import mistake
from duckstat.modelling.layout import Layout, Powers
from duckstat.modelling.programs import add_program, base_program

_DOMAINS = {
    "ln": Domain("above 0 in ln(). Leave such rows out with FILTER, or use log1p()", math.ulp(0)),
    "log": Domain("above 0 in log(). Leave such rows out with FILTER, or use log1p()", math.ulp(0)),
    "log1p": Domain("above -1 in log1p(). Leave such rows out with FILTER", math.nextafter(-1, 0)),
    "sqrt": Domain("0 or more in sqrt(). Leave such rows out with FILTER", 0),
}


@as_loop
def _sum(a: float, b: float) -> float:
    return a + b


@as_loop
def _product(a: float, b: float) -> float:
    return a * b


_FALSE_OR_TRUE = SqlType(Id.ENUM, "ENUM('false', 'true')", levels=("false", "true"))
Curves = Mapping[int, list[Column]]  # of each spline, by its place among the variables


@dataclass(frozen=True)
class Terms:
    """A call's predictors."""

    layout: Layout
    values: list[Column]  # one for each of the layout's values
    labels: list[Column]  # one for each of its factors
    dates: list[str]  # the names of the columns that count in days
    variables: list[Column]  # one for each of the formula's, before any power or spline is taken
    sources: list[Column]  # the fields that those read, some perhaps twice
    absorbed: Sequence[list[Column]] = ()  # the columns of each effect
    first_stage: "Terms | None" = None
    offset: Sequence[Column] = ()  # one or none
    strata: Sequence[Column] = ()
    random: "Sequence[tuple[Terms, list[Column]]]" = ()  # what varies in each term, and its grouping

    @property
    def formula(self) -> Formula:
        return self.layout.formula

    @property
    def columns(self) -> list[Column]:
        """All that a fit reads."""
        columns = [*self.values, *self.labels, *self.offset, *self.strata]
        columns += [column for effect in self.absorbed for column in effect]
        columns += [column for terms, grouping in self.random for column in (*terms.columns, *grouping)]
        return columns + (self.first_stage.columns if self.first_stage else [])

    def revised(self, call: Call, formula: Formula, variables: list[Column], curves: Curves | None = None) -> "Terms":
        """With other terms, and the same other parts."""
        new = terms_of(call, formula, variables, self.sources, curves)
        return replace(
            self, layout=new.layout, values=new.values, labels=new.labels, dates=new.dates, variables=variables
        )


def terms_of(
    call: Call, formula: Formula, variables: list[Column], sources: list[Column], curves: Curves | None = None
) -> Terms:
    """The variables' products are added to the call. Until a spline has its `curves`, powers stand in for them."""
    floats = {place for place, column in enumerate(variables) if column.type.id == Id.FLOAT and not column.is_label}
    layout = Layout(formula, [column.is_label for column in variables], floats - set(formula.splines))
    _check_size(layout, variables)

    def factors(place: int, power: int) -> list[Column]:
        return [curves[place][power - 1]] if curves and place in curves else [variables[place]] * power

    def value(powers: Powers) -> Column:
        first, *others = (column for place, power in powers for column in factors(place, power))
        return reduce(lambda a, b: call.add_derived(_product, [a, b], ANY_NUMBER), others, first)

    labels = [variables[place] for place in layout.factors]
    date_fields = {column.name.lower() for column in sources if column.type.is_date and not column.is_label}
    numbers = (source.column for place in layout.numbers for source in formula.variables[place].sources)
    dates = [name for name in dict.fromkeys(numbers) if name.lower() in date_fields]
    return Terms(layout, list(map(value, layout.values)), labels, dates, variables, sources)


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
    fields = {source: struct.children[_field_of(source, formula, struct)] for source in formula.sources}
    refuse_names_of_items(dict(fields.values()))
    types = [None if variable.steps else fields[variable][1] for variable in formula.variables]
    return formula.with_items([type.length if type and is_array_of_numbers(type) else 0 for type in types])


def _with_dots(formula: Formula, struct: SqlType) -> Formula:
    """A `.` stands for the fields that have no other part in the formula."""
    if not formula.dotted_text:
        return formula
    groupings = [*formula.absorbed, formula.strata, *(term.grouping for term in formula.random)]
    taken = [each for columns in groupings for each in columns] + [
        each for own in formula.offsets for each in own.sources
    ]
    if formula.first_stage:
        raise WrongCall("formula has a . beside instruments. Name the terms.")
    names = {each.column.lower() for each in taken}
    return with_dots_as(formula, [name for name, _ in struct.children if name.lower() not in names])


def _check_size(layout: Layout, variables: list[Column]) -> None:
    """Items of an ARRAY count only against the limit on terms."""
    is_item = [column.array_length > 0 for column in variables]
    values = [powers for powers in layout.values if not any(is_item[place] for place, _ in powers)]
    if max(is_item.count(False), len(values)) > MOST_COLUMNS:
        raise WrongCall(f"formula has more than {MOST_COLUMNS} columns or products of numbers, which is the limit.")


# By the field of a `Formula`, what a function that does not take it says.
_PARTS = {
    "absorbed": (
        "effects after |, which only ols, glm and logistic absorb. Add them with +, or in mixed as + (1 | group)."
    ),
    "first_stage": "instruments, which only ols takes.",
    "offsets": "offset(), which only ols, glm, logistic and mixed take.",
    "strata": "strata(), which only cox takes. For a survey, pass strata :=.",
    "random": "a term such as (1 | group), which only mixed takes.",
    "splines": "ns(), which only the regressions take. Use poly().",
}


@dataclass(frozen=True, kw_only=True)
class Predictors(Columns):
    """A STRUCT of columns, bound as `Terms`. With a formula, only the columns that it names are read."""

    sample_formula: str = "{a} * factor({label}) + {b}"  # for the common tests

    takes_dates: bool = True
    takes: tuple[str, ...] = ()  # those of `_PARTS` that its formula may have

    def boolean_needs_levels(self, call: Call, layout: Layout, place: int) -> bool:
        """In `layout`, every BOOLEAN is a factor. One stays a number wherever that makes the same terms."""
        has_intercept = layout.formula.intercept and call.values.get("intercept") is not False
        return layout.has_every_level(place, has_intercept)

    def _factors(self, call: Call, formula: Formula, struct: SqlType) -> set[int]:
        """The places of the variables that have levels."""
        factors = set()
        booleans = set()
        for place, variable in enumerate(formula.variables):
            if variable.steps:
                continue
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
        for terms in filter(None, [value, value.first_stage, *(terms for terms, _ in value.random)]):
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

    def _computed(
        self, call: Call, argument: Argument, formula: Formula, variable: Variable, sources: list[Column]
    ) -> Column:
        """A number, after its function or arithmetic. The columns that it reads are added to `sources`."""

        def index_of(source: Variable) -> int:
            sources.append(self._variable(call, argument, formula, source, is_factor=False))
            return sources[-1].index

        program = base_program(variable, index_of)
        if not variable.steps and variable.function not in OF_A_COLUMN:
            return sources[-1]
        return add_program(call, program, variable.name, is_checked=bool(variable.steps))

    def _terms(self, call: Call, argument: Argument, formula: Formula) -> Terms:
        formula = _with_items(formula, argument.type)
        factors = self._factors(call, formula, argument.type)
        variables = []
        sources: list[Column] = []
        for place, variable in enumerate(formula.variables):
            if place in factors:
                sources.append(self._variable(call, argument, formula, variable, is_factor=True))
                variables.append(sources[-1])
            else:
                variables.append(self._computed(call, argument, formula, variable, sources))
        for variable in formula.removed:  # a misspelt one would leave its term in
            for source in variable.sources:
                _field_of(source, formula, argument.type)
        return terms_of(call, formula, variables, sources)

    def _check_parts(self, formula: Formula) -> None:
        for part, refusal in _PARTS.items():
            if getattr(formula, part) and part not in self.takes:
                raise WrongCall(f"formula has {refusal}")
        others = [formula.first_stage, *(term.formula for term in formula.random)]
        if any(other and other.splines for other in others):
            raise WrongCall("formula has ns() beside instruments or within a random term. Use poly() there.")

    def bind(self, call: Call, argument: Argument) -> Any:
        given = next((value for value in call.values.values() if isinstance(value, Formula)), None)
        if given is None:
            variables = super().bind(call, argument)
            return terms_of(call, Formula.of_columns(column.name for column in variables), variables, variables)
        formula = _with_dots(given, argument.type)
        self._check_parts(formula)

        def labels(variables: Sequence[Variable]) -> list[Column]:
            return [self._variable(call, argument, formula, each, is_factor=True) for each in variables]

        terms = self._terms(call, argument, formula)
        offsets = [self._computed(call, argument, formula, each, []) for each in formula.offsets]
        return replace(
            terms,
            absorbed=list(map(labels, formula.absorbed)),
            first_stage=self._terms(call, argument, formula.first_stage) if formula.first_stage else None,
            offset=[reduce(lambda a, b: call.add_derived(_sum, [a, b], ANY_NUMBER), offsets)] if offsets else [],
            strata=labels(formula.strata),
            random=[(self._terms(call, argument, term.formula), labels(term.grouping)) for term in formula.random],
        )

    def columns(self, call: Call) -> list[Column]:
        return call.values[self.name].columns


PREDICTORS = Predictors(
    "predictors",
    labels="text",
    doc="A STRUCT of columns. Text and ENUM are dummy-coded against their first level, and dates count in days.",
)
PANEL_PREDICTORS = PREDICTORS.but(takes=("absorbed", "offsets"))
FORMULA = FormulaText("formula", None, doc="The [terms](../modelling.md#formulas). The STRUCT may then be a whole row.")
NAMED_FORMULA = FORMULA.but(by_name=True)
NEW_PREDICTORS = Columns(
    "predictors",
    labels="text",
    spare_allowed=True,
    takes_dates=True,
    doc="A STRUCT with the model's columns, or a whole row.",
)
