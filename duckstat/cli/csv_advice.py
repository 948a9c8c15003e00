"""What the user is told of a CSV file whose reading may be wrong, with the option that mends it."""

import re
import shlex
from collections.abc import Iterator

import duckdb

from duckstat.numerics.typed_numbers import MISSING_MARKS
from duckstat.reading.csv_readings import CsvOptions, Reading
from duckstat.sqltext import quote_name

_MOST_VALUES = 10_000  # of a column that are looked at
_MOST_MARKS = 5


def notes_on_lines(path: str, reading: Reading, given: CsvOptions) -> Iterator[str]:
    if reading.skipped and given.skip is None:
        yield f"{path} is read from line {reading.skipped + 1}. To skip another number of lines, pass --skip."
    if not reading.has_header and given.header is None:
        yield f"{path} is read without a header. If its first line is one, pass --skip {reading.skipped}"
    years = [name for name in reading.names if name.isdigit()]
    if reading.options.header and given.skip is None and len(years) == 1:
        yield f"in {path}, {years[0]} is taken for a column's name. If its line is data, pass --no-header"
    if reading.options.null_padding:
        yield f"{path} has short lines, such as a footer. The fields that they lack count as missing."
    if reading.missed_delimiter and reading.missed_delimiter in reading.names[0] and not given.delim:
        yield f"{path} is read as one column. To split it, pass --delimiter {shlex.quote(reading.missed_delimiter)}"


def _columns(con: duckdb.DuckDBPyConnection, table: str, type_id: str) -> list[str]:
    relation = con.table(table)
    return [name for name, type in zip(relation.columns, relation.types, strict=True) if type.id == type_id]


def _values(table: str, name: str) -> str:
    """A column's distinct values as `x`, the most frequent first."""
    column = quote_name(name)
    counted = f"SELECT {column} AS x, count(*) AS n FROM {table} WHERE {column} NOTNULL GROUP BY 1"
    return f"({counted} ORDER BY 2 DESC, 1 LIMIT {_MOST_VALUES})"


def _notes_on_dates(con: duckdb.DuckDBPyConnection, table: str, type_id: str, format: str) -> Iterator[str]:
    """Where the year has two digits and comes first, or the day could be the month."""
    has_year_first = format.startswith("%y")
    if not has_year_first and not re.match(r"%[dm].%[dm]", format):
        return
    other = format.translate(str.maketrans("yd", "dy") if has_year_first else str.maketrans("dm", "md"))
    for name in _columns(con, table, type_id):
        dates = f"(SELECT {quote_name(name)} AS x FROM {table})"
        [(last_day, as_written, as_parsed)] = con.execute(
            f"SELECT max(day(x)), strftime(min(x), ?), strftime(min(x), '%-d %B %Y') FROM {dates}", [format]
        ).fetchall()
        if as_written and (has_year_first or last_day <= 12):
            yield f"in {name!r}, {as_written} is read as {as_parsed}. If wrong, pass --date-format {shlex.quote(other)}"
            return


def _notes_on_groups_of_digits(con: duckdb.DuckDBPyConnection, table: str, reading: Reading) -> list[str]:
    """Where a text column, such as 1,234, could have either decimal mark."""
    doubtful = "%.%" if reading.options.decimal_separator == "," else "%,%"
    for name in _columns(con, table, "varchar"):
        [(takes_either, example)] = con.execute(
            f"""SELECT bool_and(try_to_number(x) NOTNULL AND try_to_number(x, ',') NOTNULL), min(x) FILTER (x LIKE ?)
            FROM {_values(table, name)} WHERE regexp_matches(x, '\\d')""",
            [doubtful],
        ).fetchall()
        if takes_either and example:
            read_as = example.replace(",", "")
            return [f"in {name!r}, {example} is read as {read_as}. If the decimal mark is a comma, pass --decimal=,"]
    return []


def _notes_on_spaces(con: duckdb.DuckDBPyConnection, table: str) -> list[str]:
    if len(con.table(table).columns) > 1 or not (names := _columns(con, table, "varchar")):
        return []
    [(has_fields,)] = con.execute(
        rf"""SELECT avg(regexp_matches(trim(x), '\s[-+]?[\d.]+(\s|$)')::INT) > 0.5 FROM {_values(table, names[0])}"""
    ).fetchall()
    return ["each line is read as one text. If spaces separate the columns, pass --delimiter ' '"] if has_fields else []


def notes_on_values(con: duckdb.DuckDBPyConnection, table: str, reading: Reading, given: CsvOptions) -> list[str]:
    notes: list[str] = []
    if not given.dateformat and not given.timestampformat:
        for type_id, format in reading.date_formats.items():
            notes += _notes_on_dates(con, table, type_id, format or "")
    if not given.decimal_separator and not given.thousands:
        notes += _notes_on_groups_of_digits(con, table, reading)
    if not given.delim:
        notes += _notes_on_spaces(con, table)
    return notes


def _as_missing(words: list[str]) -> str:
    return " ".join(f"--missing={shlex.quote(word)}" for word in words)


def notes_on_text(con: duckdb.DuckDBPyConnection, table: str, profile: str, decimal: str) -> list[str]:
    """For the columns that the `profile` of the table left as text."""
    notes, on_marks = [], []
    for (name,) in con.execute(f"SELECT column_name FROM {profile} WHERE column_type = 'VARCHAR'").fetchall():
        [(number_count, word_count, words, marks)] = con.execute(
            f"""SELECT sum(n) FILTER (is_number), sum(n) FILTER (NOT is_number AND NOT is_mark),
                list(x ORDER BY n DESC, x) FILTER (NOT is_number AND NOT is_mark),
                list(x ORDER BY n DESC, x) FILTER (is_mark AND trim(x) <> '' AND lower(x) <> 'none')
            FROM (
                SELECT *, try_to_number(x, ?) NOTNULL AS is_number, list_contains(?, lower(trim(x))) AS is_mark
                FROM {_values(table, name)}
            )""",
            [decimal, list(MISSING_MARKS)],
        ).fetchall()
        if number_count and word_count and number_count > word_count:
            mend = f" If they mean missing, pass {_as_missing(words)}" if len(words) <= _MOST_MARKS else ""
            notes.append(f"the column {name!r} is read as text, because of values such as {words[0][:40]!r}.{mend}")
        elif marks:  # among words, NA may be Namibia
            on_marks.append(f"in {name!r}, {marks[0]!r} is a value. If it means missing, pass {_as_missing(marks[:1])}")
    return notes + on_marks[:1]
