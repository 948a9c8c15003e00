"""Values that pass `memory_limit` go to disk, and give what NumPy, SciPy and scikit-learn give in memory."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics

import duckstat
from tests.support import assert_close, connect, field, one, result_of, run_connected, table_of

ROWS = 600_000
RANDOM = np.random.default_rng(0)
YES, WEIGHT, GROUP = RANDOM.random(ROWS) < 0.4, RANDOM.integers(0, 4, ROWS) / 3, RANDOM.integers(0, 3, ROWS)
# A third of them are 0, a third have two decimals, and the rest are distinct.
X = RANDOM.standard_t(3, ROWS) + 0.01 * YES
X = np.choose(RANDOM.integers(0, 3, ROWS), [0, X.round(2), X])
NEVER_ENDING = "(SELECT hash(i) / 1e19 AS x FROM range(10_000_000_000) t(i))"


def open_files(folder):
    """Files without names show only among the process's descriptors."""
    targets = []
    for path in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.append(os.readlink(path))
    return [target for target in targets if target.startswith(str(folder))]


@pytest.fixture
def con(tmp_path):
    """DuckDB reads the rows where they are, so the limit is all duckstat's."""
    with connect() as connection:
        connection.register("t", pa.table({"x": X, "yes": YES, "w": WEIGHT, "g": GROUP, "i": np.arange(ROWS)}))
        connection.execute(f"SET temp_directory = '{tmp_path}'; SET memory_limit = '4MB'")
        yield connection
    assert not open_files(tmp_path)
    assert not list(tmp_path.iterdir())


def test_quantiles_and_their_kin(con):
    q1, median, q3 = np.quantile(X, [0.25, 0.5, 0.75])
    shares = [0, 0.001, 0.3, 0.5, 0.77, 1]
    expected = {
        f"quantiles(x, {shares})": np.quantile(X, shares),
        "iqr_fence(x)": {"q1": q1, "q3": q3},
        "summary_stats(x)": {"median": median, "max": X.max()},
        "robust_scale_fit(x)": {"median": median, "iqr": q3 - q1},
        "robust_zscore_fit(x).mad": stats.median_abs_deviation(X, scale="normal"),
        "robust_zscore_fit(x + i).mad": stats.median_abs_deviation(X + np.arange(ROWS), scale="normal"),
        "trimmed_mean(x + 1, 0.1, 0.5)": stats.mstats.trimmed_mean(X + 1, (0.1, 0.5)),
        "winsor_mean(x + 1)": stats.mstats.winsorize(X + 1, 0.05).mean(),
        "winsor_fit(x).upper": np.sort(X)[int(0.95 * ROWS) - 1],
    }
    for call, value in expected.items():
        assert_close(one(con, call), value, where=call)


@pytest.mark.parametrize("weights", [None, WEIGHT], ids=["plain", "weighted"])
def test_auc_and_its_curves(con, weights):
    arguments = f"yes, x, weight := {1 if weights is None else 'w'}"
    assert_close(one(con, f"auc({arguments})"), metrics.roc_auc_score(YES, X, sample_weight=weights))
    expected = metrics.average_precision_score(YES, X, sample_weight=weights)
    assert_close(one(con, f"average_precision({arguments})"), expected)
    fpr, tpr, thresholds = metrics.roc_curve(YES, X, sample_weight=weights, drop_intermediate=False)
    assert one(con, f"best_threshold({arguments})") == thresholds[np.argmax(tpr - fpr)]
    curve = one(con, f"roc_curve({arguments}, max_points := 50)")
    places = np.searchsorted(-thresholds, -np.array(field(curve, "threshold")))
    assert_close(table_of(curve, "fpr tpr"), np.column_stack([fpr, tpr])[places])
    marks = np.searchsorted(fpr + tpr, np.linspace(0, 2, 50)[:-1])
    assert places.tolist() == [*np.unique(marks), len(fpr) - 1]
    assert one(con, f"pr_curve({arguments})[-1].recall") == 1


def test_rank_tests(con):
    expected = {
        "mannwhitney(x, yes)": stats.mannwhitneyu(X[YES], X[~YES]),
        "kruskal(x, g)": stats.kruskal(*(X[each == GROUP] for each in range(3))),
        "wilcoxon(x, 0.01)": stats.wilcoxon(X - 0.01),
        "wilcoxon(x, 0, 'greater')": stats.wilcoxon(X, alternative="greater"),
    }
    for side in ("two-sided", "less", "greater"):
        expected[f"ks_test(x, yes, alternative := '{side}')"] = stats.ks_2samp(X[YES], X[~YES], side)
    for call, test in expected.items():
        assert_close(one(con, call), result_of(test), rel=1e-7, where=call)


