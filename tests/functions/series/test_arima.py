import duckdb
import numpy as np
import pytest
from statsmodels.tsa.statespace.sarimax import SARIMAX

from tests.series import PERIODS, in_r, load_series
from tests.support import assert_close, field, load, one, table_of

GIVEN = [
    ("huron", (2, 0, 0), (0, 0, 0)),
    ("huron", (1, 0, 1), (0, 0, 0)),
    ("nile", (1, 1, 1), (0, 0, 0)),
    ("nile", (0, 2, 2), (0, 0, 0)),
    ("accidents", (0, 1, 1), (0, 1, 1)),
    ("accidents", (1, 0, 0), (2, 0, 0)),
    ("passengers", (2, 1, 1), (1, 1, 0)),
    ("approval", (3, 0, 0), (0, 0, 0)),
    ("approval", (1, 0, 1), (1, 0, 0)),
    ("approval", (0, 1, 1), (0, 1, 1)),
]
# R's default of 1e6 for the variance of the values before the series is not quite infinite, and moves its likelihood.
EXACTLY = "method = 'ML', kappa = 1e10, optim.control = list(reltol = 1e-13, maxit = 2000)"


@pytest.mark.parametrize(("name", "order", "seasonal"), GIVEN)
def test_given_orders_agree_with_r(con, name, order, seasonal):
    load_series(con, name)
    fit = f"arima(y, i, {', '.join(map(str, order))}, {list(seasonal)}, {PERIODS[name]})"
    code = f"m <- arima(x, c{order}, c{seasonal}, {EXACTLY})"
    model = one(con, fit)
    assert_close(
        [model["log_likelihood"], model["sigma"]], in_r(name, f"{code}; c(m$loglik, sqrt(m$sigma2))"), rel=1e-4
    )
    assert_close(model["log_likelihood"], in_r(name, f"{code}; c(m$loglik, sqrt(m$sigma2))")[0], rel=1e-7)
    expected = in_r(name, f"{code}; cbind(m$coef, sqrt(diag(m$var.coef)))", 2)
    assert_close(field(model["coefficients"], "estimate"), expected[:, 0], rel=1e-3, abs=2e-3)
    assert_close(field(model["coefficients"], "std_error"), expected[:, 1], rel=0.04)  # R's are rough
    expected = in_r(name, f"{code}; with(predict(m, 15), cbind(pred, pred + qnorm(0.9) * se))", 2)
    assert_close(table_of(one(con, f"forecast({fit}, 15, 0.8)"), "estimate ci_high"), expected, rel=1e-3)


def test_a_regression_with_arima_errors_agrees_with_r(con):
    y = load_series(con, "approval")
    fit = "arima(y, i, 1, 0, 0, [0, 0, 0], predictors := {wave: sin(i), late: i > 60})"
    code = f"z <- function(i) cbind(sin(i), i > 60); m <- arima(x, c(1, 0, 0), xreg = z(0:119), {EXACTLY})"
    model = one(con, fit)
    assert field(model["coefficients"], "term") == ["ar1", "intercept", "wave", "late"]
    assert_close(
        [*field(model["coefficients"], "estimate"), model["log_likelihood"]],
        in_r("approval", f"{code}; c(m$coef, m$loglik)"),
        rel=1e-3,
    )
    future = f"list_transform(range({len(y)}, {len(y) + 5}), lambda i: {{LATE: true, wave: sin(i)}})"
    found = one(con, f"forecast({fit}, 4, future := {future})")
    assert_close(field(found, "estimate"), in_r("approval", f"{code}; predict(m, 4, z(120:123))$pred"), rel=1e-4)
    for wrong in ("NULL", "[{wave: 1, late: 1}]", "[1, 2]", "[{wave: 1}, {wave: 1}]", "[{wave: 1, late: 'a'}, NULL]"):
        with pytest.raises(duckdb.InvalidInputException, match="future"):
            one(con, f"forecast({fit}, 2, future := {wrong})")


@pytest.mark.parametrize("name", ["accidents", "huron", "nile", "passengers"])
def test_the_chosen_orders_are_as_good_as_auto_arimas(con, name):
    load_series(con, name)
    model = one(con, f"arima(y, i, period := {PERIODS[name]})")
    d, seasonal_d, aicc = in_r(name, "m <- forecast::auto.arima(x, approximation = FALSE); c(m$arma[6:7], m$aicc)")
    assert (model["d"], model["seasonal"][1]) == (d, seasonal_d)
    assert model["aicc"] < aicc + 0.01


@pytest.mark.parametrize("seed", range(6))
def test_the_likelihood_is_statsmodels_at_the_same_coefficients(con, seed):
    random = np.random.default_rng(seed)
    (p, q), (seasonal_p, seasonal_q), period = (
        random.integers(0, 4, 2),
        random.integers(0, 3, 2),
        int(random.integers(4, 9)),
    )
    y = np.convolve(random.normal(size=90), random.normal(size=3), "valid")
    y[random.integers(1, 80, 9 * (seed % 2))] = np.nan
    load(con, y=y, i=np.arange(len(y)))
    model = one(con, f"arima(y, i, {p}, 0, {q}, [{seasonal_p}, 0, {seasonal_q}], {period})")
    *coefficients, mean = field(model["coefficients"], "estimate")
    theirs = SARIMAX(y - mean, order=(p, 0, q), seasonal_order=(seasonal_p, 0, seasonal_q, period), tolerance=0)
    assert_close(model["log_likelihood"], theirs.loglike(np.array([*coefficients, model["sigma"] ** 2])), rel=1e-7)


def test_a_long_period_with_gaps_is_bridged_and_says_so(con):
    random, i = np.random.default_rng(0), np.delete(np.arange(4 * 168), [200, 300, 301])
    season = 10 * random.normal(size=168)
    load(con, i=i, y=season[i % 168] + random.normal(size=len(i)))
    con.execute("CREATE TABLE m AS SELECT arima(y, i, 0, 0, 0, [0, 1, 1], 168) AS model FROM t")
    assert "bridged" in one(con, "model.note", "m")
    assert_close(field(one(con, "forecast(model, 168)", "m"), "estimate"), season, abs=4.5)


@pytest.mark.parametrize(
    ("arguments", "note"),
    [
        ("9, 1, 9", "too few values"),
        ("seasonal := [1, 0, 0]", "need a period above 1"),
        ("0, 0, 0, predictors := {one: 1}", "A predictor is constant"),
    ],
)
def test_a_series_that_cannot_be_fitted_says_why(con, arguments, note):
    fit = f"arima(sin(i * i), i, {arguments})"
    assert note in one(con, f"{fit}.note", "range(15) t(i)")
    assert one(con, f"forecast({fit}, 2)", "range(15) t(i)") is None


def test_a_model_holds_only_the_values_that_a_forecast_needs(con):
    y = load_series(con, "huron")
    model = one(con, "arima(y, i, 2, 0, 0)")
    assert model["errors"][:-3] == [None] * (len(y) - 3)
    assert_close(model["errors"][-3:], y[-3:] - model["coefficients"][2]["estimate"])
