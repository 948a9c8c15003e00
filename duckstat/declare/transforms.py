"""Declares transforms. Each is a macro, `NAME_apply(x, NAME_fit(x))`, and DuckDB pushes `OVER` into its one aggregate.

That aggregate, the window fit, is a copy of `NAME_fit` which guards against three things that DuckDB does:

- It accepts the macro without `OVER` if x is in GROUP BY, and then fits each row alone. The window fit is marked
  EXPORT_STATE, which DuckDB drops in a window and refuses elsewhere. The refusal quotes the function's name, so that
  name is the advice.
- It turns a plain PARTITION BY into a join that runs the input twice, and sums may round differently the second
  time. A volatile argument, the row's number, prevents that.
- It evaluates x once for the fit and again for the row, which matters if x is volatile, as `random()` is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from duckstat.accumulators.higher_moments import HigherMoments, HigherSummary
from duckstat.declare.aggregates import Guard, Statistic, statistics
from duckstat.declare.declaring import identity
from duckstat.declare.parameters import Number
from duckstat.engine.api.sqltypes import DOUBLE, quote_name
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.function import Aggregate, Macro, Parameter, Scalar
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.calls.results import as_arrow
from duckstat.engine.calls.row_numbers import number_rows
from duckstat.engine.catalog import register, registered
from duckstat.engine.fits.handles import HANDLE, handles_for

F = TypeVar("F", bound=Callable[..., Any])

ROW_NUMBER = Number("row_number", None, by_name=True)
# An `apply` with this last parameter is told for each row whether x came out differently when evaluated again.
REDRAWN = Number("redrawn")


class Needs(Enum):
    """What a transform needs of the rows that its fit is given."""

    NEARLY_THE_SAME = "a difference in the last digit of x changes only the last digit of the result"
    THE_SAME = "x is compared with bounds or edges"
    WHOLE_PARTITION = "x is looked up, and results from different frames cannot be compared"


@dataclass(frozen=True, kw_only=True)
class Transform(Macro):
    fit: str


def _refuse_overlaps(name: str) -> Callable[[HigherSummary], None]:
    """Frames that overlap, as growing and moving ones do, include two that differ but share a first or last row."""
    frame_of_row: dict[float, tuple] = {}

    def check(rows: HigherSummary) -> None:
        for frame in np.column_stack([rows.min, rows.max, rows.n])[rows.n > 0].tolist():
            if any(frame_of_row.setdefault(row, frame) != frame for row in frame[:2]):
                raise WrongCall(
                    "its window has ORDER BY or a frame, so that each row would see only some of the others. "
                    f"Drop ORDER BY and the frame, as in {name}(...) OVER () or OVER (PARTITION BY ...)."
                )

    return check


def _declare_window_fit(name: str, module: str, fit: Statistic, needs: Needs, large: bool) -> Aggregate:
    def prepare(call: Call) -> None:
        if needs == Needs.WHOLE_PARTITION:
            fit.prepare(call, Guard(HigherMoments(ROW_NUMBER), _refuse_overlaps(name)))
        else:
            fit.prepare(call)
        if large:
            run = call.run
            type = call.result_type
            call.result_type = HANDLE
            call.run = lambda states: handles_for(call, as_arrow(type, run(states), len(states)))

    window_fit = Aggregate(
        name=f"duckstat_{name}: add OVER () after {name}(...)",
        parameters=(*fit.parameters, ROW_NUMBER),
        description=f"The fit inside {name}.",
        example="",
        module=module,
        result_type=None,
        prepare=prepare,
    )
    register(window_fit)
    return window_fit


def _fit_in_window(window_fit: Aggregate, x: str, row_number: str) -> str:
    """The call of a window fit in its macro, which passes on all its options."""
    options = [quote_name(each.name) for each in window_fit.parameters[1:-1]]
    arguments = [x, *(f"{name} := {name}" for name in options), f"{quote_name(ROW_NUMBER.name)} := {row_number}"]
    return f"{quote_name(window_fit.name)}({', '.join(arguments)}) EXPORT_STATE"


def transform(
    fit: Callable[..., Any], apply: str, needs: Needs = Needs.NEARLY_THE_SAME, large: bool = False
) -> Callable[[F], F]:
    """Declare a transform with the decorated function's name and docstring, and the parameters of the aggregate `fit`.

    `apply` names a scalar or a macro of x and the fit. A fit that may be `large` reaches it as a handle.
    """

    def declare(function: F) -> F:
        statistic = statistics[fit.__name__]
        window_fit = _declare_window_fit(function.__name__, function.__module__, statistic, needs, large)
        x = quote_name(statistic.parameters[0].name)
        row_number = {
            Needs.NEARLY_THE_SAME: "NULL",
            Needs.THE_SAME: "duckstat_row_number() < 0",  # the same in every row, so that DISTINCT still works
            Needs.WHOLE_PARTITION: "duckstat_row_number()",
        }[needs]
        arguments = [x, _fit_in_window(window_fit, x, row_number)]
        if apply in registered and REDRAWN in registered[apply].parameters:
            arguments.append(f"{x} IS DISTINCT FROM {x}")
        body = f"{apply}({', '.join(arguments)})"
        register(
            Transform(
                **identity(function), parameters=statistic.parameters, body=body, returns_table=False, fit=fit.__name__
            )
        )
        return function

    return declare


def transform_by_key(fit: Callable[..., Any], apply: str, key: Parameter) -> Callable[[F], F]:
    """Declare a transform whose result is looked up by a `key` that tells a partition's rows apart.

    That key, as text, is the first argument of both `fit` and `apply`. The transform has the fit's other parameters.
    """

    def declare(function: F) -> F:
        statistic = statistics[fit.__name__]
        parameters = statistic.parameters[1:]
        window_fit = _declare_window_fit(
            function.__name__, function.__module__, statistic, Needs.WHOLE_PARTITION, large=True
        )
        text = f"{quote_name(key.name)}::VARCHAR"
        body = f"{apply}({text}, {_fit_in_window(window_fit, text, 'duckstat_row_number()')})"
        register(Macro(**identity(function), parameters=parameters, body=body, returns_table=False))
        return function

    return declare


register(
    Scalar(
        name="duckstat_row_number",
        parameters=(),
        description="A number that no other row in this process gets.",
        example="",
        module=__name__,
        result_type=DOUBLE,
        prepare=number_rows,
        volatile=True,
    )
)
