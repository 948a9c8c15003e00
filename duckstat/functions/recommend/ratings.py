"""The rating that a user would give an item: the mean, a bias for each of the two, and a product of their vectors."""

from typing import Any, NamedTuple

import numpy as np

from duckstat.declare import inlined, interruptible
from duckstat.functions.recommend.als import factorize
from duckstat.functions.recommend.tables import MODERATE, Sparse, rows_of_cells, with_only, with_values
from duckstat.modelling.contents import Contents
from duckstat.runtime.jit import Matrix

_FACTORS = 16
_BIAS_ROUNDS = 10
_BIAS_PENALTY = 5  # a bias is shrunk as if by so many more ratings at the mean
_PENALTIES = (8.0, 3.0, 1.0, 0.3)
_PENALTY_PER_CELL = 0.004  # as a share of the penalty
# Of ratings. Outside this range the first penalty is used, which suits real ratings.
_FEWEST_TUNED = 100
_MOST_TUNED = 200_000


def _biases(table: Sparse) -> tuple[np.ndarray, np.ndarray]:
    def shrunk_means(of: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
        return np.bincount(of, values, count) / (np.bincount(of, minlength=count) + _BIAS_PENALTY)

    users = rows_of_cells(table)
    items = table.indices
    of_users = np.zeros(table.shape[0])
    for _ in interruptible(range(_BIAS_ROUNDS)):
        of_items = shrunk_means(items, table.data - of_users[users], table.shape[1])
        of_users = shrunk_means(users, table.data - of_items[items], table.shape[0])
    return of_users, of_items


def _vectors(table: Sparse, penalty: float, seed: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    penalties = {"penalty": penalty, "penalty_per_cell": _PENALTY_PER_CELL * penalty}
    return factorize(table, _FACTORS, seed, threads, weight=1, gaps_are_zeros=False, **penalties)


def _tuned_penalty(table: Sparse, seed: int, threads: int) -> float:
    """Lower it while that better predicts a tenth of the cells from the others."""
    best = _PENALTIES[0]
    least = np.inf
    if not _FEWEST_TUNED <= table.nnz <= _MOST_TUNED:
        return best
    users = rows_of_cells(table)
    items = table.indices
    is_held = np.random.default_rng(seed).random(table.nnz) < 0.1
    others = with_only(table, ~is_held)
    for penalty in _PENALTIES:
        of_users, of_items = _vectors(others, penalty, seed, threads)
        errors = np.vecdot(of_users[users[is_held]], of_items[items[is_held]]) - table.data[is_held]
        if errors @ errors >= least:
            break
        best = penalty
        least = errors @ errors
    return best


def fit_ratings(ratings: Sparse, with_vectors: bool, seed: int, threads: int) -> dict[str, Any]:
    """Parts for the BLOB. All but the first are in standard deviations of the ratings."""
    mean = ratings.data.mean()
    sd = ratings.data.std()
    table = with_values(ratings, (ratings.data - mean) / (sd or 1))
    user_biases, item_biases = _biases(table)
    vectors = [np.zeros((count, 1), np.float32) for count in table.shape]
    if with_vectors:
        table.data -= user_biases[rows_of_cells(table)] + item_biases[table.indices]
        vectors = list(_vectors(table, _tuned_penalty(table, seed, threads), seed, threads))
    return {
        "rating_figures": [mean, sd, ratings.data.min(), ratings.data.max()],
        "user_ratings": np.column_stack([user_biases.astype(np.float32), vectors[0]]),
        "item_ratings": np.column_stack([item_biases.astype(np.float32), vectors[1]]),
    }


class Ratings(NamedTuple):
    mean: float
    sd: float
    lowest: float
    highest: float
    users: Matrix  # a row for each, with its bias and then its vector
    items: Matrix


def stored_ratings(contents: Contents, users: int, items: int) -> Ratings:
    of_users = contents.array("user_ratings", users, None, domain=MODERATE)
    of_items = contents.array("item_ratings", items, of_users.shape[1], domain=MODERATE)
    mean, sd, lowest, highest = contents.array("rating_figures", 4)
    return Ratings(mean, sd, lowest, highest, of_users, of_items)


@inlined
def rating_of(ratings: Ratings, user: int, item: int) -> float:
    """A user or an item that is not known is -1."""
    total = (ratings.users[user, 0] if user >= 0 else 0) + (ratings.items[item, 0] if item >= 0 else 0)
    if user >= 0 and item >= 0:
        for factor in range(1, ratings.users.shape[1]):
            total += ratings.users[user, factor] * ratings.items[item, factor]
    return min(max(ratings.mean + ratings.sd * total, ratings.lowest), ratings.highest)
