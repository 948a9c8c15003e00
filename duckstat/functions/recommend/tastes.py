"""ALS on what users chose, with its penalties and its number of factors."""

import numpy as np

from duckstat.functions.recommend.als import factorize
from duckstat.functions.recommend.tables import Sparse, rows_of_cells, with_only

_EXTRA_WEIGHT = 1  # of a choice, over the 1 of an item that a user did not choose
_PENALTY = 5
_PENALTY_PER_CHOICE = 0.03
_FACTORS = (2, 4, 8, 16, 32, 64)
# In a small catalogue, too many factors only learn each user's own items. So their number is tuned there.
_SMALL_CATALOGUE = 2000
_CHOICES_FOR_TUNING = 100_000
_FEWEST_HELD = 50
_MOST_HELD = 3000


def _vectors(
    choices: Sparse, factors: int, regularization: float, seed: int, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    is_chosen = np.bincount(choices.indices, minlength=choices.shape[1]) > 0
    typical_count = choices.nnz / np.sqrt(choices.shape[0] * np.count_nonzero(is_chosen))
    users, items = factorize(
        (1 + _EXTRA_WEIGHT) * choices,
        min(factors, min(choices.shape) // 2 + 1),
        seed,
        threads,
        weight=_EXTRA_WEIGHT,
        penalty=regularization * min(typical_count / 4, _PENALTY),  # which in full would leave nothing of a tiny table
        penalty_per_cell=regularization * _PENALTY_PER_CHOICE,
        gaps_are_zeros=True,
    )
    items[~is_chosen] = 0
    return users, items


def _tuned_factors(choices: Sparse, regularization: float, seed: int, threads: int) -> int:
    """The number that ranks highest one held-out choice of each of some users."""
    random = np.random.default_rng(seed)
    sample = choices[random.permutation(choices.shape[0])[: choices.shape[0] * _CHOICES_FOR_TUNING // choices.nnz]]
    judges = np.flatnonzero(np.diff(sample.indptr) > 1)[:_MOST_HELD]
    if len(judges) < _FEWEST_HELD:
        return _FACTORS[-1]
    held = random.integers(sample.indptr[judges], sample.indptr[judges + 1])
    is_kept = np.ones(sample.nnz, bool)
    is_kept[held] = False
    others = with_only(sample, is_kept)
    known = others[judges]

    def gain(factors: int) -> float:
        users, items = _vectors(others, factors, regularization, seed, threads)
        scores = users[judges] @ items.T
        scores[rows_of_cells(known), known.indices] = -np.inf
        ranks = np.sum(scores >= scores[range(len(judges)), sample.indices[held], None], axis=1)
        return sample.data[held] @ (1 / np.log2(1 + ranks))

    return max((factors for factors in _FACTORS if factors <= max(choices.shape[1], 2)), key=gain)


def tastes(
    choices: Sparse, factors: int | None, regularization: float, seed: int, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The users' vectors and the items'."""
    if factors is None:
        is_small = choices.shape[1] <= _SMALL_CATALOGUE
        factors = _tuned_factors(choices, regularization, seed, threads) if is_small else _FACTORS[-1]
    return _vectors(choices, factors, regularization, seed, threads)
