"""Reading a model that XGBoost fitted."""

import json
from typing import Any

import numpy as np

from duckstat.declare import WrongCall
from duckstat.functions.learning.foreign import Foreign
from duckstat.functions.learning.learned import Output
from duckstat.functions.learning.sklearn_trees import Categories
from duckstat.functions.learning.trees import Ensemble, Tree, float32_thresholds, linked_tree, slot_items
from duckstat.numerics.libraries import special

_OUTPUTS = {
    **dict.fromkeys(
        ("reg:squarederror", "reg:absoluteerror", "reg:quantileerror", "reg:pseudohubererror", "reg:squaredlogerror"),
        Output.NUMBER,
    ),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), Output.LOG_NUMBER),
    "binary:logistic": Output.LOG_ODDS,
    **dict.fromkeys(("multi:softprob", "multi:softmax"), Output.LOG_CHANCES),
}


def _learner_of(booster: Any) -> dict[str, Any]:
    """The model's JSON, if its booster is one of plain trees."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    if (name := learner["gradient_booster"]["name"]) != "gbtree":
        raise WrongCall(f"XGBoost's booster {name!r} cannot be represented.")
    return learner


def _listed_codes(tree: dict[str, Any]) -> dict[int, list[int]]:
    """For each node that splits by categories, the codes that go right."""
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    return {node: tree["categories"][start : start + size] for node, start, size in spans}


def _tree(tree: dict[str, Any], output: int, categories: Categories) -> Tree:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise WrongCall("XGBoost's multi_output_tree cannot be represented.")
    conditions, sets = np.array(tree["split_conditions"], np.float32), {}  # at a leaf, its value
    for node, codes in _listed_codes(tree).items():
        sets[node] = np.isin(categories[tree["split_indices"][node]], codes)
        sets[node][np.isnan(categories[tree["split_indices"][node]])] = not tree["default_left"][node]
    return linked_tree(
        left=tree["left_children"],
        right=tree["right_children"],
        predictors=tree["split_indices"],
        thresholds=float32_thresholds(np.nextafter(conditions, np.float32(-np.inf))),  # it goes left if below
        missing_goes_left=tree["default_left"],
        values=conditions,
        covers=tree["sum_hessian"],
        sets=sets,
        output=output,
    )


def ensemble_of(booster: Any, categories: Categories) -> Ensemble:
    learner = _learner_of(booster)
    objective, settings = learner["objective"]["name"], learner["learner_model_param"]
    if objective not in _OUTPUTS:
        raise WrongCall(f"XGBoost's objective {objective!r} cannot be represented.")
    if int(settings["num_target"]) > 1:
        raise WrongCall("a model of several targets cannot be represented.")
    output, model = _OUTPUTS[objective], learner["gradient_booster"]["model"]
    base = np.resize(np.array(json.loads(settings["base_score"]), np.float32), max(int(settings["num_class"]), 1))
    if output == Output.LOG_ODDS:
        base = special.logit(base.astype(float))
    elif output == Output.LOG_NUMBER:
        base = np.log(base.astype(float))
    gains = np.zeros(booster.num_features())
    for tree in model["trees"]:
        is_split = np.array(tree["left_children"]) >= 0
        np.add.at(gains, np.array(tree["split_indices"])[is_split], np.array(tree["loss_changes"])[is_split])
    trees = [_tree(tree, score, categories) for tree, score in zip(model["trees"], model["tree_info"], strict=True)]
    return Ensemble(trees, output, base, gains)


def _levels_and_codes(booster: Any) -> dict[int, tuple[list[Any], Any]]:
    """Of each categorical predictor. Those of a data frame have names, and the others are their own codes."""
    places = [place for place, type in enumerate(booster.feature_types or []) if type == "c"]
    if places and not (categories := booster.get_categories(export_to_arrow=True)).empty():
        encodings = _learner_of(booster)["gradient_booster"]["model"]["cats"]["enc"]
        if not all(0 <= byte < 128 for each in encodings if "offsets" in each for byte in each["values"]):
            raise WrongCall(
                "XGBoost garbles the names of categories that are not ASCII, so they cannot be represented. "
                "Rename them, or fit with gradient_boosting(..., library := 'xgboost')."
            )
        named = {place: categories.to_arrow()[place][1].to_pylist() for place in places}
        return {place: (own, range(len(own) or 1)) for place, own in named.items()}
    codes: dict[int, set[int]] = {place: {0} for place in places}
    for tree in _learner_of(booster)["gradient_booster"]["model"]["trees"]:
        for node, listed in _listed_codes(tree).items():
            codes[tree["split_indices"][node]].update(listed)
    return {place: (sorted(own), sorted(own)) for place, own in codes.items()}


def read(fitted: Any) -> Foreign:
    booster = fitted.get_booster() if hasattr(fitted, "get_booster") else fitted
    if (missing := getattr(fitted, "missing", None)) is not None and not np.isnan(missing):
        raise WrongCall(f"XGBoost's missing={missing} cannot be represented. Fit it with NaN for a missing value.")
    levels_and_codes, best = _levels_and_codes(booster), booster.attr("best_iteration")
    categories = {
        place: slot_items(missing=np.nan, unseen=-1, levels=codes) for place, (_, codes) in levels_and_codes.items()
    }
    used = booster if fitted is booster or best is None else booster[: int(best) + 1]  # as in its own `predict`
    return Foreign(
        "gradient_boosting",
        ensemble_of(used, categories).learned(),
        booster.num_features(),
        booster.feature_names,
        getattr(fitted, "classes_", None),
        {place: levels for place, (levels, _) in levels_and_codes.items()},
    )
