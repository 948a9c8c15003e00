"""Predictors with which a prediction may only rise, or only fall."""

from dataclasses import dataclass
from typing import Any

from duckstat.declare import Column, WrongCall, spell
from duckstat.declare.extending import Id, SqlType
from duckstat.declare.fields import array_of
from duckstat.declare.options import Option
from duckstat.functions.learning.training import Training
from duckstat.modelling import CannotFit, Terms


@dataclass(frozen=True)
class _Directions(Option):
    is_always_constant = True

    @property
    def allowed(self) -> str:
        return "a STRUCT of 1, -1 or 0 for some predictors, as in {income: -1}"

    def convert(self, value: Any, type: SqlType) -> Any:
        if type.id != Id.STRUCT or any(isinstance(each, bool) or each not in (1, -1, 0) for each in value.values()):
            return None
        return {name: int(direction) for name, direction in value.items()}


MONOTONE = _Directions(
    "monotone",
    None,
    by_name=True,
    sample="",
    doc="Predictors with which the prediction may only rise (1) or only fall (-1), as in `{income: -1}`. In a "
    "classifier, that is the chance of true, or of the class that sorts last, whatever its letter case.",
)


def directions_of_terms(monotone: dict[str, int] | None, predictors: Terms) -> dict[str, int]:
    """Each term's direction, by its name. ln, log1p and sqrt keep a column's direction, and poly does not."""
    formula = predictors.formula
    directions: dict[str, int] = {}
    for name, direction in (monotone or {}).items():
        own = {
            place: variable
            for place, variable in enumerate(formula.variables)
            if any(name.lower() in (each.column.lower(), array_of(each.column.lower())) for each in variable.sources)
        }
        if not own:
            fields = list(dict.fromkeys(source.field for source in formula.sources))
            raise WrongCall(f"monotone names {name}, which is not among the predictors {spell(fields)}.")
        if not direction:
            continue
        if own.keys() & set(predictors.layout.factors):
            raise WrongCall(
                f"monotone names {name}, which has levels, but must be a number or a date. Leave out any factor() "
                "around it. For the grades of an ENUM, pass enum_code() of it."
            )
        is_in_product = any(len(term) > 1 and own.keys() & set(term) for term in formula.terms)
        if is_in_product or any(variable.function in ("poly", "I") for variable in own.values()):
            raise WrongCall(
                f"monotone names {name}, which is in a product, in arithmetic or in poly(). Let it stand alone in the "
                "formula: trees find curves and interactions by themselves."
            )
        directions |= {variable.name: direction for variable in own.values()}
    return directions


def _rising_class(labels: list, y: Column) -> int:
    """The place of the class whose chance the directions are for. Text came sorted by its bytes, 'Yes' before 'no'."""
    return 0 if y.type.id == Id.VARCHAR and labels[0].lower() > labels[1].lower() else 1


def directions_of_predictors(rows: Training, y: Column, of_terms: dict[str, int]) -> list[int] | None:
    """As the libraries take them, which is for the second class."""
    if not of_terms:
        return None
    if rows.classes > 2:
        raise CannotFit(
            f"y has {rows.classes} classes, but monotone takes two. Compare y with one of them, as in y = 'late'."
        )
    sign = 1 if rows.labels is None or _rising_class(rows.labels.to_pylist(), y) == 1 else -1
    return [sign * of_terms.get(predictor.name, 0) for predictor in rows.predictors]


def advice_on_directions(rows: Training, y: Column) -> str:
    """For a fit that learned nothing."""
    advice = "But first check the directions in monotone"
    if rows.labels is None:
        return f"{advice}."
    labels = rows.labels.to_pylist()
    return f"{advice}, which are for the chance of {spell(labels[_rising_class(labels, y)])}."
