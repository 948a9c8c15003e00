"""Naive Bayes

A classifier of up to 1,000 classes, from each class's co-moments, so memory does not grow with rows. With one class,
only `classes`, `priors` and `n` are filled.
"""

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    LABEL,
    NOT_NEGATIVE,
    Blocks,
    Cells,
    Column,
    Constant,
    Fields,
    List,
    Lists,
    Products,
    Struct,
    aggregate,
)
from duckstat.functions.models.classes import (
    CLASSES,
    MATRIX,
    ClassCells,
    class_products,
    classifiers,
    describe_classes,
    stored_priors,
)
from duckstat.modelling import PREDICTORS, Description, Frame, Gives, Scorer, Stored, Terms, additive_scorer
from duckstat.modelling.frame import FOR_PREDICT, NO_TERM, VERSION
from duckstat.modelling.kinds import model_kind

FEATURES = PREDICTORS.but(labels="text and BOOLEAN", doc="A STRUCT of columns. Text, ENUM and BOOLEAN have levels.")
SMOOTHING = Constant(
    "var_smoothing",
    1e-9,
    domain=NOT_NEGATIVE,
    doc="This share of the largest predictor's variance is added to every variance.",
)


def _matrices(*matrices: np.ndarray) -> Lists:
    """Each matrix as a list of its rows, even if they are empty."""
    lengths = np.array([len(row) for matrix in matrices for row in matrix], int)
    rows = Lists(lengths, np.concatenate([[], *map(np.ravel, matrices)]), valid=np.ones(len(lengths), bool))
    return Lists(np.array([len(matrix) for matrix in matrices], int), rows)


@aggregate(
    LABEL, FEATURES, SMOOTHING,
    state=class_products,
    returns=Struct(CLASSES, Struct(variances=MATRIX), "n", FOR_PREDICT, VERSION, level_chances=List(MATRIX)),
    counts_missing=True,
)  # fmt: skip
def naive_bayes(state: list[Cells[Products]], predictors: Terms, var_smoothing: float) -> Blocks:
    """Naive Bayes: within a class, each number is normal, and each other predictor has a chance for each level.

    `means` and `variances` have a row for each class and an item for each number. `level_chances` has such a matrix
    for each other predictor, from its counts plus one.

    The variances' smoothing is scikit-learn's. It swamps a predictor whose spread is under about 1/10,000 of
    another's, so scale such predictors first, or set it to 0.

    Example:
        SELECT naive_bayes(kind, struct_pack(kg))
        FROM (VALUES ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21)) t(kind, kg)
    """

    def fit(group: ClassCells) -> Fields:
        means = group.classes.mean
        priors = group.priors
        variances = np.diagonal(group.classes.covariance(ddof=0), axis1=1, axis2=2)
        overall = priors @ (variances + (means - priors @ means) ** 2)
        counts = group.level_counts() + 1
        chances = [counts[:, own] / counts[:, own].sum(axis=1, keepdims=True) for own in group.frame.level_ranges]
        return {
            "means": _matrices(means),
            "variances": _matrices(variances + var_smoothing * (overall.max(initial=0) or 1)),
            "level_chances": Lists(np.array([len(chances)]), _matrices(*chances), valid=np.array([True])),
        }

    return classifiers("naive_bayes", state, predictors, fit)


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


def _describe(model: Stored) -> Description:
    def names(frame: Frame) -> list[str]:
        return [frame.terms[term] for term in frame.numeric_terms] if model.has("level_chances") else frame.terms

    return describe_classes(model, "Naive Bayes classifier", names)


@model_kind(
    naive_bayes,
    Gives.CLASS,
    recognised_by="classes",
    also_reads=("priors", "means", "variances", "level_chances"),
    describe=_describe,
)
def _load(model: Stored, given: list[Column]) -> Scorer | None:
    if not model.has("means") and not model.has("variances"):
        return None
    frame = Frame.load(model)
    priors = stored_priors(model)
    counts_levels = model.has("level_chances")
    width = len(frame.numeric_terms) if counts_levels else len(frame.terms)
    means = model.matrix("means", len(priors), width)
    variances = model.matrix("variances", len(priors), width, NOT_NEGATIVE)
    if not variances.all():
        return None
    constants = np.log(priors) - np.log(variances).sum(axis=1) / 2
    weights = -0.5 / variances
    if counts_levels:
        effects = _log_chances(model, frame, len(priors))
    else:
        effects = _effects_of_normal_dummies(frame, means, weights)
        means = means[:, frame.numeric_terms]
        weights = weights[:, frame.numeric_terms]
    return additive_scorer(
        frame.inputs(given), weights, constants=constants, centers=means, is_squared=True, effects=effects
    )
