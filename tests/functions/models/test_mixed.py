"""Mixed models, against lme4 and lmerTest with tight tolerances."""

import duckdb
import numpy as np
import pytest

from tests.r import load_data, r
from tests.support import assert_close, each, field, load, one, table_of

TIGHT = "optimizer = 'bobyqa', optCtrl = list(rhoend = 1e-10, maxfun = 1e5), check.conv.singular = 'ignore'"
# The data, the outcome, the formula, and any weight.
LINEAR = {
    "a slope": ("sleep", "Reaction", "Days + (Days | Subject)", ""),
    "uncorrelated": ("sleep", "Reaction", "Days + (Days || Subject)", ""),
    "only a slope": ("sleep", "Reaction", "Days + (0 + Days | Subject)", "Days + 1"),
    "no variance": ("dyestuff", "Yield", "1 + (1 | Batch)", ""),
    "nested": ("pastes", "strength", "1 + (1 | batch/cask)", ""),
    "crossed": ("penicillin", "diameter", "1 + (1 | plate) + (1 | sample)", ""),
    "a combination": ("cake", "angle", "recipe * factor(temp) + (1 | recipe:replicate)", ""),
    "a split plot": ("oats", "Y", "N + V + (1 | B/V)", ""),
    "a factor varies": ("machines", "score", "Machine + (0 + Machine | Worker)", ""),
    "unbalanced": ("exam", "normexam", "standLRT + sex + (standLRT | school)", ""),
    "drop-outs": ("chicks", "weight", "Time * factor(Diet) + (Time | Chick)", ""),
    "levels of one row": ("scots", "attain", "verbal * sex + (1 | primary) + (1 | second)", ""),
    "singular, and a slope in the dense block": ("scots", "attain", "verbal + (1 | primary) + (verbal | second)", ""),
    "large": ("chemistry", "score", "gcsescore + gender + (1 | lea/school)", ""),
    "wild scales": ("gapminder", "lifeExp", "gdpPercap + pop + year + (1 | country)", ""),
    "weights": ("firms", "emp", "wage + offset(capital) + (1 | firm) + (1 | year)", "output"),
    "gaps and a spline": ("airquality", "Ozone", "ns(Temp, 2) + Solar_R + (1 | Month)", "Day"),
    "three ways": ("wages", "wage", "exper + married + (exper | nr) + (1 | industry) + (1 | year)", ""),
}
OTHERS = {
    "trials": ("cbpp", "incidence / size", "factor(period) + (1 | herd)", "size", "binomial"),
    "a random slope": ("contraception", "use == 'Y'", "age + urban + livch + (urban | district)", "", "binomial"),
    "crossed outcomes": (
        "verbal",
        "r2 == 'Y'",
        "Anger + Gender + btype + situ + (1 | id) + (1 | item)",
        "",
        "binomial",
    ),
    "a level for each row": (
        "grouse",
        "TICKS",
        "factor(YEAR) + I(cHEIGHT / 100) + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)",
        "",
        "poisson",
    ),
    "an offset": ("road_deaths", "fatal", "beertax + offset(log(pop)) + (1 | state)", "", "poisson"),
    "many zeros": ("arabidopsis", "total_fruits", "factor(nutrient) * amd + (1 | popu/gen)", "", "poisson"),
}


def _call(y, formula, weight, options=""):
    return f"mixed({y}, t, '{formula}'{options}{weight and f', weight := {weight}'})"


def _lmer(y, formula, weight, reml=True):
    options = f"REML = {str(reml).upper()}{weight and f', weights = {weight}'}"
    fit = f"lmerTest::lmer({y} ~ {formula}, d, {options}, control = lmerControl({TIGHT}))"
    return f"library(splines); suppressMessages(library(lme4)); m <- suppressMessages({fit}); "


