"""Splitting a SELECT in two: the keys and aggregates that workers compute, and all that follows from those."""

from dataclasses import dataclass

from duckstat.distributed.aggregates import Aggregates
from duckstat.distributed.syntax import CannotSplit, Node, Syntax, bare_name, essence, expressions_in, replaced

_CLAUSES = ("select_list", "where_clause", "group_expressions", "having", "modifiers")
_REFUSED = {
    "SUBQUERY": ("A subquery", "Compute its value first, and pass it as a parameter."),
    "WINDOW": ("A window function (OVER)", "Run it on the result."),
    "POSITIONAL_REFERENCE": ("A column given by its position", "Use its name."),
}


def refuse_what_cannot_be_split(select: Node) -> None:
    if select["type"] != "SELECT_NODE":
        raise CannotSplit("UNION, INTERSECT or EXCEPT")
    if select["cte_map"]["map"]:
        raise CannotSplit("WITH", "Write its expressions into the SELECT.")
    if select["sample"] or select["from_table"].get("sample"):
        raise CannotSplit("A sample (USING SAMPLE or TABLESAMPLE)", "Filter by a hash.")
    if select["qualify"]:
        raise CannotSplit("QUALIFY", "Run it on the result.")
    if len(select["group_sets"]) > 1:
        raise CannotSplit("ROLLUP, CUBE or GROUPING SETS", "Ask for states, and roll those up with merge_states.")
    for expression in expressions_in([select[clause] for clause in _CLAUSES]):
        if expression["class"] in _REFUSED:
            raise CannotSplit(*_REFUSED[expression["class"]])
        if expression["type"] == "GROUPING_FUNCTION":
            raise CannotSplit("GROUPING")


def key_name(number: int) -> str:
    return f"duckstat_key_{number}"


def value_name(number: int) -> str:
    return f"duckstat_value_{number}"


@dataclass(frozen=True)
class Split:
    keys: list[Node]
    aggregates: list[Node]
    where: Node | None
    outer: Node  # a SELECT of the columns that `key_name` and `value_name` name. It lacks its FROM.


def _is_position(key: Node) -> bool:
    return key["class"] == "CONSTANT" and key["literal"]["kind"] == "INTEGER"


def _with_aliases_written_out(select: Node, columns: set[str]) -> Node:
    """And positions, as workers have no SELECT list. A column goes before an alias of the same name, as in DuckDB."""
    lambdas = [each["lhs"] for each in expressions_in(select) if each["class"] == "LAMBDA"]
    taken = columns | {bare_name(each) for each in expressions_in(lambdas)}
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


def _keys_of(select: Node, aggregates: Aggregates) -> list[Node]:
    def has_column(item: Node) -> bool:
        return any(each["class"] in ("COLUMN_REF", "STAR") for each in expressions_in(item))

    if select["aggregate_handling"] == "FORCE_AGGREGATES":  # GROUP BY ALL
        return [item for item in select["select_list"] if has_column(item) and not aggregates.any_in(item)]
    return select["group_expressions"]


def _first_names(tree: Node) -> set[str]:
    return {each["column_names"][0].lower() for each in expressions_in(tree) if each["class"] == "COLUMN_REF"}


def split(select: Node, columns: set[str], table: str, syntax: Syntax, aggregates: Aggregates) -> Split:
    """`columns` are the table's, in lower case."""
    select = _with_aliases_written_out(replaced(select, aggregates.expanded), columns)
    keys = _keys_of(select, aggregates)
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
            return syntax.column(value_name(essence(calls, table).index(own)))
        if variables & _first_names(expression):
            return None
        if own in of_keys:
            return syntax.column(key_name(of_keys.index(own)))
        if "column" in own and (whole := {"column": own["column"][:1]}) in of_keys:  # a field of a key
            return syntax.column(key_name(of_keys.index(whole)), *own["column"][1:])
        return None

    aliases = {item["alias"].lower() for item in select["select_list"] if item["alias"]}

    def in_modifier(expression: Node) -> Node:
        """In ORDER BY, a whole item that is an alias or a position means that of the SELECT list."""
        is_in_list = bare_name(expression) in aliases or expression["class"] == "CONSTANT"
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
    if any(each["class"] == "STAR" for each in expressions_in([outer["select_list"], keys])):
        raise CannotSplit("* or COLUMNS outside an aggregate", "Name the columns.")
    if not keys and not calls:
        raise CannotSplit("A query without an aggregate or GROUP BY")
    return Split(keys, calls, select["where_clause"], outer)
