"""Numbers as people type them: with groups of digits, a currency or a percent sign, and marks for what is missing.

    number = [sign or "("] [currency] digits [exponent] ["%" or currency] [")"]

The currency may also come before the sign, and spaces may stand around either. Digits are grouped in threes, or as in
India, in twos before the last three. The parser reads UTF-8, and a `place` counts its bytes.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.numerics.arrow_arrays import flags, text_array
from duckstat.numerics.characters import after_spaces, character_at, is_currency, is_digit, is_gap, word_of
from duckstat.numerics.decimals import POWERS_OF_TEN
from duckstat.runtime.intrinsics import bits, from_bits, string_to_double
from duckstat.runtime.jit import compiled, inlined

MISSING_MARKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-", "--", "–", "—", ".", "..")
OTHER_TEXT = 0x7FF8_0000_0000_0BAD  # the bits of the NaN for text that is neither a number nor a mark
ROOM = 1024  # bytes, for the digits of one number
_MOST_DIGITS = 800  # more cannot change a double, except by not being 0
_MARKS = text_array(MISSING_MARKS)
_MARK_WORDS = tuple(int.from_bytes(each.encode(), "big") for each in MISSING_MARKS)
_INFINITIES = tuple(int.from_bytes(each, "big") for each in (b"inf", b"infinity"))
_ZERO, _PLUS, _HYPHEN, _MINUS, _OPEN, _CLOSE, _PERCENT, _POINT, _COMMA, _SPACE = map(ord, "0+-−()%., ")
_APOSTROPHE, _CURLY_APOSTROPHE, _SMALL_E, _LARGE_E = map(ord, "'’eE")
_FAILED = -1  # returned instead of a position


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where there is none
    is_other: np.ndarray  # where the text is neither a number nor a mark for a missing one


@inlined
def _sign_at(text: np.ndarray, place: int) -> tuple[int, int]:
    """A sign or a bracket, or else 0, and the place after it."""
    character, after = character_at(text, place)
    return (character, after) if character in (_PLUS, _HYPHEN, _MINUS, _OPEN) else (0, place)


@inlined
def _prefix(text: np.ndarray) -> tuple[int, bool, int]:
    """The sign, whether there is a currency, and where the digits start."""
    sign, place = _sign_at(text, after_spaces(text, 0))
    place = after_spaces(text, place)
    character, after = character_at(text, place)
    if not is_currency(character):
        return sign, False, place
    place = after_spaces(text, after)
    if not sign:
        sign, place = _sign_at(text, place)
    return sign, True, place


@inlined
def _after_digits(text: np.ndarray, place: int) -> int:
    while is_digit(text, place):
        place += 1
    return place


@inlined
def _separator(character: int, decimal: int) -> int:
    """The same for all that are of one kind, and 0 for what does not separate groups of digits."""
    if character in (_POINT, _COMMA):
        return character if character != decimal else 0
    if character in (_APOSTROPHE, _CURLY_APOSTROPHE):
        return _APOSTROPHE
    return _SPACE if is_gap(character) else 0


@inlined
def _after_whole_part(text: np.ndarray, start: int, decimal: int) -> int:
    place = _after_digits(text, start)
    first = place - start
    kind = _separator(character_at(text, place)[0], decimal)
    twos = threes = last = 0
    while True:
        character, after = character_at(text, place)
        if not kind or _separator(character, decimal) != kind or not is_digit(text, after):
            break
        place = _after_digits(text, after)
        last = place - after
        if last not in (2, 3):
            return _FAILED
        twos += last == 2
        threes += last == 3
    if not last:
        return place
    is_in_threes = first <= 3 and not twos
    is_indian = first <= 2 and threes == 1 and last == 3
    return place if first and text[start] != _ZERO and (is_in_threes or is_indian) else _FAILED


@inlined
def _exponent(text: np.ndarray, start: int) -> tuple[int, int]:
    """Its value, and the place after it. That is `start` if there is none."""
    letter, place = character_at(text, start)
    sign = character_at(text, place)[0]
    place += sign in (_PLUS, _HYPHEN)
    if letter not in (_SMALL_E, _LARGE_E) or not is_digit(text, place):
        return 0, start
    value = 0
    while is_digit(text, place):
        value = min(10 * value + int(text[place]) - _ZERO, 10**15)
        place += 1
    return -value if sign == _HYPHEN else value, place


@inlined
def _nearest_double(text: np.ndarray, start: int, stop: int, exponent: int, room: np.ndarray) -> float:
    """To the digits between two places, as one whole number, times a power of ten."""
    count = whole = 0
    for place in range(start, stop):
        if not is_digit(text, place) or (not count and text[place] == _ZERO):
            continue
        if count < _MOST_DIGITS:
            whole = 10 * whole + int(text[place]) - _ZERO
            room[count] = text[place]
            count += 1
        else:
            room[count - 1] |= text[place] != _ZERO
            exponent += 1
    if not count:
        return 0.0
    if count <= 15 and abs(exponent) < len(POWERS_OF_TEN):  # both are exact, so this rounds once
        return whole * POWERS_OF_TEN[exponent] if exponent >= 0 else whole / POWERS_OF_TEN[-exponent]
    room[count] = _SMALL_E
    room[count + 1] = _HYPHEN if exponent < 0 else _PLUS
    size = min(abs(exponent), 9999)
    for digit in range(4):
        room[count + 5 - digit] = _ZERO + size % 10
        size //= 10
    room[count + 6] = 0
    return string_to_double(room)


@inlined
def _number(text: np.ndarray, decimal: int, room: np.ndarray) -> float:
    """NaN if the text is not a number."""
    sign, has_currency, start = _prefix(text)
    stop = _after_whole_part(text, start, decimal)
    if stop == _FAILED:
        return np.nan
    decimals = 0
    has_whole_part = stop > start
    if character_at(text, stop)[0] == decimal:
        decimals = _after_digits(text, stop + 1) - stop - 1
        stop += 1 + decimals
    exponent, place = _exponent(text, stop)
    has_exponent = place > stop
    place = after_spaces(text, place)
    unit, after = character_at(text, place)
    if unit == _PERCENT or is_currency(unit):
        place = after
    is_closed = character_at(text, place)[0] == _CLOSE
    is_whole_text = after_spaces(text, place + is_closed) == len(text)
    has_two_scales = unit == _PERCENT and (has_exponent or has_currency)
    if not is_whole_text or not (has_whole_part or decimals) or is_closed != (sign == _OPEN) or has_two_scales:
        return np.nan
    size = _nearest_double(text, start, stop, exponent - decimals - 2 * (unit == _PERCENT), room)
    return size if sign in (0, _PLUS) else -size  # accountants put a loss in brackets


@inlined
def parse_number(text: np.ndarray, decimal: int, room: np.ndarray) -> float:
    """The nearest double. A mark gives NaN, and other text the NaN with the bits `OTHER_TEXT`."""
    value = _number(text, decimal, room)
    if not np.isnan(value):
        return value
    if word_of(text, 0) in _MARK_WORDS:
        return np.nan
    sign, place = _sign_at(text, after_spaces(text, 0))
    if sign != _OPEN and word_of(text, place) in _INFINITIES:
        return np.inf if sign in (0, _PLUS) else -np.inf
    return from_bits(OTHER_TEXT)


@compiled
def _parse_each(data: np.ndarray, offsets: np.ndarray, decimal: int, out: Numbers) -> None:
    room = np.empty(ROOM, np.uint8)
    for row in range(len(out.values)):
        value = parse_number(data[offsets[row] : offsets[row + 1]], decimal, room)
        out.is_other[row] = bits(value) == OTHER_TEXT
        out.values[row] = np.nan if out.is_other[row] else value


def are_missing(texts: pa.Array) -> pa.Array:
    """Whether each is NULL, or one of the marks in any letter case."""
    return pc.or_(pc.is_in(pc.ascii_lower(pc.utf8_trim_whitespace(texts)), _MARKS), texts.is_null())


def read_numbers(texts: pa.Array, decimal: str = ".") -> Numbers:
    texts = texts.cast(pa.large_string())
    _, offsets, data = texts.buffers()
    read = Numbers(np.empty(len(texts)), np.empty(len(texts), bool))
    if len(texts):
        starts = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
        own_bytes = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]].copy()
        _parse_each(own_bytes, starts - starts[0], ord(decimal), read)
    is_null = flags(texts.is_null())
    return Numbers(np.where(is_null, np.nan, read.values), read.is_other & ~is_null)
