"""What trees that have just been fitted give for rows of the training table, before they are stored."""

from collections.abc import Collection, Iterator

import numpy as np

from duckstat.declare import compiled, interruptible
from duckstat.functions.learning.trees import FIRST_LEVEL, LEAF, MISSING, Ensemble, Tree
from duckstat.modelling.contents import Predictor


@compiled
def _leaves_reached(
    columns: np.ndarray,
    rows: np.ndarray,
    predictors: np.ndarray,
    thresholds: np.ndarray,
    missing_goes_left: np.ndarray,
    set_starts: np.ndarray,
    sets: np.ndarray,
) -> np.ndarray:
    splits_up_to = np.cumsum(predictors != LEAF)
    leaves = np.empty(len(rows), np.int64)
    for place, row in enumerate(rows):
        node = 0
        while predictors[node] != LEAF:
            split = splits_up_to[node] - 1
            value = columns[predictors[node], row]
            if set_starts[split] >= 0:
                goes_right = sets[set_starts[split] + int(value)]
            elif np.isnan(value):
                goes_right = not missing_goes_left[split]
            else:
                goes_right = value > thresholds[split]
            node = 2 * split + 1 + goes_right
        leaves[place] = node - splits_up_to[node]
    return leaves


def values_reached(tree: Tree, columns: np.ndarray, rows: np.ndarray, by_sets: Collection[int] = ()) -> np.ndarray:
    """`columns` has a row for each predictor. Those that are split `by_sets` hold the numbers of slots."""
    set_starts = np.full(len(tree.thresholds), -1)
    if tree.sets:
        sizes = np.array([len(each) for each in tree.sets])
        set_starts[np.isin(tree.split_predictors, list(by_sets))] = np.cumsum(sizes) - sizes
    sets = np.concatenate([np.zeros(0, bool), *tree.sets])
    leaves = _leaves_reached(columns, rows, tree.predictors, tree.thresholds, tree.missing_goes_left, set_starts, sets)
    return tree.values[leaves]


def values_of_trees(ensemble: Ensemble, predictors: list[Predictor], x: np.ndarray) -> Iterator[np.ndarray]:
    """What each tree adds to the raw scores of the rows x, which are coded as in `Training`."""
    columns = np.array(x.T, order="C")
    rows = np.arange(len(x))
    by_sets = []
    for place, predictor in enumerate(predictors):
        if not predictor.levels:
            continue
        slots = np.nan_to_num(columns[place] + FIRST_LEVEL, nan=MISSING).astype(np.int64)  # an ID becomes UNSEEN
        if place in ensemble.slot_values:
            columns[place] = ensemble.slot_values[place][slots]
        else:
            columns[place] = slots
            by_sets.append(place)
    for tree in interruptible(ensemble.trees):
        yield values_reached(tree, columns, rows, by_sets) / ensemble.divisor


def scores_of(ensemble: Ensemble, predictors: list[Predictor], x: np.ndarray) -> np.ndarray:
    """The raw scores of the rows x."""
    values = values_of_trees(ensemble, predictors, x)
    if ensemble.median_weights is not None:
        weights = ensemble.median_weights
        return ensemble.base + np.quantile(list(values), 0.5, axis=0, weights=weights, method="inverted_cdf")
    scores = np.tile(ensemble.base, (len(x), 1))
    for tree, own in zip(ensemble.trees, values, strict=True):
        scores[:, tree.output : tree.output + own.shape[1]] += own
    return scores
