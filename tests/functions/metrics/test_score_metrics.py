import duckdb
import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tests.support import assert_close, field, load, load_predictors, one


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
        one(con, "auc(s, (y = 'cat')::INT)")
    with pytest.raises(duckdb.BinderException, match="Are the arguments swapped"):
        one(con, "auc(s, y = 'cat')")


@pytest.mark.parametrize("weighted", [False, True])
def test_curves_agree_with_scikit_learn(con, weighted):
    data = scored(0, 400, 1)
    load(con, **data)
    pair, given = (data["actual"], data["score"]), "actual, score" + ", weight := w" * weighted
    weights = {"sample_weight": data["w"] if weighted else None}
    fpr, tpr, thresholds = metrics.roc_curve(*pair, drop_intermediate=False, **weights)
    assert_close([list(row.values()) for row in one(con, f"roc_curve({given})")], np.transpose([thresholds, fpr, tpr]))
    assert one(con, f"best_threshold({given})") == thresholds[np.argmax(tpr - fpr)]
    precision, recall, thresholds = metrics.precision_recall_curve(*pair, **weights)
    expected = np.transpose([thresholds, precision[:-1], recall[:-1]])[::-1]
    assert_close([list(row.values()) for row in one(con, f"pr_curve({given})")], expected)
    assert_close(one(con, f"average_precision({given})"), metrics.average_precision_score(*pair, **weights))
    f1 = [metrics.f1_score(pair[0], pair[1] >= threshold, **weights) for threshold in thresholds]
    assert one(con, f"best_threshold({given}, method := 'f1')") == thresholds[np.argmax(f1)]


def test_a_thinned_curve_keeps_its_ends_and_its_shape(con):
    data = scored(0, 20_000, 15)
    curve = one(con, "roc_curve(actual, score, max_points := 100)", **data)
    assert 90 < len(curve) <= 100
    assert [(row["fpr"], row["tpr"]) for row in (curve[0], curve[-1])] == [(0, 0), (1, 1)]
    area = metrics.auc(field(curve, "fpr"), field(curve, "tpr"))
    assert area == pytest.approx(metrics.roc_auc_score(data["actual"], data["score"]), abs=1e-3)


def test_delong_agrees_with_its_definition_over_all_pairs(con):
    data = scored(0, 200, 1)
    load(con, **data)
    y = data["actual"]
    a, b = ((1 + np.sign(s[y][:, None] - s[~y])) / 2 for s in (data["score"], data["w"]))
    for call, wins in (("auc_ci(actual, score)", a), ("auc_compare(actual, score, w)", a - b)):
        error = np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
        low, high = stats.norm.interval(0.95, wins.mean(), error)
        assert_close(one(con, call), {"estimate": wins.mean(), "std_error": error, "ci_low": low, "ci_high": high})
    assert_close(one(con, "auc_compare(actual, score, w).p_value"), 2 * stats.norm.sf(wins.mean() / error))


@pytest.mark.parametrize(
    "call",
    [
        "auc(y, x, {})",
        "log_loss(y, x, {})",
        "f1_score(y, y, {})",
        "logistic(y, struct_pack(x), positive := {}).log_likelihood",
    ],
)
def test_a_positive_label_in_another_case_is_refused(con, call):
    load(con, y=["No", "Yes", "No", "Yes", "No", "Maybe"], x=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6], g=[0, 0, 0, 0, 1, 1])
    with pytest.raises(duckdb.InvalidInputException, match="positive is 'yes', but the data spells it 'Yes'"):
        one(con, call.format("'yes'"))
    with pytest.raises(duckdb.BinderException, match="positive is 'yes', but must be a label of"):
        one(con, call.format("'yes'"), "(SELECT y::ENUM('No', 'Yes', 'Maybe') AS y, x FROM t)")
    lacking = one(con, call.format("'Yes'"), "t WHERE g = 1")
    assert (lacking is None) != call.startswith("log_loss")


@pytest.mark.parametrize("call", ["auc(y, x)", "average_precision(y, x)", "mannwhitney(x, y).p_value"])
@pytest.mark.parametrize("groups", [1, 7, 3000])
def test_groups_without_a_positive_have_no_result(con, call, groups):
    rows = f"(SELECT i % {groups} AS g, sin(i) AS x, false AS y FROM range(9000) t(i))"
    assert one(con, "count(v)", f"(SELECT {call} AS v FROM {rows} GROUP BY g)") == 0


@pytest.mark.parametrize(
    "function",
    ["auc", "auc_ci", "roc_curve", "pr_curve", "average_precision", "best_threshold", "log_loss", "brier_score"],
)
@pytest.mark.parametrize("label", ["yes", "if(yes, 'yes', 'no')"])
@pytest.mark.parametrize("actual", ["yes", "yes::INT"])
def test_a_predicted_class_is_no_score(con, function, label, actual):
    load_predictors(con)
    with pytest.raises(duckdb.BinderException, match=r"predict_proba\(model, row\)\[(true|'yes')\]"):
        one(con, f"{function}({actual}, predict((SELECT lda({label}, struct_pack(b)) FROM t), t))")


def test_the_advice_for_a_class_gives_the_area(con):
    data, _ = load_predictors(con)
    chances = LinearDiscriminantAnalysis().fit(data["b"][:, None], data["yes"]).predict_proba(data["b"][:, None])[:, 1]
    found = one(con, "auc(yes, predict_proba((SELECT lda(yes, struct_pack(b)) FROM t), t)[true])")
    assert_close(found, metrics.roc_auc_score(data["yes"], chances))
    with pytest.raises(duckdb.BinderException, match="only yes or no, cast it with ::INT"):
        one(con, "auc(yes, b > 0)")
    assert_close(one(con, "auc(yes, (b > 0)::INT)"), metrics.roc_auc_score(data["yes"], data["b"] > 0))
