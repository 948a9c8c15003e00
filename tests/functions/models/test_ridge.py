import pytest
from sklearn import linear_model

from tests.support import PREDICTORS, assert_regresses_as


@pytest.mark.parametrize("alpha", [1e-5, 0.02, 1, 1e6])
def test_agrees_with_scikit_learn(con, alpha):
    assert_regresses_as(con, f"ridge(y, {PREDICTORS}, {alpha})", linear_model.Ridge(alpha, solver="svd"))