def _assert_same_variances(model, data, fit):
    sds = r(data, fit + "v <- as.data.frame(VarCorr(m)); sort(v$sdcor[is.na(v$var2) & v$grp != 'Residual'])")
    assert_close(sorted(field(model["variances"], "sd")), sds, rel=1e-4, abs=1e-4 * sds.max() + 1e-7)
    correlations = sorted(value for row in model["variances"] for value in row["correlations"])
    assert_close(correlations, r(data, fit + "v <- as.data.frame(VarCorr(m)); sort(v$sdcor[!is.na(v$var2)])"), abs=2e-4)


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("name", LINEAR)
def test_as_lmer(con, name, reml):
    data, *call = LINEAR[name]
    load_data(con, data)
    model = one(con, _call(*call, f", reml := {reml}"))
    fit = _lmer(*call, reml)
    log_likelihood, aic, sigma, is_singular = r(data, fit + "c(logLik(m), AIC(m), sigma(m), isSingular(m))")
    if name.startswith("singular") and not reml:  # where lme4 stops at a lower maximum
        assert model["log_likelihood"] > log_likelihood + 0.4
        return
    assert -1e-6 < model["log_likelihood"] - log_likelihood < 1e-5
    assert_close(model, {"aic": aic, "residual_sd": sigma, "singular": bool(is_singular), "converged": True}, rel=1e-5)
    assert model["note"] is None
    table = r(data, fit + "coef(summary(m))[, 1:3]", 3)
    assert_close(table_of(model["coefficients"], "estimate std_error"), table[:, :2], rel=1e-4, abs=1e-10)
    assert_close(field(model["coefficients"], "df"), table[:, 2], rel=2e-3)
    _assert_same_variances(model, data, fit)
    found = each(con, f"predict((SELECT {_call(*call, f', reml := {reml}')} FROM t), t)")[:4]
    assert_close(found, r(data, fit + "predict(m, d)[1:4]"), rel=1e-4)


@pytest.mark.parametrize("name", OTHERS)
def test_as_glmer(con, name):
    data, y, formula, weight, family = OTHERS[name]
    load_data(con, data)
    call = _call(y, formula, weight, f", '{family}'")
    model = one(con, call)
    options = f"{weight and f'weights = {weight}, '}control = glmerControl({TIGHT}, tolPwrss = 1e-13)"
    fit = f"suppressMessages(library(lme4)); m <- suppressMessages(glmer({y} ~ {formula}, d, {family}, {options})); "
    assert -1e-6 < model["log_likelihood"] - r(data, fit + "logLik(m)")[0] < 1e-4
    table = r(data, fit + "cbind(fixef(m), sqrt(diag(vcov(m, use.hessian = TRUE))))", 2)
    assert_close(field(model["coefficients"], "estimate"), table[:, 0], rel=1e-4, abs=5e-5)
    assert_close(field(model["coefficients"], "std_error"), table[:, 1], rel=1e-3)  # its Hessian is by differences
    _assert_same_variances(model, data, fit)
    found = each(con, f"predict((SELECT {call} FROM t), t)")[:4]
    assert_close(found, r(data, fit + "fitted(m)[1:4]"), rel=1e-4)


def test_counts_in_the_millions(con):
    load_data(con, "gapminder")
    formula = "I(year / 10 - 198) + log(gdpPercap) + continent + (1 | country)"
    model = one(con, _call("pop", formula, "", ", 'poisson'"))
    fit = f"m <- lme4::glmer(pop ~ {formula}, d, poisson); "
    table = r("gapminder", fit + "cbind(lme4::fixef(m), sqrt(diag(as.matrix(vcov(m, use.hessian = FALSE)))))", 2)
    assert_close(table_of(model["coefficients"], "estimate std_error"), table, rel=5e-3)


def test_levels_of_zeros_beside_levels_of_thousands(con):
    random = np.random.default_rng(0)
    trial, level, _ = np.indices((20, 8, 6)).reshape(3, -1)
    x = random.normal(size=len(trial))
    load(con, trial=trial, level=level, x=x, y=random.poisson(8000 * (level % 2)))
    fits = "(SELECT mixed(y, t, 'x + (x | level)', 'poisson') AS m FROM t GROUP BY trial)"
    assert one(con, "bool_and(m.converged)", fits)


