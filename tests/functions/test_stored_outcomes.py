"""States and models with splines, other families, quantiles, ratings and late entry, as they were first stored."""

from pathlib import Path

import pytest

from tests.support import assert_close, each, one

PATH = Path(__file__).with_name("stored_outcomes.parquet")
CALLS = {
    "curve": "glm(w - 1, t, 'tweedie', formula := 'ns(x, 3) + I(z^2) + offset(log(1 + a))')",
    "tail": "quantile_regression(y, struct_pack(x, b), 0.77)",
    "rating": "ordinal(w, struct_pack(x, b))",
    "hazard": "cox(w + a, z > -0.5, t, formula := 'x + strata(b)', start := a / 2, cluster := a)",
}
SCORED = {"curve": "predict({}, t)", "tail": "predict({}, t)", "rating": "predict_proba({}, t)[2]"}
SCORED |= {"hazard": "predict_survival({}, t, 6)"}


@pytest.fixture(autouse=True)
def saved(con):
    con.read_parquet(str(PATH)).create("saved")
    con.execute("CREATE TABLE t AS SELECT unnest(rows, recursive := true) FROM saved")


@pytest.mark.parametrize("name", CALLS)
def test_a_state_still_merges(con, name):
    both = f"(SELECT {name}_state AS s FROM saved UNION ALL SELECT {CALLS[name].replace('(', '_state(', 1)} FROM t)"
    expected = one(con, f"{CALLS[name]}.coefficients", "(FROM t UNION ALL FROM t) t")
    assert_close(one(con, "finish(merge_states(s)).coefficients", both), expected, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("name", SCORED)
def test_a_model_predicts_as_it_did(con, name):
    found = each(con, SCORED[name].format(f"(SELECT {name} FROM saved)"))
    assert_close(found, one(con, f"{name}_predictions", "saved"))
    assert one(con, f"marginal_effects({name}, t)[1].estimate", "t, saved") is not None
