"""What workers do. They pass tables to each other as DuckDB files, the one form that keeps DuckDB's own states."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
from distributed import get_worker

import duckstat
from duckstat.distributed.pieces import Piece, as_they_are
from duckstat.distributed.session import Value
from duckstat.distributed.syntax import CannotSplit
from duckstat.sqltext import quote_name, quote_text

_SHARE_OF_MEMORY = 0.5  # of a worker's, for its queries. The rest is for the tables that it holds.


class VersionMismatch(RuntimeError):
    """A worker has other releases than the client."""


def versions() -> str:
    return f"duckstat {duckstat.__version__} on DuckDB {duckdb.__version__}"


def check_versions(worker: str, theirs: str, ours: str) -> None:
    if theirs != ours:
        raise VersionMismatch(f"The worker at {worker} has {theirs}, but this process has {ours}. Install the same.")


def check_folder(worker: str, theirs: str, ours: str | None) -> None:
    if ours is None or ours == theirs:
        return
    mend = f"The worker at {worker} runs in {theirs}. Start the workers in {ours}"
    if "=" not in ours:  # or an absolute path would add a column
        mend += ", or give absolute paths"
    raise CannotSplit("A query with a column that is read from relative paths", f"{mend}.")


class Table(NamedTuple):
    file: bytes
    rows: int


@dataclass(frozen=True)
class Job:
    """What the tasks of one query share. The last two queries read the view `states`."""

    versions: str
    settings: Mapping[str, str]
    variables: Mapping[str, Value]
    files: list[str]
    folder: str | None  # the working folder that a worker must have, if any
    keys: list[str]
    reducing: str  # which reads the variables of `set_piece`
    merging: str
    finishing: str

    def connect(self, **config: Any) -> duckdb.DuckDBPyConnection:
        con = duckstat.connect(config=config)
        con.execute("SET enable_progress_bar = false")
        for name, value in self.settings.items():
            con.execute(f"SET {name} = {quote_text(value)}")
        return con


def set_piece(con: duckdb.DuckDBPyConnection, job: Job, piece: Piece) -> None:
    """Set the query's variables, and those that say which rows it reads."""
    for name, value in job.variables.items():
        con.execute(f"SET VARIABLE {quote_name(name)} = CAST(? AS {value.type})", [value.text])
    rows = piece.rows or range(2**62)
    own = set(piece.files)
    of_piece = {
        "all_files": as_they_are(job.files),
        "own_files": piece.files,
        "own_file_indexes": [index for index, name in enumerate(job.files) if name in own],
        "first_row": rows.start,
        "stop_row": rows.stop,
    }
    for name, part in of_piece.items():
        con.execute(f"SET VARIABLE duckstat_{name} = ?", [part])


@contextmanager
def reading(con: duckdb.DuckDBPyConnection, tables: Sequence[Table], folder: str) -> Iterator[str]:
    """A query for the rows of all the tables."""
    names = [f"duckstat_in_{Path(folder).name}_{number}" for number in range(len(tables))]
    try:
        for name, table in zip(names, tables, strict=True):
            Path(folder, name).write_bytes(table.file)
            con.execute(f"ATTACH {quote_text(str(Path(folder, name)))} AS {name} (READ_ONLY, TYPE duckdb)")
        yield " UNION ALL ".join(f"FROM {name}.main.t" for name in names)
    finally:
        with suppress(duckdb.TransactionException):  # the user's has failed, and its rollback will detach them
            for name in names:
                con.execute(f"DETACH DATABASE IF EXISTS {name}")


def _table_of(con: duckdb.DuckDBPyConnection, query: str, folder: str) -> Table:
    path = Path(folder, "out")
    con.execute(f"ATTACH {quote_text(str(path))} AS out (BLOCK_SIZE 16384, STORAGE_VERSION 'latest')")
    [(rows,)] = con.execute(f"CREATE TABLE out.main.t AS {query}").fetchall()
    con.execute("DETACH out")
    table = Table(path.read_bytes(), rows)
    path.unlink()
    return table


def _run(job: Job, queries: Sequence[str], source: Piece | Sequence[Table]) -> list[Table]:
    """Dask runs a task on each of a worker's threads, so a task has one."""
    worker = get_worker()
    check_versions(worker.address, versions(), job.versions)
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as folder:
        config = {"threads": 1, "temp_directory": folder, "force_compression": "uncompressed"}
        if memory := worker.memory_manager.memory_limit:
            config["memory_limit"] = f"{int(_SHARE_OF_MEMORY * memory / worker.state.nthreads)} bytes"
        states = [] if isinstance(source, Piece) else source
        with job.connect(**config) as con, reading(con, states, folder) as all_states:
            if isinstance(source, Piece):
                check_folder(worker.address, os.getcwd(), job.folder)
                set_piece(con, job, source)
            else:
                con.execute(f"CREATE VIEW states AS {all_states}")
            return [_table_of(con, query, folder) for query in queries]


def reduce(job: Job, piece: Piece) -> Table:
    return _run(job, [job.reducing], piece)[0]


def deal(job: Job, states: Table, buckets: int) -> list[Table]:
    """By their keys, so that all the states of a group end in one bucket."""
    bucket_of = f"hash({', '.join(job.keys)}) % {buckets}"
    return _run(job, [f"FROM states WHERE {bucket_of} = {bucket}" for bucket in range(buckets)], [states])


def merge(job: Job, *states: Table) -> Table:
    return _run(job, [job.merging], states)[0]


def finish(job: Job, *states: Table) -> Table:
    return _run(job, [job.finishing], states)[0]
