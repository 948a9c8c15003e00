"""Profiling a table

One row of statistics for each column of a table or file.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    DOUBLE,
    VARCHAR,
    Accumulator,
    Argument,
    Call,
    Column,
    Count,
    Factor,
    Fields,
    HigherMoments,
    HigherSummary,
    Id,
    Label,
    Lists,
    Map,
    Moments,
    Number,
    Parameter,
    Samples,
    Struct,
    Summary,
    Values,
    aggregate,
    arrays,
)
from duckstat.functions.describe.summaries import summary_stats
from duckstat.numerics.quantiles import fences


@dataclass(frozen=True)
class _NumberOrNothing(Parameter):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        return Number(self.name).bind(call, argument) if argument.type.is_number else []


@dataclass(frozen=True)
class _LabelOrNothing(Parameter):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        return Label(self.name).bind(call, argument) if argument.type.is_number and argument.type.is_label else []


X, EXACT, TEXT, NOTHING = _NumberOrNothing("x"), _LabelOrNothing("exact"), Label("text"), Number("nothing")


def _label(exact: list[Column]) -> Parameter:
    return EXACT if exact else TEXT


def _state(x: list[Column], exact: list[Column]) -> tuple[Accumulator, ...]:
    number, label = X if x else NOTHING, _label(exact)
    of_number = (kind(number, requires=[number]) for kind in (Values, Moments, HigherMoments))
    return Values(label, requires=[label]), *of_number, Count(requires=())


def _returns(exact: list[Column]) -> Struct:
    """DuckDB sets aside 16 kB for each field of a STRUCT, so on a wide table, a MAP takes far less memory."""
    return Struct(figures=Map(VARCHAR, DOUBLE), top=_label(exact))


def _most_frequent(codes: np.ndarray, column: Column) -> tuple[int, pa.Array, float]:
    """The number of distinct labels, and the first in order of those that are most frequent, with its count."""
    codes.sort()
    starts = np.flatnonzero(np.r_[True, codes[1:] != codes[:-1]][: len(codes)])
    counts = np.diff(starts, append=len(codes))
    tied = codes[starts[counts == counts.max(initial=0)]]
    if column.type.layout.kind == "f":  # a code is the value itself, so the first is the smallest
        tied = tied[:1]
    top = arrays.take(Factor.of(column, tied).levels, np.array([0 if len(tied) else -1]))
    return len(starts), top, counts.max() if len(tied) else np.nan


@aggregate(X, EXACT, TEXT, NOTHING, state=_state, returns=_returns)
def duckstat_profile(
    labels: Samples, values: Samples, moments: Summary, shape: HigherSummary, rows: np.ndarray, x: list[Column]
) -> Fields:
    """The figures that `profile` reports for a column, given twice as it is, then as text, then a NULL."""
    summary = summary_stats(values, moments, shape, rows)
    lower, upper = map(values.spread, fences(summary["q1"], summary["q3"]))
    outliers = values.sums((values.values < lower) | (values.values > upper))
    distinct, top, top_count = zip(*(_most_frequent(codes, labels.columns[0]) for codes in labels), strict=True)
    figures = summary | {
        "n": labels.n,
        "n_missing": rows - labels.n,
        "n_distinct": np.array(distinct),
        "n_outliers": outliers if x and x[0].type.id != Id.BOOLEAN else np.nan,
        "top_count": np.array(top_count),
    }
    by_group = np.column_stack(np.broadcast_arrays(*figures.values()))
    entries = {"key": list(figures) * len(rows), "value": by_group.ravel()}
    return {"figures": Lists(np.full(len(rows), len(figures)), entries), "top": pa.concat_arrays(top)}
