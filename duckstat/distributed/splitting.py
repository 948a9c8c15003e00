"""Splitting a SELECT in two: the keys and aggregates that workers compute, and all that follows from those.

This goes by the syntax alone. `planning.py` has DuckDB confirm the result.
"""

from typing import NamedTuple

from duckstat.distributed.aggregates import Aggregates
from duckstat.distributed.session import SESSION_WORDS
from duckstat.distributed.syntax import (
    CannotSplit,
    Node,
    Syntax,
    bare_name,
    called_name,
    essence,
    expressions_in,
    implied_name,
    names_in,
    replaced,
)

_CLAUSES = ("select_list", "where_clause", "group_expressions", "having", "modifiers")
_REFUSED = {
    "SUBQUERY": ("A subquery", "Compute its value first, and pass it as a parameter."),
    "WINDOW": ("A window function (OVER)", "If it is over the groups, run it on the result."),
    "POSITIONAL_REFERENCE": ("A column given by its position", "Use its name."),
}


def refuse_what_cannot_be_split(select: Node) -> None:
    if select["type"] != "SELECT_NODE":
        raise CannotSplit("UNION, INTERSECT or EXCEPT")
    if select["cte_map"]["map"]:
        raise CannotSplit("WITH", "Write its expressions into the SELECT.")
    if select["sample"] or select["from_table"].get("sample"):
        raise CannotSplit("A sample (USING SAMPLE or TABLESAMPLE)", "Filter by a hash, as in hash(id) % 100 < 10.")
    if select["qualify"]:
        raise CannotSplit("QUALIFY", "If it is over the groups, run it on the result.")
    if len(select["group_sets"]) > 1:
        raise CannotSplit("ROLLUP, CUBE or GROUPING SETS", "Run one query for each set of keys.")
    for expression in expressions_in([select[clause] for clause in _CLAUSES]):
        if expression["class"] in _REFUSED:
            raise CannotSplit(*_REFUSED[expression["class"]])
        if expression["type"] == "GROUPING_FUNCTION":
            raise CannotSplit("GROUPING")


def _key_name(number: int) -> str:
    return f"duckstat_key_{number}"


def _value_name(number: int) -> str:
    return f"duckstat_value_{number}"


class Split(NamedTuple):
    """Two SELECTs, whose FROM is for the caller to fill."""

    inner: Node  # of the table's rows, which gives the keys and then the aggregates
    outer: Node  # of the rows of `inner`

    @property
    def keys(self) -> list[Node]:
        return self.inner["select_list"][: len(self.inner["group_expressions"])]

    @property
    def aggregates(self) -> list[Node]:
        return self.inner["select_list"][len(self.keys) :]

    @property
    def key_names(self) -> list[str]:
        return [each["alias"] for each in self.keys]

    @property
    def value_names(self) -> list[str]:
        return [each["alias"] for each in self.aggregates]


def _inner(keys: list[Node], calls: list[Node], where: Node | None, syntax: Syntax) -> Node:
    items = [key | {"alias": _key_name(number)} for number, key in enumerate(keys)]
    items += [call | {"alias": _value_name(number)} for number, call in enumerate(calls)]
    positions = ", ".join(str(number + 1) for number in range(len(keys)))
    grouped = syntax.parse(f"SELECT 1 GROUP BY {positions}" if keys else "SELECT 1")
    return grouped | {"select_list": items, "where_clause": where}


def _lambda_variables(select: Node) -> set[str]:
    return names_in([each["lhs"] for each in expressions_in(select) if each["class"] == "LAMBDA"])


def _aliases(select: Node) -> set[str]:
    return {item["alias"].lower() for item in select["select_list"] if item["alias"]}


def defined_names(select: Node) -> set[str]:
    return _aliases(select) | _lambda_variables(select)


def _is_position(key: Node) -> bool:
    return key["class"] == "CONSTANT" and key["literal"]["kind"] == "INTEGER"


def _with_fields_named(expression: Node) -> Node | None:
    """`struct_pack(x)` becomes `struct_pack(x := x)`, so that its field keeps the name when x is replaced."""
    if called_name(expression) != "struct_pack":
        return None
    arguments = replaced(expression["arguments"], _with_fields_named)
    named = [each | {"name": each["name"] or implied_name(each["expression"])} for each in arguments]
    return expression | {"arguments": named}