def test_sleepstudys_published_deviance(con):
    load_data(con, "sleep")
    assert (
        round(-2 * one(con, "mixed(reaction, t, 'days + (days | subject)', reml := false).log_likelihood"), 3)
        == 1751.939
    )


@pytest.mark.parametrize("name", ["a slope", "crossed", "weights"])
def test_random_effects_as_ranef(con, name):
    data, *call = LINEAR[name]
    load_data(con, data)
    found = sorted(table_of(one(con, f"random_effects({_call(*call)})"), "estimate std_error"))
    expected = r(data, _lmer(*call) + "e <- as.data.frame(ranef(m)); e[order(e$condval), c('condval', 'condsd')]", 2)
    assert_close(found, expected, rel=1e-4, abs=1e-5)


def test_a_new_level_gets_the_populations_prediction(con):
    load_data(con, "sleep")
    con.execute("CREATE TABLE fit AS SELECT mixed(reaction, t, 'days + (days | subject)') AS m FROM t")
    intercept, slope = field(one(con, "m.coefficients", "fit"), "estimate")
    assert_close(
        one(con, "[predict(m, {days: 3, subject: 1}), predict(m, {days: 3, subject: NULL})]", "fit"),
        [intercept + 3 * slope] * 2,
    )
    own = {row["term"]: row["estimate"] for row in one(con, "random_effects(m)", "fit") if row["level"] == "308"}
    assert_close(
        one(con, "predict(m, {days: 3, subject: 308})", "fit"), intercept + own["intercept"] + 3 * (slope + own["days"])
    )
    parts = "contributions(m, t).base + list_sum(map_values(contributions(m, t).terms))"
    assert one(con, f"max(abs({parts} - predict(m, t)))", "t, fit") < 1e-9


@pytest.mark.parametrize("name", ["a combination", "a split plot", "unbalanced"])
def test_term_tests_and_a_contrast_as_lmertest(con, name):
    data, *call = LINEAR[name]
    load_data(con, data)
    expected = r(data, _lmer(*call) + "anova(m, type = 2)[c(5, 3, 6)]", 3)
    assert_close(
        table_of(one(con, f"term_tests({_call(*call)})"), "statistic df p_value"), expected, rel=1e-3, abs=1e-9
    )
    a, b = field(one(con, _call(*call))["coefficients"], "term")[1:3]
    found = one(con, f"contrast({_call(*call)}, {{'{a}': 1, '{b}': -1}})")
    code = "unlist(lmerTest::contest1D(m, c(0, 1, -1, rep(0, length(fixef(m)) - 3))))[1:3]"
    assert_close([found["estimate"], found["std_error"], found["df"]], r(data, _lmer(*call) + code), rel=1e-3)


def test_marginal_effects_are_at_each_levels_own_effects(con):
    load_data(con, "contraception")
    con.execute(
        "CREATE TABLE fit AS SELECT mixed(use = 'Y', t, 'age + urban + (1 | district)', 'binomial') AS m FROM t"
    )
    at = "predict(m, {{age: {}, urban: urban, district: district}})"
    expected = one(con, f"avg({at.format('age + 1e-4')} - {at.format('age - 1e-4')}) / 2e-4", "t, fit")
    assert_close(one(con, "marginal_effects(m, t)[1].estimate", "t, fit"), expected, rel=1e-7)


