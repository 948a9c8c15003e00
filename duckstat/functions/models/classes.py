"""What `lda` and `naive_bayes` share: each class's co-moments, and the fields that describe the classes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    DOUBLE,
    LABEL,
    UNLIMITED,
    Cells,
    Column,
    Fields,
    Given,
    LabelLimit,
    List,
    Lists,
    PerLabel,
    Products,
    Struct,
    interruptible,
    labels_at,
    spell,
)
from duckstat.declare.vocabulary import NAMED_WEIGHT
from duckstat.modelling import OPTIONAL, CannotFit, Classifier, Description, Frame, Terms, each_batch
from duckstat.modelling.formula import MOST_TERMS
from duckstat.modelling.frame_batches import FrameBatch, frame_batches, group_levels
from duckstat.modelling.kept_rows import NO_ROWS, NOT_FINITE
from duckstat.modelling.protocols import TakesFormula
from duckstat.modelling.term_products import LevelTable, level_limits, rows_with_weight, with_level_values
from duckstat.numerics.segments import Segments

MATRIX = List(List(DOUBLE))
CLASSES = Struct(classes=List(LABEL), priors=List(DOUBLE), means=MATRIX)


def class_state(predictors: Terms, weight: list[Column]) -> tuple[Any, ...]:
    numbers = with_level_values(predictors, weight=NAMED_WEIGHT)
    cells = PerLabel(LABEL, Given(predictors.labels), keep=numbers, most=UNLIMITED)
    limits = [LabelLimit(LABEL, MOST_TERMS), *level_limits(predictors)]
    row_count = rows_with_weight(NAMED_WEIGHT, weight) if weight else None
    return [*limits, cells], row_count


@dataclass(frozen=True)
class ClassCells:
    """Of some groups that have equally many classes. A cell is the rows that share their class and all their levels."""

    frames: FrameBatch
    table: LevelTable
    cell_class: np.ndarray
    class_codes: np.ndarray  # a row for each group

    def __getitem__(self, groups: np.ndarray) -> Self:
        _, cells = self.table.groups.take(groups)
        return type(self)(self.frames[groups], self.table[groups], self.cell_class[cells], self.class_codes[groups])

    @property
    def places(self) -> np.ndarray:
        return self.frames.places

    @property
    def class_count(self) -> int:
        return self.class_codes.shape[1]

    @cached_property
    def owners(self) -> np.ndarray:
        """Each cell's place among the classes of all groups."""
        return self.table.groups.owners * self.class_count + self.cell_class

    @cached_property
    def classes(self) -> Products:
        """The cells of each class together, for one group after another."""
        return self.table.cells.pooled(self.owners, self.class_codes.size)

    def by_group(self, of_classes: np.ndarray) -> np.ndarray:
        """With the first axis split into groups and their classes."""
        return of_classes.reshape(*self.class_codes.shape, *of_classes.shape[1:])

    @property
    def sizes(self) -> np.ndarray:
        return self.by_group(self.classes.n)

    @property
    def priors(self) -> np.ndarray:
        return self.sizes / self.sizes.sum(axis=1, keepdims=True)

    @property
    def is_finite(self) -> np.ndarray:
        return np.isfinite(self.by_group(self.classes.scatter)).all(axis=(1, 2, 3))


def matrices(stack: np.ndarray) -> Lists:
    """Each matrix as a list of its rows, even if they are empty."""
    count, rows, width = stack.shape
    return Lists(np.full(count, rows), Lists(np.full(count * rows, width), stack.ravel(), np.ones(count * rows, bool)))


def _batches(cells: Cells[Products], predictors: Terms) -> Iterator[ClassCells]:
    """Groups with values that are not finite come apart from the others."""
    groups = Segments(cells.sizes)
    levels = group_levels(predictors, [factor.baseline_first() for factor in cells.factors[1:]], groups)
    table = LevelTable(groups, {number: each.level_of_row for number, each in enumerate(levels)}, cells.states)
    is_new_class = groups.run_starts(cells.factor.codes)  # a group's cells are in the order of their classes
    class_lists = groups.where(is_new_class)
    cell_class = np.cumsum(is_new_class) - 1 - class_lists.starts[groups.owners]
    codes = cells.factor.codes[is_new_class]
    for frames in frame_batches(predictors, levels, len(groups)):
        for count in interruptible(np.unique(class_lists.sizes[frames.places])):
            own = frames[class_lists.sizes[frames.places] == count]
            class_codes = codes[class_lists.starts[own.places, None] + np.arange(count)]
            batch = ClassCells(own, table[own.places], cell_class[groups.take(own.places)[1]], class_codes)
            if (is_finite := batch.is_finite).all() or not is_finite.any():
                yield batch
            else:
                yield from (batch[is_finite], batch[~is_finite])


def classifiers(
    state: list[Cells[Products]], n: np.ndarray | None, predictors: Terms, fit: Callable[[ClassCells], Fields]
) -> Fields:
    """`fit` gives the kind's own fields. `n` counts each group's rows, if they have weights."""
    [cells] = state
    cells = cells.where(cells.states.n > 0)

    def about(batch: ClassCells) -> Fields:
        counts = np.full(len(batch.places), batch.class_count)
        classes = Lists(counts, labels_at(cells.factor.levels, batch.class_codes.ravel()))
        return batch.frames.stored() | {"classes": classes, "priors": Lists(counts, batch.priors.ravel())}

    def checked_fit(batch: ClassCells) -> Fields:
        if batch.class_count < 2:
            raise CannotFit("label has only one class." if batch.class_count else NO_ROWS)
        if not batch.is_finite.all():
            raise CannotFit(NOT_FINITE)
        return fit(batch)

    return each_batch(checked_fit, list(_batches(cells, predictors)), about=about) | ({} if n is None else {"n": n})


class ClassMeans(Classifier, TakesFormula):
    """A classifier that has the fields `CLASSES` and `FRAME`."""

    reads: ClassVar[tuple[str, ...]] = ("predictors", "formula", "dates", "classes", "priors", "means")
    since: ClassVar[Mapping[str, float]] = {"formula": OPTIONAL, "dates": OPTIONAL}

    @cached_property
    def frame(self) -> Frame:
        return Frame.load(self.stored)

    @property
    def priors(self) -> np.ndarray:
        return self.stored.vector("priors", len(self.stored.labels("classes")), ABOVE_ZERO)

    @property
    def names_of_means(self) -> list[str]:
        return self.frame.terms

    @property
    def means(self) -> np.ndarray:
        return self.stored.matrix("means", len(self.priors), len(self.names_of_means))

    def describe(self) -> Description:
        rows = np.column_stack([self.priors, self.means])
        columns = {f"class {spell(label)}": row for label, row in zip(self.stored.labels("classes"), rows, strict=True)}
        return Description(self.title, {"": ["share", *(f"mean of {term}" for term in self.names_of_means)], **columns})
