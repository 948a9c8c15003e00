"""In a STRUCT of columns, a fixed-size ARRAY of numbers is that many columns."""

import re

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from duckstat.declare.parameters import Columns
from tests.calls import AGGREGATES, OF_SERIES, SCALARS, TRANSFORMS, calls_of, load_sample
from tests.support import assert_close, each, field, leaves, load, one

TWO_NUMBERS = re.compile(r"struct_pack\((x\d), (x\d)")
WITH_COLUMNS = [
    function
    for function in AGGREGATES + OF_SERIES + SCALARS + TRANSFORMS
    if any(isinstance(parameter, Columns) for parameter in function.parameters)
]
CALLS = [call for call in calls_of(WITH_COLUMNS) if TWO_NUMBERS.search(str(call)) and "formula" not in call.options]
ITEMS = '"emb[1]" := emb[1], "emb[2]" := emb[2], "emb[3]" := emb[3]'


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.id)
def test_every_function_gives_what_it_does_for_plain_columns(con, call):
    load_sample(con)
    sql = f"SELECT {call} {'OVER ()' if call.name in {each.name for each in TRANSFORMS} else ''} FROM sample"
    sql = sql.replace(f"'{TWO_NUMBERS.search(sql)[1]}'", "'emb[1]'")  # a column that the call names
    expected = con.execute(TWO_NUMBERS.sub(r'struct_pack("emb[1]" := \1, "emb[2]" := \2', sql)).fetchall()
    assert any(leaf is not None for leaf in leaves(expected))
    assert_close(con.execute(TWO_NUMBERS.sub(r"struct_pack(emb := [\1, \2]::DOUBLE[2]", sql)).fetchall(), expected)


def load_embeddings(con, rows, length):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, length)).astype(np.float32)
    price = random.uniform(1, 9, rows)
    y = x @ random.normal(size=length) + price + random.normal(size=rows)
    emb = pa.FixedSizeListArray.from_arrays(x.ravel(), length)
    load(con, i=np.arange(rows), y=y, emb=emb, price=price, shop=random.choice(["a", "b", "c"], rows))
    return x.astype(float), price, y


def test_an_embedding_wider_than_the_limit_on_columns_agrees_with_scikit_learn(con):
    x, price, y = load_embeddings(con, 2500, 384)
    expected = LinearRegression().fit(np.column_stack([x, price]), y)
    for fit in ("ols(y, struct_pack(emb, price))", "ols(y, t, formula := 'emb + price')"):
        con.execute(f"CREATE OR REPLACE TABLE fitted AS SELECT {fit} AS model FROM t")
        table = one(con, "model.coefficients", "fitted")
        assert field(table, "term")[1:] == [*(f"emb[{item}]" for item in range(1, 385)), "price"]
        assert_close(field(table, "estimate")[1:], expected.coef_, rel=1e-7, abs=1e-9)
        found = each(con, "predict((FROM fitted), t)")
        assert_close(found, expected.predict(np.column_stack([x, price])), rel=1e-7, abs=1e-9)
    assert_close(
        one(con, "pca(struct_pack(emb), standardize := false).explained_ratio"),
        PCA().fit(x).explained_variance_ratio_,
        rel=1e-7,
    )


@pytest.mark.parametrize(
    "type", ["TINYINT", "INTEGER", "UBIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL(4, 1)", "DECIMAL(38, 9)"]
)
@pytest.mark.parametrize(
    "source",
    [
        "t",
        "(FROM t WHERE i % 3 > 0)",
        "(FROM t LIMIT 3000 OFFSET 77)",
        "(SELECT t.* FROM range(9000) r(k) JOIN t ON i = k * k % 500)",
        "(SELECT y, emb FROM (SELECT y FROM t WHERE i < 3000), (SELECT emb FROM t WHERE i < 15))",
    ],
    ids=["flat", "filtered", "sliced", "joined", "constant"],
)
def test_any_type_and_vector_is_read_with_its_gaps(con, type, source):
    con.execute(f"""
        CREATE TABLE t AS SELECT i, sin(i) AS y,
            if(i % 7 = 3, NULL, [i % 11, if(i % 13 = 5, NULL, i * i % 17), i % 5])::{type}[3] AS emb
        FROM range(5000) r(i)
    """)
    for call in ("ols(y, struct_pack({}))", "cov_matrix(struct_pack({}))"):
        assert_close(one(con, call.format("emb"), source), one(con, call.format(ITEMS), source), rel=1e-6, abs=1e-9)
    con.execute("CREATE TABLE fitted AS SELECT ols(y, struct_pack(emb)) FROM t")
    scores = f"SELECT predict((FROM fitted), s), predict((FROM fitted), struct_pack({ITEMS})) FROM {source} s"
    found, expected = zip(*con.execute(scores).fetchall(), strict=True)
    assert found == expected
    assert None in found
    assert len(set(found)) > 5


def test_a_constant_array_is_scored(con):
    x, _, y = load_embeddings(con, 50, 3)
    model = "(SELECT ols(y, struct_pack(emb)) FROM t)"
    [expected] = LinearRegression().fit(x, y).predict([[1, 2, 3]])
    assert_close(each(con, f"predict({model}, {{emb: [1, 2, 3]::INT[3]}})"), [expected] * 50)
    for missing in (
        "{emb: NULL::FLOAT[3]}",
        "{emb: [1, NULL, 3]::FLOAT[3]}",
        "NULL::STRUCT(emb FLOAT[3])",
        "{emb: NULL}",
    ):
        assert each(con, f"predict({model}, {missing})") == [None] * 50


