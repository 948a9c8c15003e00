import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.diagnostic import normal_ad

from tests.support import assert_close, one, result_of


@pytest.mark.parametrize("seed", range(12))
def test_agree_with_scipy_and_statsmodels(con, seed):
    x = (np.random.default_rng(seed).gamma(200, size=8 + seed**3) * 16).round()
    assert_close(one(con, "shapiro(x)", x=x + 1e12), result_of(stats.shapiro(x)), rel=1e-9)
    assert_close(one(con, "jarque_bera(x)"), result_of(stats.jarque_bera(x)), rel=1e-9)
    assert_close(one(con, "anderson(x)"), dict(zip(("statistic", "p_value"), normal_ad(x), strict=True)), rel=1e-9)


@pytest.mark.filterwarnings("ignore:scipy.stats.shapiro")
def test_outside_an_approximations_range_only_the_statistic_stays(con):
    x = np.random.default_rng(0).exponential(size=5001)
    assert_close(one(con, "shapiro(x)", x=x), {"statistic": stats.shapiro(x).statistic, "p_value": None})
    assert 0 < one(con, "anderson(x).p_value") < 1e-150
    assert_close(one(con, "anderson(x)", x=x[:7]), {"statistic": normal_ad(x[:7])[0], "p_value": None})
