"""Options that differ between groups give what the same constants give, which other tests compare with oracles."""

import duckdb
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from tests.support import PREDICTORS, assert_close, each, load_predictors, one


def by_option(con, call, values, source="t"):
    listed = ", ".join(f"({place}, {value})" for place, value in enumerate(values))
    query = f"SELECT {call} FROM {source}, (VALUES {listed}) v(place, option) GROUP BY place ORDER BY place"
    return [value for (value,) in con.execute(query).fetchall()]


def test_tuning_is_a_group_by(con):
    data, x = load_predictors(con)
    alphas = [0.1, 30, 2.5, 0.1]
    found = by_option(con, f"ridge(y, {PREDICTORS}, alpha := option).coefficients[2].estimate", alphas)
    assert_close(found, [Ridge(alpha, solver="svd").fit(x, data["y"]).coef_[0] for alpha in alphas], rel=1e-7)


def test_one_class_against_the_rest(con):
    data, _ = load_predictors(con)
    found = by_option(con, "auc(kind, b, positive := option)", ["'x'", "'y'", "'z'"])
    assert_close(found, [roc_auc_score(data["kind"] == label, data["b"]) for label in "xyz"])


@pytest.mark.parametrize(
    ("call", "values"),
    [
        ("kmeans(struct_pack(b, y), {})", ["2", "5", "3"]),
        (f"ols(y, {PREDICTORS}, se := {{}})", ["'classic'", "'HC3'", "'hc0'"]),
        (f"ols(y, {PREDICTORS}, intercept := {{}})", ["true", "false"]),
        ("corr_test(b, y, {})", ["'pearson'", "'kendall'", "'spearman'"]),
        ("quantiles(b, {})", ["[0.5]", "[0.1, 0.9]", "[0.9, 0.1]"]),
        ("trimmed_mean(b, 0.1, {})", ["NULL", "0.7"]),
        ("ttest(y, yes::VARCHAR, baseline := {})", ["'true'", "'false'"]),
        ("ttest(y, yes::INT::DECIMAL(5, 2), baseline := {})", ["1", "0", "NULL"]),
        ("f1_score(kind, if(b > 0, 'x', 'z'), positive := {})", ["'x'", "'z'"]),
        ("chi2_gof(yes, {})", ["MAP {true: 0.5, false: 0.5}", "MAP {true: 0.2, false: 0.8}"]),
        ("bootstrap_ci(b, seed := {})", ["1", "2"]),
    ],
)
def test_each_kind_of_option(con, call, values):
    load_predictors(con)
    expected = [one(con, call.format(value)) for value in values]
    assert_close(by_option(con, call.format("option"), values), expected, rel=1e-9)


def test_many_groups_keep_their_order(con):
    query = "SELECT i % 5000 AS g, zscore_fit(i // 5000, g % 3).sd FROM range(50_000) t(i) GROUP BY g ORDER BY g"
    assert_close([sd for _, sd in con.execute(query).fetchall()], [np.std(range(10), ddof=g % 3) for g in range(5000)])


def test_a_transform_takes_an_option_for_each_partition(con):
    found = each(con, "discretize(x, bins) OVER (PARTITION BY bins)", x=[1, 2, 3, 4] * 2, bins=[2] * 4 + [4] * 4)
    assert found == [0, 0, 1, 1, 0, 1, 2, 3]


def test_an_option_may_be_a_subquery_and_a_group_without_rows_has_none(con):
    assert one(con, "iqr_fence(x, k := (SELECT 2)).upper", x=[1, 2, 3]) == 4.5
    assert one(con, "iqr_fence(x, k := (SELECT 2)) FILTER (x > 9)") is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("iqr_fence(x, k := x)", "k is 1 in one row and 2 in another, but must be the same in a group"),
        ("iqr_fence(x, k := if(x = 1, NULL, 1))", "k is NULL in one row and 1 in another"),
        ("iqr_fence(nullif(x, 2), k := x)", "k is 1 in one row and 2 in another"),
        ("quantiles(x, [x / 4])", r"probabilities is \[0.25\] in one row and \[0.5\] in another"),
        ("iqr_fence(x, k := -sign(x))", "k is -1, but must be a finite number, 0 or more"),
        ("iqr_fence(x, k := nullif(sign(x), 1))", "k is NULL, but must be"),
        ("trimmed_mean(x, sign(x) * 0.6)", "lower must be below upper"),
        ("auc(x::VARCHAR, x, positive := sign(x))", "positive is TINYINT, but must be VARCHAR"),
        ("auc('a' || x, x, positive := 'A' || sign(x))", "positive is 'A1', but the data spells it 'a1'"),
        ("auc(x, x, positive := nullif(sign(x), 1))", "positive is NULL in a group"),
        ("ttest(x, x, baseline := sign(x) * 1.5)", "baseline is 1.5, but must be a label of grp"),
        ("impute_fit(x, if(x > 0, 'mean', 'mode'))", "method differs between rows, but must be a constant"),
        ("ttest_power(0.5, 9, alternative := x::VARCHAR)", "alternative differs between rows, but must be a constant"),
    ],
)
def test_a_wrong_option_is_a_clear_error(con, call, message):
    con.execute("SET threads = 1")
    with pytest.raises(duckdb.Error, match=message):
        one(con, call, x=[1, 2])
