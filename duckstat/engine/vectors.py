"""Reading DuckDB vectors into Arrow, and writing results into them."""

import ctypes
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.engine import arrays, capi
from duckstat.engine.capi import Handle
from duckstat.engine.jit import compiled, inner
from duckstat.engine.native import (
    DOUBLE,
    WORD,
    Address,
    array_at,
    at,
    copy_bytes,
    duckdb_function,
    record,
    stack,
)
from duckstat.engine.results import as_arrow
from duckstat.engine.sqltypes import Id, SqlType

VIEW = record("data validity selection count")
SELECTION = np.dtype(np.uint32)

_get_view = duckdb_function("vector_get_view")
_get_validity = duckdb_function("vector_flat_get_validity_mutable")
_get_data = duckdb_function("vector_get_data_mutable")
_flatten, _get_child = duckdb_function("vector_flatten"), duckdb_function("vector_get_child")


@inner
def load_view(vector: Handle, view: Address) -> bool:
    """Fill a VIEW. Only compressed vectors, which have none, are flattened."""
    return not _get_view(vector, view, 0) or not (_flatten(vector, 0) or _get_view(vector, view, 0))


@inner
def child_of(vector: Handle, index: int) -> Handle:
    """A LIST's elements, or a STRUCT's field. A field always has an item for each of the STRUCT's rows."""
    out = stack()
    _get_child(vector, index, out, 0)
    return at(out, WORD)[0]


@inner
def position(view: Any, row: int) -> int:
    return np.int64(at(view.selection, SELECTION)[row]) if view.selection else row  # type: ignore[return-value]


@inner
def is_valid(view: Any, position: int) -> bool:
    return not view.validity or (at(view.validity, WORD)[position >> 6] >> (position & 63)) & 1 == 1


@inner
def is_constant(address: Address, count: int) -> bool:
    """Whether every row of a VIEW is its first item."""
    view, others = at(address, VIEW), 0
    for row in range(count if view.selection else 0):
        others |= at(view.selection, SELECTION)[row]
    return view.selection != 0 and others == 0


@compiled
def _locate(vector: Handle, rows: np.ndarray, valid: np.ndarray) -> Address:
    """Turn rows into positions in the vector's data, whose address is returned; -1 on failure."""
    address = stack()
    if not load_view(vector, address):
        return -1
    view = at(address, VIEW)
    for index in range(len(rows)):
        rows[index] = position(view, rows[index])
        valid[index] = is_valid(view, rows[index])
    return view.data


def read(vector: Handle, type: SqlType, rows: np.ndarray) -> pa.Array:
    """A copy of these rows of a vector."""
    rows, valid = rows.astype(WORD), np.empty(len(rows), bool)
    if (data := _locate(vector, rows, valid)) < 0:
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
    lengths = items["high"] * valid
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    members = np.repeat(items["low"].astype(WORD) - offsets[:-1], lengths) + np.arange(offsets[-1])
    elements = read(capi.get("vector_get_child", vector, 0), type.element, members)
    buffers = [arrays.bitmap(valid), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(type.arrow, len(rows), buffers, children=[elements])


@inner
def validity_of(vector: Handle) -> Address:
    """A result's validity mask, which is all ones if this call creates it."""
    out = stack()
    _get_validity(vector, out, 0)
    return at(out, WORD)[0]


@inner
def data_of(vector: Handle) -> Address:
    out = stack()
    _get_data(vector, out, 0)
    return at(out, WORD)[0]


@inner
def set_valid(validity: Address, row: int, valid: bool) -> None:
    mask = at(validity, WORD)
    mask[row >> 6] = mask[row >> 6] & ~(1 << (row & 63)) | (np.int64(valid) << (row & 63))


@inner
def mark_missing(vector: Handle, offset: int, values: Address, count: int) -> None:
    """Make NULL each row whose double in `values` is NaN."""
    missing = 0
    for row in range(count):
        missing += np.isnan(at(values, DOUBLE)[row])
    validity = validity_of(vector) if missing else 0
    for row in range(count if missing else 0):
        set_valid(validity, offset + row, not np.isnan(at(values, DOUBLE)[row]))


@compiled
def _set_nulls(vector: Handle, offset: int, valid: np.ndarray) -> None:
    validity = validity_of(vector)
    for row in range(len(valid)):
        set_valid(validity, offset + row, valid[row])


@compiled
def _write_doubles(vector: Handle, offset: int, values: np.ndarray) -> None:
    copy_bytes(data_of(vector) + 8 * offset, values.ctypes.data, 8 * len(values))
    mark_missing(vector, offset, values.ctypes.data, len(values))


def write(vector: Handle, type: SqlType, values: Any, offset: int, count: int) -> None:
    """Write `count` results, in any form that `as_arrow` takes, from row `offset` on. NaN becomes NULL."""
    if not count:
        return
    if type.id == Id.DOUBLE and isinstance(values, np.ndarray) and values.shape == (count,):
        return _write_doubles(vector, offset, np.require(values, float, ["C", "W"]))
    array = as_arrow(type, values, count)
    if type.id == Id.DOUBLE:
        return _write_doubles(vector, offset, np.where(arrays.validity(array), arrays.from_arrow(type, array), np.nan))
    if type.id == Id.STRUCT:
        for index, ((_, child), field) in enumerate(zip(type.children, array.flatten(), strict=True)):
            write(capi.get("vector_get_child", vector, index), child, field, offset, count)
    else:
        items = _write_elements(vector, type, array) if type.is_list else _items(vector, type, array)
        array_at(capi.get("vector_get_data_mutable", vector), offset + count, type.layout)[offset:] = items
    if array.null_count:
        _set_nulls(vector, offset, np.require(arrays.validity(array), bool, ["C", "W"]))


def _items(vector: Handle, type: SqlType, array: pa.Array) -> np.ndarray:
    string_data = None
    if type.id == Id.ENUM and (strange := arrays.validity(array) & ~arrays.representable(type, array)).any():
        raise ValueError(f"{array[int(strange.argmax())].as_py()!r} is not a value of {type}")
    if type.id == Id.VARCHAR:
        array = pa.concat_arrays([array])  # a slice would bring all its parent's text along
        if size := array.buffers()[2].size:
            string_data = capi.get("arena_allocate", capi.get("vector_get_arena", vector), size)
            ctypes.memmove(string_data, array.buffers()[2].address, size)
    return arrays.from_arrow(type, array, string_data)


def _write_elements(vector: Handle, type: SqlType, array: pa.Array) -> np.ndarray:
    """Append the lists' elements to the vector's child, and return the entries that point at them."""
    child, elements = capi.get("vector_get_child", vector, 0), array.flatten()
    start, lengths = capi.get("vector_get_size", child), np.diff(arrays.numbers(array.offsets)) * arrays.validity(array)
    capi.call("vector_set_size", child, start + len(elements))
    write(child, type.element, elements, start, len(elements))
    entries = np.empty(len(array), type.layout)
    entries["low"], entries["high"] = start + np.cumsum(lengths) - lengths, lengths
    return entries
