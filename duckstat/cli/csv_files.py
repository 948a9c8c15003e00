"""CSV files. DuckDB finds their dialect; this tells the user where its reading looks wrong."""

import io
import re
import shutil
import tempfile
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa

from duckstat.cli import csv_advice
from duckstat.cli.errors import UserError
from duckstat.sqltext import quote_name, quote_path, quote_text

_MOST_TITLE_LINES, _MOST_COLUMNS = 20, 5000
_ALWAYS = "sample_size = -1, comment = ''"  # DuckDB might take each row that starts with # for a comment


@dataclass(frozen=True)
class CsvOptions:
    """Under the names of `read_csv`."""

    delim: str | None = None
    decimal_separator: str | None = None
    thousands: str | None = None
    dateformat: str | None = None
    skip: int | None = None
    header: bool | None = None
    null_padding: bool | None = None
    nullstr: list[str] | None = None

    @property
    def sql(self) -> str:
        given = {name: quote_text(str(value)) for name, value in vars(self).items() if value is not None}
        if self.null_padding:
            given["parallel"] = "false"  # or a line end inside quotes is an error
        if self.nullstr:
            given["nullstr"] = f"[{', '.join(map(quote_text, ['', *self.nullstr]))}]"
        return "".join(f", {name} = {value}" for name, value in given.items())


def _is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"column\d+", name))


def _copy_as_utf8(path: str, copy: Path, encoding: str, options: CsvOptions) -> None:
    """With one kind of line end. A space as the delimiter stands for any run of blanks."""
    copy.parent.mkdir(parents=True)
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding) as text, copy.open("w", encoding="utf-8") as target:
            if options.delim == " ":
                target.writelines(" ".join(line.split()) + "\n" for line in text)
            else:
                shutil.copyfileobj(text, target)
    except UnicodeError:
        raise UserError(
            f"{path} is not in {encoding}. Name its encoding, as in --encoding windows-1252, which Excel uses in "
            "Western countries, or --encoding utf-16."
        ) from None
    if not copy.stat().st_size:
        raise UserError(f"{path} is empty.")


class _Reading:
    """How DuckDB reads the start of a file under some options."""

    def __init__(self, con: duckdb.DuckDBPyConnection, file: Path, options: CsvOptions) -> None:
        self.options, arguments = options, f"{quote_path(str(file))}, {_ALWAYS}{options.sql}"
        sniffed = f"SELECT SkipRows, HasHeader, Delimiter, DateFormat, len(Columns) FROM sniff_csv({arguments})"
        [(self.skipped, self.has_header, self.delimiter, self.date_format, width)] = con.execute(sniffed).fetchall()
        if width > _MOST_COLUMNS:
            raise UserError(f"the file has {width:,} columns, but the limit is {_MOST_COLUMNS:,}.")
        self.start = f"FROM read_csv({arguments}, all_varchar = true, hive_partitioning = false) LIMIT 100"
        rows = con.execute(self.start)
        self.names, self.rows = [name for name, *_ in rows.description], rows.fetchall()

    @property
    def missed_the_delimiter(self) -> bool:
        """One line with fewer fields, such as a footer, makes DuckDB read each line as one text."""
        has_one = [bool(re.search(r"[,;|\t]", str(row[0]))) for row in [self.names, *self.rows]]
        return len(self.names) == 1 and 2 * sum(has_one) > len(has_one) and not self.options.delim

    @property
    def may_start_with_a_title(self) -> bool:
        """A spreadsheet pads a title with delimiters, so that it looks like a header or a row with gaps."""
        filled = [place for place in range(len(self.names)) if any(row[place] for row in self.rows)]
        if not self.has_header:
            return not all(self.rows[0][place] for place in filled)
        is_named = [not _is_unnamed(self.names[place]) for place in filled]
        return 2 * sum(is_named) < len(is_named) or is_named == [True, False]

    @property
    def lost_the_header(self) -> bool:
        """DuckDB passes over all the lines that have fewer fields than a later one, or else pads them."""
        if self.options.null_padding:
            return _is_unnamed(self.names[-1])
        header_is_data = any(re.fullmatch(r"(?!(18|19|20)\d\d$)[-+\d.,]+", name) for name in self.names)  # but years
        return self.skipped > 0 and (header_is_data or not self.has_header)


