"""Reading a model that CatBoost fitted."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from duckstat.declare import WrongCall
from duckstat.functions.learning.foreign import Foreign
from duckstat.functions.learning.learned import Output
from duckstat.functions.learning.trees import LEAF, Ensemble, Tree, float32_thresholds

_OUTPUTS = {
    **dict.fromkeys(("RMSE", "MAE", "Quantile", "Expectile", "MAPE", "Huber", "Lq", "LogCosh"), Output.NUMBER),
    **dict.fromkeys(("Poisson", "Tweedie"), Output.LOG_NUMBER),
    **dict.fromkeys(("Logloss", "CrossEntropy"), Output.LOG_ODDS),
    "MultiClass": Output.LOG_CHANCES,
}


def _as_json(booster: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:  # it writes only to a file
        path = Path(folder) / "model.json"
        booster.save_model(str(path), format="json")
        return json.loads(path.read_bytes())


def _tree(tree: dict[str, Any], features: list[dict[str, Any]]) -> Tree:
    """All splits of a level are alike. The last one that it lists is the root, which gives the leaves our order."""
    splits = (tree["splits"] or [])[::-1]
    own, counts = [features[split["float_feature_index"]] for split in splits], 2 ** np.arange(len(splits))
    predictors = np.repeat([feature["flat_feature_index"] for feature in own], counts)
    return Tree(
        np.append(predictors, np.full(2 ** len(splits), LEAF)).astype(np.int32),
        np.repeat(float32_thresholds(np.array([split["border"] for split in splits], np.float32)), counts),
        np.repeat(np.array([feature["nan_value_treatment"] != "AsTrue" for feature in own], bool), counts),
        [],
        np.array(tree["leaf_values"], float).reshape(2 ** len(splits), -1),
        np.array(tree["leaf_weights"], float),
    )


def ensemble_of(booster: Any) -> Ensemble:
    if (
        booster.get_cat_feature_indices()
        or booster.get_text_feature_indices()
        or booster.get_embedding_feature_indices()
    ):
        raise WrongCall(
            "CatBoost's cat_features, text_features and embedding_features cannot be represented. "
            "Encode them as numbers, or fit with gradient_boosting(..., library := 'catboost')."
        )
    settings, model = booster.get_all_params(), _as_json(booster)
    if (loss := settings["loss_function"].partition(":")[0]) not in _OUTPUTS:
        raise WrongCall(f"CatBoost's loss_function {loss!r} cannot be represented.")
    if "oblivious_trees" not in model:
        raise WrongCall(f"CatBoost's grow_policy {settings['grow_policy']!r} cannot be represented.")
    scale, bias = model["scale_and_bias"]
    trees = [_tree(tree, model["features_info"]["float_features"]).times(scale) for tree in model["oblivious_trees"]]
    base = np.resize(np.array(bias, float), trees[0].values.shape[1])
    is_raw = _OUTPUTS[loss] == Output.LOG_NUMBER and type(booster).__name__ == "CatBoost"  # as its own predictions are
    return Ensemble(trees, Output.NUMBER if is_raw else _OUTPUTS[loss], base, booster.get_feature_importance())


def read(fitted: Any) -> Foreign:
    if not fitted.is_fitted():
        raise WrongCall(f"the {type(fitted).__name__} has not been fitted.")
    if float(fitted.get_metadata().get("binclass_probability_threshold", 0.5)) != 0.5:
        raise WrongCall("CatBoost's probability threshold cannot be represented. Compare predict_proba with it in SQL.")
    names, classes = fitted.feature_names_, fitted.classes_ if len(fitted.classes_) else None
    return Foreign(
        "gradient_boosting", ensemble_of(fitted).learned(), len(names), None if names[0] == "0" else names, classes
    )
