"""Building a group's frame from the levels that its rows have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckstat.accumulators.factor import Factor
from duckstat.accumulators.samples import Samples
from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import SqlType
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.engine.memory.budgets import reserve
from duckstat.modelling.formula import Variable
from duckstat.modelling.frame import Frame
from duckstat.modelling.numbers_as_text import refuse_numbers_as_text
from duckstat.modelling.predictors import Terms
from duckstat.numerics.term_matrix import TermMatrix


@dataclass(frozen=True)
class Numbering:
    """From the codes of a `Factor` to the places of one group's levels."""

    codes: np.ndarray  # those that the group has, sorted
    places: np.ndarray

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return self.places[np.searchsorted(self.codes, codes)]


def _without_trailing_zeros(number: str) -> str:
    return number.rstrip("0").rstrip(".") if "." in number else number


def _place_of_reference(variable: Variable, type: SqlType, levels: list[str]) -> int:
    wanted = variable.reference
    if wanted is None or not levels:
        return 0
    for place, level in enumerate(levels):
        if level == wanted or (type.is_number and _without_trailing_zeros(level) == _without_trailing_zeros(wanted)):
            return place
    raise WrongCall(
        f"no row has the reference level {spell(wanted)} of {variable.column}, only {spell(levels)}. "
        "With GROUP BY, every group needs it."
    )


def frame_of(terms: Terms, factors: Sequence[Factor], intercept: bool = True) -> tuple[Frame, list[Numbering]]:
    """`factors` has the group's rows of each label column, in the order of `Factor.baseline_first`."""
    distinct = [np.unique(factor.codes) for factor in factors]
    texts = [arrays.take(factor.levels, codes) for factor, codes in zip(factors, distinct, strict=True)]
    reservation = reserve(sum(2 * text.nbytes + 200 * len(text) for text in texts))  # for Python's copies of them
    all_levels = []
    numberings = []
    for place, factor, codes, text in zip(terms.layout.factors, factors, distinct, texts, strict=True):
        variable = terms.formula.variables[place]
        levels = text.cast(pa.large_string()).to_pylist()
        if variable.function != "factor":
            refuse_numbers_as_text(factor.name, factor.type, levels)
        first = _place_of_reference(variable, factor.type, levels)
        order = sorted(range(len(levels)), key=lambda index: index != first)
        all_levels.append([levels[index] for index in order])
        numberings.append(Numbering(codes, np.argsort(order)))
    return Frame(terms.layout, all_levels, intercept, reservation), numberings


@dataclass(frozen=True)
class FramedRows:
    """One group's kept rows."""

    frame: Frame
    x: TermMatrix
    others: np.ndarray  # a row for each column that follows the predictors, such as the outcome


def framed_rows(
    samples: Samples, terms: Terms, intercept: bool = True, is_used: np.ndarray | None = None
) -> Iterator[FramedRows]:
    """Of each group in `Values(predictors, ...)`."""
    value_count = len(terms.values)
    predictor_count = len(terms.values) + len(terms.labels)
    factors = [samples.factor(index).baseline_first() for index in range(value_count, predictor_count)]
    for span in samples.slices():
        rows = span if is_used is None else span.start + np.flatnonzero(is_used[span])
        own_factors = [factor[rows] for factor in factors]
        data = samples.data[:, rows]
        frame, numberings = frame_of(terms, own_factors, intercept)
        levels = [numbering(factor.codes) for numbering, factor in zip(numberings, own_factors, strict=True)]
        yield FramedRows(frame, frame.matrix(data[:value_count], levels), data[predictor_count:])
