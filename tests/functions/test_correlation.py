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
