"""Classifiers

Models of up to 1,000 classes, from each class's co-moments, so memory does not grow with rows. With one
class, only `classes`, `priors` and `n` are filled.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duckstat.declare import (
    DOUBLE,
    FOR_PREDICT,
    LABEL,
    NOT_NEGATIVE,
    PREDICTORS,
    VERSION,
    Accumulator,
    Blocks,
    Cells,
    Column,
    Constant,
    Factor,
    List,
    Lists,
    Struct,
    Terms,
    aggregate,
    lists_of,
    pool,
    term_products,
)
from duckstat.numerics.inference import Fields
from duckstat.numerics.matrices import inverse_root
from duckstat.numerics.products import Products
from duckstat.numerics.term_matrix import TermMatrix

MATRIX = List(List(DOUBLE))
CLASSES = Struct(classes=List(LABEL), priors=List(DOUBLE), means=MATRIX)
SMOOTHING = Constant(
    "var_smoothing",
    1e-9,
    domain=NOT_NEGATIVE,
    doc="This share of the largest predictor's variance is added to every variance.",
)


def _state(predictors: list[Column]) -> tuple[Accumulator, ...]:
    return term_products(predictors, by=[LABEL])


@dataclass(frozen=True)
class _Group:
    """One group's cells. A cell is the rows that share their class and all their levels."""

    cells: Products  # of the numeric predictors
    cell_class: np.ndarray
    classes: Products  # the cells of each class together
    text: list[Factor]
    terms: Terms
    hot: np.ndarray  # as from `Terms.of`

    def counts(self, factor: Factor) -> np.ndarray:
        """The rows of each class at each level."""
        levels, level = np.unique(factor.codes, return_inverse=True)
        counts = np.zeros((len(self.classes.n), len(levels)))
        np.add.at(counts, (self.cell_class, level), self.cells.n)
        return counts


def _models(kind: str, cells: Cells[Products], predictors: list[Column], fit: Callable[[_Group], Fields]) -> Blocks:
    numbers_only = Terms.of([column for column in predictors if not column.is_label], [])[0]

    def model(rows: slice) -> Fields:
        label, *text = (factor[rows] for factor in cells.factors)
        (terms, hot), (codes, cell_class) = Terms.of(predictors, text), np.unique(label.codes, return_inverse=True)
        classes = pool(cells.states[rows], numbers_only, np.empty(0), cell_class, len(codes))
        fields = terms.stored(kind, 1) | {
            "classes": Lists(np.array([len(codes)]), label.with_codes(codes).labels),
            "priors": lists_of(classes.n[None] / classes.n.sum()),
            "n": classes.n.sum(),
        }
        if len(codes) > 1 and np.isfinite(classes.scatter).all():
            fields |= fit(_Group(cells.states[rows], cell_class, classes, text, terms, hot))
        return fields

    return Blocks([(1, model(rows)) for rows in cells.slices()])


def _matrices(*matrices: np.ndarray) -> Lists:
    """Each matrix as a list of its rows, even if they are empty."""
    lengths = np.array([len(row) for matrix in matrices for row in matrix], int)
    rows = Lists(lengths, np.concatenate([[], *map(np.ravel, matrices)]), valid=np.ones(len(lengths), bool))
    return Lists(np.array([len(matrix) for matrix in matrices], int), rows)


