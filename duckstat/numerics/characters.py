"""The characters of valid UTF-8 text, for compiled code. A `place` counts bytes."""

import numpy as np

from duckstat.runtime.jit import inlined

END = -1
# Unicode's currency symbols, other than the dollar and the two blocks in `is_currency`.
_CURRENCIES = (
    0x58F, 0x60B, 0x7FE, 0x7FF, 0x9F2, 0x9F3, 0x9FB, 0xAF1, 0xBF9, 0xE3F, 0x17DB, 0xA838, 0xFDFC, 0xFE69, 0xFF04,
    0xFFE0, 0xFFE1, 0xFFE5, 0xFFE6, 0x11FDD, 0x11FDE, 0x11FDF, 0x11FE0, 0x1E2FF, 0x1ECB0,
)  # fmt: skip
_ZERO, _NINE, _DOLLAR, _LARGE_A, _LARGE_Z = map(ord, "09$AZ")


@inlined
def character_at(text: np.ndarray, place: int) -> tuple[int, int]:
    """Its code point, and the place after it."""
    if place >= len(text):
        return END, place
    first = int(text[place])
    if first < 0x80:
        return first, place + 1
    size = 2 + (first >= 0xE0) + (first >= 0xF0)
    code = first & (0x7F >> size)
    for later in range(place + 1, min(place + size, len(text))):
        code = code << 6 | int(text[later]) & 0x3F
    return code, place + size


@inlined
def is_digit(text: np.ndarray, place: int) -> bool:
    return place < len(text) and _ZERO <= text[place] <= _NINE


@inlined
def is_currency(character: int) -> bool:
    if character < 0x80:
        return character == _DOLLAR
    return 0xA2 <= character <= 0xA5 or 0x20A0 <= character <= 0x20C1 or character in _CURRENCIES


@inlined
def is_gap(character: int) -> bool:
    """A space within a line, of any width."""
    return character in (0x20, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000) or 0x2000 <= character <= 0x200A


@inlined
def after_spaces(text: np.ndarray, place: int) -> int:
    """Also after tabs and the ends of lines."""
    while True:
        character, after = character_at(text, place)
        if not (is_gap(character) or 9 <= character <= 13 or character in (0x85, 0x2028, 0x2029)):
            return place
        place = after


@inlined
def word_of(text: np.ndarray, place: int) -> int:
    """The rest of the text without spaces around it, in lower case, as the number that its bytes make.

    It is -1 for more than eight bytes.
    """
    word = 0
    start = after_spaces(text, place)
    for place in range(start, start + 9):
        if after_spaces(text, place) >= len(text) and (place >= len(text) or text[place] & 0xC0 != 0x80):
            return word
        byte = int(text[place])
        if not byte:
            break
        word = word << 8 | (byte | 0x20 if _LARGE_A <= byte <= _LARGE_Z else byte)
    return -1
