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


def load_in_groups(con, groups):
    g = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    order = np.random.default_rng(len(g)).permutation(len(g))
    a, b = np.vstack(groups)[order].T
    load(con, g=g[order], a=a, b=b)


def fits_of_groups(con, options=""):
    return one(con, "list(fit ORDER BY g)", f"(SELECT g, kmeans({{a: a, b: b}}, 3{options}) AS fit FROM t GROUP BY g)")


@pytest.mark.parametrize("standardize", [False, True])
def test_each_group_of_a_batch_agrees_with_scikit_learn_or_says_why_not(con, standardize):
    sizes = [3, 4, 7, 20, 50, 255, 256, 257, 600, 2500, 21_000, 9]
    corners = [[0, 0], [20, 40], [40, 10]]
    good = [make_blobs(n, centers=corners, random_state=n)[0] * [n, n / 2] + 1000 * n for n in sizes]
    bad = {
        "No row has": [[np.nan, 1]],
        "infinite": [[1, 1], [2, 2], [3, np.inf], [4, 4]],
        "distinct rows are only 2": [[1, 1], [1, 2], [1, 1], [1, 2]],
        "distinct rows are only 1": [[1, 2]],
        "Rescale it": [[1e200, 1], [2e200, 2], [4e200, 3]],
    }
    load_in_groups(con, [*good[:5], *bad.values(), *good[5:]])
    fits = fits_of_groups(con, f", standardize := {standardize}")
    for fit, reason in zip(fits[5:10], bad, strict=True):
        assert reason in fit["note"]
        assert (fit["centers"], fit["sizes"], fit["inertia"]) == (None, None, None)
    for fit, x in zip(fits[:5] + fits[10:], good, strict=True):
        sd = x.std(axis=0, ddof=1)
        scale = sd if standardize else np.ones(2)
        model = KMeans(3, n_init=10, random_state=0, tol=0).fit(x / scale)
        order = np.argsort(model.cluster_centers_[:, 0])
        expected = {"centers": model.cluster_centers_[order] * scale, "sizes": np.bincount(model.labels_)[order]}
        assert_close(fit, expected | {"inertia": model.inertia_, "sd": sd, "scale": scale, "note": None}, 1e-8, 1e-12)


def test_small_groups_without_clusters_get_the_best_of_all_partitions(con):
    groups = np.random.default_rng(0).random((100, 9, 2))
    load_in_groups(con, groups)
    members = np.indices([3] * 9).reshape(9, -1).T[:, None, :] == np.arange(3)[:, None]
    sizes = np.maximum(members.sum(axis=2), 1)
    best = [np.sum(x**2) - np.max(np.sum(np.sum((members @ x) ** 2, axis=2) / sizes, axis=1)) for x in groups]
    assert_close([fit["inertia"] for fit in fits_of_groups(con)], best)


def test_a_fit_does_not_depend_on_the_other_groups(con):
    random = np.random.default_rng(0)
    groups = [random.random((n, 2)).round(2) for n in random.integers(3, 400, 40)]
    load_in_groups(con, groups)
    together = fits_of_groups(con, ", standardize := true")
    con.execute("SET threads = 1")
    for x, fit in zip(groups, together, strict=True):
        load_in_groups(con, [x])
        assert fits_of_groups(con, ", standardize := true") == [fit]


def test_rows_that_squares_cannot_tell_apart_get_a_note(con):
    load_in_groups(con, [[[0, 0], [1e-200, 0], [2e-200, 0], [1, 0]], [[0, 0], [1, 0], [2, 0]]])
    hidden, plain = fits_of_groups(con)
    assert "hide the differences" in hidden["note"]
    assert plain["centers"] == [[0, 0], [1, 0], [2, 0]]
