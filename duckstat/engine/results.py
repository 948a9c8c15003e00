"""The forms in which a function may return a batch of results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.engine import arrays
from duckstat.engine.sqltypes import SqlType


@dataclass(frozen=True)
class Lists:
    """LIST or MAP results: `elements` laid end to end, and how many belong to each row.

    A row without elements is NULL, like DuckDB's own `list` of no rows, unless `valid` says which are not.
    """

    lengths: np.ndarray
    elements: Any
    valid: np.ndarray | None = None


@dataclass(frozen=True)
class Blocks:
    """Results that were computed for a few rows at a time: the number of rows of each block, and its results."""

    blocks: list[tuple[int, Any]]


def as_arrow(type: SqlType, values: Any, count: int) -> pa.Array:
    """From an Arrow or NumPy array, one value for all rows, a list of Python values, `Lists` or `Blocks`.

    A STRUCT may also be a dict of these, in which a field that is left out is NULL.
    """
    if values is None:
        return pa.nulls(count, type.arrow)
    if isinstance(values, dict):
        fields = [as_arrow(child, values.get(name), count) for name, child in type.children]
        return pa.Array.from_buffers(type.arrow, count, [None], children=fields)
    if isinstance(values, Blocks):
        array = pa.concat_arrays([as_arrow(type, block, rows) for rows, block in values.blocks])
    elif isinstance(values, Lists):
        offsets = np.concatenate([[0], np.cumsum(values.lengths)]).astype(np.int64)
        buffers = [arrays.bitmap(values.lengths > 0 if values.valid is None else values.valid), pa.py_buffer(offsets)]
        elements = as_arrow(type.element, values.elements, offsets[-1])
        array = pa.Array.from_buffers(type.arrow, len(values.lengths), buffers, children=[elements])
    elif isinstance(values, pa.Array):
        array = values if values.type == type.arrow else values.cast(type.arrow)
    elif isinstance(values, list):
        array = pa.array(values, type.arrow, from_pandas=True)  # which reads NaN as NULL in a field of any type
    elif (values := np.broadcast_to(values, count)).dtype.kind in "biuf":
        valid = values == values
        array = arrays.to_arrow(type, np.where(valid, values, 0).astype(type.layout, copy=False), valid)
    else:
        array = pa.array(values.tolist(), type.arrow)
    if len(array) != count:
        raise ValueError(f"{len(array)} results for {count} rows")
    return array
