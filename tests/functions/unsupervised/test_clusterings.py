"""What all clusterings share."""

from pathlib import Path

import duckdb
import numpy as np
import pytest

from tests.clusters import clusters, load_points
from tests.r import load_data
from tests.support import assert_close, each, one

FITS = ["kmeans(t, 3{})", "kmedoids(t, 3{})", "fuzzy_cmeans(t, 3{})", "hclust(t, 3{})", "dbscan(t, 1.1, 3{})"]
every_fit = pytest.mark.parametrize("fit", FITS)


@every_fit
@pytest.mark.parametrize("options", ["", ", standardize := true"])
def test_with_many_ties_sizes_are_those_of_predict_in_any_order_of_the_rows(con, fit, options):
    fit = fit.format(options)
    for seed in range(4):
        random = np.random.default_rng(seed)
        x = random.integers(0, 9, (60, 2)) + 0.0
        load_points(con, x)
        model, found = one(con, fit), clusters(con, fit)
        assert model["sizes"] == np.bincount(found[found >= 0]).tolist()
        assert model["centers"] == sorted(model["centers"])
        load_points(con, random.permutation(x))
        assert one(con, fit) == model


@every_fit
def test_standardizing_undoes_any_units(con, fit):
    x, fit = np.random.default_rng(0).standard_t(2, (80, 3)), fit.format(", standardize := true")
    load_points(con, x)
    expected = clusters(con, fit)
    load_points(con, x * [1e-9, 1, 1e6] + [0, 1e9, 0])
    assert clusters(con, fit).tolist() == expected.tolist()
    assert each(con, f"predict((SELECT {fit} FROM t), struct_update(t, x1 := 'inf'::DOUBLE))") == [None] * 80


@every_fit
def test_the_summary_says_when_a_scale_dominates(con, fit):
    load_data(con, "arrests")
    summary = " ".join(one(con, f"model_summary({fit.format('')})").split())
    assert "The scale of Assault dominates the distances, with 95.6% of the variance" in summary
    assert "dominates" not in one(con, f"model_summary({fit.format(', standardize := true')})")


def test_the_summary_is_in_the_columns_own_units(con):
    summary = one(con, "model_summary(kmeans(t, 2, standardize := true))", a=[1, 3, 20, 22], b=[50, 70, 10, 0])
    assert [line.split() for line in summary.splitlines()[4:6]] == [["0", "2", "2", "60"], ["1", "2", "21", "5"]]


@every_fit
@pytest.mark.parametrize(
    ("values", "reason"),
    [([None, np.nan], "No row has"), ([1, 2, np.inf, 4], "infinite"), ([1e200, 2e200, 4e200], "Rescale it")],
)
def test_a_group_that_cannot_be_clustered_says_why(con, fit, values, reason):
    assert reason in one(con, f"model_summary({fit.format('')})", x=values)
    assert set(clusters(con, fit.format(""))) == {None}


@pytest.mark.parametrize("fit", FITS[:4])
def test_k_needs_as_many_distinct_rows(con, fit):
    assert "the distinct rows are only 2" in one(con, f"{fit.format('')}.note", x=[1, 1, 0.0, -0.0])
    assert one(con, f"{fit.format('')}.centers", x=[1, 1, 2, 7]) == [[1], [2], [7]]


def test_different_kinds_share_a_column(con):
    models = " UNION ALL BY NAME ".join(f"SELECT {fit.format('')} AS model FROM t" for fit in FITS)
    x = [1, 1.5, 2, 10, 10.5, 11, 20, 20.5, 21]
    assert one(con, "list(predict(model, {x: 10.2}))", f"({models})", x=x) == [1] * 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("dbscan({a: x, b: x, c: x}, 1, metric := 'haversine')", "needs two"),
        ("dbscan({lon: x, lat: x}, 1, metric := 'haversine')", "latitude first"),
        ("kmedoids({a: x, b: x}, 1, 'haversine', true)", "measures in kilometres"),
        ("silhouette({a: 100 * x, b: x}, x > 1, 'haversine')", "a latitude is 100"),
        ("predict_proba(kmeans(t, 2), {x: 1})", "must be a classifier"),
    ],
)
def test_a_wrong_call_is_named(con, call, message):
    with pytest.raises(duckdb.Error, match=message):
        one(con, call, x=[1, 2, 3])


def test_stored_models_still_apply(con):
    """They were fitted once, to made-up rows. Never regenerate the file."""
    stored = con.read_parquet(str(Path(__file__).with_name("stored_structure.parquet")))
    calls = {name: f"predict({name}, new)" for name in ("kmeans", "kmedoids", "hclust", "dbscan")}
    calls["fuzzy_cmeans"] = "map_values(predict_proba(fuzzy_cmeans, new))"
    calls |= {name: f"{name}_apply(new, {name})" for name in ("factor_analysis", "mca")}
    for name, call in calls.items():
        found, expected = zip(*stored.select(f"{call}, expected.{name}").fetchall(), strict=True)
        assert_close(found, expected, rel=1e-6)


@pytest.mark.parametrize("name", ["kmeans", "fuzzy_cmeans"])
def test_a_wild_value_that_a_sample_misses_gets_its_own_cluster(con, name):
    load_points(con, np.append(np.arange(60_000) % 3 * 10 + np.random.default_rng(0).random(60_000), 9999)[:, None])
    for seed in range(3):
        assert one(con, f"{name}(t, 4, seed := {seed}).sizes") == [20_000] * 3 + [1]


def test_degrees_without_haversine_are_pointed_out(con):
    assert "metric := 'haversine'" in one(con, "model_summary(dbscan(t, 50))", lat=[1, 2], lon=[3, 4])
