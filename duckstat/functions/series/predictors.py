"""The predictors of a series, and their coming values, as the terms of a frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.declare import Column, TimeSeries, WrongCall
from duckstat.declare.extending import Argument, Call, SqlType
from duckstat.declare.fields import as_written
from duckstat.modelling import Frame, Terms
from duckstat.modelling.group_terms import GroupTerms, group_terms
from duckstat.modelling.predictors import Predictors, require_terms
from duckstat.modelling.struct_terms import terms_of_structs
from duckstat.numerics.segments import Segments


@dataclass(frozen=True, kw_only=True)
class _Regressors(Predictors):
    """They may be left out, and are then bound as an empty list, like any other parameter of columns."""

    def bind(self, call: Call, argument: Argument) -> Any:
        if self.is_left_out(argument):
            if call.values.get("formula") is not None:
                raise WrongCall(
                    "formula needs the columns that it names. Pass them, or the whole row, as predictors :=."
                )
            return []
        terms = super().bind(call, argument)
        require_terms(terms)
        return terms

    def type_in_signature(self, argument: Argument, value: Terms) -> SqlType:
        return super().type_in_signature(argument, value) if value else argument.type

    def columns(self, call: Call) -> list[Column]:
        return super().columns(call) if call.values[self.name] else []


REGRESSORS = _Regressors(
    "predictors",
    None,
    labels="text",
    doc="A STRUCT of numbers, dates and text to regress on, such as a price. They make terms as in `ols`.",
)


NAMED_REGRESSORS = REGRESSORS.but(
    by_name=True, doc="A STRUCT of numbers and text that move the series, such as a price or a promotion."
)


def terms_of_series(series: TimeSeries, predictors: Terms, needs_y: bool = True) -> list[GroupTerms]:
    """From `Series(VALUE, REGRESSORS, ...)`. A series has the levels of its rows without a gap."""
    rows = series.values.data
    return group_terms(
        predictors, list(rows[1:]), Segments(series.values.n), ~np.isnan(rows if needs_y else rows[1:]).any(axis=0)
    )


def with_terms(y: np.ndarray, terms: GroupTerms) -> np.ndarray:
    """A row with y, and then one for each term."""
    values = np.empty((1 + terms.frame.size, len(y)))
    values[0] = y
    terms.write_columns(list(values[1:]))
    return values


def coming_terms(frame: Frame, future: pa.Scalar, horizon: int) -> np.ndarray:
    """A row for each term, from a list with a STRUCT for each step. A gap or an unseen level makes a step NaN."""
    if not future.is_valid or not pa.types.is_struct(future.values.type) or len(future) < horizon:
        example = f"future := [{{{as_written(frame.layout.formula.variables[0].field)}: ...}}, ...]"
        raise WrongCall(f"the model has predictors, so future must list their next {horizon} values, as in {example}.")
    try:
        return terms_of_structs(frame, future.values[:horizon])
    except WrongCall as refusal:
        raise WrongCall(f"in future, {refusal}") from None
