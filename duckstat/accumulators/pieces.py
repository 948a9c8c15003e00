"""The rows that a state keeps: a few in the state itself, and more in a list of pieces.

Merging refers to a large source's list instead of copying it. A list that has several users is only ever appended to,
so the stretch that another state refers to never changes. When memory runs short, a list with one user moves its rows
to the call's spill file, in runs. Each run starts with a RUN, which links it to the one before.
"""

from typing import Any

import numpy as np

from duckstat.engine.api.native import Address, at, atomic_add, atomic_load, copy_bytes, record
from duckstat.engine.calls.gate import SPILL, enter_python
from duckstat.engine.memory.budgets import BUDGET
from duckstat.engine.memory.heap import CALL, allocate, deallocate, free, malloc
from duckstat.engine.memory.spilling import count_spill_users
from duckstat.runtime.jit import compiled, inlined

STATE = record(
    "cursor end "  # the free room in the last piece. Both are 0 while rows lie in place of the last four fields.
    "size "  # the bytes in all pieces, with that free room
    "first last "
    "last_piece_rows "  # of the last piece that it allocated
    "own_bytes"  # in its own pieces, which spilling would free
)
PIECE = record(
    "users "  # of the list, in its first piece
    "next size "
    "source"  # 0 if the rows follow this header, the list whose first `size` bytes they are, or ~(their last run)
)
RUN = record("previous size")
IN_PLACE = STATE.fields["first"][1]  # type: ignore[index]
HEADER = PIECE.itemsize
RUN_HEADER = RUN.itemsize
_MOST_IN_PLACE = STATE.itemsize - IN_PLACE
_LARGEST_PIECE = 1 << 16
_SMALLEST_SHARED = 1 << 7
_LARGEST_RUN = 1 << 18
_ROWS_AFTER_SHARING = 20  # the next piece is a little larger, so it holds the 30 rows that a window frame may add

# Between these shares of the memory limit, the least that is worth spilling falls from the first size to the second.
_LOW_PRESSURE = 1 / 3
_HIGH_PRESSURE = 0.6
_LEAST_AT_LOW = 1 << 18
_LEAST_AT_HIGH = _SMALLEST_SHARED
NEVER, IF_IT_FITS_AGAIN, ALWAYS = range(3)  # when to spill, by how a group's rows will be read


@inlined
def size_of(state: Any) -> int:
    return state.size - (state.end - state.cursor)


@inlined
def _users_of(first: Address) -> int:
    return atomic_load(first)  # a piece's first field


@inlined
def _link(state: Any, address: Address, size: int, source: int) -> None:
    piece = at(address, PIECE)
    piece.users = 1
    piece.next = 0
    piece.size = size
    piece.source = source
    if state.last:
        at(state.last, PIECE).next = address
        at(state.last, PIECE).size -= state.end - state.cursor
    else:
        state.first = address
    room = 0 if source else size
    state.size = size_of(state) + size
    state.own_bytes = state.own_bytes + room
    state.last = address
    state.cursor = address + HEADER
    state.end = address + HEADER + room


@inlined
def _add_piece(call: Address, address: Address, room: int) -> bool:
    """Rows that lie in place move to its start."""
    state = at(address, STATE)
    in_place = 0 if state.end else state.size
    piece = allocate(call, HEADER + in_place + room)
    if not piece:
        return False
    if not state.end:
        copy_bytes(piece + HEADER, address + IN_PLACE, in_place)
        state.size = state.first = state.last = state.last_piece_rows = state.own_bytes = 0
    _link(state, piece, in_place + room, 0)
    state.cursor += in_place
    return True


@inlined
def _should_spill(call: Address, state: Any, when: int) -> bool:
    owner = at(call, CALL)
    budget = at(owner.budget, BUDGET)
    if when == NEVER or not owner.may_spill or not state.end or _users_of(state.first) > 1:
        return False
    if when == IF_IT_FITS_AGAIN and state.size > budget.limit:
        return False
    if state.own_bytes >= _LARGEST_RUN and at(state.first, PIECE).source < 0:  # so it has spilled before
        return True
    pressure = min((budget.used / budget.limit - _LOW_PRESSURE) / (_HIGH_PRESSURE - _LOW_PRESSURE), 1.0)
    return pressure > 0 and state.own_bytes >= _LEAST_AT_LOW * (_LEAST_AT_HIGH / _LEAST_AT_LOW) ** pressure


@inlined
def _write_run(call: Address, block: Address, size: int, spilled: Any) -> bool:
    """Python writes the block, and answers in its `previous` with the place in the file, or below 0 for a failure."""
    at(block, RUN).previous = ~spilled.source
    at(block, RUN).size = size
    if not enter_python(SPILL, call, block, RUN_HEADER + size, 0) or at(block, RUN).previous < 0:
        return False
    spilled.source = ~at(block, RUN).previous
    spilled.size = spilled.size + size
    return True


