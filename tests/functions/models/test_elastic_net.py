import pytest
from sklearn import linear_model

from tests.support import PREDICTORS, assert_close, assert_regresses_as, field, load_predictors, one


@pytest.mark.parametrize("alpha", [1e-5, 0.02, 1, 1e6])
def test_agrees_with_scikit_learn(con, alpha):
    mixed = linear_model.ElasticNet(alpha, l1_ratio=0.3, tol=1e-12, max_iter=100_000)
    assert_regresses_as(con, f"elastic_net(y, {PREDICTORS}, {alpha}, 0.3)", mixed)
    assert_regresses_as(con, f"elastic_net(y, {PREDICTORS}, {alpha}, 0)", linear_model.Ridge(alpha * 300, solver="svd"))


@pytest.mark.parametrize(
    ("call", "model"),
    [
        ("ridge({}, 40", linear_model.Ridge(40)),
        ("lasso({}, 0.1", linear_model.Lasso(0.1, tol=1e-13)),
        ("elastic_net({}, 0.1, 0.3", linear_model.ElasticNet(0.1, l1_ratio=0.3, tol=1e-13)),
    ],
)
def test_standardize_penalizes_scaled_terms_and_reports_the_original_units(con, call, model):
    data, x = load_predictors(con)
    slopes = model.fit((x - x.mean(axis=0)) / x.std(axis=0), data["y"]).coef_ / x.std(axis=0)
    found = one(con, call.format(f"y, {PREDICTORS}") + ", standardize := true).coefficients")
    assert_close(field(found, "estimate"), [model.intercept_ - slopes @ x.mean(axis=0), *slopes], rel=1e-8)
