"""A predictor that is the outcome itself, as when the whole row is passed. The model would only seem to be perfect."""

import numpy as np

from duckstat.declare import WrongCall
from duckstat.functions.learning.training import Group
from duckstat.modelling.contents import Predictor

_BEYOND_CHANCE = 20  # rows


def _as_number_or_text(label: object) -> float | str:
    """So that true, 'true', 1 and '1' are equal, as a cast would make them."""
    text = str(label)
    try:
        return float({"false": "0", "true": "1"}.get(text.lower(), text))
    except ValueError:
        return text


def _are_the_classes(values: np.ndarray, predictor: Predictor, y: np.ndarray, classes: list[object]) -> bool:
    numbers = y.astype(np.int64)
    of_class = np.zeros(len(classes))
    of_class[numbers] = values
    if not np.array_equal(of_class[numbers], values):
        return False
    if predictor.levels and of_class.min() < 0:
        return False
    labels = [predictor.levels[int(value)] for value in of_class] if predictor.levels else of_class.tolist()
    return list(map(_as_number_or_text, labels)) == list(map(_as_number_or_text, classes))


def _y_varies(group: Group) -> bool:
    return bool(group.n and 0 < np.ptp(group.data[len(group.predictors)]) < np.inf)


def copy_of_outcome(group: Group) -> str | None:
    """The name of a predictor that equals y in every row, if y is finite and varies, and there are other predictors."""
    y = group.data[len(group.predictors)]
    if len(group.predictors) < 2 or not _y_varies(group):
        return None
    classes = None if group.classes is None else group.classes.to_pylist()
    for predictor, values in zip(group.predictors, group.data, strict=False):
        if classes and _are_the_classes(values, predictor, y, classes):
            return predictor.name
        if not classes and not predictor.levels and np.array_equal(values, y):
            return predictor.name
    return None


def refusal_of(name: str, group: Group) -> str:
    mend = "Leave it out of the formula."
    if group.terms is None:
        mend = (
            "Leave it out: add formula := '.' for all the other columns, or pass "
            "struct_pack(*COLUMNS(* EXCLUDE (...))) with its name in the brackets."
        )
    return f"The predictor {name} equals y in every row, so the model would only copy it. {mend}"


def refuse_if_in_all_groups(copies: list[str | None], groups: list[Group]) -> None:
    """Then the call is wrong. In some groups, or in a few rows, it may be chance, and only those get no model."""
    names = {name for name, group in zip(copies, groups, strict=True) if _y_varies(group)}
    if len(names) == 1 and (name := names.pop()) and sum(group.n for group in groups) >= _BEYOND_CHANCE:
        raise WrongCall(refusal_of(name, groups[0]).replace("The", "the", 1))
