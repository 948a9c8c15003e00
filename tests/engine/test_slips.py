"""A message names the likely slip, and what it advises works."""

import re

import duckdb
import pytest

from tests.support import one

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
