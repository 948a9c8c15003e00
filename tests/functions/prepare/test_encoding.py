import duckdb
import numpy as np
import pytest
from sklearn import preprocessing

from duckstat.engine.fits.fit_cache import FitCache
from tests.support import each, load, one


def test_labels_agree_with_scikit_learn(con):
    x = np.random.default_rng(0).choice(["pear", "Äpfel", "fig", "", "a rather long name of a fruit"], 3000)
    assert each(con, "label_encode(x) OVER ()", x=x) == preprocessing.LabelEncoder().fit_transform(x).tolist()
    for coding, drop in (("one_hot", None), ("dummy", "first")):
        expected = preprocessing.OneHotEncoder(drop=drop, sparse_output=False).fit_transform(x[:, None])
        assert each(con, f"one_hot(x, '{coding}') OVER ()") == expected.tolist()


def test_effect_coding_and_a_single_level(con):
    assert each(con, "one_hot(x, 'effect') OVER ()", x=[10, 9, 11, None]) == [[1, 0], [-1, -1], [0, 1], None]
    assert each(con, "one_hot(x, 'dummy') OVER ()", x=["a"]) == [[]]


def test_an_enum_gives_the_order_even_after_parquet(con, tmp_path):
    load(con, x=["high", "low", "mid", "other"])
    levels = "x::ENUM('low', 'mid', 'high', 'other')"
    con.execute(f"COPY (SELECT label_encode_fit({levels}) FROM t WHERE x <> 'other') TO '{tmp_path}/fit.parquet'")
    for column in ("x", levels):
        assert each(con, f"label_encode_apply({column}, (FROM '{tmp_path}/fit.parquet'))") == [2, 0, 1, None]


@pytest.mark.parametrize("most_fits", [FitCache.MOST_FITS, 10])
def test_each_row_finds_its_own_groups_fit(con, monkeypatch, most_fits):
    monkeypatch.setattr(FitCache, "MOST_FITS", most_fits)
    random = np.random.default_rng(0)
    load(con, x=random.integers(0, 50, 20_000), g=random.integers(0, 700, 20_000))
    expected = each(con, "dense_rank() OVER (PARTITION BY g ORDER BY x) - 1")
    assert each(con, "label_encode(x) OVER (PARTITION BY g)") == expected
    con.execute("CREATE TABLE fits AS SELECT g, label_encode_fit(x) AS fit FROM t GROUP BY g")
    assert one(con, "list(label_encode_apply(x, fit) ORDER BY t.rowid)", "t JOIN fits USING (g)") == expected


def test_many_levels(con):
    source = "(SELECT i, label_encode(printf('%06d', i % 100_000)) OVER () AS code FROM range(300_000) t(i))"
    assert one(con, "bool_and(code = i % 100_000)", source)
    with pytest.raises(duckdb.InvalidInputException, match="more than 10,000 distinct labels"):
        one(con, "one_hot_fit(i)", "range(20_000) t(i)")


def test_a_fit_of_another_type_or_no_fit_at_all(con):
    with pytest.raises(duckdb.InvalidInputException, match="x is INTEGER, but the fit has levels such as 'a'"):
        one(con, "label_encode_apply(1, {levels: ['a']})", "")
    with pytest.raises(duckdb.InvalidInputException, match="fit is 7, but must be a STRUCT"):
        one(con, "discretize_apply(1, 7::UBIGINT)", "")
    assert one(con, "label_encode_apply(1, NULL)", "") is None


@pytest.mark.parametrize("method", ["quantile", "uniform"])
@pytest.mark.filterwarnings("ignore:Bins whose width")
def test_bins_agree_with_scikit_learn(con, method):
    for x in (np.random.default_rng(0).lognormal(size=501), np.r_[np.zeros(15), np.arange(86.0)]):
        binner = preprocessing.KBinsDiscretizer(5, encode="ordinal", strategy=method, quantile_method="linear")
        assert (
            each(con, f"discretize(x, 5, '{method}') OVER ()", x=x) == binner.fit_transform(x[:, None]).ravel().tolist()
        )
    assert each(con, "discretize_apply(x, {edges: [0, 1, 2]})", x=[-np.inf, 1, 9]) == [0, 1, 1]


def test_a_fitted_level_that_the_enum_lacks_is_not_taken_for_another(con):
    assert each(con, "label_encode_apply(x::ENUM('b', 'c'), {levels: ['a', 'b', 'z']})", x=["b", "c"]) == [1, None]


def test_a_decimal_on_an_edge_is_in_the_bin_above(con):
    for offset in (0, 7, -1000):
        assert each(con, f"discretize((x + {offset}) / 10, 10, 'uniform') OVER ()", x=range(11)) == [*range(10), 9]
    assert each(con, "discretize(x / 10, 100) OVER ()", x=range(101)) == [*range(100), 99]


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([0] * 45 + [1, 2, 3, 4, 5], [0] * 45 + [1] * 5),
        ([1, 2, 3] + [9] * 40, [0] * 3 + [1] * 40),
        ([1, 2] + [5] * 40 + [8, 9], [0] * 2 + [1] * 40 + [2] * 2),
        ([0] * 9 + [1] * 11, [0] * 9 + [1] * 11),
        ([3] * 5, [0] * 5),
    ],
)
def test_a_common_value_gets_a_bin_to_itself(con, x, expected):
    assert each(con, "discretize(x, 4) OVER ()", x=x) == expected


def test_ties_never_make_more_bins_than_were_asked_for(con):
    random = np.random.default_rng(0)
    load(con, x=np.minimum(random.geometric(0.4, 9000), 5), g=random.integers(0, 1000, 9000))
    for bins in (2, 3, 4, 7):
        assert max(each(con, f"discretize(x, {bins}) OVER (PARTITION BY g)")) < bins


def test_huge_unsigned_labels_are_in_order(con):
    assert each(con, "label_encode(x::UHUGEINT) OVER ()", x=["1", "5", str(2**127), str(2**64)]) == [0, 1, 3, 2]


@pytest.mark.parametrize("transform", ["label_encode", "one_hot", "p_adjust"])
@pytest.mark.parametrize(
    "frame", ["ORDER BY x", "PARTITION BY x > 0.5 ORDER BY x DESC", "ORDER BY x ROWS 1 PRECEDING", "ORDER BY x > 0.5"]
)
def test_frames_that_overlap_are_refused(con, transform, frame):
    with pytest.raises(duckdb.InvalidInputException, match=f"{transform}: .* Drop ORDER BY"):
        each(con, f"{transform}(x) OVER ({frame})", x=[0.01, 0.02, 0.03, 0.04, 0.9, 0.95])
