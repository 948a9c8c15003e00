"""What workers do. They pass tables to each other as DuckDB files, the one form that keeps DuckDB's own states."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
from distributed import get_worker

import duckstat
from duckstat.distributed.files import Piece
from duckstat.sqltext import quote_text, without_globs

_SHARE_OF_MEMORY = 0.5  # of a worker's, for its queries. The rest is for the tables that it holds.
PIECE_PARAMETERS = ("all_files", "own_files", "own_file_indexes", "first_row", "stop_row")


class VersionMismatch(RuntimeError):
    """A worker has other releases than the client."""


def versions() -> str:
    return f"duckstat {duckstat.__version__} on DuckDB {duckdb.__version__}"


def check_versions(worker: str, theirs: str, ours: str) -> None:
    if theirs != ours:
        raise VersionMismatch(f"The worker at {worker} has {theirs}, but this process has {ours}. Install the same.")


class Query(NamedTuple):
    text: str
    parameters: Mapping[str, Any] = {}


class Table(NamedTuple):
    file: bytes
    rows: int


@dataclass(frozen=True)
class Job:
    """What the tasks of one query share. The last two queries read the view `states`."""

    versions: str
    settings: Mapping[str, str]
    files: list[str]
    keys: list[str]
    reducing: Query  # whose PIECE_PARAMETERS have no values yet
    merging: Query
    finishing: Query

    def reducing_of(self, piece: Piece) -> Query:
        """Every worker is given all the files, so that all see the same columns and types. DuckDB skips the others."""
        rows, own = piece.rows or range(2**62), set(piece.files)
        indexes = [index for index, name in enumerate(self.files) if name in own]
        values = (list(map(without_globs, self.files)), piece.files, indexes, rows.start, rows.stop)
        of_piece, (text, used) = dict(zip(PIECE_PARAMETERS, values, strict=True)), self.reducing
        return Query(text, {name: of_piece.get(name, value) for name, value in used.items()})

    def connect(self, **config: Any) -> duckdb.DuckDBPyConnection:
        con = duckstat.connect(config=config)
        for name, value in self.settings.items():
            con.execute(f"SET {name} = {quote_text(value)}")
        return con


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


def _table_of(con: duckdb.DuckDBPyConnection, query: Query, folder: str) -> Table:
    path = Path(folder, "out")
    con.execute(f"ATTACH {quote_text(str(path))} AS out (BLOCK_SIZE 16384, STORAGE_VERSION 'latest')")
    [(rows,)] = con.execute(f"CREATE TABLE out.main.t AS {query.text}", query.parameters).fetchall()
    con.execute("DETACH out")
    table = Table(path.read_bytes(), rows)
    path.unlink()
    return table


def _run(job: Job, queries: Sequence[Query], states: Sequence[Table] = ()) -> list[Table]:
    """Dask runs a task on each of a worker's threads, so a task has one."""
    worker = get_worker()
    check_versions(worker.address, versions(), job.versions)
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as folder:
        config = {"threads": 1, "temp_directory": folder, "force_compression": "uncompressed"}
        if memory := worker.memory_manager.memory_limit:
            config["memory_limit"] = f"{int(_SHARE_OF_MEMORY * memory / worker.state.nthreads)} bytes"
        with job.connect(**config) as con, reading(con, states, folder) as all_states:
            if states:
                con.execute(f"CREATE VIEW states AS {all_states}")
            return [_table_of(con, query, folder) for query in queries]


def reduce(job: Job, piece: Piece) -> Table:
    return _run(job, [job.reducing_of(piece)])[0]


def deal(job: Job, states: Table, buckets: int) -> list[Table]:
    """By their keys, so that all the states of a group end in one bucket."""
    bucket_of = f"hash({', '.join(job.keys)}) % {buckets}"
    return _run(job, [Query(f"FROM states WHERE {bucket_of} = {bucket}") for bucket in range(buckets)], [states])


def merge(job: Job, *states: Table) -> Table:
    return _run(job, [job.merging], states)[0]


def finish(job: Job, *states: Table) -> Table:
    return _run(job, [job.finishing], states)[0]
