from pathlib import Path

import duckdb
import pytest

from tests.r import load_data, r
from tests.support import assert_close, each, one, table_of

FORMULA = "Solar_R + Wind * factor(Month) + poly(Temp, 3)"
IN_R = "Ozone ~ Solar_R + Wind * factor(Month) + poly(Temp, 3)"


def ols(options=""):
    return f"(SELECT ols(Ozone, t, formula := '{FORMULA}'{options}) FROM t)"


def table(rows, names="estimate ci_low ci_high"):
    return table_of([row or dict.fromkeys(names.split()) for row in rows[:12]], names)


@pytest.mark.parametrize(
    ("kind", "in_r"), [("NULL", "prediction"), ("'prediction'", "prediction"), ("'mean'", "confidence")]
)
@pytest.mark.parametrize("weight", ["1", "Day"])
def test_intervals_of_ols_agree_with_r(con, kind, in_r, weight):
    load_data(con, "airquality")
    found = each(con, f"predict_interval({ols(f', weight := {weight}')}, t, 0.9, {kind}, {weight})")
    model = f"d$w <- {weight.replace('Day', 'd$Day')}; lm({IN_R}, d, weights = w) -> m"
    expected = r("airquality", f"{model}; head(predict(m, d, interval = '{in_r}', level = 0.9, weights = d$w), 12)", 3)
    assert_close(table(found), expected, rel=1e-7)


def test_an_interval_uses_the_models_robust_errors(con):
    load_data(con, "airquality")
    found = each(
        con, "predict_interval((SELECT ols(Temp, struct_pack(Wind), cluster := Month) FROM t), t, kind := 'mean')"
    )
    model = (
        "m <- lm(Temp ~ Wind, d); x <- head(model.matrix(m), 12); se <- sqrt(diag(x %*% vcovCL(m, ~Month) %*% t(x)))"
    )
    assert_close(
        table(found),
        r("airquality", f"{model}; head(fitted(m), 12) + outer(se, c(0, -1, 1) * qt(0.975, 4))", 3),
        rel=1e-8,
    )


@pytest.mark.parametrize(
    ("call", "model", "critical"),
    [
        ("logistic(Temp > 80, t", "Temp > 80 ~ Wind + factor(Month), binomial", "qnorm(0.975)"),
        ("glm(Temp, t", "Temp ~ Wind + factor(Month), poisson", "qnorm(0.975)"),
        ("glm(Temp, t, 'gamma', 'inverse'", "Temp ~ Wind + factor(Month), Gamma", "-qt(0.975, df.residual(m))"),
    ],
)
def test_intervals_of_a_mean_through_a_link(con, call, model, critical):
    load_data(con, "airquality")
    fit = f"(SELECT {call}, formula := 'Wind + factor(Month)') FROM t)"
    ends = f"with(predict(m, head(d, 12), se.fit = TRUE), fit + outer(se.fit, c(0, -1, 1) * {critical}))"
    expected = r("airquality", f"m <- glm({model}, d, control = exact); m$family$linkinv({ends})", 3)
    assert_close(table(each(con, f"predict_interval({fit}, t)")), expected, rel=1e-6)
    with pytest.raises(duckdb.InvalidInputException, match="kind is 'prediction', but must be 'mean'"):
        each(con, f"predict_interval({fit}, t, kind := 'prediction')")


@pytest.mark.parametrize("fit", ["logistic(Temp > 80, struct_pack(g))", "ols(Temp, struct_pack(g), se := 'hc3')"])
def test_a_level_whose_error_is_unknown_has_no_interval(con, fit):
    load_data(con, "airquality")
    rows = "(SELECT Temp, if(rowid = 0, 'rare', 'common') AS g FROM t)"
    assert one(con, f"predict_interval({fit}, {{g: 'rare'}})", rows)["ci_low"] is None
    assert one(con, f"predict_interval({fit}, {{g: 'common'}})", rows)["ci_low"] is not None


@pytest.mark.parametrize("se", ["classic", "hc1"])
@pytest.mark.parametrize("weight", ["1", "Day"])
def test_diagnose_agrees_with_r(con, se, weight):
    load_data(con, "airquality")
    fit = ols(f", weight := {weight}, se := '{se}'")
    found = [row for row in each(con, f"diagnose({fit}, t, Ozone, {weight})") if row]
    model = f"d$w <- {weight.replace('Day', 'd$Day')}; lm({IN_R}, d, weights = w) -> m"
    expected = r(
        "airquality", f"{model}; head(cbind(residuals(m), rstandard(m), hatvalues(m), cooks.distance(m)), 12)", 4
    )
    assert_close(table(found, "residual std_residual leverage cooks_distance"), expected, rel=1e-7)


