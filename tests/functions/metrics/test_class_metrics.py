import duckdb
import numpy as np
import pytest
from sklearn import metrics

from tests.support import assert_close, load, one

SCORES = ("precision_score", "recall_score", "f1_score")


@pytest.mark.parametrize("weighted", [False, True])
def test_several_classes_agree_with_scikit_learn(con, weighted):
    random = np.random.default_rng(0)
    y = random.choice(["ant", "bee", "cat", "never guessed"], 500)
    guess = np.where((random.random(500) < 0.5) & (y != "never guessed"), y, random.choice(["ant", "cat", "zebu"], 500))
    w = random.random(500) if weighted else np.ones(500)
    load(con, y=y, guess=guess, w=w)
    given, weights = "y, guess" + ", weight := w" * weighted, {"sample_weight": w}
    assert_close(one(con, f"accuracy({given})"), metrics.accuracy_score(y, guess, **weights))
    assert_close(one(con, f"mcc({given})"), metrics.matthews_corrcoef(y, guess, **weights))
    with pytest.warns(UserWarning, match="classes not in y_true"):
        assert_close(one(con, f"balanced_accuracy({given})"), metrics.balanced_accuracy_score(y, guess, **weights))
    for name in SCORES:
        for average in ("macro", "micro", "weighted"):
            expected = getattr(metrics, name)(y, guess, average=average, zero_division=np.nan, **weights)
            assert_close(one(con, f"{name}({given}, average := '{average}')"), expected)
        expected = getattr(metrics, name)(y == "cat", guess == "cat", **weights)
        assert_close(one(con, f"{name}({given}, positive := 'cat')"), expected)

    labels, names = sorted({*y, *guess}), ("label", "precision", "recall", "f1", "support")
    report = metrics.precision_recall_fscore_support(y, guess, average=None, zero_division=np.nan, **weights)
    expected = [dict(zip(names, row, strict=True)) for row in zip(labels, *report, strict=True)]
    assert_close(one(con, f"classification_report({given})"), expected)
    matrix = metrics.confusion_matrix(y, guess, **weights)
    expected = [{"actual": labels[i], "predicted": labels[j], "count": matrix[i, j]} for i, j in np.argwhere(matrix)]
    assert_close(one(con, f"confusion_matrix({given})"), expected)


@pytest.mark.parametrize(
    "types",
    [
        "INT INT",
        "BOOLEAN INT",
        "INT BOOLEAN",
        "DOUBLE TINYINT",
        "DECIMAL(3,1) BOOLEAN",
        "BIGINT DECIMAL(3,1)",
        "BOOLEAN HUGEINT",
    ],
)
def test_two_classes_in_any_mix_of_types(con, types):
    load(con, y=[1, 1, 1, 0, 0, 0, 0], guess=[1, 0, 0, 1, 0, 0, 0])
    given = "y::{}, guess::{}".format(*types.split())
    assert_close(
        one(con, f"[specificity({given}), precision_score({given}), recall_score({given})]"), [3 / 4, 1 / 2, 1 / 3]
    )


def test_enums_keep_their_order_and_mix_with_text(con):
    load(con, y=["z", "a"], guess=["a", "other"])
    enum = "ENUM('z', 'other', 'a')"
    assert one(con, f"[r.label FOR r IN classification_report(y::{enum}, guess::{enum})]") == ["z", "other", "a"]
    assert one(con, "[r.label FOR r IN classification_report(y::ENUM('z', 'a'), guess)]") == ["a", "other", "z"]


def test_undefined_rates(con):
    load(con, y=[True, False], guess=[False, False])
    assert one(con, "[precision_score(y, guess), recall_score(y, guess), f1_score(y, guess), mcc(y, guess)]") == [
        None,
        0,
        0,
        None,
    ]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ("accuracy(y, y / 4)", "predicted is 0.25, but must be a class label"),
        ("accuracy(y, y::TEXT)", "predicted is VARCHAR, but must be comparable"),
        ("accuracy(y = 1, y)", "must all fit the type of actual, BOOLEAN"),
        ("f1_score(y, y)", "the labels are 1, 2, but must be BOOLEAN, or 0 and 1"),
        ("f1_score(y, y, 1, 'macro')", "must be 'binary' when positive is given"),
    ],
)
def test_wrong_calls(con, wrong, message):
    with pytest.raises(duckdb.Error, match=message):
        one(con, wrong, y=[1, 2])


def test_large_integer_labels_of_two_types_are_compared_exactly(con):
    assert one(con, "accuracy(i, i::HUGEINT) + accuracy(i, i::UBIGINT)", f"range({2**53}, {2**53 + 8}) t(i)") == 2
