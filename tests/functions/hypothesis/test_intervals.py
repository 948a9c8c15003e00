import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from tests.support import assert_close, load, one


def ends(interval):
    return dict(zip(("ci_low", "ci_high"), map(float, interval), strict=True))


def test_mean_ci(con):
    x = np.random.default_rng(0).normal(size=12)
    assert_close(one(con, "mean_ci(x, 0.9)", x=x), ends(stats.t.interval(0.9, 11, x.mean(), stats.sem(x))))
    assert_close(one(con, "mean_ci(x, sigma := 2)"), ends(stats.norm.interval(0.95, x.mean(), 2 / 12**0.5)))


@pytest.mark.parametrize("k", [0, 3, 20])
def test_prop_ci(con, k):
    assert_close(
        one(con, f"prop_ci(i < {k})", "range(20) t(i)"), ends(proportion_confint(k, 20, method="wilson")), abs=1e-15
    )


@pytest.mark.parametrize("method", ["bca", "percentile", "basic"])
@pytest.mark.parametrize(
    ("statistic", "function"),
    [
        ("'mean'", np.mean),
        ("'sd'", lambda x, axis: np.std(x, axis, ddof=1)),
        ("'median'", np.median),
        ("0.7", lambda x, axis: np.quantile(x, 0.7, axis)),
    ],
)
def test_bootstrap_agrees_with_scipy_within_its_chance_error(con, method, statistic, function):
    x = np.random.default_rng(0).gamma(3, size=150)
    result = stats.bootstrap([x], function, n_resamples=20_000, method=method, rng=0, confidence_level=0.9)
    found = one(con, f"bootstrap_ci(x, {statistic}, 20_000, '{method}', 0.9)", x=x)
    assert_close(found, {"estimate": function(x, axis=0)})
    assert_close(found, {"std_error": result.standard_error}, rel=0.03)
    assert_close(found, ends(result.confidence_interval), abs=0.2 * result.standard_error)


def test_one_seed_gives_one_answer(con):
    load(con, x=np.random.default_rng(0).normal(size=300))
    first = one(con, "bootstrap_ci(x, seed := 4)")
    assert first == one(con, "bootstrap_ci(x, seed := 4)", "(FROM t ORDER BY hash(x))")
    assert first != one(con, "bootstrap_ci(x, seed := 5)")
