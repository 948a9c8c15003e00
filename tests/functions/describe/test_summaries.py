import duckdb
import numpy as np
import pytest
from scipy import stats

from tests.support import assert_close, load, one


@pytest.mark.parametrize("rows", [4, 50, 7000])
@pytest.mark.parametrize("offset", [0, 1e12])
def test_summary_stats_agrees_with_scipy(con, rows, offset):
    x = (np.random.default_rng(rows).lognormal(size=rows) * 64).round()
    q1, median, q3 = np.quantile(x, [0.25, 0.5, 0.75])
    located = {"mean": x.mean(), "min": x.min(), "q1": q1, "median": median, "q3": q3, "max": x.max()}
    expected = {name: value + offset for name, value in located.items()} | {
        "n": rows,
        "n_missing": 2,
        "sd": x.std(ddof=1),
        "variance": x.var(ddof=1),
        "iqr": q3 - q1,
        "range": np.ptp(x),
        "skewness": stats.skew(x, bias=False),
        "kurtosis": stats.kurtosis(x, bias=False),
    }
    assert_close(one(con, "summary_stats(x)", x=[*(x + offset), None, np.nan]), expected)
    assert_close(one(con, "mean_abs_dev(x)"), np.abs(x - x.mean()).mean())


def test_shape_needs_enough_rows_and_variance(con):
    assert_close(one(con, "summary_stats(x)", x=[0.1] * 100), {"sd": 0, "skewness": None, "kurtosis": None})
    assert_close(
        one(con, "summary_stats(x)", x=[1, 2, 6]), {"skewness": stats.skew([1, 2, 6], bias=False), "kurtosis": None}
    )


@pytest.mark.parametrize("method", ["linear", "inverted_cdf", "closest_observation", "weibull"])
def test_quantiles_agree_with_numpy(con, method):
    x, probabilities = np.random.default_rng(0).normal(size=1000), [0.9, 0, 0.333, 0.5, 0.5, 1, 0.07]
    assert_close(
        one(con, f"quantiles(x, {probabilities}, '{method}')", x=x), np.quantile(x, probabilities, method=method)
    )


@pytest.mark.parametrize("rows", [1, 20, 999])
def test_means_agree_with_scipy(con, rows):
    x = np.random.default_rng(rows).lognormal(size=rows)
    load(con, x=x)
    assert_close(one(con, "harmonic_mean(x)"), stats.hmean(x))
    assert_close(one(con, "trimmed_mean(x, 0.125, 0.875)"), stats.trim_mean(x, 0.125))
    assert_close(one(con, "winsor_mean(x, 0.125, 0.75)"), stats.mstats.winsorize(x, (0.125, 0.25)).mean())
    assert_close(one(con, "geometric_return(x - 1)"), stats.gmean(x) - 1)
    assert_close(one(con, "downside_dev(x, 3)"), np.sqrt(np.mean(np.minimum(x - 3, 0) ** 2)))


def test_edges_of_the_means(con):
    assert_close(one(con, "geometric_return(r)", r=[1, -0.5]), 0.0, abs=1e-16)
    assert one(con, "geometric_return(r)", r=[0.3, -1]) == -1
    assert one(con, "harmonic_mean(x)", x=[3, 0]) == 0
    assert one(con, "downside_dev(x, ddof := 1)", x=[-3, 5]) == 3
    assert one(con, "[trimmed_mean(x, 0.25, 0.75), winsor_mean(x, 0.25, 0.75)]", x=[-np.inf, 1, 3, np.inf]) == [2, 2]
    with pytest.raises(duckdb.InvalidInputException, match="harmonic_mean: x is -2, but must be 0 or more"):
        one(con, "harmonic_mean(x)", x=[1, -2])


def test_modes_and_frequency(con):
    load(con, x=[2.5, -0.0, 0.0, 10.0, 2.5, None, np.nan])
    assert one(con, "modes(x)") == [0, 2.5]
    assert one(con, "frequency(x)") == [
        {"value": 0, "count": 2, "relative": 0.4, "cumulative": 0.4},
        {"value": 2.5, "count": 2, "relative": 0.4, "cumulative": 0.8},
        {"value": 10, "count": 1, "relative": 0.2, "cumulative": 1},
    ]


def test_frequency_of_many_texts_on_several_threads(con):
    load(con, x=[f"label number {i * i % 20_011}" for i in range(300_000)])
    found = con.execute("SELECT value, count FROM (SELECT unnest(frequency(x), recursive := true) FROM t)").fetchall()
    assert found == con.execute("SELECT x, count(*) FROM t GROUP BY x ORDER BY x").fetchall()


def test_a_decimal_probability_lands_on_its_step(con):
    load(con, x=range(1, 101))
    percent = np.arange(1, 100)
    quantiles = f"quantiles(x, {(percent / 100).tolist()}, '{{}}')".format
    assert one(con, quantiles("averaged_inverted_cdf")) == (percent + 0.5).tolist()
    assert one(con, quantiles("inverted_cdf")) == percent.tolist()
    load(con, x=range(101))
    for method in ("linear", "lower", "higher", "nearest", "midpoint"):
        assert one(con, quantiles(method)) == percent.tolist()


def test_one_share_trims_both_tails(con):
    x = np.random.default_rng(0).lognormal(size=100)
    for share in (0, 0.07, 0.2):
        assert_close(one(con, f"trimmed_mean(x, {share})", x=x), stats.trim_mean(x, share))
        assert (
            list(one(con, f"winsor_fit(x, {share})").values())
            == np.sort(x)[[round(100 * share), -1 - round(100 * share)]].tolist()
        )
