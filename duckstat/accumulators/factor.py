"""Labels as a statistic sees them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.labels import decode_labels, sorts_by_code
from duckstat.engine.calls.messages import refuse_near_miss, spell
from duckstat.numerics.sorting import numbered_if_close

_MANY = 100_000  # rows, for which loading a compiled loop pays


def labels_at(levels: pa.Array, places: np.ndarray) -> pa.Array:
    """The levels at these places as a result, with NULL for -1. Text is not copied for each row."""
    return arrays.repeat_text(levels, places) if pa.types.is_large_string(levels.type) else arrays.take(levels, places)


@dataclass(frozen=True)
class Factor:
    """As in R: `codes` index `levels`, which are distinct and sorted in their own type. -1 is missing."""

    name: str
    codes: np.ndarray
    levels: pa.Array
    type: SqlType

    @classmethod
    def of(cls, column: Column, codes: np.ndarray) -> Self:
        """From the engine's codes for a label column."""
        close = numbered_if_close(codes) if len(codes) > _MANY and column.type.is_number else None
        if close and sorts_by_code(column.type, close[0]):
            return cls(column.name, close[1], decode_labels(column.type, close[0]), column.type)
        codes = codes + 0.0  # -0.0 and 0.0 are one label
        encoded = pc.dictionary_encode(pa.Array.from_buffers(pa.float64(), len(codes), [None, pa.py_buffer(codes)]))
        distinct = arrays.numbers(encoded.dictionary)
        present = np.flatnonzero(~np.isnan(distinct))
        levels = decode_labels(column.type, distinct[present])
        if sorts_by_code(column.type, distinct):
            order = np.argsort(distinct[present])
        else:
            order = arrays.sort_order(column.type, levels)
        rank = np.full(len(distinct), -1)
        rank[present[order]] = np.arange(len(order))
        return cls(column.name, rank[arrays.numbers(encoded.indices)], arrays.take(levels, order), column.type)

    def __getitem__(self, rows: Any) -> Self:
        return self.with_codes(self.codes[rows])

    def with_codes(self, codes: np.ndarray) -> Self:
        return replace(self, codes=codes)

    @property
    def labels(self) -> pa.Array:
        return labels_at(self.levels, self.codes)

    def baseline_first(self) -> Self:
        """The same labels, with text in the order that ignores letter case, in which the first is the baseline."""
        if self.type.id != Id.VARCHAR:
            return self
        order = arrays.numbers(pc.sort_indices(pc.utf8_lower(self.levels)))  # stable, so 'A' stays before 'a'
        codes = np.argsort(order)[self.codes]
        return replace(self, codes=codes, levels=arrays.take(self.levels, order))

    def code_of(self, option: str, label: pa.Array) -> int:
        """The code of an option's label, or -1 if no row has it."""
        code = pc.index(self.levels, label[0]).as_py()
        if code < 0:
            refuse_near_miss(option, label, self.levels)
        return code

    def spelled(self, most: int = 5) -> str:
        """The distinct labels, for a message."""
        codes = np.unique(self.codes)
        words = map(spell, arrays.take(self.levels, codes[:most]))
        return ", ".join(words) + (", ..." if len(codes) > most else "")


def shared_codes(a: Factor, b: Factor) -> tuple[np.ndarray, np.ndarray]:
    """The codes of two factors of one type, renumbered so that a label has the same code in both."""
    levels = pc.dictionary_encode(pa.concat_arrays([a.levels, b.levels]))
    of_a, of_b = np.split(arrays.numbers(levels.indices).astype(np.int64), [len(a.levels)])
    return of_a[a.codes], of_b[b.codes]
