"""Fits as arguments of scalars: each distinct one is prepared once, as a run of doubles for compiled code.

A transform's fit may be large, and DuckDB would copy it into every row. So inside a transform the aggregate
leaves the fit on a shelf and returns a ticket, which the scalar takes in place of the STRUCT.
"""

import itertools
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.engine.api import capi, vectors
from duckstat.engine.api.capi import Handle
from duckstat.engine.api.native import Address
from duckstat.engine.api.sqltypes import UBIGINT, Id, SqlType
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.fits.bank import BANK, Bank, find_fits
from duckstat.engine.fits.fingerprints import plan
from duckstat.engine.fits.stored import Stored
from duckstat.runtime.jit import Kernel
from duckstat.runtime.threads import interruptible

TICKET = UBIGINT
Prepare = Callable[[Stored], np.ndarray | None]  # None for a fit that is undefined

_shelf: dict[int, tuple[pa.Array, int]] = {}
_tickets = itertools.count(secrets.randbits(62))
_TICKET_BYTES = 200


def shelve(call: Call, fits: pa.Array) -> np.ndarray:
    """Tickets for a batch of fits, good for as long as the call lives."""
    size, tickets = fits.nbytes + _TICKET_BYTES * len(fits), list(itertools.islice(_tickets, len(fits)))
    call.memory.needed.charge(size)
    fits = pa.concat_arrays([fits])  # a copy in Arrow's own memory, which NumPy's allocator does not count again
    _shelf.update((ticket, (fits, row)) for row, ticket in enumerate(tickets))

    def clear() -> None:
        call.memory.needed.charge(-size)
        for ticket in tickets:
            del _shelf[ticket]

    call.on_release.append(clear)
    return np.array(tickets)


@dataclass(frozen=True)
class Fits:
    """Where each row's prepared fit starts in `data`, or -1 where it is NULL or undefined."""

    data: np.ndarray
    starts: np.ndarray


class FitArgument:
    """A `Fit` bound to a call."""

    def __init__(self, call: Call, parameter: Any, argument: Argument) -> None:
        self.type, self._index, self._parameter = argument.type, argument.index, parameter
        self._fields = {
            name: (index, type) for index, (name, type) in enumerate(self.type.children) if name in parameter.all_fields
        }

    def field_type(self, name: str) -> SqlType | None:
        return self._fields[name][1] if name in self._fields else None

    def _read(self, vector: Handle, rows: np.ndarray) -> list[dict[str, pa.Scalar]]:
        if self.type.id != Id.STRUCT:
            tickets = vectors.read(vector, self.type, rows).to_pylist()
            if unknown := [ticket for ticket in tickets if ticket is not None and ticket not in _shelf]:
                raise self._parameter.refusal(unknown.pop())
            return [dict(_shelf[ticket][0][_shelf[ticket][1]]) if ticket else {} for ticket in tickets]
        fields = [
            vectors.read(capi.get("vector_get_child", vector, index), type, rows)
            for index, type in self._fields.values()
        ]
        return [dict(zip(self._fields, fit, strict=True)) for fit in zip(*fields, strict=True)]

    def apply_with(self, call: Call, prepare: Prepare, kernel: Kernel | None) -> None:
        """Have each row's fit found and prepared, and `kernel` give the row a number from it."""
        self._prepare, self._records = prepare, np.zeros(call.client.threads + 4, BANK)
        share = call.client.memory_limit // (8 * call.client.threads)
        self._banks = [Bank(self._records[index : index + 1], share) for index in range(len(self._records))]
        call.fit, record = self, call.record
        record["banks"], record["bank_count"] = call.hold(self._records), len(self._records)
        record["fit_node"] = plan(call, self.type, self._fields, self._parameter.unread)
        record["fit_argument"], record["find_fits"] = self._index, find_fits.address
        record["apply_fits"] = kernel.address if kernel else 0

    def bank_at(self, address: Address) -> Bank:
        return self._banks[(address - self._records.ctypes.data) // BANK.itemsize]

    def add_fits(self, bank: Bank, vector: Handle, rows: np.ndarray, hashes: np.ndarray) -> None:
        """Prepare the fits in these rows. A full bank is cleared instead, and then all rows come back as absent."""
        if bank.is_full:
            return bank.clear()
        new, first = np.unique(hashes, return_index=True)
        bank.add(new, [self._prepared(fields) for fields in interruptible(self._read(vector, rows[first]))])

    def _prepared(self, fields: dict[str, pa.Scalar]) -> np.ndarray | None:
        is_null = not any(field.is_valid for field in fields.values())
        return None if is_null else self._prepare(Stored(self._parameter.name, fields))
