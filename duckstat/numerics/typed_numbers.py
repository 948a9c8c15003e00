"""Numbers as people type them: with groups of digits, a currency or a percent sign, and marks for what is missing."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.numerics.arrow_arrays import doubles, flags, text_array

MISSING_MARKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-", "--", "–", "—", ".", "..")
_MARKS = text_array(MISSING_MARKS)
_NOTHING, _HUNDREDTHS = text_array(["", "e-2"]).cast(pa.string())
_SPACE = r"[\s\p{Z}]*"
_CURRENCY = r"\p{Sc}?[\s\p{Z}]*"
_EXPONENT = r"[eE][-+]?\d+"


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where there is none
    is_other: np.ndarray  # where the text is neither a number nor a mark for a missing one


def _pattern(decimal: str) -> str:
    """Digits are grouped in threes, or as in India, in twos before the last three."""
    separators = ["," if decimal == "." else r"\.", r"[\p{Zs}]", "['’]"]
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:{each}\d{{3}})+|[1-9]\d?(?:{each}\d\d)+{each}\d{{3}}" for each in separators)
    digits = rf"(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return (
        rf"^{_SPACE}(?P<before>[-+−(]?{_SPACE}{_CURRENCY}|\p{{Sc}}{_SPACE}[-+−(])(?P<digits>{digits})"
        rf"(?P<exponent>{_EXPONENT})?(?P<after>{_SPACE}[%\p{{Sc}}]?\)?){_SPACE}$"
    )


def are_missing(texts: pa.Array) -> pa.Array:
    """Whether each is NULL, or one of the marks in any letter case."""
    return pc.or_(pc.is_in(pc.ascii_lower(pc.utf8_trim_whitespace(texts)), _MARKS), texts.is_null())


def _with_marks(texts: pa.Array, decimal: str) -> np.ndarray:
    parts = pc.extract_regex(texts.cast(pa.string()), _pattern(decimal))
    before, digits, exponent, after = parts.flatten()
    digits = pc.replace_substring(pc.replace_substring_regex(digits, rf"[^\d{decimal}]", ""), decimal, ".")
    is_percent = pc.match_substring(after, "%")
    values = doubles(pc.binary_join_element_wise(digits, pc.if_else(is_percent, _HUNDREDTHS, exponent), _NOTHING))
    values[flags(pc.match_substring_regex(before, r"[-−(]"))] *= -1  # accountants put a loss in brackets
    has_stray_bracket = flags(pc.match_substring(before, "(")) != flags(pc.match_substring(after, ")"))
    has_a_currency = flags(pc.match_substring_regex(before, r"\p{Sc}"))
    has_two_scales = flags(is_percent) & (flags(pc.not_equal(exponent, _NOTHING)) | has_a_currency)
    values[has_stray_bracket | has_two_scales] = np.nan
    return values


def read_numbers(texts: pa.Array, decimal: str = ".") -> Numbers:
    """Each becomes the nearest double. The plain ones, which are usually most, take a quicker way."""
    plain = rf"^[-+]?((\d+([{decimal}]\d*)?|[{decimal}]\d+)({_EXPONENT})?|(?i:inf|infinity))$"
    is_plain = pc.match_substring_regex(texts, plain)
    values = np.full(len(texts), np.nan)
    values[flags(is_plain)] = doubles(pc.replace_substring(texts.filter(is_plain), ",", "."))
    remaining = pc.invert(pc.or_kleene(is_plain, are_missing(texts)))
    is_remaining = flags(remaining)
    if is_remaining.any():
        values[is_remaining] = _with_marks(texts.filter(remaining), decimal)
    return Numbers(values, is_remaining & np.isnan(values))
