import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from tests.support import assert_close, each


@pytest.mark.parametrize(
    ("method", "theirs"),
    [("holm", "holm"), ("bonferroni", "b"), ("bh", "fdr_bh"), ("by", "fdr_by"), ("hochberg", "sh")],
)
def test_agrees_with_statsmodels(con, method, theirs):
    p = (np.random.default_rng(0).random(3000) ** 6).round(5)
    found = each(con, f"p_adjust(p, '{method}') OVER ()", p=[*p, None, np.nan])
    assert_close(found, [*multipletests(p, method=theirs)[1], None, None])


def test_grouped_tests_are_adjusted_on_several_threads(con):
    con.execute(
        "CREATE TABLE t AS SELECT sin(i) AS x, i % 2 AS arm, i % 5 AS e, i % 7 AS metric FROM range(600_000) r(i)"
    )
    con.execute("SET threads = 4")
    tests = "ttest(x, arm).p_value AS p, p_adjust(ttest(x, arm).p_value, 'bh') OVER (PARTITION BY e) AS adjusted"
    families = f"SELECT list(p), list(adjusted) FROM (SELECT e, {tests} FROM t GROUP BY e, metric) GROUP BY e"
    for p, adjusted in con.execute(families).fetchall():
        assert_close(adjusted, multipletests(p, method="fdr_bh")[1])


def test_an_order_is_harmless_with_the_whole_frame(con):
    frame = "ORDER BY p ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
    assert_close(each(con, f"p_adjust(p, 'bh') OVER ({frame})", p=[0.01, 0.02, 0.03, 0.04, 0.9]), [0.05] * 4 + [0.9])
