"""The co-moments of a frame's terms, from a state that is kept for each combination of levels that occurs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from duckstat.declare import (
    MOST_TERMS,
    UNLIMITED,
    Accumulator,
    Cells,
    Column,
    CoMoments,
    Frame,
    Given,
    LabelLimit,
    LevelLimit,
    PerLabel,
    Predictor,
    Products,
    Source,
    frames_of,
)

TermState = Products | Cells[Products]


def term_products(
    predictors: list[Column], *outcomes: Source, weight: Source | None = None, by: Sequence[Source] = ()
) -> tuple[Accumulator, ...]:
    """The accumulators of a `TermState`. With `by`, its cells are also split by those labels, which come first."""
    labels = [column for column in predictors if column.is_label]
    products = CoMoments(Given([column for column in predictors if not column.is_label]), *outcomes, weight=weight)
    if not labels and not by:
        return (products,)
    limits = [LabelLimit(source, MOST_TERMS) for source in by]
    limits += [LevelLimit(Given([column]), MOST_TERMS) for column in labels]
    return *limits, PerLabel(*by, Given(labels), keep=products, most=UNLIMITED)


@dataclass(frozen=True)
class FramedProducts:
    """Some groups that share a frame. The columns of their products are its terms, and then the outcomes."""

    groups: slice
    frame: Frame
    products: Products

    def __len__(self) -> int:
        return len(self.products.n)


def _pool(cells: Products, frame: Frame, levels: np.ndarray) -> Products:
    terms, outcomes = len(frame.terms), cells.origin.shape[1] - len(frame.numeric_terms)
    columns = np.array([*frame.numeric_terms, *range(terms, terms + outcomes)], np.int64)
    return cells.pooled(np.zeros(len(levels), np.int64), 1, terms + outcomes, columns, frame.term_of_level[levels])


def framed_products(state: TermState, predictors: list[Column], intercept: bool = True) -> Iterator[FramedProducts]:
    """With only numbers, all groups come at once. With levels, each group has a frame of its own."""
    if isinstance(state, Products):
        frame = Frame([Predictor(column.name) for column in predictors], intercept)
        yield FramedProducts(slice(0, len(state.n)), frame, state)
        return
    cells = state.where(state.states.n > 0)
    frames = frames_of(predictors, cells.factors, cells.slices(), intercept)
    for group, (rows, (frame, levels)) in enumerate(zip(cells.slices(), frames, strict=True)):
        yield FramedProducts(slice(group, group + 1), frame, _pool(cells.states[rows], frame, levels))
