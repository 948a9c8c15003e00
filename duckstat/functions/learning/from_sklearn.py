"""Reading a model that scikit-learn fitted."""

from typing import Any

import numpy as np

from duckstat.declare import WrongCall
from duckstat.functions.learning import sklearn_trees
from duckstat.functions.learning.foreign import Foreign
from duckstat.functions.learning.learned import Learned, Output
from duckstat.functions.learning.trees import slot_items

_TREES = {  # by the class's name, without its ending
    "DecisionTree": ("decision_tree", sklearn_trees.from_forest),
    "ExtraTree": ("decision_tree", sklearn_trees.from_forest),
    "RandomForest": ("random_forest", sklearn_trees.from_forest),
    "ExtraTrees": ("random_forest", sklearn_trees.from_forest),
    "GradientBoosting": ("gradient_boosting", sklearn_trees.from_booster),
}
_LINEAR = {
    *("LinearRegression", "BayesianRidge", "HuberRegressor", "QuantileRegressor", "SGDRegressor"),
    *(name + ending for name in ("Ridge", "Lasso", "ElasticNet", "LogisticRegression") for ending in ("", "CV")),
}
_LOG_LINEAR = {"PoissonRegressor", "GammaRegressor"}


def _linear(fitted: Any, output: Output) -> Learned:
    weights = np.atleast_2d(fitted.coef_.toarray() if hasattr(fitted.coef_, "toarray") else fitted.coef_).astype(float)
    if len(weights) > 1 and output != Output.LOG_CHANCES:
        raise WrongCall("a model of several targets cannot be represented.")
    scaling = {"centers": np.zeros(weights.shape[1]), "factors": np.ones(weights.shape[1])}
    return Learned(output, scaling | {"weights": weights, "constants": np.full(len(weights), fitted.intercept_, float)})


def read(fitted: Any) -> Foreign:
    name = type(fitted).__name__
    family, levels = name.removesuffix("Classifier").removesuffix("Regressor"), {}
    if family not in (*_TREES, "HistGradientBoosting") and name not in _LINEAR | _LOG_LINEAR:
        mend = (
            "Import its last step, and do the others in SQL." if name == "Pipeline" else "Take trees or a linear model."
        )
        raise WrongCall(f"scikit-learn's {name} cannot be represented. {mend}")
    if not hasattr(fitted, "n_features_in_"):
        raise WrongCall(f"the {name} has not been fitted.")
    if getattr(fitted, "n_outputs_", 1) > 1:
        raise WrongCall("a model of several targets cannot be represented.")

    if family in _TREES:
        kind, ensemble_of = _TREES[family]
        learned = ensemble_of(fitted).learned()
    elif family == "HistGradientBoosting":
        kind, levels = "gradient_boosting", sklearn_trees.known_categories(fitted)
        categories = {
            place: slot_items(missing=np.nan, unseen=np.nan, levels=range(len(own) or 1))
            for place, own in levels.items()
        }
        learned = sklearn_trees.from_histogram_booster(fitted, categories).learned()
    else:
        output = Output.LOG_NUMBER if name in _LOG_LINEAR else Output.for_classes(sklearn_trees.class_count(fitted))
        kind, learned = "linear", _linear(fitted, output)
    names, classes = getattr(fitted, "feature_names_in_", None), getattr(fitted, "classes_", None)
    return Foreign(kind, learned, fitted.n_features_in_, names, classes, levels)
