import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special

from tests.learning import ALL, chances, scored, store, tables
from tests.support import assert_close, each, field, one

TOTAL = "list_sum(map_values(contributions({0}, {1}LABEL).terms)) + contributions({0}, {1}LABEL).base"


def totals(con, label=None):
    return np.array(scored(con, TOTAL.replace("LABEL", f", {label}" if label else "")), float)


@pytest.mark.parametrize(
    ("fit", "scale"),
    [
        (f"ols(y, {ALL})", np.asarray),
        (f"ols(y, {ALL}, intercept := false)", np.asarray),
        (f"lasso(y, {ALL}, 0.01)", np.asarray),
        (f"logistic(yes, {ALL})", special.logit),
        (f"glm(w, {ALL}, 'poisson')", np.log),
        (f"cox(w + b / 9, yes, {ALL})", np.log),
        (f"sgd(y, {ALL})", np.asarray),
        (f"random_forest(y, {ALL}, 5)", np.asarray),
        (f"gradient_boosting(y, {ALL}, 5)", np.asarray),
    ],
)
def test_contributions_add_up_to_the_prediction(con, fit, scale):
    tables(con)
    store(con, fit)
    np.testing.assert_allclose(totals(con), scale(np.array(scored(con, "predict({}, {})"), float)), atol=1e-8)
    assert list(scored(con, "contributions({}, {}).terms")[1]) == ["a", "b", "c", "town"]


@pytest.mark.parametrize(
    "fit", ["gradient_boosting({}, 5)", "adaboost({}, 5)", "multinomial({})", "random_forest({}, 5)"]
)
def test_contributions_of_each_class(con, fit):
    tables(con, gaps=False)
    is_forest = "forest" in fit
    store(con, fit.format(f"yes, {ALL}"))
    expected = chances(con) if is_forest else special.logit(chances(con))
    np.testing.assert_allclose(np.column_stack([totals(con, "false"), totals(con)]), expected, atol=1e-8)

    store(con, fit.format(f"kind, {ALL}"))
    scores = np.column_stack([totals(con, label) for label in ("'low'", "'mid'", "'top'")])
    np.testing.assert_allclose(scores if is_forest else special.softmax(scores, axis=1), chances(con), atol=1e-9)
    np.testing.assert_allclose(totals(con), scores.max(axis=1), atol=1e-9)


def test_a_regressions_terms_are_those_of_its_formula_from_the_average_row(con):
    data, _ = tables(con, gaps=False)
    store(con, "ols(y, t, formula := 'a * town + ln(c)')")
    fit = smf.ols("y ~ a * town + np.log(c)", data).fit()
    parts = (fit.model.exog - fit.model.exog.mean(axis=0)) * fit.params.to_numpy()
    names = np.array([re.sub(r"\[.*\]", "", name).replace("np.log", "ln") for name in fit.params.index])
    found = each(con, "contributions((FROM m), t)")
    for term in ("a", "town", "ln(c)", "a:town"):
        assert_close([row["terms"][term] for row in found], parts[:, names == term].sum(axis=1), abs=1e-10)
    assert_close(found[0]["base"], data["y"].mean())


@pytest.mark.parametrize("fit", ["logistic(yes", "glm(yes::INT", "cox(i, yes"])
def test_a_separated_level_does_not_move_the_average_row(con, fit):
    rows = "SELECT i, sin(i) AS x, ['a', 'b', 'c'][i % 3 + 1] AS kind, kind < 'c' AND i * i % 7 < 3 AS yes"
    con.execute(f"CREATE TABLE t AS {rows} FROM range(300) r(i)")
    terms = pd.DataFrame(each(con, f"contributions((SELECT {fit}, struct_pack(x, kind)) FROM t), t).terms"))
    assert_close(terms[terms.index % 3 < 2].mean().tolist(), [0.0, 0.0], abs=1e-9)


@pytest.mark.parametrize("offset", [2000, 1e5, 2**32])
def test_the_origin_of_a_number_moves_no_share_or_makes_all_null(con, offset):
    rows = "(SELECT sin(i) + {} AS x, i % 2 = 0 AS f, sin(i) * (1 + f::INT) + cos(i * i) AS y FROM range(200) r(i)) t"
    near, far = (
        one(con, "feature_importance(ols(y, t, formula := 'x * f'))", rows.format(each)) for each in (0, offset)
    )
    if offset < 1e7:
        assert_close(far, near, rel=1e-4)
    else:
        assert [each["estimate"] for each in far] == [None] * 3


