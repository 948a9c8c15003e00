import duckdb
import pytest

from tests.r import load_data, r
from tests.support import assert_close, field, one, table_of

# The data, our call, and R's. There a spline's knots are spelled out, or marginaleffects would find them anew.
MODELS = {
    "ols": (
        "card",
        "ols(lwage, t, formula := 'educ * black + poly(exper, 2) + log(IQ)', weight := weight)",
        "lm(lwage ~ educ * black + exper + I(exper^2) + log(IQ), d, weights = weight)",
    ),
    "logistic": (
        "wages",
        "logistic(health = 'yes', t, formula := 'wage * ethn + ns(exper, 3)')",
        "glm(health == 'yes' ~ wage * ethn + ns(exper, knots = c(5, 8), Boundary.knots = c(0, 18)), "
        "binomial, d, control = exact)",
    ),
    "clustered probit": (
        "wages",
        "glm(married = 'yes', t, 'binomial', 'probit', formula := 'I(wage / school) + residence', cluster := nr)",
        "glm(married == 'yes' ~ I(wage / school) + residence, binomial('probit'), d, control = exact)",
    ),
    "counts": (
        "quine",
        "glm(Days, t, formula := 'Eth * Age + Sex')",
        "glm(Days ~ Eth * Age + Sex, poisson, d, control = exact)",
    ),
    "inverse link": (
        "mtcars",
        "glm(mpg, t, 'gamma', 'inverse', formula := 'wt + factor(cyl) + am')",
        "glm(mpg ~ wt + cyl + am, Gamma, d <- transform(d, cyl = factor(cyl)), control = exact)",
    ),
    "cloglog": (
        "mtcars",
        "glm(vs, t, 'binomial', 'cloglog', formula := 'sqrt(wt) + am')",
        "glm(vs ~ sqrt(wt) + am, binomial('cloglog'), d, control = exact)",
    ),
}


def _asked(data, in_r, call, columns="estimate std.error"):
    vcov = "vcovCL(m, ~nr)" if "probit" in in_r else "TRUE"
    arguments = f"m, vcov = {vcov}, numderiv = 'richardson'"
    code = f"library(splines); m <- {in_r}; a <- marginaleffects::{call.format(arguments)}; "
    return r(data, code + f"as.data.frame(a)[c({', '.join(map(repr, columns.split()))})]", 2)


def _fit(con, name):
    data, call, in_r = MODELS[name]
    load_data(con, data)
    con.execute(f"CREATE TABLE fit AS SELECT {call} AS m FROM t")
    return data, in_r


@pytest.mark.parametrize("name", MODELS)
def test_as_avg_slopes(con, name):
    data, in_r = _fit(con, name)
    found = sorted(one(con, "marginal_effects(m, t)", "t, fit"), key=lambda row: row["term"])
    assert_close(table_of(found, "estimate std_error"), _asked(data, in_r, "avg_slopes({})"), rel=1e-4)


def test_by_segment(con):
    data, in_r = _fit(con, "logistic")
    found = con.execute("SELECT marginal_effects(m, t)[1] FROM t, fit GROUP BY ethn ORDER BY ethn").fetchall()
    expected = _asked(data, in_r, "avg_slopes({}, variables = 'wage', by = 'ethn')")
    assert_close(table_of([row for (row,) in found], "estimate std_error"), expected, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "variables", "levels"),
    [
        ("'ethn'", "'ethn'", ["black", "hisp", "other"]),
        ("'EXPER', at := [0, 5, 25]", "list(exper = c(0, 5, 25))", [0, 5, 25]),
    ],
)
def test_adjusted_means(con, arguments, variables, levels):
    data, in_r = _fit(con, "logistic")
    found = one(con, f"adjusted_means(m, t, {arguments})", "t, fit")
    expected = _asked(data, in_r, f"avg_predictions({{}}, variables = {variables}, type = 'response')")
    assert_close(table_of(found, "estimate std_error"), expected, rel=1e-5)
    assert field(found, "level") == levels


def test_absorbed_effects_give_what_dummies_do(con):
    load_data(con, "road_deaths")
    for call in ("ols(fatal, t, formula := 'poly(beertax, 2) {}')", "glm(fatal, t, formula := 'beertax + unemp {}')"):
        a, b = (
            one(con, f"marginal_effects((SELECT {call.format(rest)} FROM t), t)[1]")
            for rest in ("| state + year", "+ state + factor(year)")
        )
        assert_close(a, {"estimate": b["estimate"]}, rel=1e-8)
        assert_close(a, {"std_error": b["std_error"]}, rel=1e-4)


def test_the_mean_rating_of_an_ordinal_model(con):
    load_data(con, "mtcars")
    code = """m <- polr(factor(gear) ~ wt + qsec, d, Hess = TRUE, control = list(reltol = 1e-15))
    effect <- function(p) {
        at <- function(wt) mean(3 + rowSums(plogis(outer(p[1] * wt + p[2] * d$qsec, p[3:4], '-'))))
        (at(d$wt + 1e-4) - at(d$wt - 1e-4)) / 2e-4 }
    p <- c(coef(m), m$zeta)
    g <- apply(diag(1e-5, 4), 1, function(h) effect(p + h) - effect(p - h)) / 2e-5
    c(effect(p), sqrt(g %*% vcov(m) %*% g))"""
    found = one(con, "marginal_effects((SELECT ordinal(gear, struct_pack(wt, qsec)) FROM t), t)[1]")
    assert_close([found["estimate"], found["std_error"]], r("mtcars", code), rel=1e-3)


