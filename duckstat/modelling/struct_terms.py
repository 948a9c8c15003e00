"""The terms of rows that come as a list of STRUCTs, and not as a call's columns. A scorer reads them all the same."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from duckstat.declare.fields import item_name
from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import DOUBLE, TICKS_PER_DAY, VARCHAR, Id, SqlType
from duckstat.engine.calls.arrow_values import ArrowValues
from duckstat.engine.calls.columns import Column
from duckstat.modelling.frame import Frame
from duckstat.modelling.term_columns import scores_of
from duckstat.modelling.term_rows import linear_scorer

_NULL = SqlType(Id.SQLNULL, "NULL")
_FLOAT = SqlType(Id.FLOAT, "FLOAT")
_DATES = [SqlType(id, id.name) for id in TICKS_PER_DAY]


def _is_number(type: pa.DataType) -> bool:
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean
    return any(test(type) for test in tests)


def _days(type: SqlType, values: pa.Array) -> np.ndarray:
    ticks = arrays.from_arrow(type, values)
    is_finite = np.abs(ticks) < np.iinfo(ticks.dtype).max
    return np.where(arrays.validity(values) & is_finite, ticks / TICKS_PER_DAY[type.id], np.nan)


def _columns_of(name: str, values: pa.Array) -> Iterator[tuple[Column, np.ndarray]]:
    """Each with its doubles. A LIST of numbers stands for an ARRAY, and a field of another type has none."""
    if values.null_count == len(values):
        yield Column(0, name, _NULL), np.full(len(values), np.nan)
    elif pa.types.is_large_string(values.type):
        codes = ArrowValues(VARCHAR)
        yield Column(0, name, VARCHAR, is_label=True, arrow_values=codes), codes.encode_arrow(values)
    elif _is_number(values.type):
        yield (
            Column(0, name, _FLOAT if pa.types.is_float32(values.type) else DOUBLE),
            np.array(values.to_pylist(), float),
        )
    elif date_type := next((type for type in _DATES if type.arrow == values.type), None):
        yield Column(0, name, date_type), _days(date_type, values)
    elif pa.types.is_large_list(values.type) and _is_number(values.type.value_type):
        lists = values.to_pylist()
        length = max(len(each or ()) for each in lists)
        items = np.array([each if each and len(each) == length else [None] * length for each in lists], float)
        for item, numbers in enumerate(items.T, 1):
            yield Column(0, item_name(name, item), DOUBLE, array_length=length), numbers


def terms_of_structs(frame: Frame, structs: pa.Array) -> np.ndarray:
    """A row for each term. A STRUCT with a gap or an unseen level has NaN in all."""
    given: list[Column] = []
    columns = []
    for name, values in zip(structs.type.names, structs.flatten(), strict=True):
        for column, doubles in _columns_of(name, values):
            given.append(replace(column, index=len(given)))
            columns.append(doubles)
    return scores_of(linear_scorer(frame, given, np.eye(frame.size)), np.array(columns))
