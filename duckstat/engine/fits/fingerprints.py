"""A 64-bit hash of each row of a nested vector, so that a stored fit is parsed once and then recognised.

The cost follows the distinct lists in a batch, not the rows that refer to them.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from duckstat.engine.api.capi import Handle
from duckstat.engine.api.native import BYTE, WORD, Address, at, fill_bytes, invoke, mix, record, stack
from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.api.strings import hash_of
from duckstat.engine.api.vectors import VIEW, child_of, is_valid, load_view, position
from duckstat.engine.calls.call import Call
from duckstat.engine.memory.heap import free, malloc
from duckstat.runtime.jit import Kernel, inlined

_NODE = record("kernel width field children child_count")  # `width` is an item's bytes, or one of:
_STRING, _STRUCT, _LIST = -1, -2, -3
_NODE_SIZE = _NODE.itemsize


@inlined
def _hash_item(item: Address, width: int) -> int:
    if width == _STRING:
        return hash_of(item)
    if width >= 8:
        return mix(mix(1, at(item, WORD)[0]), at(item, WORD)[1] if width > 8 else 0)
    value = 0
    for index in range(width):
        value = value << 8 | at(item, BYTE)[index]
    return value


@inlined
def _hash_lists(node: Address, vector: Handle, view: Any, rows: Address, count: int, out: Address) -> int:
    slots = 4096 if view.selection and count > 1 else 1  # without a selection, no list comes twice
    scratch = malloc(8 * (slots + 3 * count))
    if not scratch:
        return 0
    fill_bytes(scratch, 0, 8 * slots)
    memo, which = at(scratch, WORD), at(scratch + 8 * slots, WORD)
    entries, hashes = at(scratch + 8 * (slots + count), WORD), at(scratch + 8 * (slots + 2 * count), WORD)
    distinct = total = 0
    for index in range(count):
        place, which[index] = position(view, at(rows, WORD)[index]), -1
        if is_valid(view, place):
            entry = view.data + 16 * place
            slot = mix(0, at(entry, WORD)[0]) & (slots - 1)
            seen = at(entries[memo[slot] - 1] if memo[slot] else entry, WORD)
            if not memo[slot] or seen[0] != at(entry, WORD)[0] or seen[1] != at(entry, WORD)[1]:
                entries[distinct], memo[slot] = entry, distinct + 1
                distinct, total = distinct + 1, total + at(entry, WORD)[1]
            which[index] = memo[slot] - 1
    members, listed = malloc(16 * total + 8), 0
    for index in range(distinct if members else 0):
        for member in range(at(entries[index], WORD)[1]):
            at(members, WORD)[listed], at(members, WORD)[total + listed] = at(entries[index], WORD)[0] + member, 0
            listed += 1
    done = members and invoke(at(node, _NODE).kernel, (node, child_of(vector, 0), members, total, members + 8 * total))
    listed = total
    for index in range(distinct if done else 0):
        hashes[index] = length = at(entries[index], WORD)[1]
        for member in range(listed, listed + length):
            hashes[index] = mix(hashes[index] + 1, at(members, WORD)[member])
        listed += length
    for index in range(count if done else 0):
        at(out, WORD)[index] = mix(at(out, WORD)[index] + 1, hashes[which[index]] if which[index] >= 0 else -1)
    free(members)
    free(scratch)
    return done


@Kernel
def _hash_rows(address: Address, vector: Handle, rows: Address, count: int, out: Address) -> int:
    """Mix these rows of the vector into the hashes in `out`. Returns 0 if memory ran out."""
    node, view_address = at(address, _NODE), stack()
    if not load_view(vector, view_address):
        return 0
    view, width = at(view_address, VIEW), node.width
    if width == _LIST:
        return _hash_lists(node.children, vector, view, rows, count, out)
    for number in range(node.child_count):  # a NULL STRUCT has NULL fields
        child = node.children + number * _NODE_SIZE
        if not invoke(node.kernel, (child, child_of(vector, at(child, _NODE).field), rows, count, out)):
            return 0
    if width == 8 and not view.validity and not view.selection:  # as below, for the commonest case
        for index in range(count):
            at(out, WORD)[index] = mix(at(out, WORD)[index] + 1, _hash_item(view.data + 8 * at(rows, WORD)[index], 8))
        return 1
    for index in range(count if width != _STRUCT else 0):
        place = position(view, at(rows, WORD)[index])
        item = _hash_item(view.data + place * (width if width > 0 else 16), width) if is_valid(view, place) else -1
        at(out, WORD)[index] = mix(at(out, WORD)[index] + 1, item)
    return 1


@inlined
def fingerprint(node: Address, vector: Handle, count: int, scratch: Address, out: Address) -> bool:
    """Write the fingerprints of the first rows. False if memory ran out."""
    for row in range(count):
        at(scratch, WORD)[row], at(out, WORD)[row] = row, 0
    return invoke(at(node, _NODE).kernel, (node, vector, scratch, count, out)) != 0


def _node(call: Call, type: SqlType, field: int, fields: Collection[str] | None, unread: Collection[str]) -> tuple:
    children = [
        _node(call, child, index, None, unread)
        for index, (name, child) in enumerate(type.children)
        if name not in unread and (fields is None or name in fields)
    ]
    width = _LIST if type.is_list else {Id.VARCHAR: _STRING, Id.STRUCT: _STRUCT}.get(type.id, type.layout.itemsize)
    return _hash_rows.address, width, field, call.hold(np.array(children, _NODE)), len(children)


def plan(call: Call, type: SqlType, fields: Collection[str], unread: Collection[str]) -> Address:
    """The node for `fingerprint`. Of a STRUCT only `fields` count, and at any depth those in `unread` do not."""
    return call.hold(np.array([_node(call, type, 0, fields, unread)], _NODE))
