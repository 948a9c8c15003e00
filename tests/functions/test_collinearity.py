"""Every model estimates the terms that `ols` does. The oracles get centred predictors, on which they lose no digits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from tests.support import assert_close, each, field, load, one

# How x is stored, from the step u, and the degree of its polynomial.
TRENDS = {
    "years": ("2010 + u % 11", "u % 11", 3),
    "years, quartic": ("2010 + u % 11", "u % 11", 4),
    "dates": ("DATE '2024-01-01' + u::INT", "u", 3),
    "seconds": ("1.7e9::DOUBLE + 1000 * u", "u", 2),
}
FITS = {
    "glm": "glm(count, t, formula := {})",
    "negative_binomial": "glm(count, t, 'negative_binomial', formula := {})",
    "logistic": "logistic(yes, t, formula := {})",
    "cox": "cox(time, yes, t, formula := {})",
}


def load_trend(con, name):
    """Returns the table, with the powers of a centred x as p1, p2 and so on, and their names."""
    stored, step, degree = TRENDS[name]
    random = np.random.default_rng(0)
    data = pd.DataFrame({"u": np.arange(900) % 90, "g": random.choice(["a", "b", "c"], 900)})
    z = data.eval(step) / data.eval(step).max() * 2 - 1
    signal = z**3 - z / 2 + (data.g == "b") * z**2
    data["y"] = signal + random.normal(size=900)
    data["count"] = random.poisson(np.exp(1 + signal) * random.gamma(5, 0.2, 900))
    data["yes"] = signal > random.logistic(size=900)
    data["time"] = random.exponential(np.exp(-signal))
    con.execute("CREATE OR REPLACE TABLE t AS SELECT *, " + stored + " AS x FROM data")
    powers = {f"p{power}": z**power for power in range(1, degree + 1)}
    return data.assign(**powers), list(powers)


def test_a_cubic_in_years_agrees_with_r(con):
    """R converges only on centred years. On these it stops at a deviance of 1.30475238."""
    load(con, year=np.arange(2010, 2021), y=[10, 25, 33, 35, 31, 26, 21, 19, 22, 34, 55])
    model = one(con, "glm(y, t, formula := 'poly(year, 3)')")
    assert_close([model["deviance"], model["coefficients"][3]["estimate"]], [1.3047532076, 0.0141688410], rel=1e-8)


@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize("joined_by", ["+", "*"])
@pytest.mark.parametrize("kind", ["glm", "logistic", "cox"])
def test_a_likelihood_keeps_every_power(con, trend, joined_by, kind):
    data, powers = load_trend(con, trend)
    terms = f"g {joined_by} ({' + '.join(powers)})"
    if kind == "cox":
        expected = sm.PHReg.from_formula(f"time ~ {terms}", data, status=data.yes.to_numpy(), ties="efron").fit()
    else:
        outcome, family = ("count", sm.families.Poisson()) if kind == "glm" else ("I(1 * yes)", sm.families.Binomial())
        expected = sm.GLM.from_formula(f"{outcome} ~ {terms}", data, family=family).fit(tol=1e-13)
    formula = f"'g {joined_by} poly(x, {len(powers)})'"
    model = one(con, FITS[kind].format(formula))
    assert None not in field(model["coefficients"], "estimate")
    assert_close(model["log_likelihood"], float(expected.llf), rel=1e-6)
    # A shift of x changes no test of the highest power.
    assert_close(model["coefficients"][-1]["statistic"], float(np.asarray(expected.tvalues)[-1]), rel=1e-3)
    if kind != "cox":
        found = each(con, f"predict((SELECT {FITS[kind].format(formula)} FROM t), t)")
        assert_close(found, expected.fittedvalues.to_numpy(), rel=1e-3)


@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize("joined_by", ["+", "*"])
@pytest.mark.parametrize("ss_type", [1, 2, 3])
def test_anova_keeps_every_power(con, trend, joined_by, ss_type):
    data, powers = load_trend(con, trend)
    fit = ols(f"y ~ C(g, Sum) {joined_by} powers", {"y": data.y, "g": data.g, "powers": data[powers].to_numpy()}).fit()
    expected = anova_lm(fit, typ=ss_type).drop("Intercept", errors="ignore")
    formula = f"'g {joined_by} poly(x, {len(powers)})'"
    found = one(con, f"anova_nway(y, t, ss_type := {ss_type}, formula := {formula})")
    assert field(found, "df") == expected.df.tolist()
    first = 1 if (ss_type, joined_by) == (3, "*") else 0  # there g is tested where x is 0
    assert_close(field(found, "ss")[first:], expected.sum_sq.to_numpy()[first:], rel=1e-3)


POWERS = "struct_pack(x, x2 := x * x, x3 := x * x * x)"


def test_ancova_and_manova_keep_every_power(con):
    data, _ = load_trend(con, "years")
    expected = anova_lm(ols("y ~ g + p1 + p2 + p3", data).fit(), typ=2)
    found = one(con, f"ancova(y, g, {POWERS})")
    assert field(found, "df") == expected.df.tolist()
    assert_close([found[0]["statistic"], found[3]["statistic"]], expected.F[["g", "p3"]].to_numpy(), rel=1e-7)
    assert_close(one(con, f"manova(struct_pack(y), g, {POWERS})")[0]["statistic"], expected.F["g"], rel=1e-7)


def test_lda_keeps_every_power(con):
    data, powers = load_trend(con, "years")
    x = np.column_stack([data[powers], data.g == "b", data.g == "c"])
    expected = LinearDiscriminantAnalysis().fit(x, data.yes).predict_proba(x)[:, 1]
    predictors = f"struct_insert({POWERS}, g := g)"
    found = each(con, f"predict_proba((SELECT lda(yes, {predictors}) FROM t), {predictors})[true]")
    assert_close(found, expected, rel=1e-6)


@pytest.mark.parametrize(
    ("columns", "terms"),
    [
        ("(x - 2015) ** 3 AS last", "poly(x, 3) + last"),
        ("x + 0.1::DOUBLE * u AS other, 0.1::DOUBLE * u AS last", "x + other + last"),
        ("if(u % 2 = 0, 0.1::DOUBLE + 0.2::DOUBLE, 0.3::DOUBLE) AS last", "x + last"),
        (
            "TIMESTAMP '2024-05-01' + to_seconds(40 * u) AS began, 60 + count * 7 + u % 13 AS last, "
            "began + to_seconds(last) AS ended",
            "began + ended + last",
        ),
    ],
    ids=["a centred cube", "a difference of decimals", "a rounded constant", "a duration"],
)
def test_what_is_left_only_by_rounding_is_no_term(con, columns, terms):
    load_trend(con, "years")
    source = f"(SELECT *, {columns} FROM t) t"
    for fit in ("ols(y, t, formula := {})", *FITS.values()):
        *others, last = field(one(con, fit.format(repr(terms)), source)["coefficients"], "estimate")
        assert last is None, fit
        assert None not in others, fit
    table = one(con, f"anova_nway(y, t, ss_type := 1, formula := 'g + {terms}')", source)
    assert (table[-2]["term"], table[-2]["df"]) == ("last", 0)


def test_a_separated_level_leaves_the_powers_estimated(con):
    data, powers = load_trend(con, "years")
    rest = data[data.g != "c"]
    expected = sm.GLM.from_formula(f"count ~ g + {' + '.join(powers)}", rest, family=sm.families.Poisson()).fit()
    model = one(con, "glm(if(g = 'c', 0, count), t, formula := 'g + poly(x, 3)')")
    assert model["separated"] == ["g=c"]
    assert_close(model["coefficients"][-1]["statistic"], expected.tvalues["p3"], rel=1e-5)


def test_arima_keeps_every_power_and_refuses_rounding(con):
    data, powers = load_trend(con, "years")
    expected = sm.OLS(data.y, sm.add_constant(data[powers])).fit()
    found = one(con, f"arima(y, rowid, 0, 0, 0, predictors := {POWERS}).coefficients")
    assert_close(found[-1]["statistic"], expected.tvalues["p3"] * np.sqrt(900 / 896), rel=1e-4)  # as ML divides by n
    collinear = "struct_pack(x, other := x + 0.1::DOUBLE * u, last := 0.1::DOUBLE * u)"
    for d in (0, 1):
        assert "follows from the others" in one(con, f"arima(y, rowid, 0, {d}, 0, predictors := {collinear}).note")


def test_a_float_total_beside_its_parts_is_no_term_but_a_floats_cube_is(con):
    load_trend(con, "years")
    parts = "{a: (10 + y)::FLOAT, b: (5 + time)::FLOAT, total: (15 + y + time)::FLOAT}"
    for fit in ("ols(count, {})", "logistic(yes, {})", "glm(count, {})", "cox(u, yes, {})"):
        *others, last = field(one(con, fit.format(parts))["coefficients"], "estimate")
        assert (None in others, last) == (False, None), fit
        cubic = one(con, fit.format("{x: x::FLOAT}, formula := 'poly(x, 3)'"))
        assert None not in field(cubic["coefficients"], "estimate"), fit


@pytest.mark.parametrize("level", ["a", "b", "c"])
@pytest.mark.parametrize("formula", ["g * poly(x, 3) + z", "z + g * poly(x, 2)"])
@pytest.mark.parametrize("fit", ["logistic(yes AND g <> '{}'", "glm(if(g = '{}', 0, count)"])
def test_a_separated_level_takes_only_its_own_powers_with_it(con, level, formula, fit):
    """The other terms are as in a fit of the other levels' rows, with x centred."""
    load_trend(con, "years")
    for seed in range(24):
        rows = f"(SELECT *, sin(u * y) AS z FROM t WHERE hash(t.rowid, {seed}) % 4 > 0) t"
        model = one(con, f"{fit.format(level)}, t, formula := '{formula}')", rows)
        terms = field(model["coefficients"], "term")
        assert model["separated"] == [term for term in terms if f"g={level}" in term or (level == "a" and term != "z")]
        rest = one(
            con,
            f"{fit.format(level)}, {{g: g, x: x - 2015, z: z}}, formula := '{formula}')",
            f"{rows} WHERE g <> '{level}'",
        )
        found, expected = (
            {row["term"]: row["estimate"] for row in each["coefficients"]}["z"] for each in (model, rest)
        )
        assert_close(found, expected, rel=1e-5, abs=1e-7)
