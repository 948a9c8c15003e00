"""Arithmetic that compiled code needs and Python cannot spell."""

import ctypes
import re
from typing import Any

import llvmlite.binding

from duckstat.runtime.jit import Deferred, cgutils, intrinsic, ir, types

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def address_in(capsule: Any) -> int:
    """What one of Python's capsules points to."""
    return _capsule_pointer(capsule, _capsule_name(capsule))


def scipy_special(name: str, arity: int) -> Any:
    """A function of doubles from `scipy.special`. Its C form takes one more argument, which is to be 0."""
    from scipy.special import cython_special

    exported = cython_special.__pyx_capi__
    signature = f'"double ({"double, " * arity}int '
    [capsule] = (
        capsule
        for variant, capsule in exported.items()
        if re.fullmatch(rf"(__pyx_fuse_\d)?{name}", variant) and signature in repr(capsule)
    )
    llvmlite.binding.add_symbol(f"scipy_{name}", address_in(capsule))
    return Deferred(
        lambda: types.ExternalFunction(f"scipy_{name}", types.float64(*[types.float64] * arity, types.intc))
    )


@intrinsic
def bits(_: Any, value: Any) -> Any:
    """A double's bit pattern as a word."""
    return types.int64(types.float64), lambda _, builder, __, given: builder.bitcast(given[0], ir.IntType(64))


@intrinsic
def from_bits(_: Any, word: Any) -> Any:
    return types.float64(types.int64), lambda _, builder, __, given: builder.bitcast(given[0], ir.DoubleType())


@intrinsic
def fused_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fma.f64"), given)

    return types.float64(types.float64, types.float64, types.float64), emit


@intrinsic
def add_unordered(_: Any, total: Any, value: Any) -> Any:
    """A step of a running sum that may be split over vector lanes. Unlike `fastmath`, it frees no other operation."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        return builder.fadd(*given, flags=["reassoc"])

    return total(total, total), emit


@intrinsic
def either(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two words, without a branch. The compiler would make one, in the hope that it can be predicted."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        chosen = builder.select(*given)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.intp(types.boolean, types.intp, types.intp), emit


def _prefetch(builder: Any, pointer: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Have the processor start to fetch an item of a vector that will soon be read."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        _prefetch(builder, builder.gep(context.make_array(array)(context, builder, given[0]).data, [given[1]]))

    return types.void(array, index), emit


@intrinsic
def prefetch_address(_: Any, address: Any) -> Any:
    """The same for any address, even one that cannot be read."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        _prefetch(builder, builder.inttoptr(given[0], cgutils.voidptr_t))

    return types.void(types.intp), emit


@intrinsic
def borrowed(_: Any, arrays: Any) -> Any:
    """An array, or a tuple of arrays, whose references Numba does not count. The caller must keep them alive.

    In loops over a few dozen items, the counting at each call of an `@inlined` function can take most of the time.
    """

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        def without_owner(type: Any, value: Any) -> Any:
            if isinstance(type, types.BaseTuple):
                return context.make_tuple(
                    builder, type, list(map(without_owner, type, cgutils.unpack_tuple(builder, value)))
                )
            array = context.make_array(type)(context, builder, value)
            array.meminfo = cgutils.get_null_value(array.meminfo.type)
            return array._getvalue()

        return without_owner(arrays, given[0])

    return arrays(arrays), emit


@intrinsic
def string_to_double(_: Any, text: Any) -> Any:
    """C's `strtod`, of an array of bytes that end with 0. Text without a decimal mark does not depend on the locale."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        start = builder.bitcast(context.make_array(text)(context, builder, given[0]).data, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.DoubleType(), [cgutils.voidptr_t] * 2)
        function = cgutils.get_or_insert_function(builder.module, kind, "strtod")
        return builder.call(function, [start, cgutils.voidptr_t(None)])

    return types.float64(text), emit
