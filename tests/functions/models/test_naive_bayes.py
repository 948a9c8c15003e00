import numpy as np
import pytest
from scipy import special
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from tests.support import assert_classifies_as, assert_close, load_predictors, one, predictions


@pytest.mark.parametrize(
    ("option", "model"), [("", GaussianNB()), (", var_smoothing := 0", GaussianNB(var_smoothing=0))]
)
def test_numbers_agree_with_scikit_learn(con, option, model):
    data, x = load_predictors(con)
    x = x[:, [0, 3, 4]]
    assert_classifies_as(con, f"naive_bayes(kind, struct_pack(a, b, c){option})", model.fit(x, data["kind"]), x)


def test_naive_bayes_counts_the_levels_of_text(con):
    fit = "naive_bayes(i < 10, {c: if(i IN (0, 10, 11, 12, 13, 14), 'u', 'v')})"
    assert_close(one(con, f"predict_proba({fit}, {{c: 'u'}})[true]", "range(20) t(i)"), 0.25)

    data, x = load_predictors(con)
    numbers, levels = x[:, [0, 3, 4]], np.column_stack([np.unique(data["region"], return_inverse=True)[1], data["yes"]])
    joint = GaussianNB().fit(numbers, data["kind"]).predict_joint_log_proba(numbers)
    joint += CategoricalNB(fit_prior=False).fit(levels, data["kind"]).predict_joint_log_proba(levels)
    predictors = "struct_pack(a, region, b, yes, c)"
    found = predictions(con, f"naive_bayes(kind, {predictors})", "predict_proba", predictors)
    assert_close([list(row.values()) for row in found], special.softmax(joint, axis=1), rel=1e-8)


def test_a_boolean_has_levels(con):
    """(1 + 1) / 12 of the true class has it, and (5 + 1) / 12 of the false one."""
    fit = "naive_bayes(i < 10, {c: i IN (0, 10, 11, 12, 13, 14)})"
    assert_close(one(con, f"predict_proba({fit}, {{c: true}})[true]", "range(20) t(i)"), 0.25)
