"""The kinds of model that `predict` knows. Each registers itself, beside the aggregate that fits it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

from duckstat.engine.calls.columns import Column
from duckstat.engine.fits.scorers import Scorer
from duckstat.engine.fits.stored import Stored

LoadModel = Callable[[Stored, list[Column]], Scorer | None]


class Gives(Enum):
    """What the outputs of a kind's scorer mean."""

    NUMBER = "the prediction"
    LOG_ODDS = "the log-odds of yes"
    CLASS = "for each of the model's `classes`, its log-probability up to a constant"
    CLUSTER = "for each cluster, a score that is highest for the row's own"


@dataclass(frozen=True)
class Kind:
    gives: Gives
    fields: tuple[str, ...]
    load: LoadModel


KINDS: dict[str, Kind] = {}


def model_kind(fit: Callable[..., Any], gives: Gives, fields: tuple[str, ...]) -> Callable[[LoadModel], LoadModel]:
    """Register `load(model, given)` for the models whose `kind` is the name of the aggregate `fit`.

    It gets a stored model and the columns to be scored. It checks every shape, and returns a `Scorer`, or None for a
    model that could not be fitted. It can read `kind`, `version`, `predictors` and the `fields`.

    A query's result type is settled before any `kind` is seen, so it follows from the first of the `fields`. Kinds
    that share that field must predict the same type.
    """

    def register(load: LoadModel) -> LoadModel:
        KINDS[fit.__name__] = Kind(gives, fields, load)
        return load

    return register
