import duckdb
import numpy as np
import pytest
from scipy.spatial import distance

from duckstat.numerics.quantiles import METHODS
from tests.support import assert_close, each, load, one


@pytest.mark.parametrize("method", METHODS)
def test_quantile_methods_agree_with_numpy(con, method):
    random = np.random.default_rng(0)
    samples = [random.normal(size=n).round(2) for n in [*range(1, 42), 256, 257, 1000, 5003]]
    load(con, x=np.concatenate(samples), g=np.repeat(np.arange(len(samples)), list(map(len, samples))))
    calls = f"iqr_fence(x, 2, '{method}'), winsor_fit(x, 0.07, 0.9, '{method}')"
    for x, (fence, bounds) in zip(
        samples, con.execute(f"SELECT {calls} FROM t GROUP BY g ORDER BY g").fetchall(), strict=True
    ):
        low, q1, q3, high = np.quantile(x, [0.07, 0.25, 0.75, 0.9], method=method)
        expected = {
            "q1": q1,
            "q3": q3,
            "iqr": q3 - q1,
            "lower": q1 - 2 * (q3 - q1),
            "upper": q3 + 2 * (q3 - q1),
        }
        assert_close([fence, bounds], [expected, {"lower": low, "upper": high}], abs=1e-14)


@pytest.mark.parametrize("n", range(1, 10))
def test_hinges_are_the_medians_of_the_halves(con, n):
    x = np.arange(n) ** 2.0
    expected = {"q1": np.median(x[: (n + 1) // 2]), "q3": np.median(x[n // 2 :])}
    assert_close(one(con, "iqr_fence(x, method := 'tukey')", x=x), expected)


def test_tukeys_fences(con):
    fence = one(con, "iqr_fence(x, method := 'tukey')", x=[0, 21, 21, 31, 41, 51, 61, 71, 81, 91, 91, 200])
    assert fence == {"lower": -64, "upper": 176, "q1": 26, "q3": 86, "iqr": 60}


def test_quartiles_of_decimals_nans_and_infinities(con):
    assert_close(one(con, "iqr_fence(x::DECIMAL(9,0))", x=[1, 2, 4, 9]), {"q1": 1.75, "q3": 5.25})
    assert_close(one(con, "iqr_fence(x)", x=[3, np.nan, 1, 8, np.nan, 4, 20]), {"q1": 3, "q3": 8})
    assert_close(one(con, "iqr_fence(x)", x=[-np.inf, 1, 2, np.inf]), {"q1": -np.inf, "q3": np.inf})
    assert each(con, "iqr_outlier(x) OVER ()", x=[1, 2, 3, 4, np.inf]) == [False] * 4 + [True]


def test_a_value_on_the_fence_is_no_outlier(con):
    assert each(con, "iqr_outlier_apply(x, {lower: 1, upper: 3})", x=[0, 1, 3, 4, None]) == [
        True,
        False,
        False,
        True,
        None,
    ]


@pytest.mark.parametrize(("n", "percent"), [(10, 10), (100, 29), (100, 7), (50, 14), (1000, 1), (7, 20), (3, 49)])
def test_winsor_counts_are_exact_for_decimal_fractions(con, n, percent):
    x, count = np.random.default_rng(n).permutation(n), n * percent // 100
    found = each(con, f"winsor(x, 0.{percent:02}, 0.{100 - percent}) OVER ()", x=x)
    assert found == np.clip(x, count, n - 1 - count).tolist()


def test_winsor_refuses_tails_that_cross(con):
    with pytest.raises(duckdb.BinderException, match="lower must be below upper"):
        each(con, "winsor(x, 0.05, 0.05) OVER ()", x=[1])


def test_mahalanobis_agrees_with_scipy_on_columns_of_any_scale(con):
    random = np.random.default_rng(0)
    data = random.normal(size=(300, 3)) @ random.normal(size=(3, 3))
    load(con, a=data[:, 0] * 1e-8, b=data[:, 1], c=data[:, 2] * 1e9, g=np.arange(300) % 2)
    found = each(con, "mahalanobis(struct_pack(a, b, c)) OVER (PARTITION BY g)")
    for g in (0, 1):
        rows = data[g::2]
        inverse = np.linalg.inv(np.cov(rows.T))
        assert_close(found[g::2], [distance.mahalanobis(row, rows.mean(axis=0), inverse) for row in rows])
    fit = "(SELECT mahalanobis_fit(struct_pack(a, b, c)) FROM t WHERE g = 0)"
    assert_close(each(con, f"mahalanobis_apply(struct_pack(c, g, A := a, b), {fit})")[::2], found[::2])
    with pytest.raises(duckdb.InvalidInputException, match="needs the column 'c'"):
        each(con, f"mahalanobis_apply(struct_pack(a, b), {fit})")
    assert set(each(con, "mahalanobis(struct_pack(b, twice := 2 * b)) OVER ()")) == {None}


def test_a_value_on_a_fence_is_not_outside_it(con):
    for q1, q3 in [(1, 3), (1, 7), (7, 11), (23, 29), (1001, 1003)]:
        reach = 3 * (q3 - q1) // 2
        assert each(con, "iqr_outlier(x / 10) OVER ()", x=[q1 - reach, q1, q1, q3, q3 + reach]) == [False] * 5
