"""Counting memory against a database's `memory_limit`.

Compiled code counts its own blocks (see heap.py). NumPy's arrays are counted by an allocator that NumPy uses while a
call runs, so a statistic needs no estimate of its own: an array that would pass the limit raises MemoryError.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import _ARRAY_API  # type: ignore[import-not-found]

from duckstat.engine.api import capi
from duckstat.engine.api.client import EXTENSION_TAG, UPDATE_USED_MEMORY, Client
from duckstat.engine.api.native import (
    WORD,
    Address,
    add_to_counter,
    at,
    atomic_add,
    atomic_swap,
    external,
    invoke,
    record,
)
from duckstat.runtime.intrinsics import address_in
from duckstat.runtime.jit import Kernel, inlined

BUDGET = record("used limit shown")  # `shown` is how much DuckDB has been told of
_ALLOWANCE = 256 << 20
DATABASES = 4096  # budgets are never freed, so database 4,097 shares the first one's
_budgets = capi.keep_forever(np.zeros((DATABASES, 3), BUDGET))


@inlined
def draw(address: Address, size: int) -> bool:
    """Count bytes against a budget, unless they would pass its limit."""
    if atomic_add(address, size) + size <= at(address, BUDGET).limit:
        return True
    atomic_add(address, -size)
    return False


@inlined
def give_back(address: Address, size: int) -> None:
    atomic_add(address, -size)


_SHOWN = BUDGET.fields["shown"][1]  # type: ignore[index]


@inlined
def show_to_duckdb(budget: Address, size: int, update_used_memory: Address, buffer_pool: Address) -> None:
    """Have DuckDB count so many bytes against its own limit, in place of those that it was last told of."""
    if buffer_pool and at(budget, BUDGET).shown != size:
        invoke(update_used_memory, (buffer_pool, EXTENSION_TAG, size - atomic_swap(budget + _SHOWN, size)))


_show_from_python = Kernel(show_to_duckdb.__wrapped__)  # type: ignore[attr-defined]


class _Allocator(ctypes.Structure):
    """NumPy's `PyDataMem_Handler`."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *((name, ctypes.c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free")),
    )


