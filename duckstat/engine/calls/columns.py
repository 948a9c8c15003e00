"""A batch of a call's arguments as columns of doubles, in which NaN means missing."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.engine.api import arrays
from duckstat.engine.api.capi import Handle
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, external, invoke, record, stack
from duckstat.engine.api.sqltypes import SqlType
from duckstat.engine.api.vectors import VIEW, child_of, is_valid, load_view, may_have_nulls, position
from duckstat.engine.calls.arrow_values import ArrowValues
from duckstat.engine.calls.domains import ANY_NUMBER, Domain
from duckstat.engine.calls.gate import CHECKPOINT, ENCODE_VALUES, OUT_OF_DOMAIN, OUT_OF_MEMORY, enter_python
from duckstat.engine.calls.labels import NULL_BITS, decode_labels
from duckstat.engine.calls.readers import reader_for
from duckstat.engine.memory.heap import CALL
from duckstat.runtime.intrinsics import bits
from duckstat.runtime.jit import inlined

COLUMN = record(
    "reader "  # 0 for values that Python encodes
    "argument field "  # `field` is -1 unless the argument is a STRUCT of columns
    "item_reader item "  # for an item of an ARRAY, `read_item` and its ITEM
    "is_double has_nan whole scale zero_is_gap "
    "seen "  # a SEEN, or 0
    "is_wanted "  # the address of a flag without which the column is not read, or 0
    "loop operands is_slow",  # for a column computed from earlier ones
    "low high match",  # unless `match` is NaN, the column is 1 where it equals `match` and else 0
)
_COLUMN_SIZE = COLUMN.itemsize

# What a column has held: whether its `match` and, until then, the codes of its first few other labels.
MOST_SEEN = 16
SEEN = np.dtype([("has_match", WORD), ("others", FLOAT64, MOST_SEEN)], align=True)

# What `read_columns` returns unless it is the number of a column with a value outside its domain.
READ = -1
NO_MEMORY = -2
STOPPED = -3

ENCODING = record("column vector count out")  # a request to Python
_SLOW_ROWS_AT_ONCE = 8
_NULL = np.int64(NULL_BITS).view(FLOAT64)
_TIME = record("seconds nanoseconds")
_get_time = external("timespec_get", 2, "int32")


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    type: SqlType
    is_label: bool = False
    domain: Domain = ANY_NUMBER
    is_data: bool = True  # false for one that is derived or holds an option, in which a gap does not drop the row
    arrow_values: ArrowValues | None = None
    call: Address = 0
    is_wanted: np.ndarray | None = field(default=None, compare=False)
    array_length: int = 0  # of the ARRAY whose item it is

    def use(self) -> int:
        """The column's index. A lazy column is read from now on."""
        if self.is_wanted is not None:
            self.is_wanted[()] = 1
        return self.index

    def encode(self, labels: pa.Array) -> np.ndarray:
        """The codes by which these labels will arrive. One that the column's type cannot hold gives NaN."""
        if self.arrow_values:
            return self.arrow_values.encode_arrow(labels)
        labels = labels.cast(self.type.arrow)
        items = np.ascontiguousarray(arrays.from_arrow(self.type, labels))
        codes = np.empty(len(labels))
        view = np.array((items.ctypes.data, 0, 0, len(items)), VIEW)
        if not reader_for(self.type, as_label=True)(self.call, view.ctypes.data, len(items), codes.ctypes.data, 0):
            raise MemoryError
        return np.where(arrays.representable(self.type, labels), codes, _NULL)

    def decode(self, codes: np.ndarray) -> pa.Array:
        """The values that these codes stand for, with NULL and NaN as they came."""
        return self.arrow_values.decode(codes) if self.arrow_values else decode_labels(self.type, codes, keep_nan=True)


@inlined
def _copy_with_nulls(view: Any, source: Address, count: int, out: Address) -> None:
    if view.selection:
        for row in range(count):
            word = at(source, WORD)[row]
            at(out, WORD)[row] = word if is_valid(view, position(view, row)) else NULL_BITS
        return
    for first in range(0, count, 64):
        validity = at(view.validity, WORD)[first >> 6]
        for place in range(min(count - first, 64)):
            word = at(source + 8 * first, WORD)[place]
            at(out + 8 * first, WORD)[place] = word if validity >> place & 1 else NULL_BITS


@inlined
def _convert(call: Address, column: np.record, view_address: Address, count: int, out: Address) -> Address:
    view = at(view_address, VIEW)
    if not may_have_nulls(view, count):
        view.validity = 0
    source = view.data if column.is_double and not view.selection else out
    if source == out and column.reader and not invoke(column.reader, (call, view_address, count, out, column.scale)):
        return 0
    if not view.validity:
        return source
    _copy_with_nulls(view, source, count, out)
    return out


@inlined
def _is_outside(value: float, low: float, high: float, whole: bool) -> bool:
    return (value < low) | (value > high) | (whole & (value > np.floor(value)))


