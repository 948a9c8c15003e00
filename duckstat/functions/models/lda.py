"""Linear discriminant analysis

A classifier of up to 1,000 classes, from each class's co-moments, so memory does not grow with rows. With one class,
only `classes`, `priors` and `n` are filled.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from duckstat.declare import LABEL, Cells, Column, Fields, Products, Struct, interruptible, lists_of
from duckstat.declare.matching import covariance_of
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
    OPTIONAL,
    PREDICTORS,
    VERSION,
    CannotFit,
    Scorer,
    Terms,
    linear_scorer,
    model,
    notes_where,
)
from duckstat.modelling.frame import FOR_PREDICT
from duckstat.modelling.predictors import NAMED_FORMULA, require_terms
from duckstat.numerics.least_squares import without_outcome
from duckstat.numerics.matrices import diagonals, inverse_root
from duckstat.numerics.products import Placing
from duckstat.numerics.sweep import NEARLY_COLLINEAR, exact_roots, is_nearly_collinear, sweep

_NOTHING_VARIES = "No predictor varies."


class _AboutClasses(NamedTuple):
    """A class's origin is its mean of each plain term, and 0 for a term that depends on levels."""

    origins: np.ndarray
    offsets: np.ndarray  # of each class's mean from there
    sums: np.ndarray  # each group's products of the terms less their class's origin, in double-double precision


def _about_classes(batch: ClassCells) -> _AboutClasses:
    coding = batch.frames.coding
    plain = len(coding.numeric_terms)
    class_origins = batch.classes.mean
    class_origins[:, plain:] = 0
    cells = batch.table.cells.about(class_origins[batch.owners])
    shared = batch.table.placing_of_shared(coding.numeric_terms)
    slots = batch.table.placing_of_slots(coding, coding.layout.level_slots)
    placing = Placing(np.append(shared.sources, slots.sources), np.hstack([shared.places, slots.places]))
    sums = np.zeros((len(batch.places), coding.size + 1, coding.size + 1, 2))
    cells.add_blocks_to(sums, batch.table.groups.owners, placing, placing)

    totals = np.zeros((len(class_origins), coding.size + 2))  # the last column takes what goes to no term
    np.add.at(totals, (batch.owners[:, None], placing.places), cells.sums[:, 0, placing.sources, 0])
    origins = np.zeros((len(class_origins), coding.size))
    origins[:, coding.numeric_terms] = class_origins[:, :plain]
    offsets = totals[:, 1:-1] / totals[:, :1]
    return _AboutClasses(batch.by_group(origins), batch.by_group(offsets), sums[:, 1:, 1:])


def _within_and_between(
    priors: np.ndarray, origins: np.ndarray, offsets: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The covariances within the classes and between them. `squares` are the mean products about the origins."""
    within = squares - offsets.mT * priors[..., None, :] @ offsets
    deviations = (origins - origins[..., :1, :]) + offsets
    deviations -= priors[..., None, :] @ deviations
    return (within + within.mT) / 2, deviations.mT * priors[..., None, :] @ deviations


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


def _covariances(batch: ClassCells, about: _AboutClasses) -> np.ndarray:
    squares = about.sums[..., 0] / batch.sizes.sum(axis=1)[:, None, None]
    within, between = _within_and_between(batch.priors, about.origins, about.offsets, squares)
    variances = diagonals(within) + diagonals(between)
    is_clear, _ = sweep(within.copy(), NEARLY_COLLINEAR * variances)
    for group in interruptible(np.flatnonzero((~is_clear & (variances > 0)).any(axis=1))):
        within[group] = _keeping_perfect_predictors(within[group], between[group])
    return within


def _whitenings(batch: ClassCells, about: _AboutClasses) -> np.ndarray:
    """The field `whitening` where numbers are so nearly collinear that a covariance in doubles would lose one."""
    coding = batch.frames.coding
    numeric = coding.numeric_terms
    whitenings = np.full((len(batch.places), coding.size, coding.size), np.nan)
    total = batch.table.cells.pooled(batch.table.groups.owners, len(batch.places))
    total = Products(total.origin[:, : len(numeric)], total.sums[:, : len(numeric) + 1, : len(numeric) + 1])
    rounding = np.broadcast_to(coding.rounding, coding.size)[numeric]
    bases = without_outcome(total, rounding).inverse_root[:, 1:, 1:]
    for group in interruptible(np.flatnonzero(is_nearly_collinear(bases, diagonals(total.scatter)).any(axis=1))):
        basis = np.eye(coding.size)  # each row is a combination of the terms, which takes the place of one
        basis[np.ix_(numeric, numeric)] = bases[group]
        root = exact_roots(about.sums[group][None])[0] @ basis.T
        squares = root.T @ root / batch.sizes[group].sum()
        origins = (about.origins[group] - about.origins[group, 0]) @ basis.T
        covariances = _within_and_between(batch.priors[group], origins, about.offsets[group] @ basis.T, squares)
        if (whiten := inverse_root(_keeping_perfect_predictors(*covariances), drop_singular=True)) is not None:
            whitenings[group] = np.pad(whiten @ basis, [(0, coding.size - len(whiten)), (0, 0)])
    return whitenings


def _fit(batch: ClassCells) -> Fields:
    if not batch.frames.coding.size:
        raise CannotFit(_NOTHING_VARIES)
    about = _about_classes(batch)
    covariances = _covariances(batch, about)
    return {
        "means": matrices(about.origins + about.offsets),
        "covariance": matrices(covariances),
        "whitening": lists_of(_whitenings(batch, about)),
        "note": notes_where((~covariances.any(axis=(1, 2)), _NOTHING_VARIES)),
    }


class Lda(ClassMeans):
    title = "Linear discriminant analysis"
    reads = (*ClassMeans.reads, "covariance", "whitening")
    since: ClassVar = {**ClassMeans.since, "whitening": OPTIONAL}

    @property
    def is_fitted(self) -> bool:
        return self.stored.has("means") or self.stored.has("covariance")

    def class_scores(self, given: list[Column]) -> Scorer | None:
        size = self.frame.size
        priors = self.priors
        means = self.means
        covariance = covariance_of(self.stored, size)
        if covariance is None or (whiten := inverse_root(covariance, drop_singular=True)) is None:
            return None
        if self.stored.has("whitening"):
            whiten = self.stored.matrix("whitening", size, size)
        center = priors @ means / priors.sum()
        whitened = (means - center) @ whiten.T
        constants = np.log(priors) - np.sum(whitened**2, axis=1) / 2
        return linear_scorer(self.frame, given, whitened @ whiten, constants, center)


@model(
    LABEL, PREDICTORS, NAMED_FORMULA, NAMED_WEIGHT, MISSING,
    kind=Lda,
    state=class_state,
    returns=Struct(
        CLASSES, Struct(covariance=MATRIX), "n", FOR_PREDICT, VERSION, "n_missing", Struct(whitening=MATRIX), FRAME
    ),
    check=require_terms,
)  # fmt: skip
def lda(state: list[Cells[Products]], n: np.ndarray | None, predictors: Terms) -> Fields:
    """Linear discriminant analysis. The classes share one covariance matrix, which divides by n as scikit-learn's does.

    A predictor that differs between classes but not within them is given a variance of 1e-8 of its total, so that it
    decides the class. If numbers are nearly collinear, `whitening` is a matrix W for which W'W inverts the covariance.

    Example:
        SELECT lda(kind, struct_pack(kg)) FROM (VALUES ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21)) t(kind, kg)
    """
    return classifiers(state, n, predictors, _fit)
