"""The callbacks that all scalar functions share.

A scalar whose result is a formula of its columns runs without Python. Any other hands Python each batch.
"""

import numpy as np

from duckstat.engine import capi, gate, vectors
from duckstat.engine.call import Call, make_type
from duckstat.engine.capi import Handle
from duckstat.engine.columns import NO_MEMORY, READ, read_columns, report
from duckstat.engine.function import start_call
from duckstat.engine.gate import BIND_SCALAR, EXECUTE, RESOLVE_SCALAR, enter_python
from duckstat.engine.heap import CALL, free, malloc
from duckstat.engine.jit import Kernel, inner
from duckstat.engine.native import (
    BYTE,
    DOUBLE,
    WORD,
    Address,
    array_at,
    at,
    copy_bytes,
    getter,
    record,
    stack,
)
from duckstat.engine.vectors import data_of, mark_missing

_call, _count, _result = (getter(f"scalar_function_exec_get_{what}") for what in ("bind_data", "row_count", "result"))
_BATCH = record("call count result values info")


@inner
def _write_formula(result: Handle, width: int, values: Address, count: int) -> None:
    """A DOUBLE or, one byte wide, a BOOLEAN."""
    data = data_of(result)
    if width == 8:
        copy_bytes(data, values, 8 * count)
    else:
        for row in range(count):
            at(data, BYTE)[row] = at(values, DOUBLE)[row] > 0
    mark_missing(result, 0, values, count)


@Kernel
def exec(info: Handle, context: Handle, error: Address) -> None:
    call, count = _call(info), _count(info)
    owner = at(call, CALL)
    width = owner.column_count
    columns = malloc(8 * width * (count + 1) + 8)
    values = columns + 8 * width
    problem, value = read_columns(call, info, count, values, columns, 0) if columns else (NO_MEMORY, 0.0)
    if problem != READ:
        report(problem, value, call, error)
    elif owner.result_width:
        _write_formula(_result(info), owner.result_width, at(columns, WORD)[width - 1], count)
    elif count:
        for index in range(width):  # into one matrix
            if at(columns, WORD)[index] != values + 8 * count * index:
                copy_bytes(values + 8 * count * index, at(columns, WORD)[index], 8 * count)
        address = stack()
        batch = at(address, _BATCH)
        batch.call, batch.count, batch.result, batch.values = call, count, _result(info), values
        batch.info = info
        enter_python(EXECUTE, address, 0, 0, error)
    free(columns)


@Kernel
def resolve_types(info: Handle, result: Handle, context: Handle, error: Address) -> None:
    enter_python(RESOLVE_SCALAR, info, result, context, error)


@Kernel
def bind(info: Handle, result: Handle, context: Handle, error: Address) -> None:
    enter_python(BIND_SCALAR, info, result, context, error)


CALLBACKS = (bind, exec)


def return_last_column(call: Call) -> None:
    """Make the call's last column its result, which must be DOUBLE or BOOLEAN."""
    call.record["result_width"] = call.result_type.layout.itemsize


@gate.handles(RESOLVE_SCALAR)
def _resolve_types(info: Handle, result: Handle, context: Handle) -> None:
    function, call = start_call(info, context)
    with call.binding():
        function.bind(call)
        with make_type(call.factory, call.result_type) as handle:
            capi.call("scalar_function_resolve_types_set_return_type", result, handle)


@gate.handles(BIND_SCALAR)
def _bind(info: Handle, result: Handle, context: Handle) -> None:
    function, call = start_call(info, context)
    with call.binding():
        function.bind(call)
        call.hand_over("scalar_function_bind_set_bind_data", result, "scalar_function_exec_get_arg")


@gate.handles(EXECUTE)
def _execute(batch: Address, _: int, __: int) -> None:
    address, count, result, values, info = array_at(batch, 5, WORD).tolist()
    call = Call.live[address]
    try:
        with np.errstate(all="ignore"):
            columns = array_at(values, len(call.columns) * count, DOUBLE).reshape(-1, count)
            vectors.write(result, call.result_type, call.run(columns, info), 0, count)
    except Exception as error:
        raise call.failure(error) from None
