import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize
from sklearn.linear_model import LogisticRegression

from tests.r import load_data, r
from tests.support import PREDICTORS, assert_close, field, load, load_predictors, one, predictions, table_of


@pytest.mark.parametrize("rows", [300, 120_000])
def test_agrees_with_statsmodels(con, rows):
    data, x = load_predictors(con, rows)
    fit = sm.Logit(data["yes"], sm.add_constant(x)).fit(disp=False, tol=1e-12)
    found = one(con, f"logistic(if(yes, 'y', 'n'), {PREDICTORS}, positive := 'y')")
    assert_close(found, {"converged": True, "log_likelihood": fit.llf, "n": rows})
    table = [field(found["coefficients"], name) for name in ("estimate", "std_error", "ci_low")]
    assert_close(table, [fit.params, fit.bse, fit.conf_int()[:, 0]], rel=1e-8)
    assert_close(predictions(con, f"logistic(yes, {PREDICTORS})")[:300], fit.predict()[:300], rel=1e-9)


@pytest.mark.parametrize("outcome", ["yes", "b > 0"])
def test_a_penalty_agrees_with_scikit_learn(con, outcome):
    data, x = load_predictors(con)
    y = data["yes"] if outcome == "yes" else data["b"] > 0
    model = LogisticRegression(C=1 / 3, solver="newton-cholesky", tol=1e-13).fit(x, y)
    found = one(con, f"logistic({outcome}, {PREDICTORS}, alpha := 3).coefficients")
    assert_close(field(found, "estimate"), [*model.intercept_, *model.coef_[0]], rel=1e-6)
    assert set(field(found, "p_value")) == {None}


@pytest.mark.parametrize("outcome", ["b > 0", "true"])
@pytest.mark.parametrize("rows", [40, 5000])
def test_nothing_can_be_estimated_if_all_rows_are_separated(con, outcome, rows):
    load_predictors(con, rows)
    found = one(con, f"logistic({outcome}, {PREDICTORS})")
    assert (found["converged"], set(field(found["coefficients"], "estimate"))) == (False, {None})
    assert ("b" in found["separated"]) == (outcome == "b > 0")
    assert set(predictions(con, f"logistic({outcome}, {PREDICTORS})")) == {None}


# R 4.5: f <- glm(y ~ x + g, binomial, control = list(epsilon = 1e-14)); coef(summary(f)); fitted(f); logLik(f)
@pytest.mark.parametrize(("rare", "separated"), [("z", ["g=z"]), ("A", ["intercept", "g=a", "g=b"])])
def test_one_rare_level_leaves_the_rest_as_in_r(con, rare, separated):
    i = np.arange(200)
    load(con, y=i * 5 % 13 + i % 9 > 10, x=i % 9, g=np.where(i == 0, rare, np.where(i % 4 == 0, "b", "a")))
    found = one(con, "logistic(y, struct_pack(x, g))")
    assert_close(found, {"separated": separated, "converged": True, "log_likelihood": -121.049876254146, "n": 200})
    assert_close(found["coefficients"][1], {"estimate": 0.334454845158875, "std_error": 0.0642099146411927})
    assert [row["term"] for row in found["coefficients"] if row["estimate"] is None] == separated
    expected = [0.0, 0.225311699222319, 0.288943415263514, 0.362145001959453, 0.429530672337031]
    assert_close(predictions(con, "logistic(y, struct_pack(x, g))", predictors="t")[:5], expected, abs=1e-12)


def separated_rows(x, y):
    """By linear programming: the most rows that some direction moves to their own side, moving none the other way."""
    (rows, width), signed = x.shape, (2 * y[:, None] - 1) * x
    bounds = [(None, None)] * width + [(0, 1)] * rows
    gains = np.r_[np.zeros(width), -np.ones(rows)]
    return optimize.linprog(gains, np.hstack([-signed, np.eye(rows)]), np.zeros(rows), bounds=bounds).x[width:] > 0.5


@pytest.mark.parametrize("seed", range(40))
def test_separation_agrees_with_linear_programming(con, seed):
    random = np.random.default_rng(seed)
    rows = random.choice([15, 40, 200])
    g = random.permutation(9)[np.minimum(random.geometric(0.4, rows), 8)]
    x, rare = random.integers(0, 6, rows), (random.random(rows) < 0.15) * random.integers(1, 5, rows)
    y = np.r_[False, True, (x / 2 - 1 + random.normal(0, 2, 9)[g] + 3 * rare > random.logistic(size=rows))[2:]]
    load(con, y=y, x=x + 1e6, g=g.astype(str), rare=rare, twin=2 * rare + 1)
    design = np.column_stack([x, rare, *(g == level for level in np.unique(g))]).astype(float)
    is_separated, call = separated_rows(design, y), "logistic(y, struct_pack(x, g, rare, twin))"
    found, chances = one(con, call), np.array(predictions(con, call, predictors="t"), float)
    assert bool(found["separated"]) == is_separated.any()
    assert found["converged"] == any(row["estimate"] is not None for row in found["coefficients"])
    assert np.isnan(chances).all() == is_separated.all()
    if not is_separated.all():
        assert np.abs(y - chances)[is_separated].max(initial=0) < 1e-9
        assert np.abs((y - chances) @ design).max() < 1e-6  # the score equations, which only the maximum solves