@pytest.mark.parametrize("groups", ["i % 7 = 0", "i % 40", "i // 3000", "if(i % 2 = 0, 0, i % 100)"])
def test_groups_of_any_size_and_order(con, groups):
    keys = con.sql(f"SELECT {groups} AS key FROM t").fetchnumpy()["key"]
    con.execute("SET memory_limit = '12MB'; SET threads = 1")
    calls = "quantiles(x, [0.9])[1], mean_abs_dev(x), quantiles(-x, [0.9])[1], quantiles(x + 1, [0.2])[1]"
    found = con.execute(f"SELECT {calls} FROM t GROUP BY {groups} ORDER BY {groups}").fetchall()
    for row, key in zip(found, np.unique(keys), strict=True):
        x = X[keys == key]
        assert_close(
            row, [np.quantile(x, 0.9), np.abs(x - x.mean()).mean(), np.quantile(-x, 0.9), np.quantile(x + 1, 0.2)]
        )


@pytest.mark.parametrize(
    ("setting", "call", "message"),
    [
        ("temp_directory = ''", "iqr_fence(x)", "does not fit in memory_limit"),
        ("temp_file_encryption = true", "iqr_fence(x)", "does not fit in memory_limit"),
        ("max_temp_directory_size = '3MB'", "iqr_fence(x)", r"they pass max_temp_directory_size \(2.8 MiB\)"),
        ("max_temp_directory_size = '7MB'", "iqr_fence(x)", "they pass max_temp_directory_size"),
        ("temp_directory = '/no/such/folder'", "iqr_fence(x)", "cannot be written to temp_directory .* No such file"),
        ("threads = 2", "spearman(x, i)", "does not fit in memory_limit"),
    ],
)
def test_what_cannot_spill_is_a_clear_error(con, tmp_path, setting, call, message):
    con.execute(f"SET {setting}")
    with pytest.raises(duckdb.OutOfMemoryException, match=message):
        one(con, call)
    assert one(con, "quantiles(i, [0.5])", "range(5) t(i)") == [2]
    assert not open_files(tmp_path)


def test_a_full_disk_is_a_clear_error(tmp_path):
    """A limit on the size of files stands in for it."""
    result = run_connected(f"""
import resource, signal
con.execute("SET memory_limit = '20MB'; SET temp_directory = '{tmp_path}'; SELECT iqr_fence(1)")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (30_000_000, 30_000_000))
con.execute("SELECT iqr_fence(x) FROM {NEVER_ENDING}").fetchall()
""")
    assert "File too large. Check that folder and its free space, or SET another temp_directory" in result.stderr


def test_an_interrupt_and_a_prepared_statement_leave_no_file(con, tmp_path):
    con.execute("PREPARE fence AS SELECT iqr_fence(x) FROM t")
    assert con.execute("EXECUTE fence").fetchall() == con.execute("EXECUTE fence").fetchall()
    assert not open_files(tmp_path)

    def interrupt_once_spilled():
        while not open_files(tmp_path):
            pass
        con.interrupt()

    threading.Thread(target=interrupt_once_spilled, daemon=True).start()
    with pytest.raises(duckdb.InterruptException):
        one(con, "iqr_fence(x)", NEVER_ENDING)
    assert not open_files(tmp_path)


def test_duckdb_makes_room_for_what_duckstat_holds_and_gets_it_back(tmp_path):
    """DuckDB's own files show that it has. Asking DuckDB would itself make it unload."""

    def watch(row):
        time.sleep(0.3)  # past the next checkpoint
        unloaded.append(sum(path.stat().st_size for path in tmp_path.iterdir()) / 1e6)
        return row

    with connect() as con:
        con.execute(f"SET temp_directory = '{tmp_path}'; SET memory_limit = '100MB'; SET threads = 1")
        con.execute("CREATE TABLE filling AS SELECT hash(i) FROM range(11_000_000) t(i)")
        con.create_function("watch", watch, ["BIGINT"], "BIGINT", side_effects=True)
        duckstat.aggregate(returns="BIGINT", name="kept_rows")(len)  # which never spills
        rows, unloaded = (
            "(SELECT if(i IN (0, 10_990_000, 10_999_000), watch(i), i) AS x FROM range(11_000_000) t(i))",
            [],
        )
        with pytest.raises(duckdb.OutOfMemoryException):  # as there is no room for a copy
            one(con, "py_aggregate('kept_rows', x)", rows)
        assert unloaded[0] < 2
        assert unloaded[-1] > 20
        assert one(con, "memory_usage_bytes", "duckdb_memory() WHERE tag = 'EXTENSION'") == 0
