"""A model that was saved gives what it gave before, or an error that names what it lost."""

import datetime
from pathlib import Path

import duckdb
import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tests.support import PREDICTORS, assert_close, each, load_predictors, one


def through_parquet(con, folder):
    con.table("made").write_parquet(str(folder / "model.parquet"))
    con.read_parquet(str(folder / "model.parquet")).create("saved")


def through_pandas(con, folder):
    con.from_df(con.table("made").df()).create("saved")


@pytest.mark.parametrize("type", ["TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP", "TIMESTAMP_NS"])
@pytest.mark.parametrize("way", ["parquet", "pandas", "TIMESTAMP_MS", "TIMESTAMP", "TIMESTAMP_NS"])
@pytest.mark.parametrize("kind", ["theta", "ets", "arima", "seasonal_naive", "croston"])
def test_a_clock_does_not_depend_on_its_type(con, tmp_path, type, way, kind):
    fit = f"SELECT {kind}(1 + i + sin(i), (TIMESTAMP '2024-01-01' + to_hours(i))::{{}}) AS model FROM range(48) t(i)"
    con.execute(f"CREATE TABLE made AS {fit.format(type)}")
    if way.startswith("TIMESTAMP"):
        con.execute(f"CREATE TABLE saved AS {fit.format(way)} LIMIT 0; INSERT INTO saved FROM made")
    else:
        {"parquet": through_parquet, "pandas": through_pandas}[way](con, tmp_path)
    assert one(con, "forecast(model, 2)[2].time::TIMESTAMP", "saved") == datetime.datetime(2024, 1, 3, 1)


def test_a_type_that_is_too_coarse_for_the_clock_is_refused(con):
    model = "theta(i, TIMESTAMP '2024-01-01' + to_hours(i))"
    with pytest.raises(duckdb.InvalidInputException, match=r"model\.last_time is '2024-01-02'"):
        one(con, f"forecast(struct_update({model}, last_time := DATE '2024-01-02'), 1)", "range(48) t(i)")


WIDE_IDS = {"HUGEINT": -(2**126), "UHUGEINT": 2**128 - 9}


@pytest.mark.parametrize("type", WIDE_IDS)
@pytest.mark.parametrize("save", [through_parquet, through_pandas])
@pytest.mark.parametrize(
    ("fit", "use", "expected"),
    [
        ("recommender(id, other, method := 'item')", "recommend(model, id, 1)[1].item", [2, 0, 1]),
        ("recommender(id, other, method := 'popular')", "similar_items(model, id, 1)[1].item", [1, 0, 0]),
        ("lda(id, {x: place + (id = other)::INT / 9})", "predict(model, {x: place})", [0, 1, 2]),
        ("naive_bayes(id, {x: place + (id = other)::INT / 9})", "predict(model, {x: place})", [0, 1, 2]),
        ("label_encode_fit(id)", "id - place + label_encode_apply(id, model)::TYPE", [0, 1, 2]),
        ("one_hot_fit(id)", "id - place + (list_position(one_hot_apply(id, model), 1) - 1)::TYPE", [0, 1, 2]),
    ],
)
def test_ids_of_128_bits_are_not_rounded(con, tmp_path, type, save, fit, use, expected):
    """Each id goes with itself and the next."""
    first = f"'{WIDE_IDS[type]}'::{type}"
    con.execute(f"""
        CREATE TABLE t AS SELECT i::UTINYINT AS place, {first} + i::{type} AS id FROM range(3) r(i);
        CREATE TABLE made AS SELECT {fit} AS model
        FROM (SELECT *, {first} + ((place + step) % 3)::{type} AS other FROM t, range(2) r(step))
    """)
    save(con, tmp_path)
    found = each(con, use.replace("model", "(FROM saved)").replace("TYPE", type))
    assert found == [WIDE_IDS[type] + place for place in expected]


def test_a_recommender_whose_ids_were_rounded_is_refused(con):
    con.execute("CREATE TABLE made AS SELECT recommender(i % 3, (i << 60) + 1) AS model FROM range(1, 7) t(i)")
    with pytest.raises(duckdb.InvalidInputException, match=r"model\.items .* were rounded"):
        one(con, "recommend(struct_update(model, items := model.items::DOUBLE[]), 1)", "made")


NUMBERS = "struct_pack(a, b, c)"
SERIES = "(y + 9, rowid)"
MODELS = {
    f"ols(y, {PREDICTORS})": "predict",
    f"ols(y, {PREDICTORS}, intercept := false)": "predict",
    "ols(y, t, formula := 'region * poly(b, 2)')": "predict",
    f"lasso(y, {PREDICTORS}, 0.01)": "predict",
    f"logistic(yes AND region <> 'west', {PREDICTORS})": "predict",
    f"glm(if(region = 'west', 0, round(9 * w)), {PREDICTORS})": "predict",
    f"cox(w, yes AND region <> 'west', {PREDICTORS})": "predict",
    f"compact(ols(y, {PREDICTORS}))": "predict",
    f"lda(kind, {PREDICTORS})": "predict_proba",
    f"naive_bayes(kind, {PREDICTORS})": "predict_proba",
    f"decision_tree(y, {PREDICTORS})": "predict",
    f"knn(kind, {PREDICTORS})": "predict_proba",
    f"kmeans({NUMBERS}, 2, standardize := true)": "predict",
    f"kmedoids({NUMBERS}, 2, standardize := true, metric := 'manhattan')": "predict",
    f"fuzzy_cmeans({NUMBERS}, 2, standardize := true)": "predict_proba",
    f"hclust({NUMBERS}, 2, standardize := true)": "predict",
    f"dbscan({NUMBERS}, 0.9, 3, standardize := true)": "predict",
    **{f"{kind}{SERIES}": "forecast" for kind in ("ets", "arima", "theta", "seasonal_naive", "croston", "garch")},
}

