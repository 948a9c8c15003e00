"""The decorators that turn a Python function into a SQL scalar."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from duckstat.declare.checking import Declaration
from duckstat.declare.declaring import Returns, evaluate, identity, pick
from duckstat.declare.shapes import fixed_type, resolve
from duckstat.engine.api.sqltypes import DOUBLE, SqlType
from duckstat.engine.calls.arrow_values import ArrowArgument
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.derived import Derived, derived
from duckstat.engine.calls.function import Parameter, Scalar
from duckstat.engine.calls.scalars import ScalarRows, run_without_python
from duckstat.engine.catalog import register
from duckstat.engine.fits.argument import FitArgument
from duckstat.engine.fits.whole import WholeFitArgument

F = TypeVar("F", bound=Callable[..., Any])


def _register(
    function: F, parameters: tuple[Parameter, ...], returns: Returns, prepare: Callable[[Call], None], module: str = ""
) -> F:
    def prepare_with_type(call: Call) -> None:
        shape = evaluate(returns, call.values)
        Declaration(function.__name__, parameters).check_shape(shape)
        call.result_type = resolve(shape, call)
        prepare(call)

    about = identity(function, module)
    register(Scalar(**about, parameters=parameters, result_type=fixed_type(returns), prepare=prepare_with_type))
    return function


def rowwise(
    *parameters: Parameter,
    returns: SqlType = DOUBLE,
    check: Derived | None = None,
    module: str = "",
    is_slow: bool = False,
) -> Callable[[F], F]:
    """Declare a scalar that is compiled from a function of one row's floats, and returns DOUBLE or BOOLEAN.

    The function gets a float for each column of the parameters. NaN is NULL, going in and coming out. `check` is a
    derived column whose domain relates several parameters. If a row may take a millisecond, say `is_slow`, so that a
    batch can be interrupted.
    """

    def declare(function: F) -> F:
        declaration = Declaration(function.__name__, parameters)
        declaration.check_scalar(returns, applies_fit=False)
        declaration.check_rowwise(function, returns, check)
        result = replace(derived(function)(*parameters), is_slow=is_slow)

        def prepare(call: Call) -> None:
            if check:
                check.columns(call)
            result.columns(call)
            run_without_python(call)

        return _register(function, parameters, returns, prepare, module)

    return declare


def _for_rows(value: Any, rows: ScalarRows) -> Any:
    if isinstance(value, ArrowArgument):
        return rows.arrow(value)
    return rows.distinct_fits(value) if isinstance(value, WholeFitArgument) else value


def _with_arrow(options: dict[str, Any], rows: ScalarRows) -> dict[str, Any]:
    return {name: _for_rows(value, rows) for name, value in options.items()}


def scalar(*parameters: Parameter, returns: Returns) -> Callable[[F], F]:
    """Declare a scalar that works on a batch of rows.

    The function gets a matrix with a row for each column of the parameters, in which NaN is NULL. Then it gets
    whichever options it names, and an Arrow array for each `Blob` or `ListOf` that it names.
    """

    def declare(function: F) -> F:
        declaration = Declaration(function.__name__, parameters)
        declaration.check_scalar(returns, applies_fit=False)
        declaration.check_asks("the function", function, skip=1)

        def prepare(call: Call) -> None:
            options = pick(function, call.values, skip=1)
            call.run = lambda rows: function(rows.columns(), **_with_arrow(options, rows))

        return _register(function, parameters, returns, prepare)

    return declare


def applies_fit(
    *parameters: Parameter,
    returns: Returns,
    then: Callable[..., Any] | None = None,
    when: bool | Callable[..., bool] = True,
) -> Callable[[F], F]:
    """Declare a scalar that has a `Fit` among its parameters.

    The function gets each distinct fit once, as `Stored`, and whichever parameters it names. It returns a `Scorer`, or
    None if the fit is undefined. The scorer's one output is the result, as a DOUBLE or an INTEGER.

    Any other result is made by the function `then`, from the `Scored` rows and whichever parameters it names. `when`
    says whether a call needs it.
    """

    def declare(function: F) -> F:
        declaration = Declaration(function.__name__, parameters)
        declaration.check_scalar(returns, applies_fit=True)
        declaration.check_asks("the function", function, skip=1)
        declaration.check_asks("when", when)
        if then:
            declaration.check_asks("then", then, skip=1)

        def prepare(call: Call) -> None:
            [fit] = (value for value in call.values.values() if isinstance(value, FitArgument))
            fit.load_with(call, partial(function, **pick(function, call.values, skip=1)))
            if then and evaluate(when, call.values):
                options = pick(then, call.values, skip=1)
                call.run = lambda rows: then(rows.scored(), **_with_arrow(options, rows))
            else:
                run_without_python(call)

        return _register(function, parameters, returns, prepare)

    return declare
