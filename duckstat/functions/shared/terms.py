"""From predictors to the terms of a model: a term for each number, and one for each level of text but the first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from duckstat.accumulators import Accumulator, Cells, CoMoments, Factor, PerLabel, Products, Samples
from duckstat.accumulators.base import Given, Source
from duckstat.accumulators.per_label import UNLIMITED, LabelLimit
from duckstat.engine.columns import Column
from duckstat.engine.messages import WrongCall
from duckstat.engine.results import Lists
from duckstat.engine.sqltypes import VARCHAR
from duckstat.functions.shared.results import List, Table

MOST_TERMS = 1000
STORED_PREDICTORS = Table(name=VARCHAR, levels=List(VARCHAR))  # `levels` is NULL for a number


@dataclass(frozen=True)
class Terms:
    """The terms of one group. They are in the order of the predictors."""

    predictors: list[str]
    levels: list[list[str] | None]
    intercept: bool = True  # without one, the first text predictor has a term for every level, as in R

    @classmethod
    def of(cls, predictors: list[Column], factors: Sequence[Factor], intercept: bool = True) -> tuple[Self, np.ndarray]:
        """Also gives, for each item of the factors, the dummy term that is 1 for each factor, or -1."""
        distinct = [np.unique(factor.codes, return_inverse=True) for factor in factors]
        labels = (f.with_codes(codes).labels.to_pylist() for f, (codes, _) in zip(factors, distinct, strict=True))
        terms = cls(
            [each.name for each in predictors],
            [next(labels) if each.is_label else None for each in predictors],
            intercept,
        )
        if len(terms.names) > MOST_TERMS:
            raise WrongCall(
                f"the predictors make {len(terms.names):,} terms, but the limit is {MOST_TERMS:,}. "
                "Was an id passed as text? Leave it out, or merge rare levels."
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

    def stored(self, groups: int) -> Lists:
        """As the field `predictors` of so many models."""
        rows = [{"name": name, "levels": levels} for name, levels in zip(self.predictors, self.levels, strict=True)]
        return Lists(np.full(groups, len(rows)), rows * groups)


def term_products(
    predictors: list[Column], *outcomes: Source, weight: Source | None = None, by: Sequence[Source] = ()
) -> tuple[Accumulator, ...]:
    """The state from which `blocks_of` makes the co-moments of the terms. It is kept for each cell of text levels."""
    text = [column for column in predictors if column.is_label]
    products = CoMoments(Given([column for column in predictors if not column.is_label]), *outcomes, weight=weight)
    if not text and not by:
        return (products,)
    limits = (LabelLimit(source, MOST_TERMS) for source in (*by, *(Given([column]) for column in text)))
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


def dense_terms(
    samples: Samples, predictors: list[Column], intercept: bool = True, kept: np.ndarray | None = None
) -> Iterator[tuple[Terms, np.ndarray, np.ndarray]]:
    """For each group of kept rows that start with the predictors: its terms, their values, and the other columns."""
    factors = [samples.factor(index) for index, column in enumerate(predictors) if column.is_label]
    numeric = [index for index, column in enumerate(predictors) if not column.is_label]
    for span in samples.slices():
        rows = span if kept is None else span.start + np.flatnonzero(kept[span])
        data = samples.data[:, rows]
        terms, hot = Terms.of(predictors, [factor[rows] for factor in factors], intercept)
        values = data[: len(predictors)]
        if factors:
            values = np.zeros((len(terms.names) + 1, data.shape[1]))
            values[terms.numeric] = data[numeric]
            values[hot.T, np.arange(data.shape[1])] = 1  # -1 lands in a spare last row
            values = values[:-1]
        yield terms, values, data[len(predictors) :]
