"""Groups that are fitted in one batch. They differ in their sizes and levels, and some cannot be fitted."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Lasso, Ridge
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from tests.support import assert_close, each, field, load, table_of

GOOD = range(12)
NO_ROWS, INFINITE, ONE_OUTCOME = 12, 13, 14
FORMULA = "a * town + b"


@pytest.fixture
def data(con):
    """Each group has from one to four of six towns."""
    random = np.random.default_rng(0)
    groups = []
    for g in range(15):
        rows = random.integers(150, 400)
        town = random.choice(random.choice(6, 1 + g % 4, replace=False), rows)
        a, b = random.normal(size=rows) + 10 * g, random.normal(size=rows)
        signal = (a - 10 * g) * (town - 2) / 6 + b / 2 + town / 6
        columns = {
            "y": signal + random.normal(size=rows) * (1 + b**2),
            "yes": 1.0 * (signal > random.logistic(size=rows)),
            "count": random.poisson(np.exp(signal) * random.gamma(2, 0.5, rows)),
            "time": np.ceil(random.exponential(9 * np.exp(-signal))) / 10,
            "kind": np.array(list("wxyz"))[np.digitize(signal + random.normal(size=rows), [0, 0.7, 1.5][: 1 + g % 3])],
            "w": random.integers(1, 4, rows),
            "shop": random.integers(0, 25, rows),
        }
        groups.append(pd.DataFrame({"g": g, "a": a, "b": b, "town": np.array(list("ABCDEF"))[town], **columns}))
    data = pd.concat(groups).sample(frac=1, random_state=0).reset_index(drop=True)
    data.loc[data.g == NO_ROWS, "b"] = np.nan
    data.loc[(data.g == INFINITE) & (data.shop == 3), "b"] = np.inf
    data.loc[data.g == ONE_OUTCOME, ["yes", "count", "kind"]] = [0, 0, "w"]
    load(con, **{name: values.to_numpy() for name, values in data.items()})
    return data


def models_of(con, fit):
    con.execute(f"CREATE OR REPLACE TABLE models AS SELECT g, {fit} AS model FROM t GROUP BY g")
    return dict(con.table("models").fetchall())


def own_name(term):
    return term.replace("[T.", "=").replace("]", "").replace("Intercept", "intercept")


def glm(y, family, **errors):
    return lambda rows: smf.glm(f"{y} ~ {FORMULA}", rows, family=family).fit(tol=1e-13, **errors)


def clustered(rows):
    return smf.ols(f"y ~ {FORMULA}", rows).fit(cov_type="cluster", cov_kwds={"groups": rows.shop})


def cox(rows):
    fit = smf.phreg(f"time ~ {FORMULA}", rows, status=rows.yes, ties="efron").fit()
    return SimpleNamespace(**{name: pd.Series(getattr(fit, name), fit.model.exog_names) for name in ("params", "bse")})


REGRESSIONS = {
    "ols(y, t": lambda rows: smf.ols(f"y ~ {FORMULA}", rows).fit(),
    "ols(y, t, se := 'hc3', weight := w": lambda rows: smf.wls(f"y ~ {FORMULA}", rows, weights=rows.w).fit(
        cov_type="HC3"
    ),
    "ols(y, t, cluster := shop": clustered,
    "logistic(yes, t": glm("yes", sm.families.Binomial()),
    "logistic(yes, t, se := 'hc0'": glm("yes", sm.families.Binomial(), cov_type="HC0"),
    "glm(yes, t, 'binomial', 'probit'": glm("yes", sm.families.Binomial(sm.families.links.Probit())),
    "glm(count, t": glm("count", sm.families.Poisson()),
    "glm(time, t, 'gamma'": glm("time", sm.families.Gamma(sm.families.links.Log())),
    "cox(time, yes, t": cox,
}


@pytest.mark.parametrize("fit", REGRESSIONS)
def test_each_regression_agrees_with_statsmodels(con, data, fit):
    models = models_of(con, f"{fit}, formula := '{FORMULA}')")
    for g in GOOD:
        expected = REGRESSIONS[fit](data[data.g == g])
        table = models[g]["coefficients"]
        found = dict(zip(field(table, "term"), table_of(table, "estimate std_error"), strict=True))
        assert len(found) == len(expected.params)
        assert_close(
            found, {own_name(term): [value, expected.bse[term]] for term, value in expected.params.items()}, 1e-5
        )
        assert models[g]["note"] is None
    assert "no rows" in models[NO_ROWS]["note"]
    assert "infinite" in models[INFINITE]["note"]
    if "yes" in fit or "count" in fit:
        assert models[ONE_OUTCOME]["note"] in ("y is the same in every row.", "There are no events.")


@pytest.mark.parametrize("errors", ["se := 'hc3', weight := w", "cluster := shop"])
def test_each_robust_f_agrees_with_statsmodels(con, data, errors):
    models = models_of(con, f"ols(y, t, {errors}, formula := '{FORMULA}')")
    for g in GOOD:
        assert_close(models[g]["statistic"], float(REGRESSIONS[f"ols(y, t, {errors}"](data[data.g == g]).fvalue), 1e-6)


def test_each_group_gets_its_own_theta(con, data):
    models = models_of(con, "glm(count, struct_pack(b), 'negative_binomial')")
    for g in GOOD:
        expected = smf.negativebinomial("count ~ b", data[data.g == g]).fit(method="newton", disp=False, tol=1e-12)
        assert_close(models[g], {"theta": 1 / expected.params["alpha"], "log_likelihood": expected.llf}, rel=1e-6)


def test_each_group_has_its_own_separated_levels(con, data):
    """In the odd groups the last town has only one outcome, so the other terms are those of the other towns' rows."""
    last_town = data.groupby("g").town.transform("max")
    data["yes"] = data.yes.where((data.g % 2 == 0) | (data.town < last_town), 0)
    load(con, **{name: values.to_numpy() for name, values in data.items()})
    for fit, oracle in {
        "logistic(yes, {})": lambda rows: smf.logit("yes ~ b + town", rows).fit(disp=False).params["b"],
        "cox(time, yes, {})": lambda rows: (
            smf.phreg("time ~ town + b", rows, status=rows.yes, ties="efron").fit().params[-1]
        ),
    }.items():
        models = models_of(con, fit.format("struct_pack(b, town)"))
        for g in GOOD:
            rows = data[data.g == g]
            assert models[g]["separated"] == [f"town={rows.town.max()}"][: g % 2]
            rest = rows[rows.town < rows.town.max()] if g % 2 else rows
            [slope] = (row["estimate"] for row in models[g]["coefficients"] if row["term"] == "b")
            assert_close(slope, oracle(rest), rel=1e-6)


