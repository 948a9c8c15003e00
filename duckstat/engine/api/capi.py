"""DuckDB's C API: that of the `duckdb` wheel or, if another DuckDB has loaded duckstat first, of that one.

`capi.txt` lists every function used. They are called with the GIL held: each returns at once, and handing
the GIL to another thread on every call would cost more than the call.
"""

import ctypes
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any

import duckdb

Handle = int

if not (2, 0, 1) <= tuple(map(int, re.findall(r"\d+", duckdb.__version__)[:3])) < (2, 1):
    raise ImportError(
        f"duckstat needs DuckDB 2.0.1 or a later 2.0 release, but DuckDB {duckdb.__version__} is installed. "
        "Run: pip install 'duckdb>=2.0.1,<2.1'"
    )


class Error(IntEnum):
    INPUT_INVALID = 2001
    RESOURCE_OUT_OF_MEMORY = 3002
    QUERY_BINDER = 5003
    QUERY_PARAMETER_NOT_RESOLVED = 5010
    RUNTIME_INTERRUPT = 8003


class FunctionProperty(IntEnum):
    STABILITY = 0x010000
    STABILITY_VOLATILE = 0x010001
    STABILITY_CONSISTENT_WITHIN_QUERY = 0x010002
    NULL_HANDLING = 0x010100
    NULL_HANDLING_SPECIAL = 0x010101
    AGG_ORDER_DEPENDENT = 0x030000
    AGG_ORDER_DEPENDENT_NO = 0x030001


class FunctionParameterKind(IntEnum):
    STANDARD = 1
    POSITIONAL_VARIADIC = 2
    NAMED_ONLY = 3
    NAMED_VARIADIC = 4


class MacroFunctionType(IntEnum):
    SCALAR = 0
    TABLE = 1


class DuckDBError(Exception):
    """A failure inside DuckDB, or one that must reach it under a particular error code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Text(ctypes.Structure):
    _fields_ = (("start", ctypes.c_char_p), ("length", ctypes.c_uint64))

    def __str__(self) -> str:
        return ctypes.string_at(ctypes.c_void_p.from_buffer(self), self.length).decode()


_LISTED = re.findall(r"^(\w+)\((.*)\) (\d+)$", Path(__file__).with_suffix(".txt").read_text(), re.MULTILINE)
SIGNATURES = {name: parameters for name, parameters, _ in _LISTED}
PLACES = {name: int(place) for name, _, place in _LISTED}
RELEASE_OF_PLACES = "2.0.1"
library = ctypes.PyDLL(sys.modules["_duckdb"].__file__)

# DuckDB opens no more databases once an extension has been registered twice, so a second copy must not get that far.
if hasattr(sys.modules["_duckdb"], "has_duckstat"):
    raise ImportError("duckstat is already part of DuckDB in this process, and cannot be replaced. Restart Python.")


def _in_wheel(name: str) -> int:
    try:
        return ctypes.cast(library[f"duckdb_v2_{name}"], ctypes.c_void_p).value or 0
    except AttributeError:
        raise ImportError(
            f"This build of DuckDB {duckdb.__version__} lacks duckdb_v2_{name}, which duckstat needs. "
            "Run: pip install 'duckdb==2.0.1'"
        ) from None


def addresses_in(table: int) -> dict[str, int]:
    """Of the table of calls that DuckDB gives an extension."""
    calls = ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))
    return {name: calls[place] for name, place in PLACES.items()}


host = getattr(sys, "duckstat_host", None)  # which loader/entering.py sets while it imports duckstat
if host and host.release != RELEASE_OF_PLACES:
    raise ImportError(
        f"this duckstat can be loaded into DuckDB {RELEASE_OF_PLACES}, and not into {host.release}. "
        "Run `duckstat install` again, and use a client of that release."
    )
_of_wheel = {name: _in_wheel(name) for name in SIGNATURES}
addresses = addresses_in(host.table) if host else _of_wheel
IS_THE_WHEELS = addresses == _of_wheel
functions = {
    name: ctypes.PYFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * len(parameters.split(",")))(addresses[name])
    for name, parameters in SIGNATURES.items()  # each parameter is a pointer or an integer
}


def address_of(name: str) -> int:
    return addresses[name]


def text(value: str) -> Any:
    """A string argument."""
    encoded = value.encode(errors="replace")
    return ctypes.byref(Text(encoded, len(encoded)))


def call(name: str, *arguments: Any) -> None:
    """Call a function whose last parameter is an error slot, and raise what it reports."""
    error = ctypes.c_void_p()
    if code := functions[name](*arguments, ctypes.byref(error)):
        message = Text()
        functions["error_info_get_raw_text"](error, ctypes.byref(message))
        if not message.length:
            functions["error_info_get_text"](error, ctypes.byref(message))
        failure = DuckDBError(code, str(message))
        functions["error_info_destroy"](ctypes.byref(error))
        raise failure


def get(name: str, *arguments: Any) -> int:
    """Call a function that returns one handle, address or integer through a pointer."""
    result = ctypes.c_uint64()
    call(name, *arguments, ctypes.byref(result))
    return result.value


def get_text(name: str, handle: Handle) -> str:
    """Call a function that fills a caller's buffer with text."""
    length = get(name, handle, None, 0)
    buffer = ctypes.create_string_buffer(length + 1)
    get(name, handle, buffer, length + 1)
    return buffer.raw[:length].decode()


@contextmanager
def owned(kind: str, handle: Handle) -> Iterator[Handle]:
    """Destroy `handle`, a `value`, `logical_type` or the like, on leaving the block."""
    try:
        yield handle
    finally:
        functions[f"{kind}_destroy"](ctypes.byref(ctypes.c_void_p(handle)))


def set_error(slot: int, code: int, message: str) -> None:
    """Fail the callback that was handed the error slot at address `slot`."""
    error = ctypes.c_void_p.from_address(slot)
    functions["error_info_set_code"](error, code)
    functions["error_info_set_text"](error, text(message))


def keep_forever(value: Any) -> Any:
    """Keep `value` alive through interpreter shutdown, when DuckDB may still use its memory."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value