@compiled
def _spill(call: Address, address: Address) -> bool:
    """Write out the state's own rows. Its list is then one piece for all its runs, and those that it shares."""
    state = at(address, STATE)
    if at(state.first, PIECE).source >= 0:
        first = allocate(call, HEADER)
        if not first:
            return False
        count_spill_users(call, 1)
        new = at(first, PIECE)
        new.users = 1
        new.next = state.first
        new.size = 0
        new.source = -1
        state.first = first
    block = malloc(RUN_HEADER + min(state.own_bytes, _LARGEST_RUN + 2 * _LARGEST_PIECE))
    if not block:
        return False
    at(state.last, PIECE).size -= state.end - state.cursor
    spilled = at(state.first, PIECE)
    state.size = size_of(state)
    state.last = state.first
    filled = 0
    is_written = True
    while at(state.last, PIECE).next:
        place = at(state.last, PIECE).next
        piece = at(place, PIECE)
        if piece.source:
            state.last = place
            continue
        copy_bytes(block + RUN_HEADER + filled, place + HEADER, piece.size)
        filled = filled + piece.size
        at(state.last, PIECE).next = piece.next
        deallocate(call, place)
        if filled >= _LARGEST_RUN:
            is_written = is_written and _write_run(call, block, filled, spilled)
            filled = 0
    if filled:
        is_written = is_written and _write_run(call, block, filled, spilled)
    free(block)
    state.cursor = state.end = state.last + HEADER
    state.last_piece_rows = min(state.last_piece_rows, state.own_bytes // 64)  # so the next piece is small beside these
    state.own_bytes = 0
    return is_written


@compiled
def room_for(call: Address, address: Address, row_size: int, expected_rows: int, when: int) -> Address:
    """Of a state whose cursor is at its end: take the room for one more row. Returns 0 past the memory limit.

    Each piece is an eighth larger than the last, which keeps the unused room small.
    """
    state = at(address, STATE)
    if not state.end and state.size + row_size * max(expected_rows, 1) <= _MOST_IN_PLACE:
        state.size += row_size
        return address + IN_PLACE + state.size - row_size
    if _should_spill(call, state, when) and not _spill(call, address):
        return 0
    before = state.last_piece_rows if state.end else 0
    rows = max(min(max(before + before // 8 + 8, expected_rows), _LARGEST_PIECE // row_size), 1)
    if not _add_piece(call, address, rows * row_size):
        return 0
    state.last_piece_rows = rows
    state.cursor = state.cursor + row_size
    return state.cursor - row_size


@inlined
def append(call: Address, address: Address, row_size: int, start: Address, size: int, when: int) -> bool:
    state = at(address, STATE)
    stop = start + size
    while start < stop:
        if state.cursor == state.end:
            out = room_for(call, address, row_size, (stop - start) // row_size, when)
            if not out:
                return False
            copy_bytes(out, start, row_size)
            start += row_size
        fitting = min(stop - start, state.end - state.cursor)
        copy_bytes(state.cursor, start, fitting)
        state.cursor = state.cursor + fitting
        start = start + fitting
    return True


@inlined
def _share(call: Address, source: Any, address: Address) -> bool:
    target = at(address, STATE)
    if not target.end and target.size and not _add_piece(call, address, 0):
        return False
    piece = allocate(call, HEADER)
    if not piece:
        return False
    _link(target, piece, size_of(source), source.first)
    target.last_piece_rows = max(target.last_piece_rows, _ROWS_AFTER_SHARING)
    atomic_add(source.first, 1)
    return True


@inlined
def merge(call: Address, source_address: Address, target: Address, row_size: int, when: int) -> bool:
    source = at(source_address, STATE)
    left = size_of(source)
    if not source.end:
        return append(call, target, row_size, source_address + IN_PLACE, left, when)
    if left >= _SMALLEST_SHARED:
        return _share(call, source, target)
    address = source.first
    while left:  # so small a list refers to no other, and has not spilled
        size = min(at(address, PIECE).size, left)
        if not append(call, target, row_size, address + HEADER, size, when):
            return False
        address = at(address, PIECE).next
        left = left - size
    return True


@inlined
def release(call: Address, state: Any) -> None:
    unused = state.first if state.end and atomic_add(state.first, -1) == 1 else 0
    state.cursor = state.end = state.size = state.first = state.last = state.last_piece_rows = state.own_bytes = 0
    while unused:  # a stack of lists to free, linked through `users`
        address = unused
        unused = at(unused, PIECE).users
        while address:
            source = at(address, PIECE).source
            following = at(address, PIECE).next
            if source < 0:
                count_spill_users(call, -1)
            elif source and atomic_add(source, -1) == 1:
                at(source, PIECE).users = unused
                unused = source
            deallocate(call, address)
            address = following


# Some rows that lie together: their address or ~(their last run), their bytes, and the bytes of all rows before them.
SEGMENT = record("source size place")


@compiled
def list_segments(states: np.ndarray, out: np.ndarray) -> int:
    """Of all these states' rows, in no order. Returns how many there are, of which `out` gets as many as fit."""
    waiting = [(0, 0, 0)][:0]  # lists still to go through: their first piece, their bytes, and their place
    count = end = 0
    for address in states:
        state = at(address, STATE)
        if state.end:
            waiting.append((state.first, size_of(state), end))
        elif state.size:
            count = _note_segment(out, count, address + IN_PLACE, state.size, end)
        end += size_of(state)
        while waiting:
            address, left, place = waiting.pop()
            while left:
                piece = at(address, PIECE)
                size = min(piece.size, left)
                if piece.source > 0:
                    waiting.append((piece.source, size, place))
                else:
                    count = _note_segment(out, count, piece.source if piece.source else address + HEADER, size, place)
                address = piece.next
                left = left - size
                place = place + size
    return count


@inlined
def _note_segment(out: np.ndarray, count: int, source: int, size: int, place: int) -> int:
    if count < len(out):
        out[count].source = source
        out[count].size = size
        out[count].place = place
    return count + 1
