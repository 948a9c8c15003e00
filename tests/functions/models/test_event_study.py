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
    [("i, true", "From a flag"), ("i, current_date", "both must be dates"), ("i, 5", "limit is 5,000")],
)
def test_refusals(con, times, message):
    with pytest.raises(duckdb.Error, match=message):
        one(con, f"event_study(i, i % 3, {times})", "range(6000) t(i)")
