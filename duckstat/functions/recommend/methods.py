"""The ways to score items for a user, and to say how alike two items are.

A method's `fit` gives parts for the model's BLOB, and its constructor reads them. `for_users` and `for_items` give a
new matrix, with a row for each one asked about and a score for every item.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from duckstat.declare import map_on_threads
from duckstat.functions.recommend.tables import (
    MODERATE,
    Sparse,
    as_parts,
    best_of_each_row,
    rows_of_cells,
    sparse,
    stored_table,
    with_only,
    with_unit_rows,
    with_values,
)
from duckstat.functions.recommend.tastes import tastes
from duckstat.modelling.contents import Contents
from duckstat.numerics.libraries import scipy
from duckstat.numerics.ragged import in_batches

_FEW_USERS = 5  # an item with this many gets half weight


@dataclass(frozen=True)
class Training:
    choices: Sparse  # a row for each user and a column for each item, with how much they like it: about 1
    features: Sparse | None
    factors: int | None
    regularization: float
    seed: int
    threads: int


def _users_of_each_item(choices: Sparse) -> np.ndarray:
    return np.bincount(choices.indices, minlength=choices.shape[1])


def _squared_likings(choices: Sparse) -> Sparse:
    """For sums over a user's items, in which one that they dislike should count for next to nothing."""
    return with_values(choices, choices.data**2)


def _cosine_columns(choices: Sparse) -> Sparse:
    """A table in which the product of two columns is the cosine of who chose those items.

    Each user has one vote to share among their items, and the cosines of items with few users are shrunk.
    """
    votes = 1 / np.diff(choices.indptr)[rows_of_cells(choices)]
    likings = _squared_likings(choices).data
    shrinkage = 2 * _FEW_USERS * votes.mean()
    squares = np.bincount(choices.indices, votes * likings**2, choices.shape[1]) + shrinkage
    return with_values(choices, likings * np.sqrt(votes / squares[choices.indices]))


