"""Another accumulator's state for each label, or each combination of labels, met in a group.

A cell is its labels followed by its state. The first two cells lie in the state itself, so a two-sample test
allocates nothing. More move to a block that holds a hash index, then the cells. Labels are stored with their
bits inverted, so that 0 marks an unused cell.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from duckstat.accumulators.base import Accumulator, Part, Source, input_of, one_state
from duckstat.accumulators.cells import Cells, IdCells
from duckstat.accumulators.factor import Factor
from duckstat.accumulators.packing import Packer, Unpacker, damaged
from duckstat.accumulators.sums import Count
from duckstat.engine.api.masks import mark_equal, mask_size
from duckstat.engine.api.native import (
    FLOAT64,
    WORD,
    Address,
    at,
    copy_bytes,
    fill_bytes,
    gather,
    invoke,
    mix,
    record,
    stack,
)
from duckstat.engine.calls.aggregates import DONE, FULL, PART, copy_marked_rows
from duckstat.engine.calls.labels import STORED
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.memory.heap import allocate, deallocate, free, malloc
from duckstat.runtime.intrinsics import bits, either, from_bits, prefetch_address
from duckstat.runtime.jit import Kernel, compiled, inlined
from duckstat.runtime.lanes import LANES

MOST_CELLS = 100_000
UNLIMITED = 1 << 30  # as many as the index can number; in practice the memory limit comes first

_STATE = record("count capacity block multiplier shift")  # the last two make the hash function
_HEADER = _STATE.itemsize
_INLINE = 2
_SLOT = np.dtype(np.int32)  # of the index: a cell's number plus 1, or 0
_SLOT_SIZE = _SLOT.itemsize
_SLOTS_PER_CELL = 4
_FIRST_SHIFT = 64 - (2 * _INLINE * _SLOTS_PER_CELL - 1).bit_length()
_PERFECT_UP_TO = 16
_FEW_CELLS = 8
_HAS_NEW_LABEL = -1  # beside the statuses of a kernel
_ROWS_AT_ONCE = 256  # so that the cells that were found are still in the processor's cache when they are updated
_CACHED_CELLS = 4096  # a state with more is unlikely to be in that cache
_AHEAD = 8  # cells
_INDEX_BYTES = _SLOTS_PER_CELL * _SLOT_SIZE


@inlined
def _key(label: float) -> int:
    return ~bits(label + 0.0)  # -0.0 and 0.0 are one label


@inlined
def _cells(address: Address) -> Address:
    state = at(address, _STATE)
    return state.block + state.capacity * _INDEX_BYTES if state.block else address + _HEADER


@inlined
def _state_in(cell: Any, labels: int) -> Any:
    return cell + 8 * labels


@inlined
def _differs(a: Address, b: Address, width: int) -> bool:
    difference = 0
    for index in range(width):
        difference |= at(a, WORD)[index] ^ at(b, WORD)[index]
    return difference != 0


@inlined
def _home(state: Any, key: Address, width: int) -> int:
    hash = 0
    for index in range(width):
        hash = (hash ^ at(key, WORD)[index] ^ at(key, WORD)[index] >> 32) * state.multiplier
    return np.int64(np.uint64(hash) >> np.uint64(state.shift))  # type: ignore[return-value]


@inlined
def _probe(state: Any, key: Address, width: int, cell_size: int) -> tuple[int, Address]:
    """The key's slot in the index, and its cell or 0."""
    slot = _home(state, key, width)
    slots = state.capacity * _SLOTS_PER_CELL
    cells = state.block + state.capacity * _INDEX_BYTES
    while True:
        number = at(state.block, _SLOT)[slot]
        cell = cells + (number - 1) * cell_size
        if not number or not _differs(cell, key, width):
            return slot, cell if number else 0
        slot = (slot + 1) & (slots - 1)


@inlined
def _find_inline(address: Address, key: Address, width: int, cell_size: int) -> Address:
    cell = address + _HEADER
    cell = either(_differs(cell, key, width), cell + cell_size, cell)
    return 0 if _differs(cell, key, width) else cell


@inlined
def _find(address: Address, key: Address, width: int, cell_size: int) -> Address:
    state = at(address, _STATE)
    return _probe(state, key, width, cell_size)[1] if state.block else _find_inline(address, key, width, cell_size)


@inlined
def _index(state: Any, number: int, width: int, cell_size: int) -> bool:
    """Enter a cell in the index. Returns whether another had taken its slot."""
    key = state.block + state.capacity * _INDEX_BYTES + number * cell_size
    slot = _probe(state, key, width, cell_size)[0]
    at(state.block, _SLOT)[slot] = number + 1
    return slot != _home(state, key, width)


