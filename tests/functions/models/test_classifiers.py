import numpy as np
import pytest
from scipy import special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from tests.support import PREDICTORS, assert_close, load, load_predictors, one, predictions


@pytest.mark.parametrize(
    ("call", "model"),
    [
        ("naive_bayes(kind, struct_pack(a, b, c))", GaussianNB()),
        ("naive_bayes(kind, struct_pack(a, b, c), var_smoothing := 0)", GaussianNB(var_smoothing=0)),
        (f"lda(kind, {PREDICTORS})", LinearDiscriminantAnalysis()),
    ],
)
def test_agree_with_scikit_learn(con, call, model):
    data, x = load_predictors(con)
    x = x if "region" in call else x[:, [0, 3, 4]]
    model.fit(x, data["kind"])
    assert predictions(con, call) == model.predict(x).tolist()
    expected = [dict(zip("xyz", row, strict=True)) for row in model.predict_proba(x)]
    assert_close(predictions(con, call, "predict_proba"), expected, rel=1e-8)


def test_lda_is_bayes_rule_and_keeps_the_label_type(con):
    data, _ = load_predictors(con)
    b, yes = data["b"], data["yes"]
    sd = np.sqrt(sum(b[side].var() * side.sum() for side in (yes, ~yes)) / len(b))
    log_odds = np.subtract(*(np.log(side.mean()) + stats.norm.logpdf(b, b[side].mean(), sd) for side in (yes, ~yes)))
    call = "lda(yes, struct_pack(b, twice := 2 * b))"
    arguments = {"predictors": "struct_pack(b, twice := 2 * b)"}
    assert_close([row[True] for row in predictions(con, call, "predict_proba", **arguments)], special.expit(log_odds))
    assert predictions(con, call, **arguments) == (log_odds > 0).tolist()


def test_naive_bayes_counts_the_levels_of_text(con):
    fit = "naive_bayes(i < 10, {c: if(i IN (0, 10, 11, 12, 13, 14), 'u', 'v')})"
    assert_close(one(con, f"predict_proba({fit}, {{c: 'u'}})[true]", "range(20) t(i)"), 0.25)

    data, x = load_predictors(con)
    numbers, levels = x[:, [0, 3, 4]], np.column_stack([np.unique(data["region"], return_inverse=True)[1], data["yes"]])
    joint = GaussianNB().fit(numbers, data["kind"]).predict_joint_log_proba(numbers)
    joint += CategoricalNB(fit_prior=False).fit(levels, data["kind"]).predict_joint_log_proba(levels)
    predictors = "struct_pack(a, region, b, said := yes::VARCHAR, c)"
    found = predictions(con, f"naive_bayes(kind, {predictors})", "predict_proba", predictors)
    assert_close([list(row.values()) for row in found], special.softmax(joint, axis=1), rel=1e-8)


@pytest.mark.parametrize("perfect", ["flag: i % 2", "flag: 'is ' || i % 2", "flag: i * 7 % 11 + i % 2 / 10"])
def test_lda_keeps_a_perfect_predictor(con, perfect):
    load(con, i=range(40))
    predictors = f"{{{perfect}, a: i * 7 % 11}}"
    assert predictions(con, f"lda(i % 2, {predictors})", predictors=predictors) == [0, 1] * 20


def test_lda_tells_classes_apart_that_share_a_perfect_predictor(con):
    data, _ = load_predictors(con)
    b, kind = data["b"], data["kind"]
    sd = np.sqrt(sum(b[kind == each].var() * np.sum(kind == each) for each in "xyz") / len(b))
    y, z = (np.mean(kind == each) * stats.norm.pdf(b, b[kind == each].mean(), sd) for each in "yz")
    predictors = "struct_pack(b, is_x := kind = 'x')"
    found = [row["z"] for row in predictions(con, f"lda(kind, {predictors})", "predict_proba", predictors)]
    assert_close(found, np.where(kind == "x", 0, z / (y + z)), rel=1e-6)
