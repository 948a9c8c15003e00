"""Scoring rows with a model that was fitted with `missing := 'impute'`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from duckstat.declare.matching import columns_named
from duckstat.engine.api.native import WORD, at
from duckstat.engine.api.sqltypes import BOOLEAN, VARCHAR, Id
from duckstat.engine.calls.arrow_values import ArrowValues
from duckstat.engine.calls.columns import Column
from duckstat.engine.fits.scorers import Batch, Nested, Scorer, column_of, scorer
from duckstat.engine.fits.stored import Stored
from duckstat.modelling.imputing import indicator_name
from duckstat.modelling.inputs import codes_in
from duckstat.modelling.term_columns import run_on_addresses
from duckstat.runtime.jit import Indexes, Vector

S = TypeVar("S", bound=Scorer | None)


class _Filling(NamedTuple):
    columns: Indexes
    fills: Vector
    first_indicator: int  # the index of its column, which follows all of the call's
    inner: Nested


@scorer
def _with_filled_columns(fit: _Filling, batch: Batch) -> None:
    count = len(fit.columns)
    addresses = np.empty(fit.first_indicator + count, np.int64)
    for column in range(fit.first_indicator):
        addresses[column] = at(batch.columns, WORD)[column] + 8 * batch.start
    room = np.empty((count, 2, batch.size))
    for place in range(count):
        given = column_of(batch, fit.columns[place])
        filled = room[place, 0]
        indicator = room[place, 1]
        for row in range(batch.size):
            indicator[row] = np.isnan(given[row])
            filled[row] = fit.fills[place] if np.isnan(given[row]) else given[row]
        addresses[fit.columns[place]] = filled.ctypes.data
        addresses[fit.first_indicator + place] = indicator.ctypes.data
    run_on_addresses(fit.inner, addresses, room, batch)


def _fill_in(row: Stored) -> dict[str, Any]:
    if row.has("level"):
        return {"name": row.text("name"), "level": row.text("level")}
    return {"name": row.text("name"), "number": row.number("number")}


def stored_fills(model: Stored) -> list[dict[str, Any]]:
    return list(map(_fill_in, model.rows("fills"))) if model.has("fills") else []


def _as_text(column: Column) -> Column:
    """For a plain NULL, which could not hold the level that fills it."""
    return Column(column.use(), column.name, VARCHAR, is_label=True, arrow_values=ArrowValues(VARCHAR))


def with_fills(
    model: Stored, given: list[Column], make: Callable[[list[Column]], S], others: Sequence[Column] = ()
) -> S | Scorer:
    """`make` gets the columns with their gaps filled, and their indicators. Its scorer may read the `others` too."""
    if not (fills := stored_fills(model)):
        return make(given)
    by_index = {column.index: column for column in given}
    first_indicator = 1 + max(column.index for column in (*given, *others))
    columns = columns_named([fill["name"] for fill in fills], given)
    values = []
    indicators = []
    for place, (fill, column) in enumerate(zip(fills, columns, strict=True)):
        if "level" in fill and column.type.id == Id.SQLNULL:
            by_index[column.index] = _as_text(column)
        values.append(codes_in(by_index[column.index], [fill["level"]])[0] if "level" in fill else fill["number"])
        indicators.append(Column(first_indicator + place, indicator_name(fill["name"]), BOOLEAN))
    if (inner := make([*by_index.values(), *indicators])) is None:
        return inner
    fit = _Filling(np.array([column.use() for column in columns]), np.array(values), first_indicator, inner.nested)
    return _with_filled_columns(fit, width=inner.width, uses=inner, steps=len(fills)).with_notes(inner.notes)
