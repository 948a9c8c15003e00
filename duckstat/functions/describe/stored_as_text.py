"""Whether the distinct texts of a column are numbers or dates, apart from marks for what is missing."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.numerics.arrow_arrays import doubles, flags
from duckstat.numerics.typed_numbers import Numbers, are_missing, read_numbers

FIRST_LOOK = 100  # texts, which are enough to rule out most columns
_CODE = r"^\s*(0\d|\d{16,}\s*$)"  # such as a postal code, or an id with more digits than a double holds
_DATE_FORMATS = (  # those in which the day cannot be taken for the month. %b takes full names too.
    "%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M",
    "%d %b %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y", "%b %d %Y",
)  # fmt: skip
_OPEN_ORDER = r"^\s*((0?[1-9]|1[0-2])[-/.](0?[1-9]|1[0-2])[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d)(\s|$)"


class Parsed(NamedTuple):
    name: str  # as `column_type` has it
    values: np.ndarray  # NaN for a mark of a missing value
    are_dates: bool = False  # in seconds since 1970


def _numbers(texts: pa.Array, decimal: str) -> Numbers:
    read = read_numbers(texts, decimal)
    return Numbers(read.values, read.is_other | flags(pc.match_substring_regex(texts, _CODE)))


def _dates(texts: pa.Array) -> Numbers:
    texts = pc.replace_substring_regex(pc.utf8_trim_whitespace(texts), r"(:\d\d)(\.\d+)?Z?$", r"\1")  # to the second
    dates = pc.coalesce(*(pc.strptime(texts, each, "s", error_is_null=True) for each in _DATE_FORMATS))
    seconds = doubles(dates.cast(pa.int64()))
    # `strptime` would take 24 for the year 24, and 31 February for a day in March.
    has_a_year = flags(pc.match_substring_regex(texts, r"\d{4}"))
    has_a_late_day = flags(pc.match_substring_regex(texts, r"(^|[^\d:])(29|30|31)([^\d:]|$)"))
    has_run_over = has_a_late_day & (doubles(pc.day(dates)) < 29)
    seconds = np.where(has_a_year & ~has_run_over, seconds, np.nan)
    return Numbers(seconds, np.isnan(seconds) & ~flags(are_missing(texts)))


def parse(texts: pa.Array, decimal: str | None) -> Parsed | None:
    """In the first way that takes every text. Without a `decimal` mark, a point is tried and then a comma."""
    for mark, name in {".": "numbers as text", ",": "numbers as text, decimal comma"}.items():
        if decimal in (None, mark) and not (numbers := _numbers(texts, mark)).is_other.any():
            return Parsed(name, numbers.values)
    dates = _dates(texts)
    return None if dates.is_other.any() else Parsed("dates as text", dates.values, are_dates=True)


def are_dates_in_an_unknown_order(texts: pa.Array) -> bool:
    """Such as 01/02/2024 or 13/03/24."""
    filled = texts.filter(pc.invert(are_missing(texts)))
    return len(filled) > 0 and bool(flags(pc.match_substring_regex(filled, _OPEN_ORDER)).all())
