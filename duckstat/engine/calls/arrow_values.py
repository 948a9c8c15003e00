"""Arguments that are neither numbers nor labels, such as a BLOB or a LIST. They reach a statistic as Arrow arrays."""

import itertools
import threading
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckstat.engine.api import arrays, vectors
from duckstat.engine.api.capi import Handle
from duckstat.engine.api.fingerprints import Fingerprints
from duckstat.engine.api.sqltypes import SqlType
from duckstat.engine.memory.budgets import reserve

_BYTES_PER_CODE = 150


@dataclass(frozen=True)
class ArrowArgument:
    """Of a scalar, which reads it afresh for each batch."""

    index: int
    type: SqlType


class ArrowValues:
    """The distinct values that an aggregate has met in one column. A value's code is its place among them."""

    def __init__(self, type: SqlType) -> None:
        self._type, self._fingerprints, self._lock = type, Fingerprints(type), threading.Lock()
        self._codes: dict[int, int] = {}  # by fingerprint
        self._chunks = [pa.array([], type.arrow)]
        self._reservations: list[np.ndarray] = []

    def encode(self, vector: Handle, count: int) -> np.ndarray:
        distinct, first, which = np.unique(self._fingerprints.of(vector, count), return_index=True, return_inverse=True)
        with self._lock:
            is_new = np.array([each not in self._codes for each in distinct.tolist()])
            if is_new.any():
                chunk = pa.concat_arrays([vectors.read(vector, self._type, first[is_new])])  # in Arrow's own memory
                self._reservations.append(reserve(chunk.nbytes + _BYTES_PER_CODE * len(chunk)))
                self._chunks.append(chunk)
                self._codes.update(zip(distinct[is_new].tolist(), itertools.count(len(self._codes)), strict=False))
            return np.array([self._codes[each] for each in distinct.tolist()], float)[which]

    def decode(self, codes: np.ndarray) -> pa.Array:
        """NaN gives NULL."""
        with self._lock:
            if len(self._chunks) > 1:
                self._chunks = [pa.concat_arrays(self._chunks)]
            [values] = self._chunks
        reserve(values.nbytes * len(codes) / max(len(values), 1))  # fails first if the copy would pass the limit
        return arrays.take(values, np.where(np.isnan(codes), -1, codes))
