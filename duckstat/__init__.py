"""Statistics inside DuckDB SQL. Every database opened after `import duckstat` has the functions."""

import importlib
from typing import TYPE_CHECKING, Any

import duckdb

from duckstat.engine import catalog as _catalog
from duckstat.engine import extension as _extension

if TYPE_CHECKING:
    from duckstat.declare.python_aggregates import python_aggregate as aggregate
    from duckstat.display.showing import show
    from duckstat.functions.learning.importing import import_model

__all__ = ["aggregate", "connect", "import_model", "register", "show"]
__version__ = "0.3.0"

_IMPORTED_ON_USE = {
    "aggregate": ("duckstat.declare.python_aggregates", "python_aggregate"),
    "import_model": ("duckstat.functions.learning.importing", "import_model"),
    "show": ("duckstat.display.showing", "show"),
}

_catalog.load_listings()
_extension.install(__version__)


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module 'duckstat' has no attribute {name!r}")
    module, attribute = _IMPORTED_ON_USE[name]
    return getattr(importlib.import_module(module), attribute)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def connect(*arguments: Any, **options: Any) -> duckdb.DuckDBPyConnection:
    """Open a database with duckstat's functions. Takes the arguments of `duckdb.connect`."""
    con = duckdb.connect(*arguments, **options)
    try:
        return register(con)
    except BaseException:
        con.close()  # a notebook keeps the traceback, which would keep the database open
        raise


def register(con: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Return `con`, with duckstat's functions in its database. It is safe to repeat.

    A database that was open before duckstat was imported gets them from the loader that `duckstat install` builds.
    """
    with con.cursor() as cursor:  # leaves alone any result or transaction that `con` has open
        try:
            cursor.execute("SELECT system.main.duckstat_loaded()")
        except duckdb.CatalogException:
            _load_into(cursor)
    return con


def _load_into(con: duckdb.DuckDBPyConnection) -> None:
    try:
        con.execute("LOAD duckstat FROM duckstat")
    except duckdb.Error as error:
        raise RuntimeError(
            "This database was opened before duckstat was imported, so it needs duckstat's loader, which did not "
            f"load: {str(error).splitlines()[0]}\nRun `duckstat install` once in a terminal, if you have not. Or put "
            "`import duckstat` above the first duckdb.connect() or duckdb.sql() call. In a running session, close "
            "every connection to the database and connect again; for the one behind duckdb.sql(), run "
            "duckdb.set_default_connection(duckstat.connect())."
        ) from None
