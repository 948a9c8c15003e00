"""What the classifiers share: each class's co-moments, and the fields that describe the classes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    DOUBLE,
    LABEL,
    Accumulator,
    Blocks,
    Cells,
    Column,
    Fields,
    Frame,
    List,
    Lists,
    Products,
    Stored,
    Struct,
    frames_of,
    lists_of,
)
from duckstat.functions.models.term_products import term_products

MATRIX = List(List(DOUBLE))
CLASSES = Struct(classes=List(LABEL), priors=List(DOUBLE), means=MATRIX)


def class_products(predictors: list[Column]) -> tuple[Accumulator, ...]:
    return term_products(predictors, by=[LABEL])


@dataclass(frozen=True)
class ClassCells:
    """One group's cells. A cell is the rows that share their class and all their levels."""

    frame: Frame
    cells: Products  # of the numeric predictors
    cell_class: np.ndarray
    cell_levels: np.ndarray  # as from `frames_of`
    classes: Products  # the cells of each class together

    @property
    def priors(self) -> np.ndarray:
        return self.classes.n / self.classes.n.sum()

    def level_counts(self) -> np.ndarray:
        """The rows of each class at each of the frame's levels."""
        counts = np.zeros((len(self.classes.n), len(self.frame.term_of_level)))
        for levels in self.cell_levels.T:
            np.add.at(counts, (self.cell_class, levels), self.cells.n)
        return counts


def classifiers(
    kind: str, cells: Cells[Products], predictors: list[Column], fit: Callable[[ClassCells], Fields]
) -> Blocks:
    """`fit` gives the kind's own fields. It is not asked if there is one class, or a number is infinite."""
    label, *factors = cells.factors
    numbers = np.arange(cells.states.origin.shape[1])

    def model(rows: slice, frame: Frame, levels: np.ndarray) -> Fields:
        codes, cell_class = np.unique(label.codes[rows], return_inverse=True)
        own_cells, no_dummies = cells.states[rows], np.empty((len(cell_class), 0), np.int64)
        classes = own_cells.pooled(cell_class, len(codes), len(numbers), numbers, no_dummies)
        group = ClassCells(frame, own_cells, cell_class, levels, classes)
        fields = frame.stored(kind) | {
            "classes": Lists(np.array([len(codes)]), label.with_codes(codes).labels),
            "priors": lists_of(group.priors[None]),
            "n": classes.n.sum(),
        }
        if len(codes) > 1 and np.isfinite(classes.scatter).all():
            fields |= fit(group)
        return fields

    frames = frames_of(predictors, factors, cells.slices())
    return Blocks([(1, model(rows, *framed)) for rows, framed in zip(cells.slices(), frames, strict=True)])


def stored_priors(model: Stored) -> np.ndarray:
    return model.vector("priors", len(model.labels("classes")), ABOVE_ZERO)
