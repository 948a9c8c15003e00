"""What a kind of model may be able to do. A verb asks for one of these classes, and never for a kind by its name.

Those that only a regression can have are in `regression.py`.
"""

from collections.abc import Collection
from enum import StrEnum
from typing import Any, ClassVar

import pyarrow as pa

from duckstat.engine.api.sqltypes import SqlType
from duckstat.engine.calls.columns import Column
from duckstat.engine.fits.scorers import Scorer
from duckstat.modelling.kinds import Kind
from duckstat.modelling.scores import place_of_highest
from duckstat.numerics.inference import Fields


class Prediction(StrEnum):
    """What `predict` gives. A model's field `predicts` is a STRUCT with one field, which has this name."""

    NUMBER = "number"
    LABEL = "label"  # one of the field `classes`
    CLUSTER = "cluster"  # its number from 0, or -1 for none


class Predicts(Kind):
    # A BLOB that differs between models which share a scorer. It joins the given columns as `model.NAME`.
    row_field: ClassVar[str] = ""

    @classmethod
    def prediction(cls, fields: Collection[str]) -> Prediction:
        """Of a model that has these fields."""
        return Prediction.NUMBER

    def scorer(self, given: list[Column]) -> Scorer | None:
        """Its one output is the prediction. For a label, that is a place among the scorer's notes."""
        raise NotImplementedError


class GivesChances(Predicts):
    def log_chances(self, given: list[Column]) -> Scorer | None:
        """For each label in the scorer's notes, its log-probability up to a constant."""
        raise NotImplementedError


class Classifier(GivesChances):
    """It predicts the likeliest of its `classes`."""

    @classmethod
    def prediction(cls, fields: Collection[str]) -> Prediction:
        return Prediction.LABEL

    def class_scores(self, given: list[Column]) -> Scorer | None:
        """For each class, its log-probability up to a constant."""
        raise NotImplementedError

    def log_chances(self, given: list[Column]) -> Scorer | None:
        scores = self.class_scores(given)
        return scores and scores.with_notes(self.stored.labels("classes"))

    def scorer(self, given: list[Column]) -> Scorer | None:
        chances = self.log_chances(given)
        return chances and place_of_highest(chances).with_notes(chances.notes)


class Explains(Predicts):
    @property
    def explained_classes(self) -> list[Any]:
        """There are none unless the model gives chances."""
        return []

    def contributions(self, given: list[Column]) -> Scorer:
        """For the prediction, or for each class, the base and then what each term adds. Its notes name the terms.

        Of two classes, it may give only the log-odds of the second.
        """
        raise NotImplementedError


class WeighsTerms(Kind):
    def importance(self) -> dict[str, float]:
        """A weight of 0 or more for each term, on any scale. It is NaN for a term whose weight is not finite."""
        raise NotImplementedError


class TakesFormula(Kind):
    """Its field `formula` has the text, or NULL."""


class Forecasts(Kind):
    def forecast(self, horizon: int, confidence: float, future: pa.Scalar, time_type: SqlType) -> Fields:
        """The columns `estimate`, `ci_low` and `ci_high`. `future` lists the coming values of any predictors."""
        raise NotImplementedError
