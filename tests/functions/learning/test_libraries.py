"""The libraries that fit models neither warn, nor spin, nor pass the memory limit."""

import sys
import warnings

import pytest
import threadpoolctl
from sklearn import ensemble

from duckstat.functions.learning import svm
from tests.real_tables import FITS, LIBRARIES
from tests.support import one, run_connected


@pytest.mark.parametrize("name", FITS)
def test_many_classes_in_few_rows_give_no_warning(con, capfd, name):
    fit = FITS[name].format("{a: i}").removesuffix(")")
    options = {"mlp": ", epochs := 2", "adaboost": ", 3, max_depth := 9"} | dict.fromkeys(
        LIBRARIES, ", n_estimators := 2"
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        one(con, f"{fit}{options.get(name, '')})", "(SELECT 'c' || i % 25 AS y, i FROM range(30) r(i))")
        warnings.warn("the user's own", stacklevel=1)
    assert [str(each.message) for each in caught] == ["the user's own"]
    assert capfd.readouterr() == ("", "")


def test_warnings_as_errors_fail_no_fit(con, monkeypatch):
    monkeypatch.setattr(svm, "_MOST_STEPS", 5)
    with warnings.catch_warnings(action="error"):
        assert one(con, "decision_tree('c' || i % 25, {a: i}, 9).n", "range(30) r(i)") == 30
        assert "before it had converged" in one(con, "svm(sin(i), {a: i}, c := 9).note", "range(300) r(i)")
        assert one(con, "adaboost(hash(i) % 3 = 0, {a: i}, 500, 10).n", "range(300) r(i)") == 300
        with pytest.raises(UserWarning):
            warnings.warn("the user's own", stacklevel=1)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads what GNU's OpenMP prints")
@pytest.mark.parametrize("library", ["sklearn", "lightgbm", "xgboost"])
def test_openmp_is_loaded_so_that_its_threads_do_not_spin(monkeypatch, library):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    monkeypatch.setenv("OMP_DISPLAY_ENV", "verbose")
    result = run_connected(f"""
import os
con.execute("SELECT gradient_boosting(i, {{x: i}}, 1, library := '{library}') FROM range(50) t(i)").fetchall()
print(os.environ.get("OMP_WAIT_POLICY"))
""")
    assert {line.split()[-1] for line in result.stderr.splitlines() if "GOMP_SPINCOUNT" in line} == {"'0'"}
    assert result.stdout.split()[-1] == "None"


def openmp_threads():
    return min(pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "openmp")


def test_a_boosted_fit_of_10000_rows_uses_one_thread(con, monkeypatch):
    seen, fit = [], ensemble.HistGradientBoostingRegressor.fit
    monkeypatch.setattr(
        ensemble.HistGradientBoostingRegressor,
        "fit",
        lambda *given, **named: seen.append(openmp_threads()) or fit(*given, **named),
    )
    con.execute("SET threads = 4")
    one(con, "gradient_boosting(sin(i), {x: i}, 2)", "range(10000) t(i)")
    assert seen == [1]


def test_blas_has_one_thread_during_a_fit_and_the_user_has_control_afterwards(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    result = run_connected("""
import scipy.linalg, threadpoolctl
from duckstat.functions.learning import multinomial
def counts():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}
before, during, whitener = counts(), set(), multinomial._whitener
multinomial._whitener = lambda *given: during.update(counts()) or whitener(*given)
con.execute("SELECT multinomial(i % 3, {x: i}, 1) FROM range(300) t(i) GROUP BY i // 30").fetchall()
after = counts()
threadpoolctl.threadpool_limits(1)
print(during, after == before, counts())
""")
    assert result.stdout.splitlines()[-1] == "{1} True {1}"


def boosted(library, options):
    return f"gradient_boosting(y, x, {options}, min_samples_leaf := 5, library := '{library}')"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
@pytest.mark.parametrize(
    ("fit", "columns", "must_fit"),
    [
        (boosted("lightgbm", "1, max_leaf_nodes := 2048"), 100, True),
        *(
            pytest.param(*case, marks=pytest.mark.full)
            for case in [
                (boosted("xgboost", "1, max_leaf_nodes := 2048"), 100, True),
                (boosted("catboost", "1, max_leaf_nodes := 2048"), 100, True),
                (boosted("sklearn", "1, max_leaf_nodes := 2048"), 100, False),
                (boosted("lightgbm", "500, max_leaf_nodes := 2048, early_stopping := false"), 3, False),
                (boosted("xgboost", "500, max_leaf_nodes := 2048, early_stopping := false"), 3, False),
                (boosted("catboost", "150, max_leaf_nodes := 16384, early_stopping := false"), 2, False),
                ("adaboost('c' || round(20 * y), x, 1000, 0.01, max_depth := 18)", 1, False),
                ("random_forest('c' || round(20 * y), x, 200, max_leaf_nodes := 25000)", 1, False),
                ("mlp(y, x, [4096, 4096], epochs := 1)", 2, False),
            ]
        ),
    ],
)
def test_large_options_stay_within_the_memory_limit(fit, columns, must_fit):
    if "catboost" in fit:
        pytest.importorskip("catboost")
    x = ", ".join(f"x{k} := hash(i, {k}) % 100000" for k in range(columns))
    result = run_connected(f"""
import {"catboost" if "catboost" in fit else "lightgbm, xgboost"}
from benchmarks.resident import Peak
con.execute("SET enable_progress_bar = false; SET threads = 2")
con.execute("CREATE TABLE t AS SELECT hash(i) % 1000 / 1000 AS y, struct_pack({x}) AS x FROM range(25000) r(i)")
con.execute("SELECT gradient_boosting(y, x, 1) FROM (FROM t LIMIT 50)").fetchall()
con.execute("SET memory_limit = '300MB'")
peak = Peak()
try:
    [(rows,)] = con.execute({f"SELECT {fit}.n FROM t"!r}).fetchall()
except duckdb.OutOfMemoryException:
    rows = 0
print(rows, peak.megabytes())
""")
    rows, megabytes = map(float, result.stdout.split())
    assert megabytes < 1.5 * 300
    assert rows == 25_000 or not must_fit
