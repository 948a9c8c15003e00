"""Stored models that keep their arrays in a BLOB, and how `predict` and its kin read them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from duckstat.declare import BLOB, NOT_NEGATIVE, VARCHAR, Column, Fields, List, Struct, WrongCall
from duckstat.declare.extending import plain
from duckstat.functions.learning.formula_terms import FormulaTerms
from duckstat.modelling import (
    KIND,
    NOTE,
    OPTIONAL,
    VERSION,
    Classifier,
    Description,
    Explains,
    Prediction,
    Scorer,
    WeighsTerms,
)
from duckstat.modelling.contents import Contents, Predictor, packed
from duckstat.modelling.description import listed
from duckstat.modelling.frame import WITH_FORMULA
from duckstat.modelling.protocols import TakesFormula
from duckstat.modelling.scores import log_chances_from, logs_of, mean_from
from duckstat.numerics.links import Link

_MOST_SHOWN = 20  # predictors in a summary


class Output(StrEnum):
    """What a model's raw scores are."""

    NUMBER = "number"
    LOG_NUMBER = "log_number"
    LOG_ODDS = "log_odds"  # of the second of two classes
    CHANCES = "chances"  # of each class
    LOG_CHANCES = "log_chances"  # of each class, up to a constant

    @classmethod
    def for_classes(cls, classes: int) -> "Output":
        """That of most models, with 0 classes in a regression."""
        return {0: cls.NUMBER, 2: cls.LOG_ODDS}.get(classes, cls.LOG_CHANCES)


def score_count(classes: int) -> int:
    """How many raw scores go with `Output.for_classes`."""
    return classes if classes > 2 else 1


@dataclass(frozen=True)
class Learned:
    """What a fit found."""

    output: Output
    parts: dict[str, Any]  # words, numbers and arrays for the BLOB. `importance` has an item for each predictor.
    fields: Fields = field(default_factory=dict)  # of the STRUCT
    predictors: list[Predictor] | None = None  # in place of those of the rows, if it needs only some of their levels

    def stored(self, predictors: list[Predictor], terms: FormulaTerms | None = None) -> Fields:
        parts = {"output": self.output, **self.parts}
        formula = None if terms is None else terms.stored()
        return packed(self.predictors or predictors, parts, formula=formula) | self.fields


def model_shape(label: Any, own_fields: Struct) -> Struct:
    """`label` is the type of a classifier's classes, or None."""
    classes = Struct() if label is None else Struct(classes=List(label))
    blob = Struct(digest=VARCHAR, arrays=List(BLOB))
    return Struct(KIND, VERSION, "n n_missing", classes, own_fields, NOTE, blob, WITH_FORMULA)


