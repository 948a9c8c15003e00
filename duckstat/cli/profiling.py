"""`duckstat profile`."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import duckdb

from duckstat.cli import csv_advice, csv_files, output, running
from duckstat.cli.errors import UserError
from duckstat.cli.profile_page import profile_page
from duckstat.display.cells import printable
from duckstat.progress import progress_bar
from duckstat.reading import files
from duckstat.reading.csv_readings import CsvOptions


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is unknown. Try windows-1252 or utf-16") from None
    return name


def _delimiter(given: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="duckstat profile", description="Describe each column of a file.")
    parser.add_argument("file", nargs="+", help="a Parquet, CSV or JSON file, a folder of them, or a glob")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a self-contained report with charts")
    output.add_options(parser)
    option = parser.add_argument_group("CSV files").add_argument
    option("--encoding", type=_encoding, help="any of Python's, such as windows-1252 (default: utf-8)")
    option("--delimiter", type=_delimiter, metavar="MARK", help="such as ; or tab. A space means any run of blanks")
    option("--missing", action="append", default=[], metavar="TEXT", help="a value that means missing; repeatable")
    option("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    option("--thousands", metavar="MARK", help="the mark between groups of digits")
    option("--date-format", metavar="FORMAT", help="such as %%m/%%d/%%Y")
    option("--skip", type=int, metavar="N", help="the number of lines above the header")
    option("--no-header", dest="header", action="store_false", default=None, help="the first line is data")
    option("--odd-lines", choices=["drop", "keep"], help="for lines at either end that are unlike the rows")
    return parser


def _csv_options(given: argparse.Namespace) -> CsvOptions:
    has_time = bool(re.search(r"%-?[HI]", given.date_format or ""))
    return CsvOptions(
        delim=given.delimiter,
        decimal_separator=given.decimal,
        thousands=given.thousands,
        dateformat=None if has_time else given.date_format,
        timestampformat=given.date_format if has_time else None,
        skip=given.skip,
        header=given.header,
        odd_lines=given.odd_lines,
    )


def _paths(con: duckdb.DuckDBPyConnection, given: argparse.Namespace) -> list[str]:
    paths = []
    for pattern in given.file:
        if not (found := files.files_matching(con, pattern)):
            raise UserError(f"no file matches {pattern}.")
        paths += found
    written = {path.resolve() for path in (given.output, given.html) if path}
    if clash := written & {Path(path).resolve() for path in paths}:
        raise UserError(f"{clash.pop()} is being profiled, so it cannot also be the output.")
    return paths


def _profile_into_tables(con: duckdb.DuckDBPyConnection, given: argparse.Namespace) -> list[str]:
    """Make `data` and its profile, `columns`. Returns the notes for the user."""
    paths = _paths(con, given)
    options = _csv_options(given)
    is_csv = files.common_kind(paths) == "csv"
    notes = []
    has_csv_only_options = given.encoding or given.missing or options != CsvOptions(decimal_separator=given.decimal)
    if is_csv:
        notes += csv_files.load(con, "data", paths, options, given.encoding, given.missing)
    elif has_csv_only_options:
        raise UserError(f"{paths[0]} is not a CSV file. Of the options for reading, only --decimal applies to it.")
    else:
        con.execute(f"CREATE TEMP VIEW data AS {files.rows_of_others(paths)}")
    con.execute("CREATE TABLE columns AS FROM profile('data', decimal := ?)", [given.decimal])
    if is_csv:
        notes += csv_advice.notes_on_text(con, "data", "columns", given.decimal)
    return notes


def profile(arguments: Sequence[str]) -> None:
    given = _parser().parse_args(arguments)
    if (given.skip or 0) < 0:
        raise UserError(f"--skip is {given.skip}, but must be 0 or more.")
    if given.thousands == "." and not given.decimal:
        given.decimal = ","
    destination = output.Destination(given.format, given.output, given.verbatim)
    with running.connect(":memory:") as con:
        con.execute("SET autoinstall_known_extensions = false")
        with progress_bar(con):
            notes = _profile_into_tables(con, given)
            page = profile_page(con, "data", "columns", ", ".join(given.file)) if given.html else None
        if page:
            with output.whole_file(given.html) as path:
                path.write_text(page, "utf-8")
        destination.write(con, con.table("columns"))
    for note in notes:
        print(f"duckstat: {printable(note)}", file=sys.stderr)
