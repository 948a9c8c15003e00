"""A model that was fitted outside duckstat: as we read it, and as its library predicts with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from duckstat.declare import WrongCall
from duckstat.functions.learning.kinds import Learned, Output
from duckstat.functions.learning.trees import Ensemble

Levels = dict[int, list[Any]]  # of each categorical predictor, as the library's own objects

LOGISTIC_BOOSTING = "logistic_boosting"  # the kind of a regression whose trees add up to log-odds
SMALL_CODES = range(100)  # to try where a predictor's values are their own codes, since a model may not list them all


@dataclass(frozen=True)
class Predictions:
    numbers: np.ndarray  # of a regression, or a classifier's chances with a column for each class
    labels: Any = None  # None if it names no class


@dataclass(frozen=True)
class Original:
    """The library's own model. Nothing here depends on how its trees or coefficients were read."""

    predict: Callable[[list[np.ndarray]], Predictions]  # from a column for each predictor
    categories: Levels = field(default_factory=dict)  # with a missing one, and an unseen one if it takes that
    takes_gaps: bool = True
    precision: type = np.float64  # in which it adds


@dataclass(frozen=True)
class Foreign:
    kind: str
    fit: Ensemble | Learned
    original: Original
    width: int
    names: Sequence[str] | None  # None if it was fitted to an array
    classes: Sequence[Any] | None = None  # None for a regression, or where they are only numbered
    levels: Levels = field(default_factory=dict)


def boosting_kind(ensemble: Ensemble, is_regression: bool) -> str:
    """A regression may have the objective of a classifier, and then predicts the chance itself."""
    if is_regression and ensemble.output == Output.LOG_CHANCES:
        raise WrongCall("a regressor with the objective of several classes cannot be represented. Fit a classifier.")
    return LOGISTIC_BOOSTING if is_regression and ensemble.output == Output.LOG_ODDS else "gradient_boosting"


def is_missing(category: Any) -> bool:
    return category is None or bool(category != category)


def with_unseen(categories: list[Any]) -> list[Any]:
    """And one more of their type, if they are text or numbers."""
    known = [each for each in categories if not is_missing(each)]
    if known and all(isinstance(each, str) for each in known):
        return [*categories, max(known, key=len) + "?"]
    if known and all(isinstance(each, Real) and not isinstance(each, bool) for each in known):
        return [*categories, int(max(known)) + 1]
    return categories


def of_both_classes(chances: np.ndarray) -> np.ndarray:
    """A bare booster of two classes gives only the second one's chance."""
    return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances
