"""Dates and times as people write them. A column is parsed if one order of day, month and year takes all of it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress, product
from typing import NamedTuple

import duckdb

from duckstat.engine.api.sqltypes import quote_name, quote_text
from duckstat.numerics.typed_numbers import MISSING_MARKS

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = rf"(\d{{1,4}}[-/.]\d\d?[-/.]|\d\d?\.?[- ]?{_MONTH}[- ]?|{_MONTH} \d\d?,? )\d{{2,4}}"
DATE = re.compile(rf"{_DAY}((,? +|t)\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?)?$", re.IGNORECASE)


def _format_of(text: str, order: str) -> str:
    """For `strptime`. The order counts only where the text leaves it open."""
    text = re.sub(r"\d\d?:\d\d", "%I:%M" if text.lower().endswith("m") else "%H:%M", text)
    for pattern, code in {r":\d\d\.\d+": ":%S.%f", r":\d\d": ":%S", r"(?i)(?<!%)[ap]m$": "%p"}.items():
        text = re.sub(pattern, code, text)
    text, has_a_name = re.subn(f"(?i){_MONTH}", lambda found: "%B" if found[0][3:] else "%b", text)
    codes = iter("dy" if has_a_name else "ymd" if text[:4].isdigit() else order)
    return re.sub(r"\d+", lambda found: "%" + next(codes).replace("y", "Y" if found[0][3:] else "y"), text)


class Dates(NamedTuple):
    """A column of them."""

    name: str
    formats: tuple[str, ...]
    other_formats: tuple[str, ...] = ()  # the first of each other order that takes it too

    @property
    def sql(self) -> str:
        type = "TIMESTAMP" if ":" in "".join(self.formats) else "DATE"
        return f"try_strptime({quote_name(self.name)}::VARCHAR, [{', '.join(map(quote_text, self.formats))}])::{type}"


def _takes_all(con: duckdb.DuckDBPyConnection, dates: Dates, texts: list[str]) -> bool:
    query = f"SELECT bool_and({dates.sql} NOTNULL) FROM unnest(?) t({quote_name(dates.name)})"
    return con.execute(query, [texts]).fetchall()[0][0]


def _orders_that_fit(con: duckdb.DuckDBPyConnection, rows: str, names: list[str]) -> dict[str, dict[str, Dates]]:
    def of_filled_cells(aggregates: list[tuple[str, str]]) -> tuple:
        marks = ", ".join(map(quote_text, MISSING_MARKS))
        each = (f"{sql} FILTER (lower(trim({quote_name(name)}::TEXT)) NOT IN ({marks}))" for name, sql in aggregates)
        return con.execute(f"SELECT {', '.join(each)} FROM ({rows})").fetchall()[0] if aggregates else ()

    examples = of_filled_cells([(name, f"approx_top_k(trim({quote_name(name)}::VARCHAR), 50)") for name in names])
    tried = []
    for (name, texts), order in product(zip(names, examples, strict=True), ("dmy", "mdy", "ymd")):
        if texts and all(map(DATE.match, texts)):
            dates = Dates(name, tuple(sorted({_format_of(text, order) for text in texts})))
            tried += [(order, dates)] if _takes_all(con, dates, texts) else []
    columns: dict[str, dict[str, Dates]] = defaultdict(dict)
    fits = of_filled_cells([(dates.name, f"bool_and({dates.sql} NOTNULL)") for _, dates in tried])
    for order, dates in compress(tried, fits):
        columns[dates.name][order] = dates
    return columns


def dates_in(con: duckdb.DuckDBPyConnection, rows: str, names: list[str], given_format: str | None) -> Iterator[Dates]:
    """Of several orders, that of the given format is taken, or else one that the other columns share."""
    columns = list(_orders_that_fit(con, rows, names).values())
    given_order = "".join(re.findall("%-?([dmy])", (given_format or "").lower()))[:3]
    for by_order in columns:
        shared = [order for order in by_order if all(order in other for other in columns)]
        orders = [given_order] if given_order in by_order else shared or list(by_order)
        first, *others = dict.fromkeys(by_order[order] for order in orders)
        yield first._replace(other_formats=tuple(each.formats[0] for each in others))
