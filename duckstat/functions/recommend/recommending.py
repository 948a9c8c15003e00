"""Recommending

Applying a stored `recommender`. The time for each row grows with the number of items, except in `predict_rating`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    DOUBLE,
    INTEGER,
    Column,
    Constant,
    List,
    Lists,
    Table,
    WrongCall,
    interruptible,
    labels_at,
    whole_numbers,
)
from duckstat.declare.extending import Id, arrays
from duckstat.functions.recommend.methods import METHODS, Method
from duckstat.functions.recommend.ratings import Ratings, rating_of, stored_ratings
from duckstat.functions.recommend.recommender import ITEM, USER, hash_of
from duckstat.functions.recommend.tables import best_of_each_row, rows_of_cells, stored_table
from duckstat.modelling import Batch, Fit, FitArgument, Scored, Scorer, Stored, applies_fit, output_of, scorer
from duckstat.modelling.contents import Contents
from duckstat.modelling.inputs import Inputs, inputs_of_labels, labels_of, levels_of
from duckstat.modelling.kinds import version_of
from duckstat.numerics.sorting import numbered

_LISTS = ("users", "items", "arrays")  # the digest stands for these
MODEL = Fit(
    "model",
    made_by="recommender",
    fields=("kind", "version", "digest", *_LISTS),
    unread=_LISTS,
    sample="recommender({id}, if({row} < 9, {number}::VARCHAR, {label}), {number})",
    doc="What `recommender` returns.",
)
K = Constant("k", 10, domain=whole_numbers(1), doc="How many items, if there are so many.")
_UNKNOWN = -1
_SCORES_AT_ONCE = 1 << 20


def _contents(model: Stored) -> Contents | None:
    version_of(model)
    model.text("kind", ["recommender"])
    return Contents(model) if model.has("digest") or model.has("arrays") else None


def _ids(model: Stored, contents: Contents, name: str) -> pa.Array:
    """The users or the items. Numbers so large may have been rounded on their way, which their stored hash shows."""
    ids = model.labels(name)
    may_be_rounded = pa.types.is_floating(ids.type) and np.abs(arrays.numbers(ids)).max() >= 2**53
    if may_be_rounded and not contents.has_word(name, hash_of(ids)):
        raise model.wrong(name, "the ids that were fitted, which were rounded when the model was saved")
    return ids


@dataclass(frozen=True)
class _Loaded:
    method: Method
    items: pa.Array
    nbytes: int  # for the cache of fits


class _Lookup(NamedTuple):
    inputs: Inputs


@scorer
def _place_of_label(fit: _Lookup, batch: Batch) -> None:
    labels = labels_of(fit.inputs, batch, 0)
    places = levels_of(fit.inputs, batch, 0)
    out = output_of(batch, 0)
    for row in range(batch.size):
        out[row] = np.nan if np.isnan(labels[row]) else places[row]


def _finder(model: Stored, given: list[Column], among: str) -> Scorer | None:
    """It gives the place of a row's label `among` the users or the items. The scorer carries the loaded model."""
    if (contents := _contents(model)) is None:
        return None
    items = _ids(model, contents, "items")
    users = model.length("users")
    if users + 1 != len(contents.array("choices_starts", None, domain=whole_numbers(0))):
        raise model.wrong("users", "those that were fitted")
    if len(items) != contents.number("choices_width", whole_numbers(0)):
        raise model.wrong("items", "those that were fitted")
    choices = stored_table(contents, "choices", users, len(items))
    method = METHODS[contents.word("method", METHODS)](contents, choices)
    finder = _place_of_label(_Lookup(inputs_of_labels(given, [_ids(model, contents, among)])))
    return finder.with_notes(_Loaded(method, items, 3 * contents.nbytes))


def _scored_items(model: FitArgument) -> List:
    items = model.field_type("items")
    if items is None:
        return Table(item=INTEGER, score=DOUBLE)
    if items.id != Id.LIST or not items.element.is_label:
        raise MODEL.refusal(f"a STRUCT whose field items is {items}")
    return Table(item=items.element, score=DOUBLE)


Score = Callable[[Method, np.ndarray], np.ndarray]  # of all items for some places, with -inf for those left out


