import os

import numpy as np
import pytest

import duckstat
from duckstat.engine.api import capi
from duckstat.engine.api.sqltypes import DOUBLE, struct_of
from duckstat.engine.calls.results import as_arrow
from tests.support import each, one, run_connected, run_python

R2 = "r2(i, i) FROM range(3) t(i)"


def test_import_reaches_the_default_database_and_plain_connections():
    result = run_python(
        f"import duckdb, duckstat; print(duckdb.sql('SELECT {R2}').fetchall()[0],"
        f"duckdb.connect().sql('SELECT {R2}').fetchall()[0])"
    )
    assert result.stdout == "(1.0,) (1.0,)\n"


@pytest.mark.parametrize(("query", "needed"), [(R2, set()), ("ttest(i, i % 2) FROM range(9) t(i)", {"scipy.special"})])
def test_a_query_imports_only_what_it_uses(con, query, needed):
    con.execute(f"SELECT {query}").fetchall()  # so that it is cached
    slow = {"pandas", "scipy.special", "scipy.stats", "matplotlib", "numba", "duckstat.functions.models"}
    result = run_python(
        f"import sys, duckstat; duckstat.connect().sql('SELECT {query}').fetchall(); print({slow} & set(sys.modules))"
    )
    assert result.stdout == f"{needed}\n"


def test_importing_the_module_of_a_function_is_what_declares_it():
    result = run_python("""
import sys, duckstat
from duckstat.engine import catalog

class Watched(dict):
    def __setitem__(self, name, function):
        if catalog.listings[name].kind != "macro" and not sys.modules[function.module].__spec__._initializing:
            print(name)
        super().__setitem__(name, function)

catalog.registered = Watched()
catalog.import_all()
print(set(catalog.listings) == set(catalog.registered))
""")
    assert (result.stdout, result.stderr) == ("True\n", "")


def test_register_says_what_to_do_about_a_database_opened_earlier(tmp_path):
    code = "import duckdb; con = duckdb.connect(); import duckstat; duckstat.register(con)"
    message = run_python(code, env={"HOME": str(tmp_path)}).stderr
    assert "Run `duckstat install` once" in message
    assert "put `import duckstat` above the first duckdb.connect()" in message


def test_the_advice_for_the_default_database_works():
    result = run_python(
        "import duckdb; duckdb.sql('SELECT 1').fetchall(); import duckstat;"
        f"duckdb.set_default_connection(duckstat.connect()); print(duckdb.sql('SELECT {R2}').fetchall()[0])"
    )
    assert result.stdout == "(1.0,)\n"


def test_the_advice_works_while_a_notebook_keeps_the_error(tmp_path):
    result = run_python(
        f"""
import duckdb
early = duckdb.connect("a.duckdb")
import duckstat
try:
    duckstat.connect("a.duckdb")
except RuntimeError as error:
    kept = error
early.close()
print(duckstat.connect("a.duckdb").sql("SELECT {R2}").fetchall())
""",
        cwd=tmp_path,
    )
    assert result.stdout == "[(1.0,)]\n"


def test_reloading_works_and_a_second_copy_is_refused_without_harm():
    result = run_python(f"""
import importlib, sys, duckdb, duckstat
print(importlib.reload(duckstat).connect().sql("SELECT {R2}").fetchall())
first_copy = [sys.modules.pop(name) for name in list(sys.modules) if name.startswith("duckstat")]
try:
    import duckstat
except ImportError as error:
    print(str(error).endswith("Restart Python."))
print(duckdb.connect().sql("SELECT {R2}").fetchall())
""")
    assert (result.stdout, result.stderr) == ("[(1.0,)]\nTrue\n[(1.0,)]\n", "")


def test_compiling_cannot_be_turned_off():
    result = run_python("import duckstat", env={"NUMBA_DISABLE_JIT": "1"})
    assert result.stderr.endswith("NUMBA_DISABLE_JIT is set. Unset it.\n")


def test_register_is_safe_to_repeat_and_leaves_an_open_result_alone(con):
    con.execute("SELECT 42")
    assert duckstat.register(duckstat.register(con)) is con
    assert con.fetchall() == [(42,)]


@pytest.mark.parametrize("version", ["1.4.1", "2.0.0", "2.1.0", "3.0.0.dev12"])
def test_an_unsupported_duckdb_is_refused(version):
    result = run_python(f"import duckdb; duckdb.__version__ = '{version}'; import duckstat")
    assert f"ImportError: duckstat needs DuckDB 2.0.1 or a later 2.0 release, but DuckDB {version}" in result.stderr


