"""Models and states of format 3. `rows` has the made-up rows of their fits. Never regenerate the file."""

from pathlib import Path

import duckdb
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

from tests.support import assert_close, each, field, one


@pytest.fixture
def rows(con):
    con.read_parquet(str(Path(__file__).with_name("stored_format_3.parquet"))).create("saved")
    con.execute("CREATE TABLE t AS SELECT unnest(rows, recursive := true) FROM saved")
    con.execute("ALTER TABLE t ALTER pair TYPE DOUBLE[2]")
    return con.sql("SELECT *, day - DATE '1970-01-01' AS days, pair[1] AS first, pair[2] AS second FROM t").df()


def scored(con, call, column):
    return each(con, call.format(f"(SELECT {column} FROM saved)"))


def test_a_regression_on_text_a_date_and_an_array(con, rows):
    expected = smf.ols("y ~ x + label + days + first + second", rows).fit()
    assert_close(scored(con, "predict({}, t)", "linear"), expected.fittedvalues, abs=1e-8)
    added = expected.params["x"] * (rows.x - rows.x.mean())
    assert_close(scored(con, "contributions({}, t).terms['x']", "linear"), added, abs=1e-9)
    assert one(con, "feature_importance(linear)[1].term", "saved") == "x"
    with pytest.raises(duckdb.InvalidInputException, match="day is BIGINT, but was fitted as a date"):
        scored(con, "predict({}, struct_update(t, day := i))", "linear")
    with pytest.raises(duckdb.InvalidInputException, match="day is VARCHAR, but was fitted as a date"):
        scored(con, "predict({}, struct_update(t, day := '2024-01-01'))", "linear")


def test_the_leverages_of_likelihood_models(con, rows):
    counts = smf.glm("visits ~ x + label", rows, family=sm.families.Poisson(), exposure=rows.w).fit()
    found = scored(con, "diagnose({}, t, visits, exposure := w).leverage", "counts")
    assert_close(found, counts.get_hat_matrix_diag(), rel=1e-6)
    robust = smf.glm("I(1 * yes) ~ x", rows, family=sm.families.Binomial(), var_weights=rows.w).fit()
    found = scored(con, "diagnose({}, t, yes, weight := w).leverage", "robust")
    assert_close(found, robust.get_hat_matrix_diag(), rel=1e-6)


def test_classifiers_and_a_learner_with_formulas(con, rows):
    days = rows.days - rows.days.mean()
    x = np.c_[rows.x, days, rows.x * days]
    expected = LinearDiscriminantAnalysis().fit(x, rows.yes).predict(x)
    assert scored(con, "predict({}, t)", "discriminant") == expected.tolist()
    x = np.c_[rows.x, np.sqrt(rows.w)]
    expected = GaussianNB().fit(x, rows.yes).predict_proba(x)[:, 1]
    assert_close(scored(con, "predict_proba({}, t)[true]", "bayes"), expected, rel=1e-6)
    x = np.c_[rows.x, rows.x * rows.w]
    expected = DecisionTreeRegressor(max_depth=3, min_samples_leaf=5).fit(x, rows.y).predict(x)
    assert_close(scored(con, "predict({}, t)", "tree"), expected, rel=1e-6)


def test_a_series_with_white_noise_errors_forecasts_as_least_squares(con, rows):
    found = one(con, "forecast(series, 3, future := rows[:3])", "saved")
    assert_close(field(found, "estimate"), smf.ols("y ~ x + label + days", rows).fit().fittedvalues[:3], rel=1e-6)


def test_components_of_an_array(con, rows):
    expected = PCA().fit(rows[["x", "first", "second"]])
    assert_close(one(con, "components.explained_ratio", "saved"), expected.explained_variance_ratio_)
    assert "60 rows used" in one(con, "model_summary(components)", "saved")


def test_a_group_without_a_fit_still_says_why(con, rows):
    note, summary = one(con, "(unfitted.note, model_summary(unfitted))", "saved")
    assert note.split(".")[0] in summary
    assert scored(con, "predict({}, {{nothing: x}})", "unfitted") == [None] * len(rows)


def test_weighted_states_merge_with_new_ones(con, rows):
    def merged(column, call):
        both = f"(SELECT {column} AS state FROM saved UNION ALL SELECT {call} FROM t)"
        return f"(SELECT finish(merge_states(state)) FROM {both})"

    model = merged("weighted_ridge", "ridge_state(y, {x: x}, 0.5, weight := w)")
    expected = Ridge(0.5).fit(rows[["x"]], rows.y, sample_weight=2 * rows.w).predict(rows[["x"]])
    assert_close(each(con, f"predict({model}, t)"), expected)
    model = merged("weighted_bayes", "naive_bayes_state(yes, {x: x}, weight := w)")
    expected = GaussianNB().fit(rows[["x"]], rows.yes, sample_weight=rows.w).predict_proba(rows[["x"]])[:, 1]
    assert_close(each(con, f"predict_proba({model}, t)[true]"), expected, rel=1e-6)
