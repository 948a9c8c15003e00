"""`duckstat profile`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from duckstat.cli import csv_advice, files, output, report, running
from duckstat.cli.csv_files import CsvOptions
from duckstat.display.cells import printable
from duckstat.progress import progress_bar


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name} is not one of Python's, such as windows-1252 or utf-16") from None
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
    option("--missing", action="append", metavar="TEXT", help="a value that means missing; may be repeated")
    option("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    option("--thousands", metavar="MARK", help="the mark between groups of digits")
    option("--date-format", metavar="FORMAT", help="such as %%m/%%d/%%Y")
    option("--skip", type=int, metavar="N", help="the number of lines above the header")
    option("--no-header", dest="header", action="store_false", default=None, help="the first line is data")
    return parser


def profile(arguments: Sequence[str]) -> None:
    given = _parser().parse_args(arguments)
    destination = output.Destination(given.format, given.output, given.verbatim)
    options = CsvOptions(
        delim=given.delimiter,
        decimal_separator=given.decimal,
        thousands=given.thousands,
        dateformat=given.date_format,
        skip=given.skip,
        header=given.header,
        nullstr=given.missing,
    )
    with running.connect(":memory:") as con:
        con.execute("SET autoinstall_known_extensions = false")
        with progress_bar(con):
            paths = files.find(con, given.file, written=[given.output, given.html])
            notes = files.open_as(con, "data", paths, given.encoding, options)
            con.execute("CREATE TABLE columns AS FROM profile('data', decimal := ?)", [given.decimal])
            if files.is_csv(paths):
                notes += csv_advice.on_words_among_numbers(con, "data", "columns", given.decimal or ".")
                notes += csv_advice.on_marks_in_text(con, "data", "columns")
            page = report.page(con, "data", "columns", ", ".join(given.file)) if given.html else None
        if page:
            with output.whole_file(given.html) as path:
                path.write_text(page, "utf-8")
        destination.write(con, con.table("columns"))
    for note in notes:
        print(f"duckstat: {printable(note)}", file=sys.stderr)
