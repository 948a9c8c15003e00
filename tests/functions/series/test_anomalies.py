import numpy as np
import pytest

from tests.series import PERIODS, load_series, simulate
from tests.support import assert_close, field, load, one


@pytest.mark.parametrize("name", ["passengers", "accidents", "nile", "approval"])
@pytest.mark.parametrize("place", [1, 40, -1])
def test_a_spike_in_a_real_series_is_its_anomaly(con, name, place):
    y = load_series(con, name)
    assert len(one(con, f"anomalies(y, i, {PERIODS[name]})")) <= 2
    place %= len(y)
    found = one(con, f"anomalies(if(i = {place}, 4 * y, y), i, {PERIODS[name]})")
    spike = max(found, key=lambda row: row["score"])
    assert (spike["time"], len(found) <= 3) == (place, True)
    assert spike["expected"] == pytest.approx(y[place], rel=0.45)


@pytest.mark.parametrize("flat", ["0", "7", "i", "10 * (i % 7)"])
@pytest.mark.parametrize("place", [20, 59])
def test_a_spike_after_a_flat_stretch_counts(con, flat, place):
    assert one(con, f"anomalies({flat}, i, 7)", "range(60) t(i)") == []
    [spike] = one(con, f"anomalies({flat} + 50 * (i = {place})::INT, i, 7)", "range(60) t(i)")
    assert_close([spike["time"], spike["value"] - spike["expected"]], [place, 50.0], rel=0.01)


def test_plain_noise_has_few_anomalies(con):
    random, i = np.random.default_rng(0), np.arange(200 * 70)
    load(con, g=i // 70, i=i % 70, y=100 + 10 * (i % 7 == 0) + random.normal(size=len(i)))
    assert one(con, "sum(n)", "(SELECT len(anomalies(y, i, 7)) AS n FROM t GROUP BY g)") < len(i) / 1000


@pytest.mark.parametrize("y", ["if(i < 100, 2, 1)", "100 + 50 * (i >= 100)::INT + sin(i * i)"])
@pytest.mark.parametrize("period", [1, 7])
def test_a_change_of_level_is_no_anomaly(con, y, period):
    assert one(con, f"anomalies({y}, i, {period})", "range(200) t(i)") == []


def test_a_few_years_of_months_raise_few_false_alarms(con):
    i = np.arange(200 * 30)
    load(con, g=i // 30, i=i % 30, y=np.random.default_rng(0).normal(size=len(i)))
    assert one(con, "avg((n > 0)::INT)", "(SELECT len(anomalies(y, i, 12)) AS n FROM t GROUP BY g)") < 0.05


def shop(random, i):
    is_open = (i % 24 >= 9) & (i % 24 < 18) & (i % 168 < 144)
    return is_open * random.poisson(30 + 10 * np.sin(i * np.pi / 12))


# Each with its time, and a value that is a spike at step 200.
CLEAN = {
    "sparse counts": ("day", lambda random, i: random.poisson(0.1, len(i)), 9),
    "small counts": ("day", lambda random, i: random.poisson(np.where(i % 7 > 4, 0.5, 3)), 22),
    "lumpy demand": ("day", lambda random, i: (random.random(len(i)) < 0.1) * random.integers(5, 20, len(i)), 200),
    "one day a week": ("day", lambda random, i: (i % 7 == 4) * random.integers(90, 110, len(i)), 190),
    "closed hours": ("hour", shop, 15),
    "a drop": (
        "day",
        lambda random, i: np.where(i % 7 > 4, 30, 100) * np.where(i >= 335, 0.7, 1) + random.normal(size=len(i)),
        112,
    ),
    "noisy weekends": ("day", lambda random, i: random.normal(size=len(i)) * np.where(i % 7 > 4, 8, 1), 12),
    "growth": ("day", lambda random, i: random.poisson(1 + (i / 8) ** 2), 900),
}


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_series_raises_at_most_one_alarm_a_year_and_a_spike_is_found(con, name):
    time, y, spike = CLEAN[name]
    simulate(con, 20, 365 * (24 if time == "hour" else 1), y)
    assert one(con, "avg(n)", f"(SELECT len(anomalies(y, {time})) AS n FROM t GROUP BY g)") <= 1
    found = f"(SELECT unnest(anomalies(if(i = 200, {spike}, y), {time}), recursive := true) FROM t GROUP BY g)"
    assert one(con, f"count(*) FILTER (value = {spike} AND score > 0)", found) >= 18
    assert name == "noisy weekends" or one(con, "min(expected)", found) >= 0


@pytest.mark.parametrize(
    ("y", "days"),
    [
        ("(i * i * 37 % 101 < 10)::INT", 365),
        ("if(i % 7 = 5, 90 + i * i * 37 % 101 / 5, 0)", 140),
        ("if(i % 7 > 4, 30, 100) * if(i >= 335, 0.7, 1) + sin(i * i)", 365),
    ],
)
def test_series_without_a_fault_have_none(con, y, days):
    assert one(con, f"anomalies({y}, DATE '2024-01-01' + i::INT)", f"range({days}) t(i)") == []


def test_holidays_and_predictors_are_no_anomalies_once_they_are_given(con):
    simulate(con, 1, 700, lambda random, i: 100 + random.normal(size=len(i)))
    y = "y + if(holiday(day, 'GB') IS NULL, 0, -30) + 20 * (i % 45 = 7)::INT + 15 * (i = 500)::INT"
    assert len(one(con, f"anomalies({y}, day)")) > 20
    [spike] = one(con, f"anomalies({y}, day, holidays := 'GB', predictors := {{promo: i % 45 = 7}})")
    assert (spike["time"], spike["expected"]) == (one(con, "day", "t WHERE i = 500"), pytest.approx(100, abs=2))


@pytest.mark.parametrize("since", ["DATE '2021-06-01'", "(SELECT day FROM t WHERE i = 148)"])
def test_since_judges_later_points_by_earlier_ones_alone(con, since):
    simulate(
        con,
        1,
        200,
        lambda random, i: 50 + 9 * (i % 7 > 4) + 20 * np.isin(i, [100, 148, 149, 180]) + random.normal(size=len(i)),
    )
    found = one(con, f"anomalies(y, day, since := {since})")
    assert field(found, "time") == one(con, "list(day ORDER BY i)", "t WHERE i IN (149, 180)")
    assert one(con, f"anomalies(y, day, since := {since})", "t WHERE i <= 180") == found


def test_an_outage_in_steady_small_counts_is_found(con):
    assert field(one(con, "anomalies(if(i = 150, 0, 8 + i % 5 // 4), i)", "range(200) t(i)"), "time") == [150]


@pytest.mark.parametrize("place", [30, 50, 70, 90])
def test_growth_does_not_hide_a_spike(con, place):
    load_series(con, "passengers")
    assert place in field(one(con, f"anomalies(if(i = {place}, 1.3 * y, y), i, 12)"), "time")
