"""The predictors of `arima` as terms, against R's `model.matrix`."""

import duckdb
import pytest

from tests.series import in_r, load_series
from tests.support import assert_close, field, one, table_of

COLUMNS = (
    "['Low', 'mid', 'top'][i % 3 + 1] AS kind, 2 + sin(i) AS price, i % 4 AS quarter, i > 60 AS late, "
    "DATE '2020-01-01' + (i * i % 17)::INT AS day, [sin(i), cos(i)] AS pair"
)
IN_R = (
    "i <- 0:123; z <- data.frame(kind = c('Low', 'mid', 'top')[i %% 3 + 1], price = 2 + sin(i), quarter = i %% 4, "
    "late = i > 60, day = 18262 + (i * i) %% 17)"
)
FUTURE = "(SELECT list(coming ORDER BY i) FROM coming)"


def fit(con, predictors):
    load_series(con, "approval")
    con.execute(f"CREATE TABLE s AS SELECT *, {COLUMNS}, NULL::TEXT AS spare FROM t")
    con.execute(f"CREATE TABLE coming AS SELECT i, {COLUMNS} FROM range(120, 124) r(i)")
    con.execute(f"CREATE TABLE m AS SELECT arima(y, i, 1, 0, 0, [0, 0, 0], predictors := {predictors}) AS model FROM s")


def estimates(con, future=FUTURE, model="model"):
    return field(one(con, f"forecast({model}, 4, future := {future})", "m"), "estimate")


@pytest.mark.parametrize(
    ("predictors", "in_r_terms", "terms"),
    [
        ("struct_pack(kind, late, price)", "kind + late + price", "kind=mid kind=top late price"),
        (
            "s, formula := 'ln(price) * kind + factor(quarter)'",
            "log(price) * kind + factor(quarter)",
            "ln(price) kind=mid kind=top quarter=1 quarter=2 quarter=3 ln(price):kind=mid ln(price):kind=top",
        ),
        ("s, formula := 'price:late'", "price:late", "price:late=false price:late=true"),
    ],
)
def test_terms_and_forecasts_agree_with_r(con, predictors, in_r_terms, terms):
    fit(con, predictors)
    code = (
        f"{IN_R}; z <- model.matrix(~ {in_r_terms}, z)[, -1]; m <- arima(x, c(1, 0, 0), xreg = z[1:120, ], "
        "method = 'ML', optim.control = list(reltol = 1e-14, maxit = 1000))"
    )
    table = one(con, "model.coefficients", "m")
    assert field(table, "term") == ["ar1", "intercept", *terms.split()]
    expected = in_r("approval", f"{code}; cbind(m$coef, sqrt(diag(m$var.coef)))", 2)
    assert_close(table_of(table, "estimate std_error"), expected, rel=2e-3, abs=1e-3)
    assert_close(estimates(con), in_r("approval", f"{code}; predict(m, 4, z[121:124, ])$pred"), rel=1e-4)


def plain_estimates(con, columns):
    model = f"(SELECT arima(y, i, 1, 0, 0, [0, 0, 0], predictors := {columns}) FROM s)"
    return estimates(con, f"(SELECT list({columns} ORDER BY i) FROM coming)", model)


def test_a_date_counts_in_days_and_is_not_taken_as_a_number(con):
    fit(con, "struct_pack(day)")
    expected = plain_estimates(con, "{days: day - DATE '1970-01-01'}")
    assert_close(estimates(con), expected)
    assert_close(estimates(con, "(SELECT list({day: day::TIMESTAMP} ORDER BY i) FROM coming)"), expected)
    with pytest.raises(duckdb.InvalidInputException, match="in future, day is DOUBLE, but was fitted as a date"):
        estimates(con, "(SELECT list({day: epoch(day)}) FROM coming)")


def test_the_coming_values_of_an_array_are_a_list(con):
    fit(con, "{pair: pair::DOUBLE[2]}")
    assert_close(estimates(con), plain_estimates(con, "{a: pair[1], b: pair[2]}"))


def test_a_gap_or_an_unseen_level_gives_null_for_its_step(con):
    fit(con, "s, formula := 'kind + ln(price)'")
    *_, last = estimates(con)
    con.execute("UPDATE coming SET kind = 'new' WHERE i = 120")
    con.execute("UPDATE coming SET kind = NULL WHERE i = 121")
    con.execute("UPDATE coming SET price = 0 WHERE i = 122")
    assert estimates(con) == [None, None, None, last]


