"""The rows themselves, for statistics that need them all.

A state is a list of pieces. Merging refers to a large source's list instead of copying it: a list is only ever
appended to, so the stretch that another state refers to never changes. A value takes its 8 bytes here and 8 more
in the array that a statistic is given to sort.
"""

from typing import Any

import numpy as np

from duckstat.accumulators.base import Accumulator, Part, input_of, one_state
from duckstat.accumulators.packing import Packer, Unpacker
from duckstat.accumulators.samples import Samples
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, atomic_add, copy_bytes, record
from duckstat.engine.calls.aggregates import DONE, FULL, PART
from duckstat.engine.memory.heap import allocate, deallocate
from duckstat.runtime.jit import Kernel, compiled, inlined

_STATE = record(
    "cursor end "  # the free room in the last piece
    "first last "
    "rows "  # the size of the last piece that it allocated
    "size"  # the bytes in all pieces, with that free room
)
_PIECE = record(
    "users "  # of the list, in its first piece
    "next size "
    "shared"  # the list whose first `size` bytes this piece stands for, or 0 if they follow this header
)
_HEADER = _PIECE.itemsize
_LARGEST_PIECE = 1 << 16
_SMALLEST_SHARED = 1 << 9


@inlined
def _size(state: Any) -> int:
    return state.size - (state.end - state.cursor)


@inlined
def _append_piece(call: Address, state: Any, size: int, shared: Address) -> bool:
    room = 0 if shared else size
    address = allocate(call, _HEADER + room)
    if not address:
        return False
    piece = at(address, _PIECE)
    piece.users, piece.next, piece.size, piece.shared = 1, 0, size, shared
    if state.last:
        at(state.last, _PIECE).next = address
        at(state.last, _PIECE).size -= state.end - state.cursor
    else:
        state.first = address
    state.size = _size(state) + size
    state.last, state.cursor, state.end = address, address + _HEADER, address + _HEADER + room
    return True


@inlined
def _grow(call: Address, state: Any, row_size: int, wanted_rows: int) -> bool:
    """Each piece is an eighth larger than the last, which keeps the unused room small."""
    state.rows = max(min(max(state.rows + state.rows // 8 + 8, wanted_rows), _LARGEST_PIECE // row_size), 1)
    return _append_piece(call, state, state.rows * row_size, 0)


@inlined
def _append(call: Address, state: Any, row_size: int, start: Address, stop: Address, expected: int) -> bool:
    while start < stop:
        if state.cursor == state.end and not _grow(call, state, row_size, expected // row_size):
            return False
        size = min(stop - start, state.end - state.cursor)
        copy_bytes(state.cursor, start, size)
        state.cursor, start, expected = state.cursor + size, start + size, expected - size
    return True


@inlined
def _scatter(call: Address, part: Any, width: int, states: Address, columns: Address, count: int) -> int:
    first = input_of(part, columns, 0)
    for row in range(count):
        state = at(at(states, WORD)[row], _STATE)
        if state.cursor == state.end and not _grow(call, state, 8 * width, 0):
            return FULL
        out = at(state.cursor, FLOAT64)
        state.cursor += 8 * width
        out[0] = first[row]
        for column in range(1, width):
            out[column] = input_of(part, columns, column)[row]
    return DONE


@Kernel
def _update(call: Address, address: Address, states: Address, columns: Address, count: int) -> int:
    part = at(address, PART)
    if part.width > 1:
        return _scatter(call, part, part.width, states, columns, count)
    if one_state(states, count):
        start = at(columns, WORD)[at(part.inputs, WORD)[0]]
        return _append(call, at(at(states, WORD)[0], _STATE), 8, start, start + 8 * count, 8 * count)
    return _scatter(call, part, 1, states, columns, count)


@Kernel
def _combine(call: Address, part: Address, source_address: Address, target_address: Address) -> int:
    source, target = at(source_address, _STATE), at(target_address, _STATE)
    address, left = source.first, _size(source)
    if left >= _SMALLEST_SHARED:
        if not _append_piece(call, target, left, address):
            return FULL
        atomic_add(address, 1)
        return DONE
    while left:  # so small a list refers to no other
        start, size = address + _HEADER, min(at(address, _PIECE).size, left)
        if not _append(call, target, 8 * at(part, PART).width, start, start + size, left):
            return FULL
        address, left = at(address, _PIECE).next, left - size
    return DONE


@Kernel
def _destroy(call: Address, part: Address, state_address: Address) -> None:
    state = at(state_address, _STATE)
    unused = state.first if state.first and atomic_add(state.first, -1) == 1 else 0
    state.first = 0
    while unused:  # a stack of lists to free, linked through `users`
        address, unused = unused, at(unused, _PIECE).users
        while address:
            shared, following = at(address, _PIECE).shared, at(address, _PIECE).next
            if shared and atomic_add(shared, -1) == 1:
                at(shared, _PIECE).users, unused = unused, shared
            deallocate(call, address)
            address = following


@compiled
def _count_bytes(states: np.ndarray, sizes: np.ndarray) -> None:
    for group in range(len(states)):
        sizes[group] = _size(at(states[group], _STATE))


@compiled
def _copy_out(states: np.ndarray, out: Address, width: int, total: int) -> None:
    waiting = [(out, out, out)][:0]  # lists still to copy: their first piece, their bytes, and where they go
    for group in range(len(states)):
        state = at(states[group], _STATE)
        waiting.append((state.first, _size(state), out))
        out += _size(state) // width
        while waiting:
            address, left, place = waiting.pop()
            while left:
                piece = at(address, _PIECE)
                size, values = min(piece.size, left), at(address + _HEADER, FLOAT64)
                if piece.shared:
                    waiting.append((piece.shared, size, place))
                elif width == 1:
                    copy_bytes(place, address + _HEADER, size)
                else:
                    for column in range(width):
                        for row in range(size // (8 * width)):
                            at(place, FLOAT64)[column * total + row] = values[row * width + column]
                address, left, place = piece.next, left - size, place + size // width


class Values(Accumulator):
    """`Values(x, ...)`, read as `Samples`."""

    update, combine, destroy = _update, _combine, _destroy

    def state_size(self, part: Part) -> int:
        return _STATE.itemsize

    def read(self, part: Part, states: np.ndarray) -> Samples:
        width, sizes = len(part.columns), np.empty(len(states), WORD)
        _count_bytes(states, sizes)
        n = sizes // (8 * width)
        total = int(n.sum())
        data = np.empty((width, total))
        _copy_out(states, data.ctypes.data, width, total)
        return Samples(data, n, part.call.client.threads, part.columns)

    def pack(self, part: Part, states: np.ndarray, out: Packer) -> None:
        samples = Values.read(self, part, states)
        rows = out.nested(samples.n)
        for column, codes in zip(part.columns, samples.data, strict=True):
            rows.write_column(column, codes)

    def unpack(self, part: Part, states: np.ndarray, stored: Unpacker) -> None:
        sizes, rows = stored.nested()
        values = [rows.read_column(column) for column in part.columns]
        part.update(np.repeat(states, sizes), values)
