"""scikit-learn's fitted trees, in our form."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from duckstat.declare import WrongCall
from duckstat.functions.learning.foreign import is_missing
from duckstat.functions.learning.kinds import Output
from duckstat.functions.learning.trees import Ensemble, Tree, float32_thresholds, linked_tree

Categories = Mapping[int, np.ndarray]  # for each predictor that is split by sets, the library's code of each slot

_BOOSTER_OUTPUTS = {
    **dict.fromkeys(("squared_error", "absolute_error", "quantile", "huber"), Output.NUMBER),
    **dict.fromkeys(("poisson", "gamma"), Output.LOG_NUMBER),
}


def class_count(estimator: Any) -> int:
    return len(getattr(estimator, "classes_", []))


def _right_slots(bitset: np.ndarray, missing_goes_left: bool, codes: np.ndarray) -> np.ndarray:
    """At a split by sets. The bits are those of the codes that go left."""
    code_goes_left = np.unpackbits(bitset.astype("<u4").view(np.uint8), bitorder="little") > 0
    return ~np.where(np.isnan(codes), missing_goes_left, code_goes_left[np.nan_to_num(codes).astype(np.int64)])


def single_tree(estimator: Any, categories: Categories | None = None) -> Tree:
    """Of a decision tree. A classifier's values are the chances of its classes."""
    tree = estimator.tree_
    sets = {}
    if categories:
        predictors = tree.feature
        bitsets = tree._left_cat_bitset
        missing_goes_left = tree.missing_go_to_left > 0
        for node in np.flatnonzero(np.isin(predictors, list(categories))).tolist():
            sets[node] = _right_slots(bitsets[node], missing_goes_left[node], categories[predictors[node]])
    return linked_tree(
        left=tree.children_left,
        right=tree.children_right,
        predictors=tree.feature,
        thresholds=float32_thresholds(tree.threshold),
        missing_goes_left=tree.missing_go_to_left,
        values=tree.value,
        covers=tree.weighted_n_node_samples,
        sets=sets,
    )


def averaged(trees: list[Tree], classes: int, importance: np.ndarray) -> Ensemble:
    output = Output.CHANCES if classes else Output.NUMBER
    return Ensemble(trees, output, np.zeros(classes or 1), importance, divisor=len(trees))


def from_forest(forest: Any, categories: Categories | None = None) -> Ensemble:
    """Or from a single tree."""
    trees = [single_tree(each, categories) for each in getattr(forest, "estimators_", [forest])]
    return averaged(trees, class_count(forest), forest.feature_importances_)


def from_adaboost(booster: Any) -> Ensemble:
    trees = list(map(single_tree, booster.estimators_))
    classes = class_count(booster)
    weights = booster.estimator_weights_[: len(trees)]
    if not classes:
        return Ensemble(trees, Output.NUMBER, np.zeros(1), booster.feature_importances_, median_weights=weights)
    # A tree's vote is 1 for its class, and the other classes share -1.
    votes = np.array([[-2.0], [2.0]]) if classes == 2 else np.where(np.eye(classes), 1, -1 / (classes - 1))
    trees = [replace(tree, values=votes[tree.values.argmax(axis=1)]) for tree in trees]
    trees = [tree.times(weight) for tree, weight in zip(trees, weights, strict=True)]
    divisor = booster.estimator_weights_.sum() * (classes - 1)
    return Ensemble(trees, Output.for_classes(classes), np.zeros(votes.shape[1]), booster.feature_importances_, divisor)


def _booster_output(booster: Any) -> Output:
    if booster.loss == "log_loss":
        return Output.for_classes(class_count(booster))
    if booster.loss not in _BOOSTER_OUTPUTS:
        raise WrongCall(f"the loss {booster.loss!r} cannot be represented.")
    return _BOOSTER_OUTPUTS[booster.loss]


def from_booster(booster: Any) -> Ensemble:
    """Of GradientBoostingRegressor or GradientBoostingClassifier."""
    if booster.init is not None:
        raise WrongCall("a booster with an init of its own cannot be represented.")
    trees = [
        replace(single_tree(tree).times(booster.learning_rate), output=output)
        for stage in booster.estimators_
        for output, tree in enumerate(stage)
    ]
    [base] = booster._raw_predict_init(np.zeros((1, booster.n_features_in_), np.float32))
    return Ensemble(trees, _booster_output(booster), base, booster.feature_importances_)


def _histogram_tree(tree: Any, output: int, predictors: np.ndarray, categories: Categories) -> Tree:
    nodes = tree.nodes
    sets = {}
    node_predictors = predictors[nodes["feature_idx"]]
    for node in np.flatnonzero(~nodes["is_leaf"].astype(bool) & np.isin(node_predictors, list(categories))).tolist():
        bitset = tree.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        sets[node] = _right_slots(bitset, nodes["missing_go_to_left"][node] > 0, categories[node_predictors[node]])
    return linked_tree(
        left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        right=nodes["right"],
        predictors=node_predictors,
        thresholds=nodes["num_threshold"],
        missing_goes_left=nodes["missing_go_to_left"],
        values=nodes["value"],
        covers=nodes["count"],
        sets=sets,
        output=output,
    )


def encoded_categories(estimator: Any) -> dict[int, np.ndarray]:
    """The values that it saw in each categorical predictor, in the order of its own codes. Missing ones come last."""
    if getattr(estimator, "is_categorical_", None) is None:
        return {}
    _, encoder, _ = estimator._preprocessor.transformers_[0]
    return dict(zip(np.flatnonzero(estimator.is_categorical_).tolist(), encoder.categories_, strict=True))


def known_categories(estimator: Any) -> dict[int, list[Any]]:
    """The same without the missing ones."""
    return {
        place: [value for value in values if not is_missing(value)]
        for place, values in encoded_categories(estimator).items()
    }


def from_histogram_booster(booster: Any, categories: Categories) -> Ensemble:
    """In `categories`, a slot that it did not see is NaN."""
    is_number = [place not in categories for place in range(booster.n_features_in_)]
    predictors = np.argsort(is_number, kind="stable")  # of each of its columns: it puts the categorical ones first
    trees = []
    gains = np.zeros(len(predictors))
    for stage in booster._predictors:
        for output, tree in enumerate(stage):
            trees.append(_histogram_tree(tree, output, predictors, categories))
            splits = tree.nodes[tree.nodes["is_leaf"] == 0]
            np.add.at(gains, predictors[splits["feature_idx"]], splits["gain"])
    return Ensemble(trees, _booster_output(booster), booster._baseline_prediction.ravel(), gains)