@aggregate(
    LABEL, PREDICTORS, SMOOTHING,
    state=_state,
    returns=Struct(CLASSES, Struct(variances=MATRIX), "n", FOR_PREDICT, VERSION, level_chances=List(MATRIX)),
)  # fmt: skip
def naive_bayes(cells: Cells[Products], predictors: list[Column], var_smoothing: float) -> Blocks:
    """Naive Bayes: within a class, each number is normal, and each text predictor has a chance for each level.

    `means` and `variances` have a row for each class and an item for each number. `level_chances` has such a matrix
    for each text predictor, from its counts plus one.

    The variances' smoothing is scikit-learn's. It swamps a predictor whose spread is under about 1/10,000 of
    another's, so scale such predictors first, or set it to 0.

    Example:
        SELECT naive_bayes(kind, struct_pack(kg))
        FROM (VALUES ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21)) t(kind, kg)
    """

    def fit(group: _Group) -> Fields:
        classes, priors = group.classes, group.classes.n / group.classes.n.sum()
        variances = np.diagonal(classes.covariance(ddof=0), axis1=1, axis2=2)
        overall = priors @ (variances + (classes.mean - priors @ classes.mean) ** 2)
        counts = [group.counts(factor) + 1 for factor in group.text]
        chances = [each / each.sum(axis=1, keepdims=True) for each in counts]
        return {
            "means": _matrices(classes.mean),
            "variances": _matrices(variances + var_smoothing * (overall.max(initial=0) or 1)),
            "level_chances": Lists(np.array([len(chances)]), _matrices(*chances), valid=np.array([True])),
        }

    return _models("naive_bayes", cells, predictors, fit)


def _means_and_scatter(group: _Group) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean of each term, and the sums of products of the deviations from those means."""
    cells, classes, terms = group.cells, group.classes, group.terms
    means, scatter = np.zeros((len(classes.n), len(terms.names))), np.zeros((len(terms.names),) * 2)
    if group.text:
        deviations = (cells.origin - classes.origin[group.cell_class]) + (cells.rest - classes.rest[group.cell_class])
        x = TermMatrix.of(len(terms.names), terms.numeric, deviations.T, group.hot)
        counts = np.zeros_like(means)
        for factor, (start, skipped) in zip(group.text, terms.dummies, strict=True):
            of_levels = group.counts(factor)[:, skipped:]
            counts[:, start : start + of_levels.shape[1]] = of_levels
        means = counts / classes.n[:, None]
        scatter = x.centred_products(cells.n, cells.n)[0][1:, 1:] - means.T @ counts
    means[:, terms.numeric] = classes.mean
    scatter[np.ix_(terms.numeric, terms.numeric)] = classes.scatter.sum(axis=0)
    return means, (scatter + scatter.T) / 2


def _keeping_perfect_predictors(within: np.ndarray, between: np.ndarray) -> np.ndarray:
    """Scoring ignores a direction without variance. One in which the classes differ is given a trace of it."""
    whiten, whiten_within = inverse_root(within + between, drop_singular=True), inverse_root(within, drop_singular=True)
    if whiten is None:
        return within
    perfect = len(whiten) - (0 if whiten_within is None else len(whiten_within))
    if perfect <= 0:
        return within
    directions = (within + between) @ whiten.T @ np.linalg.eigh(whiten @ within @ whiten.T)[1][:, :perfect]
    return within + 1e-8 * directions @ directions.T


@aggregate(
    LABEL, PREDICTORS, state=_state, returns=Struct(CLASSES, Struct(covariance=MATRIX), "n", FOR_PREDICT, VERSION)
)
def lda(cells: Cells[Products], predictors: list[Column]) -> Blocks:
    """Linear discriminant analysis. The classes share one covariance matrix, which divides by n as scikit-learn's does.

    A predictor that differs between classes but not within them is given a variance of 1e-8 of its total, so that it
    decides the class.

    Example:
        SELECT lda(kind, struct_pack(kg)) FROM (VALUES ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21)) t(kind, kg)
    """

    def fit(group: _Group) -> Fields:
        (means, scatter), n = _means_and_scatter(group), group.classes.n
        deviations = means - means[0]
        deviations -= n @ deviations / n.sum()
        covariance = _keeping_perfect_predictors(scatter / n.sum(), deviations.T * (n / n.sum()) @ deviations)
        return {"means": lists_of(means[None]), "covariance": lists_of(covariance[None])}

    return _models("lda", cells, predictors, fit)
