"""Reading a model that LightGBM fitted."""

import re
from typing import Any

import numpy as np

from duckstat.declare import WrongCall
from duckstat.functions.learning.foreign import Foreign
from duckstat.functions.learning.learned import Output
from duckstat.functions.learning.sklearn_trees import Categories
from duckstat.functions.learning.trees import Ensemble, Tree, linked_tree, slot_items

_OUTPUTS = {
    **dict.fromkeys(
        ("regression", "regression_l1", "quantile", "huber", "fair", "mape", "lambdarank", "rank_xendcg"), Output.NUMBER
    ),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), Output.LOG_NUMBER),
    "binary": Output.LOG_ODDS,
    "multiclass": Output.LOG_CHANCES,
}
_IS_CATEGORICAL, _DEFAULTS_LEFT = 1, 2  # the first two bits of a split's `decision_type`
_NONE_MISSING, _ZERO_MISSING = 0, 1  # values of its next two
_ZERO = float(np.float32(1e-35))  # it reads any number up to this size as 0


def _sections_of(booster: Any) -> tuple[dict[str, str], list[dict[str, str]]]:
    """The model's text as the settings of its head, and of each tree. Unlike its JSON, this has every digit."""
    text = booster.model_to_string().partition("\nend of trees")[0]
    head, *trees = (dict(line.partition("=")[::2] for line in part.split("\n")) for part in text.split("\nTree="))
    return head, trees


def _numbers(section: dict[str, str], name: str, type: type = float) -> np.ndarray:
    return np.array(section.get(name, "").split(), type)


def _sets(section: dict[str, str], splits: np.ndarray, categories: Categories) -> dict[int, np.ndarray]:
    """The codes that it lists go left, and all else goes right."""
    predictors, set_numbers = _numbers(section, "split_feature", int), _numbers(section, "threshold")
    starts, words = _numbers(section, "cat_boundaries", int), _numbers(section, "cat_threshold", int).astype("<u4")
    sets = {}
    for split in splits.tolist():
        number = int(set_numbers[split])
        bits = np.unpackbits(words[starts[number] : starts[number + 1]].view(np.uint8), bitorder="little")
        sets[split] = ~np.isin(categories[predictors[split]], np.flatnonzero(bits))
    return sets


def _tree(section: dict[str, str], output: int, categories: Categories) -> Tree:
    """It numbers splits and leaves apart. Here the leaves follow the splits."""
    thresholds, decisions = _numbers(section, "threshold"), _numbers(section, "decision_type", int)
    splits, missing = len(thresholds), decisions >> 2
    if section.get("is_linear") == "1":
        raise WrongCall("LightGBM's linear_tree cannot be represented.")
    if (missing == _ZERO_MISSING).any():
        raise WrongCall("LightGBM's zero_as_missing cannot be represented.")
    # It reads all numbers near 0 as 0, so a threshold among them moves to the edge of that band.
    beside_zero = np.where(thresholds < 0, np.nextafter(-_ZERO, -1), _ZERO)

    def at_splits(items: np.ndarray) -> np.ndarray:
        return np.concatenate([items, np.full(splits + 1, -1)])

    def at_leaves(name: str) -> np.ndarray:
        return np.concatenate([np.zeros(splits), np.resize(_numbers(section, name), splits + 1)])

    left, right = (_numbers(section, name, int) for name in ("left_child", "right_child"))
    return linked_tree(
        left=at_splits(np.where(left < 0, splits + ~left, left)),
        right=at_splits(np.where(right < 0, splits + ~right, right)),
        predictors=at_splits(_numbers(section, "split_feature", int)),
        thresholds=at_splits(np.where(np.abs(thresholds) <= _ZERO, beside_zero, thresholds)),
        missing_goes_left=at_splits(np.where(missing == _NONE_MISSING, thresholds >= 0, decisions & _DEFAULTS_LEFT)),
        values=at_leaves("leaf_value"),
        covers=at_leaves("leaf_count"),
        sets=_sets(section, np.flatnonzero(decisions & _IS_CATEGORICAL), categories),
        output=output,
    )


def ensemble_of(booster: Any, categories: Categories) -> Ensemble:
    head, sections = _sections_of(booster)
    objective, *settings = head.get("objective", "custom").split()
    if objective not in _OUTPUTS or "sqrt" in settings:
        raise WrongCall(f"LightGBM's objective {head.get('objective', 'custom')!r} cannot be represented.")
    slope = float(dict(each.split(":") for each in settings).get("sigmoid", 1))
    scores = int(head["num_tree_per_iteration"])
    trees = [_tree(section, number % scores, categories).times(slope) for number, section in enumerate(sections)]
    divisor = len(trees) / scores if "average_output" in head else 1
    return Ensemble(trees, _OUTPUTS[objective], np.zeros(scores), booster.feature_importance("gain"), divisor)


def _levels_and_codes(booster: Any) -> dict[int, tuple[list[Any], Any]]:
    """Of each categorical predictor. Those of a data frame have names, and the others are their own codes."""
    listed = re.search(r"^\[categorical_feature: ([\d,]+)\]", booster.model_to_string(num_iteration=1), re.MULTILINE)
    places = sorted(map(int, listed[1].split(","))) if listed else []
    if named := booster.pandas_categorical:
        if len(named) != len(places):
            raise WrongCall(
                "a data frame's categories cannot be represented unless they are exactly its categorical_feature. "
                "Make each a category that is not ordered."
            )
        return {place: (own, range(len(own) or 1)) for place, own in zip(places, named, strict=True)}
    seen = _sections_of(booster)[0]["feature_infos"].split()
    codes = {place: [int(code) for code in seen[place].split(":") if code.isdigit()] or [0] for place in places}
    return {place: (own, own) for place, own in codes.items()}


def read(fitted: Any) -> Foreign:
    booster = fitted.booster_ if hasattr(type(fitted), "booster_") else fitted
    levels_and_codes, names = _levels_and_codes(booster), booster.feature_name()
    categories = {
        place: slot_items(missing=np.nan, unseen=np.nan, levels=codes) for place, (_, codes) in levels_and_codes.items()
    }
    return Foreign(
        "gradient_boosting",
        ensemble_of(booster, categories).learned(),
        len(names),
        None if names[0] == "Column_0" else names,
        getattr(fitted, "classes_", None),
        {place: levels for place, (levels, _) in levels_and_codes.items()},
    )
