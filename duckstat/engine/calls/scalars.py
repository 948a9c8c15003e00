"""The callbacks that all scalar functions share.

A scalar whose result is a formula of its columns, or a number from a fit, runs without Python once its fits are
prepared. Any other hands Python each batch.
"""

from typing import Any

import numpy as np

from duckstat.engine.api import capi
from duckstat.engine.api.capi import Handle
from duckstat.engine.api.native import (
    BYTE,
    FLOAT64,
    WORD,
    Address,
    array_at,
    at,
    atomic_swap,
    copy_bytes,
    getter,
    invoke,
    record,
    stack,
)
from duckstat.engine.api.vectors import is_constant, load_view
from duckstat.engine.calls import gate
from duckstat.engine.calls.call import Call, make_type
from duckstat.engine.calls.columns import NO_MEMORY, READ, may_go_on, read_columns, report
from duckstat.engine.calls.function import start_call
from duckstat.engine.calls.gate import ADD_FITS, BIND_SCALAR, EXECUTE, OUT_OF_MEMORY, RESOLVE_SCALAR, enter_python
from duckstat.engine.calls.writing import data_of, mark_missing
from duckstat.engine.fits.argument import Fits
from duckstat.engine.fits.bank import BANK
from duckstat.engine.memory.heap import CALL, free, malloc
from duckstat.runtime.jit import Kernel, inlined

_call, _count, _result = (getter(f"scalar_function_exec_get_{what}") for what in ("bind_data", "row_count", "result"))
_BATCH = record("call count result values bank starts vector")
_BANK_SIZE = BANK.itemsize
_INTEGER = np.dtype(np.int32)


@inlined
def _write_numbers(result: Handle, width: int, values: Address, count: int) -> None:
    """As DOUBLE, INTEGER or BOOLEAN, which their widths tell apart."""
    data = data_of(result)
    if width == 8:
        copy_bytes(data, values, 8 * count)
    for row in range(count if width == 4 else 0):
        at(data, _INTEGER)[row] = at(values, FLOAT64)[row] if at(values, FLOAT64)[row] >= 0 else 0
    for row in range(count if width == 1 else 0):
        at(data, BYTE)[row] = at(values, FLOAT64)[row] > 0
    mark_missing(result, 0, values, count)


@inlined
def _take_bank(owner: Any) -> Address:
    number = 0
    while atomic_swap(owner.banks + number * _BANK_SIZE, 1):
        number = (number + 1) % owner.bank_count
    return owner.banks + number * _BANK_SIZE


@inlined
def _apply_fits(address: Address, info: Handle, columns: Address, out: Address, error: Address) -> bool:
    """Find each row's prepared fit, asking Python for the new ones, and run the call's kernel if it has one."""
    batch, view = at(address, _BATCH), stack()
    owner = at(batch.call, CALL)
    invoke(owner.get_argument, (info, owner.fit_argument, view, 0))
    batch.vector = at(view, WORD)[0]
    distinct = 1 if load_view(batch.vector, view) and is_constant(view, batch.count) else batch.count
    while True:
        absent = invoke(owner.find_fits, (batch.bank, owner.fit_node, batch.vector, distinct, batch.starts))
        if absent <= 0:
            break
        if not enter_python(ADD_FITS, address, distinct, absent, error):
            return False
    for row in range(distinct, batch.count):
        at(batch.starts, WORD)[row] = at(batch.starts, WORD)[0]
    arguments = at(batch.bank, BANK).data, batch.starts, columns, batch.count, out
    if absent < 0 or (owner.apply_fits and not invoke(owner.apply_fits, arguments)):
        return enter_python(OUT_OF_MEMORY, batch.call, 0, 0, error)
    return True


@Kernel
def exec(info: Handle, context: Handle, error: Address) -> None:
    address = stack()
    batch = at(address, _BATCH)
    call, count = batch.call, batch.count = _call(info), _count(info)
    if not may_go_on(call, error):
        return
    owner = at(call, CALL)
    width = owner.column_count + (owner.apply_fits != 0)  # what the fits give is one more column
    columns = malloc(8 * (width * (count + 1) + 3 * count) + 8)
    values = batch.values = columns + 8 * width
    batch.result, batch.starts = _result(info), values + 8 * width * count
    problem, value = read_columns(call, info, count, values, columns, 0, error) if columns else (NO_MEMORY, 0.0)
    is_ready = problem == READ and count > 0
    batch.bank = _take_bank(owner) if is_ready and owner.banks else 0
    if problem != READ:
        report(problem, value, call, error)
    if batch.bank:
        if owner.apply_fits:
            at(columns, WORD)[width - 1] = batch.starts - 8 * count
        is_ready = _apply_fits(address, info, columns, batch.starts - 8 * count, error)
    if is_ready and owner.result_width:
        _write_numbers(batch.result, owner.result_width, at(columns, WORD)[width - 1], count)
    elif is_ready:
        for index in range(width):  # into one matrix
            if at(columns, WORD)[index] != values + 8 * count * index:
                copy_bytes(values + 8 * count * index, at(columns, WORD)[index], 8 * count)
        enter_python(EXECUTE, address, width, 0, error)
    if batch.bank:
        atomic_swap(batch.bank, 0)
    free(columns)


@Kernel
def resolve_types(info: Handle, result: Handle, context: Handle, error: Address) -> None:
    enter_python(RESOLVE_SCALAR, info, result, context, error)


@Kernel
def bind(info: Handle, result: Handle, context: Handle, error: Address) -> None:
    enter_python(BIND_SCALAR, info, result, context, error)


CALLBACKS = (bind, exec)


def return_last_column(call: Call) -> None:
    """Make the call's last column its result, which must be FLOAT64, BOOLEAN or an INTEGER that is not negative."""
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


@gate.handles(ADD_FITS)
def _add_fits(batch: Address, distinct: int, absent: int) -> None:
    address, _, _, _, bank, starts, vector = array_at(batch, 7, WORD).tolist()
    call, (_, rows, hashes) = Call.live[address], array_at(starts, 3 * distinct, WORD).reshape(3, -1)[:, :absent]
    with call.running(), call.memory.needed.counting():
        call.fit.add_fits(call.fit.bank_at(bank), vector, rows, hashes)


@gate.handles(EXECUTE)
def _execute(batch: Address, width: int, _: int) -> None:
    address, count, result, values, bank, starts = array_at(batch, 6, WORD).tolist()
    call, columns = Call.live[address], array_at(values, width * count, FLOAT64).reshape(width, count)

    def compute(rows: slice) -> Any:
        if not bank:
            return call.run(columns[:, rows])
        return call.run(columns[:, rows], Fits(call.fit.bank_at(bank).data, array_at(starts, count, WORD)[rows]))

    with call.running():
        call.write_results(result, 0, count, compute)
