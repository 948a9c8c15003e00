"""A call once more, on rows that were kept and may have been changed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from duckstat.engine.api.native import WORD, Address, invoke
from duckstat.engine.api.sqltypes import SqlType
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.columns import Column
from duckstat.runtime.jit import Kernel


@Kernel
def _run_loop(loop: Address, addresses: Address, operands: Address, count: int, out: Address) -> None:
    invoke(loop, (addresses, operands, 0, count, out))


class Replay(Call):
    """It shares the call's memory and labels. The columns that are added to it are its own."""

    def __init__(self, call: Call, values: Mapping[str, Any], rows: Mapping[int, np.ndarray]) -> None:
        """`rows` has the values of each of the `argument_columns`, by its index."""
        vars(self).update(vars(call))
        self.values = dict(values)
        self.rows = dict(rows)
        self.columns = list(call.columns)
        self._column_fields = list(call._column_fields)
        self._arrays = []
        self._earlier = call  # whose arrays its columns use

    def add_values(self, name: str, type: SqlType, values: np.ndarray, as_label: bool) -> Column:
        column = self._add(Column(len(self.columns), name, type, as_label, call=self.address))
        self.rows[column.index] = values
        return column

    def all_rows(self) -> list[np.ndarray]:
        """The values of every column, with the derived ones computed anew."""
        count = len(self.rows[0])
        addresses = np.zeros(len(self.columns), WORD)
        columns = []
        for index, fields in enumerate(self._column_fields):
            values = np.ascontiguousarray(self.rows[index], float) if index in self.rows else np.empty(count)
            if index not in self.rows:
                loop = int(fields["loop"])
                _run_loop(loop, addresses.ctypes.data, int(fields["operands"]), count, values.ctypes.data)
            addresses[index] = values.ctypes.data
            columns.append(values)
        return columns
