"""A message names the likely slip, and what it advises works."""

import re

import duckdb
import pytest

from tests.support import assert_close, one

ROWS = """(
    SELECT i * i % 17 AS tenure, ['no', 'yes'][i % 2 + 1] AS churn, i % 5 AS hour, '$' || i AS "total charges",
        DATE '2024-01-01' + i::INT AS day
    FROM range(40) r(i)
) t"""


def message(con, call):
    with pytest.raises(duckdb.Error) as error:
        one(con, call, ROWS)
    return str(error.value).splitlines()[0]


@pytest.mark.parametrize(
    ("call", "said", "unsaid"),
    [
        ("ttest(churn, tenure)", "swapped? The order is ttest(x, grp).", "CAST"),
        ("ttest(churn = 'yes', tenure)", "swapped", "CAST"),
        ("ols(struct_pack(hour), tenure)", "swapped? The order is ols(y, predictors).", "::DOUBLE"),
        ("auto_forecast(day, tenure, 3)", "swapped? The order is auto_forecast(y, time, horizon).", "epoch"),
        ("ols(tenure, hour, day)", "struct_pack", "intercept"),
        ("ols(tenure, hour, hour, hour, hour, hour, hour)", "struct_pack", "formula"),
        ("ab_test(tenure, churn, 'no')", "baseline := 'no'", "to_number"),
        ("recommender(tenure, hour, 'item')", "method := 'item'", "to_number"),
        ("ab_test_arms(tenure, churn, hour)", "pass it by name", "swapped"),
        ("ttest('tenure', churn)", "leave out the single quotes", "swapped"),
        ("ols(tenure, struct_pack(hour), missing := 'mean')", "'impute'", "by name"),
        ("corr_test(tenure, hour, 'spearmn')", "'spearman'", "by name"),
        ('mean_ci("total charges")', "to_number()", "swapped"),
    ],
)
def test_the_slip_is_named(con, call, said, unsaid):
    found = message(con, call)
    assert said in found
    assert unsaid not in found


@pytest.mark.parametrize("function", ["corr_matrix", "cov_matrix", "pca"])
def test_a_whole_row_is_told_how_to_leave_out_what_is_not_a_number(con, function):
    found = message(con, f"{function}(t)")
    assert "churn is VARCHAR, total charges is VARCHAR, day is DATE." in found
    advice = re.search(r"struct_pack\(.*\)\)\)", found)[0]
    assert one(con, f"{function}({advice})", ROWS) == one(con, f"{function}(struct_pack(tenure, hour))", ROWS)


@pytest.mark.parametrize("both", ["(hour, churn)", "[hour, tenure]", "array_value(hour, tenure)"])
@pytest.mark.parametrize("fit", ["ols(tenure", "logistic(tenure > 8", "glm(tenure"])
def test_two_ways_of_clustering_are_not_told_to_join_their_labels(con, fit, both):
    found = message(con, f"{fit}, struct_pack(day), cluster := {both})")
    assert "several as in struct_pack(a, b)" in found
    assert "Cast" not in found


@pytest.mark.parametrize(
    ("wrong", "advice", "right", "expected"),
    [
        (
            "mean_ci((10 * hour)::VARCHAR::ENUM('40', '0', '10', '20', '30'))",
            "to_number()",
            "mean_ci(to_number({})).estimate",
            20,
        ),
        ("mean_ci(to_minutes(hour))", "seconds with epoch()", "mean_ci(epoch({})).estimate", 120),
        ("mean_ci(hour::VARIANT)", "::DOUBLE", "mean_ci({}::DOUBLE).estimate", 2),
        ("gini_impurity(churn::BLOB)", "::VARCHAR", "gini_impurity({}::VARCHAR)", 0.5),
        ("gini_impurity((churn, hour))", "::VARCHAR", "gini_impurity({}::VARCHAR)", 0.9),
    ],
)
def test_a_conversion_that_is_advised_gives_the_right_result(con, wrong, advice, right, expected):
    assert advice in message(con, wrong)
    assert_close(one(con, right.format(wrong.partition("(")[2][:-1]), ROWS), float(expected))


def test_fractions_of_a_year_are_not_told_to_be_rounded(con):
    quarters = "1960 + (day - DATE '2024-01-01') / 4"
    assert "(4 * time)::BIGINT" in message(con, f"seasonal_naive(hour, {quarters}, 5)")
    found = one(con, f"forecast(seasonal_naive(hour, (4 * ({quarters}))::BIGINT, 5), 2)[2]", ROWS)
    assert_close(found, {"time": 4 * 1970 + 1, "estimate": 1.0})


def test_the_advice_for_negative_demand_keeps_gaps(con):
    demand = "nullif(hour - 1, 2)"
    advice = re.search(r"or (.*)\.$", one(con, f"croston({demand}, day).note", ROWS))[1]
    assert one(con, f"croston({advice.replace('y', demand)}, day).n", ROWS) == 32
