import numpy as np
import pytest

from tests.r import load_data, r
from tests.support import assert_close, each, field, load, one, table_of

TIGHT = "control = coxph.control(1e-13, 1e-14, 100)"


@pytest.mark.parametrize(
    ("data", "time", "event", "formula"),
    [
        ("lung", "time", "status == 2", "age + sex * wt_loss + factor(ph_ecog)"),
        ("lung", "ceiling(time / 100)", "status == 2", "age * factor(sex) + ph_karno"),
        ("veteran", "time", "status == 1", "celltype + karno + factor(prior) + prior + log1p(diagtime)"),
    ],
    ids=["gaps and a rare level", "heavy ties", "a collinear term"],
)
def test_agrees_with_r(con, data, time, event, formula):
    load_data(con, data)
    call, model = f"cox({time}, {event}, t, '{formula}')", f"m <- coxph(Surv({time}, {event}) ~ {formula}, d)"
    found = one(con, call)
    expected = r(data, f"{model}; coef(summary(m))[, c(1, 3:5)]", 4)
    expected[np.isnan(expected[:, 0])] = np.nan  # R gives a collinear term an error of 0
    assert_close(table_of(found["coefficients"]), expected, rel=1e-6)
    measures = [found[name] for name in ("null_log_likelihood", "log_likelihood", "concordance", "n", "n_events")]
    eta = "colSums(t(model.matrix(m)) * coef(m), na.rm = TRUE)"  # in R's own, rounding parts rows that are alike
    concordance = f"concordance(m$y ~ {eta}, reverse = TRUE)$concordance"
    assert_close(measures, r(data, f"{model}; c(m$loglik, {concordance}, m$n, m$nevent)"), rel=1e-9)
    risks = r(data, f"{model}; head(predict(m, d, type = 'risk'))")
    assert_close(each(con, f"predict((SELECT {call} FROM t), t)")[:6], risks, rel=1e-6)


@pytest.mark.parametrize("name", ["a rare one", "the rare one"])
@pytest.mark.parametrize("rows", ["status == 0 & time > 100", "time == 1"], ids=["no events", "the first events"])
def test_a_separated_level_leaves_the_other_terms_alone(con, name, rows):
    load_data(con, "veteran")
    con.execute(f"UPDATE t SET celltype = '{name}' WHERE {rows.replace('&', 'AND')}")
    found = one(con, "cox(time, status, t, 'karno + celltype')")
    changed = f"transform(d, celltype = ifelse({rows}, 'z', paste(celltype)))"
    model = f"coxph(Surv(time, status) ~ karno + celltype, {changed}, {TIGHT})"
    expected = r("veteran", f"coef(summary({model}))[1:4, c(1, 3)]", 2)
    terms = field(found["coefficients"], "term")
    assert found["separated"] == (terms[1:] if name == "a rare one" else [f"celltype={name}"])
    kept = 1 if name == "a rare one" else 4
    assert_close(table_of(found["coefficients"][:kept], "estimate std_error"), expected[:kept], rel=1e-6)


def test_one_wild_value_on_the_side_that_the_model_expects_changes_nothing(con):
    load_data(con, "veteran")
    con.execute("INSERT INTO t (time, status, karno) VALUES (2000, 0, 2e9)")
    found = one(con, "cox(time, status, struct_pack(karno))")
    assert_close(
        table_of(found["coefficients"], "estimate std_error"),
        r("veteran", "coef(summary(coxph(Surv(time, status) ~ karno, d)))[, c(1, 3)]", 2),
        rel=1e-6,
    )


def test_no_events_or_a_perfect_predictor_give_null(con):
    load(con, time=range(1, 60), x=np.arange(59) ** 2)
    for event, separated in (("false", []), ("true", ["x"])):
        found = one(con, f"cox(time, {event}, struct_pack(x))")
        assert (found["converged"], found["separated"], found["coefficients"][0]["estimate"]) == (
            False,
            separated,
            None,
        )


def test_a_reference_level_without_events_leaves_the_slope_of_the_other_level(con):
    rows = "(16, -0.2, 'a', 0), (50, 0.3, 'a', 0), (3, -1.4, 'a', 0), (14, -0.5, 'a', 0), (12, 0.7, 'b', 0)"
    rows += ", (51, 0.6, 'b', 1), (26, 1.3, 'b', 1), (24, 0.9, 'b', 1)"
    con.execute(f"CREATE TABLE t AS FROM (VALUES {rows}) v(time, x, g, event)")
    only_b = "coxph(Surv(c(12, 51, 26, 24), c(0, 1, 1, 1)) ~ c(0.7, 0.6, 1.3, 0.9))"
    slope, error = r("veteran", f"coef(summary({only_b}))[c(1, 3)]")
    call = "cox(time, event, t, 'x * g')"
    assert_close(one(con, call)["coefficients"][0], {"estimate": slope, "std_error": error}, rel=1e-6)
    ratio = one(con, f"predict({call}, {{x: 1, g: 'b'}}) / predict({call}, {{x: 0, g: 'b'}})")
    assert_close(ratio, np.exp(slope), rel=1e-6)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("reference", "separated"), [("a", ["x", "g=b", "x:g=b"]), ("b", ["g=a", "x:g=a"])], ids=["reference", "other"]
)
def test_a_level_without_events_has_no_slope(con, seed, reference, separated):
    random, g = np.random.default_rng(seed), np.repeat(["a", "b"], [6, 20])
    load(con, time=random.integers(20, 60, 26), x=random.normal(size=26), g=g, event=g == "b")
    assert one(con, f"cox(time, event, t, $$x * factor(g, '{reference}')$$)")["separated"] == separated


@pytest.mark.parametrize("wild", [10.0**power for power in range(9, 17)])
def test_a_wild_row_that_is_never_at_risk_changes_no_estimate(con, wild):
    load_data(con, "lung")
    rows = f"(SELECT time, status, age FROM t UNION ALL SELECT 1, 1, {wild})"
    [age] = one(con, "cox(time, status = 2, struct_pack(age)).coefficients", rows)
    assert_close([age["estimate"]], r("lung", "coef(coxph(Surv(time, status) ~ age, d))"), rel=1e-7)
