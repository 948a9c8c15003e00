import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import haversine_distances

from tests.clusters import clusters, load_points
from tests.r import data, load_data, r
from tests.support import assert_close, one


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("name", "standardize"), [("arrests", False), ("swiss", True), ("quakes", True)])
def test_agrees_with_r(con, metric, name, standardize):
    load_data(con, name)
    fit = f"cluster::pam({'scale' * standardize}(d), k, metric = '{metric}')"
    totals = r(name, f"sapply(1:6, function(k) {fit}$objective[2] * nrow(d))")
    for k, total in enumerate(totals, 1):
        model = one(con, f"kmedoids(t, {k}, '{metric}', {standardize})")
        assert_close(model["inertia"], total)
        assert all(center in data(name).to_numpy().tolist() for center in model["centers"])


def test_on_a_map_the_distances_are_kilometres(con):
    places = data("quakes")[["lat", "long"]].to_numpy()
    load_points(con, places)
    distances = 6371.0088 * haversine_distances(np.radians(places))
    assert_close(one(con, "kmedoids(t, 1, 'haversine').inertia"), distances.sum(axis=0).min())


def test_many_rows_come_near_the_best_medoid_of_each_blob(con):
    x, blob = make_blobs(6000, 2, centers=[(0, 0), (15, 0), (30, 15)], random_state=0)
    load_points(con, x)
    best = sum(cdist(x[blob == each], x[blob == each]).sum(axis=0).min() for each in range(3))
    model = one(con, "kmedoids(t, 3)")
    assert best <= model["inertia"] * (1 + 1e-12) < 1.002 * best
    assert_close(model["inertia"], cdist(x, model["centers"]).min(axis=1).sum())
    assert clusters(con, "kmedoids(t, 3)").tolist() == blob.tolist()


def test_repeated_rows_count_each_time(con):
    assert_close(one(con, "kmedoids(t, 1)", x=[0, 1, 2] + [9] * 50_000), {"centers": [[9.0]], "inertia": 24.0})


def test_a_tie_among_the_first_medoids_goes_as_in_r(con):
    load_points(con, [(-3, -3), (-2, -5), (0, -2), (0, -1), (0, 2), (2, 1), (3, 2)])
    assert one(con, "kmedoids(t, 2, 'manhattan').inertia") == 15
