"""Learners with a formula, against the same terms written in SQL as plain columns."""

import hashlib
import json
from contextlib import suppress

import duckdb
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from tests.blobs import mutations
from tests.learning import TOWNS, chances, predicted, scored, store, tables
from tests.support import assert_close, each, one

FORMULA = "formula := 'a + ln(c) + factor(b) + town + a:town'"
BY_TOWN = ", ".join(f"\"a:{town}\": a * (town = '{town}')::INT" for town in TOWNS[1:])
PLAIN = f"{{a: a, ln_c: ln(c), b: '#' || (b + 3), town: town, {BY_TOWN}}}"
FITS = [
    "decision_tree(y, {})",
    "random_forest(kind, {}, n_estimators := 5)",
    "adaboost(yes, {}, n_estimators := 5)",
    "gradient_boosting(y, {}, n_estimators := 10)",
    "knn(y, {}, k := 3, weight := w - 1)",
    "svm(kind, {}, c := 1)",
    "mlp(y, {}, epochs := 2)",
    "sgd(yes, {}, epochs := 3)",
    "multinomial(kind, {}, alpha := 1)",
]


def of_plain_columns(con, fit, verb):
    store(con, fit.format(PLAIN))
    return each(con, f"{verb}((SELECT model FROM m), {PLAIN})", "new")


def by_term(values):
    """From a value for each plain column."""
    in_towns = sum(value for name, value in values.items() if name.startswith("a:"))
    return {
        "a": values["a"], "ln(c)": values["ln_c"], "factor(b)": values["b"], "town": values["town"], "a:town": in_towns
    }  # fmt: skip


def importance(con):
    return {row["term"]: row["estimate"] for row in one(con, "feature_importance(model)", "m")}


@pytest.mark.parametrize("fit", FITS)
def test_a_formula_gives_the_model_of_its_terms(con, fit):
    tables(con)
    con.execute("ALTER TABLE t ADD COLUMN spare INT[]")
    verb = "predict" if "(y," in fit else "predict_proba"
    expected = of_plain_columns(con, fit, verb)
    assert len(set(map(str, expected))) > 3
    assert_close(predicted(con, fit.format(f"t, {FORMULA}"), verb), expected)
    assert "Formula: a + ln(c) + factor(b) + town + a:town\n" in one(con, "model_summary(model)", "m")


def test_multinomial_agrees_with_scikit_learn(con):
    data, new = tables(con, gaps=False)
    x, new_x = (np.column_stack([each.a, each.a**2, np.log(each.c), each.a * each.b]) for each in (data, new))
    expected = LogisticRegression(C=0.5, tol=1e-12, max_iter=10_000).fit(x, data.kind).predict_proba(new_x)
    store(con, "multinomial(kind, t, 2, formula := 'poly(a, 2) + ln(c) + a:b')")
    np.testing.assert_allclose(chances(con), expected, atol=1e-5)


@pytest.mark.parametrize("fit", [FITS[1], FITS[3], FITS[8]])
def test_a_term_contributes_what_all_its_columns_do(con, fit):
    tables(con)
    plain = of_plain_columns(con, fit, "contributions")
    expected = [each | {"terms": each["terms"] and by_term(each["terms"])} if each else None for each in plain]
    assert_close(predicted(con, fit.format(f"t, {FORMULA}"), "contributions"), expected, abs=1e-12)


def test_in_trees_a_term_is_as_important_as_all_its_columns(con):
    tables(con)
    store(con, FITS[3].format(PLAIN))
    expected = by_term(importance(con))
    store(con, FITS[3].format(f"t, {FORMULA}"))
    assert importance(con) == pytest.approx(expected)


def test_a_linear_learner_weighs_terms_as_a_regression_does(con):
    tables(con, rows=2000)
    formula = "formula := 'poly(a, 2) + b * town + ln(c)'"
    store(con, f"logistic(y + 3 * sin(1000 * c) > 5, t, {formula})")
    expected = importance(con)
    store(con, f"multinomial(y + 3 * sin(1000 * c) > 5, t, 0, {formula})")
    assert importance(con) == pytest.approx(expected, abs=1e-5)


def test_a_lone_factor_may_have_more_levels_than_a_model_has_terms(con):
    con.execute("CREATE TABLE t AS SELECT i % 1500 AS zip, i % 7 + 1 AS x, zip % 2 * 10 AS y FROM range(6000) r(i)")
    store(con, "decision_tree(y, t, 3, formula := 'ln(x) + factor(zip)')")
    assert one(con, "max(abs(y - predict(model, t)))", "t, m") < 1e-9
    with pytest.raises(duckdb.InvalidInputException, match="1,500 terms, but the limit is 1,000"):
        store(con, "decision_tree(y, t, 3, formula := 'x:factor(zip)')")


