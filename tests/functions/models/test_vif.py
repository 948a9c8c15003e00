import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.outliers_influence import variance_inflation_factor

from tests.r import load_data, r
from tests.support import PREDICTORS, assert_close, field, load_predictors, one


def test_terms_are_named_and_vif_agrees_with_statsmodels(con):
    _, x = load_predictors(con)
    terms = ["a", "region=north", "region=west", "b", "c"]
    assert field(one(con, f"ols(y, {PREDICTORS}).coefficients"), "term") == ["intercept", *terms]
    design = sm.add_constant(x / x.std(axis=0))
    expected = [{"term": term, "estimate": variance_inflation_factor(design, at + 1)} for at, term in enumerate(terms)]
    assert_close(one(con, f"vif({PREDICTORS})"), expected)


def test_vif_shows_every_term_of_an_exact_dependence(con):
    load_predictors(con)
    found = field(one(con, "vif(struct_pack(a, b, c, total := b + c, flat := 0.1))"), "estimate")
    assert_close(found, [one(con, "vif(struct_pack(a, b, c))[1].estimate"), np.inf, np.inf, np.inf, None])


@pytest.mark.parametrize("formula", ["income + education + type", "income * type + poly(education, 2)"])
def test_generalized_factors_agree_with_r(con, formula):
    load_data(con, "duncan")
    found = {row["predictor"]: [row["gvif"], row["df"]] for row in one(con, f"vif(t, '{formula}')")}
    assert_close(
        list(found.values()), r("duncan", f"suppressMessages(vif(lm(prestige ~ {formula}, d)))[, 1:2]", 2), rel=1e-8
    )
