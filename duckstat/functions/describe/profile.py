"""Profiling a table

One row of statistics for each column of a table or file.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    DOUBLE,
    VARCHAR,
    Accumulator,
    Blocks,
    Column,
    Count,
    Factor,
    Fields,
    Flag,
    HigherMoments,
    HigherSummary,
    Label,
    List,
    Lists,
    Map,
    Moments,
    Number,
    Samples,
    Struct,
    Summary,
    Values,
    aggregate,
)
from duckstat.declare.extending import Argument, Call, Id, Parameter, arrays
from duckstat.declare.vocabulary import DECIMAL_MARK
from duckstat.functions.describe.stored_as_text import FIRST_LOOK, are_dates_in_an_unknown_order, parse
from duckstat.functions.describe.summaries import summary_of
from duckstat.numerics.arrow_arrays import text_array
from duckstat.numerics.inference import ratio
from duckstat.numerics.quantiles import fences
from duckstat.numerics.ragged import Ragged


@dataclass(frozen=True)
class _NumberOrNothing(Parameter):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        return Number(self.name).bind(call, argument) if argument.type.is_number else []


@dataclass(frozen=True)
class _LabelOrNothing(Parameter):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        is_ordered = argument.type.is_number or argument.type.is_date
        return Label(self.name).bind(call, argument) if is_ordered and argument.type.is_label else []


X = _NumberOrNothing("x")
EXACT = _LabelOrNothing("exact")
TEXT = Label("text")
NOTHING = Number("nothing")
IS_TEXT = Flag("is_text", doc="Whether the column is VARCHAR or VARIANT, whose text may hold numbers or dates.")


def _label(exact: list[Column]) -> Parameter:
    return EXACT if exact else TEXT


def _state(x: list[Column], exact: list[Column]) -> tuple[Accumulator, ...]:
    number = X if x else NOTHING
    label = _label(exact)
    of_number = (kind(number, requires=[number]) for kind in (Values, Moments, HigherMoments))
    return Values(label, requires=[label]), *of_number, Count(requires=())


def _returns(exact: list[Column]) -> Struct:
    """DuckDB sets aside 16 kB for each field of a STRUCT, so on a wide table, a MAP and a LIST take far less memory.

    The `labels` are the most frequent, the earliest and the latest, and then what the text holds.
    """
    return Struct(figures=Map(VARCHAR, DOUBLE), labels=List(_label(exact)))


class Counted(NamedTuple):
    codes: np.ndarray  # the distinct ones, in order
    counts: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray) -> Self:
        codes.sort()
        starts = np.flatnonzero(np.r_[True, codes[1:] != codes[:-1]][: len(codes)])
        return cls(codes[starts], np.diff(starts, append=len(codes)))

    @property
    def most_frequent(self) -> np.ndarray:
        return self.codes[self.counts == self.counts.max(initial=0)]

    @property
    def figures(self) -> Fields:
        top_count = self.counts.max() if len(self.counts) else np.nan
        return {"n": self.counts.sum(), "n_distinct": len(self.counts), "top_count": top_count}


def _of_numbers(values: Ragged, moments: Summary, shape: HigherSummary) -> Fields:
    summary = summary_of(values, moments, shape, moments.n)
    lower, upper = map(values.spread, fences(summary["q1"], summary["q3"]))
    return summary | {"n_outliers": values.sums((values.values < lower) | (values.values > upper))}


def _of_numbers_in_text(numbers: np.ndarray) -> Fields:
    n = np.array([len(numbers)])
    center = numbers[:1].copy()
    rest = np.mean(numbers - center, keepdims=True)
    m2, m3, m4 = (np.mean((numbers - center - rest) ** power, keepdims=True) for power in (2, 3, 4))
    low = numbers.min(keepdims=True)
    high = numbers.max(keepdims=True)
    shape = HigherSummary(n, low, high, ratio(m3, m2**1.5), ratio(m4, m2**2) - 3)
    return _of_numbers(Ragged(numbers[None], n, threads=0), Summary(n, center, rest, n * m2), shape)


def _as_stored(labels: Counted, column: Column) -> tuple[Fields, pa.Array]:
    tied = labels.most_frequent
    if column.type.layout.kind == "f":  # a code is the value itself, so the first is the smallest
        tied = tied[:1]
    top = arrays.take(Factor.of(column, tied).levels, np.array([0 if len(tied) else -1]))
    if not column.type.is_date or not len(tied):
        return labels.figures, top
    dates = Factor.of(column, labels.codes).levels
    return labels.figures, pa.concat_arrays([top, dates[:1], dates[-1:]])


def _as_unparsed_dates(labels: Counted, column: Column) -> tuple[Fields, pa.Array] | None:
    """As text, with the reason why they have no range."""
    if not all(
        are_dates_in_an_unknown_order(column.decode(each)) for each in (labels.codes[:FIRST_LOOK], labels.codes)
    ):
        return None
    figures, top = _as_stored(labels, column)
    return figures, text_array([*top.to_pylist(), None, None, "dates in an unknown order"])


def _as_parsed(labels: Counted, column: Column, decimal: str | None) -> tuple[Fields, pa.Array] | None:
    """None unless the text holds numbers or dates."""
    if not parse(column.decode(labels.codes[:FIRST_LOOK]), decimal):
        return None
    texts = column.decode(labels.codes)
    if not (parsed := parse(texts, decimal)):
        return None
    of_each_text = parsed.values
    is_filled = ~np.isnan(of_each_text)
    if not is_filled.any():
        return None
    values = np.repeat(of_each_text[is_filled], labels.counts[is_filled])
    counted = Counted.of(values)
    figures = counted.figures
    ends: list[str | None] = [None, None]
    top = min(arrays.take(texts, np.flatnonzero(of_each_text == counted.most_frequent[0])).to_pylist())
    if parsed.are_dates:
        unit = "s" if (counted.codes % 86_400).any() else "D"
        dates = counted.codes[[0, -1]].astype("datetime64[s]")
        ends = [str(each).replace("T", " ") for each in np.datetime_as_string(dates, unit)]  # type: ignore[call-overload]
    else:
        figures = {name: figure[0] for name, figure in _of_numbers_in_text(values).items()} | figures
    return figures, text_array([top, *ends, parsed.name])


@aggregate(X, EXACT, TEXT, NOTHING, IS_TEXT, DECIMAL_MARK.but(default=None), state=_state, returns=_returns)
def duckstat_profile(
    labels: Samples,
    values: Samples,
    moments: Summary,
    shape: HigherSummary,
    rows: np.ndarray,
    x: list[Column],
    is_text: bool,
    decimal: str | None,
) -> Blocks:
    """The profile of a column. `x` and `exact` are that column, `text` is its text, and `nothing` is NULL."""
    of_numbers = _of_numbers(values, moments, shape)
    blocks = []
    if not x or x[0].type.id == Id.BOOLEAN:
        of_numbers["n_outliers"] = np.full(len(rows), np.nan)
    for group, codes in enumerate(labels):
        counted = Counted.of(codes)
        column = labels.columns[0]
        as_parsed = is_text and (_as_parsed(counted, column, decimal) or _as_unparsed_dates(counted, column))
        own_figures, own_labels = as_parsed or _as_stored(counted, column)
        figures = {name: figure[group] for name, figure in of_numbers.items()} | own_figures
        figures["n_missing"] = rows[group] - figures["n"]
        entries = {"key": text_array(list(figures)), "value": np.array(list(figures.values()), float)}
        lists = {
            "figures": Lists(np.array([len(figures)]), entries),
            "labels": Lists(np.array([len(own_labels)]), own_labels),
        }
        blocks.append((1, lists))
    return Blocks(blocks)
