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
    "logrank(x, yes, three)",
    "compare_models(glm(count, struct_pack(x)), glm(count, struct_pack(x, y, two)))",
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
    "glm(count, struct_pack(x)).coefficients[2]": 0,
    "glm(count * two, struct_pack(x), 'quasipoisson').coefficients[2]": 0,
    "glm(x, struct_pack(y), 'gamma').coefficients[2]": 0,
    "cox(exp(x), yes, struct_pack(y)).coefficients[1]": 0,
    "predict_interval(ols(x, struct_pack(y)), {y: 11}, kind := 'mean')": 10,
    "predict_interval(logistic(yes, struct_pack(y)), {y: 11})": 0.4,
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
            count=np.random.default_rng(1).poisson(3, size),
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


def test_a_prediction_interval_covers_a_new_row(con):
    fits = "(SELECT trial, ols(x, struct_pack(y)) AS model FROM t GROUP BY trial)"
    interval = f"(SELECT x, unnest(predict_interval(model, t)) FROM t JOIN {fits} AS f ON t.trial = f.trial + 1)"
    assert one(con, "avg((x BETWEEN ci_low AND ci_high)::INT)", interval) == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize("fit", ["ols(y", "logistic(y > 0", "glm(round(exp(y / 2))"])
def test_clustered_errors_cover_where_classic_ones_do_not(con, fit):
    """Both x and the noise are largely shared within each of 80 clusters of 8 rows."""
    random, trials = np.random.default_rng(0), 600
    x, y = (random.normal(size=(2, trials * 80, 1)) + random.normal(0, 0.5, (2, trials * 80, 8))).reshape(2, -1)
    load(con, "clustered", x=x, y=y, team=np.arange(len(x)) // 8, trial=np.arange(len(x)) // 640)

    def coverage(option):
        slopes = f"(SELECT {fit}, struct_pack(x){option}).coefficients[2] AS r FROM clustered GROUP BY trial)"
        return one(con, "avg((0 BETWEEN r.ci_low AND r.ci_high)::INT)", slopes)

    assert coverage(", cluster := team") == pytest.approx(0.945, abs=0.03)
    assert coverage("") < 0.87


def test_kaplan_meiers_interval_covers(con):
    """Half have had the event by time 10. The rows are censored at y + 1."""
    curves = "(SELECT kaplan_meier(least(x, y + 1), x <= y + 1) AS curve FROM t GROUP BY trial)"
    at_10 = f"(SELECT [step FOR step IN curve IF step.time <= 10][-1] AS r FROM {curves})"
    assert one(con, "avg((0.5 BETWEEN r.ci_low AND r.ci_high)::INT)", at_10) == pytest.approx(0.95, abs=0.03)
