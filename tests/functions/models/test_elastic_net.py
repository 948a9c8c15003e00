import pytest
from sklearn import linear_model

from tests.support import PREDICTORS, assert_regresses_as


@pytest.mark.parametrize("alpha", [1e-5, 0.02, 1, 1e6])
def test_agrees_with_scikit_learn(con, alpha):
    mixed = linear_model.ElasticNet(alpha, l1_ratio=0.3, tol=1e-12, max_iter=100_000)
    assert_regresses_as(con, f"elastic_net(y, {PREDICTORS}, {alpha}, 0.3)", mixed)
    assert_regresses_as(con, f"elastic_net(y, {PREDICTORS}, {alpha}, 0)", linear_model.Ridge(alpha * 300, solver="svd"))
