import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from tests.clusters import clusters
from tests.r import data, load_data, r
from tests.support import assert_close, load, one, predictions


@pytest.mark.parametrize(("rows", "width"), [(200, 1), (500, 3), (30_000, 6)])
def test_kmeans_agrees_with_scikit_learn(con, rows, width):
    x = make_blobs(rows, width, centers=4, center_box=(-40, 40), random_state=3)[0]
    load(con, **{f"x{k}": column for k, column in enumerate(x.T)})
    model = KMeans(4, n_init=10, random_state=0, tol=0).fit(x)
    order, columns = (
        np.argsort(model.cluster_centers_[:, 0]),
        f"struct_pack({', '.join(f'x{k}' for k in range(width))})",
    )
    expected = {
        "centers": model.cluster_centers_[order],
        "sizes": np.bincount(model.labels_)[order],
        "inertia": model.inertia_,
    }
    assert_close(one(con, f"kmeans({columns}, 4)"), expected, rel=1e-8)
    assert predictions(con, f"kmeans({columns}, 4)", predictors=columns) == np.argsort(order)[model.labels_].tolist()


def test_kmeans_needs_k_distinct_rows(con):
    assert one(con, "kmeans(struct_pack(x), 3).centers", x=[1, 1, 2, 2]) is None
    assert one(con, "kmeans(struct_pack(x := i = 7), 2).sizes", "range(300_000) t(i)") == [299_999, 1]


@pytest.mark.parametrize("name", ["arrests", "swiss", "mtcars"])
@pytest.mark.parametrize("standardize", [False, True])
def test_on_few_rows_it_finds_what_r_does_from_a_thousand_starts(con, name, standardize):
    load_data(con, name)
    x = "scale(d)" if standardize else "d"
    best = r(name, f"set.seed(1); sapply(2:8, function(k) kmeans({x}, k, 100, 1000)$tot.withinss)")
    fits = f"(SELECT k, kmeans(t, k, standardize := {standardize}) AS fit FROM t, range(2, 9) r(k) GROUP BY k)"
    assert_close(one(con, "list(fit.inertia ORDER BY k)", fits), best)


def test_standardized_centres_are_the_means_of_the_raw_rows(con):
    load_data(con, "arrests")
    groups = data("arrests").groupby(clusters(con, "kmeans(t, 4, standardize := true)"))
    expected = {
        "centers": groups.mean().to_numpy(),
        "sizes": groups.size().tolist(),
        "scale": data("arrests").std().values,
    }
    assert_close(one(con, "kmeans(t, 4, standardize := true)"), expected)