@Kernel
def _find_or_add(call: Address, address: Address, key: Address, width: int, cell_size: int) -> Address:
    """The key's cell, or 0 if memory ran out. Adding a cell may move the others."""
    cell = _find(address, key, width, cell_size)
    state = at(address, _STATE)
    if cell:
        return cell
    stale = state.count == max(state.capacity, _INLINE)
    if stale:
        capacity = 2 * state.count
        block = allocate(call, capacity * (_INDEX_BYTES + cell_size))
        if not block:
            return 0
        copy_bytes(block + capacity * _INDEX_BYTES, _cells(address), state.count * cell_size)
        fill_bytes(address + _HEADER, 0, _INLINE * cell_size)  # so that no key is found there
        if state.block:
            deallocate(call, state.block)
        state.shift = state.shift - 1 if state.block else _FIRST_SHIFT
        state.block = block
        state.capacity = capacity
    cell = _cells(address) + state.count * cell_size
    fill_bytes(cell, 0, cell_size)
    copy_bytes(cell, key, 8 * width)
    state.count += 1
    is_small = state.count <= _PERFECT_UP_TO
    if state.block and (stale or (_index(state, state.count - 1, width, cell_size) and is_small)):
        tries = 16 if is_small else 1  # for a hash without collisions, each of which would cost mispredicted branches
        for _ in range(tries):
            state.multiplier = mix(state.multiplier, 1) | 1
            collided = False
            fill_bytes(state.block, 0, state.capacity * _INDEX_BYTES)
            for number in range(state.count):
                collided |= _index(state, number, width, cell_size)
            if not collided:
                break
    return cell


@inlined
def _cell_size(part: Any) -> int:
    return 8 * part.width + at(part.inner, PART).size


@inlined
def _find_all(states: Address, keys: Address, width: int, cell_size: int, count: int, out: Address) -> bool:
    """Write the address of each row's inner state, or 0 where it has no cell yet, and say if all have one."""
    complete = True
    for row in range(count):
        cell = _find(at(states, WORD)[row], keys + 8 * width * row, width, cell_size)
        at(out, WORD)[row] = _state_in(cell, width)
        if not cell:
            complete = False
            at(out, WORD)[row] = 0
    return complete


@inlined
def _prefetch_slot(address: Address, key: Address, width: int) -> None:
    """So that the processor waits for many at once."""
    state = at(address, _STATE)
    prefetch_address(state.block + _home(state, key, width) * _SLOT_SIZE)


@inlined
def _prefetch_cell(address: Address, key: Address, width: int, cell_size: int) -> None:
    """Some time after its slot."""
    state = at(address, _STATE)
    if state.block:
        prefetch_address(_cells(address) + (at(state.block, _SLOT)[_home(state, key, width)] - 1) * cell_size)


@inlined
def _find_all_inline(states: Address, keys: Address, cell_size: int, count: int, out: Address) -> bool:
    """For one label, without a branch. Returns whether every row's cell lies in its state."""
    difference = 0
    for row in range(count):
        key = at(keys, WORD)[row]
        soon = at(states, WORD)[min(row + 4 * _AHEAD, count - 1)] + _HEADER
        prefetch_address(soon)
        prefetch_address(soon + cell_size)
        prefetch_address(soon + 2 * cell_size - 8)
        first = at(states, WORD)[row] + _HEADER
        cell = either(at(first, WORD)[0] == key, first, first + cell_size)
        difference |= at(cell, WORD)[0] ^ key
        at(out, WORD)[row] = _state_in(cell, 1)
    return difference == 0


@inlined
def _locate(call: Address, part: Any, states: Address, keys: Address, count: int, out: Address) -> int:
    width = part.width
    cell_size = _cell_size(part)
    cell_count = at(at(states, WORD)[0], _STATE).count if count else 0
    if width == 1 and cell_count <= _INLINE and _find_all_inline(states, keys, cell_size, count, out):
        return DONE
    if cell_count > _CACHED_CELLS:
        for row in range(count):
            _prefetch_slot(at(states, WORD)[row], keys + 8 * width * row, width)
        for row in range(count):
            _prefetch_cell(at(states, WORD)[row], keys + 8 * width * row, width, cell_size)
    while True:
        if width == 1:  # the same call, which the compiler unrolls for the usual widths
            complete = _find_all(states, keys, 1, cell_size, count, out)
        elif width == 2:
            complete = _find_all(states, keys, 2, cell_size, count, out)
        else:
            complete = _find_all(states, keys, width, cell_size, count, out)
        if complete:
            return DONE
        moved = False
        for row in range(count):
            if not at(out, WORD)[row]:
                state = at(states, WORD)[row]
                block = at(state, _STATE).block
                cell = invoke(part.helper, (call, state, keys + 8 * width * row, width, cell_size))
                if not cell or at(state, _STATE).count > part.setting:
                    return state if cell else FULL
                at(out, WORD)[row] = _state_in(cell, width)
                moved |= at(state, _STATE).block != block
        if not moved:
            return DONE


