import duckdb
import numpy as np
import pytest
from sklearn import calibration, metrics, svm

from tests.learning import ALL, chances, scored, spy_on, standardized, store, tables
from tests.support import assert_close, one


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_a_regression_is_scikit_learns(con, monkeypatch, kernel):
    data, new = tables(con, gaps=False)
    (x, new_x), mean, sd = standardized(data, new), data["y"].mean(), data["y"].std(ddof=0)
    calls = spy_on(monkeypatch, svm.SVR)
    store(con, f"svm(y, {ALL}, '{kernel}', 0.5)")
    ours = scored(con, "predict({}, {})")
    assert_close(ours, mean + sd * calls[0][0].predict(new_x), rel=1e-9, abs=1e-9)
    if kernel != "sigmoid":  # which is not convex, so that the order of the rows matters
        model = svm.SVR(kernel=kernel, C=0.5).fit(x, (data["y"] - mean) / sd)
        assert_close(ours, mean + sd * model.predict(new_x), abs=0.02)  # its solver stops at 0.001


@pytest.mark.parametrize("outcome", ["yes", "kind", "'b' || b"])
def test_a_classifier_predicts_scikit_learns_class(con, monkeypatch, outcome):
    data, new = tables(con, gaps=False)
    calls = spy_on(monkeypatch, svm.SVC)
    store(con, f"svm({outcome}, {{a: a, b: 0, c: c, town: town}}, c := 3, gamma := 0.5)")
    new_x, classes = standardized(data, new)[1] * (np.arange(9) != 1), np.array(one(con, "model.classes", "m"))
    assert (calls[0][0].C, calls[0][0].gamma) == (3, 0.5)
    expected = classes[calls[0][0].predict(new_x)].tolist()
    assert scored(con, "predict({}, {})") == expected
    assert classes[chances(con).argmax(axis=1)].tolist() == expected


@pytest.mark.parametrize("outcome", ["yes", "kind"])
def test_its_probabilities_are_as_good_as_calibrated_ones(con, outcome):
    data, new = tables(con, gaps=False)
    x, new_x = standardized(data, new)
    store(con, f"svm({outcome}, {ALL})")
    theirs = calibration.CalibratedClassifierCV(svm.SVC(), ensemble=False).fit(x, data[outcome]).predict_proba(new_x)
    assert metrics.log_loss(new[outcome], chances(con)) < 1.1 * metrics.log_loss(new[outcome], theirs)


def test_a_constant_outcome_needs_no_support(con):
    assert one(con, "predict(svm(7, {x: i}), {x: 3})", "range(9) t(i)") == 7


@pytest.mark.parametrize(("y", "rows", "found"), [("i", 50_001, "50,001 rows"), ("'c' || i % 101", 300, "101 classes")])
def test_past_its_limits_it_names_the_alternatives(con, y, rows, found):
    with pytest.raises(duckdb.InvalidInputException, match=f"a group has {found}.*Use gradient_boosting or sgd"):
        one(con, f"svm({y}, {{x: i}})", f"range({rows}) t(i)")
