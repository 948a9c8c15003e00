import hashlib
from pathlib import Path

import duckdb
import numpy as np
import pytest

from tests.blobs import mutations
from tests.support import assert_close, field, load, one

METHODS = ["als", "popular", "item", "content", "hybrid"]
RANDOM = np.random.default_rng(0)
HAS = RANDOM.random((25, 14)) < np.linspace(0.15, 0.7, 14)
USERS, ITEMS = np.nonzero(HAS)
STARS = RANDOM.integers(1, 6, len(USERS))


def store(con, method, rating="NULL"):
    load(con, user=USERS, item=ITEMS, stars=STARS)
    fit = f"recommender(user, item, {rating}, '{method}', {{kind: 'k' || item % 3}})"
    con.execute(f"CREATE OR REPLACE TABLE m AS SELECT {fit} AS model FROM t")


def as_matrix(con, function, count):
    """Each one's score for every item, with NaN for those that are not listed."""
    matrix = np.full((count, 14), np.nan)
    for row, listed in enumerate(one(con, f"list({function}(model, i, 99) ORDER BY i)", f"m, range({count}) r(i)")):
        assert field(listed, "score") == sorted(field(listed, "score"), reverse=True)
        matrix[row, field(listed, "item")] = field(listed, "score")
    return matrix


@pytest.mark.parametrize("method", METHODS)
def test_a_user_gets_the_best_of_what_they_lack_and_a_stranger_the_popular(con, method):
    store(con, method)
    assert (np.isnan(as_matrix(con, "recommend", 25)) == HAS).all()
    assert (np.isnan(as_matrix(con, "similar_items", 14)) == np.eye(14)).all()
    assert one(con, "bool_and(recommend(model, i, 3) = recommend(model, i, 99)[:3])", "m, range(25) r(i)")
    popular = [{"item": item, "score": HAS[:, item].sum()} for item in np.argsort(-HAS.sum(axis=0), kind="stable")[:4]]
    assert one(con, "[recommend(model, -1, 4), recommend(model, NULL), similar_items(model, 99)]", "m") == [
        popular,
        None,
        None,
    ]


def test_item_scores_are_sums_of_shrunk_cosines(con):
    store(con, "item")
    votes = HAS / HAS.sum(axis=1, keepdims=True)
    together = votes.T @ HAS
    lengths = np.sqrt(np.diagonal(together) + 10 * votes[HAS].mean())
    cosines = np.where(np.eye(14), np.nan, together / np.outer(lengths, lengths))
    np.testing.assert_allclose(as_matrix(con, "similar_items", 14), cosines, rtol=1e-6)
    np.testing.assert_allclose(
        as_matrix(con, "recommend", 25), np.where(HAS, np.nan, HAS @ np.nan_to_num(cosines)), rtol=1e-6
    )


def test_content_scores_are_cosines_with_a_users_items(con):
    store(con, "content")
    kinds = np.eye(3)[np.arange(14) % 3]
    profiles = HAS @ kinds / np.linalg.norm(HAS @ kinds, axis=1, keepdims=True)
    np.testing.assert_allclose(as_matrix(con, "recommend", 25), np.where(HAS, np.nan, profiles @ kinds.T), rtol=1e-6)


def test_als_reaches_the_optimum_of_exact_solves(con):
    store(con, "als")
    weights, items = 1 + HAS, np.random.default_rng(1).normal(size=(14, 8))
    penalty = min(HAS.sum() / np.sqrt(HAS.size) / 4, 5)

    def solve(fixed, has, weights):
        ridges = (penalty + 0.03 * has.sum(axis=1))[:, None, None] * np.eye(8)
        return np.linalg.solve(fixed.T * weights[:, None] @ fixed + ridges, (2 * has @ fixed)[..., None])[..., 0]

    for _ in range(200):
        users = solve(items, HAS, weights)
        items = solve(users, HAS.T, weights.T)
    np.testing.assert_allclose(as_matrix(con, "recommend", 25), np.where(HAS, np.nan, users @ items.T), atol=0.02)


def test_the_biases_of_ratings_are_a_ridge_regression(con):
    store(con, "popular", "stars")
    x = np.column_stack([np.eye(26)[USERS], np.eye(15)[ITEMS]])  # the last user and the last item are unknown
    biases = np.linalg.solve(x.T @ x + 5 * np.eye(41), x.T @ (STARS - STARS.mean()))
    found = one(con, "list(predict_rating(model, u, i) ORDER BY u, i)", "m, range(26) a(u), range(15) b(i)")
    assert_close(found, (STARS.mean() + biases[:26, None] + biases[26:]).ravel(), rel=1e-4)
    store(con, "popular")
    with pytest.raises(duckdb.InvalidInputException, match="fitted without ratings"):
        one(con, "predict_rating(model, 1, 1)", "m")


def test_models_that_differ_only_in_their_labels_stay_apart(con):
    load(con, shop=[1, 1, 2, 2], who=["ann", "bob"] * 2, what=["tea", "jam", "gin", "ham"])
    models = "(SELECT shop, recommender(who, what) AS model FROM t GROUP BY shop), range(3)"
    assert one(con, "list(recommend(model, 'ann')[1].item ORDER BY range, shop)", models) == ["jam", "ham"] * 3


def test_an_id_may_be_narrower_than_the_fitted_ones(con):
    load(con, who=[1, 2**40, 2**40], what=[5, 5, 6])
    assert field(one(con, "recommend(recommender(who, what), 1::TINYINT)"), "item") == [6]
    assert field(one(con, "recommend(recommender(who, what), 0)"), "item") == [5, 6]


def test_stored_models_still_recommend(con):
    """They were fitted once, to made-up rows. Never regenerate the file."""
    stored = con.read_parquet(str(Path(__file__).with_name("stored_recommenders.parquet")))
    calls = "(recommend(model, 'u3', 3), similar_items(model, 4, 3), predict_rating(model, 'u3', 4))"
    found, expected = zip(*stored.select(f"{calls}, (recommended, similar_ones, rating)").fetchall(), strict=True)
    assert len(found) == len(METHODS)
    assert_close(found, expected, rel=1e-6)


@pytest.mark.parametrize("method", ["item", "hybrid"])
def test_a_forged_blob_gives_a_result_or_a_clear_error(con, method):
    store(con, method, "stars")
    model, errors = "struct_update(model, arrays := [$blob::BLOB], digest := $digest)", []
    for forged in mutations(one(con, "model.arrays[1]", "m"), np.random.default_rng(0), 120):
        calls = "recommend(model, i), similar_items(model, i), predict_rating(model, i, i)"
        values = {"blob": forged, "digest": hashlib.sha256(forged).hexdigest()}
        try:
            con.execute(f"SELECT {calls} FROM (SELECT {model} AS model FROM m), range(25) r(i)", values).fetchall()
        except duckdb.InvalidInputException as error:
            errors.append(str(error))
    assert len(errors) > 40
    assert [each for each in errors if "model" not in each] == []
