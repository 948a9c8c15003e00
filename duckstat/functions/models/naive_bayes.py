"""Naive Bayes

A classifier of up to 1,000 classes, from each class's co-moments, so memory does not grow with rows. With one class,
only `classes`, `priors` and `n` are filled.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    LABEL,
    NOT_NEGATIVE,
    Cells,
    Column,
    Constant,
    Fields,
    List,
    Lists,
    Products,
    Struct,
    WrongCall,
)
from duckstat.declare.extending import Call
from duckstat.declare.vocabulary import NAMED_WEIGHT
from duckstat.functions.models.classes import (
    CLASSES,
    MATRIX,
    ClassCells,
    ClassMeans,
    class_state,
    classifiers,
    matrices,
)
from duckstat.modelling import (
    FRAME,
    MISSING,
    VERSION,
    Frame,
    Scorer,
    Stored,
    Terms,
    additive_scorer,
    model,
    notes_where,
)
from duckstat.modelling.coding import NO_TERM
from duckstat.modelling.frame import FOR_PREDICT
from duckstat.modelling.inputs import inputs_of
from duckstat.modelling.layout import Layout
from duckstat.modelling.predictors import NAMED_FORMULA, Predictors, require_terms
from duckstat.modelling.term_columns import with_term_columns
from duckstat.numerics.matrices import diagonals


@dataclass(frozen=True, kw_only=True)
class _Features(Predictors):
    def boolean_needs_levels(self, call: Call, layout: Layout, place: int) -> bool:
        return True


FEATURES = _Features(
    "predictors",
    labels="text and BOOLEAN",
    sample_formula="{a} + factor({label}) + {b}",
    doc="A STRUCT of columns. Text, ENUM and BOOLEAN have levels.",
)
_NO_VARIANCE = "A number never varies within some class, so no row can be scored. Raise var_smoothing above 0."
SMOOTHING = Constant(
    "var_smoothing",
    1e-9,
    domain=NOT_NEGATIVE,
    doc="This share of the largest predictor's variance is added to every variance.",
)


def _log_chances(model: Stored, frame: Frame, classes: int) -> np.ndarray:
    """Of each level in each class."""
    stored = model.items("level_chances", len(frame.level_ranges))
    chances = np.empty((classes, len(frame.term_of_level)))
    for place, own in enumerate(frame.level_ranges, 1):
        chances[:, own] = stored.matrix(str(place), classes, own.stop - own.start, ABOVE_ZERO)
    return np.log(chances)


def _effects_of_normal_dummies(frame: Frame, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Version 1 took each dummy for a normal number. At a level, its own dummy is 1 and the others are 0."""
    has_term = frame.term_of_level != NO_TERM
    shape = (len(means), len(frame.term_of_level))
    terms = frame.term_of_level[has_term]
    at_0, at_1 = np.zeros((2, *shape))
    at_0[:, has_term] = weights[:, terms] * means[:, terms] ** 2
    at_1[:, has_term] = weights[:, terms] * (1 - means[:, terms]) ** 2
    for own in frame.level_ranges:
        others = 1 - np.eye(own.stop - own.start)  # a total less the level's own would lose digits
        at_1[:, own] += at_0[:, own] @ others
    return at_1


def _has_crossed_levels(layout: Layout) -> bool:
    return any(len(layout.formula.terms[slot.term]) > 1 for slot in layout.level_slots)