def test_a_regression_of_format_2_is_still_measured_from_zero(con):
    con.read_parquet(str(Path(__file__).with_name("stored_models_2.parquet"))).create("t")
    assert_close(*one(con, "(contributions(ols, new).base, ols.coefficients[1].estimate)"))
    with pytest.raises(duckdb.InvalidInputException, match=r"of an earlier release\. Fit it again"):
        one(con, "feature_importance(ols)")


@pytest.mark.parametrize("fit", ["ols(y", "ridge(y", "logistic(yes", "glm(w", "cox(w + b / 9, yes"])
def test_a_regressions_importance_is_the_spread_of_each_contribution(con, fit):
    tables(con, gaps=False)
    store(con, f"{fit}, t, formula := 'a + town + poly(b, 2)')")
    terms = pd.DataFrame(each(con, "contributions((FROM m), t).terms"))
    expected = (terms.std() / terms.std().sum()).sort_values(ascending=False)
    found = one(con, "feature_importance(model)", "m")
    assert_close(found, [{"term": term, "estimate": share} for term, share in expected.items()], rel=1e-8)


def test_an_interactions_importance_depends_on_no_origin_and_no_reference(con):
    """It is what the interaction adds to the fitted values beyond its main effects."""
    data, _ = tables(con, gaps=False)
    full, main = (smf.ols(f"y ~ {formula}", data).fit().fittedvalues for formula in ("a * town", "a + town"))
    for rows, town in (("t", "town"), ("(SELECT * REPLACE (a + 2000 AS a) FROM t) t", "factor(town, 'Cork')")):
        model = f"ols(y, t, formula := $$a * {town}$$)"
        assert_close(one(con, f"{model}.contribution_sds[3]", rows), np.std(full - main), rel=1e-6)
        shares = field(one(con, f"feature_importance({model})", rows), "estimate")
        assert_close(shares, field(one(con, "feature_importance(ols(y, t, formula := 'a * town'))"), "estimate"), 1e-6)


def test_a_separated_term_comes_first_without_a_share(con):
    tables(con, gaps=False)
    found = one(con, "feature_importance(logistic(yes AND town <> 'Cork', struct_pack(a, town)))")
    assert found == [{"term": "town", "estimate": None}, {"term": "a", "estimate": 1}]


def test_joined_models_with_other_predictors_and_none(con):
    tables(con, gaps=False)
    con.execute(
        f"""CREATE TABLE m AS SELECT 0 AS k, sgd(y, {{b: b}}) AS model FROM t
        UNION ALL SELECT 1, decision_tree(y, {ALL}) FROM t UNION ALL SELECT 2, sgd(y, {{b: b}}, 99) FROM t"""
    )
    found = con.sql("SELECT map_keys(contributions(model, t).terms) FROM t JOIN m ON t.rowid = k ORDER BY k").fetchall()
    assert found == [(["b"],), (["a", "b", "c", "town"],), (None,)]
    assert con.sql("SELECT len(feature_importance(model)) FROM m ORDER BY k").fetchall() == [(1,), (4,), (None,)]


@pytest.mark.parametrize("fit", ["random_forest", "gradient_boosting", "adaboost", "sgd"])
def test_importance_counts_text_once_and_adds_up_to_1(con, fit):
    tables(con, gaps=False)
    found = one(con, f"feature_importance({fit}(y, struct_pack(noise := sin(rowid), a, town)))")
    assert sorted(field(found, "term")[:2]) == ["a", "town"]
    assert field(found, "estimate") == sorted(field(found, "estimate"), reverse=True)
    assert_close(sum(field(found, "estimate")), 1.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("contributions(knn(y, {b: b}), {b: 1})", "model is from knn, but must be a regression"),
        ("contributions(sgd(y, {b: b}), {b: 1}, 'top')", "the model is no classifier"),
        ("contributions(sgd(kind, {b: b}), {b: 1}, 'Top')", r"one of the model's classes, \['low', 'mid', 'top'\]"),
        ("feature_importance(svm(y, {b: b}))", "partial_dependence"),
    ],
)
def test_wrong_calls(con, call, message):
    tables(con)
    with pytest.raises(duckdb.InvalidInputException, match=message):
        one(con, call)
