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

    @property
    def family(self) -> "Gives":
        """Kinds of one family predict the same type."""
        return Gives.NUMBER if self == Gives.LOG_ODDS else self


@dataclass(frozen=True)
class Kind:
    gives: Gives
    recognised_by: str
    fields: tuple[str, ...]
    load: LoadModel


KINDS: dict[str, Kind] = {}


def model_kind(
    fit: Callable[..., Any], gives: Gives, recognised_by: str, also_reads: tuple[str, ...] = ()
) -> Callable[[LoadModel], LoadModel]:
    """Register `load(model, given)` for the models whose `kind` is the name of the aggregate `fit`.

    It gets a stored model and the columns to be scored. It checks every shape, and returns a `Scorer`, or None for a
    model that could not be fitted. It can read `kind`, `version`, `predictors` and the fields named here.

    A query's result type is settled before any `kind` is seen, so it follows from whether the model has the
    field `recognised_by`. No kind that predicts another type may have that field.
    """

    def register(load: LoadModel) -> LoadModel:
        new = Kind(gives, recognised_by, (recognised_by, *also_reads), load)
        for name, old in KINDS.items():
            shares_a_mark = new.recognised_by in old.fields or old.recognised_by in new.fields
            if shares_a_mark and new.gives.family != old.gives.family:
                raise ValueError(f"{fit.__name__} could not be told from {name} by its fields. Rename one.")
        KINDS[fit.__name__] = new
        return load

    return register