# A model may rightly lack these, so the error names what then does not fit.
MISSED_THROUGH = {"classes": "class"}


@pytest.mark.parametrize("fit", MODELS)
def test_a_model_without_one_field_gives_the_same_or_names_it(con, fit):
    load_predictors(con, rows=120)
    con.execute(f"CREATE TABLE made AS SELECT {fit} AS model FROM t")
    use = f"list({MODELS[fit]}({{}}, {3 if MODELS[fit] == 'forecast' else 't'}) ORDER BY t.rowid)"
    expected = one(con, use.format("model"), "t, made")
    assert None not in expected
    names = [name for name, _ in con.table("made").types[0].children]
    for lost in names:
        rest = ", ".join(f'"{name}" := model."{name}"' for name in names if name != lost)
        try:
            found = one(con, use.format(f"struct_pack({rest})"), "t, made")
        except (duckdb.BinderException, duckdb.InvalidInputException) as error:
            found = str(error).partition("\n")[0].partition(": ")[2]
        if isinstance(found, str):
            assert MISSED_THROUGH.get(lost, lost) in found, lost
        else:
            assert found == expected, lost


@pytest.mark.parametrize("host", [f"ols(y, {PREDICTORS})", f"lda(kind, {PREDICTORS})", f"kmeans({NUMBERS}, 2)"])
@pytest.mark.parametrize("fit", [fit for fit, use in MODELS.items() if use != "forecast"])
def test_a_model_in_a_table_of_another_kind_gives_the_same_or_an_error(con, host, fit):
    load_predictors(con, rows=120)
    con.execute(f"CREATE TABLE saved AS SELECT {host} AS model FROM t LIMIT 0")
    kept, given = (set(one(con, f"{each}.predicts")) for each in (host, fit))
    if kept != given:
        with pytest.raises(duckdb.BinderException, match="at least one matching member"):
            con.execute(f"INSERT INTO saved SELECT {fit} FROM t")
        return
    con.execute(f"INSERT INTO saved SELECT {fit} FROM t")
    expected = each(con, f"predict((SELECT {fit} FROM t), t)")
    try:
        found = each(con, "predict((FROM saved), t)")
    except duckdb.InvalidInputException as error:
        found = str(error)
    assert "model" in found if isinstance(found, str) else found == expected


@pytest.mark.parametrize(
    "weights", ["NULL::BLOB", "'short'::BLOB", "model.weights[:16]", "model.weights || model.weights"]
)
def test_a_compact_model_with_other_weights_is_refused_among_good_ones(con, weights):
    load_predictors(con)
    con.execute(f"CREATE TABLE made AS SELECT compact(ols(y, {PREDICTORS})) AS model FROM t")
    edited = f"struct_update(model, weights := if(t.rowid = 200, {weights}, model.weights))"
    with pytest.raises(duckdb.InvalidInputException, match=r"model\.weights is .*, but must be"):
        one(con, f"sum(predict({edited}, t))", "t, made")


def test_what_this_release_added_to_the_stored_format_still_opens(con):
    """`rows` has the made-up rows that all were fitted to. Never regenerate the file."""
    con.read_parquet(str(Path(__file__).with_name("stored_since_0_3.parquet"))).create("saved")
    con.execute("CREATE TABLE t AS SELECT unnest(rows, recursive := true) FROM saved")
    rows = con.table("t").df()

    def scored(call, column):
        return each(con, call.format(f"(SELECT {column} FROM saved)"))

    by_value = [np.polyfit(own.i, own.y, 1) for _, own in rows.groupby("f")]
    lines = [np.polyval(by_value[f], i) for f, i in zip(rows.f, rows.i, strict=True)]
    assert_close(scored("predict({}, t)", "boolean_factor"), lines, abs=1e-9)
    assert_close(scored("predict({}, t)", "finish(boolean_state)"), lines, abs=1e-9)
    assert_close(scored("predict({}, t)", "logistic_boosting"), one(con, "xgboosts_predictions", "saved"), rel=1e-5)
    x = np.column_stack([*((rows.year - 2015) ** power for power in (1, 2, 3)), rows.i % 3 + np.sin(rows.i)])
    found = scored("predict({}, {{a: year, b: year ** 2, c: year ** 3, d: i % 3 + sin(i)}})::VARCHAR", "whitened")
    assert found == LinearDiscriminantAnalysis().fit(x, rows.id).predict(x).tolist()
    assert one(con, "forecast(clock, 1)[1].time", "saved") == datetime.datetime(2024, 1, 3, 12)
    assert scored("recommend({}, u, 1)[1].item", "wide_ids")[0] == 2**100 + 2
    assert_close(one(con, "finish(psi)", "saved"), one(con, "psi(x, f)"))
