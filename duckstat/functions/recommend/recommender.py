"""Fitting a recommender

From a row for each time that a user chose an item.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare import (
    BLOB,
    SEED,
    VARCHAR,
    Choice,
    Column,
    Constant,
    Count,
    Domain,
    Factor,
    Fields,
    Label,
    List,
    Number,
    Samples,
    Struct,
    Values,
    WrongCall,
    one_list,
    whole_numbers,
)
from duckstat.declare.extending import arrays, plain
from duckstat.functions.recommend.features import Features, item_features, midrank_shares, number_labels
from duckstat.functions.recommend.methods import METHODS, Training
from duckstat.functions.recommend.ratings import fit_ratings
from duckstat.functions.recommend.tables import Sparse, as_parts, sparse, with_values
from duckstat.modelling import KIND, VERSION, CannotFit, Description, Kind, each_group, model
from duckstat.modelling.contents import Predictor, packed
from duckstat.modelling.description import listed
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import argsort, numbered

USER = Label("user_id", sample="{id}", doc="Who chose.")
ITEM = Label("item_id", doc="What they chose.")
RATING = Number("rating", None, doc="How much they liked it, on any scale on which higher is better.")
METHOD = Choice("method", "als", among=tuple(METHODS), doc="How items are scored.")
FEATURES = Features(
    "features",
    None,
    sample="struct_pack({number})",
    doc="A STRUCT about the item: numbers, dates, labels, LISTs of tags, and embeddings as `FLOAT[]`.",
)
FACTORS = Constant(
    "factors",
    None,
    domain=whole_numbers(1, 512),
    doc="The length of ALS's vectors. By default 64, or with up to 2,000 items, the best on held-out choices.",
)
REGULARIZATION = Constant(
    "regularization", 1, domain=Domain("from 0.01 to 100", 0.01, 100), doc="Multiplies ALS's usual penalty."
)
_WITH_FEATURES = ("content", "hybrid")
_WORTH_A_THREAD = 5000  # rows


@dataclass(frozen=True)
class _Group:
    """One group's rows. It uses no memory of the query, so it can be fitted on any thread."""

    users: pa.Array
    items: pa.Array  # by falling number of users, so that a tie between scores goes to the more popular
    counts: Sparse  # of the rows, for each user and item
    ratings: Sparse | None  # their means
    features: Sparse | None


def _mean_ratings(users: np.ndarray, items: np.ndarray, ratings: np.ndarray, counts: Sparse) -> Sparse:
    if not (np.abs(ratings) < 1e145).all():
        raise CannotFit("A rating is infinite, or too large to be squared. Leave its row out with FILTER.")
    if counts.nnz < len(ratings):  # so that a cell's sum is rounded alike in any order of the rows
        order = argsort(ratings)
        users = users[order]
        items = items[order]
        ratings = ratings[order]
    cells = np.unique(users * counts.shape[1] + items, return_inverse=True)[1]
    return with_values(counts, np.bincount(cells, ratings) / counts.data)


