import duckdb
import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

from tests.clusters import by_first_row, clusters, load_points
from tests.r import data
from tests.support import assert_close, each, one


def assert_agrees(found, x, eps, min_samples, metric):
    """scikit-learn gives a row between two clusters to the first that reaches it, and duckstat to the nearest."""
    theirs = DBSCAN(eps, min_samples=min_samples, metric=metric).fit(x)
    cores = theirs.core_sample_indices_
    assert ((found < 0) == (theirs.labels_ < 0)).all()
    assert by_first_row(found[cores]) == by_first_row(theirs.labels_[cores])
    if len(cores):
        nearest = NearestNeighbors(n_neighbors=1, metric=metric).fit(x[cores]).kneighbors(x)[1][:, 0]
        assert (found == found[cores][nearest])[found >= 0].all()


@pytest.mark.parametrize("seed", range(16))
def test_agrees_with_scikit_learn(con, seed):
    random = np.random.default_rng(seed)
    x = random.standard_t(3, (random.choice([5, 64, 65, 700, 3000]), random.integers(1, 5)))
    x = np.concatenate([x, x[: len(x) // 5]])
    eps, min_samples, metric = random.uniform(0.05, 0.6), random.integers(1, 9), ["euclidean", "manhattan"][seed % 2]
    load_points(con, x)
    fit = f"dbscan(t, {eps}, {min_samples}, '{metric}')"
    found, model = clusters(con, fit), one(con, fit)
    assert_agrees(found, x, eps, min_samples, metric)
    assert [model["n_noise"], *model["sizes"]] == np.bincount(found + 1).tolist()


@pytest.mark.parametrize("eps", [40, 120, 30_000])
def test_earthquakes_across_the_date_line(con, eps):
    places = data("quakes")[["lat", "long"]].to_numpy(copy=True)
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    load_points(con, places)
    found = clusters(con, f"dbscan(t, {eps}, metric := 'haversine')")
    assert_agrees(found, np.radians(places), min(eps / 6371.0088, np.pi), 5, "haversine")


def test_a_centre_on_the_date_line_is_there_and_an_impossible_place_is_null(con):
    fit = "dbscan(t, 50, 2, 'haversine')"
    assert_close(one(con, f"{fit}.centers", lat=[0, 0], lon=[179.8, -179.9]), [[0.0, 179.95]])
    assert one(con, f"[predict({fit}, {{lat: it, lon: 180}}) FOR it IN [0, 1, 91]]") == [0, -1, None]


def test_a_decimal_at_exactly_eps_is_a_neighbour(con):
    assert one(con, "dbscan(t, 0.3, 2).sizes", x=[0.1, 0.4, 0.7, 1.0]) == [4]
    assert one(con, "dbscan({x: 1e7 + i / 10}, 0.1, 2).sizes", "range(50) t(i)") == [50]


def test_with_only_noise_every_row_is_noise(con):
    assert_close(one(con, "dbscan(t, 1)", x=[0, 5, 9]), {"sizes": [], "n_noise": 3})
    assert each(con, "predict((SELECT dbscan(t, 1) FROM t), {x: nullif(x, 9)})") == [-1, -1, None]


def test_a_crowd_takes_no_quadratic_memory(con):
    con.execute("SET memory_limit = '100MB'")
    assert one(con, "dbscan({a: i % 2 * 10 + i / 1e9, b: 1}, 1).sizes", "range(200_000) t(i)") == [100_000] * 2


def test_many_rows_of_many_columns_are_refused(con):
    with pytest.raises(duckdb.InvalidInputException, match="with more than 10 columns the limit is 200,000"):
        one(con, f"dbscan({{{', '.join(f'c{k}: i' for k in range(11))}}}, 1)", "range(200_001) t(i)")
