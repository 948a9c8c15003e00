"""One query on a Dask cluster. Workers reduce Parquet files to states, which are merged and finished.

See docs/large-data.md.
"""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import duckdb

if find_spec("distributed") is None:
    raise ImportError("duckstat.distributed needs Dask. Run: pip install 'dask[distributed]'")

import duckstat
from duckstat.distributed.cluster import local_client, run
from duckstat.distributed.planning import plan_of
from duckstat.distributed.session import Variables
from duckstat.distributed.syntax import CannotSplit
from duckstat.distributed.tasks import VersionMismatch

__all__ = ["CannotSplit", "VersionMismatch", "sql"]


def sql(
    query: str,
    parameters: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    client: Any = None,
    connection: duckdb.DuckDBPyConnection | None = None,
    progress: bool | None = None,
) -> duckdb.DuckDBPyRelation:
    """What the query gives on one machine, computed by the workers of a Dask `client`, or of a new local cluster.

    The result is a temporary table in `connection`, by default a new database in memory. Workers take on those of its
    settings and variables that the result needs. Raises `CannotSplit`, before any work starts, for a query that it
    cannot split.
    """
    con = duckstat.connect().execute("SET enable_progress_bar = false") if connection is None else connection
    with Variables(con) as variables:
        try:
            plan = plan_of(con, query, parameters or (), variables)
        except (RecursionError, duckdb.SerializationException):
            raise CannotSplit("An expression that is nested so deeply") from None
        if client is not None:
            return run(plan, client, con, progress)
        with local_client() as own_client:
            return run(plan, own_client, con, progress)