def test_comparing(con):
    load_data(con, "sleep")
    fit = "mixed(reaction, t, '{}', reml := {})".format
    code = "a <- lme4::lmer(Reaction ~ 1 + (1 | Subject), d); b <- lme4::lmer(Reaction ~ Days + (Days | Subject), d); "
    found = one(con, f"compare_models({fit('1 + (1 | subject)', False)}, {fit('days + (days | subject)', False)})")
    assert_close(list(found.values()), r("sleep", code + "unlist(suppressMessages(anova(a, b))[2, 6:8])"), rel=1e-6)
    assert (
        one(con, f"compare_models({fit('days + (1 | subject)', True)}, {fit('days + (days | subject)', True)}).df") == 2
    )
    with pytest.raises(duckdb.Error, match="Fit both with reml := false"):
        one(con, f"compare_models({fit('1 + (1 | subject)', True)}, {fit('days + (1 | subject)', True)})")


def test_comparing_ignores_the_order_within_a_combination(con):
    load_data(con, "oats")
    smaller = "N * V + (1 | B:V)"
    found = one(con, f"compare_models(mixed(Y, t, '{smaller}'), mixed(Y, t, 'V * N + (1 | V:B) + (1 | B)'))")
    code = f"a <- lme4::lmer(Y ~ {smaller}, d); b <- update(a, ~ . + (1 | B)); anova(a, b, refit = FALSE)[2, 6:8]"
    assert_close(list(found.values()), r("oats", code), rel=1e-5)


@pytest.mark.parametrize(
    ("larger", "message"),
    [
        ("'poly(days, 3) + (days || subject)', reml := false", "lacks smaller's correlation of intercept and days"),
        ("'poly(days, 4) + (1 | subject)', reml := false", "lacks smaller's random days"),
        ("'poly(days, 2) + (days | subject)'", "only one of the models was fitted by REML"),
    ],
)
def test_models_that_cannot_be_compared(con, larger, message):
    load_data(con, "sleep")
    smaller = "mixed(reaction, t, 'days + (days | subject)', reml := false)"
    with pytest.raises(duckdb.Error, match=message):
        one(con, f"compare_models({smaller}, mixed(reaction, t, {larger}))")


def test_outcomes_that_never_vary_within_a_level_tell_no_variance(con):
    load_data(con, "sleep")
    model = one(con, "mixed(subject % 2 = 0, t, 'days + (1 | subject)', 'binomial')")
    assert "In each level of subject, y is always yes or always no" in model["note"]
    assert field(model["coefficients"], "estimate") == [None] * 2


@pytest.mark.parametrize("formula", ["Machine + (1 | Machine)", "Machine + (1 | Worker) + (1 | Machine)"])
def test_a_label_cannot_be_both_fixed_and_random(con, formula):
    load_data(con, "machines")
    model = one(con, f"mixed(score, t, '{formula}')")
    assert "fixed terms already fit each level" in model["note"]
    assert field(model["coefficients"], "std_error") == [None] * 3


@pytest.mark.parametrize(
    ("random", "rows"),
    [
        ("(days | subject)", "days IN (0, 9)"),
        ("(1 | subject) + (1 | twin)", "true"),
        ("(is_odd | subject)", "true"),
    ],
)
def test_variances_that_cannot_be_told_apart(con, random, rows):
    load_data(con, "sleep")
    table = f"(SELECT *, -subject AS twin, subject % 2 AS is_odd FROM t WHERE {rows}) t"
    call = f"mixed(reaction, t, 'days + {random}')"
    assert "cannot tell some of the variances apart" in one(con, f"{call}.note", table)
    assert "cannot tell some of the variances apart" in " ".join(one(con, f"model_summary({call})", table).split())
    slope = one(con, "regr_slope(reaction, days)", table)  # as the design is balanced
    assert_close(one(con, f"{call}.coefficients[2].estimate", table), slope)


def test_a_constant_has_no_variance_of_its_slope(con):
    load_data(con, "sleep")
    found = one(con, "mixed(reaction, t, 'days + (dose | subject)').variances", "(SELECT *, 2 AS dose FROM t) t")
    [sd] = r("sleep", "sqrt(lme4::VarCorr(lme4::lmer(Reaction ~ Days + (1 | Subject), d))$Subject)")
    assert_close(field(found, "sd"), [sd, None], rel=1e-5)


