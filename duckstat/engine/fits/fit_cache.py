"""The scorers of the fits that a call has met, found by their fingerprints. Compiled code reads, and Python fills.

A call has a cache for each thread. A thread locks one for the length of a batch.
"""

from typing import Any

import numpy as np

from duckstat.engine.api.capi import Handle
from duckstat.engine.api.fingerprints import write_fingerprints
from duckstat.engine.api.native import FLOAT64, WORD, Address, array_at, at, invoke, record
from duckstat.engine.fits.scorers import Scorer
from duckstat.runtime.jit import Kernel, compiled, inlined

CACHE = record("lock slots slot_count scorers scorer_count")
_SLOT = record("fingerprint id")  # of a hash table. A fingerprint of 0 marks a free slot.
_SCORER = record("kernel fit steps")  # a kernel of 0 stands for a fit that is NULL or undefined
ABSENT = -1  # the id of a fit that is not in the cache
_STEPS_AT_ONCE = 1 << 28  # a fraction of a second
_PYTHON_BYTES = 500  # what a scorer's objects take beside its packed fit


@inlined
def _slot_of(slots: np.ndarray, fingerprint: int) -> Any:
    """The slot that has the fingerprint, or where it belongs."""
    mask = len(slots) - 1
    index = fingerprint >> 32
    while slots[index & mask].fingerprint not in (0, fingerprint):
        index += 1
    return slots[index & mask]


@Kernel
def find_fits(
    address: Address, root: Address, vector: Handle, count: int, fingerprints_out: Address, out: Address
) -> int:
    """Write each row's fingerprint, and the id of its scorer. Returns 0 if memory ran out."""
    cache = at(address, CACHE)
    fingerprints = array_at(fingerprints_out, count, WORD)
    if not write_fingerprints(root, vector, fingerprints):
        return 0
    slots = array_at(cache.slots, cache.slot_count, _SLOT)
    for row in range(count):
        slot = _slot_of(slots, fingerprints[row])
        at(out, WORD)[row] = slot.id if slot.fingerprint else ABSENT
    return 1


@Kernel
def apply_fits(
    address: Address, ids_address: Address, columns: Address, start: int, stop: int, out: Address, stride: int
) -> int:
    """Score each run of rows that share a fit, until it is time to look for an interrupt.

    `out` is where row `start`'s first output goes. Returns the row that it reached, or 0 if memory ran out.
    """
    cache = at(address, CACHE)
    ids = at(ids_address, WORD)
    scorers = array_at(cache.scorers, cache.scorer_count, _SCORER)
    first = start
    steps_left = _STEPS_AT_ONCE
    while first < stop and steps_left > 0:
        scorer = scorers[ids[first]]
        size = 1
        run_out = out + 8 * (first - start)
        while first + size < stop and ids[first + size] == ids[first] and size * scorer.steps < _STEPS_AT_ONCE:
            size += 1
        if not scorer.kernel:
            array_at(run_out, size, FLOAT64)[:] = np.nan
        elif not invoke(scorer.kernel, (scorer.fit, columns, first, size, run_out, stride)):
            return 0
        first = first + size
        steps_left = steps_left - size * scorer.steps
    return first


@compiled
def _enter(slots: np.ndarray, new: np.ndarray) -> None:
    for index in range(len(new)):
        slot = _slot_of(slots, new[index].fingerprint)
        slot.fingerprint = new[index].fingerprint
        slot.id = new[index].id


class FitCache:
    """Owns what one CACHE record points at. When full it starts afresh, as a rolling fit never comes again."""

    MOST_FITS = 200_000

    def __init__(self, record: np.ndarray, most_bytes: int) -> None:
        self._record = record
        self._most_bytes = most_bytes
        self.address = record.ctypes.data
        self.clear()

    def clear(self) -> None:
        self.scorers: list[Scorer | None] = []
        self._bytes = 0
        self._point_at(np.zeros(4, _SLOT), np.zeros(1, _SCORER))

    def _point_at(self, slots: np.ndarray, entries: np.ndarray) -> None:
        self._slots = slots
        self._entries = entries
        self._record["slots"] = slots.ctypes.data
        self._record["slot_count"] = len(slots)
        self._record["scorers"] = entries.ctypes.data
        self._record["scorer_count"] = len(entries)

    @property
    def is_full(self) -> bool:
        return self._bytes > self._most_bytes or len(self.scorers) > self.MOST_FITS

    def add(self, fingerprints: np.ndarray, scorers: list[Scorer | None]) -> None:
        before = len(self.scorers)
        count = len(self.scorers) + len(scorers)
        slots = self._slots
        entries = self._entries
        if count > len(entries):
            entries = np.concatenate([entries, np.zeros(count, _SCORER)])
        if 4 * count > len(slots):
            slots = np.zeros(8 << count.bit_length(), _SLOT)
            _enter(slots, self._slots[self._slots["fingerprint"] != 0])
        new = np.empty(len(scorers), _SLOT)
        new["fingerprint"] = fingerprints
        new["id"] = np.arange(before, count)
        entries[before:count] = [
            (each.kernel, each.packed.ctypes.data, each.steps) if each else (0, 0, 0) for each in scorers
        ]
        _enter(slots, new)
        self.scorers += scorers
        self._bytes += sum(_PYTHON_BYTES + (each.nbytes if each else 0) for each in scorers)
        self._point_at(slots, entries)
