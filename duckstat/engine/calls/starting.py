"""From what DuckDB keeps of a function to the function itself, and a new call of it."""

from duckstat.engine import catalog
from duckstat.engine.api import capi
from duckstat.engine.api.capi import Handle
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.function import Aggregate, BoundInPython
from duckstat.engine.memory.budgets import DATABASES, Memory


def user_data(function_number: int, database_number: int) -> int:
    """What DuckDB keeps for a function in place of a pointer. It is never 0."""
    return (function_number + 1) * DATABASES + database_number % DATABASES


def start_call(info: Handle, context: Handle) -> tuple[BoundInPython, Call]:
    number, database = divmod(capi.get("function_bind_get_user_data", info), DATABASES)
    function = catalog.function_named(list(catalog.listings)[number - 1])
    return function, Call(function.name, info, context, Memory(database), isinstance(function, Aggregate))
