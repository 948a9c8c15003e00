"""From a query to the queries that workers run. Each is bound here first, so that no refusal comes late."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb

from duckstat.distributed.aggregates import Aggregates, Parts
from duckstat.distributed.files import Piece, as_read_parquet, files_matching
from duckstat.distributed.splitting import Split, key_name, refuse_what_cannot_be_split, split, value_name
from duckstat.distributed.syntax import CannotSplit, Node, Syntax, expressions_in, implied_name, replaced
from duckstat.distributed.tasks import Job, Query, versions

FINISHED = "duckstat_finished"  # the name by which `Plan.outer` reads each group's keys and aggregates
_VIRTUAL_COLUMNS = {"filename", "file_index", "file_row_number"}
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


class _Planner:
    def __init__(self, con: duckdb.DuckDBPyConnection, parameters: Sequence[Any] | Mapping[str, Any]) -> None:
        self.con, self.syntax = con, Syntax(con)
        self.aggregates = Aggregates(con, self.syntax)
        pairs = parameters.items() if isinstance(parameters, Mapping) else enumerate(parameters, 1)
        self._parameters = {f"given_{name}".lower(): value for name, value in pairs}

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

    def files(self, select: Node, scan: Node, columns: set[str]) -> list[str]:
        """Workers may have another working folder, so paths are made absolute, unless the query shows them."""
        patterns = self.query(self.select([scan["function"]["arguments"][0]["expression"]]))
        files = files_matching(self.con, self.con.execute(*patterns).fetchall()[0][0])
        may_show_paths = scan if "filename" in columns else select  # as an option of the scan, or as a virtual column
        mentions = (each["alias"] or implied_name(each) for each in expressions_in(may_show_paths))
        if "filename" in map(str.lower, mentions):
            return files
        return [name if "://" in name else os.path.abspath(name) for name in files]

    def reducing(self, scan: Node, columns: set[str], parts: Split, states: list[Node]) -> Query:
        """The files and the piece are parameters. A column of the files may hide one of DuckDB's virtual ones."""
        first, *options = scan["function"]["arguments"]
        arguments = [first | {"expression": self.syntax.expression("$duckstat_files")}, *options]
        if "filename" not in columns:
            in_piece = "list_contains($duckstat_names, filename)"
        elif "file_index" not in columns:
            in_piece = "list_contains($duckstat_places, file_index)"
        else:
            raise CannotSplit("A table with columns named both filename and file_index")
        if "file_row_number" not in columns:
            in_piece += " AND file_row_number >= $duckstat_first AND file_row_number < $duckstat_stop"
        where = self.syntax.expression(f"{in_piece} AND true")
        where["children"] += [parts.where] if parts.where else []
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
            raise CannotSplit(f"The aggregate {name}", "DuckDB cannot export its state.") from None
        if count > 1:
            raise CannotSplit(f"{name}(COLUMNS(...))", "Name the columns.")


def _merging(keys: list[str], parts: list[Parts], finishes: bool) -> Query:
    items = list(keys)
    for number, each in enumerate(parts):
        items.append(f"{each.finish if finishes else ''}({each.merge}({value_name(number)})) AS {value_name(number)}")
    return Query(f"SELECT {', '.join(items)} FROM states GROUP BY {', '.join(keys) or '()'}")


def _rehearse(plan: Plan) -> None:
    """Bind each query as a worker would, in a database that has none of the user's macros, types or variables."""
    job = plan.job
    with job.connect() as con:
        try:
            parameters = {**job.reducing.parameters, **job.piece_parameters(Piece(job.files[:1]))}
            con.execute(f"CREATE TABLE states AS FROM ({job.reducing.text}) LIMIT 0", parameters)
            con.execute(f"CREATE TABLE {FINISHED} AS FROM ({job.finishing.text}) LIMIT 0")
        except (duckdb.CatalogException, duckdb.BinderException) as error:
            raise CannotSplit("This query", f"They would say: {error}") from None
        if "getvariable(" in job.reducing.text:
            raise CannotSplit("getvariable", "Pass its value as a parameter.")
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
    _rehearse(plan)
    return plan
