import duckdb
import numpy as np
import pytest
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


def test_a_score_that_is_no_probability(con):
    with pytest.raises(duckdb.InvalidInputException, match=r"score is 1\.5, but must be from 0 to 1"):
        one(con, "log_loss(y, p)", y=[1], p=[1.5])
