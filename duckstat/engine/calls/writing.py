"""Writing results into DuckDB's vectors."""

import ctypes
from typing import Any, Self

import numpy as np
import pyarrow as pa

from duckstat.engine.api import arrays, capi, strings
from duckstat.engine.api.capi import Handle
from duckstat.engine.api.masks import unmark_missing
from duckstat.engine.api.native import (
    BYTE,
    FLOAT64,
    WORD,
    Address,
    array_at,
    at,
    copy_bytes,
    duckdb_function,
    fill_bytes,
    stack,
)
from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.calls.results import Blocks, Lists, as_arrow, fields_of
from duckstat.engine.memory.budgets import Budget
from duckstat.numerics.arrow_arrays import text_array
from duckstat.runtime.jit import Kernel, inlined
from duckstat.runtime.threads import interruptible

_get_validity = duckdb_function("vector_flat_get_validity_mutable")
_get_data = duckdb_function("vector_get_data_mutable")


@inlined
def _validity_of(vector: Handle) -> Address:
    """A result's validity mask, which is all ones if this call creates it."""
    out = stack()
    _get_validity(vector, out, 0)
    return at(out, WORD)[0]


@inlined
def data_of(vector: Handle) -> Address:
    out = stack()
    _get_data(vector, out, 0)
    return at(out, WORD)[0]


@inlined
def _set_valid(validity: Address, row: int, valid: bool) -> None:
    mask = at(validity, WORD)
    mask[row >> 6] = mask[row >> 6] & ~(1 << (row & 63)) | (np.int64(valid) << (row & 63))


@inlined
def mark_missing(vector: Handle, offset: int, values: Address, count: int) -> None:
    """Make NULL each row whose double in `values` is NaN."""
    missing = 0
    for row in range(count):
        missing += np.isnan(at(values, FLOAT64)[row])
    if not missing:
        return
    validity = _validity_of(vector)
    in_whole_bytes = 0 if offset & 7 else count & ~7
    fill_bytes(validity + (offset >> 3), 0xFF, in_whole_bytes >> 3)
    unmark_missing(values, in_whole_bytes, validity + (offset >> 3))
    for row in range(in_whole_bytes, count):
        _set_valid(validity, offset + row, not np.isnan(at(values, FLOAT64)[row]))


@Kernel
def _copy_validity(vector: Handle, offset: int, valid: Address, count: int) -> None:
    validity = _validity_of(vector)
    for row in range(count):
        _set_valid(validity, offset + row, at(valid, BYTE)[row] != 0)


@Kernel
def _copy_doubles(vector: Handle, offset: int, values: Address, count: int) -> None:
    copy_bytes(data_of(vector) + 8 * offset, values, 8 * count)
    mark_missing(vector, offset, values, count)


def _write_doubles(vector: Handle, offset: int, values: np.ndarray) -> None:
    values = np.ascontiguousarray(values, float)
    _copy_doubles(vector, offset, values.ctypes.data, len(values))


def _write_items(vector: Handle, offset: int, items: np.ndarray) -> None:
    array_at(capi.get("vector_get_data_mutable", vector), offset + len(items), items.dtype)[offset:] = items


def _write_validity(vector: Handle, offset: int, valid: np.ndarray) -> None:
    if not valid.all():
        valid = np.ascontiguousarray(valid, bool)
        _copy_validity(vector, offset, valid.ctypes.data, len(valid))


def _row_size(type: SqlType) -> int:
    return sum(_row_size(field) for _, field in type.children) if type.id == Id.STRUCT else type.layout.itemsize


class Writer:
    """Writes one batch. DuckDB does not count lists and text against its limit, so they count against ours."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._charged = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._charged:
            self._budget.charge(-self._charged)

    def _charge(self, size: int) -> None:
        self._budget.charge(size)
        self._charged += size

    def write(self, vector: Handle, type: SqlType, values: Any, offset: int, count: int) -> None:
        """Write `count` results, in any form that `as_arrow` takes, from row `offset` on. NaN becomes NULL."""
        if not count:
            return
        if isinstance(values, Blocks) and (plain := values.as_values(type)) is not None:
            self.write(vector, type, plain, offset, count)
        elif isinstance(values, Blocks) and values.order is None:
            for rows, block in interruptible(values.blocks):
                self.write(vector, type, block, offset, rows)
                offset += rows
        elif isinstance(values, dict):
            for index, (field_type, field) in enumerate(fields_of(type, values)):
                self.write(capi.get("vector_get_child", vector, index), field_type, field, offset, count)
        elif isinstance(values, Lists):
            self._write_lists(vector, type, values, offset)
        elif type.id == Id.DOUBLE and isinstance(values, np.ndarray) and values.shape == (count,):
            _write_doubles(vector, offset, values)
        elif type.id == Id.VARCHAR and isinstance(values, str):
            _write_items(vector, offset, self._store_text(vector, text_array([values])).repeat(count))
        elif type.id == Id.VARCHAR and isinstance(values, pa.DictionaryArray):
            self._write_repeated_text(vector, values, offset)
        else:
            self._write_arrow(vector, type, as_arrow(type, values, count), offset)

    def _write_arrow(self, vector: Handle, type: SqlType, array: pa.Array, offset: int) -> None:
        valid = arrays.validity(array)
        if type.id == Id.DOUBLE:
            _write_doubles(vector, offset, np.where(valid, arrays.from_arrow(type, array), np.nan))
            return
        if type.is_list:
            lengths = np.where(valid, np.diff(arrays.numbers(array.offsets)), 0)
            self._write_lists(vector, type, Lists(lengths, array.flatten(), valid), offset)
            return
        if type.id == Id.STRUCT:
            self.write(vector, type, dict(zip(type.arrow.names, array.flatten(), strict=True)), offset, len(array))
        elif type.is_string:
            _write_items(vector, offset, self._store_text(vector, array))
        else:
            _write_items(vector, offset, arrays.from_arrow(type, array))
        _write_validity(vector, offset, valid)

    def _write_lists(self, vector: Handle, type: SqlType, lists: Lists, offset: int) -> None:
        """Append the elements to the vector's child, and write the entries that point at them."""
        child = capi.get("vector_get_child", vector, 0)
        lengths = lists.lengths.astype(WORD)
        start = capi.get("vector_get_size", child)
        total = int(lengths.sum())
        self._charge(2 * total * _row_size(type.element))  # twice, as a vector that grows is copied
        capi.call("vector_set_size", child, start + total)
        self.write(child, type.element, lists.elements, start, total)
        entries = np.empty(len(lengths), type.layout)
        entries["low"] = start + np.cumsum(lengths) - lengths
        entries["high"] = lengths
        _write_items(vector, offset, entries)
        _write_validity(vector, offset, lists.is_valid)

    def _write_repeated_text(self, vector: Handle, array: pa.DictionaryArray, offset: int) -> None:
        """Each distinct text is stored once, however many rows have it."""
        texts, which = arrays.distinct_texts(array)
        _write_items(vector, offset, self._store_text(vector, texts)[which])
        _write_validity(vector, offset, arrays.validity(array))

    def _store_text(self, vector: Handle, array: pa.Array) -> np.ndarray:
        """Copy the text into the vector's own memory, and return the strings that point at it."""
        array = pa.concat_arrays([array])  # a slice would bring all its parent's text along
        text = array.buffers()[2]
        if not text.size:
            return strings.pack(array)
        self._charge(text.size)
        copy = capi.get("arena_allocate", capi.get("vector_get_arena", vector), text.size)
        ctypes.memmove(copy, text.address, text.size)
        return strings.pack(array, copy)
