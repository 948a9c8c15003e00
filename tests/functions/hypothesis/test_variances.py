import numpy as np
import pytest
from scipy import stats

from tests.support import assert_close, load_groups, one, result_of


@pytest.mark.parametrize("seed", range(3))
def test_levene_and_bartlett_agree_with_scipy(con, seed):
    random = np.random.default_rng(seed)
    samples = [random.normal(0, 9 + spread, random.integers(4, 400)).round() for spread in range(2 + seed)]
    load_groups(con, *samples)
    assert_close(one(con, "bartlett(1e12 + x, g)"), result_of(stats.bartlett(*samples)), rel=1e-9)
    for center in ("median", "mean"):
        assert_close(
            one(con, f"levene(1e12 + x, g, '{center}')"), result_of(stats.levene(*samples, center=center)), rel=1e-9
        )


def test_levene_of_pairs_is_undefined(con):
    load_groups(con, [0.1, 0.7], [0.2, 1.3])
    assert one(con, "levene(x, g, 'mean').statistic") is None


def test_ftest(con):
    a, b = np.split(np.random.default_rng(0).normal(size=40), [15])
    load_groups(con, a, b)
    f, null = b.var(ddof=1) / a.var(ddof=1), stats.f(24, 14)
    expected = {"statistic": f, "df": 24, "df_resid": 14, "p_value": 2 * min(null.cdf(f), null.sf(f))}
    assert_close(one(con, "ftest(x, g)"), expected | {"ci_low": f / null.ppf(0.975), "ci_high": f / null.ppf(0.025)})
    assert_close(
        one(con, "ftest(x, g, alternative := 'less')"),
        {"p_value": null.cdf(f), "ci_low": 0, "ci_high": f / null.ppf(0.05)},
    )
    assert_close(one(con, "ftest(x, g, alternative := 'greater')"), {"p_value": null.sf(f), "ci_high": np.inf})
