"""What the loader runs at each `LOAD`. It is run by its path, as duckstat may not yet be imported.

The loader gives it these names, of which all but the last are addresses:

    given      the input of the extension's entry point
    table      DuckDB's table of calls
    presses    how often Ctrl-C was pressed, or 0 if Python was running before and knows that itself
    message    room for the reason of a failure, and its size
    sites      folders of packages that an isolated Python would not look in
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


def _enter(given: int, table: int, presses: int, sites: list[str]) -> None:
    if "duckstat" not in sys.modules:
        for folder in sites if presses else []:
            site.addsitedir(folder)
        vars(sys)["duckstat_host"] = SimpleNamespace(table=table, presses=presses)
        try:
            _import_own_package()
        finally:
            del vars(sys)["duckstat_host"]
    importlib.import_module("duckstat.engine.extension").enter_from_loader(given, table)


def _main(names: SimpleNamespace) -> None:
    try:
        _enter(names.given, names.table, names.presses, names.sites)
    except BaseException as failure:
        reason = f"duckstat does not start in {sys.executable}: {str(failure) or type(failure).__name__}"
        if isinstance(failure, ModuleNotFoundError):
            reason += ". Install duckstat in that environment, and run `duckstat install` there."
        address, size = names.message
        (ctypes.c_char * size).from_address(address).value = reason.encode(errors="replace")[: size - 1]


if __name__ == "__loader__":
    _main(SimpleNamespace(**globals()))
