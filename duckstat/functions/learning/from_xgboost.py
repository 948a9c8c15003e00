"""Reading a model that XGBoost fitted."""

import json
from typing import Any

import numpy as np

from duckstat.declare import WrongCall
from duckstat.functions.learning.foreign import (
    SMALL_CODES,
    Foreign,
    Levels,
    Original,
    Predictions,
    boosting_kind,
    of_both_classes,
)
from duckstat.functions.learning.frame_categories import PASS_DATA, as_library_input, frame_categories
from duckstat.functions.learning.kinds import Output
from duckstat.functions.learning.sklearn_trees import Categories
from duckstat.functions.learning.trees import Ensemble, Tree, float32_thresholds, linked_tree, slot_items
from duckstat.numerics.libraries import special

_OUTPUTS = {
    **dict.fromkeys(
        ("reg:squarederror", "reg:absoluteerror", "reg:quantileerror", "reg:pseudohubererror", "reg:squaredlogerror"),
        Output.NUMBER,
    ),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), Output.LOG_NUMBER),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), Output.LOG_ODDS),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), Output.LOG_CHANCES),
}


def _learner_of(booster: Any) -> dict[str, Any]:
    return json.loads(booster.save_raw("json"))["learner"]


def _model_of(learner: dict[str, Any]) -> dict[str, Any]:
    """Its trees, with the weights that dropout gave them. Before 3.3, those were in a booster around the trees."""
    booster = learner["gradient_booster"]
    if booster["name"] == "dart":
        return booster["gbtree"]["model"] | {"weight_drop": booster["weight_drop"]}
    if booster["name"] != "gbtree":
        raise WrongCall(f"XGBoost's booster {booster['name']!r} cannot be represented.")
    return booster["model"]


def _listed_codes(tree: dict[str, Any]) -> dict[int, list[int]]:
    """For each node that splits by categories, the codes that go right."""
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    return {node: tree["categories"][start : start + size] for node, start, size in spans}


def _tree(tree: dict[str, Any], output: int, categories: Categories) -> Tree:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise WrongCall("XGBoost's multi_output_tree cannot be represented.")
    conditions = np.array(tree["split_conditions"], np.float32)  # at a leaf, its value
    sets = {}
    thresholds = float32_thresholds(np.nextafter(conditions, np.float32(-np.inf)))  # it goes left if below
    listed = _listed_codes(tree)
    is_by_sets = (np.array(tree["left_children"]) >= 0) & np.isin(tree["split_indices"], list(categories))
    for node in np.flatnonzero(is_by_sets).tolist():
        codes = categories[tree["split_indices"][node]]
        goes_right = np.isin(codes, listed[node]) if node in listed else codes > thresholds[node]
        sets[node] = np.where(np.isnan(codes), not tree["default_left"][node], goes_right)
    return linked_tree(
        left=tree["left_children"],
        right=tree["right_children"],
        predictors=tree["split_indices"],
        thresholds=thresholds,
        missing_goes_left=tree["default_left"],
        values=conditions,
        covers=tree["sum_hessian"],
        sets=sets,
        output=output,
    )


def _ensemble(learner: dict[str, Any], categories: Categories) -> Ensemble:
    objective = learner["objective"]["name"]
    settings = learner["learner_model_param"]
    if objective not in _OUTPUTS:
        raise WrongCall(f"XGBoost's objective {objective!r} cannot be represented.")
    if int(settings["num_target"]) > 1:
        raise WrongCall("a model of several targets cannot be represented.")
    output = _OUTPUTS[objective]
    model = _model_of(learner)
    base = np.resize(np.array(json.loads(settings["base_score"]), np.float32), max(int(settings["num_class"]), 1))
    if output == Output.LOG_ODDS:
        base = -np.log(1 / base - 1)  # in float32, as it does
    elif output == Output.LOG_NUMBER:
        base = np.log(base.astype(float))
    gains = np.zeros(int(settings["num_feature"]))
    for tree in model["trees"]:
        is_split = np.array(tree["left_children"]) >= 0
        np.add.at(gains, np.array(tree["split_indices"])[is_split], np.array(tree["loss_changes"])[is_split])
    trees = [_tree(tree, score, categories) for tree, score in zip(model["trees"], model["tree_info"], strict=True)]
    if weights := model.get("weight_drop"):
        trees = [tree.times(weight) for tree, weight in zip(trees, weights, strict=True)]
    return Ensemble(trees, output, base.astype(float), gains)


def ensemble_of(booster: Any, categories: Categories) -> Ensemble:
    return _ensemble(_learner_of(booster), categories)


def _garbles_names() -> bool:
    import xgboost

    return tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 4)


