"""Fits as arguments of scalars: each distinct one is prepared once, as a run of doubles for compiled code.

A transform's fit may be large, and DuckDB would copy it into every row. So inside a transform the aggregate
leaves the fit on a shelf and returns a ticket, which the scalar takes in place of the STRUCT.
"""

import itertools
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckstat.engine import capi, vectors
from duckstat.engine.call import Argument, Call, WrongCall
from duckstat.engine.capi import Handle
from duckstat.engine.fingerprints import Fingerprints
from duckstat.engine.function import registered
from duckstat.engine.jit import compiled
from duckstat.engine.native import WORD
from duckstat.engine.parameters import Parameter
from duckstat.engine.sqltypes import UBIGINT, Id, SqlType

TICKET = UBIGINT
Stored = dict[str, pa.Scalar]  # the fields of one fit
Prepare = Callable[[Stored], np.ndarray | None]  # None for a fit that is undefined

_shelf: dict[int, tuple[pa.Array, int]] = {}
_tickets = itertools.count(secrets.randbits(62))
_TICKET_BYTES = 200


def shelve(call: Call, fits: pa.Array) -> np.ndarray:
    """Tickets for a batch of fits, good for as long as the call lives."""
    size, tickets = fits.nbytes + _TICKET_BYTES * len(fits), list(itertools.islice(_tickets, len(fits)))
    call.charge(size)
    _shelf.update((ticket, (fits, row)) for row, ticket in enumerate(tickets))

    def clear() -> None:
        call.charge(-size)
        for ticket in tickets:
            del _shelf[ticket]

    call.on_release.append(clear)
    return np.array(tickets)


@dataclass(frozen=True)
class Fits:
    """Where each row's prepared fit starts in `data`, or -1 where it is NULL or undefined."""

    data: np.ndarray
    starts: np.ndarray


@compiled
def _look_up(table: np.ndarray, hashes: np.ndarray, starts: np.ndarray, adding: bool) -> int:
    """Find or, if `adding`, enter each hash's start. A hash that is not there gets -2, and these are counted."""
    mask, absent = len(table) - 1, 0
    for row in range(len(hashes)):
        key = hashes[row] | 1
        slot = key >> 32 & mask
        while table[slot, 0] and table[slot, 0] != key:
            slot = (slot + 1) & mask
        if adding:
            table[slot, 0], table[slot, 1] = key, starts[row]
        starts[row] = table[slot, 1] if table[slot, 0] else -2
        absent += starts[row] == -2
    return absent


class _Bank:
    """One thread's prepared fits. When it is full it starts afresh, as a rolling fit never comes again."""

    MOST_FITS, MOST_DOUBLES = 1 << 18, 1 << 23

    def __init__(self) -> None:
        self.table, self.data = np.zeros((4, 2), WORD), np.zeros(1)
        self.count = self.used = 0

    @property
    def is_full(self) -> bool:
        return self.count > self.MOST_FITS or self.used > self.MOST_DOUBLES

    def add(self, hashes: np.ndarray, fits: list[np.ndarray | None]) -> None:
        self.count += len(fits)
        if 4 * self.count > len(self.table):
            old = self.table[self.table[:, 0] != 0].T.copy()
            self.table = np.zeros((8 << self.count.bit_length(), 2), WORD)
            _look_up(self.table, old[0], old[1], True)
        starts = np.full(len(fits), -1)
        for index, fit in enumerate(fits):
            if fit is not None:
                if self.used + len(fit) > len(self.data):
                    self.data = np.resize(self.data, 2 * self.used + len(fit))
                self.data[self.used : self.used + len(fit)] = fit
                starts[index], self.used = self.used, self.used + len(fit)
        _look_up(self.table, hashes, starts, True)


class FitArgument:
    """A `Fit` bound to a call."""

    def __init__(self, call: Call, parameter: "Fit", argument: Argument) -> None:
        self.type, self._index, self._parameter = argument.type, argument.index, parameter
        self._fields = {
            name: (index, type) for index, (name, type) in enumerate(self.type.children) if name in parameter.fields
        }
        self._fingerprints = Fingerprints(call, self.type, self._fields, parameter.unread)
        self._banks: dict[int, _Bank] = {}

    def field_type(self, name: str) -> SqlType | None:
        return self._fields[name][1] if name in self._fields else None

    def _read(self, vector: Handle, rows: np.ndarray) -> list[Stored | None]:
        if self.type.id != Id.STRUCT:
            tickets = vectors.read(vector, self.type, rows).to_pylist()
            if unknown := [ticket for ticket in tickets if ticket is not None and ticket not in _shelf]:
                raise self._parameter.refusal(unknown.pop())
            return [ticket and dict(_shelf[ticket][0][_shelf[ticket][1]]) for ticket in tickets]
        fields = [
            vectors.read(capi.get("vector_get_child", vector, index), type, rows)
            for index, type in self._fields.values()
        ]
        return [dict(zip(self._fields, fit, strict=True)) for fit in zip(*fields, strict=True)]

    def prepared(self, info: Handle, count: int, prepare: Prepare) -> Fits:
        vector = capi.get("scalar_function_exec_get_arg", info, self._index)
        hashes = self._fingerprints.of(vector, 1 if vectors.is_constant(vector) else count)
        thread, starts = threading.get_ident(), np.empty(len(hashes), WORD)
        bank = self._banks.get(thread) or self._banks.setdefault(thread, _Bank())
        if _look_up(bank.table, hashes, starts, False):
            if bank.is_full:
                bank, starts[:] = _Bank(), -2
                self._banks[thread] = bank
            absent = np.flatnonzero(starts == -2)
            new, first = np.unique(hashes[absent], return_index=True)
            required = self._parameter.required
            bank.add(
                new,
                [
                    prepare(fit) if fit and all(fit[name].is_valid for name in required) else None
                    for fit in self._read(vector, absent[first])
                ],
            )
            _look_up(bank.table, hashes, starts, False)
        return Fits(bank.data, starts if len(starts) == count else np.full(count, starts[0]))


@dataclass(frozen=True, kw_only=True)
class Fit(Parameter):
    """A STRUCT as the aggregate `made_by` returns it. If a `required` field is NULL, so is the result."""

    made_by: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()  # nested fields that make no difference to the result

    @property
    def fields(self) -> tuple[str, ...]:
        return self.required + self.optional

    def refusal(self, given: object) -> WrongCall:
        return WrongCall(f"{self.name} is {given}, but must be a STRUCT such as {self.made_by} returns.")

    def bind(self, call: Call, argument: Argument) -> FitArgument:
        type, fields = argument.type, dict(argument.type.children)
        readable = all(fields[name].is_readable for name in self.fields if name in fields)
        is_ticket = type == TICKET and any(f.name == f"duckstat_{self.made_by}" for f in registered)
        if not is_ticket and type.id != Id.SQLNULL and not (readable and fields.keys() >= set(self.required)):
            raise self.refusal(type)
        return FitArgument(call, self, argument)