def _with_aliases_written_out(select: Node, columns: set[str]) -> Node:
    """And positions, as workers have no SELECT list. A column goes before an alias of the same name, as in DuckDB."""
    taken = columns | _lambda_variables(select)
    meanings: dict[str, Node] = {}

    def meaning(expression: Node) -> Node | None:
        return meanings.get(bare_name(expression))

    items = []
    for item in select["select_list"]:
        items.append(replaced(item, meaning))
        if item["alias"] and item["alias"].lower() not in taken:
            meanings[item["alias"].lower()] = items[-1]
    keys = [
        items[int(key["literal"]["text"]) - 1] if _is_position(key) else replaced(key, meaning)
        for key in select["group_expressions"]
    ]
    others = {clause: replaced(select[clause], meaning) for clause in ("where_clause", "having")}
    return select | others | {"select_list": items, "group_expressions": keys}


def _keys_of(select: Node, columns: set[str], aggregates: Aggregates) -> list[Node]:
    def has_column(item: Node) -> bool:
        has_star = any(each["class"] == "STAR" for each in expressions_in(item))
        return has_star or bool(names_in(item) - (SESSION_WORDS - columns))

    if select["aggregate_handling"] == "FORCE_AGGREGATES":  # GROUP BY ALL
        return [item for item in select["select_list"] if has_column(item) and not aggregates.any_in(item)]
    return select["group_expressions"]


def _first_names(tree: Node) -> set[str]:
    return {each["column_names"][0].lower() for each in expressions_in(tree) if each["class"] == "COLUMN_REF"}


def split(select: Node, columns: set[str], table: str, syntax: Syntax, aggregates: Aggregates) -> Split:
    """`columns` are the table's, in lower case."""
    select = _with_aliases_written_out(replaced(select, _with_fields_named), columns)
    keys = _keys_of(select, columns, aggregates)
    calls: list[Node] = []
    of_keys = essence(keys, table)

    def computed(expression: Node, variables: frozenset[str] = frozenset()) -> Node | None:
        """`variables` are those of the lambdas around it, which hide columns of the same name."""
        own = essence(expression, table)
        if expression.get("syntax_type") == "LAMBDA_KEYWORD":
            inner = variables | _first_names(expression["lhs"])
            return expression | {"expr": replaced(expression["expr"], lambda part: computed(part, inner))}
        if aggregates.is_one(expression):
            if own not in essence(calls, table):
                calls.append(expression)
            return syntax.column(_value_name(essence(calls, table).index(own)))
        if variables & _first_names(expression):
            return None
        if own in of_keys:
            return syntax.column(_key_name(of_keys.index(own)))
        if "column" in own and (whole := {"column": own["column"][:1]}) in of_keys:  # a field of a key
            return syntax.column(_key_name(of_keys.index(whole)), *own["column"][1:])
        return None

    def in_modifier(expression: Node) -> Node:
        """In ORDER BY, a whole item that is an alias or a position means that of the SELECT list."""
        is_in_list = bare_name(expression) in _aliases(select) or expression["class"] == "CONSTANT"
        return expression if is_in_list else replaced(expression, computed)

    outer = select | {
        "select_list": replaced(select["select_list"], computed),
        "where_clause": replaced(select["having"], computed),
        "modifiers": replaced(select["modifiers"], in_modifier),
        "group_expressions": [],
        "group_sets": [],
        "aggregate_handling": "STANDARD_HANDLING",
        "having": None,
    }
    stars = [each for each in expressions_in([outer["select_list"], keys]) if each["class"] == "STAR"]
    in_order = [each for each in expressions_in(outer["modifiers"]) if each["class"] == "STAR"]
    if stars or any(each["expr"] for each in in_order):  # ORDER BY ALL is a star too
        raise CannotSplit("* or COLUMNS outside an aggregate", "Name the columns.")
    if not keys and not calls:
        raise CannotSplit("A query without an aggregate or GROUP BY")
    return Split(_inner(keys, calls, select["where_clause"], syntax), outer)
