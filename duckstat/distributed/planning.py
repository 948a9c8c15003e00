"""From a query to the queries that workers run. Each is bound here first, so that no refusal comes late."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb

from duckstat.distributed.aggregates import Aggregates, Parts
from duckstat.distributed.files import Piece, as_read_parquet, files_matching
from duckstat.distributed.splitting import Split, key_name, refuse_what_cannot_be_split, split, value_name
from duckstat.distributed.syntax import CannotSplit, Node, Syntax, bare_name, expressions_in, implied_name, replaced
from duckstat.distributed.tasks import PIECE_PARAMETERS, Job, Query, versions
from duckstat.sqltext import quote_text

FINISHED = "duckstat_finished"  # the name by which `Plan.outer` reads each group's keys and aggregates
_VIRTUAL_COLUMNS = {"filename", "file_index", "file_row_number"}
# What each worker would answer for itself: functions, and words that need no brackets.
_CLOCK_FUNCTIONS = {"now", "today", "ago", "get_current_time", "get_current_timestamp", "transaction_timestamp"}
_CLOCK_FUNCTIONS |= {"current_date", "current_localtime", "current_localtimestamp"}
_SESSION_FUNCTIONS = {"getvariable", "current_setting", "current_database", "current_catalog", "current_schema"}
_CLOCK_WORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
# Those that change what a query gives, or whether DuckDB may download.
_SETTINGS = (
    "autoinstall_known_extensions",
    "binary_as_string",
    "Calendar",
    "default_collation",
    "default_null_order",
    "default_order",
    "ieee_floating_point_ops",
    "integer_division",
    "TimeZone",
)


@dataclass(frozen=True)
class Plan:
    job: Job
    may_divide_files: bool
    outer: Query
    names: list[str]  # of the result's columns


def _described(con: duckdb.DuckDBPyConnection, query: Query) -> list[str]:
    return [row[0] for row in con.execute(f"DESCRIBE {query.text}", query.parameters).fetchall()]


def _is_parameter(expression: Node) -> bool:
    return expression["class"] == "PARAMETER"


def _called_name(expression: Node) -> str:
    return expression["function_name"].lower() if expression["class"] == "FUNCTION" else ""


def _mentions_filename(tree: Node) -> bool:
    return any((each["alias"] or implied_name(each)).lower() == "filename" for each in expressions_in(tree))


class _Planner:
    def __init__(self, con: duckdb.DuckDBPyConnection, parameters: Sequence[Any] | Mapping[str, Any]) -> None:
        self.con, self.syntax = con, Syntax(con)
        self.aggregates = Aggregates(con, self.syntax)
        pairs = parameters.items() if isinstance(parameters, Mapping) else enumerate(parameters, 1)
        self._parameters = {f"given_{name}".lower(): value for name, value in pairs} | dict.fromkeys(PIECE_PARAMETERS)

    def parse(self, query: str) -> Node:
        """Its parameters get names, so that each part of it can take its own."""

        def named(node: Node) -> Node | None:
            return node | {"identifier": f"given_{node['identifier']}".lower()} if _is_parameter(node) else None

        return replaced(self.syntax.parse(query), named)

    def query(self, select: Node) -> Query:
        used = {each["identifier"] for each in expressions_in(select) if _is_parameter(each)}
        return Query(self.syntax.write(select), {name: self._parameters[name] for name in used & set(self._parameters)})

    def select(self, items: list[Node], table: Node | None = None, **clauses: Any) -> Node:
        select = self.syntax.parse("SELECT 1") | {"select_list": items} | clauses
        return select if table is None else select | {"from_table": table}

    def with_session_values(self, select: Node, columns: set[str]) -> Node:
        """The time and the like are read here, once, and written in as constants."""

        def is_read_here(node: Node) -> bool:
            is_word = bare_name(node) in _CLOCK_WORDS - columns
            return is_word or _called_name(node) in _CLOCK_FUNCTIONS | _SESSION_FUNCTIONS

        calls = [each for each in expressions_in(select) if is_read_here(each)]
        if not calls:
            return select
        inner = self.query(self.select(calls))
        try:
            listing = f"SELECT [COLUMNS(*)::VARCHAR, typeof(COLUMNS(*))] FROM ({inner.text})"
            [values] = self.con.execute(listing, inner.parameters).fetchall()
        except duckdb.BinderException:
            raise CannotSplit("ago or current_setting of a column", "Subtract from now() instead.") from None
        casts = [f"CAST({'NULL' if text is None else quote_text(text)} AS {type})" for text, type in values]
        return replaced(
            select, lambda node: self.syntax.expression(casts[calls.index(node)]) if node in calls else None
        )

    def files(self, select: Node, scan: Node, columns: set[str]) -> list[str]:
        """Workers may have another working folder, so paths are made absolute, unless the query shows them."""
        patterns = self.query(self.select([scan["function"]["arguments"][0]["expression"]]))
        files = files_matching(self.con, self.con.execute(*patterns).fetchall()[0][0])
        if _mentions_filename(scan if "filename" in columns else select):  # as an option, or as a virtual column
            return files
        return [name if "://" in name else os.path.abspath(name) for name in files]

    def reducing(self, scan: Node, columns: set[str], parts: Split, states: list[Node]) -> Query:
        """The files and the piece are parameters. A column of the files may hide one of DuckDB's virtual ones."""
        first, *options = scan["function"]["arguments"]
        arguments = [first | {"expression": self.syntax.expression("$all_files")}, *options]
        if "filename" not in columns and not _mentions_filename(scan):
            in_piece = "list_contains($own_files, filename)"
        elif "file_index" not in columns:
            in_piece = "list_contains($own_file_indexes, file_index)"
        else:
            raise CannotSplit("A table with columns named both filename and file_index")
        if "file_row_number" not in columns:
            in_piece += " AND file_row_number >= $first_row AND file_row_number < $stop_row"
        where = self.syntax.expression(f"{in_piece} AND true")
        if parts.where:
            where["children"][-1] = parts.where  # in place of the true
        items = [key | {"alias": key_name(number)} for number, key in enumerate(parts.keys)]
        items += [state | {"alias": value_name(number)} for number, state in enumerate(states)]
        positions = [self.syntax.expression(str(number + 1)) for number in range(len(parts.keys))]
        grouping = {"group_expressions": positions, "group_sets": [list(range(len(positions)))] if positions else []}
        table = scan | {"function": scan["function"] | {"arguments": arguments}}
        return self.query(self.select(items, table, where_clause=where, **grouping))

    def check_state(self, call: Node, state: Node, scan: Node) -> None:
        name = call["function_name"].replace("count_star", "count")
        try:
            count = len(_described(self.con, self.query(self.select([state], scan))))
        except (duckdb.NotImplementedException, duckdb.BinderException):
            raise CannotSplit(f"The aggregate {name}", "DuckDB cannot export its state for these arguments.") from None
        if count > 1:
            raise CannotSplit(f"{name}(COLUMNS(...))", "Name the columns.")


