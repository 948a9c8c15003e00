"""Formulas make R's terms in R's order, and a model scores raw rows through its own."""

import random

import duckdb
import numpy as np
import pytest

from duckstat.engine.calls.messages import WrongCall
from duckstat.modelling.formula_parser import parse_formula
from tests.r import load_data, r
from tests.support import assert_close, each, field, load, one


def fit(formula, outcome="wage", function="ols", options=""):
    return f"{function}({outcome}, t, formula := $${formula}$${options})"


@pytest.mark.parametrize(
    ("formula", "in_r"),
    [
        (
            "ethn + school * married + ln(school) + poly(exper, 2)",
            "ethn + school * married + log(school) + poly(exper, 2, raw = TRUE)",
        ),
        ("married:school + exper", None),
        ("ethn * married * health", None),
        ("(ethn + school):(married + exper)", None),
        ("ethn:married", None),
        ("ethn + ethn:married", None),
        ("ethn * married * school - ethn:married:school - married", None),
        ("school:exper + ethn:exper", None),
        ("0 + school + ethn * married", None),
        ("school:ethn + married - 1", None),
        ("residence + industry + occupation + factor(year)", None),
        ("occupation * ethn + industry:health", None),
        (
            "poly(exper, 3):ethn + sqrt(exper) * log1p(school)",
            "poly(exper, 3, raw = TRUE):ethn + sqrt(exper) * log1p(school)",
        ),
        ("factor(ethn, 'other') * factor(year, 1983)", "relevel(ethn, 'other') * relevel(factor(year), '1983')"),
        ('"School" + `exper` + SCHOOL', "school + exper"),
        ("1", None),
    ],
)
def test_terms_and_predictions_are_those_of_r(con, formula, in_r):
    load_data(con, "wages")
    model = f"m <- lm(wage ~ {in_r or formula}, d, na.action = na.exclude)"
    found = one(con, fit(formula))
    assert_close(field(found["coefficients"], "estimate"), r("wages", f"{model}; coef(m)"), rel=1e-7)
    assert_close([found["n"], found["n_missing"]], r("wages", f"{model}; c(nobs(m), nrow(d) - nobs(m))"))
    predicted = each(con, f"predict((SELECT {fit(formula)} FROM t), t)")
    assert_close(predicted[::400], r("wages", f"{model}; fitted(m)[seq(1, nrow(d), 400)]"), rel=1e-7)
    by_rows = one(con, fit(formula, function="glm", options=", family := 'gaussian'"))  # from the rows, not their sums
    assert_close(field(by_rows["coefficients"], "estimate"), field(found["coefficients"], "estimate"), rel=1e-7)


def test_the_names_of_terms(con):
    load(con, y=range(20), x=np.arange(20) % 7 + 1, month=[10, 9] * 10, g=list("aabb") * 5)
    assert field(one(con, fit("x * g + ln(x) + poly(x, 2):factor(month)", "y"))["coefficients"], "term") == [
        "intercept", "x", "g=b", "ln(x)", "x:g=b", "x:month=9", "x^2:month=9", "x:month=10", "x^2:month=10",
    ]  # fmt: skip


@pytest.mark.parametrize(
    "level",
    [
        "k::TINYINT", "k / 10", "(k / 10)::FLOAT", "(k / 10)::DECIMAL(5, 2)", "DATE '2020-01-01' + k", "k > 9",
        "TIMESTAMPTZ '2020-01-01 12:00:00+00' + INTERVAL (k) HOUR", "['z', 'y', 'x'][k - 8]::ENUM('z', 'y', 'x')",
    ],
)  # fmt: skip
def test_a_factors_levels_sort_in_their_own_type_and_score_raw_rows(con, level):
    con.execute(
        f"CREATE TABLE t AS SELECT {level} AS f, least(k, 10) AS y FROM (SELECT 9 + i::INT % 3 AS k FROM range(9) r(i))"
    )
    assert_close(one(con, fit("factor(f)", "y"))["coefficients"][0]["estimate"], 9.0)
    assert_close(each(con, f"predict((SELECT {fit('factor(f)', 'y')} FROM t), t)"), [9.0, 10.0, 10.0] * 3)


@pytest.mark.parametrize("type", ["DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_NS", "TIMESTAMPTZ"])
@pytest.mark.parametrize("call", ["ols(y, t, formula := 'day')", "ols(y, struct_pack(day))"])
def test_a_date_counts_in_days(con, type, call):
    con.execute("SET TimeZone = 'UTC'")
    con.execute(f"CREATE TABLE t AS SELECT (DATE '1970-01-11' + i::INT)::{type} AS day, 2 * i AS y FROM range(5) r(i)")
    assert_close(field(one(con, call)["coefficients"], "estimate"), [-20.0, 2.0])
    assert_close(one(con, f"predict({call}, {{day: TIMESTAMP '1970-01-12 12:00'}})"), 3.0)


