"""Kernels that turn a vector of any accepted type into doubles. A query compiles only those it needs.

Each is `reader(call, view, count, out, scale)`, where `scale` is a DECIMAL's, and returns 0 if memory ran out. What
it writes for a NULL is overwritten afterwards.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from duckstat.engine.api.native import BYTE, FLOAT64, WORD, Address, array_at, at, large_stack, mix
from duckstat.engine.api.sqltypes import TICKS_PER_DAY, WIDE, Id, SqlType
from duckstat.engine.api.strings import bytes_of, hash_of, length_of
from duckstat.engine.api.vectors import SELECTION, VIEW, is_constant, is_valid, last_position, position
from duckstat.engine.calls.labels import STORED, may_be_stored, store
from duckstat.numerics.double_double import Pair, add, divide, exact_sum, multiply
from duckstat.numerics.typed_numbers import ROOM, parse_number
from duckstat.runtime.intrinsics import bits
from duckstat.runtime.jit import Kernel, inlined

_UNSIGNED = np.dtype(np.uint64)
_EXACT = 2**53  # a double holds every whole number up to here
_MOST_ENTRIES = 1024  # of a dictionary whose codes are remembered
_ROOM_IN_WORDS = ROOM // 8
_INTERVAL = np.dtype([("months", np.int32), ("days", np.int32), ("microseconds", np.int64)], align=True)
_MICROSECONDS_PER_DAY = TICKS_PER_DAY[Id.TIMESTAMP]


def _variant(function: Callable[..., Any], name: str) -> Kernel:
    function.__qualname__ += f"_{name}"  # names both its cache file and its symbol
    return Kernel(function)


@cache
def _numbers(layout: np.dtype) -> Kernel:
    def read(call: Address, address: Address, count: int, out: Address, scale: int) -> int:
        view = at(address, VIEW)
        data = at(view.data, layout)
        selection = at(view.selection, SELECTION)
        values = at(out, FLOAT64)
        if is_constant(address, count):
            value = np.float64(data[0])
            for row in range(count):
                values[row] = value
        elif view.selection:
            for row in range(count):
                values[row] = data[selection[row]]
        else:
            for row in range(count):
                values[row] = data[row]
        return 1

    return _variant(read, layout.name)


@cache
def _wide_numbers(high_layout: np.dtype) -> Kernel:
    def read(call: Address, address: Address, count: int, out: Address, scale: int) -> int:
        view = at(address, VIEW)
        for row in range(count):
            item = view.data + 16 * position(view, row)
            low = at(item, WORD)[0]
            high = at(item + 8, high_layout)[0]
            at(out, FLOAT64)[row] = (float(high) + (low < 0)) * 2.0**64 + low  # exact for small negatives
        return 1

    return _variant(read, high_layout.name)


@inlined
def _as_pair(low: int, high: int) -> Pair:
    """A 128-bit integer to about 32 digits, from four parts that a double holds exactly."""
    total = exact_sum((high >> 32) * 2.0**96, (high & 0xFFFFFFFF) * 2.0**64)
    total = add(total, (((low >> 32) & 0xFFFFFFFF) * 2.0**32, 0.0))
    return add(total, (float(low & 0xFFFFFFFF), 0.0))


@inlined
def _divide_if_exact(view: Any, digits: Any, count: int, power: float, out: Any) -> bool:
    """Returns whether a double held each number's digits. Its loops vectorise."""
    for row in range(count):
        out[row] = digits[position(view, row)]
    inexact = 0
    for row in range(count):
        inexact += abs(out[row]) >= _EXACT
        out[row] /= power
    return not inexact


@cache
def _decimals(word: np.dtype, words: int) -> Kernel:
    """Each becomes the nearest double. Rounding its digits first and their quotient again would miss that."""

    def read(call: Address, address: Address, count: int, out: Address, scale: int) -> int:
        view = at(address, VIEW)
        power = (1.0, 0.0)
        for _ in range(scale):
            power = add((0.0, 0.0), multiply(power, (10.0, 0.0)))
        if words == 1 and _divide_if_exact(view, at(view.data, word), count, power[0], at(out, FLOAT64)):
            return 1
        for row in range(count):
            item = words * position(view, row)
            low: Any = np.int64(at(view.data, word)[item])
            high: Any = np.int64(at(view.data, word)[item + 1]) if words == 2 else low >> 63
            if high == low >> 63 and -_EXACT <= low <= _EXACT and power[1] == 0:
                at(out, FLOAT64)[row] = low / power[0]
            else:
                at(out, FLOAT64)[row] = divide(_as_pair(low, high), power)[0]
        return 1

    return _variant(read, f"{word.name}_{words}")


@cache
def _days(layout: np.dtype, ticks_per_day: int) -> Kernel:
    infinity = int(np.iinfo(layout).max)

    def read(call: Address, address: Address, count: int, out: Address, scale: int) -> int:
        view = at(address, VIEW)
        for row in range(count):
            ticks = at(view.data, layout)[position(view, row)]
            at(out, FLOAT64)[row] = ticks / ticks_per_day if -infinity < ticks < infinity else ticks * np.inf
        return 1

    return _variant(read, str(ticks_per_day))


