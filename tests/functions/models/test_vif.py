import numpy as np
import statsmodels.api as sm
from statsmodels.stats.outliers_influence import variance_inflation_factor

from tests.support import (
    PREDICTORS,
    assert_close,
    field,
    load_predictors,
    one,
)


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
