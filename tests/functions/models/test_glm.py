import duckdb
import numpy as np
import pytest
import scipy

from tests.r import load_data, r
from tests.support import assert_close, each, field, load, one, table_of

ESOPH = "ncases / (ncases + ncontrols), t, 'binomial', weight := ncases + ncontrols, formula := 'agegp + alcgp'"
CLAIMS = "Claims, t, exposure := Holders, formula := 'factor(District) + Age'"
CLAIMS_IN_R = "Claims ~ factor(District) + Age + offset(log(Holders))"
# The data, our arguments, and R's model.
MODELS = {
    "poisson": ("insurance", CLAIMS, f"glm({CLAIMS_IN_R}, poisson, d, control = exact)"),
    "quasipoisson": (
        "quine",
        "Days, t, 'quasipoisson', formula := 'Eth * Sex + Age'",
        "glm(Days ~ Eth * Sex + Age, quasipoisson, d, control = exact)",
    ),
    "an empty cell": (
        "quine",
        "Days, t, formula := 'Age * Lrn'",
        "glm(Days ~ Age + Lrn + I(Age == 'F1' & Lrn == 'SL') + I(Age == 'F2' & Lrn == 'SL'), "
        "poisson, d, control = exact)",
    ),
    "no intercept": (
        "quine",
        "Days, t, formula := '0 + Eth + Sex'",
        "glm(Days ~ 0 + Eth + Sex, poisson, d, control = exact)",
    ),
    "negative_binomial": (
        "quine",
        "Days, t, 'negative_binomial', formula := 'Eth + Sex + Age + Lrn'",
        "glm.nb(Days ~ Eth + Sex + Age + Lrn, d, control = exact)",
    ),
    "negative_binomial with weights and exposure": (
        "insurance",
        "Claims, t, 'negative_binomial', weight := District, exposure := Holders, formula := 'Age'",
        "glm.nb(Claims ~ Age + offset(log(Holders)), d, weights = District, control = glm.control(1e-12, 200))",
    ),
    "gamma": (
        "airquality",
        "Ozone, t, 'gamma', weight := Month, formula := 'Solar_R + poly(Wind, 2)'",
        "glm(Ozone ~ Solar_R + poly(Wind, 2, raw = TRUE), Gamma('log'), d, weights = Month, control = exact)",
    ),
    "gamma, inverse": (
        "airquality",
        "Ozone, t, 'gamma', 'inverse', formula := 'Wind + Temp'",
        "glm(Ozone ~ Wind + Temp, Gamma, d, control = exact)",
    ),
    "binomial": ("esoph", ESOPH, "glm(cbind(ncases, ncontrols) ~ agegp + alcgp, binomial, d, control = exact)"),
    "probit": (
        "esoph",
        f"{ESOPH}, link := 'probit'",
        "glm(cbind(ncases, ncontrols) ~ agegp + alcgp, binomial('probit'), d, control = exact)",
    ),
    "gaussian": (
        "mtcars",
        "mpg, t, 'gaussian', weight := gear, formula := 'wt * factor(cyl)'",
        "glm(mpg ~ wt * factor(cyl), gaussian, d, weights = gear)",
    ),
}


def estimated(model):
    return [row for row in model["coefficients"] if row["estimate"] is not None]


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_r(con, name):
    data, arguments, model = MODELS[name]
    load_data(con, data)
    found = one(con, f"glm({arguments})")
    expected = r(data, f"coef(summary({model}))", 4)
    assert_close(table_of(estimated(found), "estimate std_error statistic"), expected[:, :3], rel=1e-6)
    assert_close(field(estimated(found), "p_value"), expected[:, 3], rel=1e-4)
    measures = r(
        data, f"m <- {model}; c(deviance(m), m$null.deviance, summary(m)$dispersion, AIC(m), c(m$theta, NA)[1])"
    )
    assert_close(
        [found[name] for name in ("deviance", "null_deviance", "dispersion", "aic", "theta")], measures, rel=1e-6
    )
    assert found["converged"]
    per_unit = r(data, f"head(predict({model}, transform(d, Holders = 1), type = 'response'))")
    assert_close(each(con, f"predict((SELECT glm({arguments}) FROM t), t)")[:6], per_unit, rel=1e-6)