def test_a_row_that_lacks_a_label_is_a_gap_and_a_level_needs_a_value(con):
    fit(con, "struct_pack(kind)")
    con.execute("UPDATE s SET kind = CASE WHEN y IS NULL THEN 'Aside' WHEN i % 10 <> 5 THEN kind END")
    model = "(SELECT arima(y, i, 1, 0, 0, [0, 0, 0], predictors := struct_pack(kind)) FROM s)"
    assert_close(estimates(con, model=model), plain_estimates(con, "{mid: kind = 'mid', top: kind = 'top'}"), rel=1e-8)


def test_each_series_has_its_own_levels(con):
    fit(con, "struct_pack(kind)")
    con.execute("UPDATE s SET kind = CASE i // 40 WHEN 0 THEN 'one' WHEN 1 THEN least(kind, 'mid') ELSE kind END")
    model = "arima(y, i, 1, 0, 0, [0, 0, 0], predictors := struct_pack(kind))"
    found = con.execute(f"SELECT {model}.regressors, {model}.note FROM s GROUP BY i // 40 ORDER BY i // 40").fetchall()
    one_level = "The predictor kind has only one level. Leave it out."
    assert found == [(None, one_level), (["kind=mid"], None), (["kind=mid", "kind=top"], None)]


def test_a_whole_row_without_a_formula_does_not_fit_y_to_itself(con):
    rows = "(SELECT i, sin(i * i) AS price, cos(i) AS sales FROM range(60) r(i)) t"
    model = one(con, "arima(sales, i, predictors := t)", rows)
    assert model["coefficients"] is None
    assert model["note"].startswith("The predictor sales equals y")


def test_a_state_with_a_formula_finishes_as_the_model(con):
    fit(con, "s, formula := 'kind + price:late'")
    state = "arima_state(y, i, 1, 0, 0, [0, 0, 0], predictors := s, formula := 'kind + price:late')"
    merged = one(con, "finish(merge_states(state))", f"(SELECT {state} AS state FROM s GROUP BY quarter)")
    assert merged == one(con, "model", "m")


def without(fields, model="model"):
    return f"(SELECT kept FROM (SELECT * EXCLUDE ({fields}) FROM (SELECT unnest({model}) FROM m)) kept)"


@pytest.mark.parametrize("lost", ["formula", "predictors", "predictors, formula, dates"])
def test_a_lost_field_is_named(con, lost):
    fit(con, "s, formula := 'ln(price)'")
    with pytest.raises(duckdb.InvalidInputException, match=f"lacks the field {lost.split(',')[0]}"):
        estimates(con, model=without(lost))


def test_a_table_of_version_2_takes_a_new_model_of_plain_columns(con):
    fit(con, "struct_pack(price, day)")
    assert estimates(con, model=without("predictors, formula, dates, n_missing")) == estimates(con)


def test_a_model_of_version_2_takes_numbers_by_name(con):
    fit(con, "struct_pack(price, late)")
    old = without("predictors, formula, dates, n_missing", "struct_update(model, version := 2)")
    assert estimates(con, model=old) == estimates(con)
    with pytest.raises(duckdb.InvalidInputException, match="price is DATE, but was fitted as a number"):
        estimates(con, "(SELECT list({price: day, late: late}) FROM coming)", old)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("formula := 'i'", "formula needs the columns that it names"),
        ("predictors := t, formula := '1'", "formula must have a term"),
        ("predictors := t, formula := '0 + i'", "formula must have a term"),
    ],
)
def test_a_formula_needs_columns_terms_and_the_intercept(con, arguments, message):
    load_series(con, "approval")
    with pytest.raises(duckdb.BinderException, match=message):
        one(con, f"arima(y, i, {arguments})")


@pytest.mark.parametrize("name", ["time", "day"])
def test_future_rows_with_a_time_are_matched_by_it(con, name):
    columns = f"i, DATE '2024-01-01' + i::INT AS {name}, sin(i * i) AS price, 5 * price + cos(i) / 9 AS y"
    con.execute(f"CREATE TABLE s AS SELECT {columns} FROM range(99) r(i)")
    con.execute(
        f"CREATE TABLE m AS SELECT arima(y, {name}, predictors := {{price: price}}) AS model FROM s WHERE i < 60"
    )
    found = estimates(con, "(SELECT list(s ORDER BY hash(i)) FROM s)")
    assert_close(found, one(con, "list(y ORDER BY i)[61:64]", "s"), abs=0.3)
    with pytest.raises(duckdb.InvalidInputException, match=f"no row whose {name} is '2024-03-01"):
        estimates(con, "(SELECT list(s ORDER BY i) FROM s WHERE i >= 90)")
