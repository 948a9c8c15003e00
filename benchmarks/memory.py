"""How much memory queries take, each in a new process: `python -m benchmarks.memory`. It reads Linux's /proc."""

import contextlib
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import duckdb

import duckstat
from benchmarks import memory_limit
from benchmarks.resident import Peak, megabytes

ROWS = "(SELECT hash(i) / 2e19 AS x, i % 1000 AS g, i // 4 AS quad, i % 3 = 0 AS arm FROM range({}) t(i))"
STREAMED = "ttest(x, arm), r2(x, g), zscore_fit(x), anova(x, g), ols(x, struct_pack(g))"
KEPT = {"iqr_fence(x)": 1, "winsor_fit(x)": 1, "auc(arm, x)": 1, "auc(arm, x, weight := g)": 2}  # values a row
LARGE = "iqr_fence(x) summary_stats(x) trimmed_mean(x) robust_zscore_fit(x) auc(arm,x) roc_curve(arm,x)"
LARGE += " mannwhitney(x,arm) wilcoxon(x,0.5) kruskal(x,g%5) ks_test(x,arm)"
GROUPS = {"": "", "GROUP BY g": " in 1,000 groups", "GROUP BY quad": " in 1M groups"}
SPILLED = [(each.replace(",", ", "), 200_000_000, "") for each in LARGE.split()]
SPILLED += [("iqr_fence(x)", 200_000_000, "GROUP BY g")]
SPILLED += [(each, 4_000_000, "GROUP BY quad") for each in ("auc(arm, x)", "summary_stats(x)")]


def peak(expression: str, rows: int, tail: str = "") -> float:
    """The peak above what the process held after the same query on a few rows."""
    con = duckstat.connect().execute("SET enable_progress_bar = false")
    con.execute(f"SELECT {expression} FROM {ROWS.format(500_000)} {tail}").fetchall()
    extra = Peak()
    con.execute(f"SELECT {expression} FROM {ROWS.format(rows)} {tail}").fetchall()
    return extra.megabytes()


def spilled(expression: str, rows: int, tail: str, limit: str) -> tuple[float, float]:
    """The seconds and the extra peak."""
    with tempfile.TemporaryDirectory() as folder:
        con = duckstat.connect(config={"temp_directory": folder, "memory_limit": limit})
        con.execute("SET enable_progress_bar = false")
        query = f"SELECT count(v) FROM (SELECT {expression} AS v FROM {ROWS} {tail})"
        con.execute(query.format(500_000)).fetchall()
        extra, start = Peak(), time.perf_counter()
        con.execute(query.format(rows)).fetchall()
        return time.perf_counter() - start, extra.megabytes()


def beside_a_table() -> float:
    """The peak under a limit of 1 GB, which a table fills, and then values that cannot be read from disk."""
    with tempfile.TemporaryDirectory() as folder:
        con = duckstat.connect(config={"temp_directory": folder, "memory_limit": "1GB"})
        con.execute("SET enable_progress_bar = false; SELECT mean_abs_dev(1.0::DOUBLE)")
        extra = Peak()
        con.execute(f"CREATE TABLE t AS SELECT x FROM {ROWS.format(120_000_000)}")
        con.execute("SELECT mean_abs_dev(x) FROM t WHERE rowid < 100_000_000").fetchall()
        return extra.megabytes()


def spilling_report() -> None:
    print("\n| work | in memory, s | at 500 MB, s | extra memory |\n| --- | --: | --: | --: |")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for expression, rows, tail in SPILLED:
            (whole, _), (seconds, size) = (
                pool.submit(spilled, expression, rows, tail, each).result() for each in ("20GB", "500MB")
            )
            work = f"`{expression}`, {rows // 10**6}M rows{GROUPS[tail]}"
            print(f"| {work} | {whole:.1f} | {seconds:.1f} | {size:.0f} MB |", flush=True)
        print(f"\nBeside a table that fills 1 GB, the peak is {pool.submit(beside_a_table).result():.0f} MB.")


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
    if sys.argv[1:] in ([], ["spilling"]):
        spilling_report()
    if sys.argv[1:] != ["spilling"]:
        memory_limit.report(sys.argv[1:] or [""])
