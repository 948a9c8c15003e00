import duckdb
import pytest

from tests.r import load_data, r
from tests.support import assert_close, each, field, one, table_of

SAT = "Sat::ENUM('Low', 'Medium', 'High')"
HOUSING = "factor(Sat, c('Low', 'Medium', 'High')) ~ Infl + Type * Cont, data = d, weights = Freq"
# polr stops early, and differentiates numerically.
MODELS = {
    "weights": ("housing", f"ordinal({SAT}, t, formula := 'Infl + Type * Cont', weight := Freq)", HOUSING),
    "gaps": (
        "personality",
        "ordinal(A1, t, formula := 'gender + education + log(age)')",
        "factor(A1) ~ gender + education + log(age), data = d",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_as_polr(con, name):
    data, call, in_r = MODELS[name]
    load_data(con, data)
    model = one(con, call)
    fit = f"m <- polr({in_r}, Hess = TRUE, control = list(reltol = 1e-16)); "
    found = table_of(model["coefficients"] + model["thresholds"], "estimate std_error")
    assert_close(found, r(data, fit + "coef(summary(m))[, 1:2]", 2), rel=2e-5, abs=1e-6)
    assert_close([model["log_likelihood"], model["aic"]], r(data, fit + "c(logLik(m), AIC(m))"), rel=1e-10)
    chances = each(con, f"map_values(predict_proba((SELECT {call} FROM t), t))")[5:8]
    expected = r(data, fit + "predict(m, d[6:8, ], 'probs')", len(model["classes"]))
    assert_close([row or [None] * expected.shape[1] for row in chances], expected, rel=1e-5)


def test_labels_and_the_likeliest_class(con):
    load_data(con, "housing")
    call = MODELS["weights"][1]
    assert field(one(con, call)["thresholds"], "term") == ["Low|Medium", "Medium|High"]
    expected = r("housing", f"as.numeric(predict(polr({HOUSING})))").astype(int)
    assert each(con, f"predict((SELECT {call} FROM t), t)") == [
        ["Low", "Medium", "High"][each - 1] for each in expected
    ]


def test_two_classes_are_logistic_with_collinear_and_separated_terms(con):
    load_data(con, "mtcars")
    rows = "(SELECT *, 2 * qsec AS twice FROM t) t"
    a, b = (
        one(con, f"{name}(am, t, formula := 'qsec + twice + factor(carb)')", rows) for name in ("ordinal", "logistic")
    )
    assert_close(a["coefficients"], b["coefficients"][1:], rel=1e-6)
    assert a["separated"] == b["separated"]
    assert_close(a["thresholds"][0]["estimate"], -b["coefficients"][0]["estimate"], rel=1e-6)


def test_groups_with_different_classes(con):
    load_data(con, "personality")
    call = "ordinal(least(A2, education + 1), struct_pack(age))"
    for education, model in con.execute(
        f"SELECT education, {call} FROM t WHERE education > 0 GROUP BY education"
    ).fetchall():
        assert len(model["classes"]) == education + 1
        assert_close(model, one(con, call, f"t WHERE education = {education}"), rel=1e-7, abs=1e-12)


@pytest.mark.parametrize(("y", "message"), [("'a' || i % 3", "as in y::ENUM"), ("i", "limit is 200")])
def test_refusals(con, y, message):
    with pytest.raises(duckdb.Error, match=message):
        one(con, f"ordinal({y}, {{x: sin(i)}})", "range(300) t(i)")


def test_no_term_is_known_if_one_gives_every_class_away(con):
    model = one(con, "ordinal(i // 20, {x: i, noise: sin(i)})", "range(60) t(i)")
    assert field(model["coefficients"], "estimate") == [None, None]
    assert "separate the outcomes" in model["note"]
    assert not model["converged"]
