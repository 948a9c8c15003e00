"""Window frames, a fit applied without a window, and a cluster of two workers."""

import math
import tempfile
from collections.abc import Iterator
from unittest import mock

import numpy as np
import polars as pl

from benchmarks.data import Data
from benchmarks.race import Contender, Race
from duckstat import distributed
from duckstat.distributed.cluster import local_client
from duckstat.engine.calls import gate

X = pl.col("x")
QUARTILES = "list_dot_product(quantile_cont(x, [0.25, 0.75]) OVER w, [-1, 1])"


def _frames(data: Data) -> Iterator[Race]:
    rows = Data(x=data["x"][:1_000_000], i=np.arange(1_000_000))

    def summed(expression: str, frame: str = "ROWS 999 PRECEDING", count: int = 1_000_000):
        return rows.query(
            f"SELECT sum(v) FROM (SELECT {expression} AS v FROM t WHERE i < {count} WINDOW w AS (ORDER BY i {frame}))"
        )

    q1, q3 = (X.rolling_quantile(share, "linear", window_size=1000, min_samples=1) for share in (0.25, 0.75))
    fence, peers = "(iqr_fence(x) OVER w).iqr", {"quantile_cont": summed(QUARTILES), "Polars": rows.polars_sum(q3 - q1)}
    yield Race("iqr_fence, 1M moving frames of 1,000", summed(fence), peers, {"quantile_cont": 1 / 2})
    for name, expression, peer, theirs in (
        ("quantiles", "(quantiles(x, [0.25, 0.75]) OVER w)[1]", "quantile_cont", QUARTILES),
        ("winsor", "winsor(x) OVER w", "quantile_cont", QUARTILES),
        ("robust_zscore", "robust_zscore(x) OVER w", "mad", "mad(x) OVER w"),
        ("zscore", "zscore(x) OVER w", "quantile_cont", QUARTILES),
    ):
        yield Race(f"{name}, 1M moving frames", summed(expression), {peer: summed(theirs)}, tolerance=math.inf)
    peers = {"quantile_cont": summed(QUARTILES)}
    yield Race("floor: building 1M moving frames", _without_finishing(summed(fence)), peers, tolerance=math.inf)
    peers = {"quantile_cont": summed(QUARTILES, "", 100_000)}
    yield Race("iqr_fence, 100,000 growing frames", summed(fence, "", 100_000), peers, {"quantile_cont": 1 / 5})


def _without_a_window(data: Data) -> Iterator[Race]:
    scaled, clipped = (X - X.mean()) / X.std(0), X.clip(X.quantile(0.05, "linear"), X.quantile(0.95, "linear"))
    ours = data.sql("abs(zscore_apply(x, (SELECT zscore_fit(x) FROM t)))")
    yield Race("zscore_apply of a subquery's fit", ours, {"Polars": data.polars_sum(scaled.abs())}, {"Polars": 1})
    ours = data.sql("winsor_apply(x, (SELECT winsor_fit(x, method := 'linear') FROM t))")
    yield Race("winsor_apply of a subquery's fit", ours, {"Polars": data.polars_sum(clipped)}, {"Polars": 1})


def _floors(data: Data) -> Iterator[Race]:
    """What is left of a slow case without its statistic."""
    grouped = {"ClickHouse": data.clickhouse("-welchTTest(x, arm).1", "h")}
    ours = data.sql("var_samp(x) FILTER (arm = 0) + var_samp(x) FILTER (arm = 1)", "h")
    yield Race("floor: DuckDB's two variances, 100,000 groups", ours, grouped, tolerance=math.inf)
    quartiles = {"Polars": data.polars_sum(X.quantile(0.75, "linear") - X.quantile(0.25, "linear"))}
    yield Race(
        "floor: keeping 10M values", _without_finishing(data.sql("iqr_fence(x).iqr")), quartiles, tolerance=math.inf
    )


def _without_finishing(query: Contender) -> Contender:
    def run() -> float:
        with mock.patch.dict(gate._handlers, {gate.FINALIZE: lambda *_: None}):
            query()
        return 0

    return run


def races(data: Data) -> Iterator[Race]:
    yield from _frames(data)
    yield from _without_a_window(data)
    yield from _floors(data)


def cluster_race() -> None:
    """On 400M rows in eight files."""
    rows = "SELECT i % 1000 AS shop, hash(i) % 10000 / 100 AS x, hash(i, 1) % 2 = 0 AS arm FROM range(50_000_000) t(i)"
    with tempfile.TemporaryDirectory() as folder, local_client(1) as one, local_client(2) as two:
        for number in range(8):
            Data(none=np.zeros(1)).con.execute(f"COPY ({rows}) TO '{folder}/{number}.parquet'")
        query = f"SELECT ttest(x, arm).statistic AS t, count(*) FROM '{folder}/*.parquet' GROUP BY shop"

        def on(client) -> float:
            return distributed.sql(query, client=client, progress=False).sum("t").fetchall()[0][0]

        peers = {"1 worker": lambda: on(one)}
        Race("distributed ttest, 400M rows, 2 workers", lambda: on(two), peers, {"1 worker": 1.6}).run()
