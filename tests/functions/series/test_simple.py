import pytest

from tests.series import PERIODS, in_r, load_series
from tests.support import assert_close, field, load, one, table_of


@pytest.mark.parametrize("name", ["nile", "accidents", "passengers"])
def test_theta_is_rs(con, name):
    load_series(con, name)
    found = one(con, f"forecast(theta(y, i, {PERIODS[name]}), 15)")
    assert_close(field(found, "estimate"), in_r(name, "forecast::thetaf(x, 15)$mean"), rel=2e-4)
    if name == "nile":  # R does not scale its interval by the season
        assert_close(field(found, "ci_high"), in_r(name, "forecast::thetaf(x, 15, 95)$upper"), rel=2e-4)


@pytest.mark.parametrize("name", ["nile", "accidents"])
def test_seasonal_naive_is_rs(con, name):
    load_series(con, name)
    found = one(con, f"forecast(seasonal_naive(y, i, {PERIODS[name]}), 30)")
    assert_close(
        table_of(found, "estimate ci_low"), in_r(name, "with(forecast::snaive(x, 30, 95), cbind(mean, lower))", 2)
    )


def test_seasonal_naive_looks_past_a_gap_and_falls_back_by_name(con):
    load(con, i=[0, 1, 2, 3, 5], y=[1, 2, 3, 10, 30])
    assert field(one(con, "forecast(seasonal_naive(y, i, 3), 3)"), "estimate") == [10, 2, 30]
    assert one(con, "seasonal_naive(y, i, 12).method") == "Naive"


def test_croston_is_rs(con):
    load_series(con, "nile")
    found = one(con, "forecast(croston(greatest(y - 1000, 0), i, 0.2), 2)")
    assert_close(field(found, "estimate"), in_r("nile", "forecast::croston(pmax(x - 1000, 0), 2, 0.2)$mean"), rel=1e-9)
    assert found[0]["ci_low"] == 0
    assert "below 0" in one(con, "croston(y - 1000, i).note")
    assert one(con, "croston(0, i).rate") == 0
