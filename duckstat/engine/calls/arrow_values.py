"""Arguments that are neither numbers nor labels, such as a BLOB or a LIST. They reach a statistic as Arrow arrays."""

import hashlib
import itertools
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.engine.api import arrays, vectors
from duckstat.engine.api.capi import Handle
from duckstat.engine.api.fingerprints import Fingerprints
from duckstat.engine.api.sqltypes import SqlType
from duckstat.engine.calls.messages import plain
from duckstat.engine.memory.budgets import reserve

_BYTES_PER_CODE = 150


@dataclass(frozen=True)
class ArrowArgument:
    """Of a scalar, which reads it afresh for each batch."""

    index: int
    type: SqlType


class ArrowValues:
    """The distinct values that an aggregate has met in one column. A value's code is its place among them."""

    def __init__(self, type: SqlType, unread: Collection[str] = ()) -> None:
        """Fields that are `unread` need not be compared to tell two values apart."""
        self._type = type
        self._fingerprints = Fingerprints(type, unread=unread)
        self._lock = threading.Lock()
        self._codes: dict[Any, int] = {}  # by fingerprint
        self._chunks = [pa.array([], type.arrow)]
        self._reservations: list[np.ndarray] = []

    def _codes_of(self, keys: list[Any], read: Callable[[np.ndarray], pa.Array]) -> np.ndarray:
        """Of some distinct keys. `read` gives the values at some of their places."""
        with self._lock:
            new = np.flatnonzero([key not in self._codes for key in keys])
            if len(new):
                chunk = pa.concat_arrays([read(new)])  # in Arrow's own memory
                self._reservations.append(reserve(chunk.nbytes + _BYTES_PER_CODE * len(chunk)))
                self._chunks.append(chunk)
                self._codes.update(zip((keys[place] for place in new), itertools.count(len(self._codes)), strict=False))
            return np.array([self._codes[key] for key in keys], float)

    def encode(self, vector: Handle, count: int) -> np.ndarray:
        distinct, first, which = np.unique(self._fingerprints.of(vector, count), return_index=True, return_inverse=True)
        return self._codes_of(distinct.tolist(), lambda new: vectors.read(vector, self._type, first[new]))[which]

    def encode_arrow(self, values: pa.Array) -> np.ndarray:
        """For a call that gets all its values from stored states."""
        hashes = np.array([hashlib.sha256(repr(plain(each)).encode()).digest() for each in values], "S32")
        distinct, first, which = np.unique(hashes, return_index=True, return_inverse=True)
        codes = self._codes_of(distinct.tolist(), lambda new: arrays.take(values, first[new]))[which]
        return np.where(arrays.validity(values), codes, np.nan)

    def decode(self, codes: np.ndarray) -> pa.Array:
        """NaN gives NULL."""
        with self._lock:
            if len(self._chunks) > 1:
                self._chunks = [pa.concat_arrays(self._chunks)]
            [values] = self._chunks
        reserve(values.nbytes * len(codes) / max(len(values), 1))  # fails first if the copy would pass the limit
        return arrays.take(values, np.where(np.isnan(codes), -1, codes))
