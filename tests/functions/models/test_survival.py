import pytest

from tests.r import load_data, r
from tests.support import assert_close, one, table_of


@pytest.mark.parametrize(("data", "event"), [("lung", "status == 2"), ("veteran", "status == 1")])
def test_kaplan_meier_agrees_with_r(con, data, event):
    load_data(con, data)
    found = one(con, f"kaplan_meier(time // 20, {event}, 0.9)")
    curve = f"summary(survfit(Surv(time %/% 20, {event}) ~ 1, d, conf.int = 0.9))"
    expected = r(data, f"with({curve}, cbind(time, n.risk, n.event, surv, std.err, lower, upper))", 7)
    assert_close(table_of(found, "time n_at_risk n_events estimate std_error ci_low ci_high"), expected)


@pytest.mark.parametrize("group", ["sex", "ph_ecog", "inst"])
def test_logrank_agrees_with_r(con, group):
    load_data(con, "lung")
    expected = r("lung", f"with(survdiff(Surv(time, status) ~ {group}, d), c(chisq, length(n) - 1, pvalue, sum(n)))")
    assert_close(list(one(con, f"logrank(time, status = 2, {group})").values()), expected, rel=1e-9)


def test_a_group_that_leaves_before_the_first_event_does_not_count(con):
    load_data(con, "veteran")
    con.execute("INSERT INTO t (time, status, trt) VALUES (0, 0, 0)")
    expected = r("veteran", "survdiff(Surv(time, status) ~ trt, d)$chisq")
    assert_close(one(con, "logrank(time, status, trt)"), {"statistic": expected[0], "df": 1}, rel=1e-9)


def test_no_events_give_null(con):
    assert one(con, "kaplan_meier(time, false)", time=[1, 2, 3]) is None
    assert one(con, "logrank(time, false, time % 2)") == {"statistic": None, "df": None, "p_value": None, "n": 3}
