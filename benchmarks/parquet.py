"""The core functions on a Parquet file as people have it: text labels, a DECIMAL and gaps.

A floor is the same scan with DuckDB's cheapest aggregate or window, which no extension can beat.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl
import polars_ds as pds

from benchmarks.data import ROWS, Data, summed
from benchmarks.race import Race
from duckstat.sqltext import quote_path

X = pl.col("x")
_ROWS = """
    SELECT if(hash(i, 1) % 50 = 0, NULL, noise + won::INT / 10) AS x, noise + hash(i, 2) % 1000 / 1000 AS y, won,
        if(hash(i, 3) % 50 = 0, NULL, exp(3 + noise / 2))::DECIMAL(12, 2) AS price,
        ['control', 'treatment'][1 + (hash(customer, 4) % 2)::INT] AS arm, 'shop number ' || hash(i, 5) % 2000 AS shop,
        customer
    FROM (
        SELECT i, (hash(i) % 500000)::INT AS customer, hash(i, 6) % 4 = 0 AS won,
            sqrt(-2 * ln((1 + hash(i, 7) % 1e9) / 1e9)) * cos(hash(i, 8) % 1e9) AS noise
        FROM range({rows}) r(i)
    )"""
_BY_HAND = """SELECT sum(if(arm = 'control', -mean, mean)), sum(spread) FROM (
    SELECT arm, sum(x) / sum(n) AS mean, var_samp(x) + var_samp(n) + covar_samp(x, n) AS spread
    FROM (SELECT arm, sum(x) AS x, count(x) AS n FROM t GROUP BY customer, arm) GROUP BY arm)"""


class File(Data):
    """Every contender reads the file in each run."""

    def __init__(self, path: Path, of: Data, rows: int = ROWS) -> None:
        self._path = path
        self._of = of  # ClickHouse allows one session
        self.con = of.con.cursor()
        self.con.execute(f"COPY ({_ROWS.format(rows=rows)}) TO {quote_path(str(path))}")
        self.con.execute(f"CREATE TEMP VIEW t AS FROM {quote_path(str(path))}")

    def clickhouse(self, expression: str, by: str = "") -> Callable[[], float]:
        query = summed(expression, by).replace(" FROM t ", f" FROM file('{self._path}') ")
        return lambda: float(str(self._of.clickhouse_session.query(query, "CSV")))

    def polars_sum(self, expression: pl.Expr, by: str = "") -> Callable[[], float]:
        return lambda: pl.scan_parquet(self._path).select(expression.sum()).collect().item()


def _aggregates(file: File) -> Iterator[Race]:
    welch = "abs(welchTTest({}, arm = 'treatment').1)"
    peers = {"ClickHouse": file.clickhouse(welch.format("x"))}
    floor = file.sql("sum(x) + sum(strlen(arm))")
    yield Race("Parquet: ttest", file.sql("abs(ttest(x, arm).statistic)"), peers, {"ClickHouse": 1.3}, floor=floor)

    ours = file.sql("abs(ttest(price, arm).statistic)", "shop")
    peers = {"ClickHouse": file.clickhouse(welch.format("toFloat64(price)"), "shop")}
    floor = file.sql("sum(price) + sum(strlen(arm))", "shop")
    yield Race("Parquet: ttest of a DECIMAL by 2,000 text keys", ours, peers, {"ClickHouse": 2}, 1e-6, floor)

    peers = {"Polars": file.polars_sum(X.quantile(0.75, "linear") - X.quantile(0.25, "linear"))}
    yield Race("Parquet: iqr_fence", file.sql("iqr_fence(x).iqr"), peers, {"Polars": 1}, floor=file.sql("sum(x)"))

    peers = {
        "ClickHouse": file.clickhouse("arrayAUC(groupArray(y), groupArray(won))"),
        "polars-ds": file.polars_sum(pds.query_roc_auc(pl.col("won").cast(pl.UInt32), "y")),
    }
    yield Race("Parquet: auc", file.sql("auc(won, y)"), peers, dict.fromkeys(peers, 2), 1e-6)

    actual = pl.when(X.is_not_null()).then("y")
    peers = {
        "Polars": file.polars_sum(1 - (actual - X).pow(2).mean() / actual.var(0)),
        "ClickHouse": file.clickhouse("1 - avg((y - x) * (y - x)) / varPopIf(y, x IS NOT NULL)"),
    }
    floor = file.sql("sum(x) + sum(y)")
    yield Race("Parquet: r2", file.sql("r2(y, x)"), peers, dict.fromkeys(peers, 2), floor=floor)

    ours = file.sql("ab_test(x, arm, unit := customer).estimate")
    yield Race("Parquet: ab_test with unit", ours, {"SQL": file.query(_BY_HAND)}, {"SQL": 1})


def _transforms(file: File) -> Iterator[Race]:
    scaled = {"Polars": file.polars_sum(((X - X.mean()) / X.std(0)).abs())}
    clipped = {"Polars": file.polars_sum(X.clip(X.quantile(0.05, "linear"), X.quantile(0.95, "linear")))}
    two_scans = file.sql("x - (SELECT sum(x) FROM t)")
    ours = file.sql("abs(zscore_apply(x, (SELECT zscore_fit(x) FROM t)))")
    yield Race("Parquet: zscore_apply of a subquery's fit", ours, scaled, {"Polars": 1}, floor=two_scans)
    ours = file.sql("winsor_apply(x, (SELECT winsor_fit(x, method := 'linear') FROM t))")
    yield Race("Parquet: winsor_apply of a subquery's fit", ours, clipped, {"Polars": 1}, floor=two_scans)

    window = file.sql("abs(x - sum(x) OVER ())")
    yield Race("Parquet: zscore OVER ()", file.sql("abs(zscore(x) OVER ())"), scaled, {"floor": 1 / 1.15}, floor=window)
    ours = file.sql("winsor(x, method := 'linear') OVER ()")
    yield Race("Parquet: winsor OVER ()", ours, clipped, {"floor": 1 / 1.5}, floor=window)


def races(data: Data) -> Iterator[Race]:
    with tempfile.TemporaryDirectory() as folder:
        file = File(Path(folder, "sales.parquet"), data)
        yield from _aggregates(file)
        yield from _transforms(file)
