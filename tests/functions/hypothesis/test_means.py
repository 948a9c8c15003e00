import datetime

import duckdb
import numpy as np
import pytest
from scipy import stats
from statsmodels.stats import weightstats

from tests.support import ALTERNATIVES, STATSMODELS_SIDE, assert_close, load, one


def fields_of(result, confidence):
    low, high = result.confidence_interval(confidence)
    return {
        "statistic": result.statistic,
        "df": float(result.df),
        "p_value": result.pvalue,
        "ci_low": low,
        "ci_high": high,
    }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize("equal_var", [False, True])
def test_two_samples_agree_with_scipy(con, seed, alternative, equal_var):
    random = np.random.default_rng(seed)
    a, b = random.normal(1, 3, random.integers(2, 3000)), random.normal(size=random.integers(2, 50))
    pooled = ((len(a) - 1) * a.var(ddof=1) + (len(b) - 1) * b.var(ddof=1)) / (len(a) + len(b) - 2)
    expected = fields_of(stats.ttest_ind(a, b, equal_var=equal_var, alternative=alternative), 0.9)
    expected |= {
        "estimate": a.mean() - b.mean(),
        "effect_size": (a.mean() - b.mean()) / pooled**0.5,
        "n": len(a) + len(b),
    }
    options = f"equal_var := {equal_var}, alternative := '{alternative}', confidence := 0.9"
    load(con, x=np.r_[a, b], g=["treated"] * len(a) + ["control"] * len(b))
    assert_close(one(con, f"ttest_ind(if(g = 'treated', x, NULL), if(g = 'control', x, NULL), {options})"), expected)
    expected |= {
        "baseline": "control",
        "n_baseline": len(b),
        "mean_baseline": b.mean(),
        "mean_comparison": a.mean(),
    }
    assert_close(one(con, f"ttest(x, g, {options})"), expected)


@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_paired_and_one_sample_agree_with_scipy(con, alternative):
    a, b = np.random.default_rng(0).normal(1, 2, (2, 40))
    load(con, a=[*a, None], b=[*b, 3])
    paired = fields_of(stats.ttest_rel(a, b, alternative=alternative), 0.95)
    assert_close(one(con, f"ttest_paired(a, b, alternative := '{alternative}')"), paired)
    single = fields_of(stats.ttest_1samp(a, 0.5, alternative=alternative), 0.95)
    single |= {"estimate": a.mean(), "effect_size": (a.mean() - 0.5) / a.std(ddof=1)}
    assert_close(one(con, f"ttest_1samp(a, 0.5, alternative := '{alternative}')"), single)


@pytest.mark.parametrize(
    ("labels", "first"),
    [
        ("if(high, 10, 9)", 9),
        ("if(high, '10', '9')", "10"),
        ("if(high, 'a', 'z')::ENUM('z', 'a')", "z"),
        ("high", False),
        ("if(high, 1.5, -2.5)", -2.5),
        ("9223372036854775807 - high::INT", 2**63 - 2),
        ("-9223372036854775807 + high::INT", 1 - 2**63),
        ("18446744073709551615::UBIGINT - high::UBIGINT", 2**64 - 2),
        ("DATE '2024-05-01' + high::INT", datetime.date(2024, 5, 1)),
        ("if(high, 'ünïcödé and rather long', '')", ""),
    ],
)
def test_the_baseline_sorts_first_in_its_own_type(con, labels, first):
    assert_close(
        one(con, f"ttest(x, {labels})", x=[1, 2, 3, 4], high=[True, False] * 2),
        {"baseline": first, "n_baseline": 2},
    )


def test_a_chosen_baseline(con):
    load(con, x=[1, 2, 5, 6], g=[1, 1, 2, 2])
    assert_close(one(con, "ttest(x, g, baseline := 2)"), {"estimate": -4.0, "baseline": 2, "comparison": 1})
    assert_close(one(con, "ttest(x, g, 2) FILTER (g = 1)"), {"baseline": 2, "n_baseline": 0, "mean_comparison": 1.5})
    with pytest.raises(duckdb.InvalidInputException, match="baseline is 3, but must be one of the labels of grp: 1, 2"):
        one(con, "ttest(x, g, baseline := 3)")
    for wrong in ("1.5", "'one'"):
        with pytest.raises(duckdb.BinderException, match=f"baseline is {wrong}, but must be a label of grp"):
            one(con, f"ttest(x, g, baseline := {wrong})")


