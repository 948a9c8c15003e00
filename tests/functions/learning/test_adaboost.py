import duckdb
import numpy as np
import pytest
from sklearn import ensemble

from tests.learning import ALL, NAMES, NUMBERS, assert_scores_as, scored, spy_on, store, tables
from tests.support import assert_close, one


@pytest.mark.parametrize("outcome", ["yes", "kind"])
def test_a_classifier_is_scikit_learns(con, outcome):
    data, new = tables(con, gaps=False)
    store(con, f"adaboost({outcome}, {NUMBERS}, 20, 0.5, weight := w)")
    model = ensemble.AdaBoostClassifier(n_estimators=20, learning_rate=0.5).fit(data[NAMES], data[outcome], data["w"])
    assert_scores_as(con, model, new[NAMES])


def test_a_regression_predicts_scikit_learns_weighted_median(con, monkeypatch):
    data, new = tables(con, gaps=False)
    calls = spy_on(monkeypatch, ensemble.AdaBoostRegressor)
    store(con, f"adaboost(y, {NUMBERS}, 20)")
    [(model, _, y)] = calls
    assert_close(scored(con, "predict({}, {})"), model.predict(new[NAMES].to_numpy()) * data["y"].max() / y.max())
    with pytest.raises(duckdb.InvalidInputException, match="predicts a median of its trees"):
        scored(con, "contributions({}, {})")


def test_it_learns_from_gaps_and_text(con):
    _, new = tables(con)
    store(con, f"adaboost(yes, {ALL})")
    assert np.mean(scored(con, "predict({}, {})") == new["yes"]) > 0.8
    assert (
        one(con, "predict(adaboost(x IS NULL, {x: x}, 50), {x: NULL})", "(VALUES (1), (2), (NULL), (NULL)) t(x)")
        is True
    )


def test_it_says_when_no_tree_beats_chance(con):
    model = one(con, "adaboost(a = b, struct_pack(a, b), 50)", "range(2) s(a), range(2) t(b)")
    assert (model["arrays"], model["note"]) == (None, "The first tree did no better than chance. Raise max_depth.")
