"""Linear discriminant analysis

A classifier of up to 1,000 classes, from each class's co-moments, so memory does not grow with rows. With one class,
only `classes`, `priors` and `n` are filled.
"""

import numpy as np

from duckstat.declare import LABEL, Blocks, Cells, Column, Fields, Products, Struct, aggregate, lists_of
from duckstat.declare.matching import covariance_of
from duckstat.functions.models.classes import (
    CLASSES,
    MATRIX,
    ClassCells,
    class_products,
    classifiers,
    describe_classes,
    stored_priors,
)
from duckstat.modelling import PREDICTORS, Description, Frame, Gives, Scorer, Stored, Terms, linear_scorer
from duckstat.modelling.frame import FOR_PREDICT, NO_TERM, VERSION
from duckstat.modelling.kinds import model_kind
from duckstat.numerics.least_squares import without_outcome
from duckstat.numerics.matrices import inverse_root
from duckstat.numerics.sweep import is_nearly_collinear


def _means_and_scatter(group: ClassCells, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean of each term, and the sums of products of the deviations from those means.

    Each row of `basis` is a combination of the numeric predictors, which takes the place of one.
    """
    cells = group.cells
    classes = group.classes
    frame = group.frame
    means = np.zeros((len(classes.n), len(frame.terms)))
    scatter = np.zeros((len(frame.terms),) * 2)
    if frame.level_ranges:
        deviations = (cells.origin - classes.origin[group.cell_class]) + (cells.rest - classes.rest[group.cell_class])
        products, _, _ = frame.matrix(basis @ deviations.T, group.cell_levels).centred_products(cells.n, cells.n)
        counts = np.zeros_like(means)
        has_term = frame.term_of_level != NO_TERM
        counts[:, frame.term_of_level[has_term]] = group.level_counts()[:, has_term]
        means = counts / classes.n[:, None]
        scatter = products[1:, 1:] - means.T @ counts
    root = classes.pooled_scatter_root() @ basis.T
    means[:, frame.numeric_terms] = classes.mean @ basis.T
    scatter[np.ix_(frame.numeric_terms, frame.numeric_terms)] = root.T @ root
    return means, (scatter + scatter.T) / 2


def _keeping_perfect_predictors(within: np.ndarray, between: np.ndarray) -> np.ndarray:
    """Scoring ignores a direction without variance. One in which the classes differ is given a trace of it."""
    whiten = inverse_root(within + between, drop_singular=True)
    whiten_within = inverse_root(within, drop_singular=True)
    if whiten is None:
        return within
    perfect = len(whiten) - (0 if whiten_within is None else len(whiten_within))
    if perfect <= 0:
        return within
    directions = (within + between) @ whiten.T @ np.linalg.eigh(whiten @ within @ whiten.T)[1][:, :perfect]
    return within + 1e-8 * directions @ directions.T


def _means_and_covariance(group: ClassCells, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means, scatter = _means_and_scatter(group, basis)
    deviations = means - means[0]
    deviations -= group.priors @ deviations
    between = deviations.T * group.priors @ deviations
    return means, _keeping_perfect_predictors(scatter / group.classes.n.sum(), between)


def _whitening(group: ClassCells) -> np.ndarray | None:
    """The field `whitening`, if numbers are so nearly collinear that a covariance in doubles would lose one."""
    total = group.classes.pooled(np.zeros(len(group.priors), np.int64), 1)
    rounding = np.broadcast_to(group.frame.rounding, len(group.frame.terms))[group.frame.numeric_terms]
    basis = without_outcome(total, rounding).inverse_root[0, 1:, 1:]
    if not is_nearly_collinear(basis, np.diagonal(total.scatter[0])).any():
        return None
    _, covariance = _means_and_covariance(group, basis)
    if (whiten := inverse_root(covariance, drop_singular=True)) is None:
        return None
    whiten[:, group.frame.numeric_terms] = whiten[:, group.frame.numeric_terms] @ basis
    return np.pad(whiten, [(0, len(covariance) - len(whiten)), (0, 0)])


def _fit(group: ClassCells) -> Fields:
    means, covariance = _means_and_covariance(group, np.eye(len(group.frame.numeric_terms)))
    fields = {"means": lists_of(means[None]), "covariance": lists_of(covariance[None])}
    if (whitening := _whitening(group)) is not None:
        fields["whitening"] = lists_of(whitening[None])
    return fields


@aggregate(
    LABEL, PREDICTORS,
    state=class_products,
    returns=Struct(CLASSES, Struct(covariance=MATRIX), "n", FOR_PREDICT, VERSION, whitening=MATRIX),
    counts_missing=True,
)  # fmt: skip
def lda(state: list[Cells[Products]], predictors: Terms) -> Blocks:
    """Linear discriminant analysis. The classes share one covariance matrix, which divides by n as scikit-learn's does.

    A predictor that differs between classes but not within them is given a variance of 1e-8 of its total, so that it
    decides the class. If numbers are nearly collinear, `whitening` is a matrix W for which W'W inverts the covariance.

    Example:
        SELECT lda(kind, struct_pack(kg)) FROM (VALUES ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21)) t(kind, kg)
    """
    return classifiers("lda", state, predictors, _fit)


_SCORED_FROM = ("priors", "means", "covariance", "whitening")


def _describe(model: Stored) -> Description:
    return describe_classes(model, "Linear discriminant analysis", lambda frame: frame.terms)


@model_kind(lda, Gives.CLASS, recognised_by="classes", also_reads=_SCORED_FROM, describe=_describe)
def _load(model: Stored, given: list[Column]) -> Scorer | None:
    if not model.has("means") and not model.has("covariance"):
        return None
    frame = Frame.load(model)
    priors = stored_priors(model)
    means = model.matrix("means", len(priors), len(frame.terms))
    covariance = covariance_of(model, len(frame.terms))
    if covariance is None or (whiten := inverse_root(covariance, drop_singular=True)) is None:
        return None
    if model.has("whitening"):
        whiten = model.matrix("whitening", len(frame.terms), len(frame.terms))
    center = priors @ means / priors.sum()
    whitened = (means - center) @ whiten.T
    return linear_scorer(frame, given, whitened @ whiten, np.log(priors) - np.sum(whitened**2, axis=1) / 2, center)
