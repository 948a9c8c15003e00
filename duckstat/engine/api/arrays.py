"""Items laid out as in a DuckDB vector, to and from Arrow arrays of types that have no children."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.engine.api import strings, uuids
from duckstat.engine.api.sqltypes import BIGINT, VARCHAR, WIDE, Id, SqlType
from duckstat.numerics.arrow_arrays import flags


def bitmap(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _flags(buffer: pa.Buffer, array: pa.Array) -> np.ndarray:
    unpacked = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return unpacked[array.offset : array.offset + len(array)].view(bool)


def validity(array: pa.Array) -> np.ndarray:
    return _flags(array.buffers()[0], array) if array.null_count else np.ones(len(array), bool)


def _indices(rows: np.ndarray) -> pa.Array:
    rows = np.ascontiguousarray(rows, np.int64)
    return pa.Array.from_buffers(pa.int64(), len(rows), [bitmap(rows >= 0), pa.py_buffer(rows)])


def take(array: pa.Array, rows: np.ndarray) -> pa.Array:
    """The array's items at these rows, and NULL where a row is negative."""
    return array.take(_indices(rows))


def repeat_text(texts: pa.Array, rows: np.ndarray) -> pa.DictionaryArray:
    """Like `take`, without a copy of the text for each row."""
    return pa.DictionaryArray.from_arrays(_indices(rows), texts, safe=False)


def distinct_texts(array: pa.DictionaryArray) -> tuple[pa.Array, np.ndarray]:
    """The texts that are used in an array from `repeat_text`, with a NULL if one is, and which of them each row has."""
    rows = np.where(validity(array), from_arrow(BIGINT, array.indices), -1)
    used, which = np.unique(rows, return_inverse=True)
    return take(array.dictionary, used), which


def copy_text(array: pa.DictionaryArray) -> pa.Array:
    """An array from `repeat_text` as plain text. Unlike Arrow's own cast, this counts against the memory limit."""
    texts, which = distinct_texts(array)
    return to_arrow(VARCHAR, strings.pack(texts)[which], validity(array))


def text_buffers(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Of text or BLOBs: where each starts and the last ends, and the bytes."""
    _, offsets, data = array.buffers()
    return np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset), np.frombuffer(data or b"", np.uint8)


def widen(items: np.ndarray) -> np.ndarray:
    """Signed integers as 128-bit ones."""
    wide = np.empty(len(items), WIDE)
    wide["low"] = items.astype(np.int64).view(np.uint64)
    wide["high"] = np.where(items < 0, -1, 0)
    return wide


def to_arrow(type: SqlType, items: np.ndarray, valid: np.ndarray) -> pa.Array:
    """The result may share the memory of `items`."""
    if type.id == Id.ENUM:
        return take(type.arrow_levels, np.where(valid, items.astype(np.int64), -1))
    if type.is_string:
        buffers = strings.unpack(items, valid)
    elif type.id == Id.UUID:
        buffers = uuids.unpack(items)
    elif type.id == Id.BOOLEAN:
        buffers = [bitmap(items)]
    elif type.id == Id.DECIMAL and items.dtype != WIDE:
        buffers = [pa.py_buffer(widen(items))]
    else:
        buffers = [pa.py_buffer(np.ascontiguousarray(items))]
    return pa.Array.from_buffers(type.arrow, len(items), [None if valid.all() else bitmap(valid), *buffers])


def _uuids_from_text(type: SqlType, array: pa.Array) -> np.ndarray:
    items = np.zeros(len(array), WIDE)
    is_uuid = representable(type, array)
    offsets, characters = text_buffers(take(array, np.flatnonzero(is_uuid)))
    items[is_uuid] = uuids.pack(characters[offsets[0] : offsets[-1]])
    return items


def from_arrow(type: SqlType, array: pa.Array) -> np.ndarray:
    """Long strings point into the array."""
    if type.is_string:
        return strings.pack(array)
    if type.id == Id.UUID:
        return _uuids_from_text(type, array)
    if type.id == Id.ENUM:
        array = pc.index_in(array, type.arrow_levels)
    if not len(array):
        return np.empty(0, type.layout)
    if type.id == Id.BOOLEAN:
        return _flags(array.buffers()[1], array).view(np.uint8)
    stored = {Id.ENUM: np.dtype(np.int32), Id.DECIMAL: WIDE}.get(type.id, type.layout)
    items = np.frombuffer(array.buffers()[1], stored, array.offset + len(array))[array.offset :]
    return items if stored == type.layout else (items["low"] if stored == WIDE else items).astype(type.layout)


def numbers(array: pa.Array) -> np.ndarray:
    """A view of a numeric array that has no NULLs. Unlike `to_numpy`, it does not import pandas."""
    return np.from_dlpack(array)


def representable(type: SqlType, array: pa.Array) -> np.ndarray:
    """Which items are values of the type: not NULL, for an ENUM among its levels, and for a UUID spelled as one."""
    if type.id == Id.UUID:
        return flags(uuids.are_uuids(array))
    return validity(pc.index_in(array, type.arrow_levels) if type.id == Id.ENUM else array)


def sort_order(type: SqlType, array: pa.Array) -> np.ndarray:
    """The positions that sort an array without NULLs as DuckDB would."""
    if type.id == Id.UHUGEINT:  # which Arrow takes for a signed decimal
        items = from_arrow(type, array)
        return np.lexsort([items["low"], items["high"].astype(np.uint64)])
    return numbers(pc.sort_indices(pc.index_in(array, type.arrow_levels) if type.id == Id.ENUM else array))
