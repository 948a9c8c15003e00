import datetime
import os
from pathlib import Path

import arch
import numpy as np
import pytest
from arch.data import sp500

from tests.support import ROOT, assert_close, field, load, one

BENCHMARK = Path(os.environ.get("DUCKSTAT_DEM2GBP", ROOT.parent / "shared" / "series" / "dem2gbp.csv"))


@pytest.mark.skipif(not BENCHMARK.exists(), reason="set DUCKSTAT_DEM2GBP to a CSV file of fGarch's dem2gbp")
def test_it_gives_the_published_benchmark(con):
    """Of Fiorentini, Calzolari and Panattoni (1996)."""
    y = np.loadtxt(BENCHMARK, skiprows=1)
    load(con, y=y, i=np.arange(len(y)))
    model = one(con, "garch(y, i)")
    assert_close(field(model["coefficients"], "estimate"), [-0.00619041, 0.0107613, 0.153134, 0.805974], rel=2e-5)
    assert_close(model["log_likelihood"], -1106.608, rel=1e-6)


@pytest.fixture
def returns(con):
    y = 100 * sp500.load()["Adj Close"].pct_change().dropna()[-2000:]
    load(con, y=y.to_numpy(), day=y.index.date)
    return y.to_numpy()


@pytest.mark.parametrize(
    ("p", "q", "distribution"), [(1, 1, "normal"), (1, 1, "t"), (3, 0, "normal"), (2, 1, "normal")]
)
def test_it_agrees_with_arch_on_trading_days(con, returns, p, q, distribution):
    """They start the recursion differently, which the tolerance allows for."""
    theirs = arch.arch_model(returns, p=p, q=q, dist=distribution).fit(
        disp="off", backcast=returns.var(), cov_type="classic"
    )
    fit = f"garch(y, day, {p}, {q}, '{distribution}')"
    model, found = one(con, fit), one(con, f"forecast({fit}, 5)")
    assert_close(field(model["coefficients"], "estimate"), theirs.params.tolist(), rel=5e-3, abs=1e-4)
    assert_close(field(model["coefficients"], "std_error"), theirs.std_err.tolist(), rel=0.02)
    assert_close(model["log_likelihood"], theirs.loglikelihood, rel=1e-5)
    assert_close(field(found, "volatility"), np.sqrt(theirs.forecast(horizon=5).variance.iloc[-1]).tolist(), rel=2e-3)
    quantile = theirs.model.distribution.ppf(0.975, theirs.params[2 + p + q :].to_numpy())
    assert_close(found[0]["ci_high"], found[0]["estimate"] + quantile * found[0]["volatility"], rel=1e-3)
    assert field(found, "time")[3:] == [datetime.date(2019, 1, 4), datetime.date(2019, 1, 7)]


@pytest.mark.usefixtures("returns")
def test_per_cent_and_fractions_give_the_same_model(con):
    per_cent, fractions = (field(one(con, f"garch(y / {by}, day).coefficients"), "estimate") for by in (1, 100))
    assert_close(fractions, np.array(per_cent) / [100, 100**2, 1, 1], rel=1e-5)
