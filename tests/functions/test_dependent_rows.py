"""Errors for clusters, for errors that persist and for surveys, against R's sandwich and survey."""

import duckdb
import numpy as np
import pytest

from tests.r import load_data, r
from tests.support import assert_close, field, load, one, table_of

FIRMS = "m <- lm(emp ~ wage + capital, d, weights = output); "
COUNTS = "m <- glm(fatal ~ beertax + unemp, poisson, d, control = exact); "
# The data, our call, and R's covariance.
COVARIANCES = {
    "two ways": (
        "petersen",
        "ols(y, {x: x}, cluster := struct_pack(firm, year))",
        "vcovCL(lm(y ~ x, d), ~firm + year)",
    ),
    "three ways": (
        "wages",
        "ols(wage, {school: school}, cluster := struct_pack(nr, year, industry))",
        "vcovCL(lm(wage ~ school, d), ~nr + year + industry)",
    ),
    "two ways of counts": (
        "road_deaths",
        "glm(fatal, struct_pack(beertax, unemp), cluster := struct_pack(state, year))",
        COUNTS + "vcovCL(m, ~state + year)",
    ),
    "jackknife": (
        "firms",
        "ols(emp, struct_pack(wage, capital), weight := output, cluster := sector, se := 'hc3')",
        FIRMS + "vcovJK(m, ~sector, center = 'estimate')",
    ),
    "jackknife in two ways": (
        "firms",
        "ols(emp, struct_pack(wage, capital), weight := output, cluster := struct_pack(sector, year), se := 'hc3')",
        FIRMS + "vcovJK(m, ~sector + year, center = 'estimate')",
    ),
    "newey and west": (
        "airquality",
        "ols(Ozone, struct_pack(Wind, Temp), se := 'hac', time := make_date(1973, Month::INT, Day::INT), lags := 5)",
        "NeweyWest(lm(Ozone ~ Wind + Temp, d), 5, prewhite = FALSE, adjust = TRUE)",
    ),
    "default lags of counts": (
        "airquality",
        "glm(Ozone, struct_pack(Wind), se := 'hac', time := 100 * Month + Day)",
        "NeweyWest(glm(Ozone ~ Wind, poisson, d, control = exact), 4, prewhite = FALSE, adjust = TRUE)",
    ),
    "driscoll and kraay": (
        "firms",
        "ols(emp, struct_pack(wage, capital), se := 'hac', time := year, lags := 2)",
        "fixest::vcov_DK(fixest::feols(emp ~ wage + capital, d), time = ~year, lag = 2)",
    ),
}


@pytest.mark.parametrize("name", COVARIANCES)
def test_errors(con, name):
    data, call, covariance = COVARIANCES[name]
    load_data(con, data)
    found = field(one(con, call, "(FROM t ORDER BY hash(rowid))")["coefficients"], "std_error")
    assert_close(found, r(data, f"sqrt(diag({{{covariance}}}))"), rel=1e-6)


def test_petersens_published_error(con):
    load_data(con, "petersen")
    model = one(con, "ols(y, {x: x}, cluster := struct_pack(firm, year))")
    assert_close(model["coefficients"][1]["std_error"], 0.0536, abs=5e-5)
    assert_close(model, {"se": "cr1", "n_clusters": 10, "df_tests": 9.0})


@pytest.mark.parametrize("effects", ["firm", "firm + year"])
def test_the_jackknife_beside_effects_is_that_of_refitting(con, effects):
    load_data(con, "firms")
    call = f"ols(emp, t, formula := 'wage | {effects}', weight := output"
    whole = one(con, f"{call}, cluster := sector, se := 'hc3').coefficients[1]")
    slopes = np.array(
        [one(con, f"{call}).coefficients[1].estimate", f"t WHERE sector <> {out}") for out in range(1, 10)]
    )
    assert_close(whole["std_error"], np.sqrt(8 / 9 * np.sum((slopes - whole["estimate"]) ** 2)), rel=1e-6)


