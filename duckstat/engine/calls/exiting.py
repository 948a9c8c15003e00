"""Letting the process exit cleanly while other threads are still at work for duckstat.

Once Python is finalizing, it kills a thread that asks for the GIL, and inside DuckDB's C++ that aborts the process.
After Python, the C libraries free their buffers, even under a thread that is still computing in them.
"""

import ctypes
import sys
import threading
import time
from collections.abc import Iterable

from duckstat.engine.calls import gate, interrupts
from duckstat.runtime.threads import helpers_at_work

_SECONDS_FOR_QUERIES = 2.0
_SECONDS_FOR_HELPERS = 0.3


def _wait_for(threads: Iterable[threading.Thread], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    others = [thread for thread in threads if thread is not threading.current_thread()]
    while any(thread.is_alive() for thread in others) and time.monotonic() < deadline:
        time.sleep(0.005)


def _skip_the_c_libraries_teardown() -> None:
    """Have the process end, with its own status, as soon as Python has finalized. Only glibc can."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.fflush(None)
        libc.on_exit(libc._exit, None)


def end_all_work() -> None:
    queries = interrupts.threads_in_queries()
    gate.shut()  # which fails those queries
    _wait_for(queries | interrupts.threads_in_queries(), _SECONDS_FOR_QUERIES)
    _wait_for(helpers_at_work(), _SECONDS_FOR_HELPERS)
    if helpers_at_work():
        _skip_the_c_libraries_teardown()
