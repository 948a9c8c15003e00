"""`missing := 'impute'` gives what a model does on columns that pandas has filled."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from duckstat.modelling import MISSING
from tests.calls import AGGREGATES, SampleCall, load_sample
from tests.r import load_data, r
from tests.support import assert_close, each, field, one, table_of, without_hashes

MODELS = [function for function in AGGREGATES if MISSING in function.parameters]
IMPUTE = "missing := 'impute'"


@pytest.fixture
def data(con):
    """As the table t, and as `filled`."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": random.gamma(3, size=400), "b": random.normal(size=400), "w": random.integers(1, 4, 400)}
    )
    frame["k"] = random.choice(["low", "mid", "top"], 400, p=[0.2, 0.5, 0.3])
    frame["y"] = frame.a + frame.b + (frame.k == "top") + random.normal(size=400)
    frame.loc[random.random(400) < 0.2, "a"] = np.nan
    frame.loc[random.random(400) < 0.1, "k"] = None
    con.from_df(frame).create("t")
    indicators = {"missing(a)": frame.a.isna(), "missing(k)": frame.k.isna()}
    con.from_df(frame.fillna({"a": frame.a.mean(), "k": "mid"}).assign(**indicators)).create("filled")
    return frame


def test_every_model_that_would_drop_the_row_takes_it():
    assert {"ols", "glm", "logistic", "cox", "ridge", "lda", "naive_bayes", "knn", "mlp"} <= {m.name for m in MODELS}


@pytest.mark.parametrize("function", MODELS, ids=lambda function: function.name)
@pytest.mark.parametrize("formula", [False, True])
def test_each_model_predicts_as_on_filled_columns(con, data, function, formula):
    y = {"cox": "abs(y), y > 2", "glm": "abs(y)", "logistic": "y > 3"}.get(function.name, "y")
    y = "y > 3" if function.name in ("lda", "naive_bayes", "multinomial", "ordinal") else y
    verb = "predict_proba({}, {})[true]" if y == "y > 3" else "predict({}, {})"
    own = ["struct_pack(a, b, k)", 'struct_pack(a, b, k, "missing(a)", "missing(k)")']
    if formula:
        own = ["t, formula := 'ln(a) * b + k'", """filled, formula := 'ln(a) * b + k + "missing(a)" + "missing(k)"'"""]
    if function.name == "mixed":  # which needs a random term
        con.execute("ALTER TABLE t ADD shop INTEGER; UPDATE t SET shop = floor(y) % 3 + w")
        con.execute("ALTER TABLE filled ADD shop INTEGER; UPDATE filled SET shop = floor(y) % 3 + w")
        terms = ("ln(a) * b" if formula else "a + b") + " + k + (1 | shop)"
        own = [f"t, '{terms}'", f"""filled, '{terms} + "missing(a)" + "missing(k)"'"""]
    found = each(con, verb.format(f"(SELECT {function.name}({y}, {own[0]}, {IMPUTE}) FROM t)", "t"))
    expected = each(con, verb.format(f"(SELECT {function.name}({y}, {own[1]}) FROM filled)", "filled"), "filled")
    assert None not in found
    assert_close(found, expected, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("function", MODELS, ids=lambda function: function.name)
def test_groups_and_states_give_what_each_does_alone(con, function):
    load_sample(con)
    call = SampleCall(function, options=True)
    gaps = call.replacing("if(g = 1 AND i % 5 = 0, NULL, {})", ["x2", "x3"])
    sql = call.sql(missing="'impute'")
    grouped = con.sql(f"SELECT {sql} FROM {gaps} GROUP BY g ORDER BY g").fetchall()
    states = f"(SELECT g, {sql.replace('(', '_state(', 1)} AS s FROM {gaps} GROUP BY g, i % 2)"
    for g, [found] in enumerate(grouped):
        for other in (
            one(con, sql, f"{gaps} WHERE g = {g}"),
            one(con, "finish(merge_states(s))", f"{states} WHERE g = {g}"),
        ):
            assert_close(other, without_hashes(found), rel=1e-6, abs=1e-7)


def test_as_r_on_real_gaps(con):
    load_data(con, "airquality")
    code = """d <- d[!is.na(d$Ozone), ]; d$gap <- is.na(d$Solar_R); d$Solar_R[d$gap] <- mean(d$Solar_R, na.rm = TRUE)
        coef(summary(lm(Ozone ~ Solar_R * Wind + gap, d)))"""
    found = one(con, f"ols(Ozone, t, formula := 'Solar_R * Wind', {IMPUTE})")
    assert field(found["coefficients"], "term") == ["intercept", "Solar_R", "Wind", "missing(Solar_R)", "Solar_R:Wind"]
    assert_close(table_of(found["coefficients"]), r("airquality", code, 4), rel=1e-8)
    assert (found["n"], found["n_missing"]) == (116, 37)


def test_a_fill_is_weighted_and_leaves_out_rows_without_an_outcome(con, data):
    used = data[(data.b > 0) & data.a.notna()]
    fills = one(con, f"ols(if(b > 0, y, NULL), struct_pack(a, k), weight := w, {IMPUTE}).fills")
    expected = [{"name": "a", "number": np.average(used.a, weights=used.w)}, {"name": "k", "level": "mid"}]
    assert_close(fills, expected)


@pytest.mark.parametrize(
    "verb", ["predict(compact({}), {})", "predict_interval({}, {})", "diagnose({}, {}, y)", "contributions({}, {})"]
)
def test_every_verb_fills_the_gaps(con, data, verb):
    found = each(con, verb.format(f"(SELECT ols(y, struct_pack(a, k), {IMPUTE}) FROM t)", "t"))
    model = '(SELECT ols(y, struct_pack(a, k, "missing(a)", "missing(k)")) FROM filled)'
    assert_close(found, each(con, verb.format(model, "filled"), "filled"), abs=1e-9)


def test_a_gap_that_the_fit_never_met_gets_the_fill_alone(con, data):
    con.execute(f"CREATE TABLE fits AS SELECT ols(y, struct_pack(b, k), {IMPUTE}) AS m FROM filled")
    typical = one(con, f"predict(m, {{b: {data.b.mean()}, k: 'mid'}})", "fits")
    assert_close(one(con, "predict(m, {b: NULL, k: NULL})", "fits"), typical)
    assert one(con, "predict(m, {b: 0, k: 'unseen'})", "fits") is None


def test_a_column_of_nothing_but_gaps_adds_nothing(con, data):
    found = one(con, f"ols(y, {{b: b, none: NULL::DOUBLE, text: NULL::VARCHAR}}, {IMPUTE})")
    assert_close(field(found["coefficients"], "estimate"), [*np.polyfit(data.b, data.y, 1)[::-1], np.nan])


def test_the_summary_says_how_to_keep_the_rows(con, data):
    assert IMPUTE in one(con, "model_summary(ols(y, struct_pack(a, k)))")
    assert "400 rows used\nGaps in a predictor" in one(con, f"model_summary(ols(y, struct_pack(a, k), {IMPUTE}))")


def test_a_column_cannot_be_both_a_number_and_a_factor(con, data):
    with pytest.raises(duckdb.BinderException, match="w is both a number and a factor"):
        one(con, f"ols(y, t, formula := 'w:b + factor(w)', {IMPUTE})")
