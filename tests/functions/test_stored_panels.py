"""States and models with absorbed effects, instruments and survey designs, as they were first stored."""

from pathlib import Path

import pytest

from tests.support import assert_close, each, one

PATH = Path(__file__).with_name("stored_panels.parquet")
CALLS = {
    "absorbed": "ols(y, t, formula := 'x | a + b', cluster := struct_pack(a, b))",
    "instrumented": "ols(y, t, formula := '1 | a:b | x ~ z', se := 'hac', time := i)",
    "counts": "glm(w, t, formula := 'x | b', sampling_weight := 1 + a, strata := b)",
    "survey": "mean_ci(y, sampling_weight := w, cluster := a)",
    "study": "event_study(y, a, i // 10, nullif(a, 0))",
}
SCORED = ["absorbed", "instrumented", "counts"]


@pytest.fixture(autouse=True)
def saved(con):
    con.read_parquet(str(PATH)).create("saved")
    con.execute("CREATE TABLE t AS SELECT unnest(rows, recursive := true) FROM saved")


@pytest.mark.parametrize("name", CALLS)
def test_a_state_still_merges(con, name):
    both = f"(SELECT {name}_state AS s FROM saved UNION ALL SELECT {CALLS[name].replace('(', '_state(', 1)} FROM t)"
    expected = one(con, CALLS[name], "(FROM t UNION ALL FROM t) t")
    expected.pop("absorbed_digest", None)
    assert_close(one(con, "finish(merge_states(s))", both), expected, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("name", SCORED)
def test_a_model_predicts_as_it_did(con, name):
    assert_close(each(con, f"predict((SELECT {name} FROM saved), t)"), one(con, f"{name}_predictions", "saved"))
    assert "Absorbed" in one(con, f"model_summary({name})", "saved")