class NaiveBayes(ClassMeans):
    title = "Naive Bayes classifier"
    reads = (*ClassMeans.reads, "variances", "level_chances")
    since: ClassVar = {**ClassMeans.since, "level_chances": 2}

    @property
    def is_fitted(self) -> bool:
        return self.stored.has("means") or self.stored.has("variances")

    @property
    def names_of_means(self) -> list[str]:
        if not self.stored.has("level_chances"):
            return self.frame.terms
        return [self.frame.terms[term] for term in self.frame.numeric_terms]

    def class_scores(self, given: list[Column]) -> Scorer | None:
        frame = self.frame
        if _has_crossed_levels(frame.layout):
            raise self.stored.wrong("formula", "one in which no level interacts")
        means = self.means
        variances = self.stored.matrix("variances", len(means), means.shape[1], NOT_NEGATIVE)
        if not variances.all():
            return None
        constants = np.log(self.priors) - np.log(variances).sum(axis=1) / 2
        weights = -0.5 / variances
        if self.stored.has("level_chances"):
            effects = _log_chances(self.stored, frame, len(means))
        else:
            effects = _effects_of_normal_dummies(frame, means, weights)
            means = means[:, frame.numeric_terms]
            weights = weights[:, frame.numeric_terms]

        def of_columns(numbers: list[Column], labels: list[Column]) -> Scorer:
            inputs = inputs_of(numbers, labels, frame.levels)
            return additive_scorer(
                inputs, weights, constants=constants, centers=means, is_squared=True, effects=effects
            )

        numbers, labels = frame.columns(given)
        if frame.layout.formula.text is None:
            return of_columns(numbers, labels)
        return with_term_columns(frame, given, frame.numeric_terms, labels, of_columns)


def _level_chances(batch: ClassCells) -> Lists:
    """For each group and factor, a row for each class."""
    count = len(batch.places)
    widths = np.array(batch.frames.coding.level_counts, np.int64)
    chances = [np.empty((count, 0))]
    for factor, width in enumerate(widths):
        cells = batch.owners * width + batch.table.levels[factor]
        counts = 1 + np.bincount(cells, batch.table.cells.n, batch.class_codes.size * width).reshape(-1, width)
        chances.append((counts / counts.sum(axis=1, keepdims=True)).reshape(count, -1))
    rows = Lists(np.tile(np.repeat(widths, batch.class_count), count), np.hstack(chances).ravel())
    of_factors = Lists(np.full(count * len(widths), batch.class_count), rows)
    return Lists(np.full(count, len(widths)), of_factors, np.ones(count, bool))


def _check(predictors: Terms) -> None:
    require_terms(predictors)
    if _has_crossed_levels(predictors.layout):
        raise WrongCall(
            "formula has an interaction with levels, but naive Bayes takes each predictor alone. "
            "Use lda, or join two labels in one column, as with a || '/' || b."
        )


@model(
    LABEL, FEATURES, SMOOTHING, NAMED_FORMULA, NAMED_WEIGHT, MISSING,
    kind=NaiveBayes,
    state=class_state,
    returns=Struct(
        CLASSES, Struct(variances=MATRIX), "n", FOR_PREDICT, VERSION, Struct(level_chances=List(MATRIX)), "n_missing",
        FRAME,
    ),
    check=_check,
)  # fmt: skip
def naive_bayes(state: list[Cells[Products]], n: np.ndarray | None, predictors: Terms, var_smoothing: float) -> Fields:
    """Naive Bayes: within a class, each number is normal, and each other predictor has a chance for each level.

    `means` and `variances` have a row for each class and an item for each number. `level_chances` has such a matrix
    for each other predictor, from its counts plus one.

    The variances' smoothing is scikit-learn's. It swamps a predictor whose spread is under about 1/10,000 of
    another's, so scale such predictors first, or set it to 0.

    Example:
        SELECT naive_bayes(kind, struct_pack(kg))
        FROM (VALUES ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21)) t(kind, kg)
    """

    def fit(batch: ClassCells) -> Fields:
        means = batch.by_group(batch.classes.mean)
        variances = batch.by_group(diagonals(batch.classes.covariance(ddof=0)))
        priors = batch.priors[:, None, :]
        largest = np.max(priors @ (variances + (means - priors @ means) ** 2), axis=2, initial=0, keepdims=True)
        variances = variances + var_smoothing * np.where(largest > 0, largest, 1)
        return {
            "means": matrices(means),
            "variances": matrices(variances),
            "level_chances": _level_chances(batch),
            "note": notes_where((~variances.all(axis=(1, 2)), _NO_VARIANCE)),
        }

    return classifiers(state, n, predictors, fit)
