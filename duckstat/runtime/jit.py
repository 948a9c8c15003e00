"""The three ways in which duckstat compiles Python. Each compiles on first use and runs without the GIL.

Nothing here imports Numba until it is needed, and a cached `Kernel` that makes no arrays never needs it.
"""

import ctypes
import inspect
import os
from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np

from duckstat.runtime.importing import LazyModule
from duckstat.runtime.machine_code import MachineCode, cache_entry

F = TypeVar("F", bound=Callable[..., Any])

if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
    raise ImportError("duckstat cannot work without compiling, but NUMBA_DISABLE_JIT is set. Unset it.")

_compiler = LazyModule("duckstat.runtime.compiler")

# For the bodies of intrinsics, which run only while compiling.
ir: Any = LazyModule("llvmlite.ir")
types: Any = LazyModule("numba.core.types")
cgutils: Any = LazyModule("numba.core.cgutils")
extending: Any = LazyModule("numba.extending")


class ArrayType(NamedTuple):
    dtype: np.dtype
    ndim: int = 1


# Arrays whose annotations tell Numba their types.
Vector = Annotated[np.ndarray, ArrayType(np.dtype(np.float64))]
Matrix = Annotated[np.ndarray, ArrayType(np.dtype(np.float64), 2)]
Indexes = Annotated[np.ndarray, ArrayType(np.dtype(np.int64))]


class Deferred:
    """Stands for a function of Numba's, which is made when it is first called or compiled into another."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._made = None
        self._type = None

    @property
    def made(self) -> Any:
        if self._made is None:
            self._made = self._make()
        return self._made

    @property
    def _numba_type_(self) -> Any:
        if self._type is None:
            self._type = _compiler.type_of(self.made)
        return self._type

    def __call__(self, *arguments: Any) -> Any:
        return self.made(*arguments)


def inlined(function: F) -> F:
    """Compile a function that only other compiled functions call. Python can call its `__wrapped__`."""
    return update_wrapper(Deferred(lambda: _compiler.Inlined(function)), function)  # type: ignore[return-value]


def compiled(function: F) -> F:
    """Compile a function that Python calls with arrays and numbers, or one too large to copy into its callers."""
    return update_wrapper(Deferred(lambda: _compiler.Compiled(function)), function)  # type: ignore[return-value]


def intrinsic(define: Callable[..., Any]) -> Any:
    """Numba's decorator for a function that is written as LLVM instructions."""
    return Deferred(lambda: extending.intrinsic(define))


def intrinsic_of_constants(define: Callable[..., Any]) -> Any:
    """An intrinsic that reads the `literal_value` of an argument."""
    return Deferred(lambda: extending.intrinsic(prefer_literal=True)(define))


class _WithTwoBodies(Deferred):
    """Python calls the plain function, without Numba."""

    def __call__(self, *arguments: Any) -> Any:
        return self.__wrapped__(*arguments)  # type: ignore[attr-defined]


def when_compiled(implement: Callable[..., Any]) -> Callable[[F], F]:
    """Give a Python function another body in compiled code: what `implement` returns for the arguments' types."""

    def decorate(function: F) -> F:
        deferred = _WithTwoBodies(lambda: _compiler.overloaded(function, implement))
        return update_wrapper(deferred, function)  # type: ignore[return-value]

    return decorate


class Kernel:
    """A function called through its C address. It takes words, and returns a word or None.

    An exception, such as a failure to allocate an array, makes it return 0. So 0 should stand for failure.
    """

    all: list["Kernel"] = []  # noqa: RUF012

    def __init__(self, function: Callable[..., Any], made_from: Callable[..., Any] | None = None) -> None:
        """Closures of one function are told apart by their `__qualname__`, or by the function they are `made_from`."""
        self.function = function
        self.origin = made_from or function
        Kernel.all.append(self)

    def machine_code(self) -> MachineCode:
        entry = cache_entry(self.origin, self.function.__qualname__)
        if stored := entry.read():
            return MachineCode.from_bytes(stored)
        signature = inspect.signature(self.function)
        returns_word = signature.return_annotation is not None
        code = _compiler.compile_kernel(self.function, len(signature.parameters), returns_word)
        entry.write(code.to_bytes())
        return code

    @cached_property
    def address(self) -> int:
        code = self.machine_code()
        if code.missing_symbols():
            _compiler.start_runtime()
        return code.load()

    @cached_property
    def _callable(self) -> Callable[..., int]:
        words = [ctypes.c_ssize_t] * self.function.__code__.co_argcount
        return ctypes.CFUNCTYPE(ctypes.c_ssize_t, *words)(self.address)

    def __call__(self, *arguments: int) -> int:
        return self._callable(*arguments)
