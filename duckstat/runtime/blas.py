"""Keeping BLAS to one thread."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import Any

from duckstat.runtime.importing import import_uninterrupted


@cache
def _blas_pools() -> Any:
    import threadpoolctl

    import_uninterrupted("scipy.linalg")  # which has a BLAS of its own
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _on_a_new_thread(function: Callable[[], None]) -> None:
    """threadpoolctl lets only the first thread that set a limit change it, for as long as that thread lives."""
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


class _OneBlasThread:
    """A context for any number of threads. The limit is the whole process's, so the last to leave lifts it.

    BLAS's threads spin between the many small products of a fit.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit = ExitStack()

    def _set_limit(self) -> None:
        self._limit.enter_context(_blas_pools().limit(limits=1))

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                _on_a_new_thread(self._set_limit)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                _on_a_new_thread(self._limit.close)


ONE_BLAS_THREAD = _OneBlasThread()
