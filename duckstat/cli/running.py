"""Running a script of SQL statements."""

import re
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import duckdb

import duckstat
from duckstat.cli.errors import UserError
from duckstat.cli.output import Destination, whole_file
from duckstat.display.columns import Relation
from duckstat.progress import progress_bar, track_progress

Cluster = Callable[[str], duckdb.DuckDBPyRelation]  # runs a query


@contextmanager
def connect(database: str, read_only: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection whose query Ctrl-C stops at once. Left to itself, DuckDB waits for its other threads' tasks."""

    def stop(*_: object) -> None:
        con.interrupt()
        raise KeyboardInterrupt

    with duckstat.connect(database, read_only=read_only) as con:
        track_progress(con)
        before = signal.signal(signal.SIGINT, stop)
        try:
            yield con
        finally:
            signal.signal(signal.SIGINT, before)


def _is_query(statement: duckdb.Statement) -> bool:
    """DuckDB calls SHOW and DESCRIBE a SELECT too."""
    is_about_tables = re.match(r"\s*(show|desc|describe|pragma)\b", statement.query, re.IGNORECASE)
    return statement.type == duckdb.StatementType.SELECT and not is_about_tables


def _is_receipt(statement: duckdb.Statement, result: duckdb.DuckDBPyRelation) -> bool:
    """Whether the result only says that a statement such as CREATE or SET went through."""
    return statement.type != duckdb.StatementType.SELECT and result.columns in (["Count"], ["Success"])


@contextmanager
def cluster_at(address: str | None, con: duckdb.DuckDBPyConnection) -> Iterator[Cluster | None]:
    if address is None:
        yield None
        return
    from duckstat import distributed  # Dask takes a while to import

    with distributed.cluster.client_at(address) as client:
        yield partial(distributed.sql, client=client, connection=con)


def _without_closing_comments(query: str) -> str:
    """A script's last statement has all that follows its semicolon, which a relation cannot be built on."""
    starts = [start for start, kind in duckdb.tokenize(query) if kind != duckdb.token_type.comment]
    through_last_start = query.encode()[: max(starts, default=0) + 1]  # the starts count bytes
    return through_last_start.decode() if through_last_start.endswith(b";") else query


def _result_of(con: duckdb.DuckDBPyConnection, statement: duckdb.Statement, cluster: Cluster | None) -> Relation | None:
    """With a `cluster`, that runs each SELECT."""
    query = _without_closing_comments(statement.query)
    if cluster and _is_query(statement):
        return cluster(query)
    with progress_bar(con):
        result = con.sql(query)
    return None if result is None or _is_receipt(statement, result) else result


def run(con: duckdb.DuckDBPyConnection, script: str, destination: Destination, cluster: Cluster | None = None) -> None:
    """Run each statement in turn, and stop at the first that fails. A file gets the last statement's result."""
    statements = con.extract_statements(script)
    for number, statement in enumerate(statements, 1):
        if (result := _result_of(con, statement, cluster)) is None:
            continue
        if destination.path and number < len(statements):
            with progress_bar(con):
                result.fetchall()
            continue
        destination.write(con, result)
        if destination.path:
            return
    if destination.path:
        raise UserError(f"the last statement gives no rows, so {destination.path} was not written.")


def write_report(con: duckdb.DuckDBPyConnection, script: str, path: Path, cluster: Cluster | None) -> None:
    from duckstat.cli.report import report

    results = ((each.query, _result_of(con, each, cluster)) for each in con.extract_statements(script))
    with whole_file(path) as draft:
        draft.write_text(report(con, results, path.stem), "utf-8")