class Method:
    """Unless a method says otherwise, items are alike by who chose them."""

    title: str

    @staticmethod
    def fit(training: Training) -> dict[str, Any]:
        return {}

    def __init__(self, contents: Contents, choices: Sparse) -> None:
        self.choices = choices
        self.counts = _users_of_each_item(choices)

    @cached_property
    def _cosines(self) -> tuple[Sparse, Sparse]:
        columns = _cosine_columns(self.choices)
        return columns.T.tocsr(), columns

    def for_users(self, users: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def for_items(self, items: np.ndarray) -> np.ndarray:
        by_item, by_user = self._cosines
        return (by_item[items] @ by_user).toarray()


class Popular(Method):
    title = "popularity"

    def for_users(self, users: np.ndarray) -> np.ndarray:
        return np.tile(self.counts.astype(float), (len(users), 1))


def _with_heavy_users_sampled(table: Sparse, most: int, seed: int) -> Sparse:
    """A user keeps about `most` items at random."""
    chances = most / np.diff(table.indptr)[rows_of_cells(table)]
    return with_only(table, np.random.default_rng(seed).random(table.nnz) < chances)


class Neighbors(Method):
    title = "item neighbours"
    KEPT = 100  # for each item
    MOST_OF_A_USER = 1000  # items, as the work grows with their square
    PRODUCTS_IN_A_TASK = 1 << 21

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        by_user = _with_heavy_users_sampled(_cosine_columns(training.choices), cls.MOST_OF_A_USER, training.seed)
        by_item = by_user.T.tocsr()

        def nearest(items: np.ndarray) -> Sparse:
            cosines = by_item[items] @ by_user
            cosines.data[cosines.indices == items[rows_of_cells(cosines)]] = -np.inf
            best, counts = best_of_each_row(cosines.data, cosines.indptr, cls.KEPT)
            return sparse(
                cosines.data[best], np.repeat(range(len(items)), counts), cosines.indices[best], cosines.shape
            )

        products = (by_item != 0) @ np.diff(by_user.indptr).astype(float)
        tasks = in_batches(np.arange(len(products)), products, cls.PRODUCTS_IN_A_TASK)
        parts = map_on_threads(nearest, tasks, training.threads if len(tasks) > 1 else 0)
        return as_parts("neighbors", scipy.sparse.vstack(parts, "csr"))

    def __init__(self, contents: Contents, choices: Sparse) -> None:
        super().__init__(contents, choices)
        self._neighbors = stored_table(contents, "neighbors", len(self.counts), len(self.counts))

    def for_users(self, users: np.ndarray) -> np.ndarray:
        return (_squared_likings(self.choices[users]) @ self._neighbors).toarray()


class Factors(Method):
    title = "alternating least squares"

    @staticmethod
    def fit(training: Training) -> dict[str, Any]:
        users, items = tastes(
            training.choices, training.factors, training.regularization, training.seed, training.threads
        )
        return {"user_vectors": users, "item_vectors": items}

    def __init__(self, contents: Contents, choices: Sparse) -> None:
        super().__init__(contents, choices)
        self._users = contents.array("user_vectors", choices.shape[0], None, domain=MODERATE)
        self._items = contents.array("item_vectors", choices.shape[1], self._users.shape[1], domain=MODERATE)
        self.trust = self.counts / (self.counts + _FEW_USERS)

    @cached_property
    def _directions(self) -> np.ndarray:
        lengths = np.linalg.norm(self._items, axis=1, keepdims=True)
        return self._items / np.where(lengths > 0, lengths, 1)

    def for_users(self, users: np.ndarray) -> np.ndarray:
        return self._users[users] @ self._items.T

    def for_items(self, items: np.ndarray) -> np.ndarray:
        return self._directions[items] @ self._directions.T * self.trust


class Content(Method):
    title = "content"

    @staticmethod
    def fit(training: Training) -> dict[str, Any]:
        return as_parts("features", training.features)

    def __init__(self, contents: Contents, choices: Sparse) -> None:
        super().__init__(contents, choices)
        self._features = stored_table(contents, "features", len(self.counts))
        self._by_feature = self._features.T.tocsr()

    def for_users(self, users: np.ndarray) -> np.ndarray:
        return (with_unit_rows(_squared_likings(self.choices[users]) @ self._features) @ self._by_feature).toarray()

    def for_items(self, items: np.ndarray) -> np.ndarray:
        return (self._features[items] @ self._by_feature).toarray()


class Hybrid(Factors):
    """ALS, plus a few rarely chosen items that match the user's content.

    A perfect first match scores as ALS's best item does. Later matches score ever less, so they cannot fill the list.
    """

    title = "alternating least squares and content"
    MOST_PLACED = 100

    @staticmethod
    def fit(training: Training) -> dict[str, Any]:
        return Factors.fit(training) | Content.fit(training)

    def __init__(self, contents: Contents, choices: Sparse) -> None:
        super().__init__(contents, choices)
        self._content = Content(contents, choices)
        self._is_common = self.counts > max(_FEW_USERS, self.counts.mean() / 10)

    def _rare_matches(self, users: np.ndarray, own: Sparse) -> tuple[np.ndarray, np.ndarray]:
        """Places in the matrix of scores, and the share of the user's top score that each gets."""
        matches = self._content.for_users(users)
        matches[rows_of_cells(own), own.indices] = matches[:, self._is_common] = -np.inf
        starts = np.arange(len(users) + 1) * len(self.counts)
        best, counts = best_of_each_row(matches.ravel(), starts, self.MOST_PLACED)
        ranks = 1 + np.arange(len(best)) - np.repeat(np.cumsum(counts) - counts, counts)
        return best, matches.flat[best] / np.sqrt(ranks)

    def for_users(self, users: np.ndarray) -> np.ndarray:
        scores = super().for_users(users)
        own = self.choices[users]
        own_cells = rows_of_cells(own), own.indices
        of_own_items = with_values(own, scores[own_cells]).sum(axis=1) / np.maximum(np.diff(own.indptr), 1)
        scores[own_cells] = -np.inf
        top_scores = np.maximum(scores.max(axis=1), of_own_items)  # the second, for a user who has all that they like
        places, shares = self._rare_matches(users, own)
        scores.flat[places] = np.maximum(scores.flat[places], shares * top_scores[places // len(self.counts)])
        return scores

    def for_items(self, items: np.ndarray) -> np.ndarray:
        return (self.trust[items, None] * super().for_items(items) + self._content.for_items(items)) / 2


METHODS: dict[str, type[Method]] = {
    "als": Factors,
    "popular": Popular,
    "item": Neighbors,
    "content": Content,
    "hybrid": Hybrid,
}