@pytest.mark.parametrize("se", ["classic", "hc1"])
@pytest.mark.parametrize(
    ("fit", "outcome", "model"),
    [
        ("logistic(Temp > 80, t", "Temp > 80", "glm(Temp > 80 ~ Wind + factor(Month), binomial"),
        (
            "glm(Temp / 100, t, 'binomial', 'probit', weight := Day",
            "Temp / 100, weight := Day",
            "glm(Temp / 100 ~ Wind + factor(Month), binomial('probit'), weights = Day",
        ),
        (
            "glm(Day, t, exposure := Temp",
            "Day, exposure := Temp",
            "glm(Day ~ Wind + factor(Month), poisson, offset = log(Temp)",
        ),
        ("glm(Day, t, 'quasipoisson'", "Day", "glm(Day ~ Wind + factor(Month), quasipoisson"),
        ("glm(Day, t, 'negative_binomial'", "Day", "glm.nb(Day ~ Wind + factor(Month)"),
        (
            "glm(Temp, t, 'gamma', weight := Day",
            "Temp, Day",
            "glm(Temp ~ Wind + factor(Month), Gamma('log'), weights = Day",
        ),
    ],
)
def test_diagnose_of_a_glm_agrees_with_r(con, fit, outcome, model, se):
    load_data(con, "airquality")
    found = each(
        con, f"diagnose((SELECT {fit}, se := '{se}', formula := 'Wind + factor(Month)') FROM t), t, {outcome})"
    )
    figures = "head(cbind(residuals(m), rstandard(m), hatvalues(m), cooks.distance(m)), 12)"
    expected = r("airquality", f"m <- {model}, data = d, control = exact); {figures}", 4)
    assert_close(table(found, "residual std_residual leverage cooks_distance"), expected, rel=1e-6)


@pytest.mark.parametrize(
    ("y", "positive"), [("(Temp <= 80)::INT", "0"), ("Temp <= 80", "false"), ("if(Temp > 80, 'hot', 'mild')", "'hot'")]
)
def test_diagnose_takes_the_positive_class_of_its_model(con, y, positive):
    load_data(con, "airquality")
    model = f"(SELECT logistic({y}, struct_pack(Wind), positive := {positive}) FROM t)"
    with pytest.raises(duckdb.Error, match="positive :="):
        each(con, f"diagnose({model}, t, {y})")
    found = each(con, f"diagnose({model}, t, {y}, positive := {positive}).residual")
    expected = r("airquality", "head(residuals(glm(Temp > 80 ~ Wind, binomial, d, control = exact)), 12)")
    assert_close(found[:12], expected, rel=1e-6)


def test_each_row_is_diagnosed_by_its_own_model(con):
    """Their kinds and families differ, and one has no fit."""
    load_data(con, "airquality")
    fits = [
        "ols(Day, {w: Wind})",
        "glm(Day, {w: Wind})",
        "glm(0, {w: Wind})",
        "glm(Day, {w: Wind}, 'negative_binomial')",
    ]
    models = " UNION ALL ".join(f"SELECT {place} AS k, {fit} AS model FROM t" for place, fit in enumerate(fits))
    found = one(con, "list(diagnose(model, {w: Wind}, Day) ORDER BY t.rowid)", f"t JOIN ({models}) ON t.rowid % 4 = k")
    for place, fit in enumerate(fits):
        assert_close(found[place::4], each(con, f"diagnose((SELECT {fit} FROM t), {{w: Wind}}, Day)")[place::4])


def test_slips(con):
    load_data(con, "airquality")
    old = f"(SELECT ols FROM '{Path(__file__).with_name('stored_models.parquet')}')"
    for call, message in {
        f"diagnose({ols(', weight := Day')}, t, Ozone)": "was fitted with weights",
        "diagnose((SELECT glm(Temp, struct_pack(Wind), exposure := Day) FROM t), t, Temp)": "fitted with an exposure",
        "diagnose((SELECT ols(Temp, struct_pack(Wind)) FROM t), t, Temp, exposure := Day)": "has no log link",
        "diagnose((SELECT logistic(Day > 9, struct_pack(Wind)) FROM t), t, Month)": "y is 5, but must be 0 or 1",
        "diagnose((SELECT glm(Day, struct_pack(Wind)) FROM t), t, -Month)": "y is -5, but must be 0 or more",
        "predict_interval((SELECT ridge(Temp, struct_pack(Wind)) FROM t), t)": "must be from cox, glm, logistic, ols",
        f"predict_interval({old}, {{a: 1, region: 'east', b: 1, c: 1}})": "by an earlier release. Fit it again",
    }.items():
        with pytest.raises(duckdb.InvalidInputException, match=message):
            each(con, call)


def test_a_new_value_from_a_weighted_fit_needs_its_weight(con):
    load_data(con, "mtcars")
    con.execute("CREATE TABLE fit AS SELECT ols(mpg, struct_pack(wt), weight := disp) AS model FROM t")
    with pytest.raises(duckdb.InvalidInputException, match="fitted with weights, so pass each row's"):
        one(con, "predict_interval(model, {wt: 3})", "fit")
    for arguments, in_r in (("weight := 1", "'prediction', weights = 1"), ("kind := 'mean'", "'confidence'")):
        expected = r("mtcars", f"predict(lm(mpg ~ wt, d, weights = disp), list(wt = 3), interval = {in_r})")
        assert_close(list(one(con, f"predict_interval(model, {{wt: 3}}, {arguments})", "fit").values()), expected)
