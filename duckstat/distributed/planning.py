"""From a query to the queries that workers run. Each is bound and checked here first, so that no refusal comes late."""

from dataclasses import dataclass

import duckdb

from duckstat.distributed.aggregates import Aggregates, Parts
from duckstat.distributed.macros import Macros
from duckstat.distributed.meaning import bound_plans, calls_in, meanings_of
from duckstat.distributed.pieces import Piece
from duckstat.distributed.scanning import VIRTUAL_COLUMNS, Paths, Scan, as_read_parquet, columns_of
from duckstat.distributed.session import SESSION_FUNCTIONS, Parameters, Variables, settings_of
from duckstat.distributed.splitting import Split, defined_names, refuse_what_cannot_be_split, split
from duckstat.distributed.syntax import CannotSplit, Node, Syntax, called_name, names_in, with_plain_calls
from duckstat.distributed.tasks import Job, set_piece, versions

FINISHED = "duckstat_finished"  # the name by which `Plan.outer` reads each group's keys and aggregates
_SAME_ON_WORKERS = {"error", "sleep_ms"}  # though DuckDB calls them volatile
_ABOUT_THE_QUERY = {"alias", "current_query", "stats", "vector_type"}  # which would describe its parts instead


@dataclass(frozen=True)
class Plan:
    job: Job
    may_divide_files: bool
    outer: str
    names: list[str]  # of the result's columns


def _check_split(con: duckdb.DuckDBPyConnection, select: Node, parts: Split, stand_in: Node) -> None:
    """The two halves, put together again, must mean to DuckDB what the query does."""
    syntax = Syntax(con)
    inner = syntax.write(parts.inner | {"from_table": stand_in})
    halves = syntax.write(parts.outer | {"from_table": syntax.table(f"({inner}) AS {FINISHED}")})
    of_query, of_halves = meanings_of(con, syntax.write(select | {"from_table": stand_in}), halves)
    if of_query is None or of_query != of_halves:
        raise CannotSplit(
            "A query with an ambiguous name or macro",
            "Write out its macros and its keys. Give each alias and lambda variable a name that means nothing else.",
        )
    for name, _ in calls_in(list(of_query)):
        if name in _ABOUT_THE_QUERY:
            raise CannotSplit(f"The function {name}", "Write out its value.")


def _refuse_what_differs_by_worker(con: duckdb.DuckDBPyConnection, inner: str) -> None:
    listing = "SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'"
    volatile = {name for (name,) in con.execute(listing).fetchall()} - _SAME_ON_WORKERS
    for name, count in calls_in(bound_plans(con, inner)):
        if name == "random":
            raise CannotSplit("random()", "Use a hash of a column that differs in each row, as in hash(id) / 2 ** 64.")
        if (name, count) == ("age", 1):
            raise CannotSplit("age(x)", "Write age(current_date, x).")
        if name in volatile | SESSION_FUNCTIONS:
            raise CannotSplit(f"The function {name}", "Each worker would give its own value.")


def _check_state(con: duckdb.DuckDBPyConnection, call: Node, state: Node, stand_in: Node) -> None:
    name = called_name(call).replace("count_star", "count")
    try:
        count = len(columns_of(con, Syntax(con).select([state], stand_in)))
    except (duckdb.NotImplementedException, duckdb.BinderException):
        raise CannotSplit(f"The aggregate {name}", "DuckDB cannot export its state for these arguments.") from None
    if count > 1:
        raise CannotSplit(f"{name}(COLUMNS(...))", "Name the columns.")


def _merging(parts: Split, of_each: list[Parts], finishes: bool) -> str:
    items = list(parts.key_names)
    for name, each in zip(parts.value_names, of_each, strict=True):
        items.append(f"{each.finish if finishes else ''}({each.merge}({name})) AS {name}")
    return f"SELECT {', '.join(items)} FROM states GROUP BY {', '.join(parts.key_names) or '()'}"


def _job_of(
    con: duckdb.DuckDBPyConnection, parts: Split, scan: Scan, paths: Paths, aggregates: Aggregates, variables: Variables
) -> Job:
    of_each = list(map(aggregates.parts_of, parts.aggregates))
    reducing = parts.inner | {"select_list": parts.keys + [each.state for each in of_each]}
    return Job(
        versions=versions(),
        settings=settings_of(con),
        variables=variables.used_by(reducing),
        files=paths.files,
        folder=paths.folder,
        keys=parts.key_names,
        reducing=Syntax(con).write(reducing | {"where_clause": scan.in_piece(reducing["where_clause"])}),
        merging=_merging(parts, of_each, finishes=False),
        finishing=_merging(parts, of_each, finishes=True),
    )


def _difference_on_a_worker(users_con: duckdb.DuckDBPyConnection, job: Job, inner: str) -> str | None:
    """Bind each query as a worker would, in a database that has none of the user's functions, types or keys."""
    with job.connect() as con:
        try:
            set_piece(con, job, Piece(job.files[:1]))
            con.execute(f"CREATE TABLE states AS FROM ({job.reducing}) LIMIT 0")
            con.execute(f"DESCRIBE {job.finishing}")
        except duckdb.Error as error:
            return f"Write out any type or function of your own. A worker would say: {str(error).splitlines()[0]}"
        if meanings_of(con, inner) != meanings_of(users_con, inner):
            return "A function or variable would be different on a worker. Write out its value."
    return None


def plan_of(con: duckdb.DuckDBPyConnection, query: str, parameters: Parameters, variables: Variables) -> Plan:
    syntax = Syntax(con)
    select = syntax.parse(query)
    refuse_what_cannot_be_split(select)
    select = variables.in_place_of_parameters(select, parameters)
    table = as_read_parquet(con, select["from_table"])
    names = [row[0] for row in con.execute(f"DESCRIBE {query}", parameters).fetchall()]  # raises for a wrong query
    scan = Scan(con, table)

    aggregates = Aggregates(con)
    macros = Macros(con, aggregates)
    written_out = macros.written_out(with_plain_calls(select, scan.names | {table["alias"].lower()}, syntax))
    parts = split(written_out, scan.names | set(VIRTUAL_COLUMNS), table["alias"], syntax, aggregates)
    mentioned = names_in(parts.inner)
    if "file_index" in mentioned - scan.names:  # whose numbers depend on which files DuckDB skips
        raise CannotSplit("file_index", "Use filename.")
    stand_in = scan.stand_in(mentioned)
    for call in parts.aggregates:
        _check_state(con, call, aggregates.parts_of(call).state, stand_in)
    _check_split(con, select, parts, stand_in)

    paths = scan.paths(mentioned)
    trees = [parts.inner, parts.outer, scan.of_worker(paths)]
    inner, outer, workers_table = variables.in_place_of_session(trees, scan.names | defined_names(written_out))
    macros.refuse_those_of_user(workers_table)
    on_stand_in = syntax.write(inner | {"from_table": stand_in})
    _refuse_what_differs_by_worker(con, on_stand_in)

    job = _job_of(con, Split(inner | {"from_table": workers_table}, outer), scan, paths, aggregates, variables)
    if difference := _difference_on_a_worker(con, job, on_stand_in):
        macros.refuse_those_of_user(inner)
        raise CannotSplit("This query", difference)
    return Plan(job, scan.may_divide_files, syntax.write(outer | {"from_table": syntax.table(FINISHED)}), names)