@inlined
def _column_count(part: Any) -> int:
    """Enough for an array of the addresses of the columns that it uses."""
    return at(part.used, WORD)[part.used_count - 1] + 1


@inlined
def _update_each_cell(call: Address, part: Any, state: Address, columns: Address, count: int) -> int:
    """Give each cell of one state its rows as a batch of their own, which the inner accumulator can reduce at once."""
    inner = at(part.inner, PART)
    cell_count = at(state, _STATE).count
    labels = at(columns, WORD)[at(part.inputs, WORD)[0]]
    column_size = 8 * (count + LANES)
    masks = malloc(cell_count * mask_size(count) + 8 * _column_count(part) + column_size * (inner.used_count + 1))
    if not masks:
        return FULL
    own_columns = masks + cell_count * mask_size(count)
    own_states = own_columns + 8 * _column_count(part)
    sizes = at(stack(), WORD)
    total = 0
    for number in range(cell_count):
        label = from_bits(~at(_cells(state) + number * _cell_size(part), WORD)[0])
        sizes[number] = mark_equal(labels, count, label, masks + number * mask_size(count))
        total += sizes[number]
    status = DONE if total == count else _HAS_NEW_LABEL
    for number in range(cell_count):
        size = sizes[number]
        if status == DONE and size:
            own_state = _state_in(_cells(state) + number * _cell_size(part), 1)
            for row in range(size):
                at(own_states, WORD)[row] = own_state
            mask = masks + number * mask_size(count)
            copy_marked_rows(inner, columns, count, mask, own_states + column_size, own_columns)
            status = invoke(inner.update, (call, part.inner, own_states, own_columns, size))
    free(masks)
    return status


@inlined
def _update_rows(call: Address, part: Any, states: Address, columns: Address, count: int, room: Address) -> int:
    width = part.width
    keys = room + 8 * count
    for index in range(width):
        labels = input_of(part, columns, index)
        if width == 1:  # as below, but it vectorises
            for row in range(count):
                at(keys, WORD)[row] = _key(labels[row])
        else:
            for row in range(count):
                at(keys, WORD)[row * width + index] = _key(labels[row])
    status = _locate(call, part, states, keys, count, room)
    return invoke(at(part.inner, PART).update, (call, part.inner, room, columns, count)) if status == DONE else status


@Kernel
def _update(call: Address, address: Address, states: Address, columns: Address, count: int) -> int:
    part = at(address, PART)
    state = at(states, WORD)[0]
    if part.width == 1 and at(state, _STATE).count <= _FEW_CELLS and one_state(states, count):
        status = _update_each_cell(call, part, state, columns, count)
        if status != _HAS_NEW_LABEL:
            return status
    own_columns = malloc(8 * _column_count(part) + 8 * min(count, _ROWS_AT_ONCE) * (part.width + 1))
    if not own_columns:
        return FULL
    room = own_columns + 8 * _column_count(part)
    for start in range(0, count, _ROWS_AT_ONCE):
        for index in range(part.used_count):
            column = at(part.used, WORD)[index]
            at(own_columns, WORD)[column] = at(columns, WORD)[column] + 8 * start
        status = _update_rows(call, part, states + 8 * start, own_columns, min(count - start, _ROWS_AT_ONCE), room)
        if status != DONE:
            break
    free(own_columns)
    return status


@Kernel
def _combine(call: Address, address: Address, source: Address, target: Address) -> int:
    part = at(address, PART)
    width = part.width
    cell_size = _cell_size(part)
    count = at(source, _STATE).count
    for number in range(count):
        key = _cells(source) + number * cell_size
        if count > _CACHED_CELLS and number + 2 * _AHEAD < count:
            _prefetch_slot(target, key + 2 * _AHEAD * cell_size, width)
            _prefetch_cell(target, key + _AHEAD * cell_size, width, cell_size)
        cell = invoke(part.helper, (call, target, key, width, cell_size))
        if not cell or not invoke(
            at(part.inner, PART).combine, (call, part.inner, _state_in(key, width), _state_in(cell, width))
        ):
            return FULL
        if at(target, _STATE).count > part.setting:
            return target
    return DONE


@Kernel
def _destroy(call: Address, address: Address, state_address: Address) -> None:
    part = at(address, PART)
    state = at(state_address, _STATE)
    destroy = at(part.inner, PART).destroy
    if destroy:
        for number in range(state.count):
            invoke(
                destroy, (call, part.inner, _state_in(_cells(state_address) + number * _cell_size(part), part.width))
            )
    if state.block:
        deallocate(call, state.block)
    state.count = state.capacity = state.block = 0


