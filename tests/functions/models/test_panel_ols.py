import duckdb
import numpy as np
import pytest
from statsmodels.sandbox.regression.gmm import IVGMM

from tests.r import data, load_data, r
from tests.support import assert_close, field, load, one, table_of

# Our formula and options, and fixest's.
MODELS = {
    "plain": ("'exper + black | educ ~ nearc4'", "exper + black | educ ~ nearc4"),
    "spare, with gaps": (
        "'exper | educ ~ nearc4 + fatheduc + motheduc'",
        "exper | educ ~ nearc4 + fatheduc + motheduc",
    ),
    "two": ("'black | educ + exper ~ nearc4 + age + KWW'", "black | educ + exper ~ nearc4 + age + KWW"),
    "effects": (
        "'black | age + south | educ ~ nearc4 + nearc2', weight := weight",
        "black | age + south | educ ~ nearc4 + nearc2, weights = ~weight",
    ),
    "robust": ("'1 | educ ~ factor(age)', se := 'hc1'", "1 | educ ~ factor(age), vcov = 'hetero'"),
    "clustered": (
        "'black | south | educ ~ nearc4', cluster := exper",
        "black | south | educ ~ nearc4, cluster = ~exper",
    ),
    "no intercept": ("'0 + exper | educ ~ nearc4'", "0 + exper | educ ~ nearc4"),
}


@pytest.mark.parametrize("name", MODELS)
def test_as_fixest(con, name):
    ours, theirs = MODELS[name]
    load_data(con, "card")
    model = one(con, f"ols(lwage, t, formula := {ours})")
    fit = f"m <- fixest::feols(lwage ~ {theirs}, data = d, fixef.tol = 1e-11, notes = FALSE); "
    table = r("card", fit + "t <- fixest::coeftable(m); t[order(startsWith(rownames(t), 'fit_')), ]", 4)
    assert_close(table_of(model["coefficients"]), table, rel=1e-6, abs=1e-12)
    first = "sapply(fixest::fitstat(m, 'ivwald1'), function(test) test$stat)"
    assert_close(field(model["first_stage"], "statistic"), r("card", fit + first), rel=1e-6)
    if name in ("spare, with gaps", "two"):
        test = r("card", fit + "unlist(fixest::fitstat(m, 'sargan')$sargan[c('stat', 'df', 'p')])")
        assert_close(list(model["overidentification"].values()), test, rel=1e-6)


def test_cards_return_to_schooling(con):
    load_data(con, "card")
    regions = " + ".join(f"reg66{number}" for number in range(2, 10))
    call = f"ols(lwage, t, formula := 'exper + expersq + black + smsa + south + smsa66 + {regions} | educ ~ nearc4')"
    assert_close(one(con, call)["coefficients"][-1], {"term": "educ", "estimate": 0.1315, "std_error": 0.055}, abs=5e-5)
    assert "First stage of educ: F 13.26 on 1 df" in one(con, f"model_summary({call})")


def test_under_robust_errors_the_test_is_hansens(con):
    load_data(con, "card")
    d = data("card").assign(one=1.0)
    x, z = d[["one", "exper", "educ"]].to_numpy(), d[["one", "exper", "nearc4", "nearc2", "south"]].to_numpy()
    fit = IVGMM(d["lwage"].to_numpy(), x, z).fit(
        maxiter=2, optim_args={"disp": 0, "gtol": 1e-10}, wargs={"centered": False}
    )
    found = one(con, "ols(lwage, t, formula := 'exper | educ ~ nearc4 + nearc2 + south', se := 'hc0')")
    assert_close(found["overidentification"], {"statistic": fit.jval, "df": 2.0}, rel=1e-4)


def test_weak_and_useless_instruments(con):
    load_data(con, "card")
    rows = "(SELECT *, hash(id) % 2 AS noise, 2 * exper AS twice FROM t) t"
    assert "instruments are weak" in one(con, "model_summary(ols(lwage, t, formula := 'exper | educ ~ noise'))", rows)
    for formula in ("exper | educ ~ twice", "1 | educ + exper ~ nearc4", "1 | nearc4 | educ ~ nearc4"):
        model = one(con, f"ols(lwage, t, formula := '{formula}')", rows)
        assert set(field(model["coefficients"], "estimate")) == {None}
        assert "do not identify" in model["note"]


def test_predicts_from_the_terms_themselves(con):
    load_data(con, "card")
    call = "ols(lwage, t, formula := 'exper | educ ~ nearc4')"
    estimates = field(one(con, call)["coefficients"], "estimate")
    assert_close(one(con, f"predict({call}, {{exper: 3, educ: 12}})"), np.dot(estimates, [1, 3, 12]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("glm(wage, t, formula := 'exper | educ ~ nearc4')", "only ols takes"),
        ("ols(wage, t, formula := 'educ | educ ~ nearc4')", "must stand only here"),
        ("ols(wage, t, formula := 'exper | educ ~ exper')", "no other predictor"),
        ("ols(wage, t, formula := 'wage ~ exper | educ ~ nearc4')", "only the right side"),
        ("ols(wage, t, formula := 'exper | educ ~ nearc4 | south')", "The parts are"),
        ("ols(wage, t, formula := 'exper | educ ~ nearc4', se := 'hc3')", "not for instruments"),
        ("ols(wage, t, formula := 'exper | educ ~ nearc4', missing := 'impute')", "would bias"),
    ],
)
def test_refusals(con, call, message):
    load_data(con, "card")
    with pytest.raises(duckdb.Error, match=message):
        one(con, call)


@pytest.mark.parametrize("effects", ["", "| shop"])
def test_instruments_that_move_two_terms_alike_are_weak(con, effects):
    z1, z2, noise_a, noise_b, y = np.random.default_rng(2).normal(size=(5, 500))
    load(con, z1=z1, z2=z2, a=z1 + noise_a, alike=z1 + noise_b, apart=z2 + noise_b, y=y, shop=np.arange(500) % 7)
    model = one(con, f"ols(y, t, formula := '1 {effects} | a + alike ~ z1 + z2')")
    assert min(field(model["first_stage"], "statistic")) > 100
    assert "tell the endogenous terms apart" in model["note"]
    assert one(con, f"ols(y, t, formula := '1 {effects} | a + apart ~ z1 + z2').note") is None
