import numpy as np
import pytest
from scipy import optimize

from tests.support import assert_close, load, one


@pytest.mark.parametrize("long_only", [True, False])
@pytest.mark.parametrize("target", [None, 0.5, 0.95])
def test_agrees_with_a_general_solver(con, long_only, target):
    random = np.random.default_rng(0)
    returns = random.normal(size=(250, 1)) * [1, 2, 3, 0.5, 1] + random.normal(
        [0.1, 0.6, 0.3, 0, 1], [1, 1, 1, 0.3, 4], (250, 5)
    )
    load(con, **dict(zip("abcde", returns.T / 100, strict=True)))
    mean, covariance = returns.mean(axis=0), np.cov(returns.T)
    target = target and mean.min() + target * np.ptp(mean)
    constraints = [optimize.LinearConstraint(np.ones(5), 1, 1)] + [
        optimize.LinearConstraint(mean, target or 0, target or 0)
    ] * bool(target)
    best = optimize.minimize(
        lambda w: w @ covariance @ w,
        np.full(5, 0.2),
        jac=lambda w: 2 * covariance @ w,
        bounds=[(0 if long_only else None, None)] * 5,
        constraints=constraints,
        tol=1e-14,
    )
    found = one(con, f"portfolio(struct_pack(a, b, c, d, e), {target / 100 if target else 'NULL'}, {long_only})")
    assert_close(found["weights"], dict(zip("abcde", best.x, strict=True)), abs=1e-6)
    assert_close(found, {"risk": best.fun**0.5 / 100, "expected_return": mean @ best.x / 100}, rel=1e-6)


def test_a_target_out_of_reach_and_a_riskless_asset(con):
    load(con, a=[0.1, -0.05, 0.04], cash=[0.01] * 3)
    assert one(con, "portfolio(struct_pack(a, cash), 0.5)") == {
        "weights": None,
        "expected_return": None,
        "risk": None,
        "n": 3,
    }
    assert_close(one(con, "portfolio(struct_pack(a, cash)).weights"), {"a": 0.0, "cash": 1.0}, abs=1e-12)
    assert_close(one(con, "portfolio(struct_pack(a, cash), 0.03).weights"), {"a": 1.0, "cash": 0.0}, abs=1e-12)
