"""A fit as the argument of a scalar. Each distinct one is loaded once, as a `Scorer`."""

import threading
import weakref
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckstat.engine.api import capi, vectors
from duckstat.engine.api.capi import Handle
from duckstat.engine.api.fingerprints import Fingerprints
from duckstat.engine.api.native import Address
from duckstat.engine.api.sqltypes import Id, SqlType, list_of
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.fits.fit_cache import ABSENT, CACHE, FitCache, apply_fits, find_fits
from duckstat.engine.fits.handles import fields_of_handle
from duckstat.engine.fits.scorers import Scorer
from duckstat.engine.fits.stored import Stored
from duckstat.engine.fits.wide_labels import original_of, restored
from duckstat.runtime.threads import check_interrupt, interruptible

Load = Callable[[Stored], Scorer | None]  # None for a fit that is undefined


@dataclass(frozen=True)
class Scored:
    """What their fits gave some rows."""

    outputs: np.ndarray  # a row for each output. It is NaN where a row's fit is undefined, or has fewer outputs.
    scorers: list[Scorer | None]  # the distinct ones
    which: np.ndarray  # each row's place among them

    def per_row(self, figure: Callable[[Scorer], int]) -> np.ndarray:
        """A figure of each row's scorer, or 0 where it has none."""
        return np.array([figure(each) if each else 0 for each in self.scorers])[self.which]

    @property
    def is_output(self) -> np.ndarray:
        """Which items of `outputs` the row's fit has."""
        return np.arange(len(self.outputs))[:, None] < self.per_row(lambda scorer: scorer.width)


class FitArgument:
    """Of the STRUCT, only `fields` are read. Those in `unread`, such as `a` or `a.b`, do not change the result."""

    def __init__(self, name: str, argument: Argument, fields: Collection[str], unread: Collection[str]) -> None:
        self.name = name
        self.type = argument.type
        self._index = argument.index
        self._unread = set(unread)
        self.row_columns: list[Column] = []
        self._row_fields: list[str] = []
        self._fields = {name: (index, type) for index, (name, type) in enumerate(self.type.children) if name in fields}
        self._types = {name: type for name, (_, type) in self._fields.items()}
        for index, (copy, type) in enumerate(self.type.children):
            if (original := original_of(copy)) and original[0] in fields and type.is_readable:
                self._read_from_copy(*original, copy, index)

    def _read_from_copy(self, name: str, label_type: SqlType, copy: str, index: int) -> None:
        self._fields[copy] = index, self.type.children[index][1]
        self._types[name] = list_of(label_type)
        if name in self._unread:
            self._unread.add(copy)

    def field_type(self, name: str) -> SqlType | None:
        return self._types.get(name)

    def read_in_each_row(self, call: Call, argument: Argument, index: int, is_compared: bool) -> None:
        """Make a BLOB field one of the `row_columns`. Unless it `is_compared`, its contents do not tell fits apart."""
        name, type = self.type.children[index]
        self.row_columns.append(call.add_column(f"{self.name}.{name}", argument, field=index, is_lazy=True))
        self._unread.discard(name)
        if not is_compared:
            self._row_fields.append(name)
        self._fields[name] = index, type

    def load_with(self, call: Call, load: Load) -> None:
        """Have the call find each row's scorer, and ask `load` for those that are new."""
        self._load = load
        self._fingerprints = Fingerprints(self.type, self._fields, self._unread, self._row_fields)
        records = np.zeros(call.client.threads + 4, CACHE)  # DuckDB's threads, and a few of the user's own
        share = call.client.memory_limit // (8 * call.client.threads)
        caches = (FitCache(record, share) for record in np.split(records, len(records)))
        self._in_some_cache: weakref.WeakValueDictionary[int, Scorer] = weakref.WeakValueDictionary()  # by fingerprint
        self._loading = threading.Lock()
        self._caches = {cache.address: cache for cache in caches}
        call.fit = self
        record = call.record
        record["fit_caches"] = call.hold(records)
        record["fit_cache_count"] = len(records)
        record["fit_argument"] = self._index
        record["fit_fingerprints"] = self._fingerprints.root
        record["find_fits"] = find_fits.address
        record["apply_fits"] = apply_fits.address

    def _read(self, vector: Handle, rows: np.ndarray) -> list[dict[str, pa.Scalar]]:
        if self.type.id != Id.STRUCT:
            return [fields_of_handle(handle) for handle in vectors.read(vector, self.type, rows).to_pylist()]
        fields = [
            vectors.read(capi.get("vector_get_child", vector, index), type, rows)
            for index, type in self._fields.values()
        ]
        return [dict(zip(self._fields, fit, strict=True)) for fit in zip(*fields, strict=True)]

    def _scorer(self, fingerprint: int, fields: dict[str, pa.Scalar]) -> Scorer | None:
        if not any(field.is_valid for field in fields.values()):
            return None
        with self._loading:  # or each thread would make its own copy of a large fit
            scorer = self._in_some_cache.get(fingerprint) or self._load(Stored(self.name, restored(self.name, fields)))
            if scorer:
                self._in_some_cache[fingerprint] = scorer
        return scorer

    def add_fits(self, cache_address: Address, vector: Handle, fingerprints: np.ndarray, ids: np.ndarray) -> None:
        """Load the fits of the rows whose ids say that the cache lacks them."""
        cache = self._caches[cache_address]
        rows = np.flatnonzero(ids == ABSENT)
        if cache.is_full:
            cache.clear()
            rows = np.arange(len(ids))
        new, first = np.unique(fingerprints[rows], return_index=True)
        fits = zip(new.tolist(), self._read(vector, rows[first]), strict=True)
        cache.add(new, [self._scorer(*fit) for fit in interruptible(fits)])

    def score(self, cache_address: Address, ids: np.ndarray, columns: Address, rows: slice) -> Scored:
        """Apply their fits to some rows of a batch."""
        own_ids = ids[rows]
        if (own_ids == own_ids[0]).all():
            distinct = own_ids[:1]
            which = np.zeros_like(own_ids)
        else:
            distinct, which = np.unique(own_ids, return_inverse=True)
        scorers = [self._caches[cache_address].scorers[number] for number in distinct.tolist()]
        outputs = np.full((max(each.width if each else 1 for each in scorers), len(which)), np.nan)
        row = rows.start
        while row < rows.stop:
            check_interrupt()
            out = outputs.ctypes.data + 8 * (row - rows.start)
            if not (row := apply_fits(cache_address, ids.ctypes.data, columns, row, rows.stop, out, len(which))):
                raise MemoryError
        return Scored(outputs, scorers, which)
