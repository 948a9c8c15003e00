"""Stored models that keep their arrays in a BLOB, and how `predict` and its kin read them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from duckstat.declare import BLOB, NOT_NEGATIVE, VARCHAR, Column, Fields, List, Struct
from duckstat.modelling import Description, Gives, Scorer, Stored
from duckstat.modelling.contents import Contents, Predictor, packed
from duckstat.modelling.description import listed, notes_of, without_estimates
from duckstat.modelling.frame import FORMAT_VERSION, VERSION
from duckstat.modelling.kinds import model_kind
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

    def stored(self, predictors: list[Predictor]) -> Fields:
        return packed(self.predictors or predictors, {"output": self.output, **self.parts}) | self.fields


Load = Callable[[Contents, int, list[Column]], Scorer]  # with how many raw scores it must give


@dataclass(frozen=True)
class Form:
    """How the models of several kinds are scored."""

    score: Load
    explain: Load | None = None
    takes_gaps: bool = False


def model_shape(label: Any, own_fields: Struct) -> Struct:
    """`label` is the type of a classifier's classes, or None."""
    classes = Struct() if label is None else Struct(classes=List(label))
    last = Struct(note=VARCHAR, digest=VARCHAR, arrays=List(BLOB))
    return Struct(Struct(kind=VARCHAR), VERSION, "n n_missing", classes, own_fields, last)


def identity_of(kind: str) -> Fields:
    return {"kind": kind, "version": FORMAT_VERSION}


def _is_fitted(model: Stored) -> bool:
    return model.has("arrays") or model.has("digest")


def _output_and_width(model: Stored, contents: Contents) -> tuple[Output, int]:
    output = Output(contents.word("output", list(Output)))
    if output in (Output.NUMBER, Output.LOG_NUMBER):
        if model.has("classes"):
            raise model.wrong("classes", "absent from a regression")
        return output, 1
    classes = len(model.labels("classes"))
    if classes < 2 or (output == Output.LOG_ODDS and classes > 2):
        raise model.wrong("classes", "those that the model was fitted to")
    return output, 1 if output == Output.LOG_ODDS else classes


def _scorer(form: Form, model: Stored, given: list[Column]) -> Scorer:
    contents = Contents(model)
    output, width = _output_and_width(model, contents)
    raw = form.score(contents, width, given)
    match output:
        case Output.LOG_NUMBER:
            return mean_from(raw, Link.LOG)
        case Output.LOG_ODDS:
            return log_chances_from(raw)
        case Output.CHANCES:
            return logs_of(raw)
    return raw


def _importance(contents: Contents) -> dict[str, float] | None:
    if not contents.has("importance"):
        return None
    weights = contents.array("importance", len(contents.predictors), domain=NOT_NEGATIVE)
    return dict(zip(contents.names, weights.tolist(), strict=True))


def class_names(model: Stored) -> list[str]:
    labels = model.labels("classes").to_pylist() if model.has("classes") else []
    return [str(label).lower() if isinstance(label, bool) else str(label) for label in labels]


Details = Callable[[Contents, list[str]], list[str]]  # lines for the end of a summary, given the classes


def _description(model: Stored, title: str, measures: Sequence[str], details: Details | None) -> Description:
    if not _is_fitted(model):
        return without_estimates(title, model)
    notes = notes_of(model)
    contents = Contents(model)
    classes = class_names(model)
    _output_and_width(model, contents)
    importance = _importance(contents)
    table = {}
    if importance and (total := sum(importance.values())):
        names = sorted(importance, key=lambda name: -importance[name])[:_MOST_SHOWN]
        table = {"predictor": names, "importance": np.round([importance[name] / total for name in names], 4).tolist()}
    else:
        notes.insert(0, f"Predictors: {listed(contents.names)}")
    return Description(
        f"{title} {'classifier' if classes else 'regression'}",
        table,
        {name: model.figure(name) for name in measures},
        [f"Classes: {listed(classes)}", *notes] if classes else notes,
        details(contents, classes) if details else [],
    )


def learned_kind(
    kind: str, title: str, form: Form, measures: Sequence[str] = (), details: Details | None = None
) -> None:
    """Register a kind. `measures` names the fields that its summary shows."""

    def explain(model: Stored, given: list[Column]) -> Scorer | None:
        if not _is_fitted(model) or form.explain is None:
            return None
        contents = Contents(model)
        return form.explain(contents, _output_and_width(model, contents)[1], given).with_notes(contents.names)

    @model_kind(
        kind,
        Gives.NUMBER_OR_CLASS,
        recognised_by="digest",
        also_reads=("arrays", "classes"),
        describe=lambda model: _description(model, title, measures, details),
        explain=explain if form.explain else None,
        importance=lambda model: _importance(Contents(model)) if _is_fitted(model) else {},
    )
    def load(model: Stored, given: list[Column]) -> Scorer | None:
        return _scorer(form, model, given) if _is_fitted(model) else None
