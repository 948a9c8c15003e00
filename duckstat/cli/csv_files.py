"""Loading CSV files for `duckstat profile`, with the options that `read_csv` lacks."""

import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import duckdb

from duckstat.cli import csv_advice
from duckstat.declare import WrongCall
from duckstat.reading import files
from duckstat.reading.csv_readings import CsvOptions
from duckstat.reading.lines import text_of
from duckstat.sqltext import quote_name

_MOST_NOTES_ON_LINES = 5  # a folder may have the same title in each of its files


def _copy_as_utf8(path: str, folder: Path, encoding: str, options: CsvOptions) -> str:
    """Under its own ending and Hive partitions. A space as the delimiter stands for any run of blanks."""
    copy = Path(folder, *(part for part in Path(path).parent.parts if "=" in part), f"copy{files.ending_of(path)}")
    copy.parent.mkdir(parents=True)
    try:
        with text_of(path, encoding) as text, copy.open("w", encoding="utf-8", newline="") as target:
            if options.delim == " ":
                target.writelines(" ".join(line.split()) + "\n" for line in text)
            else:
                shutil.copyfileobj(text, target)
    except UnicodeError:
        raise files.wrong_encoding(path, encoding) from None
    return str(copy)


def _clear_missing(con: duckdb.DuckDBPyConnection, table: str, marks: list[str]) -> None:
    """Set to NULL what `nullstr` cannot match: -99.0 for the mark -99, and a mark that holds a delimiter."""
    for name, type in zip(con.table(table).columns, con.table(table).types, strict=True):
        if type.id in ("double", "varchar"):
            column = quote_name(name)
            is_a_mark = f"list_contains(TRY_CAST(? AS {type}[]), {column})"
            con.execute(f"UPDATE {table} SET {column} = NULL WHERE {is_a_mark}", [marks])


def load(
    con: duckdb.DuckDBPyConnection,
    table: str,
    paths: list[str],
    options: CsvOptions,
    encoding: str | None,
    missing: list[str],
) -> list[str]:
    """Returns what the user should know of how the files were read."""
    without_delimiters = tuple(mark for mark in missing if not re.search(r"""[,;|\t"']""", mark))  # as DuckDB demands
    options = replace(options, nullstr=without_delimiters)
    with tempfile.TemporaryDirectory() as folder:
        originals = {}  # by the path that is read
        for number, path in enumerate(paths):
            if encoding or options.delim == " ":
                originals[_copy_as_utf8(path, Path(folder, str(number)), encoding or "utf-8", options)] = path
            else:
                originals[path] = path
        try:
            readings = files.readings_of(con, list(originals), options)
            dates = files.dates_of_csv(con, readings, options.dateformat or options.timestampformat)
            con.execute(f"CREATE TEMP TABLE {table} AS {files.rows_of_csv(con, readings, dates)}")
        except (WrongCall, duckdb.InvalidInputException, duckdb.ConversionException) as error:
            message = str(error if isinstance(error, WrongCall) else files.as_refusal(error, paths[0]))
            for copy, path in originals.items():
                message = message.replace(copy, path)
            raise WrongCall(message) from None
    if missing:
        _clear_missing(con, table, missing)
    notes = [note for each in readings for note in csv_advice.notes_on_lines(originals[each.path], each, options)]
    on_dates = list(csv_advice.notes_on_dates(con, table, dates))[:1]  # the option decides for all columns
    on_numbers = list(csv_advice.notes_on_groups_of_digits(readings[0], options))[:1]
    return notes[:_MOST_NOTES_ON_LINES] + on_dates + on_numbers
