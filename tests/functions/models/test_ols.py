import re

import duckdb
import numpy as np
import pytest
import statsmodels.api as sm

from tests.r import load_data, r
from tests.support import (
    PREDICTORS,
    assert_close,
    correct_digits,
    each,
    field,
    load,
    load_predictors,
    nist_sets,
    one,
    predictions,
    table_of,
)


def expected_of(fit, scale):
    low, high = fit.conf_int(0.1).T
    table = {"estimate": fit.params, "std_error": fit.bse, "ci_low": low, "ci_high": high}
    table = {name: values / scale for name, values in table.items()} | {
        "statistic": fit.tvalues,
        "p_value": fit.pvalues,
    }
    return {
        "coefficients": [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)],
        "r2": fit.rsquared,
        "adj_r2": fit.rsquared_adj,
        "residual_sd": fit.scale**0.5,
        "aic": fit.aic,
        "bic": fit.bic,
        "statistic": float(fit.fvalue),
        "p_value": float(fit.f_pvalue),
        "df": fit.df_model,
        "df_resid": fit.df_resid,
    }


@pytest.mark.parametrize("se", ["classic", "hc0", "hc1", "hc2", "hc3"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
def test_ols_agrees_with_statsmodels(con, se, weighted, intercept):
    data, x = load_predictors(con)
    x, predictors = (sm.add_constant(x), PREDICTORS) if intercept else (x[:, [0, 3, 4]], "struct_pack(a, b, c)")
    scale = np.abs(x).max(axis=0)  # for the oracle's sake
    model = sm.WLS(data["y"], x / scale, data["w"] if weighted else 1.0)
    fit = model.fit() if se == "classic" else model.fit(cov_type=se.upper(), use_t=True)
    call = f"ols(y, {predictors}, {intercept}, {'w' if weighted else 1}, '{se}', 0.9)"
    assert_close(one(con, call), expected_of(fit, scale), rel=1e-9)
    assert_close(predictions(con, call), fit.fittedvalues, abs=1e-12)


def test_without_an_intercept_the_first_text_predictor_keeps_all_its_levels(con):
    data, x = load_predictors(con)
    fit = sm.OLS(data["y"], np.column_stack([x[:, 3], data["region"] == "east", x[:, 1:3]])).fit()
    call = "ols(y, struct_pack(b, region), intercept := false)"
    found = one(con, f"{call}.coefficients")
    assert field(found, "term") == ["b", "region=east", "region=north", "region=west"]
    assert_close([field(found, "estimate"), field(found, "std_error")], [fit.params, fit.bse])
    assert_close(predictions(con, call), fit.fittedvalues, abs=1e-12)


@pytest.mark.parametrize("extra", ["a * 0.1 + c / 7", "0.1::DOUBLE", "1e9 + b / 3", "region = 'east'"])
@pytest.mark.parametrize("se", ["classic", "hc1"])
def test_a_collinear_term_gets_null_and_the_rest_are_fitted(con, extra, se):
    load_predictors(con)
    plain, wider = (
        one(con, f"ols(y, struct_pack(a, region, b, c{more}), se := '{se}')") for more in ("", f", d := {extra}")
    )
    assert_close(wider["coefficients"], [*plain["coefficients"], {"estimate": None, "std_error": None}], rel=1e-8)
    assert_close(wider, {name: plain[name] for name in ("r2", "df", "df_resid", "aic")})


def test_an_exact_fit_has_no_tests(con):
    found = one(con, "ols(0.1 + 0.3 * x, struct_pack(x))", x=[1.0, 2.0, 4.0, 9.0])
    assert_close(
        found, {"r2": 1.0, "p_value": None, "coefficients": [{"estimate": 0.1}, {"estimate": 0.3, "p_value": None}]}
    )


def test_rolling_regression_with_a_large_offset(con):
    x, noise = (np.random.default_rng(0).normal(size=(2, 3000)) * 64).round()
    load(con, x=x + 1e14, y=x + noise + 1e14)
    found = each(con, "ols(y, struct_pack(x)) OVER (ORDER BY rowid ROWS 99 PRECEDING)")
    for row in range(99, 3000, 271):
        rows = slice(row - 99, row + 1)
        assert_close(found[row]["coefficients"][1]["estimate"], np.polyfit(x[rows], (x + noise)[rows], 1)[0])


@pytest.mark.parametrize(("path", "certified"), nist_sets("regression"))
@pytest.mark.parametrize("merged", [False, True])
def test_nist(con, path, certified, merged):
    con.execute(f"CREATE TABLE t AS SELECT COLUMNS(*)::DOUBLE FROM read_csv('{path}', all_varchar = true)")
    powers = ", ".join(f"x{power} := pow(x, {power})" for power in range(1, (certified.get("degree") or 0) + 1))
    call = f"ols(y, struct_pack({powers or 'x1, x2, x3, x4, x5, x6'}), {certified['intercept']})"
    frame = "OVER (ORDER BY hash(y) ROWS BETWEEN 999 PRECEDING AND 999 FOLLOWING)"  # merges many partial states
    found = each(con, f"{call} {frame}")[0] if merged else one(con, call)
    digits = min(map(correct_digits, field(found["coefficients"], "estimate"), certified["coef"]))
    assert digits >= max(certified["digits"]["floor"], certified["digits"]["float64_limit"] - 0.3)
    assert correct_digits(found["r2"], certified["r2"]) >= certified["digits"]["floor"]
    repeated = one(con, f"{call}.coefficients", "(FROM t, range(3000) ORDER BY hash(y, range))")  # in long batches
    assert min(map(correct_digits, field(repeated, "estimate"), certified["coef"])) >= certified["digits"]["floor"]


def test_limits(con):
    with pytest.raises(duckdb.InvalidInputException, match="id has more than 1,000 distinct labels"):
        one(con, "ols(i, struct_pack(id := i::VARCHAR))", "range(10_000_000_000) t(i)")
    with pytest.raises(duckdb.BinderException, match="predictors has 201 columns, but the limit is 200"):
        one(con, f"ols(1, struct_pack({', '.join(f'x{k} := 1' for k in range(201))}))", "")


@pytest.mark.parametrize("se", ["hc2", "hc3"])
@pytest.mark.parametrize("rare", ["zzz", "aaa"])
def test_a_level_with_one_row_leaves_the_other_robust_errors_alone(con, se, rare):
    data, x = load_predictors(con)
    con.execute(f"UPDATE t SET region = '{rare}' WHERE rowid = 0")
    fit = sm.OLS(data["y"][1:], sm.add_constant(x[1:])).fit(cov_type=se.upper(), use_t=True)
    found = one(con, f"ols(y, {PREDICTORS}, se := '{se}')")
    assert_close(found, {"statistic": float(fit.fvalue), "df": 5, "p_value": float(fit.f_pvalue)}, rel=1e-8)
    intercept, a, north, west, b, c = fit.bse
    expected = [intercept, a, north, west, None, b, c] if rare == "zzz" else [None, a, None, None, None, b, c]
    assert_close(field(found["coefficients"], "std_error"), expected, rel=1e-8)


@pytest.mark.parametrize("fit", ["ols(i % 7, {})", "logistic(i % 2, {})", "lda(i % 2, {})", "vif({})"])
@pytest.mark.parametrize(("mark", "distinct"), [("NA", 97), ("?", 97), ("", 3), ("NA", 4999)])
def test_numbers_that_were_read_as_text_are_refused(con, fit, mark, distinct):
    load(con, i=range(5000), v=[mark if i % 50 == 0 else str(i % distinct / 2) for i in range(5000)])
    with pytest.raises(
        duckdb.InvalidInputException, match=rf"v is text, but holds only numbers and '{re.escape(mark)}'"
    ):
        one(con, fit.format("struct_pack(v)"))
    assert one(con, fit.format("struct_pack(v := try_to_number(v))")) is not None


def test_labels_that_look_like_numbers_can_still_be_fitted(con):
    load(con, i=range(60), v=["1", "2", "3", "NA"] * 15)
    for labels in (
        "'#' || v",
        "replace(v || '%', 'NA%', 'none')",
        "replace(v, 'NA', '4+')",
        "replace(v, 'NA', '4')",
        "v::ENUM('1', '2', '3', 'NA')",
    ):
        assert len(one(con, f"ols(i, struct_pack(v := {labels})).coefficients")) == 4


@pytest.mark.parametrize("word", ["missing", "<5", "#DIV/0!"])
def test_many_numbers_with_any_word_are_refused_with_advice_that_works(con, word):
    source = f"""(SELECT i, if(i % 50 = 0, '{word}', (i % 97)::VARCHAR) AS "my v" FROM range(500) t(i))"""
    with pytest.raises(duckdb.InvalidInputException, match='to_number\\("my v"\\)'):
        one(con, 'ols(i % 7, struct_pack("my v"))', source)
    assert one(con, 'ols(i % 7, {v: try_to_number("my v")}).n', source) == 490


def test_the_reference_level_ignores_letter_case(con):
    """R: coef(lm(i ~ g)) has gVariant = 1."""
    source = "(SELECT i, ['control', 'Variant'][i % 2 + 1] AS g FROM range(20) t(i))"
    assert_close(one(con, "ols(i, struct_pack(g)).coefficients[2]", source), {"term": "g=Variant", "estimate": 1.0})


@pytest.mark.parametrize("weight", ["1", "school"])
def test_clustered_errors_agree_with_r(con, weight):
    load_data(con, "wages")
    found = one(
        con, f"ols(wage, t, formula := 'exper + residence + \"union\"', weight := {weight}, cluster := 'man ' || nr)"
    )
    model = f"d$w <- {weight.replace('school', 'd$school')}; "
    model += "m <- lm(wage ~ exper + residence + union, d, weights = w); v <- vcovCL(m, ~nr)"
    clusters = 429
    errors = r("wages", f"{model}; cbind(sqrt(diag(v)), 2 * pt(-abs(coef(m)) / sqrt(diag(v)), {clusters - 1}))", 2)
    assert_close(table_of(found["coefficients"], "std_error p_value"), errors, rel=1e-7)
    [f] = r("wages", f"{model}; b <- coef(m)[-1]; b %*% solve(v[-1, -1], b) / length(b)")
    assert_close(found, {"statistic": f, "df_resid": clusters - 1, "n_clusters": clusters, "se": "cr1"}, rel=1e-7)


@pytest.mark.parametrize("fit", ["ols(y", "glm(y"])
def test_a_term_that_rests_on_one_cluster_has_no_error(con, fit):
    """Shops 0 and 1 are clusters by themselves, and the others are split. All are measured against the reference."""
    con.execute("CREATE TABLE t AS SELECT i, i % 4 AS shop, 5 + i * i % 7 AS y FROM range(400) r(i)")
    model = f"{fit}, t, formula := 'factor(shop, 3)', cluster := if(shop < 2, shop, i))"
    coefficients, summary = one(con, f"({model}.coefficients, model_summary({model}))")
    assert [each is None for each in field(coefficients, "p_value")] == [False, True, True, False]
    assert "and so have no error: shop=0, shop=1." in summary.replace("\n", " ")
    against_one_cluster = one(con, model.replace("shop, 3", "shop"))["coefficients"]
    assert field(against_one_cluster, "p_value") == [None] * 4


@pytest.mark.parametrize("errors", ["se := 'hc0'", "cluster := i"])
def test_a_wild_value_leaves_other_levels_their_errors_or_none(con, errors):
    con.execute("CREATE TABLE t AS SELECT i, i % 3 AS shop, sin(i * i) AS y FROM range(300) r(i)")
    rows = con.sql("FROM t WHERE shop < 2").df()
    expected = sm.OLS(rows.y, sm.add_constant(rows.shop)).fit(cov_type="HC0").bse
    for wild, kept in ((99_999, expected), (1e10, [None, None])):
        found = one(con, f"ols(if(i = 2, {wild}, y), t, formula := 'factor(shop)', {errors}).coefficients")
        assert_close(field(found, "std_error")[:2], kept, rel=0.01)


def test_a_cluster_may_span_blocks_of_rows(con):
    random = np.random.default_rng(0)
    g, x = random.choice(5, 90_000, p=[0.7, 0.1, 0.1, 0.05, 0.05]), random.normal(size=90_000)
    y = x * g + random.normal(size=90_000)
    expected = sm.OLS(y, sm.add_constant(x)).fit(cov_type="cluster", cov_kwds={"groups": g}).bse
    assert_close(
        field(one(con, "ols(y, struct_pack(x), cluster := g)", y=y, x=x, g=g)["coefficients"], "std_error"),
        expected,
        rel=1e-8,
    )


@pytest.mark.parametrize("typed", ["(i / 8)::VARCHAR", "replace((i / 8)::VARCHAR, '.', ',')", "'$' || i / 8"])
def test_measurements_as_text_are_refused_even_if_their_gaps_were_dropped(con, typed):
    source = f"(SELECT i, {typed} AS v FROM range(40) t(i))"
    with pytest.raises(duckdb.InvalidInputException, match="holds only numbers") as error:
        one(con, "ols(i, struct_pack(v))", source)
    advice = re.search(r"struct_pack\(.*?\)\)", str(error.value))[0]
    assert one(con, f"ols(i, {advice}).coefficients[2].estimate", source) == pytest.approx(8)
