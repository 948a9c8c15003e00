"""A batch of a call's arguments as columns of doubles, in which NaN means missing."""

import math
from dataclasses import dataclass

import numpy as np

from duckstat.engine.capi import Handle
from duckstat.engine.gate import CHECKPOINT, OUT_OF_DOMAIN, OUT_OF_MEMORY, enter_python
from duckstat.engine.heap import CALL
from duckstat.engine.jit import inner
from duckstat.engine.labels import NULL_BITS
from duckstat.engine.native import DOUBLE, WORD, Address, at, bits, invoke, record, stack
from duckstat.engine.sqltypes import SqlType
from duckstat.engine.vectors import VIEW, child_of, is_valid, load_view, position

COLUMN = record(
    "reader argument field "  # `field` is -1 unless the argument is a STRUCT of columns
    "is_double has_nan whole "
    "formula operands",  # for a column computed from earlier ones
    "divisor low high match",  # unless `match` is NaN, the column is 1 where it equals `match` and else 0
)
_COLUMN_SIZE = COLUMN.itemsize

# What `read_columns` returns unless it is the number of a column with a value outside its domain.
READ, NO_MEMORY = -1, -2

# Work is counted in bytes of state that rows are added to. This is at most half a million rows.
_WORK_BETWEEN_CHECKPOINTS, _LEAST_WORK_PER_ROW = 1 << 27, 256


@dataclass(frozen=True)
class Domain:
    """The numbers that an argument may take, and the words for them in an error."""

    wording: str
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high and (not self.whole or value == np.floor(value))


ANY_NUMBER = Domain("a number")


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    type: SqlType
    is_label: bool = False
    domain: Domain = ANY_NUMBER


@inner
def _convert(call: Address, column: np.record, view_address: Address, count: int, out: Address) -> Address:
    view, values = at(view_address, VIEW), at(out, DOUBLE)
    if column.is_double and not view.selection and not view.validity:
        return view.data
    if not invoke(column.reader, (call, view_address, count, out)):
        return 0
    divisor = column.divisor
    if divisor != 1:
        for row in range(count):
            values[row] /= divisor
    if view.validity:
        for row in range(count):
            word = at(out, WORD)[row]
            at(out, WORD)[row] = word if is_valid(view, position(view, row)) else NULL_BITS
    return out


@inner
def _is_outside(value: float, low: float, high: float, whole: bool) -> bool:
    return (value < low) | (value > high) | (whole & (value > np.floor(value)))


@inner
def _find_outside(column: np.record, address: Address, count: int) -> int:
    """The first row whose value is outside the column's domain, or -1."""
    values, low, high, whole = at(address, DOUBLE), column.low, column.high, column.whole != 0
    if low == -np.inf and high == np.inf and not whole:
        return -1
    found = 0
    for row in range(count):  # with no early exit, so that it vectorises
        found += _is_outside(values[row], low, high, whole)
    if found:
        for row in range(count):
            if _is_outside(values[row], low, high, whole):
                return row
    return -1


@inner
def read_columns(
    call: Address, info: Handle, count: int, scratch: Address, addresses: Address, gaps: Address
) -> tuple[int, float]:
    """Set each column's address, and in `gaps`, unless that is 0, how many values each argument lacks.

    `scratch` has room for `count` doubles a column. Returns READ, NO_MEMORY, or a column and its bad value.
    """
    owner, found, view = at(call, CALL), at(addresses, WORD), stack()
    for index in range(owner.column_count):
        column, out = at(owner.columns + index * _COLUMN_SIZE, COLUMN), scratch + 8 * count * index
        if column.formula:
            invoke(column.formula, (addresses, column.operands, count, out))
            found[index], outside = out, _find_outside(column, out, count)
            if outside >= 0:
                return index, at(out, DOUBLE)[outside]
            continue
        invoke(owner.get_argument, (info, column.argument, view, 0))
        vector = at(view, WORD)[0] if column.field < 0 else child_of(at(view, WORD)[0], column.field)
        address = _convert(call, column, view, count, out) if load_view(vector, view) else 0
        if not address:
            return NO_MEMORY, 0.0
        values, missing, match = at(address, DOUBLE), 0, column.match
        if gaps and (column.has_nan or at(view, VIEW).validity):
            for row in range(count):
                missing += np.isnan(values[row])
        if gaps:
            at(gaps, WORD)[index] = missing
        outside = _find_outside(column, address, count)
        if outside >= 0:
            return index, values[outside]
        if not np.isnan(match):
            for row in range(count):
                at(out, DOUBLE)[row] = values[row] if np.isnan(values[row]) else 1.0 * (values[row] == match)
            address = out
        found[index] = address
    return READ, 0.0


@inner
def may_go_on(call: Address, count: int, error: Address) -> bool:
    """Before a call's first batch, and now and then, have Python read the settings and look for an interrupt."""
    owner = at(call, CALL)
    owner.until_checkpoint -= count * max(owner.state_size, _LEAST_WORK_PER_ROW)
    if owner.until_checkpoint >= 0:
        return True
    owner.until_checkpoint = _WORK_BETWEEN_CHECKPOINTS
    return enter_python(CHECKPOINT, call, 0, 0, error)


@inner
def report(problem: int, value: float, call: Address, error: Address) -> None:
    """Fail the query with what `read_columns` returned."""
    enter_python(OUT_OF_MEMORY if problem == NO_MEMORY else OUT_OF_DOMAIN, call, problem, bits(value), error)
