"""Functions that finish a whole batch of groups in one pass, on groups of many sizes and with ties, against SciPy."""

import warnings

import numpy as np
import pytest
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight, survdiff
from statsmodels.stats.contingency_tables import StratifiedTable

from tests.support import assert_close, load

SIZES = [*range(8, 60), 255, 256, 257, 999, 1001]


def table_of(a, b):
    return np.histogram2d(a, b, bins=[[0, 1, 2]] * 2)[0].astype(int)


def fisher(x, y, a, b, k):
    interval = stats.contingency.odds_ratio(table_of(a, b)).confidence_interval()
    return {"p_value": stats.fisher_exact(table_of(a, b)).pvalue, "ci_low": interval.low, "ci_high": interval.high}


def mantel_haenszel(x, y, a, b, k):
    tables = [table_of(a[k == each], b[k == each]) for each in np.unique(k) if np.sum(k == each) > 1]
    return {"statistic": StratifiedTable(tables).test_null_odds().statistic}


def shapiro(x, y, a, b, k):
    return dict(zip(("statistic", "p_value"), stats.shapiro(x), strict=True))


ORACLES = {
    "kendall(x, y)": lambda x, y, a, b, k: stats.kendalltau(x, y).statistic,
    "wilcoxon(x, y).p_value": lambda x, y, a, b, k: stats.wilcoxon(x, y).pvalue,
    "wilcoxon(x, y, 'less').p_value": lambda x, y, a, b, k: stats.wilcoxon(x, y, alternative="less").pvalue,
    "shapiro(x)": shapiro,
    "fisher_exact(a, b)": fisher,
    "mantel_haenszel(a, b, k, correction := false)": mantel_haenszel,
    "logrank(abs(x), a, k).statistic": lambda x, y, a, b, k: survdiff(np.abs(x), a, k)[0],
    "[row.estimate FOR row IN kaplan_meier(abs(x), a)]": lambda x, y, a, b, k: SurvfuncRight(np.abs(x), a).surv_prob,
}


@pytest.mark.parametrize("call", ORACLES)
@pytest.mark.parametrize("digits", [0, 5])
def test_each_group_gets_its_own_answer(con, call, digits):
    random = np.random.default_rng(digits)
    g = np.repeat(SIZES, SIZES)
    row = np.concatenate([np.arange(size) for size in SIZES])
    x, y = np.round(3 * random.normal(size=(2, len(g))), digits)
    a, b = np.where(row < 4, [row % 2, row // 2], random.integers(0, 2, (2, len(g))))
    columns = {"x": x, "y": y, "a": a, "b": b, "k": np.where(row < 4, 0, row % (2 + g // 20 % 3))}
    load(con, g=g, **columns)
    for size, found in con.execute(f"SELECT g, {call} FROM t GROUP BY g").fetchall():
        with warnings.catch_warnings(action="ignore"):
            expected = ORACLES[call](*(each[g == size] for each in columns.values()))
        assert_close(found, expected, rel=1e-5 if call.startswith("shapiro") else 1e-7, abs=1e-12, where=f"{size} rows")
