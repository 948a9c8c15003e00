"""The model frame: how predictors become terms. Fitting builds it from the rows, and scoring from the stored model.

A number is one term. A predictor with levels has a term for each but the first, which is the reference. The levels of
all predictors are numbered together, in order.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from duckstat.accumulators.factor import Factor
from duckstat.accumulators.samples import Samples
from duckstat.declare.lookups import last_not_above
from duckstat.declare.matching import columns_named, level_codes
from duckstat.declare.models.numbers_as_text import refuse_numbers_as_text
from duckstat.declare.shapes import List, Struct, Table
from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import INTEGER, VARCHAR, Id
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.calls.results import Lists
from duckstat.engine.fits.scorers import Batch, Indexes, Vector, column_of
from duckstat.engine.fits.stored import Stored
from duckstat.engine.memory.budgets import reserve
from duckstat.numerics.inference import Fields
from duckstat.numerics.term_matrix import TermMatrix
from duckstat.runtime.jit import inlined
from duckstat.runtime.threads import interruptible

MOST_TERMS = 1000
FORMAT_VERSION = 2  # of stored models. Those of version 1 have no field for it.
FOR_PREDICT = Struct(kind=VARCHAR, predictors=Table(name=VARCHAR, levels=List(VARCHAR)))
VERSION = Struct(version=INTEGER)
NO_TERM = -1  # of a reference level


@dataclass(frozen=True)
class Predictor:
    name: str
    levels: list[str] | None = None  # None for a number


class Inputs(NamedTuple):
    """Where a scorer finds a frame's predictors. Read them with `numbers_of` and `levels_of`."""

    number_columns: Indexes
    label_columns: Indexes
    starts: Indexes  # where each label column's levels start in the next two, and the last one's end
    codes: Vector  # by which the labels arrive, sorted for each column
    levels: Indexes  # the number of each code's level


@inlined
def numbers_of(inputs: Inputs, batch: Batch, index: int) -> np.ndarray:
    """The values of a numeric predictor, counting only those."""
    return column_of(batch, inputs.number_columns[index])


@inlined
def levels_of(inputs: Inputs, batch: Batch, index: int) -> np.ndarray:
    """Each row's level of a predictor with levels, counting only those. A missing or unseen one is -1."""
    start, stop = inputs.starts[index], inputs.starts[index + 1]
    labels, codes, found = (
        column_of(batch, inputs.label_columns[index]),
        inputs.codes[start:stop],
        np.empty(batch.size, np.int64),
    )
    for row in range(batch.size):
        place = last_not_above(codes, labels[row])
        found[row] = inputs.levels[start + place] if codes[place] == labels[row] else -1
    return found


def _codes_in(column: Column, levels: list[str]) -> np.ndarray:
    if not column.is_label and set(levels) <= {"false", "true"}:  # a BOOLEAN arrives as a number
        return np.array([level == "true" for level in levels], float)
    if not column.is_label and column.type.id != Id.SQLNULL:
        raise WrongCall(f"{column.name} is {column.type}, but was fitted as text. Cast it.")
    return level_codes(column, pa.array(levels, pa.large_string()))


