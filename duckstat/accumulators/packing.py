"""States as BLOBs, for a whole batch at a time.

Accumulators write arrays, each with rows for all the BLOBs, and a BLOB is its own rows of each array in turn. Nothing
marks where an array ends: its length follows from what was read before. The format is in docs/large-data.md.
"""

import zlib
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from duckstat.engine.api import arrays
from duckstat.engine.api.native import BYTE, FLOAT64, Address, copy_bytes
from duckstat.engine.api.sqltypes import BLOB, Id, SqlType
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.labels import may_be_stored
from duckstat.engine.calls.messages import WrongCall
from duckstat.runtime.jit import compiled

_VERSION = 2  # as of stored models
_HEADER = np.dtype([("version", "<u4"), ("checksum", "<u4"), ("call", "<u8")])
_CHECKED_FROM = _HEADER.fields["call"][1]  # type: ignore[index]
_SIZE = np.dtype("<u4")
_PLACE = np.dtype("<i4")
MOST_BYTES = 2_000_000_000  # Parquet holds no larger value


def damaged(what: str) -> WrongCall:
    return WrongCall(f"state is damaged: {what}. Pass it as it was made, or compute it again.")


@compiled
def _copy_runs(packed: Address, blobs: Address, places: np.ndarray, sizes: np.ndarray, to_blobs: bool) -> None:
    """Between runs that lie end to end, and their places among the BLOBs. The places move on."""
    for blob in range(len(places)):
        if to_blobs:
            copy_bytes(blobs + places[blob], packed, sizes[blob])
        else:
            copy_bytes(packed, blobs + places[blob], sizes[blob])
        packed += sizes[blob]
        places[blob] += sizes[blob]