def design_of(rows):
    return pd.get_dummies(rows[["a", "b", "town"]], drop_first=True, dtype=float)


@pytest.mark.parametrize(
    ("fit", "estimator"),
    [("ridge(y, {}, 30", Ridge(30)), ("lasso(y, {}, 0.05", Lasso(0.05, tol=1e-14, max_iter=10**5))],
)
def test_weighted_penalized_fits_agree_with_scikit_learn(con, data, fit, estimator):
    models = models_of(con, f"{fit.format('struct_pack(a, b, town)')}, weight := w)")
    for g in GOOD:
        rows = data[data.g == g]
        estimator.fit(design_of(rows), rows.y, sample_weight=rows.w)
        assert_close(field(models[g]["coefficients"], "estimate"), [estimator.intercept_, *estimator.coef_], 1e-7, 1e-9)
        assert models[g]["n"] == len(rows)


def chances_of(con, g):
    scored = each(con, f"predict_proba((SELECT model FROM models WHERE g = {g}), t)")
    return [list(row.values()) if row else None for row in scored]


def test_each_lda_with_a_formula_and_weights_agrees_with_scikit_learn(con, data):
    models = models_of(con, f"lda(kind, t, formula := '{FORMULA}', weight := w)")
    for g in GOOD:
        rows = data[data.g == g]
        x = smf.ols(f"y ~ {FORMULA}", rows).exog[:, 1:]
        expected = LinearDiscriminantAnalysis("lsqr").fit(x.repeat(rows.w, axis=0), rows.kind.repeat(rows.w))
        found = chances_of(con, g)
        assert_close([found[row] for row in rows.index], expected.predict_proba(x), rel=1e-6)
    assert models[ONE_OUTCOME]["note"] == "label has only one class."
    assert "infinite" in models[INFINITE]["note"]


def test_each_naive_bayes_with_a_formula_and_weights_agrees_with_scikit_learn(con, data):
    models_of(con, "naive_bayes(kind, t, 0, formula := 'ln(time) + poly(b, 2) + town', weight := w)")
    for g in GOOD:
        rows = data[data.g == g]
        x = np.column_stack([np.log(rows.time), rows.b, rows.b**2])
        towns = rows.town.factorize(sort=True)[0][:, None]
        numbers = GaussianNB(var_smoothing=0).fit(x, rows.kind, rows.w)
        levels = CategoricalNB(fit_prior=False).fit(towns, rows.kind, rows.w)
        expected = special.softmax(numbers.predict_log_proba(x) + levels.predict_log_proba(towns), axis=1)
        found = chances_of(con, g)
        assert_close([found[row] for row in rows.index], expected, rel=1e-7, abs=1e-200)


@pytest.mark.parametrize("fit", ["logistic(yes", "cox(time, yes"])
def test_each_group_has_its_own_collinear_terms(con, data, fit):
    """By turns, c is a sum, d is a multiple, and neither is collinear."""
    data["c"] = np.where(data.g % 3 == 0, data.a + data.b, data.y)
    data["d"] = np.where(data.g % 3 == 1, 2 * data.b, data.w)
    con.execute("DROP TABLE t")
    load(con, **{name: values.to_numpy() for name, values in data.items()})
    models = models_of(con, f"{fit}, struct_pack(a, b, c, d))")
    for g in GOOD:
        rows = data[data.g == g]
        terms = ["a + b + d", "a + b + c", "a + b + c + d"][g % 3]
        if fit.startswith("cox"):
            expected = smf.phreg(f"time ~ {terms}", rows, status=rows.yes, ties="efron").fit().params
        else:
            expected = smf.logit(f"yes ~ {terms}", rows).fit(disp=False).params
        found = {each["term"]: each["estimate"] for each in models[g]["coefficients"] if each["estimate"] is not None}
        assert [term for term in found if term != "intercept"] == terms.split(" + ")
        assert_close(list(found.values()), list(expected), rel=1e-6)
