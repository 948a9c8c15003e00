import re

import numpy as np
import pytest
from sklearn import linear_model, metrics

from tests.learning import ALL, chances, scored, standardized, store, tables
from tests.support import assert_close, one


def test_with_all_rows_in_a_batch_it_is_plain_gradient_descent(con):
    data, new = tables(con, gaps=False)
    x, new_x = (np.column_stack([np.ones(len(each)), each]) for each in standardized(data, new))
    weights, losses = np.eye(x.shape[1])[0] * data["y"].mean(), []
    for _ in range(7):
        weights = weights - 0.3 * x.T @ (x @ weights - data["y"]) / len(x)
        losses.append(np.mean((x @ weights - data["y"]) ** 2))
    store(con, f"sgd(y, {ALL}, 0.3, 7, 1000000)")
    assert_close(one(con, "model.losses", "m"), losses)
    assert_close(scored(con, "predict({}, {})"), new_x @ weights)


@pytest.mark.parametrize("batch_size", [1, 32, 1000])
def test_it_reaches_weighted_least_squares(con, batch_size):
    data, new = tables(con, gaps=False)
    x, new_x = standardized(data, new)
    store(con, f"sgd(y, {ALL}, epochs := 500, batch_size := {batch_size}, weight := w)")
    assert_close(
        scored(con, "predict({}, {})"),
        linear_model.LinearRegression().fit(x, data["y"], data["w"]).predict(new_x),
        abs=0.02,
    )


@pytest.mark.parametrize("outcome", ["yes", "kind"])
def test_it_reaches_the_loss_of_logistic_regression(con, outcome):
    data, new = tables(con, gaps=False)
    x, _ = standardized(data, new)
    store(con, f"sgd({outcome}, {ALL}, epochs := 400)")
    best = linear_model.LogisticRegression(C=1e6, max_iter=5000).fit(x, data[outcome]).predict_proba(x)
    assert_close(one(con, "model.losses[-1]", "m"), metrics.log_loss(data[outcome], chances(con, "t")))
    assert_close(one(con, "model.losses[-1]", "m"), metrics.log_loss(data[outcome], best), abs=0.005)


@pytest.mark.parametrize(("outcome", "rate"), [("y", 3), ("y", 1e300), ("yes", 1000)])
def test_divergence_is_reported_with_a_rate_that_works(con, outcome, rate):
    tables(con, gaps=False)
    store(con, f"sgd({outcome}, {ALL}, {rate})")
    model = one(con, "model", "m")
    assert model["diverged"]
    assert model["note"] in " ".join(one(con, "model_summary(model)", "m").split())
    assert set(scored(con, "predict({}, {})")) == {None}
    safe = re.search(r"Lower learning_rate to (\S+)", model["note"])[1]
    assert one(con, f"sgd({outcome}, {ALL}, {safe}).diverged") is False


def test_one_wild_value_does_not_make_the_default_diverge(con):
    tables(con, gaps=False)
    assert one(con, "sgd(y, {a: a, c: if(rowid = 3, 1e9, c)}, batch_size := 1).diverged") is False


def test_one_rare_predictor_does_not_slow_the_default(con):
    con.execute("CREATE TABLE t AS SELECT sin(i) AS x, cos(i * i) AS z, i = 7 AS rare FROM range(20000) r(i)")
    plain, with_rare = (one(con, f"sgd(x > z, struct_pack(x, z{more})).losses[-1]") for more in ("", ", rare"))
    assert with_rare < 1.2 * plain
