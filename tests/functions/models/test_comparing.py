import duckdb
import pytest

from tests.r import load_data, r
from tests.support import assert_close, one


@pytest.mark.parametrize(
    ("call", "model", "figures"),
    [
        ("ols(time, t, weight := age", "lm(time ~ {}, d, weights = age)", "anova(a, b)[2, c(5, 3, 6)]"),
        ("logistic(time > 99, t", "glm(time > 99 ~ {}, binomial, d, control = exact)", "anova(a, b)[2, c(4, 3, 5)]"),
        ("glm(diagtime, t", "glm(diagtime ~ {}, poisson, d, control = exact)", "anova(a, b)[2, c(4, 3, 5)]"),
        (
            "glm(time, t, 'gamma'",
            "glm(time ~ {}, Gamma('log'), d, control = exact)",
            "anova(a, b, test = 'F')[2, c(5, 3, 6)]",
        ),
        ("glm(time, t, 'negative_binomial'", "glm.nb(time ~ {}, d, control = exact)", "anova(a, b)[2, c(7, 6, 8)]"),
        ("cox(time, status, t", "coxph(Surv(time, status) ~ {}, d)", "anova(a, b)[2, 2:4]"),
    ],
)
def test_agrees_with_r(con, call, model, figures):
    load_data(con, "veteran")
    smaller, larger = "karno", "karno + celltype + prior"
    found = one(con, f"compare_models({call}, formula := '{smaller}'), {call}, formula := '{larger}'))")
    expected = r("veteran", f"a <- {model.format(smaller)}; b <- {model.format(larger)}; {figures}")
    assert_close(list(found.values()), expected, rel=1e-6)


@pytest.mark.parametrize(
    ("smaller", "larger", "message"),
    [
        ("ols(Temp, {a: Wind})", "ols(Temp, {a: Wind, b: Ozone})", "different rows, 153 and 116"),
        ("ols(Temp, {a: Wind}) FILTER (Day = 1)", "ols(Temp, {a: Wind, b: Month}) FILTER (Day = 2)", "different rows"),
        ("ols(Temp, {a: Wind, b: Day})", "ols(Temp, {a: Wind})", "Swap them"),
        ("ols(Temp, {a: Wind})", "ols(Temp, {a: Day, b: Day % 2})", "larger fits worse"),
        ("ols(Temp, {a: Day})", "ols(Temp, {b: Wind, c: Month})", "larger lacks smaller's term a"),
        ("ols(Temp, t, formula := 'Day')", "ols(Temp, t, formula := 'ln(Day) + Wind')", "larger lacks"),
        ("ols(Temp, t, formula := 'Day:Wind')", "ols(Temp, t, formula := 'Day + Wind')", "larger lacks"),
        ("ols(Temp, t, formula := 'factor(Month)')", "ols(Temp, t, formula := 'Month + poly(Wind, 5)')", "lacks"),
        ("cox(Temp, Day > 9, {a: Wind})", "cox(Temp, Day > 20, {a: Wind, b: Month})", "n_events is"),
        ("glm(Temp, {a: Wind})", "glm(Temp, {a: Wind, b: Month}, exposure := Day)", "or exposures"),
        ("ols(Temp, {a: Wind})", "glm(Temp, {a: Wind, b: Day})", "kind is 'ols' and 'glm'"),
        ("glm(Temp, {a: Wind}, 'gamma')", "glm(Temp, {a: Wind, b: Day})", "family is 'gamma' and 'poisson'"),
        ("ols(Temp, {a: Wind}, cluster := Month)", "ols(Temp, {a: Wind, b: Day})", "Give both the same"),
        ("logistic(Temp > 80, {a: Wind}, 1)", "logistic(Temp > 80, {a: Wind, b: Day}, 1)", "penalized"),
        ("ridge(Temp, {a: Wind})", "ridge(Temp, {a: Wind, b: Day})", "must be from cox, glm, logistic, "),
    ],
)
def test_models_that_cannot_be_compared_are_an_error(con, smaller, larger, message):
    load_data(con, "airquality")
    with pytest.raises(duckdb.InvalidInputException, match=message):
        one(con, f"compare_models({smaller}, {larger})")


@pytest.mark.parametrize("larger", ["poly(Month, 2)", "factor(Month)"])
def test_a_line_is_nested_in_a_curve_and_in_a_factor(con, larger):
    load_data(con, "airquality")
    found = one(con, f"compare_models(ols(Temp, t, formula := 'Month'), ols(Temp, t, formula := '{larger}'))")
    expected = r("airquality", f"anova(lm(Temp ~ Month, d), lm(Temp ~ {larger}, d))[2, c(5, 3, 6)]")
    assert_close(list(found.values()), expected, rel=1e-6)


def test_walds_test_of_clustered_fits(con):
    load_data(con, "wages")
    fit = "ols(wage, t, formula := 'school{}', cluster := nr)"
    found = one(con, f"compare_models({fit.format('')}, {fit.format(' + ethn + exper')})")
    code = "m <- lm(wage ~ school + ethn + exper, d); "
    code += "f <- linearHypothesis(m, diag(5)[3:5, ], vcov. = vcovCL(m, ~nr))$F[2]; "
    code += "c(f, 3, pf(f, 3, 544, lower.tail = FALSE))"
    assert_close(list(found.values()), r("wages", code), rel=1e-7)


def test_poisson_against_negative_binomial(con):
    load_data(con, "ships")
    fits = (f"glm(incidents, struct_pack(type, year), '{family}')" for family in ("poisson", "negative_binomial"))
    code = "x <- 2 * c(logLik(glm.nb(incidents ~ type + year, d, control = glm.control(1e-12, 200))) - "
    code += "logLik(glm(incidents ~ type + year, poisson, d))); c(x, 1, pchisq(x, 1, lower.tail = FALSE) / 2)"
    assert_close(list(one(con, f"compare_models({', '.join(fits)})").values()), r("ships", code), rel=1e-6)
