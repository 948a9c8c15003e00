"""The callbacks that all scalar functions share.

A scalar whose result is a derived column, or the one output of a fit, runs without Python once its fits are loaded.
Any other hands Python each batch.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.engine.api import capi, vectors
from duckstat.engine.api.capi import Handle
from duckstat.engine.api.native import (
    BYTE,
    FLOAT64,
    WORD,
    Address,
    array_at,
    at,
    copy_bytes,
    fields_at,
    getter,
    invoke,
    record,
    stack,
)
from duckstat.engine.api.vectors import is_constant, load_view
from duckstat.engine.calls import binding, gate
from duckstat.engine.calls.arrow_values import ArrowArgument
from duckstat.engine.calls.call import Call, make_type
from duckstat.engine.calls.columns import READ, may_go_on, read_columns, report
from duckstat.engine.calls.gate import ADD_FITS, BIND_SCALAR, EXECUTE, OUT_OF_MEMORY, RESOLVE_SCALAR, enter_python
from duckstat.engine.calls.starting import start_call
from duckstat.engine.calls.writing import data_of, mark_missing
from duckstat.engine.fits.argument import Scored
from duckstat.engine.fits.fit_cache import ABSENT, CACHE
from duckstat.engine.fits.whole import DistinctFits, WholeFitArgument
from duckstat.engine.memory.heap import CALL, free, malloc, try_lock, unlock
from duckstat.runtime.jit import Kernel, inlined

_call, _count, _result = (getter(f"scalar_function_exec_get_{what}") for what in ("bind_data", "row_count", "result"))
_BATCH = record(
    "call info size result "
    "columns values "  # the address of each column, and room for their values
    "fit_cache fit_vector fit_count fingerprints scorer_ids "  # `fit_count` is 1 if all rows have the first one's fit
    "outputs"
)
_CACHE_SIZE = CACHE.itemsize
_INTEGER = np.dtype(np.int32)


@inlined
def _write_numbers(result: Handle, item_size: int, address: Address, count: int) -> None:
    """As DOUBLE, INTEGER or BOOLEAN, which their sizes tell apart."""
    data = data_of(result)
    values = at(address, FLOAT64)
    if item_size == 8:
        copy_bytes(data, address, 8 * count)
    elif item_size == 4:
        for row in range(count):
            at(data, _INTEGER)[row] = 0 if np.isnan(values[row]) else values[row]
    else:
        for row in range(count):
            at(data, BYTE)[row] = values[row] > 0
    mark_missing(result, 0, address, count)


@inlined
def _lock_a_cache(owner: Any) -> Address:
    number = 0
    while not try_lock(owner.fit_caches + number * _CACHE_SIZE):  # a CACHE starts with its lock
        number = (number + 1) % owner.fit_cache_count
    return owner.fit_caches + number * _CACHE_SIZE


@inlined
def _look_up_fits(batch: Any) -> bool:
    owner = at(batch.call, CALL)
    where = (batch.fit_cache, owner.fit_fingerprints, batch.fit_vector, batch.fit_count)
    return invoke(owner.find_fits, (*where, batch.fingerprints, batch.scorer_ids)) != 0


@inlined
def _any_absent(batch: Any) -> bool:
    for row in range(batch.fit_count):  # noqa: SIM110, as Numba has no any() of a generator
        if at(batch.scorer_ids, WORD)[row] == ABSENT:
            return True
    return False


@inlined
def _find_fits(address: Address, error: Address) -> bool:
    """Write the id of each row's scorer, having asked Python to load the fits that are new."""
    batch = at(address, _BATCH)
    view = stack()
    owner = at(batch.call, CALL)
    ids = at(batch.scorer_ids, WORD)
    invoke(owner.get_argument, (batch.info, owner.fit_argument, view, 0))
    batch.fit_vector = at(view, WORD)[0]
    batch.fit_count = 1 if load_view(batch.fit_vector, view) and is_constant(view, batch.size) else batch.size
    while True:
        if not _look_up_fits(batch):
            return enter_python(OUT_OF_MEMORY, batch.call, 0, 0, error)
        if not _any_absent(batch):
            break
        if not enter_python(ADD_FITS, address, 0, 0, error):
            return False
    for row in range(batch.fit_count, batch.size):
        ids[row] = ids[0]
    return True


@inlined
def _apply_fits(batch: Any, error: Address) -> bool:
    row = 0
    while row < batch.size:
        arguments = (batch.fit_cache, batch.scorer_ids, batch.columns, row, batch.size, batch.outputs + 8 * row, 0)
        row = invoke(at(batch.call, CALL).apply_fits, arguments)
        if not row:
            return enter_python(OUT_OF_MEMORY, batch.call, 0, 0, error)
        if not may_go_on(batch.call, error):
            return False
    return True


@inlined
def _has_word(words: Address, count: int, word: int) -> bool:
    found = 0
    for row in range(count):
        found += at(words, WORD)[row] == word
    return found > 0


@inlined
def _write_results(address: Address, error: Address) -> None:
    batch = at(address, _BATCH)
    owner = at(batch.call, CALL)
    last_column = at(batch.columns, WORD)[max(owner.column_count - 1, 0)]
    if not owner.skips_python or (owner.python_if_bits and _has_word(last_column, batch.size, owner.python_if_bits)):
        enter_python(EXECUTE, address, 0, 0, error)
    elif not batch.fit_cache:
        _write_numbers(batch.result, owner.result_item_size, last_column, batch.size)
    elif _apply_fits(batch, error):
        _write_numbers(batch.result, owner.result_item_size, batch.outputs, batch.size)