def test_only_the_named_columns_are_read(con):
    wide = ", ".join(f"NULL::DOUBLE AS c{k}" for k in range(250))
    con.execute(f"CREATE TABLE t AS SELECT i AS x, 2 * i AS y, [i] AS list, {wide} FROM range(5) r(i)")
    assert_close(one(con, fit("x", "y")), {"n": 5, "n_missing": 0, "formula": "x"})
    con.execute("SET memory_limit = '30MB'")
    rows = "(SELECT i AS x, repeat('a spare label ', 9) || i AS id FROM range(500_000) r(i)) AS new"
    assert_close(one(con, f"max(predict((SELECT {fit('x', 'y')} FROM t), new))", rows), 999_998.0)


def test_a_row_that_a_model_cannot_score_gets_null(con):
    load(con, y=range(20), x=np.arange(20) % 7 + 1, g=list("ab") * 10)
    for row in ("{x: 0, g: 'a'}", "{x: NULL, g: 'a'}", "{x: 1, g: 'c'}", "{x: 1, g: NULL}"):
        assert one(con, f"predict({fit('ln(x):g', 'y')}, {row})") is None


def test_a_large_offset_costs_no_digits(con):
    load_data(con, "wages")
    shifted = "(SELECT * REPLACE (school + 1e9 AS school, wage + 1e6 AS wage) FROM t) AS t"
    found = one(con, fit("school + ethn + industry", options=", se := 'hc1'"), shifted)["coefficients"][1]
    expected = r("wages", "m <- lm(wage ~ school + ethn + industry, d); c(coef(m)[2], sqrt(vcovHC(m, 'HC1')[2, 2]))")
    assert_close([found["estimate"], found["std_error"]], expected, rel=1e-8)


def test_many_factors(con):
    """Past 30, they share one table."""
    x = np.random.default_rng(0).integers(0, 2, (300, 33))
    y = x @ np.arange(33) + np.arange(300) % 5
    load(con, y=y, **{f"f{k}": column.astype(str) for k, column in enumerate(x.T)})
    found = one(con, fit(" + ".join(f"f{k}" for k in range(33)), "y"))["coefficients"]
    assert_close(field(found, "estimate"), np.linalg.lstsq(np.column_stack([np.ones(300), x]), y)[0], abs=1e-9)


def test_factors_cost_memory_by_their_pairs_of_levels(con):
    con.execute("SET memory_limit = '100MB'")
    factors = ", ".join(f"hash(3 * i + {place}) % 100 AS {name}" for place, name in enumerate("abc"))
    rows = f"(SELECT sin(i) AS y, {factors} FROM range(1_000_000) r(i)) AS t"
    assert one(con, fit("factor(a) + factor(b) + factor(c)", "y"), rows)["df"] == 297


@pytest.mark.parametrize(
    ("formula", "place", "message"),
    [
        ("x + hieght", 5, "no column hieght. Did you mean height?"),
        ("y ~ x", 3, "Give only the right side"),
        ("x + bs(x, 3)", 5, "Did you mean ns?"),
        ("x^2", 1, "write I(x^2), or for a curve, poly(x, 2)"),
        ("x + ", 4, "the formula ends"),
        ("(x + g", 7, "expected )"),
        ("x g", 3, "expected +, -, * or :"),
        ("poly(x, 0)", 9, "a degree from 1 to 10"),
        ("I(x > 1 & height > 1)", 9, "multiply them"),
        ("x %in% g", 3, "write a:b"),
        ("x * g - x:gg", 11, "no column gg"),
        ("x * offset(height)", 1, "only be added"),
        ("ln(g)", 4, "g is VARCHAR, but must be a number"),
        ("factor(g, a)", 11, "a level in quotes"),
        ("factor(g) + factor(g, 'b')", 20, "written differently before"),
        ("x; DROP TABLE t", 2, "found ;"),
        ("", 1, "expected a column's name"),
        ("0", 1, "no terms"),
        ("(" * 99 + "x", 32, "parentheses"),
    ],
)
def test_a_mistake_is_an_error_at_bind_that_points_to_its_place(con, formula, place, message):
    load(con, y=[1], x=[1], height=[1], g=["a"])
    with pytest.raises(duckdb.BinderException, match=f"ols: formula has a mistake at character {place}: ") as raised:
        one(con, fit(formula, "y"), "t WHERE false")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (fit("ln(x)", "y"), "x is 0, but must be above 0 in ln"),
        (fit("factor(g, 'A')", "y"), "no row has the reference level 'A' of g"),
        (fit("*".join(f"c{k}" for k in range(40)), "y"), "more than 1,000 terms"),
        (fit("poly(x, 10):poly(y, 10):poly(z, 10):poly(w, 10)", "y"), "more than 1,000 terms"),
        (fit("factor(x):factor(y)", "y"), "but the limit is 1,000"),
        (fit("x - 1", "y", "ridge"), "always has one"),
        ("ols(y, t, 'x + g')", "pass it by name: formula := "),
        ("ols(y, {x: x}, cluster := 'g')", "name without quotes"),
        ("ols(y, t, formula := g)", "formula differs between rows, but must be a constant"),
    ],
)
def test_other_slips(con, call, message):
    load(con, y=range(40), x=range(40), z=range(40), w=range(40), g=list("ab") * 20)
    with pytest.raises(duckdb.Error, match=message):
        one(con, call)


