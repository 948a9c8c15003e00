"""What a query takes from its connection: settings, variables, parameters and the clock."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import duckdb

from duckstat.distributed.syntax import CannotSplit, Node, Syntax, bare_name, called_name, expressions_in, replaced
from duckstat.sqltext import quote_name, quote_text

Parameters = Sequence[Any] | Mapping[str, Any]

# Workers get these and no others, since a setting may hold a password.
SETTINGS = (
    # Whether DuckDB may fetch or load an extension
    "autoinstall_known_extensions",
    "autoload_known_extensions",
    # How a query is read
    "dialect_compatibility_mode",
    "disable_timestamptz_casts",
    "integer_division",
    "lambda_syntax",
    "legacy_disable_null_type",
    "max_expression_depth",
    "old_implicit_casting",
    "order_by_non_integer_literal",
    "preserve_identifier_case",
    "regex_match_operator_semantics",
    "table_function_identifier_conversion",
    # How values are computed and compared
    "Calendar",
    "default_collation",
    "default_null_order",
    "default_order",
    "error_on_division_by_zero",
    "ieee_floating_point_ops",
    "ignore_unknown_crs",
    "json_geometry_format",
    "TimeZone",
    # How files are read, and which of their rows are skipped by statistics
    "binary_as_string",
    "debug_disable_optimizer",
    "disabled_optimizers",
    "enable_geoparquet_conversion",
    "enable_optimizer",
    "parquet_can_have_nan",
    "parquet_use_page_index",
)
# What each worker would answer for itself: functions, and words that need no brackets.
SESSION_FUNCTIONS = {
    *("ago", "current_date", "current_localtime", "current_localtimestamp", "get_current_time"),
    *("get_current_timestamp", "now", "today", "transaction_timestamp"),
    *("current_catalog", "current_database", "current_schema", "current_schemas", "current_setting"),
    *("in_search_path", "txid_current"),
}
SESSION_WORDS = {
    *("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"),
    *("current_catalog", "current_schema"),
}


class Value(NamedTuple):
    """Of a variable. Python's own types would lose an ENUM, or a timestamp's nanoseconds."""

    text: str | None
    type: str


def settings_of(con: duckdb.DuckDBPyConnection) -> dict[str, str]:
    listing = "SELECT name, value FROM duckdb_settings(include_all := true) WHERE name IN ? ORDER BY name"
    return dict(con.execute(listing, [list(SETTINGS)]).fetchall())


class Variables:
    """The connection's. While a query runs, its parameters and the time are variables too."""

    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        self._con = con
        self._syntax = Syntax(con)
        self._added: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(duckdb.TransactionException):  # the user's has failed, and its error is the one to show
            for name in self._added:
                self._con.execute(f"RESET VARIABLE {quote_name(name)}")

    def _reference(self, name: str) -> Node:
        return self._syntax.expression(f"system.main.getvariable({quote_text(name)})")

    def _add(self, expression: str, *parameters: Any) -> Node:
        name = f"duckstat_variable_{len(self._added)}"
        self._con.execute(f"SET VARIABLE {name} = {expression}", parameters)
        self._added.append(name)
        return self._reference(name)

    def in_place_of_parameters(self, select: Node, parameters: Parameters) -> Node:
        """A `$name` that is not given is the variable of that name, as in DuckDB."""
        pairs = parameters.items() if isinstance(parameters, Mapping) else enumerate(parameters, 1)
        given = {str(name).lower(): self._add("?", value) for name, value in pairs}

        def variable(node: Node) -> Node | None:
            if node["class"] != "PARAMETER":
                return None
            return given.get(node["identifier"].lower()) or self._reference(node["identifier"])

        return replaced(select, variable)

    def in_place_of_session(self, trees: list[Node], names: set[str]) -> list[Node]:
        """The time and the like are read here, in one statement. `names` are those that mean something else."""

        def is_read_here(node: Node) -> bool:
            return bare_name(node) in SESSION_WORDS - names or called_name(node) in SESSION_FUNCTIONS

        calls = [each for each in expressions_in(trees) if is_read_here(each)]
        if not calls:
            return trees
        fields = [f"v{number} := {self._syntax.text(call)}" for number, call in enumerate(calls)]
        try:
            values = self._syntax.text(self._add(f"struct_pack({', '.join(fields)})"))
        except duckdb.BinderException:
            raise CannotSplit("ago or in_search_path of a column", "For ago(x), write now() - x.") from None
        variables = [self._add(f"{values}.v{number}") for number in range(len(calls))]
        return replaced(trees, lambda node: variables[calls.index(node)] if node in calls else None)

    def used_by(self, select: Node) -> dict[str, Value]:
        values = {}
        for call in expressions_in(select):
            if called_name(call) == "getvariable":
                name = self._syntax.text(call["arguments"][0]["expression"])
                listing = f"SELECT {name}, getvariable({name})::VARCHAR, typeof(getvariable({name}))"
                [(found, text, type)] = self._con.execute(listing).fetchall()
                if found is not None:
                    values[found] = Value(text, type)
        return values