def test_a_variance_of_0_is_said_plainly(con):
    load_data(con, "dyestuff")
    summary = " ".join(one(con, "model_summary(mixed(yield, t, '1 + (1 | batch)'))").split())
    assert "The variance of intercept | batch is 0" in summary


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6), (86400, 1.7e9)])
def test_a_slopes_units_change_nothing(con, scale, shift):
    load_data(con, "sleep")
    call = "mixed(reaction, {{x: days * {} + {}, subject: subject}}, 'x + (x | subject)', reml := false)"
    plain, moved = (one(con, call.format(*units)) for units in ((1, 0), (scale, shift)))
    assert_close(moved["log_likelihood"], plain["log_likelihood"], rel=1e-9)
    assert_close(moved["variances"][1]["sd"] * scale, plain["variances"][1]["sd"], rel=1e-5)


def test_collinear_and_separated_terms(con):
    load_data(con, "cbpp")
    rows = "(SELECT *, 2 * period AS twice, incidence = 0 AND rowid % 2 = 0 AS none FROM t) t"
    call = "mixed(incidence / size, t, '{} + (1 | herd)', 'binomial', weight := size)"
    model = one(con, call.format("period + twice + none"), rows)
    rest = one(con, call.format("period"), f"{rows} WHERE NOT none")
    assert model["separated"] == ["none"]
    assert_close(model["coefficients"], [*rest["coefficients"], {"estimate": None}, {"estimate": None}], rel=1e-4)


def test_a_group_without_a_fit_says_why(con):
    random = np.random.default_rng(0)
    level = np.arange(24) // 4
    noise = random.normal(size=24)
    cases = {
        "only one level": (noise, 0 * level),
        "has one row": (noise, np.arange(24)),
        "the same in every row": (0 * noise, level),
        "infinite": (np.append(noise[1:], np.inf), level),
        "fit every row perfectly": (level**2.0, level),
        "": (noise + level, level),
    }
    y, levels = (np.concatenate(each) for each in zip(*cases.values(), strict=True))
    load(con, y=y, level=levels, g=np.arange(len(y)) // 24)
    models = one(con, "list(m ORDER BY g)", "(SELECT g, mixed(y, t, '1 + (1 | level)') AS m FROM t GROUP BY g)")
    for words, model in zip(cases, models, strict=True):
        assert words in (model["note"] or "")
        assert model["converged"] == (not words)


def test_intervals_cover_with_few_levels(con):
    random = np.random.default_rng(1)
    trial, level, _ = np.indices((400, 8, 5))
    y = random.normal(size=(400, 8, 1)) + random.normal(size=trial.shape)
    is_kept = random.random(trial.shape) < 0.8
    load(con, trial=trial[is_kept], level=level[is_kept], y=y[is_kept], treated=level[is_kept] % 2)
    fits = "(SELECT mixed(y, t, 'treated + (1 | level)').coefficients[2] AS term FROM t GROUP BY trial)"
    assert one(con, "count(term.p_value)", fits) == 400
    assert 0.02 < one(con, "avg((term.p_value < 0.05)::INT)", fits) < 0.08


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'x'", "has no random term"),
        ("'x + (1 | a) + (1 | b)'", "limit is 5,000"),
        ("'(factor(k) | a)'", "limit is 20"),
        ("'x + (1 | factor(a))'", "name alone"),
        ("'x + 1 | a'", "or in mixed as"),
        ("'x + (0 | a)'", "nothing varies"),
        ("'x * (1 | a)'", "only be added"),
        ("'x + (1 | a)', 'binomial'", "a share from 0 to 1"),
        ("'x + (1 | nope)'", "no column nope"),
    ],
)
def test_refusals(con, arguments, message):
    rows = "(SELECT sin(i) AS x, i % 7000 AS a, i // 3 AS b, i % 31 AS k, cos(i * i) AS y FROM range(21000) r(i)) t"
    with pytest.raises(duckdb.Error, match=message):
        one(con, f"mixed(y, t, {arguments})", rows)
