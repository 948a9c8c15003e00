"""The one way from DuckDB's threads into Python.

A callback that does not finish must fail its query, or the query would go on with garbage. An ordinary
exception is reported from Python. Ctrl-C can strike outside any `try`, so compiled code reports that one.
The gate also shuts at exit, because a thread that asks for the GIL during shutdown is killed on the spot.
"""

import os
import time
import traceback
from collections.abc import Callable
from typing import Any

import _cffi_backend
import numpy as np

from duckstat.engine.api import capi
from duckstat.engine.api.capi import DuckDBError, Error
from duckstat.engine.api.native import (
    WORD,
    Address,
    at,
    atomic_add,
    atomic_load,
    duckdb_function,
    external,
    stack,
    symbol,
)
from duckstat.runtime.jit import inlined

LOAD, BIND_AGGREGATE, FINALIZE, RESOLVE_SCALAR, BIND_SCALAR, EXECUTE, ADD_FITS = range(7)
CHECKPOINT, ENCODE_VALUES, OUT_OF_MEMORY, OUT_OF_DOMAIN, PAST_LIMIT, ABSORB, SPILL = range(7, 14)

_FINISHED, _FAILED, _INTERRUPTED = range(3)

Handler = Callable[[int, int, int], None]
_handlers: dict[int, Handler] = {}


def handles(task: int) -> Callable[[Handler], Handler]:
    """Make the decorated function what `enter_python(task, ...)` runs."""
    return lambda handler: _handlers.setdefault(task, handler)


def _free_variables(failure: BaseException | None) -> None:
    """Tracebacks form cycles, in which a failed query's arrays would count against the next one's memory limit."""
    while failure:
        traceback.clear_frames(failure.__traceback__)
        failure = failure.__context__


def _run(task: int, a: int, b: int, c: int, error: Address) -> int:
    try:
        _handlers[task](a, b, c)
        return _FINISHED
    except DuckDBError as failure:
        capi.set_error(error, failure.code, str(failure))
        _free_variables(failure)
    except Exception as failure:
        capi.set_error(error, Error.INPUT_INVALID, f"duckstat: {type(failure).__name__}: {failure}")
    return _FAILED


def _say_nothing(*_: Any) -> None:
    """In place of cffi's traceback for an exception that left `_run`, which then returns _INTERRUPTED."""


_ffi = _cffi_backend.FFI()  # `cffi.FFI` would import a parser of C
_callback = capi.keep_forever(
    _ffi.callback(
        "int64_t(int64_t, int64_t, int64_t, int64_t, int64_t)", _run, error=_INTERRUPTED, onerror=_say_nothing
    )
)
_python = external("duckstat_python", 5, address=int(_ffi.cast("intptr_t", _callback)))
_raise_keyboard_interrupt = external("PyErr_SetInterrupt", 0, "void")
_set_code = duckdb_function("error_info_set_code")
_set_text = duckdb_function("error_info_set_text")
_INTERRUPT = int(Error.RUNTIME_INTERRUPT)

_threads_inside, _is_shut = capi.keep_forever((np.zeros(1, WORD), np.zeros(1, WORD)))
external("duckstat_threads_inside", 0, address=_threads_inside.ctypes.data)
external("duckstat_is_shut", 0, address=_is_shut.ctypes.data)
_MESSAGE = capi.keep_forever(np.frombuffer(b"Interrupted", np.uint8))
_MESSAGE_LENGTH = len(_MESSAGE)
external("duckstat_interrupted", 0, address=_MESSAGE.ctypes.data)


@inlined
def enter_python(task: int, a: int, b: int, c: int, error: Address) -> bool:
    """Run the task's handler on three words, and say if it finished. If not, DuckDB's `error` slot says why.

    A handler that raises no exception of its own needs no slot, and may get 0.
    """
    atomic_add(symbol("duckstat_threads_inside"), 1)
    is_open = not atomic_load(symbol("duckstat_is_shut"))
    outcome = _python(task, a, b, c, error) if is_open else _INTERRUPTED
    if is_open and outcome == _INTERRUPTED:
        _raise_keyboard_interrupt()
    atomic_add(symbol("duckstat_threads_inside"), -1)
    if outcome == _INTERRUPTED and error:
        message = stack()
        at(message, WORD)[0] = symbol("duckstat_interrupted")
        at(message, WORD)[1] = _MESSAGE_LENGTH
        _set_code(at(error, WORD)[0], _INTERRUPT)
        _set_text(at(error, WORD)[0], message)
    return outcome == _FINISHED


def _forget_other_threads() -> None:
    """A forked child has none of the threads that were inside, so it must not wait for them at exit."""
    _threads_inside[0] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


def is_shut() -> bool:
    return bool(_is_shut[0])


def shut() -> None:
    """Let no thread in from now on, and wait for those that are inside."""
    _is_shut[0] = 1
    while True:
        time.sleep(0.001)  # also before the first look, so that every core has seen the flag
        if _threads_inside[0] <= 0:
            return
