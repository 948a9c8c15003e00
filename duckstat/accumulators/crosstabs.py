"""Counts and sums for each level of some label columns, and for each combination of the levels of a few of them.

There is a hash table for each set of columns. `PerLabel` could keep the same, but takes five times as long when there
are hundreds of sets: here a column is hashed once for all of them. A cell is its key, its count and its sums. The key
is the sum of its labels' hashes, which has 62 bits and is taken for unique. NULL is a level.
"""

import itertools
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from duckstat.accumulators.base import Accumulator, Part, Source, input_of, one_state
from duckstat.accumulators.packing import Packer, Unpacker, damaged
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
from duckstat.engine.calls.aggregates import DONE, FULL, PART
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.labels import NULL_BITS
from duckstat.engine.memory.heap import allocate, deallocate, free, malloc
from duckstat.runtime.intrinsics import bits, either
from duckstat.runtime.jit import Kernel, compiled, inlined
from duckstat.runtime.lanes import add_quad
from duckstat.runtime.threads import interruptible

NO_COLUMN = -1  # fills up a set that has fewer columns than the largest
_TABLE = record("block capacity count")
_TABLE_SIZE = _TABLE.itemsize
_PLAN = record("labels depth tables")  # followed by the `depth` columns of each table
_PLAN_SIZE = _PLAN.itemsize
_BATCH = record("count has_one_state hashes addends keys guesses rows_left")  # the last five are addresses of arrays
_FIRST_CAPACITY = 8
_SLOTS_PER_CELL = 4  # at least, so that few cells lie further from their own slot than the next
_QUAD = 32  # the bytes of four doubles. A cell has a whole number of them.
_CACHE_LINE = 64
_ODD_STRIDE = 0x9E3779B1


@cache
def column_sets(labels: int, depth: int) -> np.ndarray:
    """A row for each table. The single columns come first."""
    sets = (itertools.combinations(range(labels), size) for size in range(1, depth + 1))
    return np.array([[*each, *[NO_COLUMN] * (depth - len(each))] for each in itertools.chain(*sets)], WORD)


@cache
def _plan(labels: int, depth: int) -> np.ndarray:
    """It is never freed, since parts keep its address."""
    sets = column_sets(labels, depth)
    return np.concatenate([[labels, depth, len(sets)], sets.ravel()])


@inlined
def _column_in(part: Any, table: int, place: int) -> int:
    return at(part.setting + _PLAN_SIZE, WORD)[table * at(part.setting, _PLAN).depth + place]


@inlined
def _sum_count(part: Any) -> int:
    """The count is one of them."""
    return 1 + part.width - at(part.setting, _PLAN).labels


