"""The libraries that fit models: importing them, and keeping them from spinning and from warning the user."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from duckstat.runtime.importing import import_uninterrupted

_is_fitting = ContextVar("is_fitting", default=False)


def import_library(name: str) -> None:
    """At bind time, and in turn with other threads.

    OpenMP reads its policy as it is loaded. By default its threads spin while they wait for each other, which on a busy
    machine takes many times as long as the work.
    """
    if name in sys.modules or "OMP_WAIT_POLICY" in os.environ:
        import_uninterrupted(name)
        return
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    try:
        import_uninterrupted(name)
    finally:
        os.environ.pop("OMP_WAIT_POLICY", None)


def import_scikit_learn() -> None:
    for module in ("ensemble", "neural_network", "svm"):
        import_library(f"sklearn.{module}")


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


class _MatchesInFit(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _is_fitting.get()


class _WarningInFit(Warning, metaclass=_MatchesInFit):
    """As a filter's category, it matches every warning inside `without_warnings`, and none outside."""


@contextmanager
def without_warnings() -> Iterator[None]:
    """For this thread and those of `map_on_threads`. `warnings.catch_warnings` would silence the user's threads too."""
    if not warnings.filters or warnings.filters[0][2] is not _WarningInFit:
        warnings.simplefilter("ignore", _WarningInFit)
    before = _is_fitting.set(True)
    try:
        yield
    finally:
        _is_fitting.reset(before)