@Kernel
def _days_of_intervals(call: Address, address: Address, count: int, out: Address, scale: int) -> int:
    """As in DuckDB's `epoch`, a year has 365.25 days, and a month that is left over has 30."""
    view = at(address, VIEW)
    for row in range(count):
        interval = at(view.data + 16 * position(view, row), _INTERVAL)
        years = int(interval.months / 12)
        days = 365.25 * years + 30 * (interval.months - 12 * years) + interval.days
        at(out, FLOAT64)[row] = (days * _MICROSECONDS_PER_DAY + interval.microseconds) / _MICROSECONDS_PER_DAY
    return 1


@Kernel
def _string_addresses(call: Address, address: Address, count: int, out: Address, scale: int) -> int:
    """Where each string is, for a scorer that reads a BLOB in place. A double holds any address exactly."""
    view = at(address, VIEW)
    for row in range(count):
        at(out, FLOAT64)[row] = view.data + 16 * position(view, row)
    return 1


@Kernel
def _bignums(call: Address, address: Address, count: int, out: Address, scale: int) -> int:
    view = at(address, VIEW)
    for row in range(count):
        if is_valid(view, position(view, row)):
            item = view.data + 16 * position(view, row)
            digits = at(bytes_of(item), BYTE)  # a 3-byte header, then base 256; all inverted when negative
            positive = digits[0] >= 128
            value = 0.0
            for index in range(3, length_of(item)):
                value = value * 256 + (digits[index] if positive else 255 - digits[index])
            at(out, FLOAT64)[row] = value if positive else -value
    return 1


@cache
def _integer_labels(width: int, signed: bool) -> Kernel:
    def read(call: Address, address: Address, count: int, out: Address, scale: int) -> int:
        view = at(address, VIEW)
        for row in range(count):
            item = at(view.data + width * position(view, row), WORD)
            low = item[0]
            high = item[1] if width == 16 else (low >> 63 if signed else 0)
            code = float(low)
            if not (high == low >> 63 and -STORED < low < STORED) and is_valid(view, position(view, row)):
                code = store(call, low, high, mix(mix(0, low), high), -1)
                if not code:
                    return 0
            at(out, FLOAT64)[row] = code
        return 1

    return _variant(read, f"{width}_{signed}")


@inlined
def _code_of_text(call: Address, view: Any, place: int) -> float:
    """0 if memory ran out."""
    if not is_valid(view, place):
        return np.nan
    item = view.data + 16 * place
    return store(call, at(item, WORD)[0], at(item, WORD)[1], hash_of(item), length_of(item))


@Kernel
def _text_labels(call: Address, address: Address, count: int, out: Address, scale: int) -> int:
    """An entry of a small dictionary is looked up once. One that no row selects may be garbage, and is left alone."""
    view = at(address, VIEW)
    codes = at(out, FLOAT64)
    entries = last_position(view, count) + 1
    if entries >= min(count, _MOST_ENTRIES):
        for row in range(count):
            codes[row] = _code_of_text(call, view, position(view, row))
            if not codes[row]:
                return 0
        return 1
    known = at(large_stack(_MOST_ENTRIES), FLOAT64)
    for entry in range(entries):
        known[entry] = 0
    for row in range(count):
        entry = position(view, row)
        if not bits(known[entry]):
            known[entry] = _code_of_text(call, view, entry)
            if not known[entry]:
                return 0
        codes[row] = known[entry]
    return 1


@Kernel
def typed_numbers(call: Address, address: Address, count: int, out: Address, decimal: int) -> int:
    """Text as the numbers that it spells. In place of a scale, it is given the decimal mark."""
    view = at(address, VIEW)
    room = array_at(large_stack(_ROOM_IN_WORDS), ROOM, BYTE)
    for row in range(count):
        if is_valid(view, position(view, row)):
            item = view.data + 16 * position(view, row)
            at(out, FLOAT64)[row] = parse_number(array_at(bytes_of(item), length_of(item), BYTE), decimal, room)
    return 1


def reader_for(type: SqlType, as_label: bool) -> Kernel:
    layout = type.layout
    if type.id == Id.VARCHAR:
        return _text_labels
    if type.id == Id.BIGNUM:
        return _bignums
    if type.id == Id.BLOB:
        return _string_addresses
    if type.id == Id.INTERVAL:
        return _days_of_intervals
    if type.is_date and not as_label:
        return _days(layout, TICKS_PER_DAY[type.id])
    if as_label and may_be_stored(type):
        return _integer_labels(layout.itemsize, layout.kind != "u")
    if type.scale and not as_label:
        return _decimals(WORD, 2) if layout == WIDE else _decimals(layout, 1)
    if layout == WIDE:
        return _wide_numbers(_UNSIGNED if type.id == Id.UHUGEINT else WORD)
    return _numbers(layout)
