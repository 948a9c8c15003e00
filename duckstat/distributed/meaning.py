"""What a query means to DuckDB: its bound plan, in which every name, macro and cast is resolved.

A query is split by its syntax alone, which can mistake a name. So the split is used only if it means the same.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import duckdb

from duckstat.distributed.syntax import INCIDENTAL, CannotSplit, Node

_NUMBERING = ("table_index", "unnest_index")


class Meaning(NamedTuple):
    """Expressions are written out down to the table's columns, so it does not matter which step computes one."""

    columns: list[Any]
    steps: list[Any]  # that filter, group, sort or limit the rows


def _written_out(tree: Any, columns: list[Any] | None) -> Any:
    """A reference is to one of `columns`. In a lambda it is to the lambda's own inputs, and is left as it is."""
    if isinstance(tree, list):
        return [_written_out(part, columns) for part in tree]
    if not isinstance(tree, dict):
        return tree
    if tree.get("expression_class") == "BOUND_REF" and columns is not None:
        return columns[tree["index"]]
    return {
        key: _written_out(part, None if key == "lambda_expr" else columns)
        for key, part in tree.items()
        if key not in INCIDENTAL + _NUMBERING
    }


def _of_operator(operator: Node) -> Meaning:
    if len(operator["children"]) > 1 and operator["type"] != "LOGICAL_CROSS_PRODUCT":
        raise CannotSplit("A macro with a subquery", "If it takes keys or aggregates, call it on the result.")
    inputs = list(map(_of_operator, operator["children"]))
    columns = [column for each in inputs for column in each.columns]
    steps = [step for each in inputs for step in each.steps]
    own = _written_out(operator | {"children": []}, columns)
    match operator["type"]:
        case "LOGICAL_PROJECTION":
            return Meaning(own["expressions"], steps)
        case "LOGICAL_AGGREGATE_AND_GROUP_BY":
            keys = {json.dumps(key) for key in own["groups"]}
            return Meaning(own["groups"] + own["expressions"], [*steps, {"keys": sorted(keys)}])
        case "LOGICAL_UNNEST":
            return Meaning(columns + own["expressions"], [*steps, own])
        case "LOGICAL_GET":  # a table that a macro reads
            return Meaning([own | {"column": each} for each in own["column_indexes"]], [*steps, own])
        case _:
            return Meaning(columns, [*steps, own])


def bound_plans(con: duckdb.DuckDBPyConnection, *queries: str) -> list[Node]:
    """Each has either `plans` or an `error_message`. One statement binds them all, so that `now()` is the same."""
    rows = con.execute("SELECT json_serialize_plan(unnest(?), optimize := false)", [queries]).fetchall()
    return [json.loads(re.sub(r'(?<=":)NAN\b', "NaN", text), parse_float=str, parse_constant=str) for (text,) in rows]


def meanings_of(con: duckdb.DuckDBPyConnection, *queries: str) -> list[Meaning | None]:
    """None for one that DuckDB cannot bind."""
    return [None if each["error"] else _of_operator(each["plans"][0]) for each in bound_plans(con, *queries)]


def calls_in(tree: Any) -> Iterator[tuple[str, int]]:
    """The name and the number of arguments of each scalar function in a bound plan."""
    if isinstance(tree, dict):
        if tree.get("expression_class") == "BOUND_FUNCTION":
            yield tree["qname"]["path"][-1], len(tree["children"])
        tree = list(tree.values())
    for part in tree if isinstance(tree, list) else ():
        yield from calls_in(part)
