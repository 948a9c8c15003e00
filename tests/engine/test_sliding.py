"""Quantiles of window frames, which are read as changes from one frame to the next."""

import numpy as np
import pytest
from scipy import stats

from tests.support import load

RANDOM = np.random.default_rng(0)
X = np.where(RANDOM.random(5000) < 0.5, RANDOM.integers(0, 9, 5000), RANDOM.normal(4, 3, 5000))
X[RANDOM.random(5000) < 0.1] = X[2500:2800] = np.nan
X[[700, 4000]] = np.inf, -np.inf


@pytest.mark.parametrize(
    "frame",
    [
        "ORDER BY i ROWS 45 PRECEDING",
        "ORDER BY i ROWS 200 PRECEDING",
        "ORDER BY i ROWS BETWEEN 1000 PRECEDING AND 300 FOLLOWING EXCLUDE CURRENT ROW",
        "ORDER BY i",
        "ORDER BY i ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
        "PARTITION BY i // 700 ORDER BY i",
        "ORDER BY i // 37 RANGE 9 PRECEDING",
        "ORDER BY i ROWS BETWEEN 300 + i * i % 40 PRECEDING AND 100 PRECEDING",
    ],
)
def test_they_agree_with_duckdb(con, frame):
    load(con, i=np.arange(5000), x=X)
    finite = "FILTER (isfinite(x)) OVER w"
    calls = [
        f"quantiles(x, [0.1, 0.5, 0.99]) {finite}, quantile_cont(x, [0.1, 0.5, 0.99]) {finite}",
        "quantiles(x, [0, 1], 'lower') OVER w, quantile_disc(x, [0, 1]) FILTER (NOT isnan(x)) OVER w",
        f"[(robust_zscore_fit(x) {finite}).mad * {stats.norm.ppf(0.75)}], [mad(x) {finite}]",
    ]
    for call in calls:
        pairs = con.execute(f"SELECT {call} FROM t WINDOW w AS ({frame})").fetchall()
        assert [ours is None for ours, _ in pairs] == [theirs is None for _, theirs in pairs]
        ours, theirs = np.array([pair for pair in pairs if pair[0]], float).transpose(1, 0, 2)
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12)


def test_a_growing_frame_takes_little_memory(con):
    con.execute("SET memory_limit = '100MB'")
    medians = con.sql("SELECT quantiles(i, [0.5]) OVER (ORDER BY i) AS q FROM range(100_000) t(i)").sum("q[1]")
    assert medians.fetchall() == [(np.arange(100_000).sum() / 2,)]
