"""How much memory queries take, each in a new process: `python -m benchmarks.memory`. It reads Linux's /proc."""

import contextlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import duckdb

import duckstat
from benchmarks import memory_limit
from benchmarks.resident import Peak, megabytes

ROWS = "(SELECT hash(i) / 2e19 AS x, i % 1000 AS g, i % 3 = 0 AS arm FROM range({}) t(i))"
STREAMED = "ttest(x, arm), r2(x, g), zscore_fit(x), anova(x, g), ols(x, struct_pack(g))"
KEPT = {"iqr_fence(x)": 1, "winsor_fit(x)": 1, "auc(arm, x)": 1, "auc(arm, x, weight := g)": 2}  # values a row


def peak(expression: str, rows: int, tail: str = "") -> float:
    """The peak above what the process held after the same query on a few rows."""
    con = duckstat.connect().execute("SET enable_progress_bar = false")
    con.execute(f"SELECT {expression} FROM {ROWS.format(500_000)} {tail}").fetchall()
    extra = Peak()
    con.execute(f"SELECT {expression} FROM {ROWS.format(rows)} {tail}").fetchall()
    return extra.megabytes()


def growth(connections: int, queries: int) -> float:
    """What is held after a second round of work, beyond what was held after the first. Half the queries fail."""
    mix = ["ttest(x, arm), iqr_fence(x)", "ttest(x, g::VARCHAR)", "label_encode(g) OVER ()", "winsor_fit(x, 2)"]
    held = []
    for share in (10, 1):
        for number in range(max(connections // share, 1)):
            with duckstat.connect() as con:
                for query in range(max(queries // share, 1)):
                    with contextlib.suppress(duckdb.Error):
                        con.execute(f"SELECT {mix[(number + query) % 4]} FROM {ROWS.format(300)}").fetchall()
        held.append(megabytes())
    return held[1] - held[0]


def report() -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        print("| work | extra memory |\n| --- | --: |")
        print(f"| five streaming functions, a billion rows | {pool.submit(peak, STREAMED, 10**9).result():.0f} MB |")
        for expression, values in KEPT.items():
            for rows, tail in ((10**7, ""), (10**7, "GROUP BY g"), (10**8, "")):
                size = pool.submit(peak, expression, rows, tail).result() * 1e6 / rows / values
                print(
                    f"| `{expression}`, {rows // 10**6}M rows{tail and ', 1,000 groups'} | {size:.1f} bytes a value |"
                )
        print(f"| 10,000 queries | {pool.submit(growth, 1, 10_000).result():.1f} MB |")
        print(f"| 1,000 connections | {pool.submit(growth, 1000, 1).result():.1f} MB |")


if __name__ == "__main__":
    if not sys.argv[1:]:
        report()
    memory_limit.report(sys.argv[1:] or [""])
