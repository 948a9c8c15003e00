"""Labels as a statistic sees them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.engine import arrays, labels
from duckstat.engine.call import spell
from duckstat.engine.columns import Column


@dataclass(frozen=True)
class Factor:
    """As in R: `codes` index `levels`, which are distinct and sorted in their own type. -1 is missing."""

    name: str
    codes: np.ndarray
    levels: pa.Array

    @classmethod
    def of(cls, column: Column, codes: np.ndarray) -> Self:
        """From the engine's codes for a label column."""
        codes = codes + 0.0  # -0.0 and 0.0 are one label
        encoded = pc.dictionary_encode(pa.Array.from_buffers(pa.float64(), len(codes), [None, pa.py_buffer(codes)]))
        distinct = arrays.numbers(encoded.dictionary)
        present = np.flatnonzero(~np.isnan(distinct))
        levels = labels.decode(column.type, distinct[present])
        if labels.sorts_by_code(column.type, distinct):
            order = np.argsort(distinct[present])
        else:
            order = arrays.numbers(pc.sort_indices(levels))
        rank = np.full(len(distinct), -1)
        rank[present[order]] = np.arange(len(order))
        return cls(column.name, rank[arrays.numbers(encoded.indices)], arrays.take(levels, order))

    def __getitem__(self, rows: Any) -> Self:
        return self.with_codes(self.codes[rows])

    def with_codes(self, codes: np.ndarray) -> Self:
        return type(self)(self.name, codes, self.levels)

    @property
    def labels(self) -> pa.Array:
        return arrays.take(self.levels, self.codes)

    def code_of(self, label: pa.Array) -> int:
        """The code of an option's label, or -1 if no row has it."""
        return pc.index(self.levels, label[0]).as_py()

    def spelled(self, most: int = 5) -> str:
        """The distinct labels, for a message."""
        codes = np.unique(self.codes)
        words = [spell(label) for label in self.with_codes(codes[:most]).labels.to_pylist()]
        return ", ".join(words) + (", ..." if len(codes) > most else "")
