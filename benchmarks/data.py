"""One table of random rows, loaded into each library's own memory format."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from chdb import session

import duckstat

ROWS = 10_000_000
GROUPINGS = {"1 group": "", "1,000 groups": "g", "100,000 groups": "h"}


class Data:
    def __init__(self, **columns: np.ndarray) -> None:
        self.columns = columns
        self.con = duckstat.connect().execute("SET enable_progress_bar = false")
        self.con.from_arrow(pa.table(columns)).create("t")

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    @cached_property
    def polars(self) -> pl.DataFrame:
        return pl.DataFrame(self.columns)

    @cached_property
    def pandas(self) -> pd.DataFrame:
        return pd.DataFrame(self.columns)

    @cached_property
    def clickhouse_session(self) -> session.Session:
        source = pa.table(self.columns)  # noqa: F841 (chdb finds it by name)
        clickhouse = session.Session()
        clickhouse.query("CREATE OR REPLACE TABLE t ENGINE = Memory AS SELECT * FROM Python(source) LIMIT 0")
        for name in self.columns:
            clickhouse.query(f"ALTER TABLE t MODIFY COLUMN {name} {_CLICKHOUSE_TYPES[self[name].dtype.name]}")
        clickhouse.query("INSERT INTO t SELECT * FROM Python(source)")
        return clickhouse

    def query(self, sql: str) -> Callable[[], float]:
        return lambda: self.con.execute(sql).fetchall()[0][0]

    def sql(self, expression: str, by: str = "") -> Callable[[], float]:
        """The sum of an expression over groups or rows, in DuckDB."""
        return self.query(summed(expression, by))

    def clickhouse(self, expression: str, by: str = "") -> Callable[[], float]:
        return lambda: float(str(self.clickhouse_session.query(summed(expression, by), "CSV")))

    def polars_sum(self, expression: pl.Expr, by: str = "") -> Callable[[], float]:
        if by:
            return lambda: self.polars.group_by(by).agg(expression.alias("v"))["v"].sum()
        return lambda: self.polars.select(expression.sum()).item()


_CLICKHOUSE_TYPES = {"float64": "Float64", "int32": "Int32", "uint8": "UInt8"}


def summed(expression: str, by: str) -> str:
    return f"SELECT sum(v) FROM (SELECT {expression} AS v FROM t {by and 'GROUP BY'} {by})"


def standard(rows: int = ROWS) -> Data:
    random = np.random.default_rng(0)
    arm, x = random.integers(0, 2, rows, np.uint8), random.normal(size=rows)
    return Data(
        x=x + 0.1 * arm,
        y=x + random.normal(size=rows),
        arm=arm,
        five=random.integers(0, 5, rows, np.int32),
        g=random.integers(0, 1_000, rows, np.int32),
        h=random.integers(0, 100_000, rows, np.int32),
    )
