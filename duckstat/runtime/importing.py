"""Importing a module when it is first needed, which may be in the middle of a query."""

import concurrent.futures.thread  # noqa: F401 - SciPy needs it, and it fails to import after the main thread ends
import importlib
import sys
import threading
from types import ModuleType
from typing import Any

# Two threads that import parts of one package, one from the top and one from within, can deadlock. So they take turns.
_one_at_a_time = threading.Lock()
_IMPORTER = "duckstat importer"


def _is_locked_by_duckstats_import(name: str) -> bool:
    """From Python 3.15, no other thread can import a part of a package until the package's own import has ended."""
    return name.startswith("duckstat.") and getattr(sys.modules["duckstat"].__spec__, "_initializing", False)


def import_uninterrupted(name: str) -> ModuleType:
    """Import on another thread. Ctrl-C then cannot leave the module half made, and no query is charged its arrays."""
    if name in sys.modules or threading.current_thread().name == _IMPORTER:
        return importlib.import_module(name)  # which waits if another thread is still importing it
    if _is_locked_by_duckstats_import(name):
        return importlib.import_module(name)
    failures: list[BaseException] = []

    def work() -> None:
        try:
            with _one_at_a_time:
                importlib.import_module(name)
        except BaseException as failure:
            failures.append(failure)

    helper = threading.Thread(target=work, name=_IMPORTER)
    try:
        helper.start()
    except RuntimeError:  # Python is exiting, and starts no more threads
        return importlib.import_module(name)
    helper.join()
    if failures:
        raise failures[0]
    return sys.modules[name]


class LazyModule:
    """Stands for a module that is slow to import, until something in it is used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _load(self, attribute: str) -> Any:
        return getattr(import_uninterrupted(self._name), attribute)

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # tools that inspect a module's globals must not set off the import
            raise AttributeError(attribute)
        value = self._load(attribute)
        setattr(self, attribute, value)
        return value


class LazyPackage(LazyModule):
    """Stands for a package, each of whose modules is imported when it is first used."""

    def _load(self, attribute: str) -> Any:
        return import_uninterrupted(f"{self._name}.{attribute}")
