import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.diagnostic import normal_ad

from tests.r import data, r
from tests.support import assert_close, one, result_of


@pytest.mark.parametrize("seed", range(12))
def test_agree_with_scipy_and_statsmodels(con, seed):
    x = (np.random.default_rng(seed).gamma(200, size=8 + seed**3) * 16).round()
    assert_close(one(con, "shapiro(x)", x=x + 1e12), result_of(stats.shapiro(x)), rel=1e-6)  # its quantiles are rough
    assert_close(one(con, "jarque_bera(x)"), result_of(stats.jarque_bera(x)), rel=1e-9)
    assert_close(one(con, "anderson(x)"), dict(zip(("statistic", "p_value"), normal_ad(x), strict=True)), rel=1e-9)


@pytest.mark.filterwarnings("ignore:scipy.stats.shapiro")
def test_outside_an_approximations_range_only_the_statistic_stays(con):
    x = np.random.default_rng(0).exponential(size=5001)
    assert_close(one(con, "shapiro(x)", x=x), {"statistic": stats.shapiro(x).statistic, "p_value": None}, rel=1e-9)
    assert 0 < one(con, "anderson(x).p_value") < 1e-150
    assert_close(one(con, "anderson(x)", x=x[:7]), {"statistic": normal_ad(x[:7])[0], "p_value": None})


def test_shapiro_agrees_with_r_at_every_size(con):
    sizes = [3, 4, 5, 6, 7, 11, 12, 13, 50, 1000]
    code = f"t(sapply(c({str(sizes)[1:-1]}), function(n) unlist(shapiro.test(d$lat[1:n])[1:2])))"
    for size, (statistic, p_value) in zip(sizes, r("quakes", code, 2), strict=True):
        found = one(con, "shapiro(x)", x=data("quakes").lat[:size].to_numpy())
        assert_close(found, {"statistic": statistic, "p_value": p_value}, rel=1e-9)