@Kernel
def _list_cells(states: Address, count: int, cell_size: int, out: Address) -> None:
    listed = 0
    for group in range(count):
        state = at(states, WORD)[group]
        for number in range(at(state, _STATE).count):
            at(out, WORD)[listed] = _cells(state) + number * cell_size
            listed += 1


@compiled
def _add_cells(call: Address, part: Address, states: np.ndarray, keys: np.ndarray, out: np.ndarray) -> int:
    addresses = np.int64(states.ctypes.data), np.int64(keys.ctypes.data), np.int64(out.ctypes.data)
    return _locate(call, at(part, PART), addresses[0], addresses[1], len(out), addresses[2])  # type: ignore[arg-type]


class PerLabel(Accumulator):
    """`PerLabel(grp, ..., keep=Moments(x))`, read as `Cells`. A group may have `most` cells."""

    update = _update
    combine = _combine
    destroy = _destroy
    helper = _find_or_add

    def __init__(
        self,
        *labels: Source,
        keep: Accumulator,
        most: int = MOST_CELLS,
        requires: Sequence[Source] | None = None,
    ) -> None:
        super().__init__(*labels, requires=requires)
        self.inner = keep
        self.setting = most

    def state_size(self, part: Part) -> int:
        return _HEADER + _INLINE * self._cell_size(part)

    @staticmethod
    def _cell_size(part: Part) -> int:
        assert part.inner
        return 8 * len(part.columns) + part.inner.size

    def _addresses(self, part: Part, states: np.ndarray) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """How many cells each state has, their codes of each label, and the addresses of their inner states."""
        states = np.ascontiguousarray(states)
        sizes = gather(states, _STATE)["count"]
        width = len(part.columns)
        cells = np.empty(sizes.sum(), WORD)
        _list_cells(states.ctypes.data, len(states), self._cell_size(part), cells.ctypes.data)
        codes = [(~gather(cells + 8 * index, WORD)).view(FLOAT64) for index in range(width)]
        return sizes, codes, cells + 8 * width

    def cells(self, part: Part, states: np.ndarray) -> Cells[np.ndarray]:
        """The cells, each with the address of its state."""
        sizes, codes, inner_states = self._addresses(part, states)
        factors = list(map(Factor.of, part.columns, codes))
        group = np.repeat(np.arange(len(states)), sizes)
        order = np.lexsort([*(factor.codes for factor in reversed(factors)), group])
        return Cells(sizes, [factor[order] for factor in factors], inner_states[order])

    def read(self, part: Part, states: np.ndarray) -> Any:
        assert part.inner
        cells = self.cells(part, states)
        return Cells(cells.sizes, cells.factors, part.inner.read(cells.states))

    def pack(self, part: Part, states: np.ndarray, out: Packer) -> None:
        assert part.inner
        sizes, codes, inner_states = self._addresses(part, states)
        cells = out.nested(sizes)
        for column, own in zip(part.columns, codes, strict=True):
            cells.write_column(column, own)
        part.inner.pack(inner_states, cells)

    def unpack(self, part: Part, states: np.ndarray, stored: Unpacker) -> None:
        assert part.inner
        sizes, cells = stored.nested()
        codes = np.column_stack([cells.read_column(column) for column in part.columns]) + 0.0
        keys = ~codes.view(WORD)
        of_numbers = codes[:, [not column.is_label for column in part.columns]]
        if not keys.all() or (of_numbers >= STORED).any():  # which would be taken for an address
            raise damaged("it has an impossible label")
        owners = np.repeat(states, sizes)
        inner_states = np.empty(len(keys), WORD)
        part.check(_add_cells(part.call.address, part.address, owners, keys, inner_states))
        part.inner.unpack(inner_states, cells)

    def past_limit(self, part: Part, state: Address) -> WrongCall:
        names = " and ".join(column.name for column in part.columns)
        found = "has" if len(part.columns) == 1 else "have"
        kind = "labels" if len(part.columns) == 1 else "combinations of labels"
        return WrongCall(
            f"{names} {found} more than {self.setting:,} distinct {kind} in one group, which is the limit. "
            "Was an id or a measurement passed as a label? Bin it, or move it to GROUP BY."
        )


class PerId(PerLabel):
    """`PerId(user, keep=Totals(x))`, read as `IdCells`."""

    def read(self, part: Part, states: np.ndarray) -> IdCells:
        assert part.inner
        sizes, [ids], inner_states = self._addresses(part, states)
        return IdCells(sizes, [], part.inner.read(inner_states), ids, part.columns[0])


class LabelLimit(PerLabel):
    """Refuses a group in which a column has more than `most` labels. The statistic does not see it."""

    is_read = False

    def __init__(self, label: Source, most: int, requires: Sequence[Source] | None = None) -> None:
        super().__init__(label, keep=Count(), most=most, requires=requires)
