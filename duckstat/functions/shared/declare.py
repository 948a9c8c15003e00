"""The decorators that turn a Python function into a SQL function."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from duckstat.accumulators import Accumulator
from duckstat.accumulators.base import States
from duckstat.engine.call import Call
from duckstat.engine.formula import formula
from duckstat.engine.function import Aggregate, Scalar, registered
from duckstat.engine.parameters import Parameter
from duckstat.engine.scalar import return_last_column
from duckstat.engine.sqltypes import DOUBLE, SqlType
from duckstat.functions.shared.results import Shape, fixed_type, resolve

F = TypeVar("F", bound=Callable[..., Any])
State = Accumulator | tuple[Accumulator, ...]


def documentation(text: str) -> dict[str, str]:
    """Split a docstring into its description and the example that follows "Example:"."""
    description, _, example = inspect.cleandoc(text).partition("\nExample:\n")
    return {"description": description.strip(), "example": textwrap.dedent(example).strip()}


def _identity(function: Callable[..., Any]) -> dict[str, Any]:
    topic = function.__module__.rpartition(".")[2]
    return {"name": function.__name__, "topic": topic, **documentation(function.__doc__ or "")}


def _options_for(function: Callable[..., Any], skip: int, call: Call) -> dict[str, Any]:
    return {name: call.values[name] for name in list(inspect.signature(function).parameters)[skip:]}


def aggregate(
    *parameters: Parameter,
    state: State | Callable[..., State],
    returns: Shape,
    check: Callable[..., None] | None = None,
) -> Callable[[F], F]:
    """Declare an aggregate with the decorated function's name and docstring.

    The function gets what each accumulator in `state` reads as, for a batch of groups, and then whichever
    options it names. It returns a result for each group, in any form that `engine.vectors.write` takes.
    `check` raises `WrongCall` for options that clash. It, and `state` if a function, name options likewise.
    """

    def declare(finish: F) -> F:
        def prepare(call: Call) -> None:
            if check:
                check(**_options_for(check, 0, call))
            chosen = state(**_options_for(state, 0, call)) if callable(state) else state
            states = States(call, chosen if isinstance(chosen, tuple) else (chosen,))
            options = _options_for(finish, len(states.parts), call)
            call.result_type = resolve(returns, call)
            call.run = lambda addresses: finish(*states.read(addresses), **options)

        registered.append(
            Aggregate(
                **_identity(finish), parameters=parameters, result_type=fixed_type(returns), prepare=prepare
            )
        )
        return finish

    return declare


def rowwise(*parameters: Parameter, returns: SqlType = DOUBLE) -> Callable[[F], F]:
    """Declare a scalar that is compiled from a function of one row's floats, and returns DOUBLE or BOOLEAN.

    The function gets a float for each column of the parameters. NaN is NULL, going in and coming out.
    """

    def declare(function: F) -> F:
        result = formula(function)(*parameters)

        def prepare(call: Call) -> None:
            call.result_type = returns
            result.columns(call)
            return_last_column(call)

        registered.append(
            Scalar(**_identity(function), parameters=parameters, result_type=returns, prepare=prepare)
        )
        return function

    return declare
