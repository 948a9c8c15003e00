import numpy as np
import pytest
from scipy import stats

from tests.support import ALTERNATIVES, assert_close, load, load_groups, one, result_of


@pytest.mark.parametrize("sizes", [(1, 1), (3, 5), (8, 300), (9, 9), (700, 1100)])
@pytest.mark.parametrize("digits", [1, 15])
@pytest.mark.filterwarnings("ignore:ks_2samp. Exact calculation unsuccessful")
def test_two_samples_agree_with_scipy(con, sizes, digits):
    random = np.random.default_rng(sizes)
    a, b = random.normal(0, 1, sizes[0]).round(digits), random.normal(0.4, 1, sizes[1]).round(digits)
    load_groups(con, a, b)
    for alternative in ALTERNATIVES:
        option = f"alternative := '{alternative}'"
        assert_close(
            one(con, f"mannwhitney(x, g, {option})"), result_of(stats.mannwhitneyu(b, a, alternative=alternative))
        )
        assert_close(one(con, f"ks_test(x, g, {option})"), result_of(stats.ks_2samp(b, a, alternative)))


@pytest.mark.parametrize(("rows", "digits"), [(2, 9), (8, 0), (9, 1), (14, 0), (50, 9), (51, 9), (900, 1)])
def test_wilcoxon_agrees_with_scipy(con, rows, digits):
    a, b = (np.random.default_rng(rows).normal([[0.5], [0]], 1, (2, rows)) * 10**digits).round()
    load(con, a=a, b=b)
    for alternative in ALTERNATIVES:
        assert_close(
            one(con, f"wilcoxon(a, b, '{alternative}')"), result_of(stats.wilcoxon(a, b, alternative=alternative))
        )


@pytest.mark.parametrize("digits", [0, 15])
def test_kruskal_agrees_with_scipy(con, digits):
    samples = [np.random.default_rng(n).normal(size=n).round(digits) for n in (1, 9, 40, 700)]
    load_groups(con, *samples)
    assert_close(one(con, "kruskal(x, g)"), result_of(stats.kruskal(*samples)) | {"df": 3, "n": 750})


def test_all_tied_is_undefined(con):
    load_groups(con, [1] * 20, [1] * 30)
    assert one(con, "[mannwhitney(x, g).p_value, kruskal(x, g).p_value, wilcoxon(x, x).p_value]") == [None] * 3
