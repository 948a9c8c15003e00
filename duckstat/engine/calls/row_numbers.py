"""A scalar that gives each row a number of its own. They rise within a batch."""

import numpy as np

from duckstat.engine.api import capi
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, atomic_add, external, symbol
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.domains import ANY_NUMBER
from duckstat.engine.calls.scalars import run_without_python
from duckstat.runtime.jit import Kernel

_rows_numbered = capi.keep_forever(np.zeros(1, WORD))
external("duckstat_rows_numbered", 0, address=_rows_numbered.ctypes.data)


@Kernel
def _row_number(columns: Address, operands: Address, start: int, stop: int, out: Address) -> None:
    first = atomic_add(symbol("duckstat_rows_numbered"), stop)
    for row in range(start, stop):
        at(out, FLOAT64)[row] = first + row


def number_rows(call: Call) -> None:
    call.add_derived(_row_number, [], ANY_NUMBER)
    run_without_python(call)