def _best_reading(con: duckdb.DuckDBPyConnection, file: Path, options: CsvOptions) -> _Reading:
    with file.open(encoding="utf-8") as text:
        filled_lines = [number for number, line in enumerate(islice(text, _MOST_TITLE_LINES)) if line.strip()]
    if options.skip is not None:  # below an empty line, DuckDB would read the header as a row too
        skip = next((number for number in filled_lines if number >= options.skip), options.skip)
        options = replace(options, skip=skip, header=options.header is None)
    reading = _Reading(con, file, options)
    if reading.missed_the_delimiter:
        reading = _Reading(con, file, replace(options, null_padding=True))
    if options.header is not None:
        return reading
    below_titles = reading
    for number in filled_lines:
        if number > below_titles.skipped and below_titles.may_start_with_a_title:
            below_titles = _Reading(con, file, replace(reading.options, skip=number))
    if con.execute("FROM duckstat_header_of_years(?)", [below_titles.start]).fetchall():
        return _Reading(con, file, replace(reading.options, skip=below_titles.skipped, header=True))
    if below_titles.has_header and below_titles.rows and not below_titles.may_start_with_a_title:
        reading = below_titles
    if reading.lost_the_header and options.decimal_separator == "," and not options.delim:
        return _best_reading(con, file, replace(options, delim=";"))  # a single column, which was cut at its commas
    return reading


def _load(con: duckdb.DuckDBPyConnection, table: str, files: list[Path], options: CsvOptions) -> None:
    """Without empty rows, or the empty columns that delimiters at the end of each line make."""
    listed = ", ".join(quote_path(str(file)) for file in files)
    con.execute(f"CREATE TEMP TABLE {table} AS FROM read_csv([{listed}], union_by_name = true, {_ALWAYS}{options.sql})")
    names = con.table(table).columns
    if len(names) > 1:  # in a single column, an empty row is a missing value
        con.execute(f"DELETE FROM {table} WHERE trim(concat({', '.join(map(quote_name, names))})) = ''")
    [counts] = con.execute(f"SELECT count(COLUMNS(*)) FROM {table}").fetchall()
    for name, count in zip(names, counts, strict=True):
        if not count and _is_unnamed(name) and any(counts):
            con.execute(f"ALTER TABLE {table} DROP {name}")


def read(con: duckdb.DuckDBPyConnection, table: str, paths: list[str], encoding: str, options: CsvOptions) -> list[str]:
    """Load the files as the first of them is read. Returns what the user should know of that reading."""
    if re.search(r"\.(tsv|tab)(\.gz|\.zst)?$", paths[0].lower()) and not options.delim:
        options = replace(options, delim="\t")
    with tempfile.TemporaryDirectory() as folder:
        partitions = ([part for part in Path(path).parent.parts if "=" in part] for path in paths)
        copies = [Path(folder, str(number), *parts, "copy.csv") for number, parts in enumerate(partitions)]
        for path, copy in zip(paths, copies, strict=True):
            _copy_as_utf8(path, copy, encoding, options)
        try:
            reading = _best_reading(con, copies[0], options)
            if reading.lost_the_header and options.skip is None and options.header is None:
                raise UserError(csv_advice.on_a_lost_header(paths[0], copies[0], reading.delimiter))
            _load(con, table, copies, reading.options)
        except (duckdb.InterruptException, duckdb.OutOfMemoryException):
            raise
        except duckdb.Error as error:
            raise UserError(csv_advice.on_an_error(error, dict(zip(copies, paths, strict=True)))) from None
    notes = []
    if reading.skipped and options.skip is None:
        notes.append(f"{paths[0]} is read from line {reading.skipped + 1}. To choose, pass --skip.")
    if not reading.has_header and options.header is None:
        notes.append(f"{paths[0]} is read without a header. If its first line is one, pass --skip 0.")
    if reading.options.null_padding:
        notes.append(f"{paths[0]} has short lines, such as a footer. The fields that they lack count as missing.")
    if not options.dateformat:
        notes += csv_advice.on_dates(con, table, reading.date_format)
    if not options.decimal_separator and not options.thousands:
        notes += csv_advice.on_commas(con, table)
    return notes if options.delim else notes + csv_advice.on_spaces(con, table)