@pytest.mark.parametrize(
    ("formula", "written_out"),
    [
        ("emb + price", '"emb[1]" + "emb[2]" + "emb[3]" + price'),
        ("emb:price", '("emb[1]" + "emb[2]" + "emb[3]"):price'),
        ("shop * emb", 'shop * ("emb[1]" + "emb[2]" + "emb[3]")'),
        ("0 + emb:shop", '0 + ("emb[1]" + "emb[2]" + "emb[3]"):shop'),
        ("poly(emb, 2)", 'poly("emb[1]", 2) + poly("emb[2]", 2) + poly("emb[3]", 2)'),
        ("emb * price - emb", '("emb[1]" + "emb[2]" + "emb[3]") * price - "emb[1]" - "emb[2]" - "emb[3]"'),
    ],
)
def test_in_a_formula_it_stands_for_all_its_items(con, formula, written_out):
    load_embeddings(con, 200, 3)
    plain = f"struct_pack({ITEMS}, price, shop)"
    fit = f"ols(y, t, formula := '{formula}')"
    plain_fit = f"ols(y, {plain}, formula := '{written_out}')"
    expected = one(con, plain_fit)["coefficients"]
    assert one(con, fit)["formula"] == formula
    assert_close(one(con, fit)["coefficients"], expected)
    states = f"(SELECT {fit.replace('ols', 'ols_state')} AS s FROM t GROUP BY i % 3)"
    assert_close(one(con, "finish(merge_states(s))", states)["coefficients"], expected, rel=1e-8)
    scores = each(con, f"predict((SELECT {plain_fit} FROM t), {plain})")
    assert_close(each(con, f"predict((SELECT {fit} FROM t), t)"), scores)
    assert_close(each(con, f"predict((SELECT compact({fit}) FROM t), t)"), scores)


def test_a_column_named_like_an_item_is_scored_as_itself(con):
    load_embeddings(con, 50, 3)
    model = '(SELECT ols(y, struct_pack("emb[2]" := price)) FROM t)'
    expected = each(con, f'predict({model}, struct_pack("emb[2]" := price))')
    assert each(con, f'predict({model}, struct_pack("emb[2]" := price, emb))') == expected


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("ols(y, {emb: emb::FLOAT[]})", "struct_pack(emb := emb::FLOAT[384])"),
        ("kmeans({emb: emb::DOUBLE[]}, 2)", "struct_pack(emb := emb::DOUBLE[384])"),
        ("ols(y, {emb: emb::FLOAT[]}, formula := 'emb')", "struct_pack(emb := emb::FLOAT[384])"),
        ("pca({emb: NULL::FLOAT[1536]})", "has 1,536 columns, counting each item of an ARRAY, but the limit is 1,000"),
        ("ols(y, {a: NULL::FLOAT[768], b: NULL::FLOAT[768]}, formula := 'a:b')", "makes 589,824 terms"),
        ("ols(y, {emb: emb, 'emb[4]': price})", "is named like an item of the ARRAY emb"),
        ("ols(y, t, formula := 'emb[1]')", "An ARRAY stands for all its items"),
        ("ols(y, {emb: emb::VARCHAR[3]})", "emb is VARCHAR[3]"),
    ],
)
def test_a_wrong_array_is_refused_before_any_row_is_read(con, call, said):
    load_embeddings(con, 10, 3)
    with pytest.raises(duckdb.BinderException, match=re.escape(said)):
        one(con, call, "t WHERE false")


@pytest.mark.parametrize(
    "scoring",
    [
        "predict((SELECT ols(y, struct_pack(emb)) FROM t), {})",
        "predict((SELECT ols(y, t, formula := 'emb') FROM t), {})",
        "predict((SELECT decision_tree(y, struct_pack(emb), max_depth := 1) FROM t), {})",
        "predict((SELECT kmeans(struct_pack(emb), 2) FROM t), {})",
        "pca_apply({}, (SELECT pca(struct_pack(emb)) FROM t))",
    ],
)
@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("{emb: emb::FLOAT[]}", "struct_pack(emb := emb::FLOAT[3])"),
        ("{emb: [1, 2]::FLOAT[2]}", "emb is FLOAT[2], but was fitted as an ARRAY of 3 numbers"),
        ("{emb: [1, 2, 3, 4]::FLOAT[4]}", "emb is FLOAT[4], but was fitted as an ARRAY of 3 numbers"),
        ("{emb: NULL::FLOAT[5000], price: price}", "emb is FLOAT[5000], but was fitted as an ARRAY of 3 numbers"),
        ("{emb: price}", "emb is DOUBLE, but was fitted as an ARRAY of 3 numbers"),
        ("{other: emb}", "needs the column 'emb', but was given ['other']"),
    ],
)
def test_scoring_refuses_another_array(con, scoring, row, said):
    load_embeddings(con, 50, 3)
    with pytest.raises(duckdb.Error, match=re.escape(said)):
        each(con, scoring.format(row))


def test_scoring_refuses_an_array_where_a_number_was_fitted(con):
    load_embeddings(con, 50, 3)
    with pytest.raises(duckdb.Error, match="price has several numbers in a row, but was fitted as one value"):
        each(con, "predict((SELECT ols(y, struct_pack(price)) FROM t), {price: emb})")
