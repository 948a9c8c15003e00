"""What the engine needs to know of a function to register and bind it."""

from collections.abc import Callable
from dataclasses import dataclass

from duckstat.engine import capi
from duckstat.engine.call import Call
from duckstat.engine.capi import Handle
from duckstat.engine.memory import DATABASES, Memory
from duckstat.engine.options import Option
from duckstat.engine.parameters import Parameter
from duckstat.engine.sqltypes import SqlType


@dataclass(frozen=True, kw_only=True)
class Function:
    name: str
    parameters: tuple[Parameter, ...]
    description: str
    example: str
    topic: str

    @property
    def is_public(self) -> bool:
        return not self.name.startswith("duckstat_")

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"


@dataclass(frozen=True, kw_only=True)
class Macro(Function):
    body: str
    returns_table: bool


@dataclass(frozen=True, kw_only=True)
class BoundInPython(Function):
    result_type: SqlType | None  # None where it depends on the arguments
    prepare: Callable[[Call], None]  # sets the call's `result_type` and `run`

    def bind(self, call: Call) -> None:
        pairs = list(zip(self.parameters, call.arguments, strict=False))
        call.argument_types = {parameter.name: argument.type for parameter, argument in pairs}
        for parameter, argument in sorted(pairs, key=lambda pair: not isinstance(pair[0], Option)):
            call.values[parameter.name] = parameter.bind(call, argument)  # options first: columns need them
        self.prepare(call)


@dataclass(frozen=True, kw_only=True)
class Aggregate(BoundInPython):
    ordered: bool = False  # whether the order of the rows matters


@dataclass(frozen=True, kw_only=True)
class Scalar(BoundInPython):
    volatile: bool = False  # whether the same arguments may give another result


registered: list[Function] = []


def user_data(function_number: int, database_number: int) -> int:
    """What DuckDB keeps for a function in place of a pointer. It is never 0."""
    return (function_number + 1) * DATABASES + database_number % DATABASES


def start_call(info: Handle, context: Handle) -> tuple[BoundInPython, Call]:
    number, database = divmod(capi.get("function_bind_get_user_data", info), DATABASES)
    function = registered[number - 1]
    assert isinstance(function, BoundInPython)
    return function, Call(function.name, info, context, Memory(database))
