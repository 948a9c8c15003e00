"""From predictors to the terms of a model: a term for each number, and one for each level of text but the first."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from duckstat.accumulators.base import Accumulator, Given, Part, Source
from duckstat.accumulators.cells import Cells
from duckstat.accumulators.comoments import CoMoments
from duckstat.accumulators.factor import Factor
from duckstat.accumulators.per_label import UNLIMITED, LabelLimit, PerLabel
from duckstat.accumulators.samples import Samples
from duckstat.declare.shapes import List, Struct, Table
from duckstat.engine.api import arrays
from duckstat.engine.api.native import Address
from duckstat.engine.api.sqltypes import INTEGER, VARCHAR, Id
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.engine.calls.results import Lists
from duckstat.engine.memory.budgets import reserve
from duckstat.numerics.inference import Fields
from duckstat.numerics.products import Products
from duckstat.numerics.term_matrix import TermMatrix

MOST_TERMS = 1000
STORED_PREDICTORS = Table(name=VARCHAR, levels=List(VARCHAR))  # `levels` is NULL for a number
FOR_PREDICT = Struct(kind=VARCHAR, predictors=STORED_PREDICTORS)
FORMAT_VERSION = 2  # of stored models. Those of version 1 have no field for it.
VERSION = Struct(version=INTEGER)

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_MISSING_MARKS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-", "--", "."}


def _refuse_numbers_with_marks(factor: Factor, levels: list[str]) -> None:
    """A reader takes a column of numbers for text once it meets `NA`. Each number would then get a term of its own."""
    marks = [level for level in levels if level.strip().lower() in _MISSING_MARKS]
    others = [level.strip().lower() for level in levels if level not in marks]
    if factor.type.id == Id.VARCHAR and marks and len(others) > 2 and all(map(_NUMBER.fullmatch, others)):
        name = factor.name
        raise WrongCall(
            f"{name} is text, but holds only numbers and {spell(marks[0])}. If they are measurements, pass "
            f"{name} := TRY_CAST({name} AS DOUBLE), or read the file with nullstr = {spell(marks[0])}. "
            f"If they are labels, say so with {name} := '#' || {name}."
        )


class _LevelLimit(LabelLimit):
    """The limit on a text predictor's levels, which numbers that were read as text soon pass."""

    def past_limit(self, part: Part, state: Address) -> WrongCall:
        factor = self.cells(part, np.array([state])).factor
        try:
            _refuse_numbers_with_marks(factor, factor.levels.to_pylist())
        except WrongCall as refusal:
            return refusal
        return WrongCall(
            f"{super().past_limit(part, state)} If it is numbers read as text, use TRY_CAST(... AS DOUBLE)."
        )


@dataclass(frozen=True)
class Terms:
    """The terms of one group. They are in the order of the predictors."""

    predictors: list[str]
    levels: list[list[str] | None]
    intercept: bool = True  # without one, the first text predictor has a term for every level, as in R
    reservation: object = None  # counts Python's copies of the levels against the memory limit

    @classmethod
    def of(cls, predictors: list[Column], factors: Sequence[Factor], intercept: bool = True) -> tuple[Self, np.ndarray]:
        """Also gives, for each item of the factors, the dummy term that is 1 for each factor, or -1."""
        distinct = [np.unique(factor.codes, return_inverse=True) for factor in factors]
        texts = [arrays.take(factor.levels, codes) for factor, (codes, _) in zip(factors, distinct, strict=True)]
        reservation = reserve(sum(2 * text.nbytes + 200 * len(text) for text in texts))  # the levels and terms' names
        levels = {factor.name: text.to_pylist() for factor, text in zip(factors, texts, strict=True)}
        for factor in factors:
            _refuse_numbers_with_marks(factor, levels[factor.name])
        names = [each.name for each in predictors]
        terms = cls(names, [levels.get(name) for name in names], intercept, reservation)
        if len(terms.names) > MOST_TERMS:
            raise WrongCall(
                f"the predictors make {len(terms.names):,} terms, but the limit is {MOST_TERMS:,}. "
                "Leave out an id, merge rare levels, and cast numbers that were read as text with TRY_CAST."
            )
        hot = [
            np.where(level >= skipped, start + level - skipped, -1)
            for (start, skipped), (_, level) in zip(terms.dummies, distinct, strict=True)
        ]
        return terms, np.transpose(hot).astype(np.int64)

    @cached_property
    def _layout(self) -> tuple[list[str], list[int], list[tuple[int, int]]]:
        names: list[str] = []
        numeric: list[int] = []
        dummies: list[tuple[int, int]] = []
        for name, levels in zip(self.predictors, self.levels, strict=True):
            if levels is None:
                numeric.append(len(names))
                names.append(name)
            else:
                skipped = int(self.intercept or bool(dummies))
                dummies.append((len(names), skipped))
                names += [f"{name}={level}" for level in levels[skipped:]]
        return names, numeric, dummies

    @property
    def names(self) -> list[str]:
        return self._layout[0]

    @property
    def numeric(self) -> list[int]:
        """The term of each numeric predictor."""
        return self._layout[1]

    @property
    def dummies(self) -> list[tuple[int, int]]:
        """For each text predictor, its first term, and how many of its first levels have none."""
        return self._layout[2]

    def stored(self, kind: str, groups: int) -> Fields:
        """The fields that so many models of any kind have."""
        rows = [{"name": name, "levels": levels} for name, levels in zip(self.predictors, self.levels, strict=True)]
        predictors = Lists(np.full(groups, len(rows)), rows * groups, reservation=self.reservation)
        return {"kind": kind, "predictors": predictors, "version": FORMAT_VERSION}


