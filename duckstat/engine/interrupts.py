"""Stopping long work on Ctrl-C or `con.interrupt()`, on whichever thread it runs.

A loop that may run for long calls `check_interrupt()` in each round. Work that cannot, such as one call into SciPy,
goes through `map_on_threads`, which stops waiting for it.

Python tells only its main thread of Ctrl-C, and DuckDB then waits for its other threads without telling them. They
learn of it from the socket to which Python writes the number of each signal.
"""

import contextvars
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from duckstat.engine import capi, gate
from duckstat.engine.capi import DuckDBError, Error
from duckstat.engine.client import Client

T = TypeVar("T")
R = TypeVar("R")

_SECONDS_BETWEEN_CHECKS = 0.02
_SECONDS_IDLE = 1  # a call that was idle so long, as a prepared statement is, ignores the presses made meanwhile


class Interrupted(DuckDBError):
    def __init__(self) -> None:
        super().__init__(Error.RUNTIME_INTERRUPT, "Interrupted")


class _CtrlC:
    """Counts the presses of Ctrl-C that raise KeyboardInterrupt. It leaves the signal's handler alone."""

    def __init__(self) -> None:
        self._presses = 0
        self._open_sockets()

    def _open_sockets(self) -> None:
        self._reader, self._writer = capi.keep_forever(socket.socketpair())
        self._reader.setblocking(False)
        self._writer.setblocking(False)

    def listen(self) -> None:
        """Only the main thread may. There is one such socket in a process, so an event loop's stays in place."""
        ours = self._writer.fileno()
        before = signal.set_wakeup_fd(ours, warn_on_full_buffer=False)
        if before not in (-1, ours):
            signal.set_wakeup_fd(before)

    def leave_parent(self) -> None:
        """A forked child's signals must not stop its parent's queries."""
        before = signal.set_wakeup_fd(-1)
        if before != self._writer.fileno():
            signal.set_wakeup_fd(before)
        self._open_sockets()

    def presses(self) -> int:
        with suppress(BlockingIOError):
            signals = self._reader.recv(1 << 20)
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                self._presses += signals.count(signal.SIGINT)
        return self._presses


_ctrl_c = _CtrlC()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ctrl_c.leave_parent)

_check: contextvars.ContextVar[Callable[[], None]] = contextvars.ContextVar("check", default=lambda: None)


def check_interrupt() -> None:
    """Raise if the query that this code works for is to stop. It is cheap enough for any Python loop."""
    _check.get()()


def interruptible(items: Iterable[T]) -> Iterator[T]:
    """The items, with a check before each."""
    for item in items:
        check_interrupt()
        yield item


class Watch:
    """Whether one call's query is to stop. As in DuckDB, Ctrl-C is meant for the query that the main thread started."""

    def __init__(self, client: Client) -> None:
        self._client, self._last_check = client, time.monotonic()
        self._heeds_ctrl_c = threading.current_thread() is threading.main_thread()
        if self._heeds_ctrl_c:
            _ctrl_c.listen()
        self._presses = _ctrl_c.presses()

    def _has_new_press(self) -> bool:
        before, self._presses = self._presses, _ctrl_c.presses()
        return self._heeds_ctrl_c and self._presses > before

    def _check(self) -> None:
        if time.monotonic() < self._last_check + _SECONDS_BETWEEN_CHECKS:
            return
        if self._has_new_press() or self._client.is_interrupted() or gate.is_shut():
            raise Interrupted
        self._last_check = time.monotonic()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Make `check_interrupt` answer for this call."""
        if time.monotonic() > self._last_check + _SECONDS_IDLE:
            self._presses = _ctrl_c.presses()
        before = _check.set(self._check)
        try:
            self._check()
            yield
            self._check()
        finally:
            _check.reset(before)


def map_on_threads(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """`list(map(function, items))` on so many new threads, or with 0 on this one.

    An interrupt does not wait for the new threads, which stop at their next check. So `function` must use only arrays
    that it was given, and no labels or other memory of the query. Unlike an executor, this works until Python exits.
    """
    if not threads:
        return [function(item) for item in interruptible(items)]
    results: list[Any] = [None] * len(items)
    failures: list[BaseException] = []
    waiting, stop = iter(range(len(items))), threading.Event()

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
    helpers = [threading.Thread(target=contextvars.copy_context().run, args=(work,)) for _ in items[:threads]]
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