@pytest.mark.parametrize("wild", [5e9, 1e38])
def test_one_wild_value_does_not_stop_the_climb(con, wild):
    x, y = np.r_[1:9, wild], np.array([0, 0, 1, 0, 1, 0, 1, 1, 1])
    load(con, x=x, y=y)
    plain = sm.Logit(y[:8], sm.add_constant(x[:8])).fit(disp=False, tol=1e-14)
    found = one(con, "logistic(y, struct_pack(x))")
    assert_close(found, {"converged": True, "separated": []})
    assert_close(found["coefficients"][1], {"estimate": 0.594084360, "std_error": plain.bse[1]}, rel=1e-8)
    penalized = LogisticRegression(solver="newton-cholesky", tol=1e-13).fit(x[:8, None], y[:8])
    assert_close(one(con, "logistic(y, struct_pack(x), 1).coefficients[2].estimate"), penalized.coef_[0, 0], rel=1e-8)
    against = np.array(predictions(con, "logistic(y, {x: if(x > 9, -x, x)})", predictors="{x: if(x > 9, -x, x)}"))
    assert_close(against[:8], [0.5] * 8, rel=1e-6)  # a wild row on the wrong side flattens the slope


def test_a_single_overlap_is_enough_to_converge(con):
    x = np.arange(1000.0)
    y = (x > 500) ^ np.isin(x, [500, 501])
    with np.errstate(over="ignore"):
        expected = sm.Logit(y, sm.add_constant(x - 500)).fit(disp=False, maxiter=100).params[1]
    assert_close(one(con, "logistic(y, struct_pack(x)).coefficients[2].estimate", x=x, y=y), expected, rel=1e-7)


def test_a_collinear_term_gets_null(con):
    load_predictors(con)
    plain, wider = (
        one(con, f"logistic(yes, struct_pack(a, b{more})).coefficients") for more in ("", ", d := a + b, e := 0.1")
    )
    assert_close(wider, [*plain, {"estimate": None}, {"estimate": None}])


@pytest.mark.parametrize(
    "call", ["b > 0, struct_pack(x := b * 1e6)", "yes, struct_pack(x := b * 1e6, c, total := b * 1e6 + c)"]
)
def test_a_penalty_that_is_slight_beside_the_scale_still_converges(con, call):
    load_predictors(con)
    found = one(con, f"logistic({call}, alpha := 1)")
    unpenalized = one(con, "logistic(yes, struct_pack(b, c)).log_likelihood") if call.startswith("yes") else 0.0
    assert_close(found, {"converged": True, "log_likelihood": unpenalized}, abs=1e-4)


def test_it_has_not_converged_if_no_term_has_an_estimate(con):
    model = one(con, "logistic(y, struct_pack(x))", x=[1, 2, 3, 3, 4, 5], y=[0, 0, 1, 0, 1, 1])
    assert (model["converged"], model["separated"]) == (False, ["intercept", "x"])


@pytest.mark.parametrize(
    ("option", "covariance"),
    [("", "vcov(m)"), (", se := 'hc3'", "vcovHC(m)"), (", cluster := state", "vcovCL(m, ~state)")],
)
def test_counts_measures_and_errors_agree_with_r(con, option, covariance):
    load_data(con, "churn")
    formula, weight = "international_plan * total_day_minutes + area_code", "number_customer_service_calls"
    found = one(con, f"logistic(churn, t, positive := 'yes', weight := {weight}, formula := '{formula}'{option})")
    model = (
        f"d <- subset(d, {weight} > 0); m <- glm(churn ~ {formula}, binomial, d, weights = {weight}, control = exact)"
    )
    assert_close(
        table_of(found["coefficients"], "estimate std_error"),
        r("churn", f"{model}; cbind(coef(m), sqrt(diag({covariance})))", 2),
        rel=1e-6,
    )
    measures = r(
        "churn", f"{model}; c(deviance(m), m$null.deviance, AIC(m), 1 - deviance(m) / m$null.deviance, nobs(m))"
    )
    assert_close([found[name] for name in ("deviance", "null_deviance", "aic", "pseudo_r2", "n")], measures, rel=1e-9)
