import duckdb
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial import KDTree

from tests.clusters import by_first_row, clusters, load_points
from tests.r import load_data, r
from tests.support import assert_close, each, one

IN_R = {
    "ward": "hclust(dist(x), 'ward.D2')",
    **{name: f"hclust(dist(x), '{name}')" for name in ("single", "complete", "average")},
    "divisive": "as.hclust(cluster::diana(x))",
}


@pytest.mark.parametrize("linkage", IN_R)
@pytest.mark.parametrize(("name", "standardize"), [("arrests", True), ("swiss", False), ("quakes", True)])
def test_agrees_with_r(con, linkage, name, standardize):
    load_data(con, name)
    con.execute("DELETE FROM t WHERE rowid >= 150")
    code = (
        f"x <- {'scale' * standardize}(head(d, 150)); h <- {IN_R[linkage]}; cbind(c(0, sort(h$height)), cutree(h, 5))"
    )
    heights, labels = r(name, code, 2).T
    fit = f"hclust(t, 5, '{linkage}', {standardize})"
    assert_close(one(con, f"{fit}.heights"), heights[1:])
    assert by_first_row(clusters(con, fit)) == by_first_row(labels)


@pytest.mark.parametrize("linkage", ["ward", "single", "complete", "average"])
@pytest.mark.parametrize("rows", [2, 3, 40, 1600])
def test_the_whole_tree_is_scipys(con, linkage, rows):
    x = np.random.default_rng(rows).standard_t(2, (rows, 3))
    load_points(con, x)
    tree, model = hierarchy.linkage(x[x[:, 0].argsort()], linkage), one(con, f"hclust(t, 2, '{linkage}')")
    assert model["merges"] == tree[:, :2].tolist()
    assert_close(model["heights"], tree[:, 2])


@pytest.mark.parametrize("linkage", IN_R)
def test_a_cut_among_tied_heights_leaves_k_clusters(con, linkage):
    load_points(con, [(a, b) for a in range(4) for b in range(4)] * 2)
    for k in (1, 2, 7, 16):
        assert len(set(clusters(con, f"hclust(t, {k}, '{linkage}')"))) == k
    assert one(con, f"hclust(t, 1, '{linkage}').heights", x=[3]) == []


def test_a_new_row_joins_its_nearest_fitted_row(con):
    x = np.random.default_rng(0).normal(size=(500, 2)) * [1, 100]
    load_points(con, x)
    fit, sd = "hclust(t, 9, standardize := true)", x.std(axis=0, ddof=1)
    nearest = KDTree(x / sd).query((x + np.array([0.3, -20])) / sd)[1]
    found = each(con, f"predict((SELECT {fit} FROM t), {{x1: x1 - 20, x0: x0 + 0.3}})")
    assert found == clusters(con, fit)[nearest].tolist()


def test_too_many_rows_or_too_little_memory_are_refused(con):
    with pytest.raises(duckdb.InvalidInputException, match="20,001 rows, but the limit is 20,000"):
        one(con, "hclust(t, 2)", "range(20_001) t(x)")
    con.execute("SET memory_limit = '100MB'")
    with pytest.raises(duckdb.OutOfMemoryException):
        one(con, "hclust(t, 2)", "range(10_000) t(x)")


def test_on_sorted_rows_ties_break_as_in_scipy(con):
    for seed in range(20):
        x = np.unique(np.random.default_rng(seed).integers(0, 6, (15, 2)), axis=0) + 0.0
        load_points(con, x)
        assert_close(one(con, "hclust(t, 2, 'complete').heights"), hierarchy.linkage(x, "complete")[:, 2])
