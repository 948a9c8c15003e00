"""Whether `memory_limit` holds for every function, on data with many levels, classes and groups."""

import multiprocessing
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import duckdb

import duckstat
from benchmarks.resident import Peak
from tests.calls import AGGREGATES, OF_SERIES, SCALARS, TRANSFORMS, calls_of

LIMIT_MB, MOST_SECONDS = 200, 8
COLUMNS = """
    i, i % {groups} AS g, hash(i, 0) % 2 = 0 AS yes, hash(i, 1) % 2 = 0 AS maybe,
    1 + hash(i, 2) % 99991 / 1000 AS x1, 1 + hash(i, 3) % 99991 / 1000 AS x2, 1 + hash(i, 4) % 99991 / 1000 AS x3,
    1 + hash(i, 5) % 9 AS x4, (1 + hash(i, 6) % 99991) / 1e5 AS p1, (1 + hash(i, 7) % 99991) / 1e5 AS p2,
    repeat('x', {length}) || hash(i, 8) % {classes} AS l1, 'level ' || hash(i, 9) % {levels} AS l2,
    hash(i, 10) % 1000 AS team
"""
SHAPES = {
    "many rows": {"rows": 4_000_000, "groups": 1, "classes": 2, "levels": 2, "length": 1},
    "many levels": {"rows": 60_000, "groups": 1, "classes": 300, "levels": 900, "length": 1},
    "many groups": {"rows": 400_000, "groups": 4000, "classes": 2, "levels": 50, "length": 1},
    "many groups and levels": {"rows": 400_000, "groups": 2000, "classes": 90, "levels": 900, "length": 1},
    "long labels": {"rows": 8000, "groups": 2000, "classes": 2, "levels": 2, "length": 20_000},
}
WIDE = f"struct_pack({', '.join(f'c{k} := hash(i, {k}) % 1000' for k in range(200))})"
# Calls whose options or arguments make them large, each with the shape that it is run on.
LARGE_CALLS = {
    "psi(x1, yes, bins := 5000)": "many groups",
    "discretize_fit(x1, 10000)": "many groups",
    "quantiles(x1, list_transform(range(1001), lambda k: k / 1000))": "many groups",
    "calibration_curve(yes, p1, bins := 10000)": "many groups",
    "bootstrap_ci(x1, 'median', resamples := 1000000)": "many levels",
    "kmeans(struct_pack(x1, x2), 1000)": "many levels",
    "ols(x1, struct_pack(x2, l1), se := 'hc3')": "many levels",
    "predict((SELECT naive_bayes(l1, struct_pack(l2)) FROM sample), sample)": "many levels",
    "predict_proba((SELECT lda(l1, struct_pack(l2)) FROM sample), sample)": "many levels",
    "ols(x1, sample, formula := 'l1 + x2 + x3', cluster := i)": "many levels",
    "glm(x4, sample, 'negative_binomial', formula := 'l2 + x2', se := 'hc3')": "many levels",
    "cox(x1, yes, sample, 'l2 + x2')": "many levels",
    "random_forest(x1, struct_pack(x2, x3, l2))": "many levels",
    "gradient_boosting(l1, struct_pack(x2, l2))": "many levels",
    "gradient_boosting(x1, struct_pack(x2, x3), max_leaf_nodes := 2048, library := 'lightgbm')": "many levels",
    "recommend((SELECT recommender(team, i % 6000 || l1) FROM sample), i % 4000, 5000)": "many levels",
    "one_hot(i % 10000) OVER ()": "many levels",
    f"corr_matrix({WIDE})": "many groups",
    f"pca({WIDE})": "many groups",
    f"ols(x1, {WIDE})": "many groups",
}


def _queries(shape: str) -> list[tuple[str, str]]:
    """A name and a query for each call. Only the results' count leaves DuckDB."""
    calls = [(call.id, f"{call}") for call in calls_of(AGGREGATES + OF_SERIES + SCALARS)]
    calls += [(call.id, f"{call} OVER (PARTITION BY g)") for call in calls_of(TRANSFORMS)]
    calls += [(call[:50], call) for call, own_shape in LARGE_CALLS.items() if own_shape == shape]
    aggregates = tuple(f"{each.name}(" for each in AGGREGATES + OF_SERIES)
    return [
        (name, f"SELECT count(v) FROM (SELECT {call} AS v FROM sample {'GROUP BY g' * call.startswith(aggregates)})")
        for name, call in calls
    ]


def _outcome(con: duckdb.DuckDBPyConnection, query: str) -> str:
    timer = threading.Timer(MOST_SECONDS, con.interrupt)
    timer.start()
    try:
        con.execute(query).fetchall()
        return "succeeded"
    except duckdb.InterruptException:
        return "stopped"
    except duckdb.OutOfMemoryException:
        return "out of memory"
    except duckdb.InvalidInputException:  # such as a third label in a test of two
        return "refused"
    finally:
        timer.cancel()


def measure(shape: str, words: list[str], spill_folder: str) -> list[tuple[float, str, str, float]]:
    """Each call's extra peak in MB, its name, its outcome and its seconds."""
    con = duckstat.connect(config={"temp_directory": spill_folder}).execute("SET enable_progress_bar = false")
    queries = [(name, query) for name, query in _queries(shape) if any(word in name for word in words)]
    columns = COLUMNS.format(**SHAPES[shape])
    con.execute(f"CREATE VIEW sample AS SELECT {columns} FROM range(100) t(i)")
    for _, query in queries:  # compiles it, and imports what it needs
        _outcome(con, query)
    con.execute(f"CREATE OR REPLACE VIEW sample AS SELECT {columns} FROM range({SHAPES[shape]['rows']}) t(i)")
    con.execute(f"SET memory_limit = '{LIMIT_MB}MB'")
    results = []
    for name, query in queries:
        peak, start = Peak(), time.perf_counter()
        outcome = _outcome(con, query)
        results.append((peak.megabytes(), name, outcome, time.perf_counter() - start))
    return results


def report(words: list[str]) -> None:
    print(f"\n| data, at a limit of {LIMIT_MB} MB | calls | largest extra peak | past 1.5 times the limit |")
    print("| --- | --- | --- | --- |")
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as spill_folder:
        for shape in SHAPES:
            results = pool.submit(measure, shape, words, spill_folder).result()
            counts = ", ".join(f"{n} {outcome}" for outcome, n in Counter(each[2] for each in results).most_common())
            size, name, *_ = max(results)
            past = [f"**{name}**, {size:.0f} MB" for size, name, *_ in results if size > 1.5 * LIMIT_MB]
            print(f"| {shape} | {counts} | {size:.0f} MB, `{name}` | {'; '.join(past) or 'none'} |", flush=True)
