import numpy as np
import pytest
from scipy import special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from tests.support import PREDICTORS, assert_close, load_predictors, predictions


@pytest.mark.parametrize(
    ("call", "model"),
    [
        (f"naive_bayes(kind, {PREDICTORS})", GaussianNB()),
        (f"naive_bayes(kind, {PREDICTORS}, var_smoothing := 0)", GaussianNB(var_smoothing=0)),
        (f"lda(kind, {PREDICTORS})", LinearDiscriminantAnalysis()),
    ],
)
def test_agree_with_scikit_learn(con, call, model):
    data, x = load_predictors(con)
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