def term_products(
    predictors: list[Column], *outcomes: Source, weight: Source | None = None, by: Sequence[Source] = ()
) -> tuple[Accumulator, ...]:
    """The state from which `blocks_of` makes the co-moments of the terms. It is kept for each cell of text levels."""
    text = [column for column in predictors if column.is_label]
    products = CoMoments(Given([column for column in predictors if not column.is_label]), *outcomes, weight=weight)
    if not text and not by:
        return (products,)
    limits = [LabelLimit(source, MOST_TERMS) for source in by]
    limits += [_LevelLimit(Given([column]), MOST_TERMS) for column in text]
    return *limits, PerLabel(*by, Given(text), keep=products, most=UNLIMITED)


def pool(cells: Products, terms: Terms, hot: np.ndarray, group: np.ndarray, groups: int) -> Products:
    """Cells added up into groups, whose columns are the terms and then the outcomes."""
    numeric, width = terms.numeric, len(terms.names)
    outcomes = cells.origin.shape[1] - len(numeric)
    columns = np.r_[numeric, width + np.arange(outcomes)].astype(np.int64)
    return cells.pooled(
        group, groups, width + outcomes, columns, hot if hot.size else np.empty((len(group), 0), np.int64)
    )


def blocks_of(
    state: Products | Cells[Products], predictors: list[Column], intercept: bool = True
) -> Iterator[tuple[slice, Terms, Products]]:
    """Runs of groups that share their terms. With text predictors, each group is a run of its own."""
    if isinstance(state, Products):
        yield slice(0, len(state.n)), Terms.of(predictors, [], intercept)[0], state
        return
    cells = state.where(state.states.n > 0)
    for group, rows in enumerate(cells.slices()):
        terms, hot = Terms.of(predictors, [factor[rows] for factor in cells.factors], intercept)
        yield (
            slice(group, group + 1),
            terms,
            pool(cells.states[rows], terms, hot, np.zeros(rows.stop - rows.start, int), 1),
        )


def term_matrices(
    samples: Samples, predictors: list[Column], intercept: bool = True, kept: np.ndarray | None = None
) -> Iterator[tuple[Terms, TermMatrix, np.ndarray]]:
    """For each group of kept rows that start with the predictors: its terms, their values, and the other columns."""
    factors = [samples.factor(index) for index, column in enumerate(predictors) if column.is_label]
    numeric = [index for index, column in enumerate(predictors) if not column.is_label]
    for span in samples.slices():
        rows = span if kept is None else span.start + np.flatnonzero(kept[span])
        data = samples.data[:, rows]
        terms, hot = Terms.of(predictors, [factor[rows] for factor in factors], intercept)
        numbers = data[numeric] if factors else data[: len(predictors)]
        yield terms, TermMatrix.of(len(terms.names), terms.numeric, numbers, hot), data[len(predictors) :]
