"""Prepared fits, found by their fingerprints. Compiled code reads a bank, and Python fills it.

A thread takes a bank for the length of a batch, so none needs a lock of its own.
"""

from typing import Any

import numpy as np

from duckstat.engine.api.capi import Handle
from duckstat.engine.api.native import WORD, Address, at, record
from duckstat.engine.fits.fingerprints import fingerprint
from duckstat.runtime.jit import Kernel, compiled, inlined

BANK = record(
    "busy data "  # `data` holds the prepared fits, as runs of doubles
    "table mask"  # pairs of a fingerprint and where its fit starts, or -1 for a fit that is NULL
)


@inlined
def _slot(bank: Any, key: int) -> Any:
    index = key >> 32
    while at(bank.table, WORD)[2 * (index & bank.mask)] not in (0, key):
        index += 1
    return at(bank.table + 16 * (index & bank.mask), WORD)


@Kernel
def find_fits(address: Address, node: Address, vector: Handle, count: int, out: Address) -> int:
    """Write each row's start, and count the rows whose fit is not in the bank; -1 if memory ran out.

    `out` has room for three words a row. After the starts come those rows, then their fingerprints.
    """
    starts, rows, hashes = at(out, WORD), at(out + 8 * count, WORD), at(out + 16 * count, WORD)
    if not fingerprint(node, vector, count, out + 8 * count, out + 16 * count):
        return -1
    absent = 0
    for row in range(count):
        key = hashes[row] | 1
        pair = _slot(at(address, BANK), key)
        starts[row] = pair[1]
        if not pair[0]:
            rows[absent], hashes[absent], absent = row, key, absent + 1
    return absent


@compiled
def _enter(address: Address, pairs: np.ndarray) -> None:
    for index in range(len(pairs)):
        slot = _slot(at(address, BANK), pairs[index, 0])
        slot[0], slot[1] = pairs[index, 0], pairs[index, 1]


class Bank:
    """Owns the arrays behind one BANK record. When full it starts afresh, as a rolling fit never comes again."""

    MOST_FITS, MOST_BYTES = 1 << 18, 1 << 26

    def __init__(self, record: np.ndarray, most_bytes: int) -> None:
        self._record, self._most_bytes = record, min(most_bytes, self.MOST_BYTES)
        self.clear()

    def clear(self) -> None:
        self.count = self.used = 0
        self._use(np.zeros((4, 2), WORD), np.zeros(1))

    def _use(self, table: np.ndarray, data: np.ndarray) -> None:
        self._record[0] = (self._record["busy"][0], data.ctypes.data, table.ctypes.data, len(table) - 1)
        self.table, self.data = table, data

    @property
    def is_full(self) -> bool:
        return self.count > self.MOST_FITS or (self.count > 0 and 8 * self.used + self.table.nbytes > self._most_bytes)

    def add(self, hashes: np.ndarray, fits: list[np.ndarray | None]) -> None:
        lengths = np.array([0 if fit is None else len(fit) for fit in fits])
        pairs = np.column_stack([hashes, np.where(lengths, self.used + np.cumsum(lengths) - lengths, -1)])
        table, data, count, used = self.table, self.data, self.count + len(fits), self.used + lengths.sum()
        if used > len(data):
            data = np.concatenate([data[: self.used], np.empty(used)])
        data[self.used : used] = np.concatenate([[], *(fit for fit in fits if fit is not None)])
        if 4 * count > len(table):
            table, pairs = np.zeros((8 << count.bit_length(), 2), WORD), np.vstack([table[table[:, 0] != 0], pairs])
        self.count, self.used = count, used
        self._use(table, data)
        _enter(self._record.ctypes.data, pairs)
