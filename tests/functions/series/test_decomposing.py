import duckdb
import numpy as np
import pytest
from statsmodels.tsa.seasonal import STL

from tests.series import autocorrelated, in_r, load_series, simulate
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


def test_the_multiplicative_forms_are_rs(con):
    load_series(con, "passengers")
    found = one(con, "decompose(y, i, 12, 'classical', multiplicative := true)")
    expected = in_r("passengers", "with(decompose(x, 'multiplicative'), cbind(seasonal, trend, random))", 3)
    assert_close(table_of(found, "seasonal trend remainder"), expected, rel=1e-8)
    found = one(con, "decompose(y, i, 12, multiplicative := true)")
    assert_close(
        table_of(found, "seasonal trend remainder"), in_r("passengers", "exp(stl(log(x), 11)$time.series)", 3), rel=1e-6
    )
    with pytest.raises(duckdb.InvalidInputException, match="y is 0, but must be above 0"):
        one(con, "decompose(i, i, multiplicative := true)")


def test_it_shows_what_each_season_the_holidays_and_the_predictors_add(con):
    i = np.arange(4 * 365)
    parts = {
        "weekly": 7 * (i % 7 == 5) - 1.0,
        "yearly": 10 * np.sin(2 * np.pi * i / 365.25),
        "predictors": 3 * np.sin(1.0 * i * i),
    }
    simulate(con, 1, len(i), lambda random, _: i / 100 + sum(parts.values()) + random.normal(size=len(i)) / 3)
    con.execute("ALTER TABLE t ADD dip DOUBLE; UPDATE t SET dip = if(holiday(day, 'FR') IS NULL, 0, -15)")
    parts["holidays"] = one(con, "list(dip ORDER BY i)")
    found = one(con, "decompose(y + dip, day, holidays := 'FR', predictors := {x: sin(i * i)})")
    for name, expected in parts.items():
        assert np.abs(np.array(field(found, name)) - expected).mean() < 0.25, name
    added = np.sum(table_of(found, "trend weekly yearly holidays predictors remainder"), axis=1)
    assert_close(added.tolist(), field(found, "value"), abs=1e-9)


@pytest.mark.parametrize("weekend", [0, 3])
def test_hours_have_a_week_only_if_they_show_one(con, weekend):
    simulate(
        con, 20, 6 * 168, lambda random, i: i % 24 + weekend * (i % 168 >= 120) + autocorrelated(random, len(i), 0.5)
    )
    weeks = "(SELECT decompose(y, hour)[1].weekly AS weekly FROM t GROUP BY g)"
    assert one(con, "count(weekly)", weeks) == (20 if weekend else 0)