def test_a_third_label_is_an_error(con):
    with pytest.raises(duckdb.InvalidInputException, match=r"ttest: .*'a', 'b', 'c'.*FILTER.*ttest_ind"):
        one(con, "ttest(x, g)", x=[1, 2, 3], g=["c", "a", "b"])


def test_flat_groups(con):
    load(con, x=[3, 3, 3, 3, 3, 3, 3, 3, 4, 6, 11], g=list("aaabbaaabbb"), segment=[0] * 5 + [1] * 6)
    flat, varied = one(con, "list(r ORDER BY segment)", "(SELECT segment, ttest(x, g) AS r FROM t GROUP BY ALL)")
    assert_close(flat, {"statistic": None, "p_value": None, "n": 5, "mean_baseline": 3, "estimate": 0})
    assert_close(varied, {"statistic": 1.921537845661, "df": 2.0, "p_value": 0.19461273374317}, rel=1e-12)


def test_p_value_at_large_n(con):
    n = 40_000_001  # values of -1 and 1 in turn and one 0: the mean is 0 and the standard deviation 1
    found = one(con, f"ttest_1samp(if(i = 0, 0, i % 2 * 2 - 1), mu := {-1.5 / n**0.5!r})", f"range({n}) t(i)")
    assert_close(found, {"statistic": 1.5, "df": 4e7, "p_value": 0.13361441043019})


def test_a_shared_offset_and_a_far_tail(con):
    a, b = np.tile([0, 1, 3], 50), np.tile([9, 12, 13], 50)
    expected = stats.ttest_ind(a, b, equal_var=False)
    assert expected.pvalue < 1e-100
    assert_close(one(con, "ttest_ind(1e15 + a, 1e15 + b)", a=a, b=b), fields_of(expected, 0.95))


@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_z_tests_agree_with_statsmodels(con, alternative):
    a, b = np.split(np.random.default_rng(0).normal(size=100), [30])
    load(con, x=np.r_[a, b], g=[1] * 30 + [0] * 70)
    side = STATSMODELS_SIDE[alternative]
    for equal_var, usevar in ((False, "unequal"), (True, "pooled")):
        compared = weightstats.CompareMeans.from_data(a, b)
        expected = *compared.ztest_ind(side, usevar), *compared.zconfint_diff(0.05, side, usevar)
        found = one(con, f"ztest(x, g, equal_var := {equal_var}, alternative := '{alternative}')")
        assert_close([found[name] for name in ("statistic", "p_value", "ci_low", "ci_high")], expected)
    z, p = weightstats.ztest(a, value=0.2, alternative=side)
    assert_close(
        one(con, f"ztest_1samp(x, 0.2, alternative := '{alternative}') FILTER (g = 1)"), {"statistic": z, "p_value": p}
    )
    assert_close(one(con, "ztest_1samp(x, sigma := 2) FILTER (g = 1)"), {"statistic": a.mean() / 2 * 30**0.5})


def test_the_default_baseline_ignores_letter_case(con):
    load(con, x=[1, 2, 3, 5, 6, 10], g=["control"] * 3 + ["Variant"] * 3)
    for call in ("ttest(x, g)", "ab_test(x, g)", "tukey_hsd(x, g)[1]"):
        assert_close(one(con, call), {"baseline": "control", "comparison": "Variant", "estimate": 5.0})
    assert one(con, "fisher_exact(g, x > 2).estimate") > 1


def test_a_third_label_is_named_even_if_python_cannot_hold_it(con):
    with pytest.raises(duckdb.InvalidInputException, match="at least three: '2020-01-01', '2020-01-02', 'infinity'"):
        one(con, "ttest(1, g::DATE)", g=["2020-01-01", "2020-01-02", "infinity"])