@inlined
def _run_batch(address: Address, error: Address) -> None:
    """The fits come first, since they say which columns are needed."""
    batch = at(address, _BATCH)
    owner = at(batch.call, CALL)
    batch.fit_cache = _lock_a_cache(owner) if owner.fit_caches else 0
    if not batch.fit_cache or _find_fits(address, error):
        problem, value = read_columns(batch.call, batch.info, batch.size, batch.values, batch.columns, 0, error)
        if problem == READ:
            _write_results(address, error)
        else:
            report(problem, value, batch.call, error)
    if batch.fit_cache:
        unlock(batch.fit_cache)


@Kernel
def _start(info: Handle, context: Handle, error: Address) -> None:
    invoke(at(_call(info), CALL).run_batch, (info, error))


@Kernel
def _execute(info: Handle, error: Address) -> None:
    call = _call(info)
    size = _count(info)
    address = stack()
    if not size or not may_go_on(call, error):
        return
    batch = at(address, _BATCH)
    width = max(at(call, CALL).column_count, 1)
    batch.call = call
    batch.info = info
    batch.size = size
    batch.result = _result(info)
    block = malloc(8 * width + 8 * (width + 3) * size)
    if not block:
        enter_python(OUT_OF_MEMORY, call, 0, 0, error)
        return
    batch.columns = block
    batch.values = batch.columns + 8 * width
    batch.fingerprints = batch.values + 8 * width * size
    batch.scorer_ids = batch.fingerprints + 8 * size
    batch.outputs = batch.scorer_ids + 8 * size
    _run_batch(address, error)
    free(block)


@Kernel
def resolve_types(info: Handle, result: Handle, context: Handle, error: Address) -> None:
    enter_python(RESOLVE_SCALAR, info, result, context, error)


@Kernel
def _bind(info: Handle, result: Handle, context: Handle, error: Address) -> None:
    enter_python(BIND_SCALAR, info, result, context, error)


CALLBACKS = {"bind": _bind, "exec": _start}


def run_without_python(call: Call, python_if_bits: int = 0) -> None:
    """Make the output of the call's fit, or else its last column, its result: a DOUBLE, BOOLEAN or INTEGER.

    A batch in which that column has a value with the bits `python_if_bits` still goes to Python.
    """
    call.record["skips_python"] = True
    call.record["python_if_bits"] = python_if_bits
    call.record["result_item_size"] = call.result_type.layout.itemsize


class ScalarRows:
    """Some rows of a batch, as a scalar's `call.run` gets them."""

    def __init__(self, call: Call, batch: dict[str, int], rows: slice) -> None:
        self._call = call
        self._batch = batch
        self._rows = rows

    def columns(self) -> np.ndarray:
        """A row for each of the call's columns."""
        size = self._batch["size"]
        addresses = array_at(self._batch["columns"], len(self._call.columns), WORD)
        return np.array([array_at(address, size, FLOAT64)[self._rows] for address in addresses.tolist()])

    def arrow(self, argument: ArrowArgument) -> pa.Array:
        vector = capi.get("scalar_function_exec_get_arg", self._batch["info"], argument.index)
        return vectors.read(vector, argument.type, np.arange(self._rows.start, self._rows.stop))

    def distinct_fits(self, argument: WholeFitArgument) -> DistinctFits:
        vector = capi.get("scalar_function_exec_get_arg", self._batch["info"], argument.index)
        return argument.read(vector, self._rows)

    def scored(self) -> Scored:
        ids = array_at(self._batch["scorer_ids"], self._batch["size"], WORD)
        return self._call.fit.score(self._batch["fit_cache"], ids, self._batch["columns"], self._rows)


@gate.handles(RESOLVE_SCALAR)
def _resolve_in_python(info: Handle, result: Handle, context: Handle) -> None:
    function, call = start_call(info, context)
    with call.binding():
        binding.bind(function, call)
        with make_type(call.factory, call.result_type) as handle:
            capi.call("scalar_function_resolve_types_set_return_type", result, handle)


@gate.handles(BIND_SCALAR)
def _bind_in_python(info: Handle, result: Handle, context: Handle) -> None:
    function, call = start_call(info, context)
    with call.binding():
        binding.bind(function, call)
        call.record["run_batch"] = _execute.address
        call.hand_over("scalar_function_bind_set_bind_data", result, "scalar_function_exec_get_arg")


@gate.handles(ADD_FITS)
def _add_fits(address: Address, _: int, __: int) -> None:
    batch = fields_at(address, _BATCH)
    call = Call.live[batch["call"]]
    count = batch["fit_count"]
    fingerprints = array_at(batch["fingerprints"], count, WORD)
    ids = array_at(batch["scorer_ids"], count, WORD)
    with call.running(), call.memory.needed.counting():
        call.fit.add_fits(batch["fit_cache"], batch["fit_vector"], fingerprints, ids)


@gate.handles(EXECUTE)
def _execute_in_python(address: Address, _: int, __: int) -> None:
    batch = fields_at(address, _BATCH)
    call = Call.live[batch["call"]]
    with call.running():
        call.write_results(batch["result"], 0, batch["size"], lambda rows: call.run(ScalarRows(call, batch, rows)))
