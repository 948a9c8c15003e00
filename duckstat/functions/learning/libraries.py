"""The libraries that fit models: importing them, and keeping them from spinning and from warning the user."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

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
