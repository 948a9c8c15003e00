"""The frames of a moving window, as the few values that enter and leave from one frame to the next.

DuckDB builds each frame from lists that its neighbours share too. Comparing two frames cancels the lists that both
refer to, and then the loose values that both have.
"""

from typing import NamedTuple

import numpy as np

from duckstat.accumulators.pieces import HEADER, IN_PLACE, PIECE, STATE, size_of
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, gather
from duckstat.numerics.changes import Changes
from duckstat.runtime.jit import compiled, inlined

# Below these, copying each frame is quicker.
_FEWEST_FRAMES = 16
_SMALLEST_FRAME = 40
_CHANGES_FOR_A_FRAME = 64
_MOST_LISTS = 4096
_LEAVING = 0
_ENTERING = 1


class _Room(NamedTuple):
    """Each array has an item or a row for either side."""

    lists: np.ndarray  # still to be compared, each as its first piece and its bytes
    waiting: np.ndarray  # how many of those there are
    values: np.ndarray
    filled: np.ndarray  # how many of those there are


@inlined
def _add_values(room: _Room, side: int, address: Address, size: int) -> bool:
    start = room.filled[side]
    count = size // 8
    if start + count > room.values.shape[1]:
        return False
    for place in range(count):
        room.values[side, start + place] = at(address, FLOAT64)[place]
    room.filled[side] = start + count
    return True


@inlined
def _remove_list(room: _Room, side: int, place: int) -> None:
    last = room.waiting[side] - 1
    room.lists[side, place, 0] = room.lists[side, last, 0]
    room.lists[side, place, 1] = room.lists[side, last, 1]
    room.waiting[side] = last


@inlined
def _add_list(room: _Room, side: int, first: Address, size: int) -> None:
    """It cancels the same list on the other side."""
    for place in range(room.waiting[1 - side]):
        if room.lists[1 - side, place, 0] == first and room.lists[1 - side, place, 1] == size:
            _remove_list(room, 1 - side, place)
            return
    count = room.waiting[side]
    room.lists[side, count, 0] = first
    room.lists[side, count, 1] = size
    room.waiting[side] = count + 1


@inlined
def _next_to_open(room: _Room) -> tuple[int, int]:
    """The side and place of the largest list, which can be part of no other. If nothing can cancel, of the last."""
    if not room.waiting[_LEAVING] or not room.waiting[_ENTERING]:
        side = _LEAVING if room.waiting[_LEAVING] else _ENTERING
        return side, room.waiting[side] - 1
    largest = 0
    found = (0, 0)
    for side in range(2):
        for place in range(room.waiting[side]):
            if room.lists[side, place, 1] > largest:
                largest = room.lists[side, place, 1]
                found = (side, place)
    return found


@inlined
def _open_list(room: _Room, side: int, place: int) -> bool:
    """Replace a waiting list by its pieces. Returns False to give up."""
    address = room.lists[side, place, 0]
    left = room.lists[side, place, 1]
    _remove_list(room, side, place)
    while left:
        piece = at(address, PIECE)
        size = min(piece.size, left)
        if piece.source < 0 or room.waiting[side] == _MOST_LISTS:
            return False
        if piece.source:
            _add_list(room, side, piece.source, size)
        elif not _add_values(room, side, address + HEADER, size):
            return False
        address = piece.next
        left = left - size
    return True


@inlined
def _add_state(room: _Room, side: int, address: Address) -> None:
    state = at(address, STATE)
    if state.end:
        _add_list(room, side, state.first, size_of(state))
    else:
        _add_values(room, side, address + IN_PLACE, state.size)


@compiled
def _find_changes(states: np.ndarray, room: _Room, out: Changes) -> bool:
    written = 0
    for frame in range(len(states)):
        room.filled[_LEAVING] = room.filled[_ENTERING] = 0
        _add_state(room, _ENTERING, states[frame])
        if frame:
            _add_state(room, _LEAVING, states[frame - 1])
        while room.waiting[_LEAVING] or room.waiting[_ENTERING]:
            side, place = _next_to_open(room)
            if not _open_list(room, side, place):
                return False
        if written + room.filled[_LEAVING] + room.filled[_ENTERING] > len(out.values):
            return False
        matched = 0  # the values that stay come in the same order on both sides
        for place in range(room.filled[_LEAVING]):
            value = room.values[_LEAVING, place]
            if matched < room.filled[_ENTERING] and value == room.values[_ENTERING, matched]:
                matched += 1
            else:
                out.values[written] = value
                out.signs[written] = -1
                written = written + 1
        for place in range(matched, room.filled[_ENTERING]):
            out.values[written] = room.values[_ENTERING, place]
            out.signs[written] = 1
            written = written + 1
        out.ends[frame] = written
    return True


def _share_with_neighbors(states: np.ndarray) -> bool:
    state = gather(states, STATE)
    firsts = state["first"][state["end"] != 0]
    sources = gather(firsts, PIECE)["source"]
    is_shared = (sources[1:] > 0) & ((sources[1:] == sources[:-1]) | (sources[1:] == firsts[:-1]))
    return int(np.count_nonzero(is_shared)) > len(states) // 4


def changes_between(states: np.ndarray, n: np.ndarray) -> Changes | None:
    """Of states of one column with n values each. None unless they differ little from one to the next."""
    if len(n) < _FEWEST_FRAMES or n.mean() < _SMALLEST_FRAME or not _share_with_neighbors(states):
        return None
    most = 2 * n.max() + _CHANGES_FOR_A_FRAME * len(n)
    room = _Room(np.empty((2, _MOST_LISTS, 2), WORD), np.zeros(2, WORD), np.empty((2, n.max() + 4)), np.zeros(2, WORD))
    changes = Changes(np.empty(most), np.empty(most, np.int8), np.empty(len(n), WORD))
    if not _find_changes(np.ascontiguousarray(states), room, changes):
        return None
    return Changes(changes.values[: changes.ends[-1]], changes.signs[: changes.ends[-1]], changes.ends)