@inlined
def _cell_size(part: Any) -> int:
    return _QUAD * (_sum_count(part) // 4 + 1)


@inlined
def _cells_of(table: Any) -> Address:
    return table.block + _CACHE_LINE - 1 & -_CACHE_LINE


@inlined
def _labels_of(part: Any, table: Any, cell: Address) -> Any:
    """They lie after all the cells, so that those take less of the processor's cache."""
    slot = (cell - _cells_of(table)) // _cell_size(part)
    return _cells_of(table) + table.capacity * _cell_size(part) + 8 * slot * at(part.setting, _PLAN).depth


@inlined
def _hash(column: int, label: float) -> int:
    return mix(mix(mix(0, column + 1), NULL_BITS if np.isnan(label) else bits(label + 0.0)), column)


@inlined
def _as_key(hash: int) -> int:
    """It has the bits of an ordinary double other than 0, so that adding 0.0 to it changes nothing."""
    return hash & ~(1 << 62) | 1 << 61


@inlined
def _cell_for(table: Any, key: int, cell_size: int) -> Address:
    """The key's cell, or the empty one where it belongs."""
    slot = key
    while True:
        cell = _cells_of(table) + (slot & table.capacity - 1) * cell_size
        if at(cell, WORD)[0] == key or not at(cell, WORD)[0]:
            return cell
        slot += 1


@inlined
def _grow(call: Address, part: Any, table: Any) -> bool:
    old = at(stack(), _TABLE)
    old.block = table.block
    old.capacity = table.capacity
    cell_size = _cell_size(part)
    labels_size = 8 * at(part.setting, _PLAN).depth
    capacity = max(2 * old.capacity, _FIRST_CAPACITY)
    size = _CACHE_LINE + capacity * (cell_size + labels_size)
    block = allocate(call, size)
    if not block:
        return False
    fill_bytes(block, 0, size)
    table.block = block
    table.capacity = capacity
    for source in range(_cells_of(old), _cells_of(old) + old.capacity * cell_size, cell_size):
        if at(source, WORD)[0]:
            cell = _cell_for(table, at(source, WORD)[0], cell_size)
            copy_bytes(cell, source, cell_size)
            copy_bytes(_labels_of(part, table, cell), _labels_of(part, old, source), labels_size)
    if old.block:
        deallocate(call, old.block)
    return True


@Kernel
def _add(call: Address, address: Address, table_address: Address, key: int, addends: Address, labels: Address) -> int:
    """`addends` is like a cell, and its first word is passed over."""
    part = at(address, PART)
    table = at(table_address, _TABLE)
    if _SLOTS_PER_CELL * table.count >= table.capacity and not _grow(call, part, table):
        return FULL
    cell = _cell_for(table, key, _cell_size(part))
    if not at(cell, WORD)[0]:
        at(cell, WORD)[0] = key
        copy_bytes(_labels_of(part, table, cell), labels, 8 * at(part.setting, _PLAN).depth)
        table.count += 1
    for index in range(1, 1 + _sum_count(part)):
        at(cell, FLOAT64)[index] += at(addends, FLOAT64)[index]
    return DONE


@inlined
def _add_to_known_cells(table: Any, batch: Any, cell_size: int) -> int:
    """Of a batch for one state, the rows whose cell is in its own slot or the next. The others are listed, and counted.

    The first loop has no branch, so that the processor waits for many cells at once.
    """
    cells = _cells_of(table)
    last = table.capacity - 1
    keys = at(batch.keys, WORD)
    guesses = at(batch.guesses, WORD)
    rows_left = at(batch.rows_left, WORD)
    addends = batch.addends
    for row in range(batch.count):
        home = cells + (keys[row] & last) * cell_size
        guesses[row] = either(at(home, WORD)[0] == keys[row], home, cells + (keys[row] + 1 & last) * cell_size)
    left = 0
    for row in range(batch.count):
        cell = guesses[row]
        if at(cell, WORD)[0] == keys[row]:
            for offset in range(0, cell_size, _QUAD):
                add_quad(cell + offset, addends + row * cell_size + offset)
        else:
            rows_left[left] = row
            left += 1
    return left


@inlined
def _write_keys(part: Any, number: int, batch: Any) -> None:
    keys = at(batch.keys, WORD)
    count = batch.count
    fill_bytes(batch.keys, 0, 8 * count)
    for place in range(at(part.setting, _PLAN).depth):
        if _column_in(part, number, place) != NO_COLUMN:
            hashes = at(batch.hashes + 8 * count * _column_in(part, number, place), WORD)
            for row in range(count):
                keys[row] += hashes[row]
    for row in range(count):
        keys[row] = _as_key(keys[row])


@inlined
def _update_table(call: Address, address: Address, number: int, states: Address, columns: Address, batch: Any) -> int:
    part = at(address, PART)
    _write_keys(part, number, batch)
    first_table = at(at(states, WORD)[0] + number * _TABLE_SIZE, _TABLE)
    takes_all = not (batch.has_one_state and first_table.block)
    if takes_all:
        left = batch.count
    elif _cell_size(part) == _QUAD:  # the same call, which the compiler makes quicker
        left = _add_to_known_cells(first_table, batch, _QUAD)
    else:
        left = _add_to_known_cells(first_table, batch, _cell_size(part))
    labels = stack()
    for place_in_list in range(left):
        row = place_in_list if takes_all else at(batch.rows_left, WORD)[place_in_list]
        for place in range(at(part.setting, _PLAN).depth):
            column = _column_in(part, number, place)
            at(labels, FLOAT64)[place] = 0.0 if column == NO_COLUMN else input_of(part, columns, column)[row]
        table = at(states, WORD)[row] + number * _TABLE_SIZE
        addends = batch.addends + row * _cell_size(part)
        if not invoke(part.helper, (call, address, table, at(batch.keys, WORD)[row], addends, labels)):
            return FULL
    return DONE


@inlined
def _read_batch(part: Any, columns: Address, batch: Any) -> None:
    labels = at(part.setting, _PLAN).labels
    count = batch.count
    for column in range(labels):
        codes = input_of(part, columns, column)
        hashes = at(batch.hashes + 8 * count * column, WORD)
        for row in range(count):
            hashes[row] = _hash(column, codes[row])
    fill_bytes(batch.addends, 0, count * _cell_size(part))
    for row in range(count):
        addends = at(batch.addends + row * _cell_size(part), FLOAT64)
        addends[1] = 1
        for column in range(labels, part.width):
            addends[2 + column - labels] = input_of(part, columns, column)[row]


@Kernel
def _update(call: Address, address: Address, states: Address, columns: Address, count: int) -> int:
    part = at(address, PART)
    plan = at(part.setting, _PLAN)
    block = malloc(_CACHE_LINE + count * (_cell_size(part) + 8 * (3 + plan.labels)))
    if not block:
        return FULL
    batch = at(stack(), _BATCH)
    batch.count = count
    batch.has_one_state = one_state(states, count)
    batch.addends = block + _CACHE_LINE - 1 & -_CACHE_LINE
    batch.keys = batch.addends + count * _cell_size(part)
    batch.guesses = batch.keys + 8 * count
    batch.rows_left = batch.guesses + 8 * count
    batch.hashes = batch.rows_left + 8 * count
    _read_batch(part, columns, batch)
    status = DONE
    for number in range(plan.tables):
        if status == DONE:
            status = _update_table(call, address, number, states, columns, batch)
    free(block)
    return status


@Kernel
def _combine(call: Address, address: Address, source: Address, target: Address) -> int:
    part = at(address, PART)
    for offset in range(0, part.size, _TABLE_SIZE):
        table = at(source + offset, _TABLE)
        for turn in range(table.capacity):
            slot = turn * _ODD_STRIDE & table.capacity - 1  # in their own order, they would pile up in a smaller table
            cell = _cells_of(table) + slot * _cell_size(part)
            key = at(cell, WORD)[0]
            if key and not invoke(
                part.helper, (call, address, target + offset, key, cell, _labels_of(part, table, cell))
            ):
                return FULL
    return DONE


@Kernel
def _destroy(call: Address, part: Address, state: Address) -> None:
    for offset in range(0, at(part, PART).size, _TABLE_SIZE):
        if at(state + offset, _TABLE).block:
            deallocate(call, at(state + offset, _TABLE).block)
    fill_bytes(state, 0, at(part, PART).size)


@compiled
def _copy_cells(address: Address, tables: np.ndarray, sums: np.ndarray, labels: np.ndarray) -> None:
    part = at(address, PART)
    copied = 0
    for table in tables:
        for cell in range(_cells_of(table), _cells_of(table) + table.capacity * _cell_size(part), _cell_size(part)):
            if at(cell, WORD)[0]:
                copy_bytes(np.int64(sums[copied].ctypes.data), cell + 8, 8 * sums.shape[1])
                copy_bytes(np.int64(labels[copied].ctypes.data), _labels_of(part, table, cell), 8 * labels.shape[1])
                copied += 1


@compiled
def _add_stored(
    call: Address, address: Address, number: int, states: np.ndarray, sums: np.ndarray, labels: np.ndarray
) -> int:
    """Their keys are found anew, since a label's code holds only within one call."""
    part = at(address, PART)
    for row in range(len(states)):
        hash = 0
        for place in range(labels.shape[1]):
            if _column_in(part, number, place) != NO_COLUMN:
                hash += _hash(_column_in(part, number, place), labels[row, place])
        table = states[row] + number * _TABLE_SIZE
        addends = np.int64(sums[row].ctypes.data) - 8
        if not invoke(part.helper, (call, address, table, _as_key(hash), addends, np.int64(labels[row].ctypes.data))):
            return FULL
    return DONE


@dataclass(frozen=True)
class Crossed:
    """The cells of all tables, for one group after another."""

    group: np.ndarray
    table: np.ndarray  # a row of `column_sets`
    codes: np.ndarray  # the engine's, of each cell's label in each of its table's columns
    sums: np.ndarray  # a row for the count, and one for each value


class Crosstabs(Accumulator):
    """`Crosstabs(labels, x, ..., depth=2)`, read as `Crossed`."""

    update = _update
    combine = _combine
    destroy = _destroy
    helper = _add

    def __init__(self, *inputs: Source, labels: int, depth: int) -> None:
        """The first so many columns of the `inputs` are the `labels`."""
        super().__init__(*inputs)
        self.labels = labels
        self.depth = depth
        self.setting = _plan(labels, depth).ctypes.data

    def _label_columns(self, part: Part) -> list[list[Column]]:
        sets = column_sets(self.labels, self.depth).tolist()
        return [[part.columns[column] for column in each if column != NO_COLUMN] for each in sets]

    def _sum_count(self, part: Part) -> int:
        return 1 + len(part.columns) - self.labels

    def state_size(self, part: Part) -> int:
        return _TABLE_SIZE * len(column_sets(self.labels, self.depth))

    def _cells(self, part: Part, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How many each of these tables has, and for each cell a row of sums and a row of labels."""
        tables = gather(addresses, _TABLE)
        sums = np.empty((tables["count"].sum(), self._sum_count(part)))
        labels = np.empty((len(sums), self.depth))
        _copy_cells(part.address, tables, sums, labels)
        return tables["count"], sums, labels

    def read(self, part: Part, states: np.ndarray) -> Crossed:
        offsets = np.arange(0, part.size, _TABLE_SIZE)
        counts, sums, labels = self._cells(part, np.add.outer(states, offsets).ravel())
        group, table = np.divmod(np.repeat(np.arange(len(counts)), counts), len(offsets))
        return Crossed(group, table, labels, sums.T)

    def pack(self, part: Part, states: np.ndarray, out: Packer) -> None:
        for number, columns in interruptible(enumerate(self._label_columns(part))):
            counts, sums, labels = self._cells(part, states + number * _TABLE_SIZE)
            members = out.nested(counts)
            members.write(sums)
            for column, codes in zip(columns, labels.T, strict=False):
                members.write_column(column, np.ascontiguousarray(codes))

    def unpack(self, part: Part, states: np.ndarray, stored: Unpacker) -> None:
        for number, columns in interruptible(enumerate(self._label_columns(part))):
            counts, members = stored.nested()
            sums = members.read(np.dtype((FLOAT64, (self._sum_count(part),))))
            if not (sums[:, 0] >= 1).all():
                raise damaged("it has an impossible count")
            labels = np.zeros((len(sums), self.depth))
            for place, column in enumerate(columns):
                labels[:, place] = members.read_column(column)
            part.check(_add_stored(part.call.address, part.address, number, np.repeat(states, counts), sums, labels))
