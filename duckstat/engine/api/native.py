"""What compiled code needs and Python lacks: raw memory, atomics and calls to C.

An address is a plain integer. `at(address, dtype)` views it as a record, or as a C array of numbers.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numpy as np

from duckstat.engine.api import capi
from duckstat.runtime.jit import (
    Deferred,
    Kernel,
    cgutils,
    inlined,
    intrinsic,
    intrinsic_of_constants,
    ir,
    types,
    when_compiled,
)

Address = int

WORD = np.dtype(np.int64)
FLOAT64 = np.dtype(np.float64)
BYTE = np.dtype(np.uint8)
_WRITABLE = 0x200
_view_memory = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


def record(words: str = "", doubles: str = "") -> np.dtype:
    """The layout of a C struct with these 64-bit integer fields, then these doubles."""
    fields = [(name, WORD) for name in words.split()] + [(name, FLOAT64) for name in doubles.split()]
    return np.dtype(fields, align=True)


def external(name: str, arity: int, returns: str = "intp", address: Address = 0) -> Any:
    """A C function of words. Compiled code links to it by name, so the disk cache holds no address."""
    if address:
        llvmlite.binding.add_symbol(name, address)
    return Deferred(lambda: types.ExternalFunction(name, getattr(types, returns)(*[types.intp] * arity)))


def duckdb_function(name: str) -> Any:
    arity = len(capi.SIGNATURES[name].split(","))
    return external(f"duckdb_v2_{name}", arity, "int32", capi.address_of(name))


def _word() -> Any:
    return ir.IntType(64)


def _pointer(builder: Any, address: Any, to: Any = None) -> Any:
    return builder.inttoptr(address, (to or _word()).as_pointer())


@intrinsic
def at(_: Any, address: Any, dtype: Any) -> Any:
    view = dtype.dtype if isinstance(dtype.dtype, types.Record) else types.CPointer(dtype.dtype)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(view))

    return view(types.intp, dtype), emit


@intrinsic
def stack(_: Any) -> Any:
    """The address of sixteen words in the calling function's frame."""

    def emit(_: Any, builder: Any, __: Any, ___: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once(builder, _word(), size=16), _word())

    return types.intp(), emit


@intrinsic_of_constants
def large_stack(_: Any, words: Any) -> Any:
    """The same for a constant number of words."""

    def emit(_: Any, builder: Any, __: Any, ___: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once(builder, _word(), size=words.literal_value), _word())

    return types.intp(words), emit


@intrinsic_of_constants
def symbol(_: Any, name: Any) -> Any:
    """The address that was given to `external` under this name."""

    def emit(_: Any, builder: Any, __: Any, ___: Any) -> Any:
        kind = ir.FunctionType(_word(), [])
        return builder.ptrtoint(cgutils.get_or_insert_function(builder.module, kind, name.literal_value), _word())

    return types.intp(name), emit


@intrinsic
def invoke(_: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of words. It returns a word."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        kind = ir.FunctionType(_word(), [_word()] * len(arguments))
        return builder.call(_pointer(builder, given[0], kind), cgutils.unpack_tuple(builder, given[1]))

    return types.intp(types.intp, types.UniTuple(types.intp, len(arguments))), emit


def _atomic(operation: str) -> Any:
    def define(_: Any, address: Any, value: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
            return builder.atomic_rmw(operation, _pointer(builder, given[0]), given[1], "seq_cst")

        return types.intp(types.intp, types.intp), emit

    return intrinsic(define)


def _memory(operation: str) -> Any:
    def define(_: Any, target: Any, source: Any, size: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, given: Any) -> None:
            target = _pointer(builder, given[0], ir.IntType(8))
            if operation == "fill":
                cgutils.memset(builder, target, given[2], builder.trunc(given[1], ir.IntType(8)))
            else:
                cgutils.raw_memcpy(builder, target, _pointer(builder, given[1], ir.IntType(8)), given[2], 1)

        return types.void(types.intp, types.intp, types.intp), emit

    return intrinsic(define)


atomic_add = _atomic("add")  # both return the word that was there before
atomic_swap = _atomic("xchg")
copy_bytes = _memory("copy")  # (target, source, size)
fill_bytes = _memory("fill")  # (target, byte, size)


@intrinsic
def atomic_load(_: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        return builder.load_atomic(_pointer(builder, given[0]), "acquire", 8, typ=_word())

    return types.intp(types.intp), emit


@intrinsic
def atomic_store(_: Any, address: Any, value: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, given: Any) -> None:
        builder.store_atomic(given[1], _pointer(builder, given[0]), "release", 8)

    return types.void(types.intp, types.intp), emit


def getter(name: str) -> Callable[[int], int]:
    """Compile a call of a DuckDB function that reads one word from a callback's info, and cannot fail."""
    function = duckdb_function(name)

    def get(info: int) -> int:
        out = stack()
        function(info, out, 0)
        return at(out, WORD)[0]

    get.__qualname__ = name
    return inlined(get)


@inlined
def mix(seed: int, word: int) -> int:
    """One step of a hash. Every bit of `word` reaches both halves of the result."""
    value = np.uint64(seed ^ word)
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(value ^ (value >> np.uint64(32)))  # type: ignore[return-value]


@Kernel
def add_to_counter(address: Address, amount: int) -> int:
    """Add, from Python, to a word that compiled code updates too. Returns the sum."""
    return atomic_add(address, amount) + amount


@Kernel
def _gather(addresses: Address, count: int, size: int, out: Address) -> None:
    for row in range(count):
        copy_bytes(out + row * size, at(addresses, WORD)[row], size)


def gather(addresses: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A copy of the item of `dtype` at each address."""
    addresses = np.ascontiguousarray(addresses, WORD)
    out = np.empty(len(addresses), dtype)
    _gather(addresses.ctypes.data, len(addresses), dtype.itemsize, out.ctypes.data)
    return out


@intrinsic
def _void_pointer(_: Any, address: Any) -> Any:
    return types.voidptr(types.intp), lambda _, builder, __, given: _pointer(builder, given[0], ir.IntType(8))


def _compiled_array_at(address: Any, count: Any, dtype: Any) -> Any:
    from numba import carray

    return lambda address, count, dtype: carray(_void_pointer(address), count, dtype)


@when_compiled(_compiled_array_at)
def array_at(address: Address, count: Any, dtype: np.dtype) -> np.ndarray:
    """An array over memory that another owns, which it must not outlive. In compiled code, `count` may be a shape."""
    if not count:
        return np.empty(0, dtype)
    return np.frombuffer(_view_memory(address, count * dtype.itemsize, _WRITABLE), dtype)


def fields_at(address: Address, dtype: np.dtype) -> dict[str, int]:
    """A copy of the record at an address."""
    return dict(zip(dtype.names or (), array_at(address, 1, dtype).item(), strict=True))
