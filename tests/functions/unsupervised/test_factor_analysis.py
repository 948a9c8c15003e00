import duckdb
import numpy as np
import pytest

from tests.r import data, load_data, r
from tests.support import assert_close, each, load_predictors, one

ANSWERS = "struct_pack(*COLUMNS('^[ACENO][1-5]$'))"


@pytest.mark.parametrize("rotation", ["varimax", "promax", "none"])
@pytest.mark.parametrize(
    ("name", "columns", "in_r", "k"),
    [("personality", ANSWERS, "na.omit(d[1:25])", 5), ("mtcars", "t", "d", 3), ("swiss", "t", "d", 1)],
)
def test_agrees_with_r(con, rotation, name, columns, in_r, k):
    load_data(con, name)
    code = f"f <- factanal({in_r}, {k}, rotation = '{rotation}', control = list(opt = list(factr = 1)))"
    table = r(name, f"{code}; cbind(f$uniquenesses, f$loadings)", k + 1)
    statistic, df, p_value = r(name, f"{code}; c(f$STATISTIC, f$dof, f$PVAL)")
    model = one(con, f"factor_analysis({columns}, {k}, '{rotation}')")
    assert_close(model, {"uniquenesses": table[:, 0], "loadings": table[:, 1:]}, abs=2e-6)
    assert_close(model, {"statistic": statistic, "df": df, "p_value": p_value}, rel=1e-6)
    loadings = np.array(model["loadings"])
    explained = np.diagonal(loadings @ model["factor_correlations"] @ loadings.T)
    assert_close(explained + model["uniquenesses"], np.ones(len(table)), abs=1e-5)


def test_scores_agree_with_r(con):
    load_data(con, "mtcars")
    expected = r("mtcars", "factanal(d, 2, scores = 'regression', control = list(opt = list(factr = 1)))$scores", 2)
    assert_close(each(con, "factor_analysis_apply(t, (SELECT factor_analysis(t, 2) FROM t))"), expected, abs=1e-5)


def test_scores_of_correlated_factors_regress_them_on_the_columns(con):
    """Their covariances with the columns are then the factors' own: the loadings times the factors' correlations."""
    load_data(con, "mtcars")
    fit, x = "factor_analysis(t, 3, 'promax')", data("mtcars").to_numpy()
    model, scores = one(con, fit), each(con, f"factor_analysis_apply(t, (SELECT {fit} FROM t))")
    covariances = (x / x.std(axis=0, ddof=1)).T @ scores / (len(x) - 1)
    assert_close(covariances, np.array(model["loadings"]) @ model["factor_correlations"], abs=1e-9)


def test_a_heywood_case_is_as_in_r_and_is_pointed_out(con):
    load_data(con, "swiss")
    model = one(con, "factor_analysis(t, 2)")
    assert_close(model["uniquenesses"], r("swiss", "factanal(d, 2)$uniquenesses"), abs=1e-4)
    assert "explain all of Education" in one(con, "model_summary(factor_analysis(t, 2))")


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ("a, b, flat := 1", "never varies: flat"),
        ("a, b, y, total := y + b", "One of b, y, total follows"),
        ("a, b, c := if(rowid < 3, c, NULL)", "only 3 have"),
        ("a, b, c := 1 / (rowid > 0)::INT", "infinite, or too far from 1, in c"),
    ],
)
def test_what_cannot_be_fitted_says_why(con, columns, reason):
    load_predictors(con)
    assert reason in one(con, f"factor_analysis(struct_pack({columns}), 1).note")


def test_predict_names_the_function_that_applies_it(con):
    load_predictors(con)
    with pytest.raises(duckdb.InvalidInputException, match="Use factor_analysis_apply"):
        one(con, "predict(factor_analysis(struct_pack(a, b, c), 1), {a: 1})")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("factor_analysis(struct_pack(a, b), 1)", "3 columns or more"),
        ("factor_analysis(struct_pack(a, b, c, y), 2)", "4 columns can determine at most 1"),
    ],
)
def test_a_wrong_call_fails_at_once(con, call, message):
    load_predictors(con)
    with pytest.raises(duckdb.BinderException, match=message):
        one(con, call)