@pytest.mark.parametrize("se", ["classic", "hc3"])
@pytest.mark.parametrize("call", ["ols(ln(violent)", "glm(violent, family := 'quasipoisson', predictors := t, "])
@pytest.mark.parametrize("controls", ["+ state + factor(year)", "| state + year", "+ factor(year) | state", ""])
def test_a_term_that_one_cluster_identifies_has_no_p_value(con, controls, call, se):
    load_data(con, "guns")
    call = f"{call}, t, " if call.startswith("ols") else call
    call += f"formula := 'income + placebo {controls}', cluster := state, se := '{se}')"
    for states, is_alone in [("'Texas'", True), ("'Texas', 'Ohio'", False)]:
        model = one(con, call, f"(SELECT *, state IN ({states}) AND year > 1990 AS placebo FROM t) t")
        p_values = {row["term"]: row["p_value"] for row in model["coefficients"]}
        assert (p_values["placebo"] is None) == is_alone
        assert p_values["income"] is not None
        assert not is_alone or "one cluster alone" in model["note"]


DESIGNS = {
    "weights": ("sampling_weight := weight", "~1, weights = ~weight"),
    "strata": ("sampling_weight := weight, strata := south66", "~1, strata = ~south66, weights = ~weight"),
    "units": ("sampling_weight := weight, cluster := exper", "~exper, weights = ~weight"),
    "units in strata": (
        "sampling_weight := weight, strata := age, cluster := educ",
        "~educ, strata = ~age, weights = ~weight, nest = TRUE",
    ),
    "lonely units": ("strata := educ, cluster := age", "~age, strata = ~educ, weights = ~1, nest = TRUE"),
}
SURVEY_FITS = {
    "ols(lwage, struct_pack(IQ, black), {})": "svyglm(lwage ~ IQ + black, s)",
    "logistic(nearc4, struct_pack(IQ), {})": "svyglm(nearc4 ~ IQ, s, family = quasibinomial, control = exact)",
    "glm(wage, struct_pack(KWW), 'gamma', {})": "svyglm(wage ~ KWW, s, family = Gamma('log'), control = exact)",
}


def _design(name):
    return f"options(survey.lonely.psu = 'adjust'); s <- survey::svydesign({DESIGNS[name][1]}, data = d); "


@pytest.mark.parametrize("call", SURVEY_FITS)
@pytest.mark.parametrize("name", DESIGNS)
def test_a_surveys_regression(con, name, call):
    load_data(con, "card")
    model = one(con, call.format(DESIGNS[name][0]))
    expected = r("card", f"{_design(name)}coef(summary(survey::{SURVEY_FITS[call]}))", 4)
    assert_close(table_of(model["coefficients"]), expected, rel=2e-6, abs=1e-12)
    assert_close(model, {"se": "survey", "aic": None})


@pytest.mark.parametrize("name", DESIGNS)
def test_a_surveys_mean_and_share(con, name):
    load_data(con, "card")
    found = one(con, f"[mean_ci(IQ, {DESIGNS[name][0]}), prop_ci(IQ > 125, {DESIGNS[name][0]})]")
    code = "df <- survey::degf(subset(s, !is.na(IQ))); m <- survey::svymean(~IQ, s, na.rm = TRUE); "
    code += "p <- survey::svyciprop(~I(IQ > 125), s, 'wilson', df = df, na.rm = TRUE); "
    code += "c(coef(m), survey::SE(m), confint(m, df = df), coef(p), survey::SE(p), confint(p))"
    assert_close(table_of(found, "estimate std_error ci_low ci_high"), r("card", _design(name) + code, 4), rel=1e-6)


def test_a_weight_of_0_keeps_the_unit_as_rs_subset_does(con):
    load_data(con, "card")
    found = one(con, "mean_ci(wage, sampling_weight := weight * (educ > 16)::INT, strata := age, cluster := exper)")
    code = "s <- survey::svydesign(~exper, strata = ~age, weights = ~weight, nest = TRUE, data = d); "
    code += "m <- survey::svymean(~wage, subset(s, educ > 16)); c(coef(m), survey::SE(m))"
    assert_close([found["estimate"], found["std_error"]], r("card", code), rel=1e-8)


