"""Parameters that a call must name. Functions whose names start with `duckstat_` stay out of the manual."""

import duckdb
import numpy as np
import pytest

from duckstat.declare import DOUBLE, WEIGHT, Constant, Count, Sum, X, aggregate, rowwise
from duckstat.engine.catalog import listings
from tests.support import each, load, one

SHIFT = Constant("shift", 0)
TIMES = Constant("times", 1, by_name=True)
NAMED_WEIGHT = WEIGHT.but(by_name=True)


@aggregate(X, SHIFT, NAMED_WEIGHT, TIMES, state=(Sum(X, weight=WEIGHT), Count(weight=WEIGHT)), returns=DOUBLE)
def duckstat_test_mean(total, n, shift, times):
    return times * total / n + shift


@rowwise(X, NAMED_WEIGHT.but(name="factor", default=2))
def duckstat_test_scaled(x, factor):
    return x * factor


XS = [1.0, 2.0, 4.0, 8.0]
WEIGHTS = [3, 1, 2, 5]


def test_the_signature_has_them_after_a_star():
    assert listings["duckstat_test_mean"].signature == "duckstat_test_mean(x, shift := 0, *, weight := 1, times := 1)"


def test_they_are_given_by_name_in_any_order(con):
    load(con, x=XS, w=WEIGHTS)
    expected = 3 * np.average(XS, weights=WEIGHTS) + 10
    assert one(con, "duckstat_test_mean(x, 10, times := 3, weight := w)") == pytest.approx(expected)
    assert each(con, "duckstat_test_mean(x, 10, weight := w, times := 3) OVER ()") == pytest.approx([expected] * 4)
    assert one(con, "duckstat_test_mean(x)") == pytest.approx(np.mean(XS))
    assert each(con, "duckstat_test_scaled(x, factor := w)") == [3, 2, 8, 40]
    assert each(con, "duckstat_test_scaled(x)") == [2, 4, 8, 16]


@pytest.mark.parametrize("call", ["duckstat_test_mean(1, 0, 2)", "duckstat_test_scaled(1, 2)"])
def test_they_have_no_position(con, call):
    with pytest.raises(duckdb.BinderException):
        one(con, call, "range(1)")


def test_a_state_keeps_them(con):
    load(con, x=XS, w=WEIGHTS)
    states = "(SELECT duckstat_test_mean_state(x, times := 3, weight := w) AS s FROM t GROUP BY x > 2)"
    assert one(con, "finish(merge_states(s))", states) == pytest.approx(3 * np.average(XS, weights=WEIGHTS))


def test_a_state_does_not_mention_those_left_out_and_so_merges_with_one_stored_before_they_existed(con):
    assert list(one(con, "duckstat_test_mean_state(1.5::DOUBLE)", "range(1)")) == ["duckstat_test_mean(x DOUBLE)"]
