"""The three ways in which duckstat compiles Python. Each compiles on first use and runs without the GIL."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.ccallback import CFunc

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
_SOURCES = hashlib.sha256(
    b"".join(
        path.read_bytes() for layer in ("engine", "accumulators") for path in sorted((_PACKAGE / layer).glob("*.py"))
    )
).hexdigest()


class _Cache(FunctionCache):
    """Numba's disk cache, made stale by an edit to any file whose code may have been inlined."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = (self._cache_file._source_stamp, _SOURCES)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # a full disk costs the next start its speed, not this query its answer
            super().save_overload(signature, result)


def _cache(function: Callable[..., Any]) -> Any:
    try:
        return _Cache(function)
    except RuntimeError:  # no folder is writable
        return NullCache()


def inner(function: F) -> F:
    """Compile a function that only other compiled functions call."""
    return numba.njit(function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


def compiled(function: F) -> F:
    """Compile a function that Python calls with arrays and numbers."""
    dispatcher = numba.njit(function, error_model="numpy", nogil=True, no_cfunc_wrapper=True)
    dispatcher._cache = _cache(function)
    return dispatcher


class Kernel:
    """A function called through its C address. It takes words, and returns a word or None."""

    def __init__(self, function: Callable[..., Any], made_from: Callable[..., Any] | None = None) -> None:
        """A closure over another function names it as `made_from`, and is cached as that function."""
        self.function, self.origin = function, made_from or function

    @cached_property
    def _compiled(self) -> Any:
        signature = inspect.signature(self.function)
        parameters = (numba.intp,) * len(signature.parameters)
        returns = numba.void if signature.return_annotation is None else numba.intp
        result = CFunc(self.function, (parameters, returns), {}, {"error_model": "numpy"})
        result._cache = _cache(self.origin)
        result.compile()
        return result

    @property
    def address(self) -> int:
        return self._compiled.address

    def __call__(self, *arguments: int) -> Any:
        return self._compiled.ctypes(*arguments)
