import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import linear_model

from tests.learning import ALL, NAMES, NUMBERS, assert_scores_as, chances, store, tables
from tests.r import load_data, r
from tests.support import assert_close, field, one, table_of


def with_dummies(data):
    return np.column_stack([data[NAMES], pd.get_dummies(data["town"])]).astype(float)


@pytest.mark.parametrize("outcome", ["yes", "kind"])
@pytest.mark.parametrize(
    ("options", "settings"),
    [(", 1", {}), (", 30", {"C": 1 / 30}), (", 1, balanced := true", {"class_weight": "balanced"})],
)
def test_it_is_scikit_learns(con, outcome, options, settings):
    data, new = tables(con, gaps=False)
    store(con, f"multinomial({outcome}, {ALL}{options})")
    model = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, **settings)
    assert_scores_as(con, model.fit(with_dummies(data), data[outcome]), with_dummies(new), 1e-6)


def test_without_a_penalty_it_is_statsmodels_in_any_unit(con):
    data, new = tables(con, gaps=False)
    model = sm.MNLogit(data["kind"], sm.add_constant(data[NAMES])).fit(disp=0)
    for table in ("t", "new"):
        con.execute(f"UPDATE {table} SET a = a * 1e-9, c = c + 1e7")
    store(con, f"multinomial(kind, {NUMBERS}, 0)")
    np.testing.assert_allclose(chances(con), model.predict(sm.add_constant(new[NAMES])), atol=1e-6)
    assert_close(one(con, "model.log_loss", "m"), -model.llf / len(data), rel=1e-9)


def test_a_number_is_a_class_too(con):
    assert one(con, "predict(multinomial(i // 10, {x: i}), {x: 15})", "range(30) t(i)") == 1


def test_importance_is_the_spread_of_what_a_predictor_adds(con):
    data, _ = tables(con, gaps=False)
    x = with_dummies(data)
    added = x * linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(x, data["yes"]).coef_
    spreads = pd.Series([*added[:, :3].std(axis=0), added[:, 3:].sum(axis=1).std()], [*NAMES, "town"])
    expected = (spreads / spreads.sum()).sort_values(ascending=False)
    found = one(con, f"feature_importance(multinomial(yes, {ALL}, 1))")
    assert field(found, "term") == list(expected.index)
    assert_close(field(found, "estimate"), expected.tolist(), rel=1e-6)


def test_coefficients_as_multinom(con):
    load_data(con, "wages")
    call = "multinomial(ethn, t, alpha := 0, formula := 'school * wage + married', weight := 1 + year % 2)"
    found = one(con, call)["coefficients"]
    code = "m <- nnet::multinom(ethn ~ school * wage + married, d, weights = 1 + year %% 2, reltol = 1e-16, "
    code += "maxit = 2000, trace = FALSE); s <- summary(m); cbind(c(t(s$coefficients)), c(t(s$standard.errors)))"
    assert_close(table_of(found, "estimate std_error"), r("wages", code, 2), rel=1e-5, abs=1e-6)
    assert (found[8]["label"], found[8]["term"]) == ("other", "married=yes")
    assert "hisp: school" in one(con, f"model_summary({call})")


def test_coefficients_of_two_classes_are_logistics(con):
    load_data(con, "mtcars")
    rows = "(SELECT *, 2 * qsec AS twice FROM t) t"
    a, b = (
        one(con, f"{name}(am, t, alpha := 0, formula := 'qsec + twice + factor(carb)')", rows)
        for name in ("multinomial", "logistic")
    )
    assert_close(a["coefficients"], b["coefficients"], rel=1e-5)
