import mpmath
import numpy as np
import pytest
from scipy import stats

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
    interleaved = (
        f"(SELECT x, unnest([0, 1]) AS g FROM {source}) GROUP BY g LIMIT 1"  # row by row, not by batch
    )
    for rows in (source, interleaved):
        assert (
            correct_digits(one(con, "zscore_fit(x, 1).sd", rows), certified["sd"])
            >= certified["digits"]["floor"]
        )