def test_a_linear_term_is_its_own_effect(con):
    load_data(con, "airquality")
    for call in ("ols", "quantile_regression"):
        model = f"(SELECT {call}(Ozone, struct_pack(Wind, Solar_R), missing := 'impute') FROM t)"
        assert_close(one(con, f"marginal_effects({model}, t)"), one(con, f"{model}.coefficients[2:]", ""), rel=1e-9)


def test_each_group_may_have_its_own_model_and_states_merge(con):
    load_data(con, "wages")
    con.execute(
        "CREATE TABLE fits AS SELECT ethn, logistic(married = 'yes', struct_pack(wage, health)) AS m FROM t GROUP BY 1"
    )
    rows = "t LEFT JOIN (FROM fits WHERE ethn <> 'hisp') USING (ethn)"
    found = dict(con.execute(f"SELECT ethn, marginal_effects(m, t) FROM {rows} GROUP BY ethn").fetchall())
    states = f"(SELECT ethn, marginal_effects_state(m, t) AS s FROM {rows} GROUP BY ethn, year)"
    merged = dict(con.execute(f"SELECT ethn, finish(merge_states(s)) FROM {states} GROUP BY ethn").fetchall())
    assert found["hisp"] is None
    assert_close(merged, found)
    assert_close(found["black"], one(con, "marginal_effects(m, t)", "t JOIN fits USING (ethn) WHERE ethn = 'black'"))
    with pytest.raises(duckdb.Error, match="model differs between the rows of a group"):
        one(con, "marginal_effects(m, t)", "t JOIN fits USING (ethn)")


def test_collinear_and_separated_terms(con):
    load_data(con, "mtcars")
    rows = "(SELECT *, 2 * qsec AS twice FROM t) t"
    model = f"(SELECT logistic(am, t, formula := 'qsec + twice + factor(carb)') FROM {rows})"
    found = {row["term"]: row for row in one(con, f"marginal_effects({model}, t)", rows)}
    assert found["twice"]["estimate"] is None
    assert found["qsec"]["std_error"] > 0
    of_reference = one(con, f"avg(predict({model}, {{qsec: qsec, twice: twice, carb: 1}}))", rows)
    assert_close(found["carb=8"]["estimate"], 1 - of_reference, rel=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("adjusted_means(m, t, 'wage')", "say at which values"),
        ("adjusted_means(m, t, 'ethn', at := [1])", "Leave at out"),
        ("adjusted_means(m, t, 'school')", "one of the columns"),
        ("marginal_effects(m, {wage: wage})", "needs the column"),
    ],
)
def test_refusals(con, call, message):
    _fit(con, "logistic")
    with pytest.raises(duckdb.Error, match=message):
        one(con, call, "t, fit")


def test_an_offset_follows_its_column(con):
    load_data(con, "mtcars")
    con.execute("CREATE TABLE fit AS SELECT glm(mpg, t, 'gamma', formula := 'wt + offset(log(wt))') AS m FROM t")
    slope = one(con, "avg(predict(m, {wt: wt + 1e-5}) - predict(m, {wt: wt - 1e-5})) / 2e-5", "t, fit")
    assert_close(one(con, "marginal_effects(m, t)[1].estimate", "t, fit"), slope, rel=1e-6)
    found = one(con, "adjusted_means(m, t, 'wt', at := [2])[1]", "t, fit")
    expected = one(con, "predict_interval(m, {wt: 2}, kind := 'mean').estimate", "fit")
    assert_close(found["estimate"], expected)


def test_levels_are_still_known_after_a_partition_has_ended(con):
    load_data(con, "wages")
    con.execute("SET threads = 2; CREATE TABLE fit AS SELECT ols(wage, struct_pack(school, ethn)) AS m FROM t")
    windowed = "(SELECT marginal_effects(m, t) OVER (PARTITION BY year) AS effects FROM (FROM t LIMIT 120) t, fit)"
    for _ in range(40):  # since the threads' timing decides when no state is left
        assert one(con, "count(effects)", windowed) == 120


def test_each_item_of_an_array_has_its_effect(con):
    load_data(con, "mtcars")
    rows = "(SELECT mpg, am, wt, hp, [wt, hp]::DOUBLE[2] AS e FROM t) t"
    of_items, of_columns = (
        one(con, f"marginal_effects((SELECT ols(mpg, t, formula := '{formula}') FROM {rows}), t)", rows)
        for formula in ("e * am", "(wt + hp) * am")
    )
    assert field(of_items, "term") == ["e[1]", "e[2]", "am"]
    assert_close(table_of(of_items, "estimate std_error"), table_of(of_columns, "estimate std_error"))
