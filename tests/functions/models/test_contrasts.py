import duckdb
import pytest

from tests.r import load_data, r
from tests.support import assert_close, field, one, table_of

TERMS = "ethn * married + wage * exper"
# Our call, R's model, and what car is told.
MODELS = {
    "ols": (f"ols(school, t, formula := '{TERMS}')", f"lm(school ~ {TERMS}, d)", "test.statistic = 'F'"),
    "robust": (
        f"ols(school, t, formula := '{TERMS}', se := 'hc3')",
        f"lm(school ~ {TERMS}, d)",
        "white.adjust = 'hc3'",
    ),
    "collinear": (
        "ols(school, t, formula := 'industry * occupation')",
        "lm(school ~ industry * occupation, d)",
        "singular.ok = TRUE",
    ),
    "logistic": (
        f"logistic(school > 11, t, formula := '{TERMS}')",
        f"glm(school > 11 ~ {TERMS}, binomial, d, control = exact)",
        "test.statistic = 'Wald'",
    ),
    "clustered": (
        f"glm(school, t, formula := '{TERMS}', cluster := nr)",
        f"glm(school ~ {TERMS}, poisson, d, control = exact)",
        "test.statistic = 'Wald', vcov. = vcovCL(m, ~nr)",
    ),
    "cox": (
        f"cox(school, health = 'no', t, formula := '{TERMS}')",
        f"coxph(Surv(school, health == 'no') ~ {TERMS}, d, eps = 1e-11)",
        "test.statistic = 'Wald'",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_term_tests_as_car(con, name):
    call, in_r, options = MODELS[name]
    load_data(con, "wages")
    code = f"m <- {in_r}; a <- suppressMessages(Anova(m, {options})); a <- a[rownames(a) != 'Residuals', ]; "
    expected = r("wages", code + "cbind(a[[ncol(a) - 1]], a$Df, a[[ncol(a)]])", 3)
    assert_close(table_of(one(con, f"term_tests({call})"), "statistic df p_value"), expected, rel=1e-6, abs=1e-14)


def test_a_contrast_as_car(con):
    load_data(con, "wages")
    model = "ols(wage, t, formula := 'school + exper + ethn', se := 'hc1')"
    code = "m <- lm(wage ~ school + exper + ethn, d); k <- c(0, 1, -2, 1, 0); "
    code += "h <- linearHypothesis(m, k, white.adjust = 'hc1'); e <- sum(k * coef(m)); s <- abs(e) / sqrt(h$F[2]); "
    code += "c(e, s, h$Res.Df[2], h[2, 4], e - qt(0.95, h$Res.Df[2]) * s)"
    for weights in ("{School: 1, exper: -2, 'ethn=hisp': 1}", "MAP {'school': 1.0, 'exper': -2, 'ethn=hisp': 1}"):
        found = one(con, f"contrast({model}, {weights}, confidence := 0.9)")
        assert_close(table_of([found], "estimate std_error df p_value ci_low")[0], r("wages", code), rel=1e-7)


def test_what_cannot_be_tested_is_null(con):
    load_data(con, "wages")
    few = "ols(wage, t, formula := 'school + industry', cluster := year)"
    assert [each is None for each in field(one(con, f"term_tests({few})"), "p_value")] == [False, True]
    assert one(con, "contrast(ols(wage, {a: exper, b: 2 * exper}), {a: 1, b: 1}).estimate") is None


@pytest.mark.parametrize(
    ("weights", "message"),
    [("{shool: 1}", "Did you mean 'school'"), ("[1, 2]", "a STRUCT or a MAP"), ("{school: 'a'}", "to numbers")],
)
def test_refusals(con, weights, message):
    load_data(con, "wages")
    with pytest.raises(duckdb.Error, match=message):
        one(con, f"contrast(ols(wage, struct_pack(school)), {weights})")


def test_try_gives_null_for_a_group_that_lacks_the_level(con):
    load_data(con, "mtcars")
    fits = "(SELECT gear, ols(mpg, t, formula := 'factor(cyl)') AS m FROM t GROUP BY gear)"
    found = one(con, "list(try(contrast(m, {'cyl=8': 1})) IS NULL ORDER BY gear)", fits)
    assert found == [False, True, False]
