"""Fits so small that a compiled scalar reads their fields as columns."""

from dataclasses import dataclass

from duckstat.engine.call import Argument, Call
from duckstat.engine.columns import ANY_NUMBER, Column, Domain
from duckstat.engine.formula import as_loop
from duckstat.engine.messages import WrongCall
from duckstat.engine.parameters import Parameter
from duckstat.engine.sqltypes import Id

_NOT_NEGATIVE = Domain("0 or more", 0)


@as_loop
def _second_less_first(first: float, second: float) -> float:
    return second - first


@dataclass(frozen=True, kw_only=True)
class NumberFields(Parameter):
    """A STRUCT, such as a stored fit, whose numeric `fields` are found by name."""

    fields: tuple[str, ...]
    made_by: str
    spread: str = ""  # the field that cannot be negative
    ordered: bool = False  # whether there are two fields, and the first cannot be above the second

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.id == Id.SQLNULL:
            return [call.add_column(name, argument) for name in self.fields]
        numbers = {
            name.lower(): index
            for index, (name, type) in enumerate(argument.type.children)
            if type.is_number and type.id != Id.BOOLEAN
        }
        if argument.type.id != Id.STRUCT or not numbers.keys() >= set(self.fields):
            raise WrongCall(
                f"{self.name} is {argument.type}, but must be a STRUCT with the numbers "
                f"{' and '.join(self.fields)}, as {self.made_by} returns."
            )
        columns = [
            call.add_column(
                f"{self.name}.{name}",
                argument,
                field=numbers[name],
                domain=_NOT_NEGATIVE if name == self.spread else ANY_NUMBER,
            )
            for name in self.fields
        ]
        if self.ordered:
            call.add_formula(_second_less_first, columns, _NOT_NEGATIVE, f"{columns[1].name} - {columns[0].name}")
        return columns
