import mpmath
import numpy as np
import pytest
from scipy import stats
from sklearn import preprocessing

from tests.support import assert_close, correct_digits, each, load, nist_sets, one


@pytest.mark.parametrize("ddof", [0, 1])
def test_zscore_agrees_with_scipy(con, ddof):
    x = np.random.default_rng(ddof).lognormal(size=5000)
    assert_close(each(con, f"zscore(x, ddof := {ddof}) OVER ()", x=x), stats.zscore(x, ddof=ddof), abs=1e-13)


@pytest.mark.parametrize("rows", [3, 5000])
def test_a_constant_does_not_look_varied(con, rows):
    assert each(con, "zscore(x) OVER ()", x=[0.1] * rows) == [None] * rows
    assert one(con, "zscore_fit(x)") == {"mean": 0.1, "sd": 0}


def test_a_large_offset_costs_no_digits(con):
    assert_close(one(con, "zscore_fit(1e12 + x, ddof := 1).sd ** 2", x=[1, 2, 4, 7]), 7.0, rel=1e-15)


@pytest.mark.parametrize("groups", [1, 2])
def test_an_outlier_in_the_first_row_costs_no_digits(con, groups):
    x = np.repeat(np.r_[0, 1e9 + np.random.default_rng(0).normal(size=20_000)], groups)
    load(con, x=x, g=np.arange(len(x)) % groups)
    mean = mpmath.fsum(x) / len(x)
    expected = float(mpmath.sqrt(mpmath.fsum((value - mean) ** 2 for value in x) / len(x)))
    assert_close(one(con, "zscore_fit(x).sd", "t GROUP BY g LIMIT 1"), expected, rel=1e-13)


def test_infinity_is_a_value(con):
    assert one(con, "zscore_fit(x)", x=[1, np.inf, 2]) == {"mean": np.inf, "sd": None}
    assert one(con, "zscore_apply('-Infinity'::DOUBLE, {sd: 2, mean: 0})", "") == -np.inf


@pytest.mark.parametrize(("path", "certified"), nist_sets("univariate"))
@pytest.mark.parametrize("threads", [1, 8])
def test_nist_standard_deviation(con, path, certified, threads):
    con.execute(f"SET threads = {threads}")
    source = f"read_csv('{path}', types = {{x: 'DOUBLE'}})"
    interleaved = f"(SELECT x, unnest([0, 1]) AS g FROM {source}) GROUP BY g LIMIT 1"  # row by row, not by batch
    for rows in (source, interleaved):
        assert correct_digits(one(con, "zscore_fit(x, 1).sd", rows), certified["sd"]) >= certified["digits"]["floor"]


def test_other_scalers_agree_with_scikit_learn_and_scipy(con):
    x = np.random.default_rng(0).lognormal(size=500)
    assert_close(each(con, "minmax(x) OVER ()", x=x), preprocessing.minmax_scale(x), abs=1e-15)
    assert_close(each(con, "robust_scale(x) OVER ()"), preprocessing.robust_scale(x))
    robust = (x - np.median(x)) / stats.median_abs_deviation(x, scale="normal")
    assert_close(each(con, "robust_zscore(x) OVER ()"), robust)


@pytest.mark.parametrize("name", ["minmax", "robust_scale", "robust_zscore", "boxcox", "yeo_johnson"])
def test_no_spread_gives_null(con, name):
    assert each(con, f"{name}(x) OVER ()", x=[0.1] * 3) == [None] * 3


def test_a_fit_from_training_rows_survives_parquet(con, tmp_path):
    load(con, x=[0, 10, 20, 40], train=[True, True, True, False])
    con.execute(f"COPY (SELECT minmax_fit(x) FILTER (train) AS fit FROM t) TO '{tmp_path}/fit.parquet'")
    assert each(con, f"minmax_apply(x, (FROM '{tmp_path}/fit.parquet'))") == [0, 0.5, 1, 2]
    assert each(con, "minmax(x) FILTER (train) OVER ()") == [0, 0.5, 1, 2]


def test_minmax_stays_within_its_range_in_any_plan(con):
    con.execute("CREATE TABLE t AS SELECT sin(i) AS x, i % 50 AS e, i % 7 AS metric FROM range(600_000) r(i)")
    scaled = "(SELECT e, minmax(avg(x)) OVER (PARTITION BY e) AS m FROM t GROUP BY e, metric)"
    assert set(con.execute(f"SELECT min(m), max(m) FROM {scaled} GROUP BY e").fetchall()) == {(0, 1)}
    assert one(
        con,
        "bool_and(m BETWEEN 0 AND 1)",
        "(SELECT minmax(random()) OVER (PARTITION BY i // 3) AS m FROM range(300) t(i))",
    )
