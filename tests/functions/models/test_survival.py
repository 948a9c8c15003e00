import numpy as np
import pytest
from statsmodels.duration.survfunc import survdiff

from tests.r import load_data, r
from tests.support import assert_close, field, load, one, table_of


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


def test_logrank_of_more_labels_and_groups_than_are_finished_at_once(con):
    random = np.random.default_rng(0)
    g, label = np.repeat(np.arange(9), 2000), np.arange(18000) % 250
    time, event = random.exponential(size=len(g)), random.random(len(g)) < 0.9
    load(con, g=g, label=label, time=time, event=event)
    found = con.execute("SELECT logrank(time, event, label).statistic FROM t GROUP BY g ORDER BY g").fetchall()
    for group in (0, 4, 8):
        assert_close(found[group][0], survdiff(time[g == group], event[g == group], label[g == group])[0], rel=1e-7)


def test_a_group_that_leaves_before_the_first_event_does_not_count(con):
    load_data(con, "veteran")
    con.execute("INSERT INTO t (time, status, trt) VALUES (0, 0, 0)")
    expected = r("veteran", "survdiff(Surv(time, status) ~ trt, d)$chisq")
    assert_close(one(con, "logrank(time, status, trt)"), {"statistic": expected[0], "df": 1}, rel=1e-9)


def test_no_events_give_null(con):
    assert one(con, "kaplan_meier(time, false)", time=[1, 2, 3]) is None
    assert one(con, "logrank(time, false, time % 2)") == {"statistic": None, "df": None, "p_value": None, "n": 3}


def test_times_that_differ_by_rounding_are_tied(con):
    load(con, a=[0.1, 0, 0, 0], b=[0.4, 0.3, 1, 2], e=[True, False, True, False])
    assert_close(field(one(con, "kaplan_meier(b - a, e)"), "estimate"), [0.75, 0.375])


@pytest.mark.parametrize(
    ("time", "days"),
    [
        ("(2009.3::DOUBLE + age + time / 365.25) - (2009.3::DOUBLE + age)", 365.25),
        ("to_days(time::INT)", 1),
        ("(TIMESTAMP '2020-01-01' + to_hours(time::INT)) - TIMESTAMP '2020-01-01'", 24),
    ],
    ids=["a difference of years", "days", "hours"],
)
def test_a_duration_in_any_form_gives_what_whole_days_do(con, time, days):
    load_data(con, "lung")
    curve = r("lung", "with(summary(survfit(Surv(time, status) ~ 1, d)), cbind(time, surv))", 2)
    assert_close(table_of(one(con, f"kaplan_meier({time}, status = 2)"), "time estimate"), curve / [days, 1])
    [statistic] = r("lung", "survdiff(Surv(time, status) ~ sex, d)$chisq")
    assert_close(one(con, f"logrank({time}, status = 2, sex).statistic"), statistic)
    slopes = r("lung", "coef(coxph(Surv(time, status) ~ sex + age, d))")
    assert_close(
        field(one(con, f"cox({time}, status = 2, struct_pack(sex, age)).coefficients"), "estimate"), slopes, 1e-7
    )


def test_an_interval_has_the_days_that_epoch_gives_it(con):
    intervals = (
        "unnest([INTERVAL '14 months 3 days', INTERVAL '1 month -2 hours', INTERVAL '-13 months 900 days']) t(x)"
    )
    assert_close(
        field(one(con, "kaplan_meier(x, true)", intervals), "time"),
        one(con, "list_sort(list(epoch(x) / 86400))", intervals),
    )


@pytest.mark.parametrize("times", [[0.1, 0.2, 0.3, 1e12], [2**40, 2**40 + 1, 2**40 + 2], [1e-12, 2e-12, 3e-12]])
def test_neither_a_wild_time_nor_an_offset_nor_a_unit_makes_ties(con, times):
    assert field(one(con, "kaplan_meier(x, true)", x=times), "time") == times


def test_a_curve_with_late_entry(con):
    load_data(con, "heart")
    found = one(con, "kaplan_meier(stop, event, start := start)", "t WHERE transplant = 1")
    code = "s <- summary(survfit(Surv(start, stop, event) ~ 1, d[d$transplant == 1, ])); "
    expected = r("heart", code + "cbind(s$time, s$n.risk, s$surv, s$std.err, s$lower)", 5)
    assert_close(table_of(found, "time n_at_risk estimate std_error ci_low"), expected, rel=1e-9)


def test_logrank_within_strata(con):
    load_data(con, "veteran")
    found = one(
        con,
        "list(s ORDER BY prior)",
        "(SELECT prior, logrank(time, status, celltype, stratum := karno).statistic AS s FROM t GROUP BY prior)",
    )
    code = "sapply(split(d, d$prior), function(e) survdiff(Surv(time, status) ~ celltype + strata(karno), e)$chisq)"
    assert_close(found, r("veteran", code), rel=1e-9)
