import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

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
