"""Which calls in a query are aggregates, and how each is taken apart."""

from typing import NamedTuple

import duckdb

from duckstat.distributed.syntax import CannotSplit, Node, called_name, expressions_in
from duckstat.engine.catalog import listings

_IN_ROW_ORDER = {"first", "last", "list", "array_agg", "string_agg", "listagg", "group_concat"}


class Parts(NamedTuple):
    state: Node
    merge: str  # the names of the functions that merge and finish it
    finish: str


def _renamed(call: Node, name: str) -> Node:
    return call | {"function_name": name, "qualified_name": {"path": [*call["qualified_name"]["path"][:-1], name]}}


class Aggregates:
    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        listing = "SELECT lower(function_name) FROM duckdb_functions() WHERE function_type = 'aggregate'"
        self._names = {name for (name,) in con.execute(listing).fetchall()}
        self._twins = {name: listings[f"{name}_state"] for name in listings if f"{name}_state" in listings}

    def is_one(self, expression: Node) -> bool:
        return called_name(expression) in self._names

    def any_in(self, expression: Node) -> bool:
        return any(map(self.is_one, expressions_in(expression)))

    def parts_of(self, call: Node) -> Parts:
        name = called_name(call)
        if call["distinct"]:
            raise CannotSplit(f"{name}(DISTINCT ...)", f"Group by its argument too, and run {name} on the result.")
        if name in _IN_ROW_ORDER and not call["order_bys"]["orders"]:
            raise CannotSplit(f"{name} without ORDER BY", f"Write {name}(x ORDER BY ...).")
        twin = self._twins.get(name)
        if twin and twin.topic == "python_aggregates":
            raise CannotSplit(f"The Python aggregate {name}", "Workers do not have its code.")
        if twin:
            return Parts(_renamed(call, twin.name), "merge_states", "finish")
        if name == "merge_states" or name.removesuffix("_state") in self._twins:
            return Parts(call, "merge_states", "")
        if call["export_state"]:
            return Parts(call, "combine_aggr", "")
        return Parts(call | {"export_state": True}, "combine_aggr", "finalize")
