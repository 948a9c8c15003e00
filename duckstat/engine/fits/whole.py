"""A fit as an argument that Python reads whole, to describe it rather than to apply it."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from duckstat.engine.api import vectors
from duckstat.engine.api.capi import Handle
from duckstat.engine.api.fingerprints import Fingerprints
from duckstat.engine.api.sqltypes import SqlType
from duckstat.engine.calls.call import Argument
from duckstat.engine.fits.stored import Stored
from duckstat.engine.fits.wide_labels import restored


@dataclass(frozen=True)
class DistinctFits:
    fits: list[Stored | None]
    which: np.ndarray  # each row's place among them
    type: SqlType


class WholeFitArgument:
    def __init__(self, name: str, argument: Argument, unread: Collection[str]) -> None:
        self._name = name
        self.index = argument.index
        self.type = argument.type
        self._fingerprints = Fingerprints(argument.type, unread=unread)

    def read(self, vector: Handle, rows: slice) -> DistinctFits:
        fingerprints = self._fingerprints.of(vector, rows.stop)[rows]
        _, first, which = np.unique(fingerprints, return_index=True, return_inverse=True)
        fits = vectors.read(vector, self.type, rows.start + first)
        stored = [Stored(self._name, restored(self._name, dict(fit))) if fit.is_valid else None for fit in fits]
        return DistinctFits(stored, which, self.type)
