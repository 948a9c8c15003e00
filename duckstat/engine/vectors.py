"""Reading DuckDB vectors into Arrow, and writing results into them."""

import ctypes
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Lists:
    """A LIST or MAP result: `elements` laid end to end, and how many belong to each row. -1 makes a NULL."""

    lengths: np.ndarray
    elements: Any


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
    """Write `count` results, starting at row `offset`. NaN becomes NULL.

    `values` is an Arrow array, a NumPy array, one number for all rows, a list of Python values, `Lists`,
    or for a STRUCT a dict of these.
    """
    if not count:
        return
    if isinstance(values, list):
        values = pa.array(values, type.arrow, from_pandas=True)  # reads NaN as NULL in a field of any type
    if isinstance(values, pa.Array | np.ndarray) and len(values) != count:
        raise ValueError(f"{len(values)} results for {count} rows")
    if type.id == Id.STRUCT:
        valid = _write_struct(vector, type, values, offset, count)
    elif type.is_list:
        valid = _write_lists(vector, type, values, offset)
    elif type.id == Id.DOUBLE:
        if isinstance(values, pa.Array):
            values = values.cast(type.arrow)
            values = np.where(arrays.validity(values), arrays.from_arrow(type, values), np.nan)
        values = np.require(values, float, "CW") if np.ndim(values) else np.full(count, values, float)
        return _write_doubles(vector, offset, values)
    else:
        valid = _write_plain(vector, type, values, offset, count)
    if valid is not None and not valid.all():
        _set_nulls(vector, offset, np.require(valid, bool, "CW"))


def _items(vector: Handle, type: SqlType, offset: int, count: int) -> np.ndarray:
    return array_at(capi.get("vector_get_data_mutable", vector), offset + count, type.layout)[offset:]


def _write_plain(vector: Handle, type: SqlType, values: Any, offset: int, count: int) -> np.ndarray:
    if not isinstance(values, pa.Array):
        values = np.broadcast_to(values, count)
        if values.dtype.kind in "biuf":
            valid = values == values
            _items(vector, type, offset, count)[:] = np.where(valid, values, 0)
            return valid
        values = pa.array(values, type.arrow)
    values, string_data = values.cast(type.arrow), None
    if type.id == Id.VARCHAR:
        values = pa.concat_arrays([values])  # a slice would bring all its parent's text along
        if size := values.buffers()[2].size:
            string_data = capi.get("arena_allocate", capi.get("vector_get_arena", vector), size)
            ctypes.memmove(string_data, values.buffers()[2].address, size)
    _items(vector, type, offset, count)[:] = arrays.from_arrow(type, values, string_data)
    return arrays.validity(values)


def _write_struct(vector: Handle, type: SqlType, values: Any, offset: int, count: int) -> np.ndarray | None:
    valid = None
    if isinstance(values, pa.Array):
        valid, values = arrays.validity(values), dict(zip(values.type.names, values.flatten(), strict=True))
    for index, (name, child) in enumerate(type.children):
        write(capi.get("vector_get_child", vector, index), child, values[name], offset, count)
    return valid


def _write_lists(vector: Handle, type: SqlType, values: Any, offset: int) -> np.ndarray:
    if isinstance(values, pa.Array):
        values = Lists(values.value_lengths().fill_null(-1).to_numpy(), values.flatten())
    lengths = np.maximum(values.lengths, 0).astype(WORD)
    child = capi.get("vector_get_child", vector, 0)
    start, total = capi.get("vector_get_size", child), int(lengths.sum())
    capi.call("vector_set_size", child, start + total)
    write(child, type.element, values.elements, start, total)
    entries = _items(vector, type, offset, len(lengths))
    entries["low"], entries["high"] = start + np.cumsum(lengths) - lengths, lengths
    return values.lengths >= 0
