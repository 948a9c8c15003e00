"""Reading a model that scikit-learn fitted."""

from typing import Any

import numpy as np

from duckstat.declare import WrongCall
from duckstat.functions.learning import sklearn_trees
from duckstat.functions.learning.foreign import Foreign, Original, Predictions, is_missing, with_unseen
from duckstat.functions.learning.kinds import Learned, Output
from duckstat.functions.learning.trees import Ensemble, slot_items

_TREE_KINDS = {  # by the class's name, without its ending
    "DecisionTree": "decision_tree",
    "ExtraTree": "decision_tree",
    "RandomForest": "random_forest",
    "ExtraTrees": "random_forest",
    "GradientBoosting": "gradient_boosting",
    "HistGradientBoosting": "gradient_boosting",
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


def _slot_codes(seen: np.ndarray) -> np.ndarray:
    """NaN and an unseen value are missing to it, but None is a category like any other. NULL stands for both."""
    gaps = [code for code, value in enumerate(seen) if is_missing(value)]
    if len(gaps) > 1:
        raise WrongCall(
            "categories with both None and NaN cannot be represented, as SQL has one NULL. "
            "Fit it to X.fillna(float('nan'))."
        )
    has_own_code = bool(gaps) and seen[-1] is None
    return slot_items(missing=gaps[0] if has_own_code else np.nan, unseen=np.nan, levels=range(len(seen) - len(gaps)))


def _ensemble(fitted: Any, family: str) -> Ensemble:
    categories = {place: _slot_codes(seen) for place, seen in sklearn_trees.encoded_categories(fitted).items()}
    if family == "HistGradientBoosting":
        return sklearn_trees.from_histogram_booster(fitted, categories)
    if family == "GradientBoosting":
        return sklearn_trees.from_booster(fitted)
    if categories and getattr(fitted, "estimators_", [fitted])[0].splitter == "random":
        raise WrongCall(
            "extra trees or splitter='random' with categorical_features cannot be represented. "
            "Fit a random forest, or encode the categories as numbers."
        )
    return sklearn_trees.from_forest(fitted, categories)


def _original(fitted: Any) -> Original:
    categories = {
        place: with_unseen(list(seen) if any(map(is_missing, seen)) else [*seen, np.nan])
        for place, seen in sklearn_trees.encoded_categories(fitted).items()
    }

    def predict(columns: list[np.ndarray]) -> Predictions:
        x = np.column_stack(columns)
        if hasattr(fitted, "classes_"):
            return Predictions(fitted.predict_proba(x), fitted.predict(x))
        return Predictions(fitted.predict(x).ravel())

    return Original(predict, categories, takes_gaps=fitted.__sklearn_tags__().input_tags.allow_nan)


def read(fitted: Any, data: Any) -> Foreign:
    name = type(fitted).__name__
    family = name.removesuffix("Classifier").removesuffix("Regressor")
    if family not in _TREE_KINDS and name not in _LINEAR | _LOG_LINEAR:
        mend = (
            "Import its last step, and do the others in SQL." if name == "Pipeline" else "Take trees or a linear model."
        )
        raise WrongCall(f"scikit-learn's {name} cannot be represented. {mend}")
    if not hasattr(fitted, "n_features_in_"):
        raise WrongCall(f"the {name} has not been fitted.")
    if getattr(fitted, "n_outputs_", 1) > 1:
        raise WrongCall("a model of several targets cannot be represented.")

    output = Output.LOG_NUMBER if name in _LOG_LINEAR else Output.for_classes(sklearn_trees.class_count(fitted))
    return Foreign(
        kind=_TREE_KINDS.get(family, "linear"),
        fit=_ensemble(fitted, family) if family in _TREE_KINDS else _linear(fitted, output),
        original=_original(fitted),
        width=fitted.n_features_in_,
        names=getattr(fitted, "feature_names_in_", None),
        classes=getattr(fitted, "classes_", None),
        levels=sklearn_trees.known_categories(fitted),
    )
