"""Predictors with which a prediction may only rise, or only fall."""

from dataclasses import dataclass
from typing import Any

from duckstat.declare import WrongCall, spell
from duckstat.declare.extending import Id, SqlType
from duckstat.declare.options import Option
from duckstat.modelling import Terms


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
    "classifier, that is the chance of true, or of the class that sorts last.",
)


def directions_of_terms(monotone: dict[str, int] | None, predictors: Terms) -> dict[str, int]:
    """By the name of each term that has a direction. A formula's functions of a column all rise with it, but `poly`."""
    formula = predictors.formula
    directions: dict[str, int] = {}
    for name, direction in (monotone or {}).items():
        own = {
            place: variable
            for place, variable in enumerate(formula.variables)
            if name.lower() in (variable.column.lower(), variable.field.lower())
        }
        if not own:
            fields = list(dict.fromkeys(variable.field for variable in formula.variables))
            raise WrongCall(f"monotone names {name}, which is not among the predictors {spell(fields)}.")
        if not direction:
            continue
        if own.keys() & set(predictors.layout.factors):
            raise WrongCall(
                f"monotone names {name}, which has levels, but must be a number or a date. For the grades of an ENUM, "
                "pass enum_code() of it."
            )
        is_in_product = any(len(term) > 1 and own.keys() & set(term) for term in formula.terms)
        if is_in_product or any(variable.function == "poly" for variable in own.values()):
            raise WrongCall(
                f"monotone names {name}, which is in a product or in poly(). Let it stand alone in the formula: trees "
                "find curves and interactions by themselves."
            )
        directions |= {variable.name: direction for variable in own.values()}
    return directions
