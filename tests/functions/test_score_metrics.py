import duckdb
import numpy as np
import pytest
from sklearn import metrics

from tests.support import assert_close, load, one


def scored(seed, rows, digits):
    random = np.random.default_rng(seed)
    actual = np.r_[False, True, random.random(rows - 2) < 0.3]
    return {
        "actual": actual,
        "score": (random.normal(size=rows) + actual).round(digits),
        "w": random.random(rows),
    }


@pytest.mark.parametrize(("rows", "digits"), [(2, 1), (9, 0), (300, 1), (5000, 15), (450_000, 3)])
def test_auc_agrees_with_scikit_learn(con, rows, digits):
    data = scored(rows, rows, digits)
    assert_close(one(con, "auc(actual, score)", **data), metrics.roc_auc_score(data["actual"], data["score"]))
    weighted = metrics.roc_auc_score(data["actual"], data["score"], sample_weight=data["w"])
    assert_close(one(con, "auc(actual::DOUBLE, score, weight := w)"), weighted)


def test_weighted_auc_of_scores_that_differ_only_in_their_last_bits(con):
    data = scored(0, 4000, 15)
    data["score"] = np.r_[-1e300, 1e300, 1 + np.argsort(data["score"][2:]) * 2.0**-52]
    expected = metrics.roc_auc_score(data["actual"], data["score"], sample_weight=data["w"])
    assert_close(one(con, "auc(actual, score, weight := w)", **data), expected)


def test_ties_one_class_and_infinity(con):
    assert_close(one(con, "auc(y, s)", y=[1, 0, 1, 0, 0, 1, 0], s=[0.8, 0.8, 0.4, 0.4, 0.1, 0.4, 0.6]), 13 / 24)
    assert one(con, "auc(y, s)", y=[1, 1, 1], s=[1, 2, 3]) is None
    assert one(con, "auc(y, s)", y=[0, 0, 1, 1], s=[-np.inf, np.inf, np.inf, 0]) == 2.5 / 4


def test_labels(con):
    load(con, y=["cat", "dog", "cat", "eel"], s=[0.9, 0.2, 0.5, 0.6])
    assert one(con, "auc(y, s, positive := 'cat')") == 0.75
    assert one(con, "auc(y = 'cat', s, positive := false)") == 0.25
    with pytest.raises(duckdb.BinderException, match=r"actual is VARCHAR.*positive :="):
        one(con, "auc(y, s)")
    with pytest.raises(duckdb.InvalidInputException, match=r"auc: actual is 0.9, but must be 0 or 1. Check the order"):
        one(con, "auc(s, y = 'cat')")
