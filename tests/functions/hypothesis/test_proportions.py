import pytest
from scipy import stats
from statsmodels.stats import proportion

from tests.support import ALTERNATIVES, STATSMODELS_SIDE, assert_close, load_groups, one


def outcomes(successes, n):
    return [True] * successes + [False] * (n - successes)


@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_prop_test_agrees_with_statsmodels(con, alternative):
    load_groups(con, outcomes(31, 200), outcomes(90, 370))
    z, p = proportion.proportions_ztest([90, 31], [370, 200], alternative=STATSMODELS_SIDE[alternative])
    expected = {"statistic": z, "p_value": p, "effect_size": proportion.proportion_effectsize(90 / 370, 31 / 200)}
    if alternative == "two-sided":
        expected["ci_low"], expected["ci_high"] = proportion.confint_proportions_2indep(90, 370, 31, 200, "wald")
    assert_close(one(con, f"prop_test(x, g, alternative := '{alternative}')"), expected)


@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize(("k", "n"), [(0, 7), (7, 7), (13, 30), (1700, 5000)])
def test_binom_test_agrees_with_scipy(con, k, n, alternative):
    result = stats.binomtest(k, n, 0.3, alternative)
    low, high = map(float, result.proportion_ci(0.9))
    expected = {"statistic": k, "estimate": k / n, "p_value": result.pvalue, "ci_low": low, "ci_high": high}
    assert_close(one(con, f"binom_test(x, 0.3, '{alternative}', 0.9)", x=outcomes(k, n)), expected, rel=1e-9)


@pytest.mark.parametrize("call", ["prop_test(x, g{})", "binom_test(x, 0.2{})", "prop_ci(x{})"])
def test_a_weight_is_a_count_of_rows(con, call):
    load_groups(con, outcomes(31, 200), outcomes(90, 370))
    counted = one(con, call.format(", weight := n"), "(SELECT x, g, count(*) AS n FROM t GROUP BY ALL)")
    assert_close(counted, one(con, call.format("")))