class Frame:
    def __init__(self, predictors: list[Predictor], intercept: bool = True, reservation: object = None) -> None:
        """Without an intercept, the first predictor with levels has a term for each, as in R."""
        self.predictors, self.intercept, self._reservation = predictors, intercept, reservation
        self.terms: list[str] = []
        self.numeric_terms: list[int] = []  # the term of each numeric predictor
        self.level_ranges: list[slice] = []  # the numbers of the levels of each other predictor
        term_of_level: list[int] = []
        for predictor in predictors:
            if predictor.levels is None:
                self.numeric_terms.append(len(self.terms))
                self.terms.append(predictor.name)
                continue
            has_reference = intercept or len(self.level_ranges) > 0
            self.level_ranges.append(slice(len(term_of_level), len(term_of_level) + len(predictor.levels)))
            for place, level in enumerate(predictor.levels):
                if place == 0 and has_reference:
                    term_of_level.append(NO_TERM)
                else:
                    term_of_level.append(len(self.terms))
                    self.terms.append(f"{predictor.name}={level}")
        self.term_of_level = np.array(term_of_level, np.int64)

    @classmethod
    def of_numbers(cls, names: Iterable[str]) -> Self:
        return cls([Predictor(name) for name in names])

    @classmethod
    def load(cls, model: Stored, intercept: bool = True) -> Self:
        predictors = []
        for name, stored in zip(model.columns("predictors").names("name"), model.rows("predictors"), strict=True):
            if stored.has("levels"):
                stored.labels("levels")  # raises if there are none, or one is repeated
                predictors.append(Predictor(name, stored.texts("levels")))
            else:
                predictors.append(Predictor(name))
        return cls(predictors, intercept)

    def stored(self, kind: str, groups: int = 1) -> Fields:
        """The fields that models of any kind have, for so many models with this frame."""
        rows = [{"name": each.name, "levels": each.levels} for each in self.predictors]
        predictors = Lists(np.full(groups, len(rows)), rows * groups, reservation=self._reservation)
        return {"kind": kind, "predictors": predictors, "version": FORMAT_VERSION}

    def matrix(self, numbers: np.ndarray, levels: np.ndarray) -> TermMatrix:
        """The terms of some rows, from a row for each numeric predictor and their levels as `frames_of` gives them."""
        return TermMatrix.of(len(self.terms), self.numeric_terms, numbers, self.term_of_level[levels])

    def inputs(self, given: list[Column]) -> Inputs:
        """Match the predictors with the columns that a call was given."""
        number_columns, label_columns, starts = [], [], [0]
        codes: list[float] = []
        levels: list[int] = []
        columns = columns_named([each.name for each in self.predictors], given)
        for predictor, column in zip(self.predictors, columns, strict=True):
            if predictor.levels is None:
                if column.is_label:
                    raise WrongCall(f"{column.name} is {column.type}, but was fitted as a number. Cast it.")
                number_columns.append(column.index)
            else:
                own_codes = _codes_in(column, predictor.levels)
                order = np.argsort(own_codes)
                codes.extend(own_codes[order])
                levels.extend(starts[-1] + order)
                label_columns.append(column.index)
                starts.append(len(levels))
        return Inputs(*map(np.array, (number_columns, label_columns, starts, codes, levels)))


def _frame_of(columns: list[Column], factors: list[Factor], rows: Any, intercept: bool) -> tuple[Frame, np.ndarray]:
    distinct = [np.unique(factor.codes[rows], return_inverse=True) for factor in factors]
    texts = [arrays.take(factor.levels, codes) for factor, (codes, _) in zip(factors, distinct, strict=True)]
    reservation = reserve(sum(2 * text.nbytes + 200 * len(text) for text in texts))  # for Python's copies of them
    levels = {}
    for factor, text in zip(factors, texts, strict=True):
        levels[factor.name] = text.cast(pa.large_string()).to_pylist()
        refuse_numbers_as_text(factor.name, factor.type, levels[factor.name])
    frame = Frame([Predictor(column.name, levels.get(column.name)) for column in columns], intercept, reservation)
    if len(frame.terms) > MOST_TERMS:
        raise WrongCall(
            f"the predictors make {len(frame.terms):,} terms, but the limit is {MOST_TERMS:,}. "
            "Leave out an id, merge rare levels, and cast numbers that were read as text with TRY_CAST."
        )
    numbered = [own.start + places for own, (_, places) in zip(frame.level_ranges, distinct, strict=True)]
    return frame, np.array(numbered, np.int64).T


def frames_of(
    columns: list[Column], factors: Sequence[Factor], groups: Iterable[Any], intercept: bool = True
) -> Iterator[tuple[Frame, np.ndarray]]:
    """For each group, given as the rows of the factors that it has: its frame, and each row's level of each factor."""
    in_order = [factor.baseline_first() for factor in factors]
    for rows in groups:
        yield _frame_of(columns, in_order, rows, intercept)


@dataclass(frozen=True)
class FramedRows:
    """One group's kept rows."""

    frame: Frame
    x: TermMatrix
    others: np.ndarray  # a row for each column that follows the predictors, such as the outcome


def framed_rows(
    samples: Samples, predictors: list[Column], intercept: bool = True, is_used: np.ndarray | None = None
) -> Iterator[FramedRows]:
    """Of each group in `Values(predictors, ...)`."""
    factors = [samples.factor(index) for index, column in enumerate(predictors) if column.is_label]
    numeric = [index for index, column in enumerate(predictors) if not column.is_label]
    groups: list[Any] = list(samples.slices())
    if is_used is not None:
        groups = [rows.start + np.flatnonzero(is_used[rows]) for rows in groups]
    for rows, (frame, levels) in interruptible(
        zip(groups, frames_of(predictors, factors, groups, intercept), strict=True)
    ):
        data = samples.data[:, rows]
        numbers = data[numeric] if factors else data[: len(predictors)]  # without a copy where it can
        yield FramedRows(frame, frame.matrix(numbers, levels), data[len(predictors) :])
