import numpy as np
import pytest
from sklearn import neural_network

from tests.learning import ALL, OUTCOMES, chances, scored, spy_on, standardized, store, tables
from tests.support import assert_close, one


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("hidden", [[7], [9, 5, 3]])
def test_it_is_scikit_learns_on_the_rows_in_the_same_order(con, monkeypatch, outcome, hidden):
    data, new = tables(con, rows=150, gaps=False)  # one batch, whose order makes no difference
    new_model = neural_network.MLPRegressor if outcome == "y" else neural_network.MLPClassifier
    calls = spy_on(monkeypatch, new_model, "partial_fit")
    store(con, f"mlp({outcome}, {ALL}, {hidden}, 0.01, 20, learning_rate := 0.01, seed := 3)")
    (_, x, y), new_x = calls[0], standardized(data, new)[1]
    model = new_model(hidden_layer_sizes=hidden, alpha=0.01, max_iter=20, learning_rate_init=0.01, random_state=3)
    with pytest.warns(match="Maximum iterations"):
        model.fit(x, y)
    if outcome == "y":
        sd = data["y"].std(ddof=0)
        assert_close(scored(con, "predict({}, {})"), data["y"].mean() + sd * model.predict(new_x), rel=1e-9)
        assert_close(one(con, "model.losses", "m"), 2 * sd**2 * np.array(model.loss_curve_), rel=1e-9)
    else:
        np.testing.assert_allclose(chances(con), model.predict_proba(new_x), rtol=1e-9)


def test_early_stopping_ends_a_fit_to_noise(con):
    fit = "len(mlp(hash(i) % 2 = 0, {{x: sin(i), z: cos(3 * i)}}, [100], 0, 60, {}, 0.02).losses)"
    assert one(con, fit.format(True), "range(100) t(i)") < one(con, fit.format(False), "range(100) t(i)")


def test_the_layers_may_differ_between_groups(con):
    tables(con, gaps=False)
    sizes = """SELECT octet_length(mlp(y, {a: a}, hidden, epochs := 1).arrays[1])
        FROM t, (VALUES ([2]), ([50, 50])) h(hidden) GROUP BY hidden ORDER BY hidden"""
    [(small,), (large,)] = con.execute(sizes).fetchall()
    assert small < 1000 < 8 * 50 * 50 < large
