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
    has_ties = len({*a, *b}) < sum(sizes)
    for alternative in ALTERNATIVES:
        option = f"alternative := '{alternative}'"
        method = "exact" if max(sizes) < 50 and not has_ties else "auto"
        expected = stats.mannwhitneyu(b, a, alternative=alternative, method=method)
        assert_close(one(con, f"mannwhitney(x, g, {option})"), result_of(expected))
        expected = result_of(stats.ks_2samp(b, a, alternative))
        if has_ties and len(a) * len(b) < 10_000:  # which SciPy ignores
            del expected["p_value"]
        assert_close(one(con, f"ks_test(x, g, {option})"), expected)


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


# R 4.5: ks.test(b, a, alternative = ...)$p.value
@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([0] * 8 + [1, 1, 2, 2], [0, 0, 1, 1, 1, 1, 1, 2, 2, 3], [0.0492912660095323, 0.0445112163378417, 1.0]),
        (
            [i * 5 % 11 for i in range(100)],
            [i * 7 % 11 + (i % 3 == 0) for i in range(99)],
            [0.985264248587282, 0.637513836747435, 1.0],
        ),
    ],
)
def test_ks_with_ties_is_exact_as_in_r(con, a, b, expected):
    load_groups(con, a, b)
    assert_close([one(con, f"ks_test(x, g, alternative := '{side}').p_value") for side in ALTERNATIVES], expected)


# R 4.5: wilcox.test(b, a)$p.value
@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([*range(1, 10), 12], [10, 11, *range(13, 21)], 4.33003528978761e-05),
        (range(49), np.arange(49) * 1.3 + 0.05, 0.0521315627998129),
        (range(49), np.arange(49) + 40.5, 7.7819694398603e-24),
        (range(49), np.arange(50) * 1.3 + 0.05, 0.0373364159206629),
    ],
)
def test_mannwhitney_is_exact_where_r_is(con, a, b, expected):
    load_groups(con, a, b)
    assert_close(one(con, "mannwhitney(x, g).p_value"), expected)
