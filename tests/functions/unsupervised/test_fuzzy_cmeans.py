import numpy as np
import pytest
from scipy import optimize
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_blobs

from tests.clusters import arrests, load_points
from tests.support import assert_close, each, one


def objective(x, centers, fuzziness):
    """With the best memberships for these centres put in."""
    return np.sum(np.sum(cdist(x, centers, "sqeuclidean") ** (1 / (1 - fuzziness)), axis=1) ** (1 - fuzziness))


@pytest.mark.parametrize("fuzziness", [1.3, 2, 3])
def test_the_centres_minimize_the_objective_and_give_the_memberships(con, fuzziness):
    x, random = arrests(standardize=True), np.random.default_rng(0)
    load_points(con, arrests())
    tries = [
        optimize.minimize(lambda flat: objective(x, flat.reshape(3, 4), fuzziness), random.normal(size=12), tol=1e-9)
        for _ in range(4)
    ]
    best = min(tries, key=lambda found: found.fun)
    centers = np.array(sorted(best.x.reshape(3, 4).tolist()))
    fit = f"fuzzy_cmeans(t, 3, {fuzziness}, true)"
    in_units = centers * arrests().std(axis=0, ddof=1) + arrests().mean(axis=0)
    assert_close(one(con, fit), {"centers": in_units, "inertia": best.fun}, rel=1e-5)
    weights = cdist(x, centers) ** (2 / (1 - fuzziness))
    expected = [dict(enumerate(row / row.sum())) for row in weights]
    assert_close(each(con, f"predict_proba((SELECT {fit} FROM t), t)"), expected, abs=1e-4)


def test_iris_has_the_published_objective(con):
    load_points(con, load_iris().data)
    assert_close(one(con, "fuzzy_cmeans(t, 3)"), {"inertia": 60.5057, "sizes": [50, 60, 40]}, rel=1e-5)


def test_many_rows_settle_where_the_objective_is_flat(con):
    x = make_blobs(25_000, 2, centers=3, random_state=0)[0]
    load_points(con, x)
    model = one(con, "fuzzy_cmeans(t, 3)")
    best = optimize.minimize(lambda flat: objective(x, flat.reshape(3, 2), 2) / len(x), np.ravel(model["centers"]))
    assert_close(model["centers"], best.x.reshape(3, 2), abs=1e-3)


def test_a_row_on_a_centre_belongs_to_it_alone(con):
    found = one(con, "predict_proba(fuzzy_cmeans(t, 2), {x: 5})", x=[1, 1, 5])
    assert_close(found, {0: 0.0, 1: 1.0}, abs=1e-100)


def test_centres_that_coincide_are_pointed_out(con):
    load_points(con, np.random.default_rng(0).normal(size=(200, 30)))
    assert "Lower fuzziness" in one(con, "fuzzy_cmeans(t, 3).note")