def _python_function(where: Any, returns: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(returns, *parameters)(where)


_OBJECT = ctypes.py_object
_POINTER = ctypes.c_void_p
_TEXT = ctypes.c_char_p
_CAPSULE_NAME = capi.keep_forever(b"mem_handler")
_make_capsule = _python_function(("PyCapsule_New", ctypes.pythonapi), _OBJECT, _POINTER, _TEXT, _POINTER)

_numpy_api = ctypes.cast(address_in(_ARRAY_API), ctypes.POINTER(_POINTER))
_swap_allocator = _python_function(_numpy_api[304], _OBJECT, _OBJECT)  # PyDataMem_SetHandler
_NUMPYS_OWN = _OBJECT.from_address(_numpy_api[306]).value  # PyDataMem_DefaultHandler
_own = _Allocator.from_address(address_in(_NUMPYS_OWN))
_numpy_malloc = external("numpy_malloc", 2, address=_own.malloc)
_numpy_calloc = external("numpy_calloc", 3, address=_own.calloc)
_numpy_realloc = external("numpy_realloc", 3, address=_own.realloc)
_numpy_free = external("numpy_free", 3, "void", address=_own.free)

_HEADER = 16  # before each array's data. It holds the size that was counted.


@inlined
def _data_in(budget: Address, block: Address, size: int) -> Address:
    """Where the data starts in a block that has been counted. If the system had no block, the count is undone."""
    if not block:
        give_back(budget, size)
        return 0
    at(block, WORD)[0] = size
    return block + _HEADER


@Kernel
def _malloc(budget: Address, size: int) -> Address:
    if not draw(budget, size):
        return 0
    return _data_in(budget, _numpy_malloc(0, _HEADER + size), size)


@Kernel
def _calloc(budget: Address, count: int, item_size: int) -> Address:
    size = count * item_size
    if not draw(budget, size):
        return 0
    return _data_in(budget, _numpy_calloc(0, _HEADER + size, 1), size)


@Kernel
def _realloc(budget: Address, data: Address, size: int) -> Address:
    if not draw(budget, size):
        return 0
    old_block = data - _HEADER if data else 0
    old_size = at(old_block, WORD)[0] if data else 0
    block = _numpy_realloc(0, old_block, _HEADER + size)
    if block:
        give_back(budget, old_size)
    return _data_in(budget, block, size)


@Kernel
def _free(budget: Address, data: Address, _: int) -> None:
    if data:
        size = at(data - _HEADER, WORD)[0]
        give_back(budget, size)
        _numpy_free(0, data - _HEADER, _HEADER + size)


@cache
def _allocator_for(budget: Address) -> Any:
    kernels = (capi.keep_forever(kernel).address for kernel in (_malloc, _calloc, _realloc, _free))
    allocator = capi.keep_forever(_Allocator(b"duckstat", 1, budget, *kernels))
    return _make_capsule(ctypes.addressof(allocator), _CAPSULE_NAME, None)


@contextmanager
def _allocating_with(allocator: Any) -> Iterator[None]:
    before = _swap_allocator(allocator)
    try:
        yield
    finally:
        _swap_allocator(before)


def uncounted() -> Any:
    """A context in which NumPy allocates as it does outside duckstat."""
    return _allocating_with(_NUMPYS_OWN)


def reserve(size: float) -> np.ndarray:
    """Count memory that is not NumPy's for as long as the result is kept. Being untouched, it takes none itself."""
    return np.empty(int(size), np.uint8)


class Budget:
    """One BUDGET record."""

    def __init__(self, record: np.ndarray) -> None:
        self._record = record
        self.address = record.ctypes.data

    @property
    def limit(self) -> int:
        return int(self._record["limit"][0])

    @property
    def used(self) -> int:
        return int(self._record["used"][0])

    @property
    def shown(self) -> int:
        return int(self._record["shown"][0])

    def set_limit(self, limit: int) -> None:
        self._record["limit"] = limit

    def counting(self) -> Any:
        """A context in which NumPy's new arrays count against this budget, until they are freed."""
        return _allocating_with(_allocator_for(self.address))

    def charge(self, size: int) -> None:
        """Count bytes by hand. A negative size gives them back."""
        if add_to_counter(self.address, size) > self.limit and size > 0:
            add_to_counter(self.address, -size)
            raise MemoryError


class Memory:
    """The budgets of a database, which all its duckstat calls share.

    `needed` has the limit itself, for what a query cannot do without. `spare` has a quarter on top, for working on
    many groups at once. That is only quicker, so it must not take what another thread needs. `disk` is for
    what has been spilled.
    """

    def __init__(self, database: int) -> None:
        self.needed, self.spare, self.disk = map(Budget, np.split(_budgets[database], 3))

    def set_limit(self, limit: int) -> None:
        self.needed.set_limit(limit)
        self.spare.set_limit(limit // 4)

    def share_limit_with(self, client: Client) -> None:
        """Make DuckDB give way to what duckstat holds beyond an allowance, which keeps DuckDB from being starved."""
        allowance = min(self.needed.limit // 2, _ALLOWANCE + self.needed.limit // 16)
        excess = max(self.needed.used + self.spare.used - allowance, 0)
        before = self.needed.shown
        excess = min(excess, max(self.needed.limit - allowance, 0))
        excess -= excess % (allowance // 16 + 1)  # in steps, as making room takes a while
        if excess != before and client.buffer_pool:
            _show_from_python(self.needed.address, excess, UPDATE_USED_MEMORY, client.buffer_pool)
            if excess > before:
                client.make_room()

    def in_pieces(self, count: int, compute: Callable[[slice], Any], write: Callable[[slice, Any], None]) -> None:
        """Compute and write the results of `count` groups or rows: all at once if that fits, or a few at a time."""
        start = 0
        size = count
        while start < count:
            size = min(size, count - start)
            piece = slice(start, start + size)
            try:
                with (self.spare if size > 1 else self.needed).counting():
                    results = compute(piece)
            except MemoryError:
                if size == 1:
                    raise
                size //= 2
                continue
            write(piece, results)
            del results  # before the next piece needs the room
            start += size
            size += size // 8 + 1
