"""Spreading long work over threads, and stopping it.

A loop that may run for long goes through `interruptible`, or calls `check_interrupt()` in each round. Work that cannot,
such as one call into SciPy, goes through `map_on_threads`, which stops waiting for it.
"""

import contextvars
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_SECONDS_BETWEEN_CHECKS = 0.02
_HELPER = "duckstat helper"


class Interrupted(Exception):
    """The work is no longer wanted."""


_check: contextvars.ContextVar[Callable[[], None]] = contextvars.ContextVar("check", default=lambda: None)


def check_interrupt() -> None:
    """Raise if the query that this code works for is to stop. It is cheap enough for any Python loop."""
    _check.get()()


def interruptible(items: Iterable[T]) -> Iterator[T]:
    """The items, with a check before each."""
    for item in items:
        check_interrupt()
        yield item


@contextmanager
def checking_with(check: Callable[[], None]) -> Iterator[None]:
    """Make `check_interrupt` call this function, which raises `Interrupted` to stop the work."""
    before = _check.set(check)
    try:
        yield
    finally:
        _check.reset(before)


def helpers_at_work() -> list[threading.Thread]:
    """The threads of `map_on_threads`, including any that an interrupt left behind."""
    return [thread for thread in threading.enumerate() if thread.name == _HELPER and thread.is_alive()]


def map_on_threads(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """`list(map(function, items))` on so many new threads, or with 0 on this one.

    An interrupt does not wait for the new threads, which stop at their next check. So `function` must use only arrays
    that it was given, and no labels or other memory of the query. Unlike an executor, this works until Python exits.
    """
    if not threads:
        return [function(item) for item in interruptible(items)]
    results: list[Any] = [None] * len(items)
    failures: list[BaseException] = []
    waiting = iter(range(len(items)))
    stop = threading.Event()

    def check_stop() -> None:
        if stop.is_set():
            raise Interrupted

    def work() -> None:
        _check.set(check_stop)
        try:
            for index in interruptible(waiting):
                results[index] = function(items[index])
        except BaseException as failure:
            failures.append(failure)
            stop.set()

    # A copy of the context has NumPy's allocator and error state.
    # Python does not wait at exit for a daemon that an interrupt left behind.
    helpers = [
        threading.Thread(target=contextvars.copy_context().run, args=(work,), name=_HELPER, daemon=True)
        for _ in items[:threads]
    ]
    try:
        for helper in helpers:
            helper.start()
        for helper in helpers:
            while helper.is_alive():
                check_interrupt()
                helper.join(_SECONDS_BETWEEN_CHECKS)
    finally:
        stop.set()
    if not failures:
        return results
    try:
        raise failures[0]
    finally:
        failures.clear()  # their tracebacks refer to this list, and would keep their arrays alive


def call_together(function: Callable[..., R], calls: Sequence[tuple]) -> list[R]:
    """Make a few short calls at once. It always waits for them, so they may read the query's memory."""
    results: list[Any] = [None] * len(calls)
    failures: list[Exception] = []

    def call(number: int) -> None:
        try:
            results[number] = function(*calls[number])
        except Exception as failure:
            failures.append(failure)

    helpers = [threading.Thread(target=call, args=(number,), name=_HELPER) for number in range(1, len(calls))]
    try:
        for helper in helpers:
            helper.start()
        call(0)
    finally:
        for helper in helpers:
            if helper.ident:
                helper.join()
    if failures:
        raise failures.pop()
    return results
