import duckdb
import numpy as np
import pytest
from scipy import stats
from sklearn import calibration, metrics

from tests.support import assert_close, field, load, one


def test_agree_with_scikit_learn(con):
    random = np.random.default_rng(0)
    p, w = np.r_[0, 1, random.random(998).round(2)], random.random(1000)
    y = np.r_[True, False, random.random(998) < p[2:]]
    load(con, y=y, p=p, w=w)
    for ours, theirs in (("log_loss", metrics.log_loss), ("brier_score", metrics.brier_score_loss)):
        assert_close(
            one(con, f"[{ours}(y, p), {ours}(y, p, weight := w)]"), [theirs(y, p), theirs(y, p, sample_weight=w)]
        )
    for bins in (10, 7):
        curve = one(con, f"calibration_curve(y, p, bins := {bins})")
        assert_close(
            [field(curve, "observed"), field(curve, "predicted")],
            calibration.calibration_curve(y, p, n_bins=bins, strategy="uniform"),
        )
        assert (field(curve, "bin"), sum(field(curve, "count"))) == (list(range(bins)), 1000)


def test_bins_of_equal_counts_are_scikit_learns(con):
    p, draws = np.random.default_rng(0).random((2, 1000))
    y = draws < p**20
    curve = one(con, "calibration_curve(y, p, method := 'quantile')", y=y, p=p**20)
    expected = calibration.calibration_curve(y, p**20, n_bins=10, strategy="quantile")
    assert_close([field(curve, "observed"), field(curve, "predicted")], expected)
    assert field(curve, "count") == [100] * 10


@pytest.mark.parametrize("unit", [1, 3])
def test_bins_of_equal_counts_with_ties_weights_and_a_number_for_each_group(con, unit):
    random = np.random.default_rng(0)
    p, w = random.random(900).round(1), random.integers(0, 4, 900) / 3
    y = random.random(900) < p
    g = np.arange(900) % 3
    load(con, y=y, p=p, w=w * unit, g=g)
    curves = con.sql(
        "SELECT g, calibration_curve(y, p, 4 + 8 * g, weight := w, method := 'quantile') FROM t GROUP BY g"
    )
    for group, curve in curves.fetchall():
        own = np.repeat(np.flatnonzero(g == group), np.rint(3 * w[g == group]).astype(int))
        bins = 4 + 8 * group
        numbers = ((2 * stats.rankdata(p[own]) - 1) * bins - 1) // (2 * len(own))
        assert field(curve, "bin") == np.unique(numbers).tolist()
        assert_close(field(curve, "observed"), [y[own][numbers == each].mean() for each in np.unique(numbers)])


@pytest.mark.parametrize(("rare", "common"), [(0.1, 0.9), (0.9, 0.1)])
def test_a_large_tie_at_either_end_leaves_the_other_rows_their_bin(con, rare, common):
    curve = one(con, f"calibration_curve(i % 2, if(i < 9, {rare}, {common}), method := 'quantile')", "range(100) t(i)")
    assert_close(field(curve, "predicted"), [0.1, 0.9])


def test_a_score_that_is_no_probability(con):
    with pytest.raises(duckdb.InvalidInputException, match=r"score is 1\.5, but must be from 0 to 1"):
        one(con, "log_loss(y, p)", y=[1], p=[1.5])
