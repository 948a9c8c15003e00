import duckdb
import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import metrics

from tests.support import assert_close, load, one


@pytest.mark.parametrize("rows", [5, 3000])
def test_r2_agrees_with_scikit_learn(con, rows):
    y, noise, w = np.random.default_rng(rows).random((3, rows))
    assert_close(one(con, "r2(y, p)", y=y, p=y + noise / 9, w=w), metrics.r2_score(y, y + noise / 9))
    assert_close(one(con, "r2(y, p, weight := w)"), metrics.r2_score(y, y + noise / 9, sample_weight=w))


def test_r2_is_not_a_squared_correlation_and_needs_variance(con):
    assert one(con, "r2(y, p)", y=[1, 2, 3, 4], p=[11, 12, 13, 14]) == -79
    assert one(con, "r2(y, p)", y=[0.1, 0.1, 0.1], p=[0.1, 0.2, 0.3]) is None


def test_a_nearly_weightless_outlier_costs_no_digits(con):
    y, w = np.array([1e9, 1, 2, 4, 7]), np.array([1e-30, 1, 1, 1, 1])
    assert_close(one(con, "r2(y, y + 1, w)", y=y, w=w), metrics.r2_score(y, y + 1, sample_weight=w))


def test_adj_r2_agrees_with_statsmodels(con):
    y, *x = np.random.default_rng(0).normal(size=(4, 30))
    fit = sm.OLS(y, sm.add_constant(np.transpose(x))).fit()
    load(con, y=y, p=fit.fittedvalues, terms=[3] * 30)
    assert_close(one(con, "[adj_r2(y, p, 3), adj_r2(y, p, terms), adj_r2(y, p, 29)]"), [fit.rsquared_adj] * 2 + [None])
    with pytest.raises(duckdb.InvalidInputException, match="p differs between the rows"):
        one(con, "adj_r2(y, p, rowid)")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("mse", metrics.mean_squared_error),
        ("rmse", metrics.root_mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("mape", metrics.mean_absolute_percentage_error),
    ],
)
def test_errors_agree_with_scikit_learn(con, ours, theirs):
    y, p, w = np.random.default_rng(0).normal(size=(3, 3000))
    load(con, y=y, p=p, w=w**2)
    assert_close(one(con, f"[{ours}(y, p), {ours}(y, p, w)]"), [theirs(y, p), theirs(y, p, sample_weight=w**2)])


def test_mape_of_an_actual_zero_is_undefined(con):
    assert one(con, "mape(y, p)", y=[0, 1], p=[1, 1]) is None


def test_smape_and_wape(con):
    load(con, actual=[10, 0, 0, -40], predicted=[12, 0, 3, -36], w=[1, 2, 1, 3])
    assert_close(one(con, "smape(actual, predicted)"), (2 / 11 + 0 + 2 + 4 / 38) / 4)
    assert_close(one(con, "wape(actual, predicted, w)"), (2 + 3 + 12) / (10 + 120))
    assert one(con, "wape(0, predicted)") is None
