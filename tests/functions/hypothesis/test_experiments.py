import duckdb
import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.power import TTestIndPower

from tests.support import (
    ALTERNATIVES,
    STATSMODELS_SIDE,
    assert_close,
    load,
    one,
    result_of,
)


@pytest.mark.parametrize("cuped", [False, True])
def test_ab_test_is_welch_on_the_adjusted_values(con, cuped):
    random = np.random.default_rng(0)
    arm, earlier = random.random(900) < 0.3, random.gamma(2, 10, 900)
    x = earlier + random.normal(2 * arm, 5)
    load(con, x=x, arm=arm, earlier=earlier)
    adjusted = x - cuped * np.polyfit(earlier, x, 1)[0] * (earlier - earlier.mean())
    a, b = adjusted[~arm], adjusted[arm]
    welch, relative = stats.ttest_ind(b, a, equal_var=False), b.mean() / a.mean()
    margin = stats.t.ppf(0.975, welch.df) * relative * np.hypot(stats.sem(a) / a.mean(), stats.sem(b) / b.mean())
    lift = {"lift": relative - 1, "lift_ci_low": relative - 1 - margin, "lift_ci_high": relative - 1 + margin}
    found = one(con, f"ab_test(x, arm, covariate := {'earlier' if cuped else 'NULL'})")
    assert_close(found, result_of(welch) | lift | {"mean_baseline": a.mean(), "df": welch.df})


def test_a_constant_covariate_changes_nothing(con):
    load(con, x=[1, 2, 4, 7, 9, 10], g=[0, 0, 0, 1, 1, 1])
    assert_close(one(con, "ab_test(x, g, 0.1)"), one(con, "ab_test(x, g)"))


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
