"""Decision trees and forests

Both take missing values and unseen levels. Text is split between its levels in the order of their mean outcome.
"""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from duckstat.declare import Choice, Column, Option, SqlType, Struct, WrongCall, map_on_threads, reserve, spell
from duckstat.functions.learning.learned import Learned
from duckstat.functions.learning.learner import import_scikit_learn, learner
from duckstat.functions.learning.rules import rules_of
from duckstat.functions.learning.sklearn_trees import averaged, from_forest, single_tree
from duckstat.functions.learning.training import Training
from duckstat.functions.learning.tree_rows import (
    MAX_DEPTH,
    MAX_LEAF_NODES,
    MIN_SAMPLES_LEAF,
    N_ESTIMATORS,
    TREES,
    tree_rows,
)
from duckstat.functions.learning.trees import Tree, bytes_of_leaf

CRITERION = Choice(
    "criterion",
    None,
    among=("gini", "entropy", "squared_error"),
    doc="How a split is judged. By default 'gini' in a classifier, and 'squared_error' in a regression.",
)
_FOREST_BYTES = 90e6


@dataclass(frozen=True)
class _MaxFeatures(Option):
    @property
    def allowed(self) -> str:
        return "a whole number of predictors, a share above 0 and up to 1.0, 'sqrt', 'log2' or 'all'"

    def convert(self, value: Any, type: SqlType) -> Any:
        if isinstance(value, str):
            return {"sqrt": "sqrt", "log2": "log2", "all": 1.0}.get(value.lower())
        if not type.is_number or isinstance(value, bool) or not 0 < float(value) < 1e9:
            return None
        if value <= 1 and not isinstance(value, int):
            return float(value)
        return int(value) if value == int(value) else None


MAX_FEATURES = _MaxFeatures(
    "max_features", None, doc="How many predictors each split may choose from. By default 'sqrt' in a classifier, "
    "and 'all' in a regression. 'all' makes the forest plain bagging.",
)  # fmt: skip


def _check(y: list[Column], criterion: str | None) -> None:
    suitable = ("gini", "entropy") if y[0].is_label else ("squared_error",)
    if criterion and criterion not in suitable:
        wanted = "'gini' or 'entropy' in a classifier" if y[0].is_label else "'squared_error' while y is a number"
        raise WrongCall(f"criterion is {spell(criterion)}, but must be {wanted}.")
    import_scikit_learn()


def _new_tree(rows: Training, criterion: str | None, **options: Any) -> Any:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    if rows.classes:
        return DecisionTreeClassifier(criterion=criterion or "gini", **options)
    return DecisionTreeRegressor(**options)


