"""The Ljung-Box test that each model of a series makes of its own errors."""

import arch
import numpy as np
import pandas as pd
import pytest
from arch.data import sp500
from statsmodels.stats.diagnostic import acorr_ljungbox

from tests.series import in_r, load_series
from tests.support import assert_close, load, one

TEST = "[{0}.ljung_box_statistic, {0}.ljung_box_df, {0}.ljung_box_p_value]"


@pytest.mark.parametrize(
    ("name", "fit", "theirs", "rel"),
    [
        ("huron", "arima(y, i, 2, 0, 0)", "forecast::Arima(x, c(2, 0, 0))", 1e-3),
        ("nile", "ets(y, i, 'ANN')", "forecast::ets(x, 'ANN')", 1e-2),
        ("nile", "theta(y, i)", "forecast::ses(x)", 1e-2),
    ],
)
def test_it_is_rs_checkresiduals(con, name, fit, theirs, rel):
    load_series(con, name)
    test = f"capture.output(test <- forecast::checkresiduals({theirs}, plot = FALSE))"
    code = f"{test}; with(test, c(statistic, parameter, p.value))"
    found = one(con, TEST.format(fit))
    assert_close(found[:2], in_r(name, code)[:2], rel=rel)


def test_gaps_have_no_residuals(con):
    load_series(con, "approval")
    code = "with(Box.test(residuals(arima(x, c(1, 0, 0))), 8, 'Ljung', 1), c(statistic, parameter, p.value))"
    assert_close(one(con, TEST.format("arima(y, i, 1, 0, 0, [0, 0, 0], 4)")), in_r("approval", code), rel=1e-2)


def test_garch_tests_each_error_over_its_volatility(con):
    returns = 100 * sp500.load()["Adj Close"].pct_change().dropna().to_numpy()
    load(con, y=returns, i=np.arange(len(returns)))
    expected = acorr_ljungbox(arch.arch_model(returns).fit(disp="off").std_resid, [10]).lb_stat.item()
    assert_close(one(con, "garch(y, i).ljung_box_statistic"), expected, rel=0.02)


def test_croston_tests_each_demand_less_the_rate_before_it(con):
    y = np.random.default_rng(0).poisson(0.4, 200)
    load(con, y=y, i=np.arange(len(y)))
    demands = np.flatnonzero(y)
    sizes, intervals = (
        pd.Series(each, demands).ewm(alpha=0.1, adjust=False).mean()
        for each in (y[demands], np.diff(demands, prepend=-1))
    )
    errors = (y - (sizes / intervals).reindex(range(len(y))).ffill().shift()).dropna()
    assert_close(one(con, "croston(y, i).ljung_box_statistic"), acorr_ljungbox(errors, [10]).lb_stat.item())


def test_the_summary_shows_it(con):
    y = load_series(con, "huron")
    [p_value] = acorr_ljungbox(np.diff(y), [10]).lb_pvalue
    assert f"ljung_box_p_value {p_value:.4g}" in one(con, "model_summary(seasonal_naive(y, i))")