def _check_categories(booster: Any, model: dict[str, Any], data: Any, named: Levels) -> None:
    """The test against the library cannot see wrong categories in `data`, since it would give the library the same."""
    for place, codes in _own_codes(booster, model, {}).items():
        if place in named:
            fits = max(codes, default=0) < len(named[place])
        else:
            fits = (data.dtypes.iloc[place] if hasattr(data, "dtypes") else data.dtype).kind in "biuf"
        if not fits:
            name = booster.feature_names[place] if booster.feature_names else place
            raise WrongCall(
                f"data lacks the categories that the column {name!r} was fitted with. Pass the very X of the fit, with "
                "its type `category`, and not a part or a converted copy."
            )


def _named_categories(booster: Any, model: dict[str, Any], data: Any) -> Levels:
    """Those of a data frame. An older model lacks them, and so does one that XGBoost 3.2 has cut to some rounds."""
    if encodings := model.get("cats", {}).get("enc"):
        is_ascii = all(0 <= byte < 128 for each in encodings if "offsets" in each for byte in each["values"])
        if not is_ascii and _garbles_names():
            raise WrongCall(
                "XGBoost before 3.4 garbles the names of categories that are not ASCII, so they cannot be represented. "
                "Rename them, or fit with gradient_boosting(..., library := 'xgboost')."
            )
        categories = booster.get_categories(export_to_arrow=True)
        return {  # as NumPy's scalars, since it takes integers only in the type that it was fitted to
            place: list(own.to_numpy(zero_copy_only=False))
            for place, (_, own) in enumerate(categories.to_arrow())
            if own is not None and len(own)
        }
    if data is not None:
        named = frame_categories(data, booster.num_features(), booster.feature_names)
        _check_categories(booster, model, data, named)
        return named
    if booster.feature_names and "c" in (booster.feature_types or []):
        name = booster.feature_names[booster.feature_types.index("c")]
        raise WrongCall(f"this XGBoost model does not record the categories of {name!r}. {PASS_DATA}")
    return {}


def _own_codes(booster: Any, model: dict[str, Any], named: Levels) -> Levels:
    """Of the other categorical predictors, whose values are their codes."""
    codes: dict[int, set[int]] = {place: set() for place, type in enumerate(booster.feature_types or []) if type == "c"}
    for tree in model["trees"]:
        for node, listed in _listed_codes(tree).items():
            codes.setdefault(tree["split_indices"][node], set()).update(listed)
    return {place: sorted(own) for place, own in codes.items() if place not in named}


def _original(fitted: Any, booster: Any, objective: str, named: Levels, coded: Levels) -> Original:
    def predict(columns: list[np.ndarray]) -> Predictions:
        x = as_library_input(columns, named)
        if hasattr(fitted, "classes_"):
            chances = fitted.predict_proba(x, validate_features=False)
            labels = fitted.predict(x, validate_features=False)
            return Predictions(chances, labels if labels.ndim == 1 else None)  # softprob of two classes gives flags
        if fitted is not booster:
            return Predictions(fitted.predict(x, validate_features=False))
        numbers = booster.inplace_predict(x, validate_features=False)
        if objective == "multi:softmax":
            scores = booster.inplace_predict(x, predict_type="margin", validate_features=False)
            return Predictions(special.softmax(scores, axis=1), numbers)
        return Predictions(of_both_classes(numbers) if objective == "binary:logistic" else numbers)

    categories = named | {place: list(SMALL_CODES) for place in coded}  # it refuses an unseen name
    return Original(predict, {place: [*own, np.nan] for place, own in categories.items()}, precision=np.float32)


def read(fitted: Any, data: Any) -> Foreign:
    is_estimator = hasattr(fitted, "get_booster")
    if is_estimator and not fitted.__sklearn_is_fitted__():
        raise WrongCall(f"the {type(fitted).__name__} has not been fitted.")
    if (missing := getattr(fitted, "missing", None)) is not None and not np.isnan(missing):
        raise WrongCall(f"XGBoost's missing={missing} cannot be represented. Fit it with NaN for a missing value.")
    booster = fitted.get_booster() if is_estimator else fitted
    learner = _learner_of(booster)
    model = _model_of(learner)
    named = _named_categories(booster, model, data)
    coded = _own_codes(booster, model, named)
    codes = coded | {place: range(len(own)) for place, own in named.items()}
    categories = {place: slot_items(missing=np.nan, unseen=-1, levels=own) for place, own in codes.items()}
    if is_estimator and (best := booster.attr("best_iteration")) is not None:  # as in its own `predict`
        learner = _learner_of(booster[: int(best) + 1])
    ensemble = _ensemble(learner, categories)

    objective = learner["objective"]["name"]
    classes = getattr(fitted, "classes_", None)
    is_regression = classes is None and (is_estimator or objective == "reg:logistic")
    return Foreign(
        kind=boosting_kind(ensemble, is_regression),
        fit=ensemble,
        original=_original(fitted, booster, objective, named, coded),
        width=booster.num_features(),
        names=booster.feature_names,
        classes=classes,
        levels=named | coded,
    )
