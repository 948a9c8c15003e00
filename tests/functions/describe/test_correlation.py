import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support import ALTERNATIVES, assert_close, field, load, one

TESTS = {"pearson": stats.pearsonr, "spearman": stats.spearmanr, "kendall": stats.kendalltau}


def related(rows, digits):
    x, noise = np.random.default_rng(rows).normal(size=(2, rows))
    return {"x": x.round(digits), "y": (x / 3 + noise).round(digits)}


@pytest.mark.parametrize(("rows", "digits"), [(8, 9), (30, 0), (3000, 1), (3000, 15)])
@pytest.mark.parametrize("method", TESTS)
def test_correlations_and_their_tests_agree_with_scipy(con, rows, digits, method):
    data = related(rows, digits)
    load(con, **data)
    for alternative in ALTERNATIVES:
        result = TESTS[method](*data.values(), alternative=alternative)
        expected = {"estimate": result.statistic, "p_value": result.pvalue, "n": rows}
        if method == "spearman" and rows == 8:  # SciPy approximates, and this counts all orders
            orders = np.array(list(itertools.permutations(stats.rankdata(data["y"]) - 4.5)))
            rho = (orders @ (stats.rankdata(data["x"]) - 4.5) / 42).round(9)
            less, greater = np.mean(rho <= rho[0]), np.mean(rho >= rho[0])
            expected["p_value"] = {"less": less, "greater": greater}.get(alternative, 2 * min(less, greater))
        if method == "pearson":
            expected["ci_low"], expected["ci_high"] = result.confidence_interval(0.9)
        assert_close(one(con, f"corr_test(x, y, '{method}', '{alternative}', 0.9)"), expected, rel=1e-9)
    if method != "pearson":
        assert_close(one(con, f"{method}(x, y)"), result.statistic)


def test_a_perfect_correlation(con):
    assert_close(one(con, "corr_test(x, 1 - x / 7)", x=[1, 2, 3, 5, 9]), {"estimate": -1, "p_value": 0, "ci_high": -1})


@pytest.mark.parametrize("rows", [20, 5000])
def test_matrices_are_pairwise_complete_as_in_pandas(con, rows):
    random = np.random.default_rng(0)
    values = (random.normal(size=(rows, 3)) @ random.normal(size=(3, 3)) * 64).round()
    frame = pd.DataFrame(np.where(random.random(values.shape) < 0.2, np.nan, values), columns=["a", "b", "c"])
    load(con, **{name: frame[name].to_numpy() for name in frame})
    covariances = one(con, "cov_matrix(struct_pack(a := a + 1e12, b, c))")
    assert_close(field(covariances, "estimate"), frame.cov().to_numpy().ravel())
    assert field(covariances, "n") == (frame.notna().T.astype(int) @ frame.notna()).to_numpy().ravel().tolist()
    assert [row["x"] + row["y"] for row in covariances[:4]] == ["aa", "ab", "ac", "ba"]
    for method in TESTS:
        found = one(con, f"corr_matrix(struct_pack(a, b, c), '{method}')")
        assert_close(field(found, "estimate"), frame.corr(method).to_numpy().ravel())


# R 4.5: i <- 0:(n - 1); cor.test(i, (i * 37) %% 101 + i / 7.001, method = ..., alternative = ...)$p.value
@pytest.mark.parametrize(
    ("method", "n", "expected"),
    [
        ("spearman", 6, [0.136111111111111, 0.948611111111111, 0.0680555555555555]),
        ("spearman", 9, [0.0967978395061728, 0.957137345679012, 0.0483989197530864]),
        ("spearman", 10, [0.278965216116318, 0.868556608237655, 0.139482608058159]),
        ("spearman", 50, [0.273319003897692, 0.86348798645198, 0.136659501948846]),
        ("kendall", 49, [0.424773563051599, 0.792570785029121, 0.212386781525799]),
        ("kendall", 50, [0.238221047025383, 0.880889476487308, 0.119110523512692]),
    ],
)
def test_rank_correlations_are_exact_where_r_is(con, method, n, expected):
    calls = [f"corr_test(i, i * 37 % 101 + i / 7.001, '{method}', '{side}').p_value" for side in ALTERNATIVES]
    assert_close([one(con, call, f"range({n}) t(i)") for call in calls], expected)


def test_the_ends_of_spearmans_exact_test(con):
    call = "corr_test(x, y, 'spearman').p_value"
    assert_close(one(con, call, x=range(6), y=[1, 2, 3, 4, 6, 5]), 1 / 60)
    assert_close(one(con, call, x=range(30), y=range(30)), 2 / math.factorial(30))  # where R's series gives 0
    # R 4.5: i <- 0:(n - 1); cor.test(i, (i * 37) %% 101 + i / 170.001, method = "spearman")$p.value
    for n, expected in {1289: 0.00646100808045376, 1290: 0.00739437206385834, 1291: 0.00702733105270718}.items():
        i = np.arange(n)
        assert_close(one(con, call, x=i, y=i * 37 % 101 + i / 170.001), expected)
