"""Running a script of SQL statements."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

import duckstat
from duckstat.cli.errors import UserError
from duckstat.cli.output import Destination
from duckstat.cli.progress import progress_bar, track_progress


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


def _is_receipt(statement: duckdb.Statement, result: duckdb.DuckDBPyRelation) -> bool:
    """Whether the result only says that a statement such as CREATE or SET went through."""
    return statement.type != duckdb.StatementType.SELECT and result.columns in (["Count"], ["Success"])


def run(con: duckdb.DuckDBPyConnection, script: str, destination: Destination) -> None:
    """Run each statement in turn, and stop at the first that fails. A file gets the last statement's result."""
    statements = con.extract_statements(script)
    for number, statement in enumerate(statements, 1):
        with progress_bar(con):
            if destination.path and number < len(statements):
                con.execute(statement).fetchall()
                continue
            result = con.sql(statement.query)
        if result is not None and not _is_receipt(statement, result):
            destination.write(con, result)
            if destination.path:
                return
    if destination.path:
        raise UserError(f"the last statement gives no rows, so {destination.path} was not written.")
