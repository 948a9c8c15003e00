"""DuckDB's 16-byte strings: a 32-bit length, then up to 12 bytes in place, or 4 bytes and a pointer."""

import numpy as np
import pyarrow as pa

from duckstat.engine.api.native import BYTE, WORD, Address, at, copy_bytes, mix
from duckstat.engine.api.sqltypes import WIDE
from duckstat.runtime.jit import Kernel, inlined

INLINE = 12


@inlined
def length_of(string: Address) -> int:
    return at(string, WORD)[0] & 0xFFFFFFFF


@inlined
def bytes_of(string: Address) -> Address:
    return string + 4 if length_of(string) <= INLINE else at(string, WORD)[1]


@inlined
def hash_of(string: Address) -> int:
    length = length_of(string)
    head = at(string, WORD)[0]
    tail = at(string, WORD)[1]
    if length <= INLINE:  # the unused bytes are zero
        return mix(mix(0, head), tail)
    value = mix(0, head)
    for offset in range(0, length - 8, 8):
        value = mix(value, at(tail + offset, WORD)[0])
    return mix(value, at(tail + length - 8, WORD)[0])


@inlined
def same_bytes(a: Address, b: Address, length: int) -> bool:
    """Compare two runs of at least 8 bytes."""
    difference = at(a + length - 8, WORD)[0] ^ at(b + length - 8, WORD)[0]
    for offset in range(0, length - 8, 8):
        difference |= at(a + offset, WORD)[0] ^ at(b + offset, WORD)[0]
    return difference == 0


@Kernel
def _unpack(strings: Address, count: int, offsets: Address, out: Address) -> None:
    for row in range(count):
        start = at(offsets, WORD)[row]
        stop = at(offsets, WORD)[row + 1]
        copy_bytes(out + start, bytes_of(strings + 16 * row), stop - start)


@Kernel
def _pack(offsets: Address, count: int, data: Address, out: Address) -> None:
    for row in range(count):
        start = at(offsets, WORD)[row]
        string = out + 16 * row
        length = at(offsets, WORD)[row + 1] - start
        at(string, WORD)[0] = length
        copy_bytes(string + 4, data + start, length if length <= INLINE else 4)
        if length > INLINE:
            at(string, WORD)[1] = data + start


def unpack(strings: np.ndarray, valid: np.ndarray) -> list[pa.Buffer]:
    """The offset and data buffers of an Arrow `large_string` array."""
    strings = np.ascontiguousarray(strings)
    offsets = np.zeros(len(strings) + 1, WORD)
    np.cumsum(np.where(valid, strings["low"].astype(WORD) & 0xFFFFFFFF, 0), out=offsets[1:])
    data = np.empty(offsets[-1], BYTE)
    _unpack(strings.ctypes.data, len(strings), offsets.ctypes.data, data.ctypes.data)
    return [pa.py_buffer(offsets), pa.py_buffer(data)]


def pack(array: pa.Array, data: Address | None = None) -> np.ndarray:
    """Strings that point into the array's data buffer, or into a copy of that buffer at `data`."""
    _, offsets, own_data = array.buffers()
    strings = np.zeros(len(array), WIDE)
    if len(array):
        _pack(offsets.address + 8 * array.offset, len(array), data or own_data.address, strings.ctypes.data)
    return strings
