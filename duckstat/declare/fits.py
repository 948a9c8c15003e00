"""The kinds of argument that take a stored fit."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar

from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.derived import as_loop
from duckstat.engine.calls.domains import ANY_NUMBER, Domain
from duckstat.engine.calls.function import Parameter
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.fits.argument import FitArgument
from duckstat.engine.fits.handles import HANDLE
from duckstat.engine.fits.whole import WholeFitArgument

_NOT_NEGATIVE = Domain("0 or more", 0)


@as_loop
def _second_less_first(first: float, second: float) -> float:
    return second - first


@dataclass(frozen=True, kw_only=True)
class NumberFields(Parameter):
    """A fit so small that a compiled scalar reads its numeric `fields` as columns."""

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
            call.add_derived(_second_less_first, columns, _NOT_NEGATIVE, f"{columns[1].name} - {columns[0].name}")
        return columns


@dataclass(frozen=True, kw_only=True)
class Fit(Parameter):
    """A STRUCT as the aggregate `made_by` returns it. It must have the `fields`, and may have the `optional` ones."""

    made_by: str
    fields: tuple[str, ...]
    optional: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()  # fields that make no difference to the result
    takes_handle: bool = False
    is_summed: ClassVar[bool] = False  # whether it is for an aggregate

    def refusal(self, given: object) -> WrongCall:
        return WrongCall(f"{self.name} is {given}, but must be a STRUCT such as {self.made_by} returns.")

    def check_type(self, type: SqlType, read: Collection[str]) -> None:
        if type.id == Id.SQLNULL or (type == HANDLE and self.takes_handle):
            return
        if type.id != Id.STRUCT:
            raise self.refusal(type)
        for name in self.fields:
            if name not in dict(type.children):
                raise self.refusal(f"a STRUCT without the field {name}")
        for name, field in type.children:
            if name in read and not field.is_readable:
                raise self.refusal(f"a STRUCT whose field {name} is {field}")

    def bind(self, call: Call, argument: Argument) -> Any:
        read = self.fields + self.optional
        self.check_type(argument.type, read)
        return FitArgument(self.name, argument, read, self.unread)


@dataclass(frozen=True, kw_only=True)
class WholeFit(Fit):
    """A `@scalar` that names it gets the batch's `DistinctFits`."""

    def unread_in(self, type: SqlType) -> Collection[str]:
        return self.unread

    def bind(self, call: Call, argument: Argument) -> Any:
        self.check_type(argument.type, self.fields)
        if not argument.type.is_readable:
            raise self.refusal(argument.type)
        return WholeFitArgument(self.name, argument, self.unread_in(argument.type))
