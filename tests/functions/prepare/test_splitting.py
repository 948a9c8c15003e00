import hashlib

import duckdb
import numpy as np
import pytest
from scipy import stats

from tests.support import assert_close, each, load, one


def draw(purpose, key, seed):
    return int(hashlib.md5(f"{purpose}:{seed}:{key}".encode()).hexdigest()[:13], 16) / 2**52


@pytest.mark.parametrize("keys", [list(range(-50, 200)), [f"üser {i}" for i in range(200)]])
def test_the_split_is_the_documented_function_of_key_and_seed(con, keys):
    assert each(con, "is_test(k, 0.3, seed := 7)", k=keys) == [draw("test", key, 7) < 0.3 for key in keys]
    assert each(con, "kfold(k)") == [int(draw("fold", key, 0) * 5) for key in keys]
    assert one(con, "[is_test(NULL)::INT, kfold(NULL)]", "") == [None, None]


def test_folds_are_even_among_training_rows(con):
    counts = one(con, "map_values(histogram(kfold(i)))", "range(20_000) t(i) WHERE NOT is_test(i)")
    assert len(counts) == 5
    assert stats.chisquare(counts).pvalue > 0.001


def test_an_instant_keeps_its_fold_in_every_time_zone(con):
    folds = "list(kfold(to_timestamp(i), 100))", "range(20) t(i)"
    before = one(con, *folds)
    con.execute("SET TimeZone = 'Asia/Tokyo'")
    assert one(con, *folds) == before


def test_stratified_shares_are_exact_and_repeatable(con):
    load(con, id=np.arange(1115), s=["a"] * 1000 + ["b"] * 100 + [None] * 15)
    con.execute("CREATE TABLE shuffled AS FROM t ORDER BY hash(id)")
    sample = "sample_stratified('{}', s, 0.1, seed := {})".format
    counts = con.execute(f"SELECT s, count(*) FROM {sample('t', 0)} GROUP BY s ORDER BY s").fetchall()
    assert counts in ([("a", 100), ("b", 10), (None, rounded)] for rounded in (1, 2))
    ids = [one(con, "list(id ORDER BY id)", sample(*each)) for each in (("t", 0), ("shuffled", 0), ("t", 1))]
    assert ids[0] == ids[1] != ids[2]
    assert con.sql(f"FROM {sample('t', 0)}").columns == ["id", "s"]


def test_every_row_has_the_same_chance_however_small_its_stratum(con):
    sizes = [1] * 20 + [3] * 40 + [7] * 10 + [90]
    load(con, id=np.arange(300), s=np.repeat(np.arange(len(sizes)), sizes))
    samples = [one(con, "list(id)", f"sample_stratified('t', s, 0.1, seed := {seed})") for seed in range(200)]
    assert set(map(len, samples)) == {30}
    chances = np.bincount(np.concatenate(samples), minlength=300) / 200
    assert_close([part.mean() for part in np.split(chances, [20, 140, 210])], [0.1] * 4, abs=0.012)
    assert 0.02 < chances.min() < chances.max() < 0.19


def test_rows_that_are_alike_are_drawn_one_by_one(con):
    load(con, s=[0] * 2000, heads=[True, False] * 1000)
    assert 0.4 < one(con, "avg(heads::INT)", "sample_stratified('t', s, 0.25)") < 0.6


def test_systematic(con):
    load(con, x=[5, 3, 9, 1, 7, 2, 8])
    assert con.execute("FROM sample_systematic('t', x, 3)").fetchall() == [(1,), (5,), (9,)]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ("SELECT is_test(x, 20) FROM t", "is_test: fraction is 20"),
        ("SELECT kfold(x, 1) FROM t", "kfold: k is 1"),
        ("SELECT kfold(x, seed := 'a') FROM t", "kfold: seed is 'a'"),
        ("FROM sample_systematic('t', x, 0)", "step is 0"),
        ("FROM sample_stratified('t', 'x', 0.5)", "stratum is the text 'x', but must be a column"),
        ("FROM sample_systematic('t', 'x', 2)", "order_column is the text 'x', but must be a column"),
        ("FROM term_matrix('t', x, 'x')", "text_column is the text 'x', but must be a column"),
    ],
)
def test_wrong_calls(con, wrong, message):
    load(con, x=[1])
    with pytest.raises(duckdb.BinderException, match=message):
        con.execute(wrong)


@pytest.mark.parametrize(
    ("key", "same"),
    [
        ("i", "i::DOUBLE"),
        ("i", "i::FLOAT"),
        ("i", "i::DECIMAL(38, 18)"),
        ("i * 10_000_000_000_000_000::HUGEINT", "i * 1e16"),
        ("i / 8", "(i / 8)::DECIMAL(12, 5)"),
        ("(i, 'a', i / 4)", "(i::DOUBLE, 'a', (i / 4)::DECIMAL(9, 3))"),
        ("DATE '2020-01-01' + i::INT", "(DATE '2020-01-01' + i::INT)::TIMESTAMP"),
    ],
)
def test_a_split_does_not_depend_on_the_type(con, key, same):
    assert one(con, f"bool_and(is_test({key}) = is_test({same}) AND kfold({key}) = kfold({same}))", "range(1000) t(i)")


def test_a_tuple_of_whole_numbers_and_text_keeps_its_side(con):
    assert each(con, "is_test((k, '1.0'))", k=range(100)) == [draw("test", f"({k}, 1.0)", 0) < 0.2 for k in range(100)]


@pytest.mark.parametrize(
    "setting", ["TimeZone = 'Asia/Kolkata'", "default_order = 'desc'", "default_null_order = 'nulls_first'"]
)
def test_splits_and_samples_do_not_depend_on_settings(con, setting):
    con.execute("SET TimeZone = 'UTC'")
    con.execute("CREATE TABLE t AS SELECT i, to_timestamp(i * 5000) AS ts, nullif(i % 3, 0) AS s FROM range(200) r(i)")
    sources = ["sample_stratified('t', s, 0.3)", "sample_systematic('t', s, 7)", "t WHERE is_test((i, ts))"]
    before = [sorted(one(con, "list(i)", source)) for source in sources]
    con.execute(f"SET {setting}")
    assert [sorted(one(con, "list(i)", source)) for source in sources] == before


def test_stratified_folds_share_every_stratum_evenly(con):
    con.execute("CREATE TABLE t AS SELECT i AS id, nullif(least(i // 7, 3), 1) AS stratum FROM range(103) r(i)")
    folds = "SELECT id, stratum, kfold_stratified(id, stratum, 4, seed := {}) AS fold FROM {}"
    counts = f"SELECT stratum, count(*) AS n FROM ({folds.format(0, 't')}) GROUP BY fold, stratum"
    assert sorted(one(con, "list(n)", f"({counts})")) == [1] * 3 + [2] * 9 + [20, 20, 21, 21]
    assert sorted(one(con, "map_values(histogram(fold))", f"({folds.format(0, 't')})")) == [25, 26, 26, 26]

    def dealt(seed, source):
        return one(con, "list(fold ORDER BY id)", f"({folds.format(seed, source)})")

    assert dealt(0, "t") == dealt(0, "(FROM t ORDER BY hash(id))") != dealt(1, "t")
    assert dealt(0, "(FROM t, range(2))")[::2] == dealt(0, "t")
    assert dealt(0, "(FROM t UNION ALL SELECT NULL, 0)") == [*dealt(0, "t"), None]