def _best_items(loaded: _Loaded, places: np.ndarray, score: Score, k: int) -> tuple[np.ndarray, ...]:
    """For each place how many items it gets, and all those items' numbers and their scores."""
    width = len(loaded.items)
    counts = []
    items = []
    scores = []
    size = max(_SCORES_AT_ONCE // width, 1)
    for start in interruptible(range(0, len(places), size)):
        matrix = score(loaded.method, places[start : start + size])
        best, own_counts = best_of_each_row(matrix.ravel(), np.arange(len(matrix) + 1) * width, k)
        counts.append(own_counts)
        items.append(best % width)
        scores.append(matrix.flat[best].astype(np.float32).astype(float))
    return np.concatenate(counts), np.concatenate(items), np.concatenate(scores)


def _lists(scored: Scored, is_asked: np.ndarray, score: Score, k: int) -> Lists | None:
    """Each distinct question of each model is answered once."""
    if not is_asked.any():
        return None
    pairs = np.column_stack([scored.which[is_asked], scored.outputs[0, is_asked].astype(np.int64)])
    questions, question_of_row = np.unique(pairs, axis=0, return_inverse=True)
    answers = []
    catalogues = []
    first_item = 0
    for of_one_model in np.split(questions, np.flatnonzero(np.diff(questions[:, 0])) + 1):
        finder = scored.scorers[of_one_model[0, 0]]
        assert finder
        own_counts, own_items, own_scores = _best_items(finder.notes, of_one_model[:, 1], score, k)
        used, own_items = numbered(own_items)  # so that each item is copied once, however often it is recommended
        answers.append((own_counts, first_item + own_items, own_scores))
        catalogues.append(arrays.take(finder.notes.items, used))
        first_item += len(used)
    counts, items, scores = map(np.concatenate, zip(*answers, strict=True))
    lengths = np.zeros(len(is_asked), np.int64)
    lengths[is_asked], members = _take_lists(counts, question_of_row)
    elements = {"item": labels_at(pa.concat_arrays(catalogues), items[members]), "score": scores[members]}
    return Lists(lengths, elements, is_asked)


def _take_lists(lengths: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of lists that lie end to end, the lengths of the chosen ones and the places of their members."""
    old_starts = (np.cumsum(lengths) - lengths)[chosen]
    new_lengths = lengths[chosen]
    new_starts = np.cumsum(new_lengths) - new_lengths
    return new_lengths, np.arange(new_lengths.sum()) + np.repeat(old_starts - new_starts, new_lengths)


def _for_users(method: Method, users: np.ndarray) -> np.ndarray:
    known = np.maximum(users, 0)
    scores = method.for_users(known)
    own = method.choices[known]
    scores[rows_of_cells(own), own.indices] = -np.inf
    scores[users == _UNKNOWN] = method.counts
    return scores


def _recommendations(scored: Scored, k: int) -> Lists | None:
    return _lists(scored, ~np.isnan(scored.outputs[0]), _for_users, k)


@applies_fit(MODEL, USER.but(doc="Whom to recommend to."), K, then=_recommendations, returns=_scored_items)
def recommend(model: Stored, user_id: list[Column]) -> Scorer | None:
    """The k best items that a user does not have yet, best first, as a list of `{item, score}`.

    A user who is not in the model gets the most popular, each scored by how many users chose it. A tie goes to the more
    popular item.

    Example:
        SELECT recommend(recommender(who, what, method := 'item'), 'bob', 1)
        FROM (VALUES ('ann', 'tea'), ('ann', 'jam'), ('bob', 'tea'), ('cy', 'beer'), ('di', 'beer')) t(who, what)
    """
    return _finder(model, user_id, "users")


def _for_items(method: Method, items: np.ndarray) -> np.ndarray:
    scores = method.for_items(items)
    scores[range(len(items)), items] = -np.inf
    return scores


def _similar(scored: Scored, k: int) -> Lists | None:
    return _lists(scored, scored.outputs[0] >= 0, _for_items, k)


@applies_fit(MODEL, ITEM.but(doc="The item to compare with."), K, then=_similar, returns=_scored_items)
def similar_items(model: Stored, item_id: list[Column]) -> Scorer | None:
    """The k other items that are most like an item, as a list of `{item, score}`. It is NULL for an unknown item.

    The score is a cosine: of the vectors in `'als'`, of who chose them in `'item'` and `'popular'`, and of their
    features in `'content'`. The first two are shrunk where an item has few users. `'hybrid'` averages ALS and content.

    Example:
        SELECT similar_items(recommender(who, what, method := 'item'), 'tea', 1)
        FROM (VALUES ('ann', 'tea'), ('ann', 'jam'), ('bob', 'tea'), ('cy', 'beer'), ('di', 'beer')) t(who, what)
    """
    return _finder(model, item_id, "items")


class _Rater(NamedTuple):
    inputs: Inputs
    ratings: Ratings


@scorer
def _rate(fit: _Rater, batch: Batch) -> None:
    users = levels_of(fit.inputs, batch, 0)
    items = levels_of(fit.inputs, batch, 1)
    out = output_of(batch, 0)
    user_ids = labels_of(fit.inputs, batch, 0)
    item_ids = labels_of(fit.inputs, batch, 1)
    first_item = fit.inputs.starts[1]
    for row in range(batch.size):
        is_missing = np.isnan(user_ids[row]) or np.isnan(item_ids[row])
        out[row] = np.nan if is_missing else rating_of(fit.ratings, users[row], items[row] - first_item)


@applies_fit(MODEL, USER.but(doc="Who would rate."), ITEM.but(doc="What they would rate."), returns=DOUBLE)
def predict_rating(model: Stored, user_id: list[Column], item_id: list[Column]) -> Scorer | None:
    """The rating that a user would give an item, within the range of the fitted ratings.

    It is the mean rating plus a bias for the user and one for the item, where they are known. Every method but
    `'popular'` adds a product of their vectors, which are fitted to the ratings alone.

    Example:
        SELECT predict_rating(recommender(who, what, stars), 'bob', 'jam')
        FROM (VALUES ('ann', 'tea', 4), ('ann', 'jam', 5), ('bob', 'tea', 2), ('cy', 'jam', 5)) t(who, what, stars)
    """
    if (contents := _contents(model)) is None:
        return None
    if not contents.has("rating_figures"):
        raise WrongCall("model was fitted without ratings. Pass them to recommender, or use recommend.")
    users = _ids(model, contents, "users")
    items = _ids(model, contents, "items")
    ratings = stored_ratings(contents, len(users), len(items))
    return _rate(_Rater(inputs_of_labels(user_id + item_id, [users, items]), ratings))
