import numpy as np
import pytest
from sklearn import linear_model

from tests.support import PREDICTORS, assert_close, field, load, load_predictors, one, predictions

EXACT = {"tol": 1e-12, "max_iter": 100_000}


@pytest.mark.parametrize("alpha", [1e-5, 0.02, 1, 1e6])
def test_agree_with_scikit_learn(con, alpha):
    data, x = load_predictors(con)
    for call, model in {
        f"ridge(y, {PREDICTORS}, {alpha})": linear_model.Ridge(alpha, solver="svd"),
        f"lasso(y, {PREDICTORS}, {alpha})": linear_model.Lasso(alpha, **EXACT),
        f"elastic_net(y, {PREDICTORS}, {alpha}, 0.3)": linear_model.ElasticNet(alpha, l1_ratio=0.3, **EXACT),
        f"elastic_net(y, {PREDICTORS}, {alpha}, 0)": linear_model.Ridge(alpha * len(x), solver="svd"),
    }.items():
        model.fit(x, data["y"])
        assert_close(field(one(con, f"{call}.coefficients"), "estimate"), [model.intercept_, *model.coef_], rel=1e-7)
        assert_close(predictions(con, call), model.predict(x), abs=1e-8)


def test_lasso_with_more_predictors_than_rows(con):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(10, 25)), random.normal(size=10)
    load(con, y=y, **{f"x{k}": column for k, column in enumerate(x.T)})
    found = one(con, f"lasso(y, struct_pack({', '.join(f'x{k}' for k in range(25))}), 0.05).coefficients")
    assert_close(field(found, "estimate")[1:], linear_model.Lasso(0.05, **EXACT).fit(x, y).coef_, rel=1e-7)
