import duckdb
import numpy as np
import pytest

from tests.r import load_data, r
from tests.support import assert_close, field, load, one, table_of

GUNS = "(SELECT *, min(year) FILTER (law = 'yes') OVER (PARTITION BY state) AS began FROM t)"
DID = """d$id <- as.numeric(d$state); d$y <- log(d$violent); d$year <- as.numeric(d$year)
d$g <- ave(ifelse(d$law == 'yes', d$year, Inf), d$id, FUN = min); d$g[d$g == Inf] <- 0
m <- did::att_gt('y', 'year', 'id', 'g', data = d, control_group = 'notyettreated',
    base_period = 'universal', bstrap = FALSE, est_method = 'reg')
"""


def test_as_rs_did(con):
    load_data(con, "guns")
    study = one(con, "event_study(ln(violent), state, year, began)", GUNS)
    average = r("guns", DID + "a <- did::aggte(m, 'simple'); c(a$overall.att, a$overall.se)")
    assert_close([study["estimate"], study["std_error"]], average, rel=1e-8)
    code = "a <- did::aggte(m, 'dynamic', cband = FALSE); cbind(a$egt, a$att.egt, a$se.egt)[a$egt != -1, ]"
    expected = r("guns", DID + code, 3)
    expected[np.array(field(study["effects"], "n")) == 1, 2] = np.nan  # one treated unit shows no variance
    assert_close(table_of(study["effects"], "period estimate std_error"), expected, rel=1e-8)
    assert "4 of the units were treated from the first time on" in study["note"]


def test_dates_and_repeated_rows_change_nothing(con):
    load_data(con, "guns")
    dates = "make_date(year::INT, 7, 1), make_timestamp(began::INT, 1, 1, 0, 0, 0)"
    found = one(con, f"event_study(violent + 2 * copy - 1, state, {dates})", f"{GUNS}, range(2) r(copy)")
    assert_close(found, one(con, "event_study(violent, state, year, began)", GUNS) | {"n": 2346}, rel=1e-8)


def _trials(con, units, trend=0.0):
    """Effects grow with time since treatment, errors persist, and a fifth of the rows are lost."""
    random = np.random.default_rng(4)
    shape = (1000, units, 10)
    trial, unit, period = np.indices(shape)
    began = np.array([3, 5, 8, np.nan])[unit % 4]
    effect = np.where(period >= began, period - began + 1, 0)
    y = effect + unit + np.sin(period) + random.normal(size=shape).cumsum(axis=2) + trend * period * (began < 9)
    kept = random.random(shape) < 0.8
    load(con, trial=trial[kept], unit=unit[kept], period=period[kept], began=began[kept], y=y[kept])
    return "(SELECT unnest(event_study(y, unit, period, began)) FROM t GROUP BY trial)", effect[effect > 0].mean()


@pytest.mark.parametrize("units", [16, 80])
def test_intervals_cover_and_noise_shows_no_trend(con, units):
    studies, truth = _trials(con, units)
    assert 0.92 < one(con, f"avg(({truth} BETWEEN ci_low AND ci_high)::INT)", studies) < 0.98
    assert one(con, "avg((pretrend_p_value < 0.05)::INT)", studies) < 0.07


def test_an_earlier_trend_is_found(con):
    studies, _ = _trials(con, 200, trend=0.7)
    assert one(con, "avg((pretrend_p_value < 0.05)::INT)", studies) > 0.8


@pytest.mark.parametrize(
    ("began", "note"),
    [
        ("if(law = 'yes', began, NULL)", "differs within a unit"),
        ("NULL", "No treated unit"),
        ("coalesce(began, 0)", "nullif(first_treated, 0)"),
        ("if(state = 'Texas', began, NULL)", "use impact"),
    ],
)
def test_notes(con, began, note):
    load_data(con, "guns")
    assert note in one(con, f"event_study(violent, state, year, {began}).note", GUNS)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ("i::VARCHAR, 5", "strptime"),
        ("i, true", "From a flag"),
        ("i, current_date", "both must be dates"),
        ("i, 5", "limit is 5,000"),
    ],
)
def test_refusals(con, times, message):
    with pytest.raises(duckdb.Error, match=message):
        one(con, f"event_study(i, i % 3, {times})", "range(6000) t(i)")


def test_a_lone_control_gives_no_errors_until_its_times_are_left_out(con):
    """Its own noise is in no residual, so that 28% of these trials would look significant."""
    trial, unit, period = np.indices((1000, 21, 12)).reshape(3, -1)
    began = np.where(unit == 0, np.nan, 2 + unit % 4)
    load(con, trial=trial, unit=unit, period=period, began=began, y=np.random.default_rng(5).normal(size=len(unit)))
    studies = "(SELECT unnest(event_study(y, unit, period, began) FILTER (period < {})) FROM t GROUP BY trial)"
    assert one(con, "bool_and(estimate IS NOT NULL AND p_value IS NULL)", studies.format(12))
    assert one(con, "bool_and(note LIKE '%only one control%')", studies.format(12))
    assert 0.02 < one(con, "avg((p_value < 0.05)::INT)", studies.format(5)) < 0.07


SHOPS = "(SELECT i % 30 AS shop, i // 30 AS week, [3, 5, NULL][1 + i % 3] AS began, i FROM range(240) r(i))"


def test_rounding_is_no_effect(con):
    study = one(con, "event_study(0.1 * shop + sin(week), shop, week, began)", SHOPS)
    assert_close(study, {"estimate": 0.0, "p_value": None, "pretrend_p_value": None})
    assert set(field(study["effects"], "p_value")) == {None}


def test_an_offset_costs_no_digits(con):
    call = "event_study(i * i % 23 + {}, shop, week, began)"
    assert_close(one(con, call.format(1e14), SHOPS), one(con, call.format(0), SHOPS), rel=1e-12)
