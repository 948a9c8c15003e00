"""Importing a module when it is first needed, which may be in the middle of a query."""

import importlib
import sys
import threading
from types import ModuleType
from typing import Any


def import_uninterrupted(name: str) -> ModuleType:
    """Import on another thread. Ctrl-C then cannot leave the module half made, and no query is charged its arrays."""
    if name in sys.modules:
        return importlib.import_module(name)  # which waits if another thread is still importing it
    failures: list[BaseException] = []

    def work() -> None:
        try:
            importlib.import_module(name)
        except BaseException as failure:
            failures.append(failure)

    helper = threading.Thread(target=work)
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

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # tools that inspect a module's globals must not set off the import
            raise AttributeError(attribute)
        value = getattr(import_uninterrupted(self._name), attribute)
        setattr(self, attribute, value)
        return value
