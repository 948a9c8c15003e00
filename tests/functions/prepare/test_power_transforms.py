import duckdb
import numpy as np
import pytest
from scipy import stats
from sklearn.preprocessing import PowerTransformer

from tests.support import assert_close, each, one


@pytest.mark.parametrize(
    ("name", "method", "shift"),
    [("boxcox", "box-cox", 0), *(("yeo_johnson", "yeo-johnson", shift) for shift in (0, -2, -20))],
)
def test_agrees_with_scikit_learn(con, name, method, shift):
    x = np.random.default_rng(0).gamma(2, size=400) + shift
    fitted = PowerTransformer(method, standardize=False).fit(x[:, None])
    assert_close(one(con, f"{name}_fit(x).exponent", x=x), fitted.lambdas_[0], rel=1e-6)
    assert_close(each(con, f"{name}(x) OVER ()"), fitted.transform(x[:, None]).ravel(), rel=1e-6)


@pytest.mark.parametrize("exponent", [0.0, 2.0, -0.7])
def test_stored_exponents(con, exponent):
    x = np.array([-3, -1e-12, 0, 0.5, 9])
    assert_close(each(con, f"yeo_johnson_apply(x, {{exponent: {exponent}}})", x=x), stats.yeojohnson(x, exponent))
    assert_close(each(con, f"boxcox_apply(x + 4, {{exponent: {exponent}}})"), stats.boxcox(x + 4, exponent))


def test_boxcox_of_zero_is_an_error(con):
    with pytest.raises(duckdb.InvalidInputException, match=r"x is 0, but must be above 0.*yeo_johnson"):
        each(con, "boxcox(x) OVER ()", x=[1, 0, 2])


@pytest.mark.parametrize("call", ["boxcox(x)", "yeo_johnson(x)", "-yeo_johnson(-x)", "-boxcox(1 / x)"])
def test_distinct_values_stay_distinct(con, call):
    assert np.all(np.diff(each(con, f"{call} OVER ()", x=[36.5, 36.6, 36.7, 36.8, 37.0, 37.4, 38.9])) > 0)


def test_values_too_small_to_transform_give_null(con):
    assert one(con, "yeo_johnson_fit(x)", x=[-1e-310, 0, 1e-310]) == {"exponent": None}
