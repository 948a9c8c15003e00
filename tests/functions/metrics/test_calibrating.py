from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import isotonic

from tests.support import assert_close, each, load, one


def made_up(rows, digits, seed=0):
    random = np.random.default_rng(seed)
    p = np.r_[0, 1, random.random(rows - 2).round(digits)]
    return np.r_[True, False, random.random(rows - 2) < p[2:] ** 2], p, random.integers(0, 4, rows) / 3


def by_scikit_learn(y, score, weights, new):
    return isotonic.IsotonicRegression(out_of_bounds="clip").fit(score, y.astype(float), weights).predict(new)


def by_isotonic(y, score, weights, new):
    """With half a row of the other class at an end where the map is 0 or 1."""
    ends = np.array([score[weights > 0].min(), score[weights > 0].max()])
    is_certain = np.isclose(by_scikit_learn(y, score, weights, ends), [0, 1], rtol=0, atol=1e-12)
    half_a_row = min(weights[weights > 0].mean(), 1) / 2
    return by_scikit_learn(np.r_[y, 1, 0], np.r_[score, ends], np.r_[weights, is_certain * half_a_row], new)


def by_platt(y, score, weights, new):
    targets = np.where(y, (weights[y].sum() + 1) / (weights[y].sum() + 2), 1 / (weights[~y].sum() + 2))
    fit = sm.GLM(targets, sm.add_constant(score), sm.families.Binomial(), freq_weights=weights).fit(tol=1e-13)
    return fit.predict(sm.add_constant(new))


ORACLES = {"isotonic": by_isotonic, "platt": by_platt}


@pytest.mark.parametrize("method", ORACLES)
@pytest.mark.parametrize("digits", [1, 6])
def test_each_group_gets_its_own_map(con, method, digits):
    g = np.repeat(np.arange(5), [30, 300, 31, 1000, 60])
    y, p, w = made_up(len(g), digits)
    load(con, y=y, score=7 * p - 2, w=w, g=g)
    new = np.arange(-30, 60) / 10
    found = con.sql(f"""
        SELECT g, list(calibrate_apply(i / 10, fit) ORDER BY i)
        FROM (SELECT g, calibrate_fit(y, score, '{method}', weight := w) AS fit FROM t GROUP BY g), range(-30, 60) r(i)
        GROUP BY g""")
    for group, chances in found.fetchall():
        own = g == group
        assert_close(chances, ORACLES[method](y[own], 7 * p[own] - 2, w[own], new), rel=1e-8, abs=1e-12)


@pytest.mark.parametrize("score", ["1e-100 * p", "1e100 * p", "1e6 + p", "-p"])
def test_platts_map_does_not_depend_on_the_scores_units(con, score):
    y, p, _ = made_up(200, 3)
    load(con, y=y, p=p)
    found = each(con, f"calibrate_apply({score}, (SELECT calibrate_fit(y, {score}, 'platt') FROM t))")
    assert_close(found, by_platt(y, p, np.ones(200), p), rel=1e-7)


def test_platts_slope_is_finite_when_the_classes_are_apart(con):
    score = np.arange(20.0)
    load(con, y=score > 6, score=score)
    found = each(con, "calibrate_apply(score, (SELECT calibrate_fit(y, score, 'platt') FROM t))")
    assert_close(found, by_platt(score > 6, score, np.ones(20), score), rel=1e-8)


@pytest.mark.parametrize(("method", "expected"), [("isotonic", 1 / 4), ("platt", (2 / 3 + 3 / 5) / 4)])
def test_a_constant_score_gives_one_probability(con, method, expected):
    assert_close(one(con, f"calibrate_apply(9, calibrate_fit(y, 0.1, '{method}'))", y=[1, 0, 0, 0]), expected)


def test_a_reversed_score_is_pointed_out(con):
    assert "negate the score" in one(con, "calibrate_fit(i < 10, i).note", "range(50) t(i)")
    assert one(con, "calibrate_fit(i < 10, -i).note", "range(50) t(i)") is None


def test_infinite_scores_are_values_to_an_isotonic_map(con):
    load(con, y=[0, 1, 0, 1], score=[-np.inf, 1, 2, np.inf])
    con.execute("CREATE TABLE fit AS SELECT calibrate_fit(y, score) AS fit FROM t")
    load(con, score=[-np.inf, -5, 1.5, 9, np.inf, np.nan, None])
    assert_close(each(con, "calibrate_apply(score, (FROM fit))"), [1 / 3, 0.5, 0.5, 0.5, 2 / 3, None, None])


def test_no_score_is_certain(con):
    load(con, y=np.arange(30) >= 10, score=np.arange(30))
    found = one(con, "list_transform([-9, 9, 10, 99], lambda s: calibrate_apply(s, calibrate_fit(y, score)))")
    assert_close(found, [0.5 / 10.5, 0.5 / 10.5, 20 / 20.5, 20 / 20.5])


def test_a_map_without_a_certain_end_is_scikit_learns(con):
    y, p, _ = made_up(300, 1)
    y[1] = False
    load(con, y=y, p=p)
    found = each(con, "calibrate_apply(p, (SELECT calibrate_fit(y, p) FROM t))")
    assert_close(found, by_scikit_learn(y, p, np.ones(300), p), rel=1e-10)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("calibrate_fit(y OR g = 0, p)", "both classes"),
        ("calibrate_fit(y, p, 'platt', weight := if(g = 0 AND y, 0, 1))", "both classes"),
        ("calibrate_fit(y, if(g = 0 AND y, 'inf', p), 'platt')", "A score is infinite"),
    ],
)
def test_a_group_without_a_fit_says_why_and_spares_the_others(con, call, reason):
    y, p, _ = made_up(100, 2)
    load(con, y=y, p=p, g=np.arange(100) % 2)
    bad, good = con.sql(f"SELECT {call}.note, calibrate_apply(0.5, {call}) FROM t GROUP BY g ORDER BY g").fetchall()
    assert reason in bad[0]
    assert bad[1] is None
    oracle = by_platt if "platt" in call else by_isotonic
    assert_close(list(good), [None, oracle(y[1::2], p[1::2], np.ones(50), np.array([0.5, 0]))[0]], rel=1e-8)


@pytest.mark.parametrize("method", ORACLES)
def test_stored_maps_and_states_still_work(con, method):
    """`rows` has the made-up rows that they were fitted to. Never regenerate the file."""
    con.read_parquet(str(Path(__file__).with_name("stored_calibrations.parquet"))).create("saved")
    con.execute("CREATE TABLE t AS SELECT unnest(rows, recursive := true) FROM saved")
    y, p = con.table("t").fetchnumpy().values()
    as_stored = by_scikit_learn if method == "isotonic" else by_platt
    for fit, oracle in ((method, as_stored), (f"finish({method}_state)", ORACLES[method])):
        found = each(con, f"calibrate_apply(p, (SELECT {fit} FROM saved))")
        assert_close(found, oracle(y, p, np.ones(len(y)), p), rel=1e-8, abs=1e-12)
