"""States and models with random effects, as they were first stored."""

from pathlib import Path

import pytest

from tests.support import assert_close, each, one

PATH = Path(__file__).with_name("stored_mixed.parquet")
CALLS = {
    "of_cells": "mixed(y, t, 'x + (z | a)', weight := w)",
    "of_rows": "mixed(w * a, t, 'x + (1 | a) + (1 | b)', 'poisson')",
}
SCORED = dict.fromkeys(CALLS, "predict({}, t)")


@pytest.fixture(autouse=True)
def saved(con):
    con.read_parquet(str(PATH)).create("saved")
    con.execute("CREATE TABLE t AS SELECT unnest(rows, recursive := true) FROM saved")


@pytest.mark.parametrize("name", CALLS)
def test_a_state_still_merges(con, name):
    both = f"(SELECT {name}_state AS s FROM saved UNION ALL SELECT {CALLS[name].replace('(', '_state(', 1)} FROM t)"
    expected = one(con, f"{CALLS[name]}.log_likelihood", "(FROM t UNION ALL FROM t) t")
    assert_close(one(con, "finish(merge_states(s)).log_likelihood", both), expected, rel=1e-9)


@pytest.mark.parametrize("name", CALLS)
def test_a_model_answers_as_it_did(con, name):
    assert_close(each(con, f"predict((SELECT {name} FROM saved), t)"), one(con, f"{name}_predictions", "saved"))
    assert_close(one(con, f"contrast({name}, {{x: 1}}).df", "saved"), one(con, f"{name}.coefficients[2].df", "saved"))
    assert one(con, f"random_effects({name})[1].std_error", "saved") > 0