def test_any_text_is_parsed_or_refused():
    pieces = [*"ab+-*:(),'\"`01 .~é\n", "ln", "poly", "factor", "2", "'a'", '"a"', "a", "b", "+", "("]
    choose, parsed = random.Random(0), 0
    for _ in range(20_000):
        try:
            formula = parse_formula("".join(choose.choices(pieces, k=choose.randrange(1, 9))))
        except WrongCall:
            continue
        parsed += 1
        assert {place for term in formula.terms for place in term} == set(range(len(formula.variables)))
    assert parsed > 500


CARS = "(SELECT mpg, wt, am = 1 AS f, vs = 1 AS g, gear::VARCHAR AS k FROM t) t"
CARS_IN_R = "transform(d, f = am == 1, g = vs == 1, k = factor(gear))"


@pytest.mark.parametrize(
    "formula",
    ["f + f:wt", "wt:f", "0 + f", "0 + wt + g + f", "0 + f + k", "f:g", "g + f:g", "k + f:wt", "f * wt", "wt + f:wt"],
)
def test_a_boolean_has_the_terms_that_it_has_in_r(con, formula):
    load_data(con, "mtcars")
    fit = f"lm(mpg ~ {formula}, {CARS_IN_R})"
    for call in (f"ols(mpg, t, formula := '{formula}')", f"glm(mpg, t, 'gaussian', formula := '{formula}')"):
        assert_close(field(one(con, f"{call}.coefficients", CARS), "estimate"), r("mtcars", f"coef({fit})"), rel=1e-8)
        fitted = one(con, f"list(predict((SELECT {call} FROM {CARS}), t))", CARS)
        assert_close(fitted, r("mtcars", f"fitted({fit})"), rel=1e-8)
        assert_close(one(con, f"finish({call.replace('(', '_state(', 1)})", CARS), one(con, call, CARS))


def test_a_boolean_is_named_by_its_levels_only_if_it_needs_both(con):
    def model(formula, options=""):
        call = f"ols(i * (2 + i % 2) + i % 3, {{f: i % 2 = 1, x: i}}, formula := '{formula}'{options}).coefficients"
        return {row["term"]: row["estimate"] for row in one(con, call, "range(12) t(i)")}

    expected = {"intercept": 0.714286, "f=true": -0.057143, "f=false:x": 2.057143, "f=true:x": 3.057143}
    assert model("f + f:x") == pytest.approx(expected, abs=1e-6)
    assert list(model("f * x")) == ["intercept", "f", "x", "f:x"]
    assert list(model("f + x", ", intercept := false")) == ["f=false", "f=true", "x"]


def test_type_3_takes_a_boolean_for_a_factor(con):
    load_data(con, "mtcars")
    contrasts = "contrasts = list(f = contr.sum, `factor(vs)` = contr.sum)"
    in_r = f"Anova(lm(mpg ~ f * factor(vs), {CARS_IN_R}, {contrasts}), type = 3)"
    found = one(con, "anova_nway(mpg, t, ss_type := 3, formula := 'f * factor(g)')", CARS)
    assert_close(field(found, "ss"), r("mtcars", f"{in_r}[-1, 1]"))


def test_a_state_finishes_whose_boolean_is_both_a_factor_and_a_number(con):
    load_data(con, "mtcars")
    state = "ols_state(mpg, t, formula := 'log1p(f) + wt:f')"
    expected = r("mtcars", f"coef(lm(mpg ~ log1p(f) + wt:f, {CARS_IN_R}))")
    assert_close(field(one(con, f"finish({state}).coefficients", CARS), "estimate"), expected)