@inlined
def _find_outside(column: np.record, address: Address, count: int) -> int:
    """The first row whose value is outside the column's domain, or -1."""
    values = at(address, FLOAT64)
    low = column.low
    high = column.high
    whole = column.whole != 0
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


@inlined
def _note_labels(seen: np.record, codes: np.ndarray, count: int, match: float) -> None:
    for row in range(count):
        if codes[row] == match:
            seen.has_match = 1
            return
        for place in range(MOST_SEEN):
            if seen.others[place] == 0 and not np.isnan(codes[row]):
                seen.others[place] = codes[row]
            if seen.others[place] == codes[row]:
                break


@inlined
def may_go_on(call: Address, error: Address) -> bool:
    """Before a call's first batch, and four times a second, have Python read the settings and look for an interrupt."""
    owner = at(call, CALL)
    now = stack()
    _get_time(now, 1)
    quarter_second = 4 * at(now, _TIME).seconds + (at(now, _TIME).nanoseconds & 0xFFFFFFFF) // 250_000_000
    if quarter_second == owner.last_checkpoint:
        return True
    owner.last_checkpoint = quarter_second
    return enter_python(CHECKPOINT, call, 0, 0, error)


@inlined
def _compute(call: Address, column: np.record, addresses: Address, count: int, out: Address, error: Address) -> bool:
    """Run a column's formula. False if it was interrupted."""
    if not column.is_slow:
        invoke(column.loop, (addresses, column.operands, 0, count, out))
        return True
    for start in range(0, count, _SLOW_ROWS_AT_ONCE):
        invoke(column.loop, (addresses, column.operands, start, min(start + _SLOW_ROWS_AT_ONCE, count), out))
        if not may_go_on(call, error):
            return False
    return True


@inlined
def _vector_of(owner: np.record, column: np.record, info: Handle) -> Handle:
    out = stack()
    invoke(owner.get_argument, (info, column.argument, out, 0))
    return at(out, WORD)[0] if column.field < 0 else child_of(at(out, WORD)[0], column.field)


@inlined
def _encode_in_python(call: Address, index: int, vector: Handle, count: int, out: Address, error: Address) -> bool:
    address = stack()
    request = at(address, ENCODING)
    request.column = index
    request.vector = vector
    request.count = count
    request.out = out
    return enter_python(ENCODE_VALUES, call, address, 0, error)


@inlined
def _mark_matches(column: np.record, values: Any, count: int, out: Address) -> None:
    match = column.match
    for row in range(count):
        at(out, FLOAT64)[row] = values[row] if np.isnan(values[row]) else np.float64(values[row] == match)


@inlined
def _make_gaps_of_zeros(values: Any, count: int, out: Address) -> None:
    for row in range(count):
        at(out, FLOAT64)[row] = np.nan if values[row] == 0 else values[row]


@inlined
def read_columns(
    call: Address, info: Handle, count: int, scratch: Address, addresses: Address, gaps: Address, error: Address
) -> tuple[int, float]:
    """Set each column's address, and in `gaps`, unless that is 0, whether it may have any.

    `scratch` has room for `count` doubles a column. Returns READ, NO_MEMORY, STOPPED, or a column and its bad value.
    """
    owner = at(call, CALL)
    view = stack()
    for index in range(owner.column_count):
        column = at(owner.columns + index * _COLUMN_SIZE, COLUMN)
        out = scratch + 8 * count * index
        if column.is_wanted and not at(column.is_wanted, WORD)[0]:
            continue
        if column.loop:
            if not _compute(call, column, addresses, count, out, error):
                return STOPPED, 0.0
            address = out
            may_have_gaps = False
        elif column.item:
            if not invoke(column.item_reader, (call, column.item, _vector_of(owner, column, info), count, out)):
                return NO_MEMORY, 0.0
            address = out
            may_have_gaps = True
        else:
            vector = _vector_of(owner, column, info)
            if not column.reader and not _encode_in_python(call, index, vector, count, out, error):
                return STOPPED, 0.0
            address = _convert(call, column, view, count, out) if load_view(vector, view) else 0
            if not address:
                return NO_MEMORY, 0.0
            may_have_gaps = column.has_nan != 0 or at(view, VIEW).validity != 0
        values = at(address, FLOAT64)
        outside = _find_outside(column, address, count)
        if outside >= 0:
            return index, values[outside]
        if column.zero_is_gap:
            _make_gaps_of_zeros(values, count, out)
            address = out
            may_have_gaps = True
        if gaps:
            at(gaps, WORD)[index] = may_have_gaps
        if column.seen and not at(column.seen, SEEN).has_match:
            _note_labels(at(column.seen, SEEN), values, count, column.match)
        if not np.isnan(column.match):
            _mark_matches(column, values, count, out)
            address = out
        at(addresses, WORD)[index] = address
    return READ, 0.0


@inlined
def report(problem: int, value: float, call: Address, error: Address) -> None:
    """Fail the query with what `read_columns` returned."""
    if problem != STOPPED:  # which has failed it already
        enter_python(OUT_OF_MEMORY if problem == NO_MEMORY else OUT_OF_DOMAIN, call, problem, bits(value), error)
