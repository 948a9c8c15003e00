"""Reading a model that CatBoost fitted."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from duckstat.declare import WrongCall
from duckstat.functions.learning.foreign import Foreign, Original, Predictions
from duckstat.functions.learning.kinds import Output
from duckstat.functions.learning.trees import LEAF, Ensemble, Tree, float32_thresholds

_OUTPUTS = {
    **dict.fromkeys(("RMSE", "MAE", "Quantile", "Expectile", "MAPE", "Huber", "Lq", "LogCosh"), Output.NUMBER),
    **dict.fromkeys(("Poisson", "Tweedie"), Output.LOG_NUMBER),
    **dict.fromkeys(("Logloss", "CrossEntropy"), Output.LOG_ODDS),
    "MultiClass": Output.LOG_CHANCES,
}
_NEVER = -1000.0  # the score of a class whose chance is 0


def _as_json(booster: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:  # it writes only to a file
        path = Path(folder) / "model.json"
        booster.save_model(str(path), format="json")
        return json.loads(path.read_bytes())


def _tree(tree: dict[str, Any], features: list[dict[str, Any]]) -> Tree:
    """All splits of a level are alike. The last one that it lists is the root, which gives the leaves our order."""
    splits = (tree["splits"] or [])[::-1]
    own = [features[split["float_feature_index"]] for split in splits]
    counts = 2 ** np.arange(len(splits))
    predictors = np.repeat([feature["flat_feature_index"] for feature in own], counts)
    return Tree(
        np.append(predictors, np.full(2 ** len(splits), LEAF)).astype(np.int32),
        np.repeat(float32_thresholds(np.array([split["border"] for split in splits], np.float32)), counts),
        np.repeat(np.array([feature["nan_value_treatment"] != "AsTrue" for feature in own], bool), counts),
        [],
        np.array(tree["leaf_values"], float).reshape(2 ** len(splits), -1),
        np.array(tree["leaf_weights"], float),
    )


def _output(booster: Any) -> Output:
    """A bare CatBoost predicts a count as its logarithm, and so does any sum of models."""
    metadata = booster.get_metadata()
    if "params" in metadata:
        loss = booster.get_all_params()["loss_function"].partition(":")[0]
    elif "loss_function" in metadata:
        loss = json.loads(metadata["loss_function"])["type"]
    else:
        raise WrongCall("a sum of CatBoost models with no loss_function in common cannot be represented.")
    if loss not in _OUTPUTS:
        raise WrongCall(f"CatBoost's loss_function {loss!r} cannot be represented.")
    is_raw = type(booster).__name__ == "CatBoost" or "params" not in metadata
    return Output.NUMBER if is_raw and _OUTPUTS[loss] == Output.LOG_NUMBER else _OUTPUTS[loss]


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
    output = _output(booster)
    model = _as_json(booster)
    if "oblivious_trees" not in model:
        raise WrongCall("CatBoost's grow_policy 'Depthwise' or 'Lossguide' cannot be represented.")
    scale, bias = model["scale_and_bias"]
    trees = [_tree(tree, model["features_info"]["float_features"]).times(scale) for tree in model["oblivious_trees"]]
    base = np.resize(np.array(bias, float), trees[0].values.shape[1])
    return Ensemble(trees, output, base, booster.get_feature_importance())


def _with_absent_classes(ensemble: Ensemble, fitted: Any) -> Ensemble:
    """It has scores only for the classes that it saw, but may have been told of more."""
    if ensemble.output != Output.LOG_CHANCES or len(ensemble.base) == len(fitted.classes_):
        return ensemble
    seen = np.array(json.loads(fitted.get_metadata()["class_params"])["class_to_label"], np.int64)
    spread = np.eye(len(fitted.classes_))[seen]
    base = np.full(len(fitted.classes_), _NEVER)
    base[seen] = ensemble.base
    return replace(ensemble, trees=[replace(tree, values=tree.values @ spread) for tree in ensemble.trees], base=base)


def _original(fitted: Any) -> Original:
    def predict(columns: list[np.ndarray]) -> Predictions:
        x = np.column_stack(columns)
        if not len(fitted.classes_):
            return Predictions(fitted.predict(x))
        return Predictions(fitted.predict(x, prediction_type="Probability"), fitted.predict(x, prediction_type="Class"))

    return Original(predict)


def read(fitted: Any, data: Any) -> Foreign:
    if not fitted.is_fitted():
        raise WrongCall(f"the {type(fitted).__name__} has not been fitted.")
    if float(fitted.get_metadata().get("binclass_probability_threshold", 0.5)) != 0.5:
        raise WrongCall("CatBoost's probability threshold cannot be represented. Compare predict_proba with it in SQL.")
    names = fitted.feature_names_
    return Foreign(
        kind="gradient_boosting",
        fit=_with_absent_classes(ensemble_of(fitted), fitted),
        original=_original(fitted),
        width=len(names),
        names=None if names[0] == "0" else names,
        classes=fitted.classes_ if len(fitted.classes_) else None,
    )
