"""Telling a call of Ctrl-C or `con.interrupt()`, on whichever thread it runs.

Python tells only its main thread of Ctrl-C, and DuckDB then waits for its other threads without telling them. They
learn of it from the socket to which Python writes the number of each signal. If the loader has started Python inside
another program, the loader counts the presses.
"""

import ctypes
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from duckstat.engine.api import capi
from duckstat.engine.api.client import Client
from duckstat.engine.calls import gate
from duckstat.runtime.threads import Interrupted, checking_with

_SECONDS_BETWEEN_CHECKS = 0.02
_SECONDS_IDLE = 1  # a call that was idle so long, as a prepared statement is, ignores the presses made meanwhile


class _CtrlC:
    """Counts the presses of Ctrl-C that raise KeyboardInterrupt. It leaves the signal's handler alone."""

    def __init__(self) -> None:
        self._presses = 0
        self._open_sockets()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._leave_parent)

    def _open_sockets(self) -> None:
        self._reader, self._writer = capi.keep_forever(socket.socketpair())
        self._reader.setblocking(False)
        self._writer.setblocking(False)

    def _listen(self) -> None:
        """Only the main thread may. There is one such socket in a process, so an event loop's stays in place."""
        ours = self._writer.fileno()
        before = signal.set_wakeup_fd(ours, warn_on_full_buffer=False)
        if before not in (-1, ours):
            signal.set_wakeup_fd(before)

    def _leave_parent(self) -> None:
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

    def is_meant_for_this_thread(self) -> bool:
        """As in DuckDB, it is meant for the query that the main thread started."""
        is_main = threading.current_thread() is threading.main_thread()
        if is_main:
            self._listen()
        return is_main


class _HostsCtrlC:
    def __init__(self, address: int) -> None:
        self._count = ctypes.c_int64.from_address(address)

    def presses(self) -> int:
        return self._count.value

    def is_meant_for_this_thread(self) -> bool:
        return True


_ctrl_c = _HostsCtrlC(capi.host.presses) if capi.host and capi.host.presses else _CtrlC()


_last_active: dict[int | None, float] = {}  # when a call last ran, by the thread that started its query


def threads_in_queries() -> set[threading.Thread]:
    """Those whose queries have called duckstat so lately that they may still be running."""
    since = time.monotonic() - _SECONDS_IDLE
    return {thread for thread in threading.enumerate() if _last_active.get(thread.ident, since) > since}


class Watch:
    """Whether one call's query is to stop."""

    def __init__(self, client: Client, at_each_check: Callable[[], None]) -> None:
        self._client = client
        self._at_each_check = at_each_check
        self._last_check = time.monotonic()
        self._thread = threading.get_ident()
        self._heeds_ctrl_c = _ctrl_c.is_meant_for_this_thread()
        self._presses = _ctrl_c.presses()
        self._stops = 0

    def _note_presses(self) -> None:
        before = self._presses
        self._presses = _ctrl_c.presses()
        self._stops += self._heeds_ctrl_c and self._presses > before

    def _check(self, stops_before: int) -> None:
        """One thread sees a press, and that stops all that were at work by then."""
        if time.monotonic() >= self._last_check + _SECONDS_BETWEEN_CHECKS:
            self._note_presses()
            if self._client.is_interrupted() or gate.is_shut():
                raise Interrupted
            self._at_each_check()
            self._last_check = time.monotonic()
        if self._stops > stops_before:
            raise Interrupted

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Make `check_interrupt` answer for this call."""
        if time.monotonic() > self._last_check + _SECONDS_IDLE:
            self._presses = _ctrl_c.presses()
        try:
            with checking_with(check := partial(self._check, self._stops)):
                check()
                yield
                check()
        finally:
            _last_active[self._thread] = time.monotonic()
