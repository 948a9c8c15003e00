"""What the classifiers share: each class's co-moments, and the fields that describe the classes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    DOUBLE,
    LABEL,
    UNLIMITED,
    Accumulator,
    Blocks,
    Cells,
    CoMoments,
    Fields,
    Given,
    LabelLimit,
    List,
    Lists,
    PerLabel,
    Products,
    Struct,
    lists_of,
    spell,
)
from duckstat.functions.models.term_products import level_limits
from duckstat.modelling import Description, Frame, Stored, Terms
from duckstat.modelling.formula import MOST_TERMS
from duckstat.modelling.framing import frame_of

MATRIX = List(List(DOUBLE))
CLASSES = Struct(classes=List(LABEL), priors=List(DOUBLE), means=MATRIX)


def class_products(predictors: Terms) -> list[Accumulator]:
    cells = PerLabel(LABEL, Given(predictors.labels), keep=CoMoments(Given(predictors.values)), most=UNLIMITED)
    return [LabelLimit(LABEL, MOST_TERMS), *level_limits(predictors), cells]


@dataclass(frozen=True)
class ClassCells:
    """One group's cells. A cell is the rows that share their class and all their levels."""

    frame: Frame
    cells: Products  # of the numeric predictors
    cell_class: np.ndarray
    cell_levels: list[np.ndarray]  # of each factor
    classes: Products  # the cells of each class together

    @property
    def priors(self) -> np.ndarray:
        return self.classes.n / self.classes.n.sum()

    def level_counts(self) -> np.ndarray:
        """The rows of each class at each of the frame's levels."""
        counts = np.zeros((len(self.classes.n), len(self.frame.term_of_level)))
        for own, levels in zip(self.frame.level_ranges, self.cell_levels, strict=True):
            np.add.at(counts, (self.cell_class, own.start + levels), self.cells.n)
        return counts


def classifiers(
    kind: str, state: list[Cells[Products]], predictors: Terms, fit: Callable[[ClassCells], Fields]
) -> Blocks:
    """`fit` gives the kind's own fields. It is not asked if there is one class, or a number is infinite."""
    [cells] = state
    label = cells.factor
    factors = [factor.baseline_first() for factor in cells.factors[1:]]

    def model(rows: slice) -> Fields:
        frame, numberings = frame_of(predictors, [factor[rows] for factor in factors])
        levels = [numbering(factor.codes[rows]) for numbering, factor in zip(numberings, factors, strict=True)]
        codes, cell_class = np.unique(label.codes[rows], return_inverse=True)
        own_cells = cells.states[rows]
        classes = own_cells.pooled(cell_class, len(codes))
        group = ClassCells(frame, own_cells, cell_class, levels, classes)
        fields = frame.stored(kind) | {
            "classes": Lists(np.array([len(codes)]), label.with_codes(codes).labels),
            "priors": lists_of(group.priors[None]),
            "n": classes.n.sum(),
        }
        if len(codes) > 1 and np.isfinite(classes.scatter).all():
            fields |= fit(group)
        return fields

    return Blocks([(1, model(rows)) for rows in cells.slices()])


def stored_priors(model: Stored) -> np.ndarray:
    return model.vector("priors", len(model.labels("classes")), ABOVE_ZERO)


def describe_classes(model: Stored, title: str, names: Callable[[Frame], list[str]]) -> Description:
    """Each class's share, and its mean of the terms that `names` gives."""
    if not model.has("means"):
        return Description(
            title, notes=["Nothing could be estimated. There is one class or none, or a value is infinite."]
        )
    classes = model.labels("classes")
    terms = names(Frame.load(model))
    rows = np.column_stack([stored_priors(model), model.matrix("means", len(classes), len(terms))])
    columns = {f"class {spell(label)}": row for label, row in zip(classes, rows, strict=True)}
    return Description(title, {"": ["share", *(f"mean of {term}" for term in terms)], **columns})
