import numpy as np
import pytest
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa import stattools

from tests.series import in_r, load_series
from tests.support import assert_close, field, one, table_of

COMPLETE = ["nile", "passengers", "huron"]
pytestmark = pytest.mark.filterwarnings("ignore:The test statistic is outside", "ignore::FutureWarning")


@pytest.mark.parametrize("name", ["nile", "approval"])
def test_correlations_and_ljung_box_are_rs_with_gaps_too(con, name):
    load_series(con, name)
    assert_close(
        field(one(con, "acf(y, i, 15)"), "estimate"),
        in_r(name, "acf(x, 15, na.action = na.pass, plot = FALSE)$acf[-1]"),
    )
    assert_close(
        field(one(con, "pacf(y, i, 15)"), "estimate"),
        in_r(name, "c(pacf(x, 15, na.action = na.pass, plot = FALSE)$acf)"),
    )
    test = one(con, "ljung_box(y, i, 8, 2)")
    assert_close([test["statistic"], test["df"]], in_r(name, "unlist(Box.test(x, 8, 'Ljung', 2)[1:2])"))


@pytest.mark.parametrize("name", COMPLETE)
def test_intervals_and_p_values_are_statsmodels(con, name):
    y = load_series(con, name)
    lags = int(10 * np.log10(len(y)))
    assert_close(
        table_of(one(con, "acf(y, i, confidence := 0.9)"), "ci_low ci_high"),
        stattools.acf(y, nlags=lags, alpha=0.1)[1][1:],
        abs=1e-12,
    )
    assert_close(
        table_of(one(con, "pacf(y, i)"), "ci_low ci_high"), stattools.pacf(y, lags, "ldb", 0.05)[1][1:], abs=1e-11
    )
    assert_close(one(con, "ljung_box(y, i).p_value"), float(acorr_ljungbox(y, [10])["lb_pvalue"].iloc[0]), rel=1e-9)


@pytest.mark.parametrize("name", COMPLETE)
@pytest.mark.parametrize("trend", [False, True])
@pytest.mark.parametrize("lags", [None, 0, 3])
def test_unit_root_tests_are_statsmodels(con, name, trend, lags):
    y, regression, given = (
        load_series(con, name),
        "ct" if trend else "c",
        f"{'NULL' if lags is None else lags}, {trend}",
    )
    statistic, p_value, used, n, *_ = stattools.adfuller(y, lags, regression, "AIC" if lags is None else None)
    assert_close(
        one(con, f"adf_test(y, i, {given})"),
        {"statistic": statistic, "p_value": p_value, "lags": used, "n": n},
        rel=1e-8,
    )
    statistic, p_value, *_ = stattools.kpss(y, regression, int(4 * (len(y) / 100) ** 0.25) if lags is None else lags)
    assert_close(one(con, f"kpss_test(y, i, {given})"), {"statistic": statistic, "p_value": p_value}, rel=1e-9)


def test_the_dickey_fuller_regression_leaves_out_rows_with_a_gap(con):
    load_series(con, "approval")
    code = "n <- length(x); dx <- diff(x); coef(summary(lm(dx[-1] ~ x[2:(n - 1)] + dx[-(n - 1)])))[2, 3]"
    assert_close([one(con, "adf_test(y, i, 1).statistic")], in_r("approval", code), rel=1e-9)
