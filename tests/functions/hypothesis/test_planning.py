import duckdb
import numpy as np
import pytest
from statsmodels.stats.power import TTestIndPower

from tests.r import r
from tests.support import ALTERNATIVES, STATSMODELS_SIDE, assert_close, one


@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize("size", [0.02, 0.5, 1.2])
def test_power_and_sample_size_agree_with_statsmodels(con, size, alternative):
    effect, side = -size if alternative == "less" else size, STATSMODELS_SIDE[alternative]
    power = TTestIndPower().power(effect, 20, 0.1, alternative=side)
    assert_close(one(con, f"ttest_power({effect}, 20, 0.1, '{alternative}')", ""), power, rel=1e-9)
    n = one(con, f"ttest_sample_size({effect}, 0.9, alternative := '{alternative}')", "")
    assert TTestIndPower().power(effect, n - 1, 0.05, alternative=side) < 0.9
    assert TTestIndPower().power(effect, n, 0.05, alternative=side) >= 0.9


def test_extreme_effects(con):
    sizes = "ttest_sample_size(0), ttest_sample_size(-1, alternative := 'greater'), ttest_sample_size(50)"
    assert one(con, f"[{sizes}]", "") == [None, None, 2]
    assert one(con, "ttest_power(3, 1e6)", "") == 1


@pytest.mark.parametrize(
    "slip",
    ["ttest_sample_size(0.1, 0.05)", "ttest_sample_size(0.1, 0.2)", "ttest_power(0.5, 64, 0.95)", "mean_ci(1, 0.05)"],
)
def test_a_level_in_the_wrong_place_is_refused(con, slip):
    with pytest.raises(duckdb.BinderException, match=r"is 0\.\d+, but must be above"):
        one(con, slip, "")


def test_the_power_at_a_tiny_alpha_is_tiny(con):
    assert one(con, "[ttest_power(0.5, 10, 5e-324), ttest_power(0.5, 10, 1e-300)]", "") == pytest.approx(
        [0, 0], abs=1e-200
    )


@pytest.mark.parametrize(("alternative", "theirs"), [("two-sided", "two.sided"), ("greater", "one.sided")])
@pytest.mark.parametrize(("rate", "lift"), [(0.05, 0.1), (0.5, 0.8), (0.0002, 0.03)])
def test_power_and_sample_size_of_a_rate_agree_with_r(con, rate, lift, alternative, theirs):
    test = f"power.prop.test(p1 = {rate}, p2 = {rate} * (1 + {lift}), sig.level = 0.1, alternative = '{theirs}'"
    power, n = r("nile", f"c({test}, n = 30)$power, {test}, power = 0.9, tol = 1e-9)$n)")
    assert_close(one(con, f"prop_power({rate}, {lift}, 30, 0.1, '{alternative}')", ""), power, rel=1e-9)
    assert one(con, f"prop_sample_size({rate}, {lift}, 0.9, 0.1, '{alternative}')", "") == np.ceil(n)


def test_a_lift_that_no_rate_can_have(con):
    assert one(con, "[prop_sample_size(0.05, 0), prop_sample_size(0, 0.1)]", "") == [None, None]
    with pytest.raises(duckdb.Error, match=r"lift is 10.*relative"):
        one(con, "prop_sample_size(0.2, 10)", "")


@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize("n", [3, 50, 1e7])
def test_the_least_detectable_effect_has_the_power_asked_for(con, n, alternative):
    effect = one(con, f"min_detectable_effect(15, {n}, 0.7, 0.1, '{alternative}')", "")
    assert_close(TTestIndPower().power(effect / 15, n, 0.1, alternative=STATSMODELS_SIDE[alternative]), 0.7, rel=1e-8)
