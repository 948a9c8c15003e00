"""How to read a CSV file. DuckDB is told which lines hold the table, and finds their quotes and types."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb

from duckstat.declare import WrongCall
from duckstat.engine.api.sqltypes import quote_path, quote_text
from duckstat.reading.dates import DATE
from duckstat.reading.ends import Table, table_in
from duckstat.reading.lines import Line, Sample, text_of

_MOST_COLUMNS = 5000


@dataclass(frozen=True)
class CsvOptions:
    """Under the names of `read_csv`, apart from the last."""

    delim: str | None = None
    decimal_separator: str | None = None
    thousands: str | None = None
    dateformat: str | None = None
    timestampformat: str | None = None
    skip: int | None = None
    header: bool | None = None
    nullstr: tuple[str, ...] = ()
    odd_lines: str | None = None


class NeedsAnOption(WrongCall):
    """The message names options of the command line."""


class Reading(NamedTuple):
    path: str
    table: Table
    names: list[str]
    options: dict  # of `read_csv`. Its `types` are the columns that may hold dates, which are read as text.
    query: str  # with the dialect and the types spelled out, which is quicker


def _sql(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_sql(key)}: {_sql(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_sql, value))}]" if isinstance(value, tuple) else quote_text(str(value))


def arguments(options: dict) -> str:
    return ", ".join(f"{name} = {_sql(value)}" for name, value in options.items() if value not in (None, {}))


def _decimal_mark(sample: Sample) -> str:
    """A cell such as 2,5 shows that 60,323 in another column has a decimal comma too."""
    cells = {cell for line in sample.lines for cell in line.cells}
    marks = {found[1] for cell in cells if (found := re.fullmatch(r"-?\d+([.,])(\d\d?|\d{4,})", cell))}
    return "," if marks == {","} and sample.delimiter != "," else "."


def _skip_to(line: Line, path: str) -> int:
    """As it skips, DuckDB misses a quote that follows a BOM, and so counts the line ends inside it."""
    with text_of(path, "utf-8") as text:
        first_cell = re.match('\ufeff"[^"]*', text.read(10_000))
    return line.number - 1 + (first_cell[0].count("\n") if first_cell and line.number > 1 else 0)


@contextmanager
def _without_lines_left_out(path: str, table: Table) -> Iterator[str]:
    """A copy, if there are such lines, since DuckDB would find the types from them too."""
    if not table.left_out:
        yield path
        return
    with TemporaryDirectory() as folder, text_of(path, "utf-8") as text:
        with Path(folder, "table.csv").open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(islice(text, table.first.end))
            copy.writelines(islice(text, table.top.end - table.first.end, table.last.end - table.first.end))
        yield copy.name


def _refusal_of_odd_lines(path: str, table: Table, delimiter: str) -> WrongCall:
    listed = " and ".join(f"line {line.end} ({delimiter.join(line.cells)[:40]!r})" for line in table.in_doubt)
    message = (
        f"in {path}, the other rows differ from {listed}. For a total, a note or more of the header, pass --odd-lines "
        "drop. For data, pass --odd-lines keep."
    )
    if above := list(takewhile(lambda line: line in table.in_doubt, table.rows)):
        message += f" If line {above[-1].end} is the real header, pass --skip {above[-1].number - 1}."
    return NeedsAnOption(message)


def _refusal_of_a_longer_line(path: str, table: Table, line: Line, delimiter: str) -> WrongCall:
    mend = ""
    if line in table.in_doubt:
        mend = " If that line is a note, pass --odd-lines drop."
    elif 2 * (line.number - table.first.number) <= len(table.rows) + 1:
        mend = f" If that line is the header, pass --skip {line.number - 1}."
    return NeedsAnOption(
        f"in {path}, line {line.end} has {len(line.cells)} fields, but the first has {len(table.first.cells)}. "
        f"Put quotes around a value that holds {delimiter!r}.{mend}"
    )


def _columns_of_dates(found: dict, table: Table, given: CsvOptions) -> Iterator[str]:
    """Those that DuckDB would leave as text, or whose order of day and month it would guess."""
    formats = {"DATE": found["DateFormat"], "TIMESTAMP": found["TimestampFormat"]}
    for place, column in enumerate(found["Columns"]):
        format = formats.get(column["type"]) or "%Y"
        is_guessed = not format.startswith("%Y") and format not in (given.dateformat, given.timestampformat)
        if is_guessed or (column["type"] == "VARCHAR" and any(DATE.match(line.cell(place)) for line in table.rows)):
            yield column["name"]


def _with_all_that_was_found(options: dict, found: dict) -> dict:
    quote, escape = (found[name].replace("(empty)", "") for name in ("Quote", "Escape"))
    return options | {
        "auto_detect": False,
        "columns": {column["name"]: column["type"] for column in found["Columns"]} | options["types"],
        "types": None,
        "quote": quote,
        "escape": escape or quote,
        "dateformat": found["DateFormat"],
        "timestampformat": found["TimestampFormat"],
    }


def _query(con: duckdb.DuckDBPyConnection, path: str, copy: str, sample: Sample, table: Table, options: dict) -> str:
    if not table.left_out and options["strict_mode"]:
        return f"FROM read_csv({quote_path(path)}, {arguments(options)})"
    counts = f"SELECT count(*), count(COLUMNS(*)) FROM read_csv({quote_path(copy)}, {arguments(options)})"
    [(count, *_)] = con.execute(counts).fetchall()  # Every row converts, so the errors to ignore are past the limit.
    if count < len(table.rows) + sample.count_between:
        raise WrongCall(f"in {path}, some lines run together. Look for a quote that is not closed.")
    options = options | {"skip": _skip_to(table.top, path), "ignore_errors": True, "parallel": False}
    return f"(FROM read_csv({quote_path(path)}, {arguments(options)}) LIMIT {count})"


def reading_of(con: duckdb.DuckDBPyConnection, path: str, sample: Sample, given: CsvOptions) -> Reading:
    decimal = given.decimal_separator or _decimal_mark(sample)
    has_header = True if given.skip is not None and given.header is None else given.header  # it follows what is skipped
    table = table_in(sample.lines, given.nullstr, decimal, has_header, given.odd_lines == "drop")
    if (width := len(table.first.cells)) > _MOST_COLUMNS:
        raise WrongCall(f"{path} has {width:,} columns, but the limit is {_MOST_COLUMNS:,}.")
    end = table.last.number if table.left_out else math.inf
    body = [line for line in sample.of_each_length if table.top.number < line.number <= end]
    longer = next((line for line in body if any(line.cells[width:])), None)
    has_short_lines = any(0 < len(line.cells) < width for line in body)
    options = vars(given) | {
        "odd_lines": None,
        "delim": sample.delimiter,
        "decimal_separator": decimal,
        "skip": _skip_to(table.first, path),
        "header": table.has_header,
        "nullstr": ("", *given.nullstr),
        "comment": "",  # or DuckDB may drop each row that starts with #
        "quote": '"' if table.top.end > table.top.number else None,
        "new_line": r"\r\n" if "\r\n" in sample.mixed_line_ends else None,
        "strict_mode": bool(longer) or not sample.mixed_line_ends,
        "null_padding": has_short_lines,
        "parallel": not has_short_lines,  # or a line end inside quotes is an error
    }
    with _without_lines_left_out(path, table) as copy:
        try:
            [found] = con.sql(f"FROM sniff_csv({quote_path(copy)}, sample_size = -1, {arguments(options)})").to_dicts()
        except duckdb.InvalidInputException as error:
            raise (_refusal_of_a_longer_line(path, table, longer, sample.delimiter) if longer else error) from None
        if longer and len(found["Columns"]) != width:  # or else it only seemed longer, for its kind of quotes
            raise _refusal_of_a_longer_line(path, table, longer, sample.delimiter)
        if table.in_doubt and not given.odd_lines:
            raise _refusal_of_odd_lines(path, table, sample.delimiter)
        options["header"] = found["HasHeader"]
        options["types"] = dict.fromkeys(_columns_of_dates(found, table, given), "VARCHAR")
        query = _query(con, path, copy, sample, table, _with_all_that_was_found(options, found))
    return Reading(path, table, [column["name"] for column in found["Columns"]], options, query)
