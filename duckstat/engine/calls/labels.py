"""Labels as doubles, so that accumulators handle one type only.

A label that a double holds exactly is its own code. Any other, text or a huge integer, is stored once per
call, and its code is `STORED` plus the address of that entry. Threads look entries up without a lock.
"""

import numpy as np
import pyarrow as pa

from duckstat.engine.api import arrays
from duckstat.engine.api.native import (
    WORD,
    Address,
    at,
    atomic_load,
    atomic_swap,
    copy_bytes,
    fill_bytes,
    gather,
    record,
)
from duckstat.engine.api.sqltypes import WIDE, Id, SqlType
from duckstat.engine.api.strings import INLINE, same_bytes
from duckstat.engine.memory.heap import CALL, allocate, deallocate_all, lock, unlock
from duckstat.runtime.jit import inlined

STORED = 2**53
NULL_BITS = 0x7FF8_0000_0000_07A2  # the NaN that stands for NULL, told from others where it matters

_ENTRY = record("head tail hash")  # a 16-byte string or integer; a long string's bytes follow
_TABLE_HEADER = record("mask")  # the slots follow, each the address of an entry or 0
_ENTRY_SIZE = _ENTRY.itemsize
_HEADER_SIZE = _TABLE_HEADER.itemsize
_LOCK = CALL.fields["label_lock"][1]  # type: ignore[index]
_TABLE = CALL.fields["labels"][1]  # type: ignore[index]


@inlined
def _slots_of(table: Address) -> Address:
    return table + _HEADER_SIZE


@inlined
def _probe(table: Address, head: int, tail: int, hash: int, length: int) -> tuple[Address, Address]:
    """The slot where a label is or belongs, and its entry or 0."""
    mask = at(table, _TABLE_HEADER).mask
    index = hash >> 1
    while True:
        slot = _slots_of(table) + 8 * (index & mask)
        address = atomic_load(slot)
        if not address:
            return slot, 0
        entry = at(address, _ENTRY)
        alike = entry.hash == hash and entry.head == head
        if alike and (same_bytes(entry.tail, tail, length) if length > INLINE else entry.tail == tail):
            return slot, address
        index += 1


@inlined
def _grow(call: Address) -> bool:
    """Move to a larger table. The old one stays, for threads that are still reading it."""
    old = at(call, CALL).labels
    old_size = at(old, _TABLE_HEADER).mask + 1 if old else 0
    size = max(256, 2 * old_size)
    table = allocate(call, _HEADER_SIZE + 8 * size)
    if not table:
        return False
    fill_bytes(table, 0, _HEADER_SIZE + 8 * size)
    at(table, _TABLE_HEADER).mask = size - 1
    slots = at(_slots_of(table), WORD)
    for old_index in range(old_size):
        address = at(_slots_of(old), WORD)[old_index]
        if address:
            index = at(address, _ENTRY).hash >> 1
            while slots[index & (size - 1)]:
                index += 1
            slots[index & (size - 1)] = address
    atomic_swap(call + _TABLE, table)
    return True


@inlined
def _insert(call: Address, head: int, tail: int, hash: int, length: int) -> Address:
    owner = at(call, CALL)
    if (not owner.labels or 2 * owner.label_count > at(owner.labels, _TABLE_HEADER).mask) and not _grow(call):
        return 0
    slot, address = _probe(owner.labels, head, tail, hash, length)
    if address:  # another thread came first
        return address
    address = allocate(call, _ENTRY_SIZE + (length if length > INLINE else 0))
    if address:
        entry = at(address, _ENTRY)
        entry.head = head
        entry.tail = tail
        entry.hash = hash
        if length > INLINE:
            entry.tail = address + _ENTRY_SIZE
            copy_bytes(entry.tail, tail, length)
        owner.label_count += 1
        atomic_swap(slot, address)
    return address


@inlined
def store(call: Address, head: int, tail: int, hash: int, length: int) -> float:
    """The code of a 16-byte label, or 0 past the memory limit. `length` is a string's, or -1."""
    hash = hash << 1 | (length < 0)  # an integer never passes for a string
    table = atomic_load(call + _TABLE)
    address = _probe(table, head, tail, hash, length)[1] if table else 0
    if not address:
        lock(call + _LOCK)
        address = _insert(call, head, tail, hash, length)
        unlock(call + _LOCK)
    return float(STORED + address) if address else 0.0


@inlined
def count_states(call: Address, change: int) -> None:
    """Free an aggregate's labels with its last state, or a prepared statement would keep those of every run."""
    owner = at(call, CALL)
    lock(call + _LOCK)
    owner.live_states += change
    if not owner.live_states:
        deallocate_all(call)
        owner.labels = owner.label_count = 0
    unlock(call + _LOCK)


def may_be_stored(type: SqlType) -> bool:
    """Whether a label of this type may be too large to be its own code."""
    return type.layout.kind != "f" and type.layout.itemsize >= 8


def decode_labels(type: SqlType, codes: np.ndarray, keep_nan: bool = False) -> pa.Array:
    """The labels that these codes stand for. NaN is NULL, unless `keep_nan` and it was NaN in a float column."""
    codes = np.ascontiguousarray(codes)
    if type.layout.kind == "f":
        return arrays.to_arrow(
            type, codes.astype(type.layout, copy=False), codes.view(WORD) != NULL_BITS if keep_nan else codes == codes
        )
    valid = ~np.isnan(codes)
    stored = codes >= STORED
    items = np.where(valid & ~stored, codes, 0).astype(WORD)
    if type.layout == WIDE or stored.any():
        wide = arrays.widen(items)
        wide[stored] = gather(codes[stored].astype(WORD) - STORED, WIDE)
        items = wide if type.layout == WIDE else wide["low"]
    return arrays.to_arrow(type, items.astype(type.layout, copy=False), valid)


def sorts_by_code(type: SqlType, codes: np.ndarray) -> bool:
    return type.layout.kind == "f" or (type.id != Id.VARCHAR and not (codes >= STORED).any())