@pytest.mark.parametrize("name", ["poisson", "quasipoisson", "negative_binomial", "gamma", "probit"])
@pytest.mark.parametrize("se", ["hc0", "hc1", "hc2", "hc3", "cluster"])
def test_robust_errors_agree_with_r(con, name, se):
    data, arguments, model = MODELS[name]
    load_data(con, data)
    if se == "cluster":
        option, covariance = "cluster := t.rowid // 3 % 11", "vcovCL(m, ((seq_len(nrow(d)) - 1) %/% 3 %% 11))"
    else:
        option, covariance = f"se := '{se}'", f"vcovHC(m, '{se.upper()}')"
    found = one(con, f"glm({arguments}, {option})")
    assert_close(
        field(found["coefficients"], "std_error"), r(data, f"m <- {model}; sqrt(diag({covariance}))"), rel=1e-6
    )


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_level_without_counts_is_separated(con, family):
    load_data(con, "quine")
    con.execute("UPDATE t SET Age = 'none' WHERE Days = 0 AND Sex = 'M'")
    call = f"glm(Days, t, '{family}', formula := 'Eth + Age')"
    found, rest = one(con, call), "subset(d, Days > 0 | Sex == 'F')"
    model = f"glm(Days ~ Eth + Age, poisson, {rest}" if family == "poisson" else f"glm.nb(Days ~ Eth + Age, {rest}"
    assert (found["separated"], found["converged"]) == (["Age=none"], True)
    assert_close(
        table_of(estimated(found), "estimate std_error"),
        r("quine", f"coef(summary({model}, control = exact)))[, 1:2]", 2),
        rel=1e-6,
    )
    assert one(con, f"predict({call}, {{Eth: 'A', Age: 'none'}})") < 1e-9


def test_counts_that_vary_no_more_than_poissons_have_an_infinite_theta(con):
    found = one(con, "glm(y, struct_pack(x), 'negative_binomial')", y=[2, 3, 2, 3, 5, 6, 5, 6], x=[0] * 4 + [1] * 4)
    assert (found["theta"], found["converged"]) == (np.inf, True)
    assert_close(field(found["coefficients"], "estimate"), [np.log(2.5), np.log(5.5 / 2.5)])


@pytest.mark.parametrize("family", ["'poisson'", "'gamma'", "'gamma', 'inverse'", "'gaussian'"])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_outcomes_unit_does_not_matter(con, family, scale):
    """With one factor, the fit is each level's mean."""
    load(con, y=np.array([1, 2, 6, 30, 50]) * scale, g=list("aaabb"))
    found = each(con, f"predict((SELECT glm(y, struct_pack(g), {family}) FROM t), t)")
    assert_close(found, np.array([3, 3, 3, 40, 40]) * scale, rel=1e-9)


def test_one_cluster_or_no_counts_give_null(con):
    load(con, y=[1, 0, 4, 2, 7], x=range(5))
    found = one(con, "glm(y, struct_pack(x), cluster := x > -1)")
    assert (found["n_clusters"], field(found["coefficients"], "std_error")) == (1, [None, None])
    assert field(one(con, "glm(0, struct_pack(x))")["coefficients"], "estimate") == [None, None]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("y - 1, struct_pack(x)", "y is -1, but must be 0 or more for the family 'poisson'"),
        ("y, struct_pack(x), 'gamma'", "y is 0, but must be above 0"),
        ("y, struct_pack(x), 'binomial'", r"y is 4, but must be a share from 0 to 1 \(give the trials as weight\)"),
        (
            "y, struct_pack(x), link := 'logit'",
            "link is 'logit', but must be 'log' or 'identity' or 'sqrt' for the family 'poisson'",
        ),
        ("y / 9, struct_pack(x), 'binomial', exposure := 9", "exposure needs the log link"),
        ("y, struct_pack(x), exposure := x", "exposure is 0 where y is"),
        ("y, struct_pack(x), se := 'hc2', cluster := x", "with cluster leave it out"),
    ],
)
def test_slips(con, arguments, message):
    with pytest.raises(duckdb.Error, match=message):
        one(con, f"glm({arguments})", y=[1, 0, 4, 2, 7], x=range(5))


def test_the_negative_binomial_does_not_stop_at_a_poisson_fit_of_one_wild_count(con):
    """R's glm.nb does stop there, so the oracle is a search of the whole likelihood."""
    x = np.array([-8, 12, 6, 6, -7, -12, 8, 2, 10, 17, 7, -10, -5, 11, 14, 12, 3, -8, 40]) / 10
    y = np.array([0, 2, 3, 1, 1, 2, 2, 0, 2, 7, 2, 0, 0, 4, 5, 5, 2, 5, 500])
    load(con, x=x, y=y)

    def loss(point):
        mean, theta = np.exp(point[0] + point[1] * x), np.exp(point[2])
        return -scipy.stats.nbinom.logpmf(y, theta, theta / (theta + mean)).sum()

    best = scipy.optimize.differential_evolution(loss, [(-3, 3), (-3, 3), (-3, 9)], tol=1e-12, rng=0)
    found = one(con, "glm(y, struct_pack(x), 'negative_binomial')")
    assert_close(found, {"log_likelihood": -best.fun, "theta": np.exp(best.x[2])}, rel=1e-4)


