"""What the user is told of a CSV file whose reading may be wrong, with the option that mends it."""

import csv
import re
import shlex
from pathlib import Path

import duckdb

from duckstat.numerics.typed_numbers import MISSING_MARKS
from duckstat.sqltext import quote_name

_MOST_VALUES = 10_000  # of a column that are looked at
_MOST_MARKS = 5


def on_a_lost_header(path: str, copy: Path, delimiter: str) -> str:
    with copy.open(encoding="utf-8") as text:
        lines = csv.reader(text, delimiter=delimiter[0])
        fields = len(next(filter(None, lines)))
        longer = next((len(line) for line in lines if len(line) > fields), None)
    cause = f": line {lines.line_num} has {longer} fields, but the first has {fields}" if longer else ""
    return (
        f"cannot find the header of {path}{cause}. Put quotes around a value that holds the delimiter. "
        "For decimal commas, pass --decimal , and for a file without a header, --no-header."
    )


def on_an_error(error: duckdb.Error, originals: dict[Path, str]) -> str:
    cause = re.split(r"\n\s*(?:Possible|The search space|LINE \d)", str(error))[0].strip()
    for copy, path in originals.items():
        cause = cause.replace(str(copy), path)
    return f"{cause}\nLook for a quote that is not closed, or try --delimiter, --skip or --encoding."


def _columns(con: duckdb.DuckDBPyConnection, table: str, *type_ids: str) -> list[str]:
    relation = con.table(table)
    return [name for name, type in zip(relation.columns, relation.types, strict=True) if type.id in type_ids]


def _values(table: str, name: str) -> str:
    """A column's distinct values as `x`, the most frequent first."""
    column = quote_name(name)
    counted = f"SELECT {column} AS x, count(*) AS n FROM {table} WHERE {column} NOTNULL GROUP BY 1"
    return f"({counted} ORDER BY 2 DESC, 1 LIMIT {_MOST_VALUES})"


def on_dates(con: duckdb.DuckDBPyConnection, table: str, format: str | None) -> list[str]:
    if not format or not re.match(r"%[dm].%[dm]", format):
        return []
    other = format.translate(str.maketrans("dm", "md"))
    for name in _columns(con, table, "date"):
        [(last_day,)] = con.execute(f"SELECT max(day({quote_name(name)})) FROM {table}").fetchall()
        if last_day and last_day <= 12:
            first = "day" if format.startswith("%d") else "month"
            return [f"in {name!r}, the {first} is taken to come first. If it does not, pass --date-format {other}"]
    return []


def on_commas(con: duckdb.DuckDBPyConnection, table: str) -> list[str]:
    for name in _columns(con, table, "varchar"):
        [(can_be_thousands, can_be_decimal, example)] = con.execute(
            f"""SELECT bool_and(try_to_number(x) NOTNULL), bool_and(try_to_number(x, ',') NOTNULL),
                min(x) FILTER (x LIKE '%,%')
            FROM {_values(table, name)} WHERE regexp_matches(x, '\\d')"""
        ).fetchall()
        if example and can_be_decimal and can_be_thousands:
            return [f"in {name!r}, {example!r} is read as thousands. If the comma is a decimal mark, pass --decimal ,"]
        if example and can_be_decimal and _columns(con, table, "double"):
            return [f"{name!r} has decimal commas. If the points in other columns group digits, pass --decimal ,"]
    return []


def on_words_among_numbers(con: duckdb.DuckDBPyConnection, table: str, profile: str, decimal: str) -> list[str]:
    """For the columns that the `profile` of the table left as text."""
    notes = []
    for (name,) in con.execute(f"SELECT column_name FROM {profile} WHERE column_type = 'VARCHAR'").fetchall():
        [(numbers, others, words)] = con.execute(
            f"""SELECT sum(n) FILTER (is_number), sum(n) FILTER (NOT is_number),
                list(x ORDER BY n DESC, x) FILTER (NOT is_number)
            FROM (SELECT *, try_to_number(x, ?) NOTNULL AS is_number FROM {_values(table, name)})
            WHERE NOT regexp_matches(x, ?)""",
            [decimal, MISSING_MARKS],
        ).fetchall()
        if numbers and others and numbers > others:
            note = f"the column {name!r} is read as text, because of values such as {words[0][:40]!r}."
            if len(words) <= _MOST_MARKS:
                note += f" If they mean missing, pass {' '.join(f'--missing={shlex.quote(word)}' for word in words)}"
            notes.append(note)
    return notes


def on_spaces(con: duckdb.DuckDBPyConnection, table: str) -> list[str]:
    if len(con.table(table).columns) > 1 or not (names := _columns(con, table, "varchar")):
        return []
    [(has_fields,)] = con.execute(
        rf"""SELECT avg(regexp_matches(trim(x), '\s[-+]?[\d.]+(\s|$)')::INT) > 0.5 FROM {_values(table, names[0])}"""
    ).fetchall()
    return ["each line is read as one text. If spaces separate the columns, pass --delimiter ' '"] if has_fields else []


def on_marks_in_text(con: duckdb.DuckDBPyConnection, table: str, profile: str) -> list[str]:
    """Among words, NA may be Namibia, so it is not taken to be missing."""
    for (name,) in con.execute(f"SELECT column_name FROM {profile} WHERE column_type = 'VARCHAR'").fetchall():
        marks = f"SELECT x FROM {_values(table, name)} WHERE x IN ('NA', 'N/A', '#N/A', '?', 'NULL', 'null')"
        for (mark,) in con.execute(f"{marks} LIMIT 1").fetchall():
            return [f"in {name!r}, {mark!r} counts as a value. If it means missing, pass --missing={shlex.quote(mark)}"]
    return []