def test_each_group_has_its_own_levels_even_if_it_has_none(con):
    tables(con)
    con.execute("UPDATE t SET town = CASE w WHEN 1 THEN NULL WHEN 2 THEN least(town, 'Cork') ELSE town END")
    fit = "decision_tree(y, t, 4, formula := 'b + c:town + town')"
    grouped = con.execute(f"SELECT {fit} FROM t GROUP BY w ORDER BY w").fetchall()
    assert [model for (model,) in grouped] == [one(con, f"{fit} FILTER (w = {w})") for w in (1, 2, 3)]
    alone = predicted(con, "decision_tree(y, {b: b}, 4) FILTER (w = 1)")
    assert_close(predicted(con, f"{fit} FILTER (w = 1)"), alone)


def test_levels_that_differ_only_in_letter_case_have_their_own_columns(con):
    con.execute(
        "CREATE TABLE t AS SELECT i % 5 AS x, ['a', 'A'][i % 2 + 1] AS g, 9 * x * (i % 2) AS y FROM range(40) r(i)"
    )
    store(con, "decision_tree(y, t, 9, formula := 'x:g')")
    assert one(con, "max(abs(y - predict(model, t)))", "t, m") < 1e-9


def test_dates_booleans_and_arrays_are_terms(con):
    columns = "DATE '2024-01-01' + (i % 4)::INT AS day, i % 3 = 0 AS flag, [i % 5, i % 2]::FLOAT[2] AS emb"
    con.execute(f"CREATE TABLE t AS SELECT {columns}, i % 4 + i % 5 * flag::INT AS y FROM range(120) r(i)")
    for formula in ("day + emb:flag", "factor(day) + factor(flag) + emb", "day + emb + factor(emb):flag"):
        store(con, f"decision_tree(y, t, 20, formula := '{formula}')")
        assert one(con, "max(abs(y - predict(model, t)))", "t, m") < 1e-9
        with pytest.raises(duckdb.InvalidInputException, match="day is DOUBLE, but was fitted as"):
            one(con, "predict(model, struct_update(t, day := epoch(day)))", "t, m")


def test_a_state_with_a_formula_finishes_as_the_model(con):
    tables(con)
    arguments = "(y, t, 3, formula := 'ln(c) + town + a:yes')"
    states = f"(SELECT decision_tree_state{arguments} AS s FROM t GROUP BY w)"
    assert one(con, "finish(merge_states(s))", states) == one(con, f"decision_tree{arguments}")


@pytest.mark.parametrize("formula", ["1", "0 + a", "a - 1"])
def test_a_formula_needs_a_term_and_the_intercept(con, formula):
    tables(con, rows=20)
    with pytest.raises(duckdb.BinderException, match="knn: formula must have a term, and no 0 or - 1"):
        one(con, f"knn(y, t, formula := '{formula}')")


def test_a_model_that_lost_its_formula_field_predicts_the_same(con):
    tables(con)
    expected = predicted(con, FITS[3].format(f"t, {FORMULA}"))
    others = "SELECT * EXCLUDE (formula) FROM (SELECT unnest(model) FROM m)"
    con.execute(f"CREATE OR REPLACE TABLE m AS SELECT others AS model FROM ({others}) others")
    assert scored(con, "predict({}, {})") == expected


def store_blob(con, blob):
    edited = "struct_update(model, arrays := [$1::BLOB], digest := $2)"
    con.execute(
        f"CREATE OR REPLACE TABLE m AS SELECT {edited} AS model FROM m", [blob, hashlib.sha256(blob).hexdigest()]
    )


@pytest.mark.parametrize(
    "formula", ["a + ln(c) + factor(b) + town", "a + ln(c) + factor(b) + a:town + ln(c):town", "a +"]
)
def test_a_formula_in_the_blob_must_make_the_predictors(con, formula):
    tables(con, rows=60)
    store(con, f"decision_tree(y, t, 3, {FORMULA})")
    [blob] = one(con, "model.arrays", "m")
    end = 8 + int.from_bytes(blob[:8], "little")
    header = json.dumps(json.loads(blob[8:end]) | {"formula": formula}).encode()
    store_blob(con, len(header).to_bytes(8, "little") + header + blob[end:])
    with pytest.raises(duckdb.InvalidInputException, match="not the terms of its formula"):
        scored(con, "predict({}, {})")


def test_a_forged_blob_is_scored_or_refused(con):
    tables(con, rows=60)
    store(con, f"decision_tree(y, t, 3, {FORMULA})")
    [blob] = one(con, "model.arrays", "m")
    for forged in mutations(blob, np.random.default_rng(0), 150):
        store_blob(con, bytes(forged))
        with suppress(duckdb.InvalidInputException):
            one(con, "(contributions(model, new), model_summary(model))", "new, m LIMIT 1")
