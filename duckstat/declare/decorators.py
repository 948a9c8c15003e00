"""The decorators that turn a Python function into a SQL function."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from duckstat.accumulators.base import Accumulator, States
from duckstat.declare.shapes import Shape, fixed_type, resolve
from duckstat.engine.api.sqltypes import DOUBLE, SqlType
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.derived import Derived, derived
from duckstat.engine.calls.function import Aggregate, Parameter, Scalar, registered
from duckstat.engine.calls.scalars import return_last_column
from duckstat.engine.fits.argument import FitArgument
from duckstat.runtime.jit import Kernel

F = TypeVar("F", bound=Callable[..., Any])
Returns = Shape | Callable[..., Shape]
State = Accumulator | tuple[Accumulator, ...]


def documentation(text: str) -> dict[str, str]:
    """Split a docstring into its description and the example that follows "Example:"."""
    description, _, example = inspect.cleandoc(text).partition("\nExample:\n")
    return {"description": description.strip(), "example": textwrap.dedent(example).strip()}


def identity(function: Callable[..., Any], module: str = "") -> dict[str, Any]:
    return {"name": function.__name__, "module": module or function.__module__, **documentation(function.__doc__ or "")}


def _options_for(function: Callable[..., Any], skip: int, call: Call) -> dict[str, Any]:
    known = call.values | {"call": call}
    return {name: known[name] for name in list(inspect.signature(function).parameters)[skip:]}


def _for_call(given: Any, call: Call) -> Any:
    return given(**_options_for(given, 0, call)) if callable(given) else given


@dataclass(frozen=True)
class Statistic:
    """What `@aggregate` was given."""

    finish: Callable[..., Any]
    parameters: tuple[Parameter, ...]
    state: State | Callable[..., State]
    returns: Returns
    check: Callable[..., Any] | None

    def prepare(self, call: Call, guard: tuple[Accumulator, Callable[[Any], None]] | None = None) -> None:
        """A `guard` is one more accumulator, and a function that raises if what that reads as is wrong."""
        _for_call(self.check, call)
        chosen = _for_call(self.state, call)
        accumulators = chosen if isinstance(chosen, tuple) else (chosen,)
        options = _options_for(self.finish, sum(each.is_read for each in accumulators), call)
        states = States(call, (*accumulators, guard[0]) if guard else accumulators)
        call.result_type = resolve(_for_call(self.returns, call), call)

        def run(addresses: np.ndarray) -> Any:
            read = states.read(addresses)
            if guard:
                guard[1](read.pop())
            return self.finish(*read, **options)

        call.run = run


statistics: dict[str, Statistic] = {}  # by name


def aggregate(
    *parameters: Parameter,
    state: State | Callable[..., State],
    returns: Returns,
    check: Callable[..., Any] | None = None,
) -> Callable[[F], F]:
    """Declare an aggregate with the decorated function's name and docstring.

    The function gets what each accumulator in `state` reads as, for a batch of groups, and then whichever
    options it names. It returns a result for each group, in any form that `engine.results.as_arrow` takes.
    `check` raises `WrongCall` for options that clash. It names options likewise, as do `state` and `returns`
    if they are functions.
    """

    def declare(finish: F) -> F:
        statistic = statistics[finish.__name__] = Statistic(finish, parameters, state, returns, check)
        registered.append(
            Aggregate(
                **identity(finish), parameters=parameters, result_type=fixed_type(returns), prepare=statistic.prepare
            )
        )
        return finish

    return declare


def _declare_scalar(
    function: F, parameters: tuple[Parameter, ...], returns: Returns, prepare: Callable[[Call], None], module: str = ""
) -> F:
    def prepare_with_type(call: Call) -> None:
        call.result_type = resolve(_for_call(returns, call), call)
        prepare(call)

    about = identity(function, module)
    registered.append(
        Scalar(**about, parameters=parameters, result_type=fixed_type(returns), prepare=prepare_with_type)
    )
    return function


def rowwise(
    *parameters: Parameter,
    returns: SqlType = DOUBLE,
    check: Derived | None = None,
    module: str = "",
    is_slow: bool = False,
) -> Callable[[F], F]:
    """Declare a scalar that is compiled from a function of one row's floats, and returns DOUBLE or BOOLEAN.

    The function gets a float for each column of the parameters. NaN is NULL, going in and coming out.
    `check` is a formula whose domain relates several parameters. If a row may take a millisecond, say `is_slow`, so
    that a batch can be interrupted.
    """

    def declare(function: F) -> F:
        result = replace(derived(function)(*parameters), is_slow=is_slow)

        def prepare(call: Call) -> None:
            for each in filter(None, (check, result)):
                each.columns(call)
            return_last_column(call)

        return _declare_scalar(function, parameters, returns, prepare, module)

    return declare


def scalar(*parameters: Parameter, returns: Returns) -> Callable[[F], F]:
    """Declare a scalar that works on a batch of rows.

    The function gets a matrix with a row for each column of the parameters, in which NaN is NULL, and then whichever
    options it names.
    """

    def declare(function: F) -> F:
        def prepare(call: Call) -> None:
            call.run = partial(function, **_options_for(function, 1, call))

        return _declare_scalar(function, parameters, returns, prepare)

    return declare


def applies_fit(
    *parameters: Parameter,
    returns: Returns,
    kernel: Kernel | None = None,
    then: Callable[..., Any] | None = None,
    when: bool | Callable[..., Any] = True,
) -> Callable[[F], F]:
    """Declare a scalar that has a `Fit` among its parameters.

    The function gets each distinct stored fit once, and whichever options it names. It lays the fit out for `kernel`,
    from `accumulators.scoring`, which gives each row a number. That is the result, as a DOUBLE or an INTEGER, unless
    there is a function `then`, and `when` says so for the call. It gets the matrix of columns with those numbers last,
    the `Fits`, and whichever options it names.
    """

    def declare(function: F) -> F:
        def prepare(call: Call) -> None:
            fit = next(value for value in call.values.values() if isinstance(value, FitArgument))
            fit.apply_with(call, partial(function, **_options_for(function, 1, call)), kernel)
            if then and _for_call(when, call):
                call.run = partial(then, **_options_for(then, 2, call))
            else:
                return_last_column(call)

        return _declare_scalar(function, parameters, returns, prepare)

    return declare
