"""Weights that are counts, against the rows repeated by NumPy. `test_common.py` has what all weights promise."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.weightstats import CompareMeans, DescrStatsW

from duckstat.numerics.quantiles import METHODS
from tests.support import assert_close, each, field, load, one


@pytest.fixture
def data(con):
    random = np.random.default_rng(0)
    x = random.normal(size=300).round(1)
    columns = {"x": x, "y": (x + random.normal(size=300)).round(), "g": np.arange(300) % 2, "w": random.poisson(2, 300)}
    load(con, **columns)
    return columns


@pytest.mark.parametrize("method", METHODS)
def test_quantiles(con, data, method):
    shares = [0, 0.013, 0.25, 0.5, 0.77, 1]
    expected = np.quantile(np.repeat(data["x"], data["w"]), shares, method=method)
    assert_close(one(con, f"quantiles(x, {shares}, '{method}', weight := w)"), expected, abs=1e-12)


def test_summary_stats(con, data):
    x = np.repeat(data["x"], data["w"])
    shape = {"skewness": stats.skew(x, bias=False), "kurtosis": stats.kurtosis(x, bias=False)}
    expected = {"n": len(x), "n_missing": 0, "sd": x.std(ddof=1), "min": x.min(), "median": np.median(x), **shape}
    assert_close(one(con, "summary_stats(x, weight := w)"), expected)
    assert one(con, "summary_stats(if(g = 0, x, NULL), weight := w).n_missing") == data["w"][1::2].sum()


@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall"])
def test_correlations(con, data, method):
    oracle = {"pearson": stats.pearsonr, "spearman": stats.spearmanr, "kendall": stats.kendalltau}[method]
    r = oracle(*(np.repeat(data[name], data["w"]) for name in "xy")).statistic
    for weight in ("w", "w / 1000"):
        found = one(con, f"corr_matrix({{x: x, y: y}}, '{method}', weight := {weight})")
        assert_close(field(found, "estimate"), [1.0, r, r, 1.0])


def test_transforms_give_a_row_of_no_weight_its_value_too(con, data):
    x = np.repeat(data["x"], data["w"])
    in_order = "(SELECT {} AS z, rowid FROM t)"
    zscores = one(con, "list(z ORDER BY rowid)", in_order.format("zscore(x, weight := w) OVER ()"))
    assert_close(zscores, (data["x"] - x.mean()) / x.std())
    clipped = stats.mstats.winsorize(x, [0.1, 0.1])
    assert each(con, "winsor(x, 0.1, weight := w) OVER ()") == np.clip(data["x"], clipped.min(), clipped.max()).tolist()


def test_fractions_count_as_in_statsmodels(con, data):
    a, b = (DescrStatsW(data["x"][side::2], data["w"][side::2] * 0.7) for side in (1, 0))
    t, p, df = CompareMeans(a, b).ttest_ind(usevar="unequal")
    expected = {"statistic": t, "p_value": p, "df": df, "n": 0.7 * data["w"].sum()}
    assert_close(one(con, "ttest(x, g, weight := w * 0.7)"), expected)


def test_quantiles_of_weights_that_add_up_to_one(con):
    load(con, x=np.arange(100.0), w=np.full(100, 0.01))
    assert_close(one(con, "quantiles(x, [0, 0.1, 0.5, 1], weight := w)"), [0.0, 9.9, 49.5, 99.0])


def test_a_label_without_weight_is_no_group(con):
    load(con, x=[9, 1, 2, 4, 7], g=list("abbcc"), w=[0, 2, 2, 2, 2])
    assert_close(one(con, "ttest(x, g, weight := w)"), {"baseline": "b", "estimate": 4.0})
    assert one(con, "anova(x, g, weight := w).df") == 1
    assert field(one(con, "frequency(g, weight := w)"), "value") == ["b", "c"]


def test_quantiles_of_more_rows_than_fit_in_memory(con, tmp_path):
    random = np.random.default_rng(0)
    x = np.where(random.random(3_000_000) < 0.3, 0, random.normal(size=3_000_000))
    w = random.integers(0, 4, len(x))
    load(con, x=x, w=w)
    con.sql("FROM t").write_parquet(path := str(tmp_path / "t.parquet"))
    con.execute("DROP TABLE t; SET memory_limit = '80MB'")
    shares = [0, 0.1, 0.5, 0.9, 1]
    [(found,)] = con.read_parquet(path).aggregate(f"quantiles(x, {shares}, weight := w)").fetchall()
    assert_close(found, np.quantile(np.repeat(x, w), shares))
