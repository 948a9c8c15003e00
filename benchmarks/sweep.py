"""Every function's time on 100 rows, on one group of a million, and on 10,000 groups of 20, with the slowest first."""

import math
import sys
import threading
import time

import duckdb

import duckstat
from benchmarks.memory_limit import COLUMNS
from tests.calls import AGGREGATES, OF_SERIES, SCALARS, TRANSFORMS, SampleCall

MOST_SECONDS = 1.5
GROUPS = 10_000
_FEW_GROUPS = 50  # stand in for all, if those would take too long
_SHAPES = {"tiny": (100, 1), "large": (1_000_000, 1), "many": (20, GROUPS), "few": (20, _FEW_GROUPS)}  # rows, groups


def _queries(names: list[str]) -> dict[str, str]:
    """By function, on the table `sample`."""
    queries = {}
    for functions, rest in (
        (AGGREGATES + OF_SERIES, "AS v FROM sample GROUP BY g"),
        (TRANSFORMS, "OVER (PARTITION BY g) AS v FROM sample"),
        (SCALARS, "AS v FROM sample"),
    ):
        for function in functions:
            if not names or function.name in names:
                queries[function.name] = f"SELECT count(v) FROM (SELECT {SampleCall(function)} {rest})"
    return queries


def _seconds(con: duckdb.DuckDBPyConnection, query: str, table: str) -> float:
    """The better of two runs. It is infinite if the query was stopped, and NaN if it was refused."""
    con.execute(f"CREATE OR REPLACE VIEW sample AS FROM {table}")
    times: list[float] = []
    for _ in range(2):
        timer = threading.Timer(MOST_SECONDS, con.interrupt)
        timer.start()
        start = time.perf_counter()
        try:
            con.execute(query).fetchall()
            times.append(time.perf_counter() - start)
        except duckdb.InterruptException:
            return math.inf
        except duckdb.InvalidInputException:
            return math.nan
        finally:
            timer.cancel()
    return min(times)


def _cell(figure: float) -> str:
    return "refused" if math.isnan(figure) else "stopped" if math.isinf(figure) else f"{figure:,.1f}"


def _figures(con: duckdb.DuckDBPyConnection, query: str) -> tuple[float, float, float]:
    con.execute("CREATE OR REPLACE VIEW sample AS FROM tiny").execute(query).fetchall()  # compiles it
    tiny = _seconds(con, query, "tiny")
    for_a_group = _seconds(con, query, "many") / GROUPS
    if math.isinf(for_a_group):
        for_a_group = _seconds(con, query, "few") / _FEW_GROUPS
    return 1e6 * for_a_group, 1000 * _seconds(con, query, "large"), 1000 * tiny


def report(names: list[str]) -> None:
    """Of the functions with these names, or of all."""
    con = duckstat.connect().execute("SET enable_progress_bar = false")
    for table, (rows, groups) in _SHAPES.items():
        columns = COLUMNS.format(groups=groups, classes=2, levels=2, length=1)
        sample = f"SELECT {columns} FROM range({rows * groups}) t(i)"
        con.execute(f"CREATE TABLE {table} AS SELECT * REPLACE (i // {groups} AS i) FROM ({sample})")
    found = {name: _figures(con, query) for name, query in _queries(names).items()}
    print("\n| function | µs for each group of 20 | ms for 1M rows | ms for 100 rows |\n| --- | --: | --: | --: |")
    for name in sorted(found, key=lambda name: 0 if math.isnan(found[name][0]) else -found[name][0]):
        print(f"| `{name}` | {' | '.join(map(_cell, found[name]))} |")


if __name__ == "__main__":
    report(sys.argv[1:])
