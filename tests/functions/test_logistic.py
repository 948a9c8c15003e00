import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

from tests.support import PREDICTORS, assert_close, field, load_predictors, one, predictions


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


@pytest.mark.parametrize("outcome", ["b > 0", "yes OR region = 'west'", "yes AND region <> 'east'", "true"])
@pytest.mark.parametrize("rows", [40, 5000])
def test_complete_and_quasi_separation(con, outcome, rows):
    load_predictors(con, rows)
    found = one(con, f"logistic({outcome}, {PREDICTORS})")
    assert (found["converged"], set(field(found["coefficients"], "estimate"))) == (False, {None})
    assert set(predictions(con, f"logistic({outcome}, {PREDICTORS})")) == {None}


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
