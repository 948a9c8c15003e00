"""Reading DuckDB's vectors, in compiled code or into Arrow."""

from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.engine.api import arrays, capi
from duckstat.engine.api.capi import Handle
from duckstat.engine.api.native import BYTE, WORD, Address, array_at, at, duckdb_function, record, stack
from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.runtime.jit import Kernel, inlined

VIEW = record("data validity selection count")
SELECTION = np.dtype(np.uint32)

_get_view = duckdb_function("vector_get_view")
_flatten = duckdb_function("vector_flatten")
_get_child = duckdb_function("vector_get_child")


@inlined
def load_view(vector: Handle, view: Address) -> bool:
    """Fill a VIEW. Only compressed vectors, which have none, are flattened."""
    return not _get_view(vector, view, 0) or not (_flatten(vector, 0) or _get_view(vector, view, 0))


@inlined
def child_of(vector: Handle, index: int) -> Handle:
    """A LIST's elements, or a STRUCT's field. A field always has an item for each of the STRUCT's rows."""
    out = stack()
    _get_child(vector, index, out, 0)
    return at(out, WORD)[0]


@inlined
def position(view: Any, row: int) -> int:
    return np.int64(at(view.selection, SELECTION)[row]) if view.selection else row  # type: ignore[return-value]


@inlined
def is_valid(view: Any, position: int) -> bool:
    return not view.validity or (at(view.validity, WORD)[position >> 6] >> (position & 63)) & 1 == 1


@inlined
def last_position(view: Any, count: int) -> int:
    """The highest of the rows' positions. In a dictionary it is often far below their number."""
    if not view.selection:
        return count - 1
    last = np.uint32(0)
    for row in range(count):
        last = max(last, at(view.selection, SELECTION)[row])
    return np.int64(last)  # type: ignore[return-value]


@inlined
def may_have_nulls(view: Any, count: int) -> bool:
    if not view.validity:
        return False
    last = last_position(view, count)
    if last >> 6 > count:  # so that looking would take longer than the rows do
        return True
    missing = ~at(view.validity, WORD)[last >> 6] << (63 - (last & 63))
    for word in range(last >> 6):
        missing |= ~at(view.validity, WORD)[word]
    return missing != 0


@inlined
def is_constant(address: Address, count: int) -> bool:
    """Whether every row of a VIEW is its first item."""
    view = at(address, VIEW)
    return view.selection != 0 and last_position(view, count) == 0


@Kernel
def _locate(vector: Handle, count: int, rows: Address, valid: Address) -> Address:
    """Turn rows into positions in the vector's data, whose address is returned; -1 on failure."""
    address = stack()
    if not load_view(vector, address):
        return -1
    view = at(address, VIEW)
    positions = at(rows, WORD)
    for index in range(count):
        positions[index] = position(view, positions[index])
        at(valid, BYTE)[index] = is_valid(view, positions[index])
    return view.data


def read(vector: Handle, type: SqlType, rows: np.ndarray) -> pa.Array:
    """A copy of these rows of a vector."""
    rows = rows.astype(WORD)
    valid = np.empty(len(rows), bool)
    if (data := _locate(vector, len(rows), rows.ctypes.data, valid.ctypes.data)) < 0:
        raise MemoryError
    if type.id == Id.STRUCT:
        fields = [
            read(capi.get("vector_get_child", vector, index), child, rows)
            for index, (_, child) in enumerate(type.children)
        ]
        return pa.Array.from_buffers(type.arrow, len(rows), [arrays.bitmap(valid)], children=fields)
    items = array_at(data, int(rows.max(initial=-1)) + 1, type.layout)[rows]
    if not type.is_list:
        return arrays.to_arrow(type, items, valid)
    lengths = np.where(valid, items["high"], 0)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    members = np.repeat(items["low"].astype(WORD) - offsets[:-1], lengths) + np.arange(offsets[-1])
    elements = read(capi.get("vector_get_child", vector, 0), type.element, members)
    buffers = [arrays.bitmap(valid), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(type.arrow, len(rows), buffers, children=[elements])
