"""What the user is told of a CSV file whose reading may be wrong, with the option that mends it."""

import re
import shlex
from collections.abc import Iterator

import duckdb

from duckstat.numerics.typed_numbers import MISSING_MARKS
from duckstat.reading.csv_readings import CsvOptions, Reading
from duckstat.reading.dates import Dates
from duckstat.sqltext import quote_name

_MOST_VALUES = 10_000  # of a column that are looked at
_MOST_MARKS = 5


def notes_on_lines(path: str, reading: Reading, given: CsvOptions) -> Iterator[str]:
    skip = reading.table.first.number - 1
    if skip and given.skip is None:
        yield f"{path} is read from line {skip + 1}. To skip another number of lines, pass --skip."
    if left_out := [str(line.end) for line in reading.table.left_out]:
        yield f"{path} is read without line {' and line '.join(left_out)}."
    if not reading.options["header"] and given.header is None:
        yield f"{path} is read without a header. If its first line is one, pass --skip {skip}"
    years = [name for name in reading.names if name.isdigit()]
    if given.skip is None and len(years) == 1:
        yield f"in {path}, {years[0]} is taken for a column's name. If its line is data, pass --no-header"
    if reading.options["null_padding"]:
        yield f"{path} has short lines. The fields that they lack count as missing."
    have_fields = [bool(re.search(r"\s[-+]?[\d.]+(\s|$)", line.cells[0])) for line in reading.table.rows]
    if len(reading.names) == 1 and not given.delim and 2 * sum(have_fields) > len(have_fields):
        yield f"each line of {path} is read as one text. If spaces separate the columns, pass --delimiter ' '"


def _values(table: str, name: str) -> str:
    """A column's distinct values as `x`, the most frequent first."""
    column = quote_name(name)
    counted = f"SELECT {column} AS x, count(*) AS n FROM {table} WHERE {column} NOTNULL GROUP BY 1"
    return f"({counted} ORDER BY 2 DESC, 1 LIMIT {_MOST_VALUES})"


def notes_on_dates(con: duckdb.DuckDBPyConnection, table: str, columns: list[Dates]) -> Iterator[str]:
    for name, formats, other_formats in columns:
        if other_formats:
            latest = f"max({quote_name(name)})"
            query = f"SELECT strftime({latest}, ?), strftime({latest}, '%-d %B %Y') FROM {table}"
            [(as_written, as_parsed)] = con.execute(query, [formats[0]]).fetchall()
            options = " or ".join(f"--date-format {shlex.quote(each)}" for each in other_formats)
            yield f"in {name!r}, {as_written} is read as {as_parsed}. If wrong, pass {options}"


def notes_on_groups_of_digits(reading: Reading, given: CsvOptions) -> Iterator[str]:
    """Where a column, such as 1,234, could have either decimal mark."""
    if given.decimal_separator or given.thousands:
        return
    group = r"\." if reading.options["decimal_separator"] == "," else ","
    for place, name in enumerate(reading.names):
        marked = [line.cell(place) for line in reading.table.rows if re.search(r"\d[.,]\d", line.cell(place))]
        if marked and all(re.fullmatch(rf"\W*[1-9]\d?\d?{group}\d{{3}}\W*", cell) for cell in marked):
            read_as = marked[0].replace(",", "")
            yield f"in {name!r}, {marked[0]} is read as {read_as}. If the decimal mark is a comma, pass --decimal=,"


def _as_missing(words: list[str]) -> str:
    return " ".join(f"--missing={shlex.quote(word)}" for word in words)


def notes_on_text(con: duckdb.DuckDBPyConnection, table: str, profile: str, decimal: str | None) -> list[str]:
    """For the columns that the `profile` of the table left as text."""
    notes = []
    on_marks = []
    for (name,) in con.execute(f"SELECT column_name FROM {profile} WHERE column_type = 'VARCHAR'").fetchall():
        [(number_count, word_count, words, marks)] = con.execute(
            f"""SELECT sum(n) FILTER (is_number), sum(n) FILTER (NOT is_number AND NOT is_mark),
                list(x ORDER BY n DESC, x) FILTER (NOT is_number AND NOT is_mark),
                list(x ORDER BY n DESC, x) FILTER (is_mark AND trim(x) <> '' AND lower(x) <> 'none')
            FROM (
                SELECT *, coalesce(try_to_number(x, ?), try_to_number(x, ?)) NOTNULL AS is_number,
                    list_contains(?, lower(trim(x))) AS is_mark
                FROM {_values(table, name)}
            )""",
            [decimal or ".", decimal or ",", list(MISSING_MARKS)],
        ).fetchall()
        if number_count and word_count and number_count > word_count:
            mend = f" If they mean missing, pass {_as_missing(words)}" if len(words) <= _MOST_MARKS else ""
            notes.append(f"the column {name!r} is read as text, because of values such as {words[0][:40]!r}.{mend}")
        elif marks:  # among words, NA may be Namibia
            on_marks.append(f"in {name!r}, {marks[0]!r} is a value. If it means missing, pass {_as_missing(marks[:1])}")
    return notes + on_marks[:1]
