import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from tests.clusters import ARRESTS, arrests
from tests.r import data, load_data
from tests.support import assert_close, one


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("standardize", [False, True])
def test_agrees_with_scikit_learn_also_on_clusters_of_one(con, metric, standardize):
    load_data(con, "arrests")
    expected = silhouette_score(arrests(standardize), arrests()[:, 0] // 1.5, metric=metric)
    assert_close(one(con, f"silhouette({ARRESTS}, floor(Murder / 1.5), '{metric}', {standardize})"), expected)


def test_on_a_map(con):
    load_data(con, "quakes")
    places = data("quakes")
    expected = silhouette_score(np.radians(places[["lat", "long"]]), places.long > 175, metric="haversine")
    assert_close(one(con, "silhouette(struct_pack(lat, long), long > 175, 'haversine')"), expected, rel=1e-8)


def test_a_sample_is_near_the_whole_even_beside_a_rare_cluster(con):
    """The rows are whole numbers, so the exact value comes from the counts of the distinct ones."""
    random = np.random.default_rng(0)
    label = np.repeat([0, 1, 2], [30_000, 9000, 3])
    x = np.round(random.normal(np.array([0, 9, 4])[label], 3))
    values, counts = (
        np.arange(-20, 30),
        [np.bincount((x[label == each] + 20).astype(int), minlength=50) for each in range(3)],
    )
    totals, sizes = np.abs(x[:, None] - values) @ np.transpose(counts), np.bincount(label)
    within = totals[range(len(x)), label] / (sizes[label] - 1)
    between = np.where(label[:, None] == range(3), np.inf, totals / sizes).min(axis=1)
    expected = np.mean((between - within) / np.maximum(within, between))
    assert_close(one(con, "silhouette({x: x}, label)", x=x, label=label), expected, abs=0.01)


def test_it_needs_two_clusters_and_one_with_two_rows(con):
    assert one(con, "[silhouette(t, 1), silhouette(t, x), silhouette({x: 0}, x > 1)]", x=[1, 2, 3]) == [None, None, 0]
