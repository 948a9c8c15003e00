import duckdb
import numpy as np
import pytest
from sklearn import neighbors

from tests.learning import ALL, OUTCOMES, assert_scores_as, scored, standardized, store, tables
from tests.support import assert_close, load, one


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize(("k", "weights"), [(5, "uniform"), (1, "uniform"), (90, "distance")])
def test_it_is_scikit_learns_on_standardized_columns(con, outcome, k, weights):
    data, new = tables(con, rows=700, gaps=False)
    x, new_x = standardized(data, new)
    store(con, f"knn({outcome}, {ALL}, {k}, '{weights}')")
    new_model = neighbors.KNeighborsRegressor if outcome == "y" else neighbors.KNeighborsClassifier
    assert_scores_as(con, new_model(k, weights=weights, algorithm="kd_tree").fit(x, data[outcome]), new_x)


@pytest.mark.parametrize("rows", [1, 2, 63, 64, 65, 128, 129, 1000, 4097])
def test_the_tree_finds_what_a_search_of_all_rows_does(con, rows):
    random = np.random.default_rng(rows)
    x, new, k = random.standard_t(2, (rows, 2)), 3 * random.normal(size=(300, 2)), min(rows, 3)
    load(con, a=x[:, 0], b=x[:, 1], y=np.arange(rows) ** 2)
    load(con, "new", a=new[:, 0], b=new[:, 1])
    store(con, f"knn(y, struct_pack(a, b), {k})")
    squares = (((new[:, None] - x) / np.where(x.std(axis=0), x.std(axis=0), 1)) ** 2).sum(axis=2)
    assert_close(scored(con, "predict({}, {})"), (np.argsort(squares)[:, :k] ** 2).mean(axis=1))


def test_by_distance_a_fitted_row_gets_its_own_outcome(con):
    data, _ = tables(con, gaps=False)
    store(con, f"knn(y, {ALL}, 5, 'distance')")
    assert scored(con, "predict({}, {})", "t") == data["y"].tolist()


def test_weights_scale_the_votes(con):
    load(con, x=[1, 2, 3, 50], y=[10, 20, 40, 0], kind=list("aaba"), w=[1, 2, 5, 1])
    assert_close(one(con, "predict(knn(y, {x: x}, 3, weight := w), {x: 2})"), 250 / 8)
    assert_close(one(con, "predict_proba(knn(kind, {x: x}, 3, balanced := true), {x: 2})"), {"a": 0.4, "b": 0.6})


def test_too_few_and_too_many_rows(con):
    assert one(con, "knn(i, {x: i}, 5).note", "range(4) t(i)").startswith("There are fewer rows than k, which is 5.")
    with pytest.raises(duckdb.InvalidInputException, match=r"the limit is 1,000,000.*Use gradient_boosting"):
        one(con, "knn(i, {x: i})", "range(1000001) t(i)")