def test_the_scale_of_sampling_weights_changes_nothing(con):
    load_data(con, "card")
    for call in (
        "ols(lwage, {x: educ}, sampling_weight := weight",
        "logistic(south, {x: educ}, sampling_weight := weight",
    ):
        assert_close(one(con, f"{call} * 1e6)"), one(con, f"{call})"), rel=1e-7)


@pytest.mark.parametrize(
    ("options", "units", "least"),
    [
        ("formula := 'x | unit + period', cluster := unit", 50, 0.93),
        ("formula := 'x | unit + period', cluster := unit, se := 'hc3'", 8, 0.93),
        ("formula := '1 | unit | x ~ z', cluster := unit", 50, 0.91),
        ("formula := 'x', cluster := struct_pack(unit, period)", 30, 0.92),
    ],
)
def test_intervals_cover(con, options, units, least):
    random = np.random.default_rng(3)
    shape = (1000, units, 12)
    z, x, noise = random.normal(size=(3, *shape)).cumsum(axis=3) * random.uniform(0.5, 2, (3, 1000, units, 1))
    trial, unit, period = np.indices(shape).reshape(3, -1)
    load(con, trial=trial, unit=unit, period=period, z=z.ravel(), x=(x + 2 * z).ravel(), y=(x + 2 * z + noise).ravel())
    fits = f"(SELECT ols(y, t, {options}).coefficients[-1] AS slope FROM t GROUP BY trial)"
    assert least < one(con, "avg((1 BETWEEN slope.ci_low AND slope.ci_high)::INT)", fits) < 0.98


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("se := 'hac'", "needs each row's time"),
        ("time := year", "Add se := 'hac'"),
        ("se := 'hac', time := 'y' || year", "no order in time"),
        ("se := 'hac', time := year, cluster := firm", "with cluster leave it out"),
        ("cluster := [firm, year]", "struct_pack"),
        ("cluster := t", "limit is 4"),
        ("sampling_weight := output, weight := 2", "sampling_weight alone"),
        ("strata := 'sector'", "without quotes"),
        ("strata := sector, se := 'hc1'", "follow from its design"),
        ("strata := sector, cluster := struct_pack(firm, year)", "drawn first"),
        ("sampling_weight := -output", "0 or more"),
    ],
)
def test_refusals(con, options, message):
    load_data(con, "firms")
    with pytest.raises(duckdb.Error, match=message):
        one(con, f"ols(emp, struct_pack(wage), {options})")


@pytest.mark.parametrize(
    "call",
    [
        "mean_ci(NULL::DOUBLE, cluster := i)",
        "mean_ci(i, sampling_weight := 0)",
        "prop_ci(i > 2, strata := i) FILTER (false)",
    ],
)
def test_a_survey_without_rows_has_no_estimate(con, call):
    assert_close(one(con, call, "range(6) t(i)"), {"estimate": None, "std_error": None, "n": 0})


def test_an_infinite_mean_of_a_survey_has_no_error(con):
    found = one(con, "mean_ci('-inf'::DOUBLE, cluster := i)", "range(6) t(i)")
    assert (found["estimate"], found["std_error"]) == (-np.inf, None)


def test_an_interval_takes_one_cluster(con):
    with pytest.raises(duckdb.Error, match="pass the widest"):
        one(con, "mean_ci(i, cluster := {a: i % 2, b: i % 3})", "range(6) t(i)")


@pytest.mark.parametrize("call", ["ols(sin(i), {i: i}", "logistic(i % 3 = 0, {i: i}"])
@pytest.mark.parametrize(
    ("options", "note"), [("cluster := 1", "one cluster"), ("se := 'hac', time := 1", "same time")]
)
def test_a_note_says_why_one_cluster_or_time_has_no_errors(con, call, options, note):
    model = one(con, f"{call}, {options})", "range(20) t(i)")
    assert model["coefficients"][1]["std_error"] is None
    assert note in model["note"]
