import numpy as np
import pytest
from sklearn import linear_model

from tests.support import PREDICTORS, assert_close, assert_regresses_as, field, load, one

EXACT = {"tol": 1e-12, "max_iter": 100_000}


@pytest.mark.parametrize("alpha", [1e-5, 0.02, 1, 1e6])
def test_agrees_with_scikit_learn(con, alpha):
    assert_regresses_as(con, f"lasso(y, {PREDICTORS}, {alpha})", linear_model.Lasso(alpha, **EXACT))


def test_lasso_with_more_predictors_than_rows(con):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(10, 25)), random.normal(size=10)
    load(con, y=y, **{f"x{k}": column for k, column in enumerate(x.T)})
    found = one(con, f"lasso(y, struct_pack({', '.join(f'x{k}' for k in range(25))}), 0.05).coefficients")
    assert_close(field(found, "estimate")[1:], linear_model.Lasso(0.05, **EXACT).fit(x, y).coef_, rel=1e-7)