def test_views_cursors_and_read_only_files_work_and_nothing_is_stored(tmp_path):
    path = tmp_path / "stats.duckdb"
    with duckstat.connect(path) as con:
        con.execute(f"CREATE VIEW v AS SELECT {R2}")
    with duckstat.connect(path, read_only=True, config={"threads": 1}) as con:
        assert con.cursor().execute("FROM v").fetchall() == [(1.0,)]
    count = "SELECT count(*) FROM duckdb_functions() WHERE NOT internal"
    assert (
        run_python(f"import duckdb; print(duckdb.connect({str(path)!r}).sql({count!r}).fetchall()[0])").stdout
        == "(0,)\n"
    )


def test_parameters_pivot_and_prepared_statements(con):
    con.execute("CREATE TABLE t AS SELECT i AS x, i % 2 AS g FROM range(6) r(i)")
    assert con.execute("SELECT zscore_fit(x * ?, ddof := ?).sd FROM t WHERE g = 0", [2, 1]).fetchall() == [(4,)]
    con.execute("PREPARE fence AS SELECT iqr_fence(x, k := $1).upper FROM t WHERE g = 0")
    assert [con.execute(f"EXECUTE fence({k})").fetchall()[0][0] for k in (0, 1, 0)] == [3, 5, 3]
    assert con.execute("PIVOT t ON g USING r2(x, x + 1)").fetchall() == [(0.625, 0.625)]


@pytest.mark.parametrize("type", ["BOOLEAN", "BIGNUM", "UHUGEINT", "USMALLINT", "UINTEGER", "DECIMAL(9,0)"])
def test_rarer_numeric_types(con, type):
    assert one(con, f"zscore_fit(x::{type})", x=[0, 1, 1, 0]) == {"mean": 0.5, "sd": 0.5}


@pytest.mark.parametrize("type", ["BIGINT", "HUGEINT", "BIGNUM", "DECIMAL(38,5)"])
def test_large_and_negative_integers(con, type):
    assert one(con, f"winsor_fit(x::{type}, 0, 1)", x=[-(2**62), -3, 2**62]) == {
        "lower": -(2.0**62),
        "upper": 2.0**62,
    }
    assert one(con, f"zscore_fit(x::{type}).mean", x=[-3]) == -3


def test_a_name_that_looks_like_sql_stays_a_name(con):
    label = "x'), \"); DROP TABLE t; --"
    quoted = label.replace("'", "''")
    assert one(con, f"ttest(x, g::ENUM('{quoted}', 'z')).baseline", x=[1, 2], g=[label, "z"]) == label


def test_runs_without_a_writable_cache(tmp_path):
    blocked = tmp_path / "a file, so no folder can be made under it"
    blocked.touch()
    environment = {"NUMBA_CACHE_DIR": str(blocked / "cache")}
    result = run_python(f"import duckstat; print(duckstat.connect().sql('SELECT {R2}').fetchall()[0])", env=environment)
    assert (result.stdout, result.stderr) == ("(1.0,)\n", "")
    assert os.listdir(tmp_path) == [blocked.name]


def test_every_listed_c_function_exists():
    assert all(capi.address_of(name) for name in capi.SIGNATURES)


@pytest.mark.parametrize(("digits", "scale"), [(4, 2), (9, 5), (18, 17), (38, 18), (38, 30)])
def test_a_decimal_becomes_the_nearest_double(con, digits, scale):
    random = np.random.default_rng(digits)
    typed = [f"{random.integers(-9, 10)}.{random.integers(10 ** min(scale, places))}" for places in [1, 3, 17] * 300]
    assert each(con, f"zscore_apply(x::DECIMAL({digits}, {scale}), {{mean: 0, sd: 1}})", x=typed) == list(
        map(float, typed)
    )


@pytest.mark.parametrize("result", [{"maen": 1.0}, [{"maen": 1.0}]])
def test_a_result_key_that_no_field_declares_is_an_error(result):
    with pytest.raises(ValueError, match="maen"):
        as_arrow(struct_of({"mean": DOUBLE}), result, 1)


@pytest.mark.parametrize("run", [0, *(pytest.param(run, marks=pytest.mark.full) for run in range(1, 10))])
def test_threads_may_make_their_first_queries_at_once(con, run):
    calls = ["shapiro(sin(i))", "ols(sin(i), {a: i})", "kmeans({a: i}, 2)", "auc(i % 2, i)", "zscore(i) OVER ()"]
    calls += ["mca({a: i % 2, b: i % 3})", "lasso(i, {a: sin(i)})", "decision_tree(i, {a: i})"]
    queries = [f"SELECT {call} IS NOT NULL FROM range(50) t(i) LIMIT 1" for call in calls]
    assert [con.sql(query).fetchall() for query in queries] == [[(True,)]] * 8  # which also caches them
    result = run_connected(f"""
import sys
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-5)
print(*ThreadPoolExecutor(8).map(lambda query: con.cursor().sql(query).fetchall(), {queries!r}))
""")
    assert (result.stdout.split(), result.stderr) == (["[(True,)]"] * 8, "")
