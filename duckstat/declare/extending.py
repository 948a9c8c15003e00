"""The parts of the engine that a chapter may use, to define a parameter or to handle types, labels and SQL itself."""

from duckstat.engine.api import arrays
from duckstat.engine.api.native import FLOAT64, WORD, Address, at
from duckstat.engine.api.sqltypes import (
    TICKS_PER_DAY,
    Id,
    SqlType,
    list_of,
    quote_name,
    quote_path,
    quote_text,
    struct_of,
)
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.calls.derived import Derived
from duckstat.engine.calls.function import REQUIRED, Parameter
from duckstat.engine.calls.messages import plain
from duckstat.engine.catalog import function_named, import_all, listings
from duckstat.engine.memory.budgets import reserve

__all__ = [
    "FLOAT64",
    "REQUIRED",
    "TICKS_PER_DAY",
    "WORD",
    "Address",
    "Argument",
    "Call",
    "Derived",
    "Id",
    "Parameter",
    "SqlType",
    "arrays",
    "at",
    "function_named",
    "import_all",
    "list_of",
    "listings",
    "plain",
    "quote_name",
    "quote_path",
    "quote_text",
    "reserve",
    "struct_of",
]
