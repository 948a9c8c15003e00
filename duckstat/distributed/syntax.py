"""Queries as trees, through DuckDB's own parser."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import duckdb

from duckstat.sqltext import quote_name

Node = dict[str, Any]
INCIDENTAL = ("alias", "query_location", "query_location_length")


class CannotSplit(ValueError):
    """The query has a part that workers cannot compute apart."""

    def __init__(self, part: str, mend: str = "") -> None:
        super().__init__(part, mend)  # as they are, so that a worker's error can be made again on the client

    def __str__(self) -> str:
        part, mend = self.args
        return f"{part} cannot be split among workers. {mend}".strip()


class Syntax:
    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        self._con = con

    def parse(self, query: str) -> Node:
        statements = self._con.extract_statements(query)  # which raises for a syntax error
        [(text,)] = self._con.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
        if len(statements) != 1 or (parsed := json.loads(text))["error"]:
            raise CannotSplit("Anything but one SELECT")
        return parsed["statements"][0]["node"]

    def write(self, select: Node) -> str:
        text = json.dumps({"error": False, "statements": [{"node": select}]})
        [(query,)] = self._con.execute("SELECT json_deserialize_sql(?)", [text]).fetchall()
        return query

    def select(self, items: list[Node], table: Node | None = None) -> str:
        empty = self.parse("SELECT 1")
        return self.write(empty | {"select_list": items, "from_table": table or empty["from_table"]})

    def text(self, expression: Node) -> str:
        return self.select([expression | {"alias": ""}]).removeprefix("SELECT ")

    def table(self, text: str) -> Node:
        return self.parse(f"FROM {text}")["from_table"]

    def expression(self, text: str) -> Node:
        return self.parse(f"SELECT {text}")["select_list"][0]

    def column(self, *names: str) -> Node:
        return self.expression(".".join(map(quote_name, names)))


def expressions_in(tree: Any) -> Iterator[Node]:
    """At any depth, each before its parts."""
    if isinstance(tree, dict):
        if "class" in tree:
            yield tree
        tree = list(tree.values())
    for part in tree if isinstance(tree, list) else ():
        yield from expressions_in(part)


def replaced(tree: Any, replacement: Callable[[Node], Node | None]) -> Any:
    """A copy with each outermost expression that has a replacement replaced. It keeps the expression's alias."""
    if isinstance(tree, list):
        return [replaced(part, replacement) for part in tree]
    if not isinstance(tree, dict):
        return tree
    if "class" in tree and (new := replacement(tree)) is not None:
        return new | {"alias": tree["alias"] or implied_name(tree)}
    return {key: replaced(part, replacement) for key, part in tree.items()}


def implied_name(expression: Node) -> str:
    """A column gives its name to a result's column, or to a STRUCT's field."""
    return expression["column_names"][-1] if expression["class"] == "COLUMN_REF" else ""


def bare_name(expression: Node) -> str:
    """In lower case, if the expression is one name."""
    names = expression["column_names"] if expression["class"] == "COLUMN_REF" else []
    return names[0].lower() if len(names) == 1 else ""


def called_name(expression: Node) -> str:
    """In lower case, if the expression is a call."""
    return expression["function_name"].lower() if expression["class"] == "FUNCTION" else ""


def names_in(tree: Any) -> set[str]:
    """Those that may be of a column, in lower case. In `x.upper()`, that is x."""
    names = set()
    for each in expressions_in(tree):
        if each["class"] == "COLUMN_REF":
            names.update(each["column_names"])
        elif each["class"] == "FUNCTION":
            names.update(each["qualified_name"]["path"][:-1])
    return {name.lower() for name in names}


def with_plain_calls(tree: Any, names: set[str], syntax: Syntax) -> Any:
    """`x.abs()` becomes `abs(x)`, if x starts with one of the names."""

    def plain(node: Node) -> Node | None:
        path = node["qualified_name"]["path"] if node["class"] == "FUNCTION" else []
        if len(path) < 2 or path[0].lower() not in names:
            return None
        first = {"name": "", "expression": syntax.column(*path[:-1])}
        call = node | {"qualified_name": {"path": path[-1:]}, "arguments": [first, *node["arguments"]]}
        return with_plain_calls(call, names, syntax)

    return replaced(tree, plain)


def essence(tree: Any, table: str) -> Any:
    """What two expressions share if they mean the same. `table` is the name by which a column may be qualified."""
    if isinstance(tree, list):
        return [essence(part, table) for part in tree]
    if not isinstance(tree, dict):
        return tree
    if tree.get("class") == "COLUMN_REF":
        names = [name.lower() for name in tree["column_names"]]
        return {"column": names[1:] if len(names) > 1 and names[0] == table.lower() else names}
    return {key: essence(part, table) for key, part in tree.items() if key not in INCIDENTAL}