class LearnedModel(Classifier, TakesFormula):
    """It is a regression unless it has `classes`."""

    reads: ClassVar[tuple[str, ...]] = ("digest", "classes")
    behind_digest = ("arrays",)
    since: ClassVar[Mapping[str, float]] = {"classes": OPTIONAL}
    measures: ClassVar[str] = ""  # the fields that its summary shows
    takes_gaps: ClassVar[bool] = False  # in its predictors

    @classmethod
    def prediction(cls, fields: Collection[str]) -> Prediction:
        return Prediction.LABEL if "classes" in fields else Prediction.NUMBER

    @property
    def is_fitted(self) -> bool:
        return self.stored.has("arrays") or self.stored.has("digest")

    @cached_property
    def contents(self) -> Contents:
        return Contents(self.stored)

    @cached_property
    def terms(self) -> FormulaTerms | None:
        """They come from the BLOB. The field `formula` is only for people."""
        return FormulaTerms.load(self.contents)

    @property
    def term_names(self) -> list[str]:
        return self.contents.names if self.terms is None else self.terms.names

    def of_raw_rows(self, given: list[Column], of_predictors: Callable[[list[Column]], Scorer]) -> Scorer:
        return of_predictors(given) if self.terms is None else self.terms.scorer(given, of_predictors)

    @cached_property
    def output(self) -> Output:
        output = Output(self.contents.word("output", list(Output)))
        if output in (Output.NUMBER, Output.LOG_NUMBER):
            if self.stored.has("classes"):
                raise self.stored.wrong("classes", "absent from a regression")
            return output
        classes = len(self.stored.labels("classes"))
        if classes < 2 or (output == Output.LOG_ODDS and classes > 2):
            raise self.stored.wrong("classes", "those that the model was fitted to")
        return output

    @property
    def score_count(self) -> int:
        return len(self.stored.labels("classes")) if self.output in (Output.CHANCES, Output.LOG_CHANCES) else 1

    def raw_scorer(self, given: list[Column]) -> Scorer:
        """It gives `score_count` scores, which mean what `output` says."""
        raise NotImplementedError

    def class_scores(self, given: list[Column]) -> Scorer:
        if self.output in (Output.NUMBER, Output.LOG_NUMBER):
            raise WrongCall(
                f"the {self.name} model is no classifier, but must be one. It is one if y is BOOLEAN or text, so fit "
                "it on y::VARCHAR. For a regression, use predict."
            )
        raw = self.of_raw_rows(given, self.raw_scorer)
        if self.output == Output.LOG_ODDS:
            return log_chances_from(raw)
        return logs_of(raw) if self.output == Output.CHANCES else raw

    def scorer(self, given: list[Column]) -> Scorer | None:
        if self.output in (Output.NUMBER, Output.LOG_NUMBER):
            raw = self.of_raw_rows(given, self.raw_scorer)
            return mean_from(raw, Link.LOG if self.output == Output.LOG_NUMBER else Link.IDENTITY)
        return super().scorer(given)

    @property
    def class_names(self) -> list[str]:
        is_classifier = self.output not in (Output.NUMBER, Output.LOG_NUMBER)
        labels = self.stored.labels("classes").to_pylist() if is_classifier else []
        return [str(label).lower() if isinstance(label, bool) else str(label) for label in labels]

    def describe(self) -> Description:
        classes = self.class_names
        notes = [f"Classes: {listed(classes)}"] if classes else []
        importance = self.importance() if isinstance(self, WeighsTerms) and self.contents.has("importance") else {}
        table: dict[str, Any] = {}
        if total := sum(importance.values()):
            names = sorted(importance, key=lambda name: -importance[name])[:_MOST_SHOWN]
            table = {"predictor": names, "importance": np.round([importance[name] / total for name in names], 4)}
        else:
            notes.append(f"Predictors: {listed(self.term_names)}")
        measures = {name: self.stored.figure(name) for name in self.measures.split()}
        return Description(f"{self.title} {'classifier' if classes else 'regression'}", table, measures, notes)


class ExplainedModel(LearnedModel, Explains, WeighsTerms):
    def raw_contributions(self, given: list[Column]) -> Scorer:
        """For each raw score, the base and then what each predictor adds."""
        raise NotImplementedError

    def contributions(self, given: list[Column]) -> Scorer:
        parts = self.of_raw_rows(given, self.raw_contributions)
        if self.terms is not None:
            parts = self.terms.contributions(parts)
        return parts.with_notes(self.term_names)

    @property
    def explained_classes(self) -> list[Any]:
        return list(map(plain, self.stored.labels("classes"))) if self.stored.has("classes") else []

    def importance(self) -> dict[str, float]:
        if not self.contents.has("importance"):
            raise WrongCall("model was imported without the rows that would weigh its predictors. Use contributions.")
        weights = self.contents.array("importance", len(self.contents.predictors), domain=NOT_NEGATIVE)
        if self.terms is not None:
            weights = np.bincount(self.terms.term_of_predictor, weights, len(self.term_names))
        return dict(zip(self.term_names, weights.tolist(), strict=True))
