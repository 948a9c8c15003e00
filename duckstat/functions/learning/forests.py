"""Decision trees and forests

Both take missing values and unseen levels. Text is split between its levels in the order of their mean outcome.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from duckstat.declare import Choice, Column, Struct, WrongCall, interruptible, map_on_threads, spell
from duckstat.declare.extending import SqlType, reserve
from duckstat.declare.options import Option
from duckstat.functions.learning.fitted_trees import scores_of, values_reached
from duckstat.functions.learning.holding_back import NO_SHRINKAGE, Shrinkage, hold_back
from duckstat.functions.learning.kinds import Learned, Output
from duckstat.functions.learning.learner import learner
from duckstat.functions.learning.libraries import import_scikit_learn
from duckstat.functions.learning.needed_levels import with_needed_levels
from duckstat.functions.learning.pruning import importance_in, pruned, smoothed
from duckstat.functions.learning.reservations import BYTES_OF_TREE
from duckstat.functions.learning.rules import rules_of
from duckstat.functions.learning.sklearn_trees import averaged, from_forest, single_tree
from duckstat.functions.learning.training import Training
from duckstat.functions.learning.tree_models import TreeModel
from duckstat.functions.learning.tree_rows import (
    MAX_DEPTH,
    MAX_LEAF_NODES,
    MIN_SAMPLES_LEAF,
    N_ESTIMATORS,
    TreeRows,
    constant_model,
    shrunk,
    tree_rows,
)
from duckstat.functions.learning.trees import Ensemble, Tree, bytes_of_leaf
from duckstat.modelling import Description

CRITERION = Choice(
    "criterion",
    None,
    among=("gini", "entropy", "squared_error"),
    sample="",
    doc="How a split is judged. By default 'gini' in a classifier, and 'squared_error' in a regression.",
)
_LIMITS = ("max_depth", "min_samples_leaf", "max_leaf_nodes")
_SPLIT_COSTS = (*(2.0**-power for power in range(2, 19)), 0.0)  # among which a tree chooses
_PRIOR_ROWS = (1000, 300, 100, 30, 10, 3, 1, 0.3, 0)  # among which a forest chooses
_TREES_OF_FOLD = 25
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


def _output(rows: Training) -> Output:
    return Output.CHANCES if rows.classes else Output.NUMBER


def _mean_of(trees: list[Tree], prepared: TreeRows, importance: np.ndarray | None = None) -> Ensemble:
    """In the table's own units. By default, importance is measured on the trees as they are now."""
    rows = prepared.rows
    if importance is None:
        importance = np.sum([importance_in(tree, len(rows.predictors)) for tree in trees], axis=0)
    return prepared.restore(averaged(trees, rows.classes, importance))


