"""What was stored when these functions were new. `rows` has the made-up rows behind it. Never regenerate the file."""

from pathlib import Path

import pytest

from tests.support import assert_close, each, leaves, one

PATH = Path(__file__).with_name("stored_analyses.parquet")
STATES = {
    "explain_change": "(x, g, struct_pack(k, n), w)",
    "associations": "(struct_pack(x, k, n))",
    "table_one": "(struct_pack(x, k), g)",
    "summary_stats": "(x, weight := w)",
    "corr_matrix": "(struct_pack(x, n), weight := w)",
    "ab_test": "(x, g, unit := i % 40, quantile := 0.5)",
    "ols": "(x, struct_pack(k, n), missing := 'impute')",
}
MODELS = {name: f"{name}(x, struct_pack(k, n), missing := 'impute')" for name in ("ols", "knn")}


@pytest.fixture(autouse=True)
def saved(con):
    con.read_parquet(str(PATH)).create("saved")
    con.execute("CREATE TABLE t AS SELECT unnest(rows, recursive := true) FROM saved")


@pytest.mark.parametrize("name", STATES)
def test_a_state_still_merges(con, name):
    both = f"(SELECT {name}_state AS s FROM saved UNION ALL SELECT {name}_state{STATES[name]} FROM t)"
    found = one(con, "finish(merge_states(s))", both)
    assert leaves(found)
    assert_close(found, one(con, name + STATES[name], "(FROM t, range(2))"), rel=1e-7, abs=1e-9)


def test_a_state_of_impact_still_finishes(con):
    assert_close(one(con, "finish(impact_state)", "saved"), one(con, "impact(x, i, 150)"))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_that_fills_gaps_predicts_as_it_did(con, name):
    assert_close(each(con, f"predict((SELECT {name}_model FROM saved), t)"), one(con, f"{name}_predictions", "saved"))
