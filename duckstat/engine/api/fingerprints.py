"""A 63-bit hash of each row of a vector of any type, so that a stored fit is parsed once and then recognised.

A type becomes a tree of nodes. Each has a kernel, `mix_rows(node, vector, rows, count, hashes)`, which mixes the
vector's items at `rows` into `hashes`, and returns 0 if memory ran out. The cost follows the distinct lists in a
batch, not the rows that refer to them.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from duckstat.engine.api.capi import Handle
from duckstat.engine.api.native import BYTE, WORD, Address, array_at, at, invoke, mix, record, stack
from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.api.strings import hash_of, length_of
from duckstat.engine.api.vectors import VIEW, child_of, is_valid, load_view, position
from duckstat.runtime.jit import Kernel, compiled, inlined

_NODE = record("mix_rows item_size field children child_count")  # `field` is its place in its parent
_NODE_SIZE = _NODE.itemsize
_LIST = record("offset length")  # DuckDB's list entry
_NULL = -1  # what a NULL item hashes to
_MEMO_SLOTS = 4096


@inlined
def _mix_rows(node: Address, vector: Handle, rows: np.ndarray, hashes: np.ndarray) -> bool:
    return invoke(at(node, _NODE).mix_rows, (node, vector, rows.ctypes.data, len(rows), hashes.ctypes.data)) != 0


@inlined
def _extend(hash: int, item: int) -> int:
    return mix(hash + 1, item)  # with the 1, a run of zeros still changes the hash


@inlined
def _hash_of_item(item: Address, size: int) -> int:
    if size == 16:
        return mix(mix(1, at(item, WORD)[0]), at(item, WORD)[1])
    if size == 8:
        return mix(1, at(item, WORD)[0])
    value = 0
    for index in range(size):
        value = value << 8 | at(item, BYTE)[index]
    return value


@Kernel
def _mix_numbers(node: Address, vector: Handle, rows_address: Address, count: int, hashes_address: Address) -> int:
    rows = at(rows_address, WORD)
    hashes = at(hashes_address, WORD)
    view_address = stack()
    if not load_view(vector, view_address):
        return 0
    view = at(view_address, VIEW)
    size = at(node, _NODE).item_size
    for index in range(count):
        place = position(view, rows[index])
        item = _hash_of_item(view.data + size * place, size) if is_valid(view, place) else _NULL
        hashes[index] = _extend(hashes[index], item)
    return 1


@Kernel
def _mix_strings(node: Address, vector: Handle, rows_address: Address, count: int, hashes_address: Address) -> int:
    rows = at(rows_address, WORD)
    hashes = at(hashes_address, WORD)
    view_address = stack()
    if not load_view(vector, view_address):
        return 0
    view = at(view_address, VIEW)
    size = at(node, _NODE).item_size
    for index in range(count):
        place = position(view, rows[index])
        hashes[index] = _extend(hashes[index], hash_of(view.data + size * place) if is_valid(view, place) else _NULL)
    return 1


@Kernel
def _mix_lengths(node: Address, vector: Handle, rows_address: Address, count: int, hashes_address: Address) -> int:
    """Of strings whose contents do not count."""
    rows = at(rows_address, WORD)
    hashes = at(hashes_address, WORD)
    view_address = stack()
    if not load_view(vector, view_address):
        return 0
    view = at(view_address, VIEW)
    for index in range(count):
        place = position(view, rows[index])
        hashes[index] = _extend(hashes[index], length_of(view.data + 16 * place) if is_valid(view, place) else _NULL)
    return 1


@Kernel
def _mix_structs(node: Address, vector: Handle, rows_address: Address, count: int, hashes_address: Address) -> int:
    rows = array_at(rows_address, count, WORD)
    hashes = array_at(hashes_address, count, WORD)
    view_address = stack()
    if not load_view(vector, view_address):
        return 0
    view = at(view_address, VIEW)
    if view.validity:
        for index in range(count):
            if not is_valid(view, position(view, rows[index])):
                hashes[index] = _extend(hashes[index], _NULL)
    for number in range(at(node, _NODE).child_count):
        child = at(node, _NODE).children + number * _NODE_SIZE
        if not _mix_rows(child, child_of(vector, at(child, _NODE).field), rows, hashes):
            return 0
    return 1


@inlined
def _distinct_lists(view: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offsets and lengths of the lists in these rows, and which of them each row has, or -1 for NULL.

    Rows that point at the same elements mostly share a list. A memo of the last list at each offset finds them.
    """
    offsets = np.empty_like(rows)
    lengths = np.empty_like(rows)
    which = np.full_like(rows, -1)
    may_repeat = view.selection and len(rows) > 1
    memo = np.full(_MEMO_SLOTS if may_repeat else 1, -1, np.int32)
    count = 0
    for index in range(len(rows)):
        place = position(view, rows[index])
        if is_valid(view, place):
            entry = array_at(view.data, place + 1, _LIST)[place]
            slot = mix(0, entry.offset) & (len(memo) - 1)
            last = memo[slot]
            if last < 0 or offsets[last] != entry.offset or lengths[last] != entry.length:
                offsets[count] = entry.offset
                lengths[count] = entry.length
                memo[slot] = count
                count += 1
            which[index] = memo[slot]
    return offsets[:count], lengths[:count], which


