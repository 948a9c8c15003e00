"""The quick ways in which a batch is read: masks for gaps, dictionaries, and a batch of its own for each label."""

import numpy as np
import pytest
from scipy import stats

from duckstat.sqltext import quote_path
from tests.support import assert_close, load, one


@pytest.mark.parametrize("rows", [1, 7, 8, 9, 63, 64, 65, 2047, 2049, 5003])
@pytest.mark.parametrize("type", ["DOUBLE", "INTEGER", "DECIMAL(9, 2)", "DECIMAL(18, 1)"])
def test_gaps_fall_anywhere_in_a_batch(con, rows, type):
    con.execute(f"CREATE TABLE t AS SELECT i, if(hash(i) % 3 = 1, NULL, i % 97)::{type} AS x FROM range({rows}) r(i)")
    for source in ("t", "t WHERE i % 5 <> 1"):
        ours, theirs = one(con, "((zscore_fit(x).mean, summary_stats(x).n), (avg(x), count(x)))", source)
        assert_close(ours, theirs)
        assert one(con, "bool_and(winsor_apply(x, {lower: 0, upper: 99}) IS NOT DISTINCT FROM x::DOUBLE)", source)


def test_a_decimal_past_a_doubles_digits_is_rounded_once(con):
    texts = ["0.01", "9007199254740993.05", "-1234567890123456.78"]
    found = one(con, "list(winsor_apply(x::DECIMAL(18, 2), {lower: -1e99, upper: 1e99}))", x=texts)
    assert found == list(map(float, texts))


@pytest.mark.parametrize("levels", [2, 8, 9, 40, 1500])
@pytest.mark.parametrize("where", ["true", "i % 7 > 4 AND x > 10"])
def test_labels_from_a_parquet_dictionary(con, tmp_path, levels, where):
    """Some labels come only after many batches."""
    file = quote_path(str(tmp_path / "labels.parquet"))
    label = f"'a label that is long ' || hash(i) % if(i < 9000, ({levels} + 1) // 2, {levels})"
    rows = f"SELECT i, if(i % 11 = 0, NULL, {label}) AS label, if(i % 13 = 0, NULL, hash(i, 1) % 100) AS x"
    con.execute(f"COPY ({rows} FROM range(30000) r(i)) TO {file}")
    groups = one(
        con, "list(xs)", f"(SELECT list(x) AS xs FROM {file} WHERE {where} AND label || x > '' GROUP BY label)"
    )
    found = one(con, "(anova(x, label).statistic, kruskal(x, label).statistic)", f"{file} WHERE {where}")
    assert_close(found, (stats.f_oneway(*groups).statistic, stats.kruskal(*groups).statistic), rel=1e-9)


SHAPES = {
    "noise": lambda random, n: random.normal(size=n),
    "rising": lambda random, n: np.arange(n, dtype=float),
    "falling with ties": lambda random, n: -1.0 * (np.arange(n) // 1000),
    "two values": lambda random, n: 1.0 * (np.arange(n) % 4 == 0),
    "constant": lambda random, n: np.full(n, 3.0),
    "periodic": lambda random, n: 1.0 * (np.arange(n) % 128),
    "infinite tails": lambda random, n: random.choice([-np.inf, 0, np.inf], n, p=[0.1, 0.8, 0.1]) + random.random(n),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("shares", [[0.25, 0.75], [0, 0.1, 0.1001, 1], [0.5], list(np.arange(21) / 20)])
@pytest.mark.parametrize("rows", [140_001, 1_200_000])
def test_quantiles_of_a_large_group_are_exact(con, shape, shares, rows):
    x = SHAPES[shape](np.random.default_rng(0), rows)
    load(con, x=x)
    found = one(con, f"quantiles(x, {list(map(float, shares))}, 'lower')")
    assert found == list(np.quantile(x, shares, method="lower"))


def test_a_sample_that_misleads_does_no_harm(con, monkeypatch):
    monkeypatch.setattr("duckstat.accumulators.brackets._REACH", -0.1)
    x = np.random.default_rng(0).normal(size=300_000)
    load(con, x=x)
    for share in np.arange(1, 10) / 10:
        assert one(con, f"quantiles(x, [{share}], 'lower')") == [np.quantile(x, share, method="lower")]


def test_intervals_of_many_groups_are_as_exact_as_those_of_one(con):
    sizes = np.arange(2, 400)
    x = np.random.default_rng(0).normal(size=sizes.sum())
    load(con, g=np.repeat(sizes, sizes), x=x)
    con.execute("SET threads = 1")
    for confidence in (0.3, 0.95, 0.999999):
        test = f"(SELECT g, unnest(ttest_1samp(x, confidence := {confidence})) FROM t GROUP BY g)"
        found = one(con, "list((ci_high - ci_low) / std_error / 2 ORDER BY g)", test)
        assert_close(found, stats.t.isf((1 - confidence) / 2, sizes - 1), rel=1e-12)
