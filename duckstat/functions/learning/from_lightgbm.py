"""Reading a model that LightGBM fitted."""

import re
from collections.abc import Iterator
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
    with_unseen,
)
from duckstat.functions.learning.frame_categories import PASS_DATA, as_library_input, frame_categories
from duckstat.functions.learning.kinds import Output
from duckstat.functions.learning.sklearn_trees import Categories
from duckstat.functions.learning.trees import Ensemble, Tree, linked_tree, slot_items

_OUTPUTS = {
    **dict.fromkeys(
        ("regression", "regression_l1", "quantile", "huber", "fair", "mape", "lambdarank", "rank_xendcg"), Output.NUMBER
    ),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), Output.LOG_NUMBER),
    **dict.fromkeys(("binary", "cross_entropy"), Output.LOG_ODDS),
    "multiclass": Output.LOG_CHANCES,
}
# The first two bits of a split's `decision_type`.
_IS_CATEGORICAL = 1
_DEFAULTS_LEFT = 2
# Values of its next two bits.
_NONE_MISSING = 0
_ZERO_MISSING = 1
_ZERO = float(np.float32(1e-35))  # it reads any number up to this size as 0


def _sections_of(booster: Any) -> tuple[dict[str, str], list[dict[str, str]]]:
    """The model's text as the settings of its head, and of each tree. Unlike its JSON, this has every digit."""
    text = booster.model_to_string().partition("\nend of trees")[0]
    head, *trees = (dict(line.partition("=")[::2] for line in part.split("\n")) for part in text.split("\nTree="))
    return head, trees


def _numbers(section: dict[str, str], name: str, type: type = float) -> np.ndarray:
    return np.array(section.get(name, "").split(), type)