def _totals(sizes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The sums of the sizes, taken so many at a time."""
    return np.diff(np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])[np.cumsum(counts)], prepend=0)


def _checksums(data: np.ndarray, starts: np.ndarray) -> list[int]:
    view = data.data
    ends = starts.tolist()
    return [zlib.crc32(view[start + _CHECKED_FROM : stop]) for start, stop in pairwise(ends)]


def _is_own_code(column: Column) -> bool:
    return not column.is_label or not (column.arrow_values or may_be_stored(column.type))


@dataclass(frozen=True)
class Packer:
    counts: np.ndarray  # how many rows of an array each BLOB gets
    _written: list[tuple[np.ndarray, np.ndarray]]  # each array, and its bytes in each BLOB

    @classmethod
    def start(cls, blobs: int, call_hash: int) -> Self:
        packer = cls(np.ones(blobs, np.int64), [])
        packer.write(np.full(blobs, np.array((_VERSION, 0, call_hash), _HEADER)))
        return packer

    def write(self, rows: np.ndarray) -> None:
        row_size = rows.itemsize * int(np.prod(rows.shape[1:]))
        self._written.append((np.ascontiguousarray(rows), self.counts * row_size))

    def nested(self, sizes: np.ndarray) -> Self:
        """Write how many members each row has, and return a packer for the members."""
        self.write(sizes.astype(_SIZE))
        return replace(self, counts=_totals(sizes, self.counts))

    def _write_arrow(self, type: SqlType, array: pa.Array) -> None:
        is_valid = arrays.validity(array)
        self.write(is_valid)
        if type.id == Id.STRUCT:
            for (_, field_type), field in zip(type.children, array.flatten(), strict=True):
                self._write_arrow(field_type, field)
        elif type.is_list:
            lengths = np.where(is_valid, np.diff(arrays.numbers(array.offsets)), 0)
            self.nested(lengths)._write_arrow(type.element, array.flatten())
        elif type.is_string:
            offsets, text = arrays.text_buffers(array)
            self.nested(np.diff(offsets)).write(text[offsets[0] : offsets[-1]])
        else:
            self.write(np.where(is_valid, arrays.from_arrow(type, array), np.zeros((), type.layout)))

    def write_column(self, column: Column, codes: np.ndarray) -> None:
        """A code that means nothing outside the call becomes a place among the BLOB's distinct values."""
        if _is_own_code(column):
            self.write(codes)
            return
        distinct, which = np.unique(codes, return_inverse=True)
        width = max(len(distinct), 1)
        blobs = np.repeat(np.arange(len(self.counts)), self.counts)
        pairs, places = np.unique(blobs * width + which, return_inverse=True)
        sizes = np.bincount(pairs // width, minlength=len(self.counts))
        for_each_blob = replace(self, counts=np.ones_like(self.counts))
        for_each_blob.nested(sizes)._write_arrow(column.type, column.decode(distinct[pairs % width]))
        self.write((places - (np.cumsum(sizes) - sizes)[blobs]).astype(_PLACE))

    def blobs(self) -> pa.Array:
        sizes = np.sum([own for _, own in self._written], axis=0)
        if sizes.max() > MOST_BYTES:
            raise WrongCall(
                f"a state would take {sizes.max() / 1e9:.1f} GB, but the limit is 2 GB. Use smaller groups."
            )
        starts = np.concatenate([[0], np.cumsum(sizes)])
        data = np.empty(starts[-1], BYTE)
        places = starts[:-1].copy()
        for rows, own in self._written:
            _copy_runs(rows.ctypes.data, data.ctypes.data, places, own, True)
        checksums = np.array(_checksums(data, starts), _SIZE)
        at_checksums = starts[:-1] + _SIZE.itemsize
        _copy_runs(checksums.ctypes.data, data.ctypes.data, at_checksums, np.full(len(sizes), _SIZE.itemsize), True)
        return pa.Array.from_buffers(BLOB.arrow, len(sizes), [None, pa.py_buffer(starts), pa.py_buffer(data)])


def _check_items(type: SqlType, items: np.ndarray) -> None:
    if type.id in (Id.BOOLEAN, Id.ENUM) and (items >= (len(type.levels) or 2)).any():
        raise damaged(f"it has a value that is no {type}")


@dataclass(frozen=True)
class Unpacker:
    """Reads what a `Packer` wrote, in the same order. Anyone can make a checksum, so it trusts no length or place."""

    counts: np.ndarray
    complete: frozenset[int]  # the columns that can have no gaps
    _data: np.ndarray
    _places: np.ndarray  # how far each BLOB has been read
    _ends: np.ndarray
    _once_each: np.ndarray  # 1 for each BLOB that is being read

    @classmethod
    def start(cls, blobs: pa.Array, call_hash: int) -> Self:
        starts, data = arrays.text_buffers(blobs)
        ones = np.ones(len(blobs), np.int64)
        unpacker = cls(ones, frozenset(), data, starts[:-1].copy(), starts[1:], ones)
        headers = unpacker.read(_HEADER)
        if (headers["checksum"] != _checksums(data, starts)).any() or (headers["version"] < _VERSION).any():
            raise damaged("it does not match its checksum, so it was cut short or changed")
        if (headers["version"] > _VERSION).any():
            raise WrongCall(
                f"state has format {headers['version'].max()}, so a later duckstat made it. Upgrade duckstat."
            )
        if (headers["call"] != call_hash).any():
            raise WrongCall("state comes from another function, or from other options or types, than its type says.")
        return unpacker

    def those_with_more(self) -> Self:
        """It passes over the BLOBs that have ended."""
        has_more = (self._places < self._ends).astype(np.int64)
        return replace(self, counts=has_more, _once_each=has_more)

    def read(self, dtype: np.dtype) -> np.ndarray:
        if (self.counts > (self._ends - self._places) // dtype.itemsize).any():
            raise damaged("it ends too soon")
        rows = np.empty(self.counts.sum(), dtype)
        _copy_runs(rows.ctypes.data, self._data.ctypes.data, self._places, self.counts * dtype.itemsize, False)
        return rows

    def nested(self) -> tuple[np.ndarray, Self]:
        sizes = self.read(_SIZE).astype(np.int64)
        return sizes, replace(self, counts=_totals(sizes, self.counts))

    def _read_arrow(self, type: SqlType) -> pa.Array:
        is_valid = self.read(BYTE) != 0
        if type.id == Id.STRUCT:
            fields = [self._read_arrow(field_type) for _, field_type in type.children]
            return pa.Array.from_buffers(type.arrow, len(is_valid), [arrays.bitmap(is_valid)], children=fields)
        if not type.is_list and not type.is_string:
            items = self.read(type.layout)
            _check_items(type, items)
            return arrays.to_arrow(type, items, is_valid)
        lengths, members = self.nested()
        buffers = [arrays.bitmap(is_valid), pa.py_buffer(np.concatenate([[0], np.cumsum(lengths)]))]
        if type.is_list:
            return pa.Array.from_buffers(
                type.arrow, len(is_valid), buffers, children=[members._read_arrow(type.element)]
            )
        text = pa.Array.from_buffers(type.arrow, len(is_valid), [*buffers, pa.py_buffer(members.read(BYTE))])
        try:
            text.validate(full=True)
        except pa.ArrowInvalid:
            raise damaged("it has text that is not UTF-8") from None
        return text

    def _read_own_codes(self, column: Column) -> np.ndarray:
        codes = self.read(FLOAT64)
        known = codes[~np.isnan(codes)]
        domain = column.domain
        if column.is_label or column.type.id == Id.BOOLEAN:
            if (known.astype(column.type.layout) != known).any():
                raise damaged(f"it has a value that is no {column.type}")
            _check_items(column.type, known)
        elif ((known < domain.low) | (known > domain.high) | (domain.whole & (known != np.floor(known)))).any():
            raise damaged(f"it has a value of {column.name} that is not {domain.wording}")
        return codes

    def _read_dictionary_codes(self, column: Column) -> np.ndarray:
        sizes, members = replace(self, counts=self._once_each).nested()
        distinct = members._read_arrow(column.type)
        places = self.read(_PLACE)
        blobs = np.repeat(np.arange(len(self.counts)), self.counts)
        if ((places < 0) | (places >= sizes[blobs])).any():
            raise damaged(f"it refers to a value of {column.name} that it lacks")
        return column.encode(distinct)[places + (np.cumsum(sizes) - sizes)[blobs]]

    def read_column(self, column: Column) -> np.ndarray:
        codes = self._read_own_codes(column) if _is_own_code(column) else self._read_dictionary_codes(column)
        if column.index in self.complete and np.isnan(codes).any():
            raise damaged(f"it lacks a value of {column.name}")
        return codes

    def finish(self) -> None:
        if (self._places != self._ends).any():
            raise damaged("it goes on past its end")