OTHER_FAMILIES = {
    "Days, t, 'poisson', 'identity'": "Days ~ {}, poisson('identity'), start = c(16, 0, 0, 0, 0, 0)",
    "Days, t, 'quasipoisson', 'sqrt'": "Days ~ {}, quasipoisson('sqrt')",
    "Days, t, 'tweedie'": "Days ~ {}, statmod::tweedie(1.5, 0)",
    "Days, t, 'tweedie', power := 1.1": "Days ~ {}, statmod::tweedie(1.1, 0)",
    "Days + 1, t, 'gamma', 'identity'": "Days + 1 ~ {}, Gamma('identity')",
    "Days + 1, t, 'gamma', 'sqrt'": "Days + 1 ~ {}, Gamma('sqrt')",
    "Days + 1, t, 'gaussian', 'log'": "Days + 1 ~ {}, gaussian('log')",
    "Days + 1, t, 'gaussian', 'inverse'": "Days + 1 ~ {}, gaussian('inverse')",
    "Days > 20, t, 'binomial', 'cloglog'": "Days > 20 ~ {}, binomial('cloglog')",
    "Days > 20, t, 'binomial', 'log'": "Days > 20 ~ {}, binomial('log')",
    "Days > 10, t, 'binomial', 'identity'": "Days > 10 ~ {}, binomial('identity')",
    "Days / 100, t, 'quasibinomial'": "Days / 100 ~ {}, quasibinomial",
}


@pytest.mark.parametrize("arguments", OTHER_FAMILIES)
def test_other_families_and_links(con, arguments):
    load_data(con, "quine")
    call = f"glm({arguments}, formula := 'Eth + Sex + Age')"
    model = one(con, call)
    fit = f"m <- glm({OTHER_FAMILIES[arguments].format('Eth + Sex + Age')}, data = d, "
    fit += "control = glm.control(1e-16, 500)); "
    assert_close(table_of(model["coefficients"]), r("quine", fit + "coef(summary(m))", 4), rel=1e-5, abs=1e-12)
    assert_close(
        [model["deviance"], model["null_deviance"], model["aic"]],
        r("quine", fit + "c(m$deviance, m$null.deviance, m$aic)"),
        rel=1e-8,
    )
    found = each(con, f"predict((SELECT {call} FROM t), t)")[::20]
    assert_close(found, r("quine", fit + "fitted(m)[seq(1, 146, 20)]"), rel=1e-6)


def test_a_maximum_at_the_edge_of_a_link_is_no_fit(con):
    model = one(con, "glm(i > 20, {x: i}, 'binomial', 'log')", "range(40) t(i)")
    assert field(model["coefficients"], "estimate") == [None, None]
    assert "Use the default link" in model["note"]


@pytest.mark.parametrize("family", ["'tweedie'", "'binomial', 'cloglog'"])
def test_separation_under_other_families(con, family):
    model = one(
        con, f"glm((i % 3 > 0 AND i % 5 > 0)::INT, {{x: sin(i), never: i % 3 = 0}}, {family})", "range(90) t(i)"
    )
    rest = one(con, f"glm((i % 5 > 0)::INT, {{x: sin(i)}}, {family})", "range(90) t(i) WHERE i % 3 > 0")
    assert model["separated"] == ["never"]
    assert_close(field(model["coefficients"], "estimate")[:2], field(rest["coefficients"], "estimate"), rel=1e-6)


def test_a_row_without_exposure_or_count_is_skipped(con):
    load_data(con, "ships")
    model = one(con, "glm(incidents, struct_pack(type), exposure := service)")
    code = "coef(summary(glm(incidents ~ type + offset(log(service)), poisson, d[d$service > 0, ], control = exact)))"
    assert_close(table_of(model["coefficients"]), r("ships", code, 4), rel=1e-6)
    with pytest.raises(duckdb.Error, match="exposure is 0 where y is 1"):
        one(con, "glm(incidents + 1, struct_pack(type), exposure := service)")