@inlined
def _elements_of(offsets: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    elements = np.empty(lengths.sum(), WORD)
    start = 0
    for number in range(len(offsets)):
        for element in range(lengths[number]):
            elements[start + element] = offsets[number] + element
        start += lengths[number]
    return elements


@inlined
def _hash_each_list(lengths: np.ndarray, element_hashes: np.ndarray) -> np.ndarray:
    hashes = np.empty_like(lengths)
    start = 0
    for number in range(len(lengths)):
        hash = lengths[number]
        for element in range(start, start + lengths[number]):
            hash = _extend(hash, element_hashes[element])
        hashes[number] = hash
        start += lengths[number]
    return hashes


@Kernel
def _mix_lists(node: Address, vector: Handle, rows_address: Address, count: int, hashes_address: Address) -> int:
    rows = array_at(rows_address, count, WORD)
    hashes = at(hashes_address, WORD)
    view_address = stack()
    if not load_view(vector, view_address):
        return 0
    offsets, lengths, which = _distinct_lists(at(view_address, VIEW), rows)
    elements = _elements_of(offsets, lengths)
    element_hashes = np.zeros_like(elements)
    if not _mix_rows(at(node, _NODE).children, child_of(vector, 0), elements, element_hashes):
        return 0
    list_hashes = _hash_each_list(lengths, element_hashes)
    for index in range(count):
        hashes[index] = _extend(hashes[index], list_hashes[which[index]] if which[index] >= 0 else _NULL)
    return 1


@inlined
def write_fingerprints(root: Address, vector: Handle, out: np.ndarray) -> bool:
    """Of the vector's first rows. No fingerprint is 0. Returns False if memory ran out."""
    rows = np.empty_like(out)
    for row in range(len(out)):
        rows[row] = row
        out[row] = 0
    is_done = _mix_rows(root, vector, rows, out)
    for row in range(len(out)):
        out[row] |= 1
    return is_done


@compiled
def _write_fingerprints(root: Address, vector: Handle, out: np.ndarray) -> bool:
    return write_fingerprints(root, vector, out)


def _kernel_for(type: SqlType) -> Kernel:
    if type.is_list:
        return _mix_lists
    if type.id == Id.STRUCT:
        return _mix_structs
    return _mix_strings if type.is_string else _mix_numbers


class Fingerprints:
    """The tree of nodes for one type. Of a STRUCT only `fields` count, and none that is `unread`.

    The field `b` of the STRUCTs in the list `a` is named `a.b`. Of a BLOB in `by_length`, only the length counts.
    """

    def __init__(
        self,
        type: SqlType,
        fields: Collection[str] | None = None,
        unread: Collection[str] = (),
        by_length: Collection[str] = (),
    ) -> None:
        self._unread = unread
        self._by_length = by_length
        self._arrays: list[np.ndarray] = []
        self.root = self._keep([self._node("", type, 0, fields)])

    def _keep(self, nodes: list[tuple]) -> Address:
        self._arrays.append(np.array(nodes, _NODE))
        return self._arrays[-1].ctypes.data

    def _node(self, path: str, type: SqlType, field: int, fields: Collection[str] | None = None) -> tuple:
        children = []
        for index, (name, child) in enumerate(type.children):
            child_path = ".".join(filter(None, [path, name]))
            if child_path not in self._unread and (fields is None or name in fields):
                children.append(self._node(child_path, child, index))
        kernel = _mix_lengths if path in self._by_length and type.id == Id.BLOB else _kernel_for(type)
        return kernel.address, type.layout.itemsize, field, self._keep(children), len(children)

    def of(self, vector: Handle, count: int) -> np.ndarray:
        fingerprints = np.empty(count, WORD)
        if not _write_fingerprints(self.root, vector, fingerprints):
            raise MemoryError
        return fingerprints
