"""Absorbed effects, against R's fixest and against least squares on dummies."""

import duckdb
import numpy as np
import pytest
from scipy import sparse, stats
from scipy.sparse.linalg import splu

from duckstat.numerics import absorbing
from tests.r import load_data, r
from tests.support import assert_close, each, field, load, one, table_of

TIGHT = "fixef.tol = 1e-11, notes = FALSE"
GLM = f"glm.tol = 1e-11, glm.iter = 200, {TIGHT}"
# The data, our call, and fixest's.
MODELS = {
    "unbalanced": (
        "firms",
        "ols(emp, t, formula := 'ln(wage) + capital | firm + year')",
        "feols(emp ~ log(wage) + capital | firm + year, d, vcov = 'iid'",
    ),
    "weights and hc1": (
        "firms",
        "ols(emp, t, formula := 'wage | firm + year', weight := output, se := 'hc1')",
        "feols(emp ~ wage | firm + year, d, weights = ~output, vcov = 'hetero'",
    ),
    "a combination, with singletons": (
        "firms",
        "ols(emp, t, formula := 'wage | firm + sector:year', cluster := firm)",
        "feols(emp ~ wage | firm + sector^year, d, cluster = ~firm",
    ),
    "all nested": (
        "firms",
        "ols(emp, t, formula := 'wage | firm + sector:year', cluster := sector)",
        "feols(emp ~ wage | firm + sector^year, d, cluster = ~sector",
    ),
    "two ways": (
        "guns",
        "ols(violent, t, formula := 'law + income | state + year', cluster := struct_pack(state, year))",
        "feols(violent ~ law + income | state + year, d, cluster = ~state + year",
    ),
    "driscoll and kraay": (
        "guns",
        "ols(violent, t, formula := 'law + income | state + year', se := 'hac', time := year, lags := 3)",
        "feols(violent ~ law + income | state + year, d, vcov = fixest::vcov_DK(time = ~year, lag = 3)",
    ),
    "three, with gaps": (
        "wages",
        "ols(wage, t, formula := 'married * \"union\" + residence | nr + year + industry')",
        "feols(wage ~ married + union + residence + married:union | nr + year + industry, d",
    ),
    "poisson": (
        "road_deaths",
        "glm(fatal, t, formula := 'beertax + jail | state + year', exposure := pop, cluster := state)",
        "fepois(fatal ~ beertax + jail | state + year, d, offset = ~log(pop), cluster = ~state",
    ),
    "gamma": (
        "firms",
        "glm(emp, t, 'gamma', formula := 'wage | firm + year', cluster := firm)",
        "feglm(emp ~ wage | firm + year, d, family = Gamma('log'), cluster = ~firm",
    ),
    "logistic": (
        "wages",
        "logistic(\"union\" = 'yes', t, formula := 'wage + married | nr + year', cluster := nr)",
        "feglm(I(union == 'yes') ~ wage + married | nr + year, d, family = binomial, cluster = ~nr",
    ),
    "probit": (
        "wages",
        "glm(\"union\" = 'yes', t, 'binomial', 'probit', formula := 'wage | nr + year', cluster := nr)",
        "feglm(I(union == 'yes') ~ wage | nr + year, d, family = binomial('probit'), cluster = ~nr",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_as_fixest(con, name):
    data, call, in_r = MODELS[name]
    load_data(con, data)
    model = one(con, call)
    fit = f"m <- fixest::{in_r}, {TIGHT if 'feols' in in_r else GLM}); "
    tolerance = 3e-5 if name in ("gamma", "probit") else 1e-6  # its Fisher scoring stops short of the maximum
    table = r(data, fit + "fixest::coeftable(m)", 4)
    if name == "gamma":  # which it tests by t
        table[:, 3] = 2 * stats.norm.sf(np.abs(table[:, 2]))
    assert_close(table_of(model["coefficients"]), table, rel=tolerance, abs=1e-12)
    measures = "r2 adj_r2 within_r2" if "feols" in in_r else "deviance"
    theirs = "fixest::r2(m, c('r2', 'ar2', 'wr2'))" if "feols" in in_r else "deviance(m)"
    assert_close([model[each] for each in f"n {measures}".split()], r(data, fit + f"c(nobs(m), {theirs})"), rel=1e-7)
    assert model["n"] + model["n_missing"] + model["n_singletons"] + model["n_separated"] == one(con, "count(*)")


def test_published_results(con):
    load_data(con, "grunfeld")
    model = one(con, "ols(inv, t, formula := 'value + capital | firm')")
    assert_close(field(model["coefficients"], "estimate"), [0.11012, 0.31007], abs=5e-6)
    load_data(con, "road_deaths")
    model = one(con, "ols(fatal / pop * 10000, t, formula := 'beertax | state + year', cluster := state)")
    assert_close(model["coefficients"], [{"term": "beertax", "estimate": -0.640, "std_error": 0.357}], abs=5e-4)


@pytest.mark.parametrize(
    "call",
    [
        "ols(emp, t, formula := 'wage + factor(big) * capital {} factor(firm) + factor(year)', weight := output)",
        "glm(emp, t, 'quasipoisson', formula := 'wage {} factor(firm) + factor(year)', weight := output)",
        "glm(round(100 * emp), t, 'negative_binomial', formula := 'wage {} factor(sector) + factor(year)')",
        "glm(emp, t, 'gamma', formula := 'wage {} factor(firm) + factor(year)')",
        "glm(emp, t, 'gaussian', formula := '1 {} factor(firm) + factor(year)')",
        "ols(emp, t, formula := '1 {} factor(firm)')",
        "ols(emp, t, formula := 'gappy {} factor(firm) + factor(year)', missing := 'impute')",
    ],
)
def test_predicts_as_dummies_do(con, call):
    load_data(con, "firms")
    con.execute(
        "CREATE OR REPLACE TABLE t AS SELECT *, sector > 4 AS big, if(rowid % 7 = 0, NULL, wage) AS gappy FROM t"
    )
    absorbed = (
        call.format("|")
        .replace("factor(firm)", "firm")
        .replace("factor(year)", "year")
        .replace("factor(sector)", "sector")
    )
    con.execute(f"CREATE TABLE fits AS SELECT {absorbed} AS a, {call.format('+')} AS b FROM t")
    found = con.execute("SELECT predict(a, t), predict(b, t) FROM t, fits").fetchall()
    assert_close(*np.transpose(found), rel=1e-6, abs=1e-6)
    a, b = one(con, "(a, b)", "fits")
    assert_close(
        {name: a[name] for name in ("df_resid", "aic")},
        {name: b[name] or np.nan for name in ("df_resid", "aic")},
        rel=1e-8,
    )
    theirs = {row["term"]: row for row in b["coefficients"]}
    for row in a["coefficients"]:
        assert row["term"] == "big=true" or row["estimate"] is not None
        if row["estimate"] is not None:
            assert_close(row, theirs[row["term"]], rel=1e-6)


def test_the_levels_are_fixests(con):
    load_data(con, "firms")
    found = one(con, "fixed_effects(ols(emp, t, formula := 'wage | firm + year'))")
    code = f"e <- fixest::fixef(fixest::feols(emp ~ wage | firm + year, d, {TIGHT}), fixef.tol = 1e-11); "
    code += "c(e$firm + e$year['1976'], e$year[order(names(e$year))] - e$year['1976'])"
    assert_close(field(found, "estimate"), r("firms", code), abs=1e-6)
    assert [(row["term"], row["level"]) for row in found[138:142]] == [
        ("firm", "139"),
        ("firm", "140"),
        ("year", "1976"),
        ("year", "1977"),
    ]


def test_disconnected_sets_and_an_absorbed_predictor(con):
    load_data(con, "firms")
    rows = "(SELECT *, 10000 * (sector % 3) + year AS own, 0.1 * year + sector AS age FROM t) t"
    model = one(con, "ols(emp, t, formula := 'age + wage + sector | firm + own', cluster := firm)", rows)
    code = "d$own <- 10000 * (d$sector %% 3) + d$year; "
    code += f"fixest::coeftable(fixest::feols(emp ~ wage | firm + own, d, cluster = ~firm, {TIGHT}))"
    assert_close(table_of(model["coefficients"]), [[np.nan] * 4, r("firms", code), [np.nan] * 4], rel=1e-6)
    assert model["absorbed"][1]["estimates"].count(0) == 3


def test_an_unseen_level_has_no_prediction(con):
    load_data(con, "firms")
    con.execute("CREATE TABLE fits AS SELECT ols(emp, t, formula := 'wage | firm + sector:year') AS m FROM t")
    new = (
        "(VALUES (1, 7, 1980), (999, 7, 1980), (1, 7, 1999), (1, NULL, 1980), (1, 5, 1984)) v(firm, sector, year), fits"
    )
    found = one(con, "list(predict(m, {wage: 20, firm: firm, sector: sector, year: year}) IS NULL)", new)
    assert found == [False, True, True, True, one(con, "count(*) < 2", "t WHERE sector = 5 AND year = 1984")]
    parts = "contributions(m, t).base + list_sum(map_values(contributions(m, t).terms))"
    assert one(con, f"max(abs({parts} - predict(m, t)))", "t, fits") < 1e-9
    assert one(con, "feature_importance(m)[1].term", "fits") == "firm"


def _exact_slope(y, x, effects):
    dummies = [sparse.csc_array((np.ones(len(y)), (np.arange(len(y)), each))) for each in effects]
    design = sparse.hstack([sparse.csc_array(x[:, None]), dummies[0], *(each[:, 1:] for each in dummies[1:])])
    return splu((design.T @ design).tocsc(), permc_spec="MMD_AT_PLUS_A").solve(design.T @ y)[0]


def _ring(con, rows=30_000, firms=2999):
    """Firms are dealt in turn, so that one is connected to another only through a long chain."""
    random = np.random.default_rng(1)
    i = np.arange(rows)
    x = random.normal(size=rows) + np.sin(i % firms / 200)
    y = x + 10 * np.cos(i % firms / 300) + random.normal(size=rows)
    load(con, y=y, x=x, person=i // 3, firm=i % firms, year=i % 3)
    return _exact_slope(y, x, [i // 3, i % firms, i % 3])


def test_a_poorly_connected_design(con):
    slope = _ring(con)
    model = one(
        con,
        "ols(y, t, formula := 'x + smooth | person + firm + year')",
        "(SELECT *, sin(firm / 500) AS smooth FROM t) t",
    )
    assert_close(field(model["coefficients"], "estimate"), [slope, np.nan], rel=1e-9)


@pytest.mark.parametrize("call", ["ols(y", "glm(abs(y)"])
def test_a_solver_that_stops_short_gives_no_estimate(con, monkeypatch, call):
    _ring(con)
    monkeypatch.setattr(absorbing, "_MOST_STEPS", 4)
    con.execute(f"CREATE TABLE fits AS SELECT {call}, t, formula := 'x | person + firm') AS m FROM t")
    assert_close(one(con, "m", "fits"), {"coefficients": [{"estimate": None, "p_value": None}], "absorbed": None})
    assert "did not converge" in one(con, "m.note", "fits")
    assert one(con, "count(predict(m, t))", "t, fits") == 0


def test_a_separated_term_beside_effects(con):
    load_data(con, "road_deaths")
    rows = "(SELECT *, rowid % 17 = 0 AS shut, if(shut, 0, fatal) AS y FROM t) t"
    model = one(con, "glm(y, t, formula := 'beertax + shut | state + year')", rows)
    rest = one(con, "glm(y, t, formula := 'beertax + state + factor(year)')", f"{rows} WHERE NOT shut")
    assert model["separated"] == ["shut"]
    assert_close(model["coefficients"], [rest["coefficients"][1], {"estimate": None}], rel=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        "ols(y, t, formula := 'x + k | a + b', cluster := a)",
        "ols(y, t, formula := 'x | a:k + b', cluster := b, se := 'hc3')",
        "ols(y, t, formula := 'k | a | x ~ z + factor(b)', se := 'hac', time := b)",
        "ols(y, t, formula := 'x | a', sampling_weight := 1 + z * z, strata := k, cluster := b)",
        "glm(round(exp(y / 3)), t, formula := 'x | a + b', cluster := struct_pack(a, b))",
        "logistic(y > 0, t, formula := 'x | a + b')",
    ],
)
def test_groups_and_states_give_what_each_does_alone(con, call):
    random = np.random.default_rng(2)
    g = np.repeat(np.arange(12), [1, 2, 5, *[150] * 9])
    z, noise, y = random.normal(size=(3, len(g)))
    a, b = random.integers(0, 8 + g), random.integers(0, 6, len(g))
    y[200] = np.inf
    load(con, g=g, x=z + noise, z=z, y=y + z, a=a, b=b, k=random.choice(["p", "q"], len(g)))
    together = one(con, "list(m ORDER BY g)", f"(SELECT g, {call} AS m FROM t GROUP BY g)")
    assert sum(model["absorbed"] is not None for model in together) >= 8
    assert "fit every row perfectly" in together[0]["note"]
    name, _, arguments = call.partition("(")
    for group, model in enumerate(together):
        states = f"(SELECT {name}_state({arguments} AS s FROM (FROM t WHERE g = {group}) t GROUP BY b)"
        alone = one(con, "finish(merge_states(s))", states)
        del alone["absorbed_digest"]
        if group > 2:
            assert_close(model, alone, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("factor", [1e-200, 1e-100, 1e100, 1e200])
def test_extreme_units_are_right_or_null(con, factor):
    load_data(con, "firms")
    call = "ols(emp * {}, t, formula := 'wage | firm + year').coefficients[1].estimate"
    found = one(con, call.format(factor))
    assert found == (pytest.approx(one(con, call.format(1)) * factor) if 1e-150 < factor < 1e150 else None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("ridge(emp, t, formula := 'wage | firm')", "only ols, glm and logistic absorb"),
        ("ols(emp, t, formula := 'wage | firm^year')", "a combination such as a:b"),
        ("ols(emp, t, formula := 'wage | frim')", "Did you mean firm"),
        ("ols(emp, t, formula := 'wage | firm', se := 'hc3')", "needs cluster"),
        ("logistic(emp > 3, t, 1, formula := 'wage | firm')", "absorbs no effects"),
        ("ols(emp, {id: 'no. ' || rowid})", "absorb any number of levels"),
        ("glm(emp, {id: 'no. ' || rowid})", "absorb any number of levels"),
        ("compact(ols(emp, t, formula := 'wage | firm'))", "Pass the model itself"),
        ("predict_interval(ols(emp, t, formula := 'wage | firm'), {wage: 1, firm: 1})", "Use predict"),
        (
            "compare_models(ols(emp, t, formula := '1 | firm'), ols(emp, t, formula := 'wage | year'))",
            "different effects",
        ),
        (
            "fixed_effects(struct_update(ols(emp, t, formula := 'wage | firm'), absorbed_digest := 1))",
            "digest was made from",
        ),
        (
            "fixed_effects(struct_update(ols(emp, t, formula := 'wage | firm'), formula := 'wage | year'))",
            "effects of model.formula",
        ),
    ],
)
def test_refusals(con, call, message):
    load_data(con, "firms")
    with pytest.raises(duckdb.Error, match=message):
        one(con, call)


def test_levels_of_any_type_are_found_again(con):
    load_data(con, "firms")
    con.execute("""
        CREATE OR REPLACE TABLE t AS
        SELECT emp, wage, 'f' || firm AS name, make_date(year::INT, 1, 1) AS day, sector / 4 AS part,
            sector > 4 AS big
        FROM t
    """)
    call = "predict((SELECT ols(emp, t, formula := 'wage {}') FROM t), t)"
    dummies = each(con, call.format("+ name + factor(day) * factor(part)"))
    found = each(con, call.format("| name + day:part:big"))
    kept = [place for place, value in enumerate(found) if value is not None]
    assert len(kept) > 1020
    assert_close(np.take(found, kept).astype(float), np.take(dummies, kept), abs=1e-6)
