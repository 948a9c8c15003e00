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

_FEWEST_FRAMES, _SMALLEST_FRAME = 16, 40  # below these, copying each frame is quicker
_CHANGES_FOR_A_FRAME, _MOST_LISTS = 64, 1024
_LEAVING, _ENTERING = 0, 1


class _Room(NamedTuple):
    lists: np.ndarray  # still to be compared, each as its first piece, its bytes and its side
    values: np.ndarray  # a row for each side
    filled: np.ndarray  # how many values each side has


@inlined
def _add_values(room: _Room, side: int, address: Address, size: int) -> bool:
    start, count = room.filled[side], size // 8
    if start + count > room.values.shape[1]:
        return False
    for place in range(count):
        room.values[side, start + place] = at(address, FLOAT64)[place]
    room.filled[side] = start + count
    return True


@inlined
def _remove_list(room: _Room, count: int, place: int) -> int:
    for field in range(3):
        room.lists[place, field] = room.lists[count - 1, field]
    return count - 1


@inlined
def _add_list(room: _Room, count: int, first: Address, size: int, side: int) -> int:
    """It cancels the same list on the other side. Returns how many are then waiting."""
    for place in range(count):
        if room.lists[place, 0] == first and room.lists[place, 1] == size and room.lists[place, 2] != side:
            return _remove_list(room, count, place)
    room.lists[count, 0], room.lists[count, 1], room.lists[count, 2] = first, size, side
    return count + 1


@inlined
def _open_largest(room: _Room, count: int) -> int:
    """Replace the largest waiting list by its pieces. Returns how many are then waiting, or -1 to give up."""
    largest = 0
    for place in range(1, count):
        largest = place if room.lists[place, 1] > room.lists[largest, 1] else largest
    address, left, side = room.lists[largest, 0], room.lists[largest, 1], room.lists[largest, 2]
    count = _remove_list(room, count, largest)
    while left:
        piece = at(address, PIECE)
        size = min(piece.size, left)
        if piece.source < 0 or count == _MOST_LISTS:
            return -1
        if piece.source:
            count = _add_list(room, count, piece.source, size, side)
        elif not _add_values(room, side, address + HEADER, size):
            return -1
        address, left = piece.next, left - size
    return count


@inlined
def _add_state(room: _Room, count: int, address: Address, side: int) -> int:
    state = at(address, STATE)
    if state.end:
        return _add_list(room, count, state.first, size_of(state), side)
    _add_values(room, side, address + IN_PLACE, state.size)
    return count


@compiled
def _find_changes(states: np.ndarray, room: _Room, out: Changes) -> bool:
    written = 0
    for frame in range(len(states)):
        room.filled[_LEAVING] = room.filled[_ENTERING] = 0
        count = _add_state(room, 0, states[frame], _ENTERING)
        if frame:
            count = _add_state(room, count, states[frame - 1], _LEAVING)
        while count > 0:
            count = _open_largest(room, count)
        if count < 0 or written + room.filled[_LEAVING] + room.filled[_ENTERING] > len(out.values):
            return False
        matched = 0  # the values that stay come in the same order on both sides
        for place in range(room.filled[_LEAVING]):
            value = room.values[_LEAVING, place]
            if matched < room.filled[_ENTERING] and value == room.values[_ENTERING, matched]:
                matched += 1
            else:
                out.values[written], out.signs[written], written = value, -1, written + 1
        for place in range(matched, room.filled[_ENTERING]):
            out.values[written], out.signs[written], written = room.values[_ENTERING, place], 1, written + 1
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
    room = _Room(np.empty((_MOST_LISTS, 3), WORD), np.empty((2, n.max() + 4)), np.zeros(2, WORD))
    changes = Changes(np.empty(most), np.empty(most, np.int8), np.empty(len(n), WORD))
    if not _find_changes(np.ascontiguousarray(states), room, changes):
        return None
    return Changes(changes.values[: changes.ends[-1]], changes.signs[: changes.ends[-1]], changes.ends)