def _tree_to_prune(rows: Training, criterion: str | None) -> Callable[[float], Ensemble]:
    """It grows a tree, and returns a function from the cost of a split to what is left of that tree."""
    prepared = tree_rows(rows)
    fewest_rows = min(len(rows) // 40 + 1, 5)
    tree = _new_tree(rows, criterion, min_samples_leaf=fewest_rows, random_state=rows.seed)
    grown = single_tree(_grow(tree, prepared.rows.x, prepared.rows, prepared.rows.weights))
    prior_rows = 1 if rows.classes else 0  # so that a small leaf is not certain of its class
    return lambda cost: _mean_of([smoothed(pruned(grown, cost), prior_rows)], prepared)


def _held_back_tree(rows: Training, criterion: str | None) -> Learned:
    def trial(fitted: Training, x: np.ndarray) -> list[np.ndarray]:
        tree_at = _tree_to_prune(fitted, criterion)
        return [scores_of(tree_at(cost), rows.predictors, x) for cost in _SPLIT_COSTS]

    cost, shrinkage = hold_back(rows, _output(rows), trial, _SPLIT_COSTS)
    if not shrinkage.factor:
        return constant_model(rows, _output(rows), shrinkage.offsets, note=shrinkage.note("max_depth"))
    return with_needed_levels(shrunk(_tree_to_prune(rows, criterion)(cost), shrinkage), rows.predictors)


class DecisionTree(TreeModel):
    title = "Decision tree"

    def describe(self) -> Description:
        return replace(super().describe(), lines=rules_of(self.contents, self.class_names))


@learner(
    MAX_DEPTH, MIN_SAMPLES_LEAF, CRITERION, MAX_LEAF_NODES,
    kind=DecisionTree, chooses=_LIMITS, check=_check,
)  # fmt: skip
def decision_tree(
    rows: Training,
    max_depth: int | None,
    min_samples_leaf: int | None,
    criterion: str | None,
    max_leaf_nodes: int | None,
) -> Learned:
    """One tree of yes-or-no questions. `model_summary` prints its rules.

    It is pruned as far as held-out rows suggest. With `max_depth`, `min_samples_leaf` or `max_leaf_nodes`, it grows to
    those limits instead. So `min_samples_leaf := 1` fits every row.

    Example:
        SELECT model_summary(decision_tree(x BETWEEN 300 AND 600, struct_pack(x))) FROM range(1000) t(x)
    """
    if rows.holds_back:
        return _held_back_tree(rows, criterion)
    prepared = tree_rows(rows)
    limits = {"max_depth": max_depth, "min_samples_leaf": min_samples_leaf or 1, "max_leaf_nodes": max_leaf_nodes}
    tree = _new_tree(rows, criterion, **limits, random_state=rows.seed)
    _grow(tree, prepared.rows.x, prepared.rows, prepared.rows.weights)
    return with_needed_levels(prepared.restore(from_forest(tree)), rows.predictors)


def _affordable_leaves(rows: Training, trees: int) -> int | None:
    """How many leaves each tree may have in a forest of the usual size, or None if it cannot have more."""
    leaves = max(int(_FOREST_BYTES / trees / bytes_of_leaf(max(rows.classes, 1))), 4 * rows.classes, 1000)
    return leaves if leaves < len(rows) else None


def _bootstrap_counts(rows: Training, seed: int) -> np.ndarray:
    """How often each row is drawn, as in scikit-learn's forests."""
    random = np.random.RandomState(seed)
    n = len(rows)
    drawn = random.randint(0, n, n) if rows.weights is None else random.choice(n, n, p=rows.shares)
    return np.bincount(drawn, minlength=n)


class _Grown(NamedTuple):
    tree: Tree
    importance: np.ndarray
    is_left_out: np.ndarray  # a bit for each row


def _grow_forest(rows: Training, count: int, options: dict[str, Any]) -> list[_Grown]:
    x = np.ascontiguousarray(rows.x, np.float32)

    def grow(seed: int) -> _Grown:
        counts = _bootstrap_counts(rows, seed)
        tree = _grow(_new_tree(rows, **options, random_state=seed), x, rows, counts)
        return _Grown(single_tree(tree), tree.feature_importances_, np.packbits(counts == 0))

    seeds = np.random.RandomState(rows.seed).randint(2**31 - 1, size=count).tolist()
    return map_on_threads(grow, seeds, rows.threads)


def _out_of_bag_means(forest: list[_Grown], prepared: TreeRows) -> np.ndarray:
    """Each row's prediction, in the library's units, by the trees that did not draw it. It is NaN if all did."""
    rows = prepared.rows
    columns = np.ascontiguousarray(prepared.rows.x.T)
    sums = np.zeros((len(rows), max(rows.classes, 1)))
    counts = np.zeros(len(rows))
    for grown in interruptible(forest):
        left_out = np.flatnonzero(np.unpackbits(grown.is_left_out))
        sums[left_out] += values_reached(grown.tree, columns, left_out)
        counts[left_out] += 1
    return sums / counts[:, None]


def _out_of_bag_score(forest: list[_Grown], prepared: TreeRows, shrinkage: Shrinkage) -> float:
    means = _out_of_bag_means(forest, prepared)
    has_any = ~np.isnan(means[:, 0])
    if not has_any.any():
        return np.nan
    offsets = (shrinkage.offsets - (1 - shrinkage.factor) * prepared.center) / prepared.unit
    return _accuracy_or_r2(prepared.rows[has_any], offsets + shrinkage.factor * means[has_any])


def _accuracy_or_r2(rows: Training, scores: np.ndarray) -> float:
    if rows.classes:
        return float(np.mean(scores.round(9).argmax(axis=1) == rows.y))  # or rounding would settle ties
    return float(1 - np.mean((rows.y - scores[:, 0]) ** 2) / (rows.y.var() or np.nan))


def _choose_smoothing(rows: Training, count: int, options: dict[str, Any]) -> tuple[float, Shrinkage]:
    """Out-of-bag rows would not do, since their outcomes helped to put the levels of text in order."""

    def trial(fitted: Training, x: np.ndarray) -> list[np.ndarray]:
        prepared = tree_rows(fitted)
        unused = np.zeros(len(rows.predictors))
        trees = [grown.tree for grown in _grow_forest(prepared.rows, min(count, _TREES_OF_FOLD), options)]
        forests = (_mean_of([smoothed(tree, prior) for tree in trees], prepared, unused) for prior in _PRIOR_ROWS)
        return [scores_of(forest, rows.predictors, x) for forest in forests]

    return hold_back(rows, _output(rows), trial, _PRIOR_ROWS)


class Forest(TreeModel):
    title = "Random forest"
    measures = "oob_score"


@learner(
    N_ESTIMATORS, MAX_FEATURES, MAX_DEPTH, MIN_SAMPLES_LEAF, CRITERION, MAX_LEAF_NODES,
    kind=Forest, chooses=_LIMITS, fields=Struct("oob_score"), check=_check,
)  # fmt: skip
def random_forest(
    rows: Training,
    n_estimators: int,
    max_features: str | float | None,
    max_depth: int | None,
    min_samples_leaf: int | None,
    criterion: str | None,
    max_leaf_nodes: int | None,
) -> Learned:
    """The mean of many trees, each grown on a random draw of the rows. A `weight` is a row's chance to be drawn.

    Small leaves are moved toward the mean of the node above them, as far as held-out rows suggest. With `max_depth`,
    `min_samples_leaf` or `max_leaf_nodes`, each leaf has the plain mean of its rows.

    `oob_score` is the accuracy, or the R², of predicting each row by the trees that did not draw it. Unless
    `max_leaf_nodes` is given, the trees stop growing where the model would pass 90 MB. With 100 trees, that is at
    about 25,000 leaves each.

    Example:
        SELECT random_forest(x * x > 2000, struct_pack(x), n_estimators := 20).oob_score FROM range(100) t(x)
    """
    max_features = max_features or ("sqrt" if rows.classes else 1.0)
    options = {
        "criterion": criterion,
        "max_features": min(max_features, len(rows.predictors)) if isinstance(max_features, int) else max_features,
        "max_depth": max_depth,
        "min_samples_leaf": min_samples_leaf or 1,
        "max_leaf_nodes": max_leaf_nodes or _affordable_leaves(rows, n_estimators),
    }
    prior_rows, shrinkage = _choose_smoothing(rows, n_estimators, options) if rows.holds_back else (0, NO_SHRINKAGE)
    if not shrinkage.factor:
        oob_score = _accuracy_or_r2(rows, shrinkage.offsets[None]) if rows.classes else 0.0
        note = shrinkage.note("min_samples_leaf")
        return constant_model(rows, _output(rows), shrinkage.offsets, oob_score=oob_score, note=note)

    _reserved_until_return = reserve(BYTES_OF_TREE * n_estimators)
    prepared = tree_rows(rows)
    forest = _grow_forest(prepared.rows, n_estimators, options)
    if prior_rows:
        forest = [grown._replace(tree=smoothed(grown.tree, prior_rows)) for grown in interruptible(forest)]
    importance = None if prior_rows else np.mean([grown.importance for grown in forest], axis=0)
    oob_score = _out_of_bag_score(forest, prepared, shrinkage)
    ensemble = _mean_of([grown.tree for grown in forest], prepared, importance)
    del forest  # so that no more than two copies of the leaves exist at a time
    ensemble = shrunk(ensemble, shrinkage)
    return with_needed_levels(ensemble, rows.predictors, oob_score=oob_score)
