"""A model holds no more of the data than its predictions need."""

import json
import math

import numpy as np
import pytest
from sklearn import svm

from tests.learning import ALL, scored, spy_on, standardized, store, tables
from tests.real_tables import LIBRARIES
from tests.support import assert_close, one

STUMPS = [
    "decision_tree({}, max_depth := 1)",
    "random_forest({}, 3, max_depth := 1)",
    "adaboost({}, 1, max_depth := 1)",
    *(f"gradient_boosting({{}}, 1, max_depth := 1, library := '{library}')" for library in LIBRARIES),
]


def contents(con):
    """The header of the stored model's BLOB, and its arrays."""
    blob = one(con, "model.arrays[1]", "m")
    start = 8 + int.from_bytes(blob[:8], "little")
    header, arrays = json.loads(blob[8:start]), {}
    for name, (type, shape) in header["arrays"].items():
        arrays[name] = np.frombuffer(blob, type, math.prod(shape), start).reshape(shape)
        start += arrays[name].nbytes
    return header, arrays


@pytest.mark.parametrize("fit", STUMPS)
@pytest.mark.parametrize("people", [20, 1000])
def test_a_stump_holds_no_level_of_text_that_it_does_not_split(con, fit, people):
    con.execute(f"""CREATE TABLE t AS SELECT 'p' || i % {people} || '@example.org' AS email, i // 1000 AS x,
        1000 * x + i % {people} / 10 AS pay FROM range(2000) r(i)""")
    store(con, fit.format("pay, {email: email, x: x}"))
    assert "example" not in str(one(con, "model", "m"))
    assert one(con, "bool_and(predict(model, t) = predict(model, {email: 'new', x: x}))", "t, m")
    assert one(con, "count(DISTINCT predict(model, t))", "t, m") > 1


@pytest.mark.parametrize("fit", STUMPS)
@pytest.mark.parametrize("people", [20, 200])
def test_a_stump_that_splits_text_holds_one_side_and_no_ranks(con, fit, people):
    con.execute(f"""CREATE TABLE t AS SELECT 'p' || i % {people} AS name,
        1000 * (i % {people} % 5 = 0)::INT + i % {people} / 10 AS pay FROM range(2000) r(i)""")
    store(con, fit.replace(", 3,", ", 1,").format("pay, {name: name}"))
    header, arrays = contents(con)
    unlike_unseen = "t, m WHERE predict(model, t) != predict(model, {name: 'new'})"
    assert header["predictors"][0]["levels"] == one(con, "list_sort(list(DISTINCT name))", unlike_unseen)
    assert set(arrays["slot_values"]) <= {0, 1}


def test_a_linear_svm_holds_none_of_the_rows(con, monkeypatch):
    data, new = tables(con, gaps=False)
    x, new_x = standardized(data, new)
    calls = spy_on(monkeypatch, svm.SVC)
    for outcome in ("yes", "kind", "'w' || round(y / 3)"):
        calls.clear()
        store(con, f"svm({outcome}, {ALL}, 'linear', 1)")
        vectors, classes = contents(con)[1]["vectors"], np.array(one(con, "model.classes", "m"))
        assert len(vectors) == math.comb(len(classes), 2)
        assert not np.isclose(vectors[:, None], x).all(axis=2).any()
        assert scored(con, "predict({}, {})") == classes[calls[0][0].predict(new_x)].tolist()


@pytest.mark.parametrize(("name", "rows"), [("knn", "points"), ("svm", "vectors")])
def test_a_model_that_is_a_constant_holds_none_of_the_rows(con, name, rows):
    store(con, f"{name}(i % 2, {{x: i // 2}})", "range(200) r(i)")
    assert_close(one(con, "predict(model, {x: 3})", "m"), 0.5)
    assert contents(con)[1][rows].tolist() == [[0]]


def test_a_default_tree_has_no_leaf_of_one_row(con):
    store(con, "decision_tree(i * i, {x: i})", "range(200) r(i)")
    assert contents(con)[1]["covers"].min() == 5
