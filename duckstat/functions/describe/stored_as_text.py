"""Whether the distinct texts of a column are numbers or dates, apart from marks for what is missing."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.numerics.typed_numbers import MISSING_MARKS, Numbers, flags, read_numbers

FIRST_LOOK = 100  # texts, which are enough to rule out most columns
_CODE = r"^\s*(0\d|\d{16,}\s*$)"  # such as a postal code, or an id with more digits than a double holds
_DATE_FORMATS = (  # those in which the day cannot be taken for the month. %b takes full names too.
    "%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%d %b %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y",
    "%b %d %Y",
)  # fmt: skip


class Reading(NamedTuple):
    name: str  # as `column_type` has it
    read: Callable[[pa.Array], Numbers]
    is_of_dates: bool = False  # which are read as seconds since 1970


def _numbers(texts: pa.Array, decimal: str) -> Numbers:
    read = read_numbers(texts, decimal)
    return Numbers(read.values, read.is_other | flags(pc.match_substring_regex(texts, _CODE)))


def _dates(texts: pa.Array) -> Numbers:
    texts = pc.utf8_trim_whitespace(texts)
    dates = pc.coalesce(*(pc.strptime(texts, each, "s", error_is_null=True) for each in _DATE_FORMATS))
    seconds = np.from_dlpack(dates.cast(pa.int64()).cast(pa.float64()).fill_null(np.nan))
    # `strptime` would take 24 for the year 24, and 31 February for a day in March.
    has_a_year = flags(pc.match_substring_regex(texts, r"\d{4}"))
    has_a_late_day = flags(pc.match_substring_regex(texts, r"(^|[^\d:])(29|30|31)([^\d:]|$)"))
    has_run_over = has_a_late_day & flags(pc.less(pc.day(dates), 29))
    seconds = np.where(has_a_year & ~has_run_over, seconds, np.nan)
    return Numbers(seconds, np.isnan(seconds) & ~flags(pc.match_substring_regex(texts, MISSING_MARKS)))


def readings_of(texts: pa.Array, decimal: str | None) -> list[Reading]:
    """Those that take each of the texts, from the likeliest. Without a `decimal` mark, it may be either."""
    readings = [
        Reading(name, partial(_numbers, decimal=mark))
        for mark, name in {".": "numbers as text", ",": "numbers as text, decimal comma"}.items()
        if decimal in (None, mark)
    ]
    readings.append(Reading("dates as text", _dates, is_of_dates=True))
    return [each for each in readings if not each.read(texts).is_other.any()]
