import numpy as np
import pytest
from scipy import special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tests.support import PREDICTORS, assert_classifies_as, assert_close, load, load_predictors, predictions


def test_agrees_with_scikit_learn(con):
    data, x = load_predictors(con)
    assert_classifies_as(con, f"lda(kind, {PREDICTORS})", LinearDiscriminantAnalysis().fit(x, data["kind"]), x)


def test_lda_is_bayes_rule_and_keeps_the_label_type(con):
    data, _ = load_predictors(con)
    b, yes = data["b"], data["yes"]
    sd = np.sqrt(sum(b[side].var() * side.sum() for side in (yes, ~yes)) / len(b))
    log_odds = np.subtract(*(np.log(side.mean()) + stats.norm.logpdf(b, b[side].mean(), sd) for side in (yes, ~yes)))
    call = "lda(yes, struct_pack(b, twice := 2 * b))"
    arguments = {"predictors": "struct_pack(b, twice := 2 * b)"}
    assert_close([row[True] for row in predictions(con, call, "predict_proba", **arguments)], special.expit(log_odds))
    assert predictions(con, call, **arguments) == (log_odds > 0).tolist()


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
