import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA

from tests.support import assert_close, each, load, load_predictors, one, predictions


@pytest.mark.parametrize("standardize", [False, True])
def test_pca_agrees_with_scikit_learn(con, standardize):
    x = load_predictors(con)[1][:, [0, 3, 4]]
    x = x / x.std(axis=0, ddof=1) if standardize else x
    model, call = PCA(svd_solver="full").fit(x), f"pca(struct_pack(a, b, c), {standardize})"
    assert_close(
        one(con, call),
        {"eigenvalues": model.explained_variance_, "explained_ratio": model.explained_variance_ratio_},
        1e-8,
    )
    assert_close(one(con, f"{call}.components"), model.components_, abs=1e-10)
    assert_close(each(con, f"pca_apply(struct_pack(c, b, a), {call} OVER ())"), model.transform(x), abs=1e-9)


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


def test_a_constant_column_leaves_standardized_components_alone(con):
    _, x = load_predictors(con)
    expected = np.linalg.eigvalsh(np.corrcoef(x[:, [0, 3]].T))[::-1]
    found = one(con, "pca(struct_pack(a, constant := 0.1, b), standardize := true)")
    assert_close(found["eigenvalues"], [*expected, 0.0])
    assert_close(np.abs(found["components"]), [[0.5**0.5, 0.0, 0.5**0.5]] * 2 + [[0.0, 1.0, 0.0]], abs=1e-12)
