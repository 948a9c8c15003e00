"""The three ways in which duckstat compiles Python. Each compiles on first use and runs without the GIL."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, TypeVar

import numba
import numpy as np
from numba.core.ccallback import CFunc

from duckstat.runtime.cache import cache_for

F = TypeVar("F", bound=Callable[..., Any])

# Arrays whose annotations tell Numba their types.
Vector = Annotated[np.ndarray, numba.float64[::1]]
Matrix = Annotated[np.ndarray, numba.float64[:, ::1]]
Indexes = Annotated[np.ndarray, numba.int64[::1]]

if numba.config.DISABLE_JIT:
    raise ImportError("duckstat cannot work without compiling, but NUMBA_DISABLE_JIT is set. Unset it.")


def inlined(function: F) -> F:
    """Compile a function that only other compiled functions call."""
    return numba.njit(function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


def compiled(function: F) -> F:
    """Compile a function that Python calls with arrays and numbers, or one too large to copy into its callers."""
    dispatcher = numba.njit(function, error_model="numpy", nogil=True, no_cfunc_wrapper=True, forceinline=False)
    dispatcher._cache = cache_for(function)
    return dispatcher


class Kernel:
    """A function called through its C address. It takes words, and returns a word or None.

    An exception, such as a failure to allocate an array, makes it return 0. So 0 should stand for failure.
    """

    def __init__(self, function: Callable[..., Any], made_from: Callable[..., Any] | None = None) -> None:
        """A closure over another function names it as `made_from`, and is cached as that function."""
        self.function, self.origin = function, made_from or function

    @cached_property
    def _compiled(self) -> Any:
        signature = inspect.signature(self.function)
        parameters = (numba.intp,) * len(signature.parameters)
        returns = numba.void if signature.return_annotation is None else numba.intp
        result = CFunc(self.function, (parameters, returns), {}, {"error_model": "numpy"})
        result._cache = cache_for(self.origin)
        result.compile()
        return result

    @property
    def address(self) -> int:
        return self._compiled.address

    def __call__(self, *arguments: int) -> Any:
        return self._compiled.ctypes(*arguments)
