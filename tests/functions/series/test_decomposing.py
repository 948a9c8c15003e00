import numpy as np
import pytest
from statsmodels.tsa.seasonal import STL

from tests.series import PERIODS, in_r, load_series
from tests.support import assert_close, field, load, one, table_of


@pytest.mark.parametrize("name", ["passengers", "accidents"])
@pytest.mark.parametrize("window", [7, 11, 35])
def test_stl_is_rs(con, name, window):
    load_series(con, name)
    found = one(con, f"decompose(y, i, 12, seasonal_window := {window})")
    expected = in_r(name, f"stl(x, {window}, robust = FALSE)$time.series", 3)
    assert_close(table_of(found, "seasonal trend remainder"), expected, abs=1e-6)


def test_robust_stl_is_rs_or_where_its_median_is_off_statsmodels(con):
    load_series(con, "accidents")
    expected = in_r("accidents", "stl(x, 11, robust = TRUE)$time.series", 3)
    assert_close(
        table_of(one(con, "decompose(y, i, 12, robust := true)"), "seasonal trend remainder"), expected, abs=1e-6
    )
    y, jumps = load_series(con, "passengers"), {"seasonal_jump": 2, "trend_jump": 3, "low_pass_jump": 2}
    theirs = STL(y, 12, 11, 21, 13, seasonal_deg=0, robust=True, **jumps).fit(inner_iter=1, outer_iter=15)
    assert_close(field(one(con, "decompose(y, i, 12, robust := true)"), "seasonal"), theirs.seasonal, abs=1e-6)


def test_the_classical_decomposition_is_rs(con):
    load_series(con, "passengers")
    found = one(con, "decompose(y, i, 12, 'classical')")
    expected = in_r("passengers", "with(decompose(x), cbind(seasonal, trend, random))", 3)
    assert_close(table_of(found, "seasonal trend remainder"), expected, abs=1e-8)


def test_several_seasons_are_those_of_mstl(con):
    load_series(con, "passengers")
    found = one(con, "decompose(y, i, [12, 5])")
    expected = in_r("passengers", "forecast::mstl(forecast::msts(x, c(5, 12)))[, c(2, 4, 3, 5)]", 4)
    assert_close([[row["trend"], *row["seasonals"], row["remainder"]] for row in found], expected, abs=1e-6)


@pytest.mark.parametrize("method", ["stl", "classical"])
def test_gaps_keep_their_place_and_hardly_move_the_season(con, method):
    i = np.delete(np.arange(120), [5, 6, 7, 40, 41, 77, 100])
    load(con, i=i, y=i / 10 + 5 * np.sin(2 * np.pi * i / 12))
    found = one(con, f"decompose(y, i, 12, '{method}')")
    assert field(found, "time") == list(range(120))
    assert [row["time"] for row in found if row["value"] is None] == [5, 6, 7, 40, 41, 77, 100]
    assert_close(field(found, "seasonal"), 5 * np.sin(2 * np.pi * np.arange(120) / 12), abs=0.06)


def test_a_series_that_is_too_short_has_no_seasonal_part(con):
    found = one(con, "decompose(2 * i, i, 12)", "range(20) t(i)")
    assert_close(table_of(found, "trend seasonal remainder"), [[2.0 * i, np.nan, 0.0] for i in range(20)], abs=1e-9)


@pytest.mark.parametrize("name", ["passengers", "accidents", "nile", "approval"])
@pytest.mark.parametrize("place", [1, 40, -1])
def test_a_spike_in_a_real_series_is_its_anomaly(con, name, place):
    y = load_series(con, name)
    assert len(one(con, f"anomalies(y, i, {PERIODS[name]})")) <= 2
    place %= len(y)
    found = one(con, f"anomalies(if(i = {place}, 4 * y, y), i, {PERIODS[name]})")
    spike = max(found, key=lambda row: row["score"])
    assert (spike["time"], len(found) <= 3) == (place, True)
    assert spike["expected"] == pytest.approx(y[place], rel=0.45)


@pytest.mark.parametrize("flat", ["0", "7", "i", "10 * (i % 7)"])
@pytest.mark.parametrize("place", [20, 59])
def test_a_spike_after_a_flat_stretch_counts(con, flat, place):
    assert one(con, f"anomalies({flat}, i, 7)", "range(60) t(i)") == []
    [spike] = one(con, f"anomalies({flat} + 50 * (i = {place})::INT, i, 7)", "range(60) t(i)")
    assert_close([spike["time"], spike["value"] - spike["expected"]], [place, 50.0], rel=0.01)


def test_plain_noise_has_few_anomalies(con):
    random, i = np.random.default_rng(0), np.arange(200 * 70)
    load(con, g=i // 70, i=i % 70, y=100 + 10 * (i % 7 == 0) + random.normal(size=len(i)))
    assert one(con, "sum(n)", "(SELECT len(anomalies(y, i, 7)) AS n FROM t GROUP BY g)") < len(i) / 1000


@pytest.mark.parametrize("y", ["if(i < 100, 2, 1)", "100 + 50 * (i >= 100)::INT + sin(i * i)"])
@pytest.mark.parametrize("period", [1, 7])
def test_a_change_of_level_is_no_anomaly(con, y, period):
    assert one(con, f"anomalies({y}, i, {period})", "range(200) t(i)") == []


def test_a_few_years_of_months_raise_few_false_alarms(con):
    i = np.arange(200 * 30)
    load(con, g=i // 30, i=i % 30, y=np.random.default_rng(0).normal(size=len(i)))
    assert one(con, "avg((n > 0)::INT)", "(SELECT len(anomalies(y, i, 12)) AS n FROM t GROUP BY g)") < 0.05
