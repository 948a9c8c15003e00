"""The Ljung-Box test that each model of a series makes of its own errors."""

import numpy as np
import pytest
from statsmodels.stats.diagnostic import acorr_ljungbox

from tests.series import in_r, load_series, simulate
from tests.support import assert_close, one

TEST = "[{0}.ljung_box_statistic, {0}.ljung_box_df, {0}.ljung_box_p_value]"


@pytest.mark.parametrize(
    ("name", "fit", "theirs", "rel"),
    [
        ("huron", "arima(y, i, 2, 0, 0)", "forecast::Arima(x, c(2, 0, 0))", 1e-3),
        ("approval", "arima(y, i, 1, 0, 0, [0, 0, 0], 4)", "forecast::Arima(x, c(1, 0, 0))", 1e-2),
        ("nile", "ets(y, i, 'ANN')", "forecast::ets(x, 'ANN')", 1e-2),
        ("nile", "theta(y, i)", "forecast::ses(x)", 1e-2),
    ],
)
def test_it_is_rs_checkresiduals(con, name, fit, theirs, rel):
    load_series(con, name)
    code = f"capture.output(test <- forecast::checkresiduals({theirs}, plot = FALSE)); with(test, c(statistic, parameter, p.value))"
    found = one(con, TEST.format(fit))
    assert_close(found[:2], in_r(name, code)[:2], rel=rel)


def test_garch_tests_its_standardized_errors_and_croston_its_rates(con):
    simulate(con, 100, 300, lambda random, i: random.normal(size=len(i)) * (2 + np.sin(i / 20)))
    for fit in ("garch(y, i)", "croston((hash(g, i) % 4 = 0)::INT, i, 0.05)"):
        rejected = one(con, "avg((p < 0.05)::INT)", f"(SELECT {fit}.ljung_box_p_value AS p FROM t GROUP BY g)")
        assert rejected < 0.2
    waves = "garch(y + 4 * sin(i / 2), i).ljung_box_p_value"
    assert one(con, waves, "t WHERE g = 0") < 1e-6


def test_the_summary_shows_it(con):
    y = load_series(con, "huron")
    [p_value] = acorr_ljungbox(np.diff(y), [10]).lb_pvalue
    assert f"ljung_box_p_value {p_value:.4g}" in one(con, "model_summary(seasonal_naive(y, i))")
