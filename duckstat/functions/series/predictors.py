"""The predictors of a series, and their coming values, as the terms of a frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare import Column, TimeSeries, WrongCall, spell
from duckstat.declare.extending import Argument, Call, SqlType, arrays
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


def _time_field(frame: Frame, rows: pa.Array, time_type: SqlType) -> str | None:
    """The one named `time`, or else the only date that is no predictor and differs between the rows."""
    used = {source.field.lower() for source in frame.layout.formula.sources}
    is_time = pa.types.is_temporal if time_type.is_date else pa.types.is_integer
    fields = [name for name in rows.type.names if is_time(rows.field(name).type)]
    if named := [name for name in fields if name.lower() == "time"]:
        return named[0]
    dates = [
        name
        for name in fields
        if time_type.is_date and name.lower() not in used and len(rows.field(name).unique()) == len(rows)
    ]
    return dates[0] if len(dates) == 1 else None


def _in_order_of(times: np.ndarray, rows: pa.Array, name: str, time_type: SqlType) -> pa.Array:
    wanted = arrays.to_arrow(time_type, times.astype(time_type.layout), np.ones(len(times), bool))
    given = rows.field(name)
    if time_type.is_date:
        wanted, given = (each.cast(pa.timestamp("us"), safe=False) for each in (wanted, given))
    places = pc.index_in(wanted, given)
    if places.null_count:
        lacking = int(arrays.validity(places).argmin())
        raise WrongCall(
            f"future has no row whose {name} is {spell(wanted[lacking])}, which is step {lacking + 1}. Add one, or if "
            f"{name} is not the series' time, leave it out."
        )
    return rows.take(places)


def coming_terms(frame: Frame, future: pa.Scalar, times: np.ndarray, time_type: SqlType) -> np.ndarray:
    """A row for each term, from a list with a STRUCT for each step. A gap or an unseen level makes a step NaN."""
    horizon = len(times)
    if not future.is_valid or not pa.types.is_struct(future.values.type) or len(future) < horizon:
        example = f"future := [{{{as_written(next(frame.layout.formula.sources).field)}: ...}}, ...]"
        raise WrongCall(f"the model has predictors, so future must list their next {horizon} values, as in {example}.")
    name = _time_field(frame, future.values, time_type)
    rows = future.values[:horizon] if name is None else _in_order_of(times, future.values, name, time_type)
    try:
        return terms_of_structs(frame, rows)
    except WrongCall as refusal:
        raise WrongCall(f"in future, {refusal}") from None
