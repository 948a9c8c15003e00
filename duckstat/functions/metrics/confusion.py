"""Counts of actual against predicted labels, which may come in different types."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare import VARCHAR, Cells, Column, Factor, WrongCall, spell
from duckstat.declare.extending import Id, SqlType, arrays


def class_type(actual: list[Column], predicted: list[Column]) -> SqlType:
    """The type in which the two columns' labels are compared and reported."""
    a = actual[0].type
    b = predicted[0].type
    if a == b or b.id == Id.SQLNULL or (a.is_number and b.is_number and a.id != Id.SQLNULL):
        return a
    if a.id == Id.SQLNULL:
        return b
    if a.is_text and b.is_text:
        return VARCHAR
    raise WrongCall(
        f"predicted is {b}, but must be comparable with actual, which is {a}. Give each class the same value in both, "
        "as with predicted = 'yes'."
    )


def _as_classes(factor: Factor, type: SqlType) -> pa.Array:
    levels = factor.levels
    if pa.types.is_floating(levels.type) or pa.types.is_decimal(levels.type):
        for level in levels.to_pylist():
            if float(level) % 1 > 0:
                raise WrongCall(
                    f"{factor.name} is {spell(level)}, but must be a class label. Compare a score with a threshold, "
                    "as in score >= 0.5, or cast labels that are fractions to VARCHAR."
                )
    if levels.type == type.arrow:
        return levels
    try:
        if not (pa.types.is_boolean(levels.type) or type.id == Id.BOOLEAN):
            return levels.cast(pa.decimal128(38, 0) if type.is_number else type.arrow).cast(type.arrow)
        if (numbers := levels.cast(pa.float64())).cast(type.arrow).cast(pa.float64()) == numbers:
            return numbers.cast(type.arrow)
    except pa.ArrowException:
        pass
    raise WrongCall(f"{factor.name} has the labels {factor.spelled()}, which must all fit the type of actual, {type}.")


@dataclass(frozen=True)
class Confusion:
    """`pairs` has a cell for each pair of labels that occurs; `classes` one for each label on either side."""

    pairs: Cells[np.ndarray]
    classes: Cells[None]
    hits: np.ndarray  # these three have an item for each class
    actual: np.ndarray
    predicted: np.ndarray

    @property
    def total(self) -> np.ndarray:
        return self.classes.sums(self.actual)


def confusion(cells: Cells[np.ndarray], actual: list[Column], predicted: list[Column]) -> Confusion:
    type = class_type(actual, predicted)
    cells = cells.where(cells.states > 0)
    sides = [_as_classes(factor, type) for factor in cells.factors]
    levels = pc.unique(pa.concat_arrays(sides))
    levels = arrays.take(levels, arrays.sort_order(type, levels))
    truth, guess = (
        Factor(factor.name, arrays.numbers(pc.index_in(side, levels))[factor.codes], levels, type)
        for side, factor in zip(sides, cells.factors, strict=True)
    )
    width = max(len(levels), 1)
    counts = cells.states
    keys, which = np.unique([cells.group * width + truth.codes, cells.group * width + guess.codes], return_inverse=True)
    of_truth, of_guess = which.reshape(2, -1)
    return Confusion(
        Cells(cells.sizes, [truth, guess], counts),
        Cells(np.bincount(keys // width, minlength=len(cells.sizes)), [truth.with_codes(keys % width)], None),
        np.bincount(of_truth, np.where(of_truth == of_guess, counts, 0), len(keys)),
        np.bincount(of_truth, counts, len(keys)),
        np.bincount(of_guess, counts, len(keys)),
    )
