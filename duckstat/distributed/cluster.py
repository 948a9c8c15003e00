"""Running a plan on Dask, which computes again whatever a lost worker had."""

import operator
import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from typing import Any

import duckdb
from distributed import Client, Future, LocalCluster

from duckstat.distributed import tasks
from duckstat.distributed.pieces import Piece, pieces_of
from duckstat.distributed.planning import FINISHED, Plan
from duckstat.distributed.tasks import Job, Table, VersionMismatch
from duckstat.progress import showing_progress
from duckstat.sqltext import quote_name

_PIECES_FOR_A_THREAD = 2
_FAN_IN = 8
_MANY_GROUPS = 20_000  # in one piece, past which the groups are dealt out among the workers
_MOST_BUCKETS = 64
_SHARE_OF_REDUCING = 0.9  # in the progress bar
_HERE = "127.0.0.1"


def client_at(address: str) -> Client:
    return Client(address, set_as_default=False)


@contextmanager
def local_client(workers: int | None = None) -> Iterator[Client]:
    """A process for each core. All addresses are given, as Dask would otherwise look for a route to the outside."""
    main = sys.modules["__main__"]
    spec = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)  # or workers run the script
    addresses = {"host": _HERE, "dashboard_address": f"{_HERE}:0", "worker_dashboard_address": f"{_HERE}:0"}
    try:
        with (
            LocalCluster(n_workers=workers, threads_per_worker=1, processes=True, **addresses) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield client
    finally:
        main.__spec__ = spec


def _check_workers(client: Client, job: Job) -> None:
    ours = job.versions
    for address, theirs in client.run(tasks.versions, on_error="return").items():
        if isinstance(theirs, ImportError):
            raise VersionMismatch(f"The worker at {address} cannot import duckstat: {theirs}. Install {ours} there.")
        if isinstance(theirs, str):  # any other failure is a worker that has just gone
            tasks.check_versions(address, theirs, ours)
    for address, folder in client.run(os.getcwd, on_error="ignore").items():
        tasks.check_folder(address, folder, job.folder)


def _rows_of(table: Table) -> int:
    return table.rows


class _Graph:
    """The tasks of one query."""

    def __init__(self, client: Client, plan: Plan) -> None:
        self._client = client
        self._job = plan.job
        self._sizes: list[Future] = []  # of each piece's states. They are small, so keeping them costs nothing.
        self._results: list[Future] = []

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> Future:
        return self._client.submit(task, *arguments, pure=False)

    def share_done(self) -> float:
        def share(futures: list[Future]) -> float:
            return sum(each.done() for each in futures) / max(len(futures), 1)

        return _SHARE_OF_REDUCING * share(self._sizes) + (1 - _SHARE_OF_REDUCING) * share(self._results)

    def _finished(self, states: list[Future]) -> Future:
        while len(states) > _FAN_IN:
            starts = range(0, len(states), _FAN_IN)
            states = [self._submit(tasks.merge, self._job, *states[start : start + _FAN_IN]) for start in starts]
        return self._submit(tasks.finish, self._job, *states)

    def _in_buckets(self, states: list[Future], count: int) -> list[list[Future]]:
        dealt = [self._submit(tasks.deal, self._job, each, count) for each in states]
        return [[self._submit(operator.getitem, each, bucket) for each in dealt] for bucket in range(count)]

    def results(self, pieces: list[Piece], threads: int) -> list[Table]:
        """Each group's keys and finished aggregates."""
        states = [self._submit(tasks.reduce, self._job, piece) for piece in pieces]
        try:
            self._sizes = [self._submit(_rows_of, each) for each in states]
            are_many = max(self._client.gather(self._sizes)) > _MANY_GROUPS and threads > 1
            buckets = self._in_buckets(states, min(threads, _MOST_BUCKETS)) if are_many else [states]
            self._results = list(map(self._finished, buckets))
            states = buckets = []  # so that Dask frees each once it is merged
            return self._client.gather(self._results)
        except BaseException:
            self._client.cancel(self._sizes + self._results + states)
            raise


def _stored_result(con: duckdb.DuckDBPyConnection, plan: Plan, tables: list[Table]) -> duckdb.DuckDBPyRelation:
    name = f"duckstat_result_{secrets.token_hex(4)}"
    [(keeps_order,)] = con.execute("SELECT current_setting('preserve_insertion_order')").fetchall()
    rows = plan.outer if keeps_order else f"SELECT *, row_number() OVER () AS duckstat_row FROM ({plan.outer})"
    order = "" if keeps_order else "ORDER BY duckstat_row ASC"
    with tempfile.TemporaryDirectory() as folder, tasks.reading(con, tables, folder) as finished:
        con.execute(f"CREATE TEMP TABLE {name} AS WITH {FINISHED} AS ({finished}) {rows}")
    columns = (f"#{number} AS {quote_name(each)}" for number, each in enumerate(plan.names, 1))
    return con.sql(f"SELECT {', '.join(columns)} FROM temp.{name} {order}")


def run(plan: Plan, client: Client, con: duckdb.DuckDBPyConnection, progress: bool | None) -> duckdb.DuckDBPyRelation:
    _check_workers(client, plan.job)
    threads = max(sum(client.nthreads().values()), 1)  # a cluster that grows on demand may have none yet
    pieces = pieces_of(con, plan.job.files, _PIECES_FOR_A_THREAD * threads, plan.may_divide_files)
    graph = _Graph(client, plan)
    with showing_progress(graph.share_done, progress):
        tables = graph.results(pieces, threads)
    return _stored_result(con, plan, tables)
