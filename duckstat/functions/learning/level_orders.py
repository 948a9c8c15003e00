"""Text as a number that rises with its level's mean outcome, for trees that cannot split it by sets.

A row's own outcome shows in its level's mean. Where that is much of what tells the means apart, the trees would learn
it. So the rows are then split into folds, and each gets the means of the others.
"""

import numpy as np

from duckstat.functions.learning.training import ID, Training
from duckstat.functions.learning.trees import slot_items

_FOLDS = 5
# Few levels, or many rows for each level, make a row's own part harmless.
_FEW_LEVELS = 16
_MANY_ROWS = 100
_STRONG_SIGNAL = 4  # and so does an F statistic above this


def _outcome_as_number(y: np.ndarray, classes: int, levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Several classes become their places along the direction in which the levels' mixes of classes differ most."""
    if classes <= 2:
        return y
    table = np.zeros((levels.max() + 1, classes))
    np.add.at(table, (levels, y), weights / len(weights))
    totals = table.sum(axis=1, keepdims=True)
    excess = np.nan_to_num((table - totals * table.sum(axis=0)) / np.sqrt(totals))
    direction = np.linalg.eigh(excess.T @ excess)[1][:, -1]
    return (direction * np.sign(direction[np.abs(direction).argmax()]))[y]


def _level_means(levels: np.ndarray, count: int, excess: np.ndarray, weights: np.ndarray, prior: float) -> np.ndarray:
    """Of the excess over the overall mean, as if each level had `prior` more rows without any."""
    return np.nan_to_num(np.bincount(levels, weights * excess, count) / (np.bincount(levels, weights, count) + prior))


def _f_statistic(levels: np.ndarray, count: int, excess: np.ndarray, weights: np.ndarray) -> float:
    """How much more the levels' means differ than chance would have them."""
    means = _level_means(levels, count, excess, weights, prior=0)[levels]
    between = weights @ means**2
    within = weights @ (excess - means) ** 2
    return np.nan_to_num(between * (len(levels) - count) / (within * (count - 1)), nan=0.0)


def _ranks_from_zero(means: np.ndarray) -> np.ndarray:
    """..., -1.5, -0.5, 0.5, ... in the same order and with the same signs. Unlike means, no two are equal."""
    ranks = np.argsort(np.argsort(means, kind="stable"))
    return ranks - np.count_nonzero(means < 0) + 0.5


def order_by_outcome(rows: Training, place: int) -> np.ndarray:
    """Overwrite a text predictor's column, and return the value of each slot. An id or an unseen level gets 0."""
    values = rows.x[:, place]
    count = len(rows.predictors[place].levels or [])
    known = np.flatnonzero(values >= 0)
    levels = values[known].astype(np.int64)
    weights = rows.shares[known]
    values[values == ID] = 0
    if not len(known):
        return slot_items(missing=np.nan, unseen=0, levels=np.zeros(count))
    weights = weights / weights.mean()
    outcome = _outcome_as_number(rows.y[known], rows.classes, levels, weights)
    excess = outcome - np.mean(weights * outcome)
    rows_of_level = len(known) / count
    signal = _f_statistic(levels, count, excess, weights)
    prior = rows_of_level / max(signal - 1, 0.5)  # empirical Bayes: the weaker the signal, the nearer to 0
    means = _level_means(levels, count, excess, weights, prior)
    if count <= _FEW_LEVELS or rows_of_level >= _MANY_ROWS or signal > _STRONG_SIGNAL:
        means = _ranks_from_zero(means)
        values[known] = means[levels]
    else:
        folds = np.arange(len(known)) % _FOLDS
        for fold in range(_FOLDS):
            others = weights * (folds != fold) * _FOLDS / (_FOLDS - 1)  # which weigh as much as all rows do
            values[known[folds == fold]] = _level_means(levels, count, excess, others, prior)[levels[folds == fold]]
    return slot_items(missing=np.nan, unseen=0, levels=means)