def _listed_codes(section: dict[str, str]) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each split by categories, with its predictor and the codes that go left. All else goes right."""
    predictors = _numbers(section, "split_feature", int)
    set_numbers = _numbers(section, "threshold")
    starts = _numbers(section, "cat_boundaries", int)
    words = _numbers(section, "cat_threshold", int).astype("<u4")
    for split in np.flatnonzero(_numbers(section, "decision_type", int) & _IS_CATEGORICAL).tolist():
        number = int(set_numbers[split])
        bits = np.unpackbits(words[starts[number] : starts[number + 1]].view(np.uint8), bitorder="little")
        yield split, int(predictors[split]), np.flatnonzero(bits)


def _tree(section: dict[str, str], output: int, categories: Categories) -> Tree:
    """It numbers splits and leaves apart. Here the leaves follow the splits."""
    thresholds = _numbers(section, "threshold")
    decisions = _numbers(section, "decision_type", int)
    splits = len(thresholds)
    missing = decisions >> 2
    if section.get("is_linear") == "1":
        raise WrongCall("LightGBM's linear_tree cannot be represented.")
    if (missing == _ZERO_MISSING).any():
        raise WrongCall("LightGBM's zero_as_missing cannot be represented.")
    # It reads all numbers near 0 as 0, so a threshold among them moves to the edge of that band.
    beside_zero = np.where(thresholds < 0, np.nextafter(-_ZERO, -1), _ZERO)
    missing_goes_left = np.where(missing == _NONE_MISSING, thresholds >= 0, decisions & _DEFAULTS_LEFT)

    predictors = _numbers(section, "split_feature", int)
    sets = {split: ~np.isin(categories[place], codes) for split, place, codes in _listed_codes(section)}
    for split in np.flatnonzero(np.isin(predictors, list(categories))).tolist():
        if split not in sets:  # it takes the codes of ordered categories for numbers
            codes = categories[predictors[split]]
            sets[split] = np.where(np.isnan(codes), not missing_goes_left[split], codes > thresholds[split])

    def at_splits(items: np.ndarray) -> np.ndarray:
        return np.concatenate([items, np.full(splits + 1, -1)])

    def at_leaves(name: str) -> np.ndarray:
        return np.concatenate([np.zeros(splits), np.resize(_numbers(section, name), splits + 1)])

    left, right = (_numbers(section, name, int) for name in ("left_child", "right_child"))
    return linked_tree(
        left=at_splits(np.where(left < 0, splits + ~left, left)),
        right=at_splits(np.where(right < 0, splits + ~right, right)),
        predictors=at_splits(predictors),
        thresholds=at_splits(np.where(np.abs(thresholds) <= _ZERO, beside_zero, thresholds)),
        missing_goes_left=at_splits(missing_goes_left),
        values=at_leaves("leaf_value"),
        covers=at_leaves("leaf_count"),
        sets=sets,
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


def _declared_places(booster: Any) -> list[int]:
    """Its `categorical_feature`, which is empty if it was fitted to a saved Dataset."""
    listed = re.search(r"^\[categorical_feature: ([\d,]+)\]", booster.model_to_string(num_iteration=1), re.MULTILINE)
    return list(map(int, listed[1].split(","))) if listed else []


def _seen_codes(booster: Any, head: dict[str, str]) -> Levels:
    """Of each predictor that it was last fitted to as categorical. It describes a number as [least:most]."""
    codes: Levels = {place: [] for place in _declared_places(booster)}
    for place, description in enumerate(head["feature_infos"].split()):
        if description != "none" and not description.startswith("["):
            codes[place] = [int(code) for code in description.split(":") if code.isdigit()]
    return dict(sorted(codes.items()))


def _may_be_misplaced(categories: list[Any], seen: list[int], head: dict[str, str]) -> bool:
    """Whether a list of categories may be those of another column than the one in which it saw these codes.

    That other column would be ordered, and so described as a number. If the list is text, then a mistake does no harm:
    `predict` refuses text in place of a number.
    """
    last_seen = max(seen, default=0)
    if last_seen >= max(len(categories), 1):
        return True
    are_numbers = all(re.fullmatch(r"[-+.\de]+", str(each)) for each in categories)
    if not are_numbers or categories == list(range(len(categories))):
        return False
    tops = re.findall(r"\[\d+:(\d+)\]", head["feature_infos"])
    return any(last_seen <= int(top) < len(categories) for top in tops)


def _named_categories(booster: Any, head: dict[str, str], seen: Levels, names: list[str] | None, data: Any) -> Levels:
    """Those of a data frame. It records them in order, but not which columns had them."""
    recorded = booster.pandas_categorical or []
    if data is not None:
        named = frame_categories(data, booster.num_feature(), names)
        if recorded and list(named.values()) != recorded:
            raise WrongCall("data has other categories than the model. Pass the DataFrame that it was fitted to.")
        return named
    if not recorded:
        if names and seen and not _declared_places(booster):
            raise WrongCall(f"a LightGBM model from a saved Dataset does not record its categories. {PASS_DATA}")
        return {}
    named = dict(zip(seen, recorded, strict=False))
    if len(recorded) != len(seen) or any(_may_be_misplaced(named[place], seen[place], head) for place in named):
        raise WrongCall(f"this LightGBM model does not record which columns its categories belong to. {PASS_DATA}")
    return named


def _own_codes(sections: list[dict[str, str]], seen: Levels, named: Levels) -> Levels:
    """Of the other categorical predictors, whose values are their codes. Earlier rounds may have seen other ones."""
    codes: dict[int, set[int]] = {place: set() for place in seen}
    with_thresholds = set()
    for section in sections:
        is_by_threshold = _numbers(section, "decision_type", int) & _IS_CATEGORICAL == 0
        with_thresholds.update(_numbers(section, "split_feature", int)[is_by_threshold].tolist())
        for _, place, listed in _listed_codes(section):
            codes.setdefault(place, set()).update(listed.tolist())
    own_codes = {place: sorted(own) for place, own in codes.items() if place not in named}
    if with_thresholds & set(own_codes):
        raise WrongCall("a predictor that is categorical in only some of LightGBM's rounds cannot be represented.")
    return own_codes


def _original(fitted: Any, objective: str, seen: Levels, named: Levels) -> Original:
    categories = {place: [*SMALL_CODES, *codes] for place, codes in seen.items()}
    categories |= {place: with_unseen(own) for place, own in named.items()}
    booster = getattr(fitted, "booster_", fitted)

    def predict(columns: list[np.ndarray]) -> Predictions:
        x = as_library_input(columns, named)
        if hasattr(fitted, "classes_"):
            return Predictions(fitted.predict_proba(x), fitted.predict(x))
        numbers = fitted.predict(x)
        return Predictions(of_both_classes(numbers) if fitted is booster and objective == "binary" else numbers)

    return Original(predict, {place: [*own, np.nan] for place, own in categories.items()})


def read(fitted: Any, data: Any) -> Foreign:
    is_estimator = hasattr(type(fitted), "booster_")
    if is_estimator and not fitted.__sklearn_is_fitted__():
        raise WrongCall(f"the {type(fitted).__name__} has not been fitted.")
    booster = fitted.booster_ if is_estimator else fitted
    head, sections = _sections_of(booster)
    names = None if booster.feature_name()[0] == "Column_0" else booster.feature_name()
    seen = _seen_codes(booster, head)
    named = _named_categories(booster, head, seen, names, data)
    coded = _own_codes(sections, seen, named)
    codes = coded | {place: range(len(own)) for place, own in named.items()}
    categories = {place: slot_items(missing=np.nan, unseen=np.nan, levels=own) for place, own in codes.items()}
    ensemble = ensemble_of(booster, categories)

    objective = head["objective"].split()[0]
    classes = getattr(fitted, "classes_", None)
    is_regression = classes is None and (is_estimator or objective == "cross_entropy")
    return Foreign(
        kind=boosting_kind(ensemble, is_regression),
        fit=ensemble,
        original=_original(fitted, objective, seen, named),
        width=booster.num_feature(),
        names=names,
        classes=classes,
        levels=named | coded,
    )
