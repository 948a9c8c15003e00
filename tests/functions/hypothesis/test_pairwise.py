import pytest

from tests.r import load_data, r
from tests.support import assert_close, field, one


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("pairwise_ttest", "pairwise.t.test({}, pool.sd = FALSE)"), ("pairwise_mannwhitney", "pairwise.wilcox.test({})")],
)
@pytest.mark.parametrize(("name", "x", "grp"), [("airquality", "Ozone", "Month"), ("survey", "Height", "Smoke")])
def test_agrees_with_r(con, name, x, grp, ours, theirs):
    def p_values(adjust):
        test = theirs.format(f"d${x}, d${grp}, '{adjust}'")
        return r(name, f"p <- {test}$p.value; p[lower.tri(p, diag = TRUE)]")

    load_data(con, name)
    found, in_order = one(con, f"{ours}({x}, {grp})"), one(con, f"tukey_hsd({x}, {grp})")
    assert_close(found, [{side: pair[side] for side in ("baseline", "comparison")} for pair in in_order])
    assert_close(field(found, "p_value"), p_values("none"), rel=1e-8)
    assert_close(field(found, "p_adjusted"), p_values("holm"), rel=1e-8)
    assert_close(field(one(con, f"{ours}({x}, {grp}, 'hochberg')"), "p_adjusted"), p_values("hochberg"), rel=1e-8)


def test_a_group_of_one_row_spoils_only_its_own_pairs(con):
    found = one(con, "pairwise_ttest(x, g)", x=[1, 2, 4, 7, 9, 10, 3], g=list("aaabbbc"))
    assert_close(field(found, "p_adjusted"), [one(con, "(ttest(x, g) FILTER (g < 'c')).p_value"), None, None])
