import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from tests.support import assert_close, each


@pytest.mark.parametrize(
    ("method", "theirs"), [("holm", "holm"), ("bonferroni", "b"), ("bh", "fdr_bh"), ("by", "fdr_by")]
)
def test_agrees_with_statsmodels(con, method, theirs):
    p = (np.random.default_rng(0).random(3000) ** 6).round(5)
    found = each(con, f"p_adjust(p, '{method}') OVER ()", p=[*p, None, np.nan])
    assert_close(found, [*multipletests(p, method=theirs)[1], None, None])
