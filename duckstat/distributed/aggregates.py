"""Which calls in a query are aggregates, and how each is taken apart."""

from typing import NamedTuple

import duckdb

from duckstat.distributed.syntax import CannotSplit, Node, Syntax, bare_name, expressions_in, replaced
from duckstat.engine.catalog import listings

_IN_ROW_ORDER = {"first", "last", "list", "array_agg", "string_agg", "listagg", "group_concat"}


class Parts(NamedTuple):
    state: Node
    merge: str  # the names of the functions that merge and finish it
    finish: str


def _renamed(call: Node, name: str) -> Node:
    return call | {"function_name": name, "qualified_name": {"path": [*call["qualified_name"]["path"][:-1], name]}}


class Aggregates:
    def __init__(self, con: duckdb.DuckDBPyConnection, syntax: Syntax) -> None:
        self._syntax, self._names = syntax, set()
        self._macros: dict[tuple[str, int], tuple[list[str], str]] = {}  # by name and number of parameters
        listing = "SELECT lower(function_name), function_type, parameters, macro_definition FROM duckdb_functions()"
        for name, kind, parameters, body in con.execute(
            f"{listing} WHERE function_type IN ('aggregate', 'macro')"
        ).fetchall():
            if kind == "aggregate":
                self._names.add(name)
            else:
                self._macros[name, len(parameters)] = [each.lower() for each in parameters], body
        self._twins = {name: listings[f"{name}_state"] for name in listings if f"{name}_state" in listings}

    def is_one(self, expression: Node) -> bool:
        return expression["class"] == "FUNCTION" and expression["function_name"].lower() in self._names

    def any_in(self, expression: Node) -> bool:
        return any(map(self.is_one, expressions_in(expression)))

    def expanded(self, call: Node) -> Node | None:
        """The body of a macro that has an aggregate, such as geomean, with the call's arguments put in."""
        key = (call["function_name"].lower(), len(call["arguments"])) if call["class"] == "FUNCTION" else None
        if key not in self._macros or any(argument["name"] for argument in call["arguments"]):
            return None
        if "system" in call["qualified_name"]["path"]:  # the built-in that a macro of the same name wraps
            return None
        parameters, text = self._macros[key]
        body = replaced(self._syntax.expression(text), self.expanded)
        if not self.any_in(body):
            return None
        if call["filter"] or call["distinct"] or call["order_bys"]["orders"]:
            raise CannotSplit(f"The macro {key[0]} with FILTER, DISTINCT or ORDER BY", "Write out its aggregates.")
        arguments = [replaced(argument["expression"], self.expanded) for argument in call["arguments"]]
        given = dict(zip(parameters, arguments, strict=True))
        return replaced(body, lambda part: given.get(bare_name(part)))

    def parts_of(self, call: Node) -> Parts:
        name = call["function_name"].lower()
        if call["distinct"]:
            raise CannotSplit(f"{name}(DISTINCT ...)", "For a count, approx_count_distinct can.")
        if name in _IN_ROW_ORDER and not call["order_bys"]["orders"]:
            raise CannotSplit(f"{name} without ORDER BY", f"Write {name}(x ORDER BY ...), or use any_value.")
        twin = self._twins.get(name)
        if twin and twin.topic == "python_aggregates":
            raise CannotSplit(f"The Python aggregate {name}", "Workers do not have its code.")
        if twin:
            return Parts(_renamed(call, twin.name), "merge_states", "finish")
        if name == "merge_states" or name.removesuffix("_state") in self._twins:
            return Parts(call, "merge_states", "")
        return Parts(call | {"export_state": True}, "combine_aggr", "finalize")
