"""The loader of a model's BLOB: what was stored scores for good, and what was damaged is a clear error."""

import hashlib
import json
from pathlib import Path

import duckdb
import numpy as np
import pytest

from tests.blobs import mutations
from tests.learning import ALL, frame, put, scored, store, tables
from tests.support import assert_close, connect, one, run_connected

STORED = Path(__file__).with_name("stored_learners.parquet")
FITS = [
    f"decision_tree(kind, {ALL}, 3)",
    f"gradient_boosting(kind, {ALL}, 2, max_leaf_nodes := 4)",
    f"adaboost(y, {ALL}, 2)",
    f"knn(kind, {ALL}, weight := w)",
    f"svm(kind, {ALL})",
    f"mlp(yes, {ALL}, [3, 2], epochs := 1)",
    f"sgd(y, {ALL})",
]


@pytest.fixture(scope="module")
def con():
    with connect() as connection:
        tables(connection, rows=90)
        put(connection, frame(12, seed=1), "new")
        yield connection


def test_stored_models_still_score_without_their_libraries():
    """They were fitted once, and the expected values are their libraries'. Never regenerate the file."""
    result = run_connected(f"""
import json, sys
con.execute("SET enable_progress_bar = false")
stored = con.read_parquet({str(STORED)!r})
pairs = "(predict({{0}}, new), expected.{{0}})", "(map_values(predict_proba({{0}}, new)), expected.{{0}})"
names = [name for name in stored.columns if name not in ("new", "expected")]
print(json.dumps([stored.select(pairs[name.endswith("classes")].format(name)).fetchall() for name in names]))
print(*{{"sklearn", "lightgbm", "xgboost", "catboost"}} & set(sys.modules))
""")
    pairs, imported = result.stdout.splitlines()
    assert len(json.loads(pairs)) == 11
    assert not imported
    for rows in json.loads(pairs):
        for [(found, expected)] in rows:
            assert_close(found, expected, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("fit", FITS)
def test_a_model_survives_parquet(con, tmp_path, fit):
    store(con, fit)
    expected = scored(con, "predict({}, {})")
    con.table("m").write_parquet(str(tmp_path / "m.parquet"))
    con.execute("CREATE OR REPLACE TABLE m AS FROM read_parquet(?)", [str(tmp_path / "m.parquet")])
    assert scored(con, "predict({}, {})") == expected
    assert one(con, "sha256(model.arrays[1]) = model.digest", "m")


def use(con, blob, digest, function="predict({}, new)"):
    model = "struct_update(model, arrays := [$blob::BLOB], digest := $digest)"
    return con.execute(f"SELECT {function.format(model)} FROM new, m", {"blob": blob, "digest": digest}).fetchall()


@pytest.mark.parametrize("fit", FITS[:2])
def test_a_blob_that_was_cut_short_or_changed_is_refused(con, fit):
    store(con, fit)
    blob, digest = one(con, "(model.arrays[1], model.digest)", "m")
    for damaged in (b"", blob[:-1], blob[:100], blob + b"0", blob[:-9] + bytes([blob[-9] ^ 1]) + blob[-8:]):
        for function in ("predict({}, new)", "contributions({}, new)", "model_summary({})", "feature_importance({})"):
            with pytest.raises(duckdb.InvalidInputException, match=r"model\.arrays is damaged: it does not match"):
                use(con, damaged, digest, function)


@pytest.mark.parametrize(
    "edit",
    [
        "arrays := NULL::BLOB[]",
        "arrays := []::BLOB[]",
        "arrays := model.arrays[1]",
        "arrays := ['x']",
        "digest := NULL::VARCHAR",
        "classes := NULL::VARCHAR[]",
        "classes := ['low', 'top']",
        "classes := ['a', 'b', 'c', 'd']",
        "kind := 'knn'",
        "kind := 'ols'",
    ],
)
@pytest.mark.parametrize("fit", FITS[:2])
def test_an_edited_field_is_refused(con, fit, edit):
    store(con, fit)
    with pytest.raises(duckdb.InvalidInputException, match=r"predict: model\."):
        one(con, f"list(predict(struct_update(model, {edit}), new))", "new, m")


@pytest.mark.parametrize("fit", FITS)
def test_a_forged_blob_gives_a_result_or_a_clear_error(con, fit):
    store(con, fit)
    blob, random, errors = one(con, "model.arrays[1]", "m"), np.random.default_rng(0), []
    functions = ["predict({}, new)", "model_summary({})", "contributions({}, new)"]
    forgeries = [
        *mutations(blob, random, 60),
        b"",
        blob[:7],
        blob[:200],
        blob[:-8],
    ]
    for forged in forgeries:
        for function in functions:
            try:
                use(con, forged, hashlib.sha256(forged).hexdigest(), function)
            except duckdb.InvalidInputException as error:
                errors.append(str(error))
    assert sum("predict: model.arrays is damaged" in each for each in errors) > len(forgeries) / 3
    assert [each for each in errors if not any(word in each for word in ("model", "the fit", "was fitted"))] == []
