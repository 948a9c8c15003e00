"""The rows themselves, for statistics that need them all.

A state is a list of pieces. Merging shares a large source's pieces instead of copying them: a piece is only
ever appended to, so the stretch that another state points at never changes. A value takes its 8 bytes here
and 8 more in the array that a statistic is given to sort.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from duckstat.accumulators.base import Accumulator, Part, Source, input_of, one_state
from duckstat.accumulators.samples import Samples
from duckstat.engine.aggregate import DONE, FULL, PART
from duckstat.engine.heap import allocate, deallocate
from duckstat.engine.jit import Kernel, compiled, inner
from duckstat.engine.native import DOUBLE, WORD, Address, at, atomic_add, copy_bytes, record

_STATE = record(
    "cursor end "  # the free room in the last piece
    "first last "
    "rows "  # the size of the last piece that it allocated
    "sealed"  # the bytes in all pieces but the last
)
_PIECE = record(
    "users "  # of the data that follows this header
    "next owner stop"  # the data is that of the piece `owner`, up to the address `stop`
)
_HEADER = _PIECE.itemsize
_LARGEST_PIECE = 1 << 16
_SMALLEST_SHARED = 1 << 11


@inner
def _append_piece(call: Address, state: Any, room: int) -> Address:
    address = allocate(call, _HEADER + room)
    if not address:
        return 0
    piece = at(address, _PIECE)
    piece.users, piece.next, piece.owner = 1, 0, address
    if state.last:
        last = at(state.last, _PIECE)
        last.next, last.stop = address, state.cursor
        state.sealed += state.cursor - last.owner - _HEADER
    else:
        state.first = address
    state.last, state.cursor, state.end = address, address + _HEADER, address + _HEADER + room
    return address


@inner
def _grow(call: Address, state: Any, row_size: int, wanted_rows: int) -> bool:
    """Each piece is an eighth larger than the last, which keeps the unused room small."""
    state.rows = max(min(max(state.rows + state.rows // 8 + 8, wanted_rows), _LARGEST_PIECE // row_size), 1)
    return _append_piece(call, state, state.rows * row_size) != 0


@inner
def _append(call: Address, state: Any, row_size: int, start: Address, stop: Address, expected: int) -> bool:
    while start < stop:
        if state.cursor == state.end and not _grow(call, state, row_size, expected // row_size):
            return False
        size = min(stop - start, state.end - state.cursor)
        copy_bytes(state.cursor, start, size)
        state.cursor, start, expected = state.cursor + size, start + size, expected - size
    return True


@inner
def _extent(state: Any, address: Address) -> tuple[Address, Address]:
    piece = at(address, _PIECE)
    return piece.owner + _HEADER, state.cursor if address == state.last else piece.stop


@inner
def _size(state: Any) -> int:
    return state.sealed + state.cursor - at(state.last, _PIECE).owner - _HEADER if state.last else 0


@inner
def _scatter(call: Address, part: Any, width: int, states: Address, columns: Address, count: int) -> int:
    first = input_of(part, columns, 0)
    for row in range(count):
        state = at(at(states, WORD)[row], _STATE)
        if state.cursor == state.end and not _grow(call, state, 8 * width, 0):
            return FULL
        out = at(state.cursor, DOUBLE)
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
    share = left >= _SMALLEST_SHARED
    while address:
        start, stop = _extent(source, address)
        if share:
            if not _append_piece(call, target, 0):
                return FULL
            at(target.last, _PIECE).owner, target.cursor, target.end = start - _HEADER, stop, stop
            atomic_add(start - _HEADER, 1)
        elif not _append(call, target, 8 * at(part, PART).width, start, stop, left):
            return FULL
        address, left = at(address, _PIECE).next, left - (stop - start)
    return DONE


@Kernel
def _destroy(call: Address, part: Address, state_address: Address) -> None:
    state = at(state_address, _STATE)
    while state.first:
        address = state.first
        owner, state.first = at(address, _PIECE).owner, at(address, _PIECE).next
        if owner != address:
            deallocate(call, address)
        if atomic_add(owner, -1) == 1:
            deallocate(call, owner)


@compiled
def _count_bytes(states: np.ndarray, sizes: np.ndarray) -> None:
    for group in range(len(states)):
        sizes[group] = _size(at(states[group], _STATE))


@compiled
def _copy_out(states: np.ndarray, out: Address, width: int, total: int) -> None:
    for group in range(len(states)):
        state = at(states[group], _STATE)
        address = state.first
        while address:
            start, stop = _extent(state, address)
            rows = (stop - start) // (8 * width)
            if width == 1:
                copy_bytes(out, start, stop - start)
            else:
                for column in range(width):
                    for row in range(rows):
                        at(out, DOUBLE)[column * total + row] = at(start, DOUBLE)[row * width + column]
            address, out = at(address, _PIECE).next, out + 8 * rows


class Values(Accumulator):
    """`Values(x, ...)`, read as `Samples`.

    `workspace` is how many doubles for each row the statistic allocates on top. They count against the
    memory limit for the largest group, since groups are worked through one at a time.
    """

    update, combine, destroy = _update, _combine, _destroy

    def __init__(self, *inputs: Source, requires: Sequence[Source] | None = None, workspace: float = 0) -> None:
        super().__init__(*inputs, requires=requires)
        self.workspace = workspace

    def state_size(self, part: Part) -> int:
        return _STATE.itemsize

    def read(self, part: Part, states: np.ndarray) -> Samples:
        width, sizes = len(part.columns), np.empty(len(states), WORD)
        _count_bytes(states, sizes)
        n = sizes // (8 * width)
        total, reservation = int(n.sum()), np.empty(0)
        part.call.reserve(int(8 * (width * total + self.workspace * n.max(initial=0))), reservation)
        data = np.empty((width, total))
        _copy_out(states, data.ctypes.data, width, total)
        return Samples(data, n, part.columns, part.call, reservation)
