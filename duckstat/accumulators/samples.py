"""The kept rows of a batch of groups."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckstat.accumulators.factor import Factor
from duckstat.engine.calls.columns import Column
from duckstat.numerics.ragged import Ragged


@dataclass(frozen=True)
class Samples(Ragged):
    """Rows that know their columns, so that labels can be read back."""

    columns: list[Column]

    def arrow(self, index: int) -> pa.Array:
        """A column of labels, BLOBs or lists in its own type, with NULL and NaN as they came."""
        return self.columns[index].decode(self.data[index])

    def values_of(self, column: Column) -> np.ndarray:
        return self.data[[each.index for each in self.columns].index(column.index)]

    def factor(self, index: int) -> Factor:
        return Factor.of(self.columns[index], self.data[index])