def _by_popularity(users: Factor, items: Factor, is_choice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The items' codes by falling number of users, and each row's place among them."""
    codes, places = numbered(items.codes)
    user_codes, user_places = numbered(users.codes[is_choice])
    has = sparse(np.ones(len(user_places), bool), user_places, places[is_choice], (len(user_codes), len(codes)))
    order = np.argsort(-np.bincount(has.indices, minlength=len(codes)), kind="stable")
    return codes[order], np.argsort(order)[places]


def _group(
    users: Factor, items: Factor, ratings: np.ndarray | None, data: np.ndarray, features: list[Column]
) -> _Group:
    """`data` has a row for each feature. With features, a row that is no choice still tells of its item."""
    is_choice = _is_choice(users, ratings)
    if not is_choice.any():
        raise CannotFit("No row has a user, an item and, if that is given, a rating.")
    is_used = np.ones(len(is_choice), bool) if features else is_choice
    user_codes, user_places = numbered(users.codes[is_choice])
    item_codes, item_places = _by_popularity(users[is_used], items[is_used], is_choice[is_used])
    chosen = item_places[is_choice[is_used]]
    shape = (len(user_codes), len(item_codes))
    counts = sparse(np.ones(len(chosen)), user_places, chosen, shape)
    return _Group(
        arrays.take(users.levels, user_codes),
        arrays.take(items.levels, item_codes),
        counts,
        None if ratings is None else _mean_ratings(user_places, chosen, ratings[is_choice], counts),
        item_features(item_places, shape[1], data, features) if features else None,
    )


def _is_choice(users: Factor, ratings: np.ndarray | None) -> np.ndarray:
    return users.codes >= 0 if ratings is None else (users.codes >= 0) & ~np.isnan(ratings)


def hash_of(labels: pa.Array) -> str:
    texts = labels.cast(pa.large_string())
    lengths = arrays.numbers(pc.binary_length(texts))
    return hashlib.sha256(lengths.tobytes() + texts.buffers()[2][: lengths.sum()].to_pybytes()).hexdigest()


def _fit(group: _Group, method: str, factors: int | None, regularization: float, seed: int, threads: int) -> Fields:
    # A choice counts from 0.25 to 1.75, by the rank of its rating or else of how often it was made.
    shares = midrank_shares(group.counts.data if group.ratings is None else group.ratings.data)
    choices = with_values(group.counts, 0.25 + 1.5 * shares)
    parts = as_parts("choices", choices)
    parts |= METHODS[method].fit(Training(choices, group.features, factors, regularization, seed, threads))
    if group.ratings is not None:
        parts |= fit_ratings(group.ratings, method != "popular", seed, threads)
    # A model is recognised by its digest, so the digest must include the ids.
    parts |= {"method": method, "users": hash_of(group.users), "items": hash_of(group.items)}
    labels = {"users": one_list(len(group.users), group.users), "items": one_list(len(group.items), group.items)}
    return labels | packed([Predictor(USER.name), Predictor(ITEM.name)], parts)


def _check(method: str, features: list[Column]) -> None:
    if method in _WITH_FEATURES and not features:
        raise WrongCall(f"method is '{method}', which needs features, as in features := struct_pack(genre, price).")


class Recommender(Kind):
    title = "Recommender"
    reads = ("method", "users", "items", "digest")
    behind_digest = ("arrays",)
    applied_by = "recommend(model, user_id) or predict_rating"

    @property
    def is_fitted(self) -> bool:
        return self.stored.has("items")

    def describe(self) -> Description:
        title = f"{self.title} by {METHODS[self.stored.text('method', METHODS)].title}"
        items = self.stored.labels("items")
        first = listed([str(plain(item)) for item in items[:5]])
        return Description(
            title, {}, {"users": self.stored.length("users"), "items": len(items)}, [f"Most popular: {first}"]
        )


@model(
    USER, ITEM, RATING, METHOD, FEATURES, SEED, FACTORS, REGULARIZATION,
    kind=Recommender,
    state=(Values(USER, ITEM, RATING, FEATURES, requires=(ITEM,)), Count(requires=())),
    returns=Struct(
        KIND, VERSION, Struct(method=VARCHAR), "n n_missing",
        Struct(note=VARCHAR, users=List(USER), items=List(ITEM), digest=VARCHAR, arrays=List(BLOB)),
    ),
    check=_check,
    counting=None,
)  # fmt: skip
def recommender(
    x: Samples, all_rows: np.ndarray,
    rating: list[Column], method: str, features: list[Column], seed: int, factors: int | None, regularization: float,
) -> Fields:  # fmt: skip
    """A model for `recommend`, `similar_items` and, if it has ratings, `predict_rating`.

    | method | an item's score for a user |
    | --- | --- |
    | `'als'` | The product of their vectors, fitted by alternating least squares |
    | `'popular'` | How many users chose it |
    | `'item'` | Its similarities to the user's items, by who chose them. Each item keeps its 100 nearest |
    | `'content'` | The cosine between its `features` and those of the user's items |
    | `'hybrid'` | As `'als'`, with a few places for the best matches by content among the items that few chose |

    Every row says that the user has the item. It counts more the higher its rating is, or without ratings, the more
    often it is repeated. Repeated ratings are averaged. For `'content'` and `'hybrid'`, a row whose `user_id` is NULL
    adds an item that no one has chosen yet. `items` lists the most popular first.

    Example:
        SELECT model_summary(recommender(who, what))
        FROM (VALUES ('ann', 'tea'), ('ann', 'jam'), ('bob', 'tea'), ('cy', 'tea'), ('cy', 'jam')) t(who, what)
    """
    first_feature = 2 + len(rating)
    used_features = features if method in _WITH_FEATURES else []
    users = x.factor(0)
    items = x.factor(1)
    if used_features:
        number_labels(x, first_feature)
    ratings = x.values_of(rating[0]) if rating else None
    threads_each = max(x.threads // len(x.n), 1)
    note = None
    if features and not used_features:
        note = "The features were not used. For that, pass method := 'hybrid' or 'content'."

    def fit(span: slice) -> Fields:
        own_ratings = None if ratings is None else ratings[span]
        group = _group(users[span], items[span], own_ratings, x.data[first_feature:, span], used_features)
        return _fit(group, method, factors, regularization, seed, threads_each) | {"note": note}

    n = Segments(x.n).counts(_is_choice(users, ratings))
    fields = each_group(fit, list(x.slices()), x.threads if x.n.max() >= _WORTH_A_THREAD else 0)
    return fields | {"method": method, "n": n, "n_missing": all_rows - n}
