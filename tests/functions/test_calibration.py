"""Under the null, each test rejects about 5% of the time and each interval covers about 95%."""

import numpy as np
import pytest

from tests.support import connect, load, one

TRIALS, ROWS = 1000, 120
SLACK = 3.3 * np.sqrt(0.05 * 0.95 / TRIALS)

# x and y are normal with mean 10 and sd 1; yes has the chance 0.4; all columns are independent.
P_VALUES = [
    *(f"{name}(x, two)" for name in ("ttest", "ztest", "ab_test", "ftest", "mannwhitney")),
    *(f"{name}(x, three)" for name in ("anova", "levene", "bartlett", "kruskal")),
    *(f"{name}(x, y)" for name in ("ttest_ind", "ttest_paired", "wilcoxon", "corr_test")),
    "ttest_1samp(x, 10)",
    "ztest_1samp(x, 10, 1)",
    "ab_test(x + y, two, y)",
    "anova(x, three, false)",
    "prop_test(yes, two)",
    "chi2_test(two, three)",
    "chi2_gof(three)",
    "shapiro(x)",
    "anderson(x)",
    "corr_test(x, y, 'spearman')",
    "corr_test(x, y, 'kendall')",
    "anova_nway(x, struct_pack(two, three), ss_type := 3)[3]",
    "ancova(x, three, struct_pack(y))[1]",
    *(f"manova(struct_pack(x, y), three)[{row}]" for row in (1, 2, 3)),
    "{p_value: list_min([row.p_value FOR row IN tukey_hsd(x, three)])}",
]
CONSERVATIVE = ["binom_test(yes, 0.4)", "fisher_exact(yes, two)", "ks_test(x, two)", "jarque_bera(x)"]
INTERVALS = {
    "mean_ci(x)": 10,
    "prop_ci(yes)": 0.4,
    "bootstrap_ci(x, resamples := 500)": 10,
    "bootstrap_ci(x, 'median')": 10,
    "bootstrap_ci(x, 'sd', 500)": 1,
    "ttest(x, two)": 0,
    "prop_test(yes, two)": 0,
    "ftest(x, two)": 1,
    "corr_test(x, y, 'spearman')": 0,
    "corr_test(x, y, 'kendall')": 0,
    "{ci_low: ab_test(x * (1 + two), two).lift_ci_low, ci_high: ab_test(x * (1 + two), two).lift_ci_high}": 1,
}


@pytest.fixture(scope="module")
def con():
    random, size = np.random.default_rng(0), TRIALS * ROWS
    with connect() as connection:
        load(
            connection,
            trial=np.arange(size) // ROWS,
            x=random.normal(10, 1, size),
            y=random.normal(10, 1, size),
            yes=random.random(size) < 0.4,
            two=random.integers(0, 2, size),
            three=random.integers(0, 3, size),
        )
        yield connection


def share(con, call, condition):
    return one(con, f"avg(({condition})::INT)", f"(SELECT {call} AS r FROM t GROUP BY trial)")


@pytest.mark.parametrize("call", P_VALUES)
def test_rejects_one_in_twenty(con, call):
    assert share(con, call, "r.p_value < 0.05") == pytest.approx(0.05, abs=SLACK)


@pytest.mark.parametrize("call", CONSERVATIVE)
def test_a_discrete_or_asymptotic_test_rejects_a_little_less(con, call):
    assert 0.015 < share(con, call, "r.p_value < 0.05") < 0.05 + SLACK


@pytest.mark.parametrize(("call", "truth"), INTERVALS.items())
def test_covers_nineteen_in_twenty(con, call, truth):
    assert share(con, call, f"{truth} BETWEEN r.ci_low AND r.ci_high") == pytest.approx(0.95, abs=SLACK)
