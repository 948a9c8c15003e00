"""What the loader runs at each `LOAD`. It is run by its path, as duckstat may not yet be imported.

The loader gives it these names:

    entry_input   the address of what DuckDB passed to the extension's entry point
    table         the address of DuckDB's table of calls
    release       the release of DuckDB that the loader was built for
    presses       the address of the count of Ctrl-C, or 0 if Python was running before and knows that itself
    message       the address and the size of room for the reason of a failure
    sites         folders of packages that an isolated Python would not look in
"""

import ctypes
import importlib.util
import site
import sys
from pathlib import Path
from types import SimpleNamespace


def _import_own_package() -> None:
    """By its path, so that no other file named duckstat.py can stand in for it."""
    spec = importlib.util.spec_from_file_location("duckstat", Path(__file__).parents[1] / "__init__.py")
    assert spec
    assert spec.loader
    sys.modules["duckstat"] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules["duckstat"])
    except BaseException:
        del sys.modules["duckstat"]
        raise


def _enter(given: SimpleNamespace) -> None:
    if "duckstat" not in sys.modules:
        for folder in given.sites if given.presses else []:
            site.addsitedir(folder)
        vars(sys)["duckstat_host"] = given
        try:
            _import_own_package()
        finally:
            del vars(sys)["duckstat_host"]
    importlib.import_module("duckstat.engine.extension").enter_from_loader(given.entry_input, given.table)


def _main(given: SimpleNamespace) -> None:
    try:
        _enter(given)
    except BaseException as failure:
        reason = f"duckstat does not start in {sys.executable}: {str(failure) or type(failure).__name__}"
        if isinstance(failure, ModuleNotFoundError):
            reason += ". Install duckstat in that environment, and run `duckstat install` there."
        address, size = given.message
        (ctypes.c_char * size).from_address(address).value = reason.encode(errors="replace")[: size - 1]


if __name__ == "__loader__":
    _main(SimpleNamespace(**globals()))