def _grow(tree: Any, x: np.ndarray, rows: Training, weights: np.ndarray | None) -> Any:
    """scikit-learn's own memory is not NumPy's, so it is reserved: at most two nodes for each leaf."""
    leaves = min(len(rows) // tree.min_samples_leaf, tree.max_leaf_nodes or len(rows), 2 ** (tree.max_depth or 64))
    _reserved_until_return = reserve(2 * leaves * (64 + 8 * max(rows.classes, 1)))
    return tree.fit(x, rows.y, weights)


@learner(
    MAX_DEPTH, MIN_SAMPLES_LEAF, CRITERION, MAX_LEAF_NODES,
    title="Decision tree", form=TREES, check=_check, details=rules_of,
)  # fmt: skip
def decision_tree(
    rows: Training, max_depth: int | None, min_samples_leaf: int, criterion: str | None, max_leaf_nodes: int | None
) -> Learned:
    """One tree of yes-or-no questions. `model_summary` prints its rules.

    Without a limit it grows until it fits every row, and so predicts new ones badly. Set `max_depth` or
    `min_samples_leaf`.

    Example:
        WITH pets(kind, kg) AS (VALUES ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21))
        SELECT model_summary(decision_tree(kind, struct_pack(kg))) FROM pets
    """
    prepared = tree_rows(rows)
    limits = {"max_depth": max_depth, "min_samples_leaf": min_samples_leaf, "max_leaf_nodes": max_leaf_nodes}
    tree = _new_tree(rows, criterion, **limits, random_state=rows.seed)
    _grow(tree, prepared.rows.x, prepared.rows, prepared.rows.weights)
    return prepared.restore(from_forest(tree)).learned()


def _affordable_leaves(rows: Training, trees: int) -> int | None:
    """How many leaves each tree may have in a forest of the usual size, or None if it cannot have more."""
    leaves = max(int(_FOREST_BYTES / trees / bytes_of_leaf(max(rows.classes, 1))), 4 * rows.classes, 1000)
    return leaves if leaves < len(rows) else None


def _bootstrap_counts(rows: Training, seed: int) -> np.ndarray:
    """How often each row is drawn, as in scikit-learn's forests."""
    random, n = np.random.RandomState(seed), len(rows)
    drawn = random.randint(0, n, n) if rows.weights is None else random.choice(n, n, p=rows.shares)
    return np.bincount(drawn, minlength=n)


class _OutOfBag:
    """Each row's prediction by the trees that did not draw it."""

    def __init__(self, rows: Training) -> None:
        self._rows, self._lock = rows, threading.Lock()
        self._sums, self._counts = np.zeros((len(rows), max(rows.classes, 1))), np.zeros(len(rows))

    def add(self, tree: Any, x: np.ndarray, left_out: np.ndarray) -> None:
        predictions = tree.tree_.predict(x[left_out]).reshape(len(left_out), self._sums.shape[1])
        with self._lock:
            self._sums[left_out] += predictions
            self._counts[left_out] += 1

    @property
    def score(self) -> float:
        has_any = self._counts > 0
        if not has_any.any():
            return np.nan
        y, predictions = self._rows.y[has_any], self._sums[has_any] / self._counts[has_any, None]
        if self._rows.classes:
            return float(np.mean(predictions.round(9).argmax(axis=1) == y))  # or the threads' order would settle ties
        return float(1 - np.mean((y - predictions[:, 0]) ** 2) / (y.var() or np.nan))


@learner(
    N_ESTIMATORS, MAX_FEATURES, MAX_DEPTH, MIN_SAMPLES_LEAF, CRITERION, MAX_LEAF_NODES,
    title="Random forest", form=TREES, fields=Struct("oob_score"), check=_check,
)  # fmt: skip
def random_forest(
    rows: Training,
    n_estimators: int,
    max_features: str | float | None,
    max_depth: int | None,
    min_samples_leaf: int,
    criterion: str | None,
    max_leaf_nodes: int | None,
) -> Learned:
    """The mean of many trees, each grown on a random draw of the rows. A `weight` is a row's chance to be drawn.

    `oob_score` is the accuracy, or the R², of predicting each row by the trees that did not draw it. Unless
    `max_leaf_nodes` is given, the trees stop growing where the model would pass 90 MB. With 100 trees, that is at
    about 25,000 leaves each.

    Example:
        SELECT random_forest(x * x > 2000, struct_pack(x), n_estimators := 20).oob_score FROM range(100) t(x)
    """
    prepared = tree_rows(rows)
    rows, x = prepared.rows, np.ascontiguousarray(prepared.rows.x, np.float32)
    max_features = max_features or ("sqrt" if rows.classes else 1.0)
    options = {
        "max_features": min(max_features, x.shape[1]) if isinstance(max_features, int) else max_features,
        "max_depth": max_depth,
        "min_samples_leaf": min_samples_leaf,
        "max_leaf_nodes": max_leaf_nodes or _affordable_leaves(rows, n_estimators),
    }
    out_of_bag = _OutOfBag(rows)

    def grow(seed: int) -> tuple[Tree, np.ndarray]:
        counts = _bootstrap_counts(rows, seed)
        tree = _grow(_new_tree(rows, criterion, **options, random_state=seed), x, rows, counts)
        out_of_bag.add(tree, x, np.flatnonzero(counts == 0))
        return single_tree(tree), tree.feature_importances_

    seeds = np.random.RandomState(rows.seed).randint(2**31 - 1, size=n_estimators).tolist()
    trees, importances = zip(*map_on_threads(grow, seeds, rows.threads), strict=True)
    forest = averaged(list(trees), rows.classes, np.mean(importances, axis=0))
    return prepared.restore(forest).learned(oob_score=out_of_bag.score)