def _merging(keys: list[str], parts: list[Parts], finishes: bool) -> Query:
    items = list(keys)
    for number, each in enumerate(parts):
        items.append(f"{each.finish if finishes else ''}({each.merge}({value_name(number)})) AS {value_name(number)}")
    return Query(f"SELECT {', '.join(items)} FROM states GROUP BY {', '.join(keys) or '()'}")


def _macros_of(con: duckdb.DuckDBPyConnection) -> set[tuple[str, str]]:
    listing = "SELECT lower(function_name), macro_definition FROM duckdb_functions() WHERE function_type = 'macro'"
    return set(con.execute(listing).fetchall())


def _rehearse(plan: Plan, parts: Split, users_con: duckdb.DuckDBPyConnection) -> None:
    """Bind each query as a worker would, in a database that has none of the user's macros, types or variables."""
    job = plan.job
    with job.connect() as con:
        called = set(map(_called_name, expressions_in([parts.keys, parts.aggregates, parts.where])))
        if lacking := called & {name for name, _ in _macros_of(users_con) - _macros_of(con)}:
            raise CannotSplit(f"Your macro {min(lacking)}", "Write out its body.")
        try:
            reducing = job.reducing_of(Piece(job.files[:1]))
            con.execute(f"CREATE TABLE states AS FROM ({reducing.text}) LIMIT 0", reducing.parameters)
            con.execute(f"CREATE TABLE {FINISHED} AS FROM ({job.finishing.text}) LIMIT 0")
        except (duckdb.CatalogException, duckdb.BinderException) as error:
            raise CannotSplit("This query", f"A worker would say: {error}") from None
        try:
            _described(con, plan.outer)
        except duckdb.CatalogException:  # a macro of the user's, who runs that part
            pass
        except duckdb.BinderException as error:
            raise CannotSplit(
                "This query", f"Name each key in GROUP BY. Without the rows, DuckDB says: {error}"
            ) from None


def plan_of(con: duckdb.DuckDBPyConnection, query: str, parameters: Sequence[Any] | Mapping[str, Any]) -> Plan:
    planner = _Planner(con, parameters)
    select = planner.parse(query)
    refuse_what_cannot_be_split(select)
    scan = as_read_parquet(select["from_table"], planner.syntax)
    names = _described(con, Query(query, parameters))  # type: ignore[arg-type]  # which raises for a wrong query
    columns = {
        name.lower() for name in _described(con, planner.query(planner.select([planner.syntax.expression("*")], scan)))
    }
    select = planner.with_session_values(select, columns)
    parts = split(select, columns | _VIRTUAL_COLUMNS, scan["alias"], planner.syntax, planner.aggregates)
    of_each = list(map(planner.aggregates.parts_of, parts.aggregates))
    for call, each in zip(parts.aggregates, of_each, strict=True):
        planner.check_state(call, each.state, scan)

    keys = list(map(key_name, range(len(parts.keys))))
    settings = con.execute("SELECT name, value FROM duckdb_settings() WHERE name IN ?", [list(_SETTINGS)]).fetchall()
    job = Job(
        versions(),
        dict(sorted(settings, key=lambda pair: _SETTINGS.index(pair[0]))),
        planner.files(select, scan, columns),
        keys,
        planner.reducing(scan, columns, parts, [each.state for each in of_each]),
        _merging(keys, of_each, finishes=False),
        _merging(keys, of_each, finishes=True),
    )
    outer = parts.outer | {"from_table": planner.syntax.parse(f"FROM {FINISHED}")["from_table"]}
    plan = Plan(job, "file_row_number" not in columns, planner.query(outer), names)
    _rehearse(plan, parts, con)
    return plan
