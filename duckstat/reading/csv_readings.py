"""How to read a CSV file. DuckDB finds its dialect; this mends the readings that are plainly wrong, or says why not."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Any

import duckdb
import pyarrow as pa

from duckstat.declare import WrongCall, quote_path, quote_text

_FIRST_LINES, _MOST_TITLE_LINES, _MOST_COLUMNS = 200, 20, 5000
_DELIMITERS, _YEAR = "\t;|,", re.compile(r"(18|19|20)\d\d")
_NUMBER_OR_WORD = re.compile(r"[-+]?[\d.]+(,\d+)?([eE][-+]?\d+)?|[^\d,]*")  # with a decimal comma, or such as NA


@dataclass(frozen=True)
class CsvOptions:
    """Under the names of `read_csv`."""

    delim: str | None = None
    decimal_separator: str | None = None
    thousands: str | None = None
    dateformat: str | None = None
    timestampformat: str | None = None
    skip: int | None = None
    header: bool | None = None
    null_padding: bool | None = None
    strict_mode: bool | None = None
    nullstr: tuple[str, ...] | None = None

    @property
    def sql(self) -> str:
        given = {name: quote_text(str(value)) for name, value in vars(self).items() if value is not None}
        given["comment"] = "''"  # or DuckDB may drop each row that starts with #
        if self.null_padding:
            given["parallel"] = "false"  # or a line end inside quotes is an error
        if self.nullstr:
            given["nullstr"] = f"[{', '.join(map(quote_text, ['', *self.nullstr]))}]"
        return ", ".join(f"{name} = {value}" for name, value in given.items())


class NeedsAnOption(WrongCall):
    """The message names options of the command line."""


def _is_number(cell: str | None) -> bool:
    return bool(re.fullmatch(r"\s*[-+\d.,]+\s*", cell or ""))


def text_of(path: str, encoding: str = "utf-8", errors: str = "replace") -> io.TextIOWrapper:
    """Decompressed, if its ending says so."""
    return io.TextIOWrapper(pa.input_stream(path), encoding, errors)


class Reading:
    """How DuckDB reads a file under some options."""

    def __init__(self, con: duckdb.DuckDBPyConnection, path: str, first_lines: list[str], options: CsvOptions) -> None:
        self._con, self.path, self.first_lines, self.options = con, path, first_lines, options
        sniffed = con.sql(f"FROM sniff_csv({quote_path(path)}, sample_size = -1, {options.sql})").to_dicts()[0]
        self.skipped, self.has_header, self.delimiter = sniffed["SkipRows"], sniffed["HasHeader"], sniffed["Delimiter"]
        self.date_formats = {"date": sniffed["DateFormat"], "timestamp": sniffed["TimestampFormat"]}
        self.names = [column["name"] for column in sniffed["Columns"]]
        if len(self.names) > _MOST_COLUMNS:
            raise WrongCall(f"{path} has {len(self.names):,} columns, but the limit is {_MOST_COLUMNS:,}.")
        start = "".join(first_lines)
        self.made_up_names = {name for name in self.names if re.fullmatch(r"column\d+", name) and name not in start}
        as_text = f"sample_size = -1, all_varchar = true, hive_partitioning = false, {options.sql}"
        self.rows = con.execute(f"FROM read_csv({quote_path(path)}, {as_text}) LIMIT 100").fetchall()

    def again(self, **changes: Any) -> "Reading":
        return Reading(self._con, self.path, self.first_lines, replace(self.options, **changes))

    @property
    def missed_delimiter(self) -> str | None:
        """The delimiter of most lines, if DuckDB read each as one text. One short line, such as a footer, does that."""
        if len(self.names) > 1:
            return None
        lines = [self.names[0], *(row[0] or "" for row in self.rows)]
        counts = Counter({each: sum(each in line for line in lines) for each in _DELIMITERS})
        [(delimiter, count)] = counts.most_common(1)
        return delimiter if 2 * count > len(lines) else None

    def _filled_cells_of_the_first_line(self) -> list[bool]:
        """With an item for each column that has values."""
        places = [place for place in range(len(self.names)) if any(row[place] for row in self.rows)]
        if self.has_header:
            return [self.names[place] not in self.made_up_names for place in places]
        return [bool(self.rows[0][place]) for place in places]

    @property
    def header_looks_like_data(self) -> bool:
        return any(_is_number(name) and not _YEAR.fullmatch(name) for name in self.names)

    @property
    def has_a_good_header(self) -> bool:
        """One that names most columns. A title that a spreadsheet has padded with delimiters names few."""
        is_named = self._filled_cells_of_the_first_line()
        if is_named == [True, False]:  # a title, unless the line below it could be data
            has_numbers = any(_is_number(row[1]) for row in self.rows)
            return self.has_header and (_is_number(self.rows[0][1]) or not has_numbers)
        half_are_named = 2 * sum(is_named) >= len(is_named)
        return self.has_header and bool(is_named) and half_are_named

    @property
    def may_start_with_a_title(self) -> bool:
        is_filled = self._filled_cells_of_the_first_line()
        return not is_filled[-1] if self.has_a_good_header else not all(is_filled)

    @property
    def took_years_for_a_row(self) -> bool:
        """As DuckDB does with `country,2023,2024`: the first row's numbers are years, and those below are not."""
        if self.has_header or len(self.rows) < 2:
            return False
        places = [place for place, cell in enumerate(self.rows[0]) if _is_number(cell)]
        first, *below = (all(_YEAR.fullmatch((row[at] or "").strip()) for at in places) for row in self.rows)
        return first and 2 * sum(below) < len(below)

    @property
    def took_names_for_a_row(self) -> bool:
        """As DuckDB does where pandas has written an index, which has no name, beside columns of text."""
        if self.has_header or len(self.rows) < 2:
            return False
        (index_name, *names), *below = self.rows
        return not index_name and all(name and not _is_number(name) for name in names) and all(row[0] for row in below)

    @property
    def has_a_line_with_too_many_fields(self) -> bool:
        """DuckDB then takes that line for the header, or else gives the others one more column."""
        if self.options.null_padding and self.names[-1] in self.made_up_names:
            return True
        if not self.skipped or self.options.skip is not None:
            return False
        empty_lines = sum(not line.strip() for line in self.first_lines[: self.skipped])
        return self.header_looks_like_data or not self.has_header or self.skipped - empty_lines > len(self.rows)


def _has_mixed_line_ends(path: str) -> bool:
    with text_of(path) as text:
        while text.read(1 << 20):
            pass
        return isinstance(text.newlines, tuple)


def _refusal_of_a_longer_line(path: str, delimiter: str) -> WrongCall:
    longer = None
    with text_of(path) as text, suppress(csv.Error):  # as for a very long field
        lines = csv.reader(text, delimiter=delimiter[0])
        fields = len(next(filter(None, lines)))
        longer = next((len(line) for line in lines if len(line) > fields), None)
    if not longer:
        return NeedsAnOption(f"cannot find the header of {path}. Try --delimiter, --skip or --no-header.")
    return NeedsAnOption(
        f"in {path}, line {lines.line_num} has {longer} fields, but the first has {fields}. Put quotes around a value "
        f"that holds {delimiter!r}, or delete a footer. If that line is the header, pass --skip {lines.line_num - 1}. "
        "Otherwise try --delimiter or --no-header."
    )


def _first_reading(con: duckdb.DuckDBPyConnection, path: str, first_lines: list[str], options: CsvOptions) -> Reading:
    try:
        return Reading(con, path, first_lines, options)
    except duckdb.InvalidInputException:
        if options.strict_mode is None and _has_mixed_line_ends(path):
            return _first_reading(con, path, first_lines, replace(options, strict_mode=False))
        return Reading(con, path, first_lines, replace(options, null_padding=True))


def _without_splitting_decimals(reading: Reading) -> Reading:
    """DuckDB may split the rows at their decimal commas, and skip the header for having none."""
    header, *lines = (line.strip() for line in reading.first_lines)
    if "," not in (reading.delimiter, reading.missed_delimiter) or "," in header or not lines:
        return reading
    delimiter = next((each for each in _DELIMITERS if each in header), None)
    is_one_column_of_numbers = all(_NUMBER_OR_WORD.fullmatch(line) for line in lines)
    if delimiter is None and not is_one_column_of_numbers:
        return reading
    with suppress(duckdb.InvalidInputException):
        other = reading.again(delim=delimiter or ";")
        is_split_as_expected = len(other.names) > 1 if delimiter else len(other.names) == 1
        if is_split_as_expected and not other.skipped:
            return other
    return reading


def _with_its_decimal_mark(reading: Reading) -> Reading:
    """A cell such as 2,5 shows that 60,323 in another column has a decimal comma too."""
    cells = [cell.strip() for row in reading.rows for cell in row if cell]
    marks = {found[1] for cell in cells if (found := re.fullmatch(r"-?\d+([.,])(\d\d?|\d{4,})", cell))}
    if marks == {","} and reading.delimiter != "," and not reading.options.decimal_separator:
        return reading.again(decimal_separator=",", delim=reading.delimiter)
    return reading


def _with_short_lines_padded(reading: Reading) -> Reading:
    if reading.options.delim or not (delimiter := reading.missed_delimiter):
        return reading
    try:
        padded = reading.again(null_padding=True, delim=delimiter)
    except duckdb.InvalidInputException:
        raise _refusal_of_a_longer_line(reading.path, delimiter) from None
    return padded if len(padded.names) > 1 else reading  # or else the delimiter was inside quotes


def _from_its_header(reading: Reading) -> Reading:
    """Skip the titles that DuckDB took for the header, and take as the header what it took for a row."""
    if reading.took_names_for_a_row:
        return reading.again(skip=reading.skipped, header=True)
    tried = [reading]
    with suppress(duckdb.InvalidInputException):  # from some line on, the file may be unreadable
        for number, line in enumerate(reading.first_lines[:_MOST_TITLE_LINES]):
            if line.strip() and number > tried[-1].skipped and tried[-1].may_start_with_a_title:
                tried.append(reading.again(skip=number))
    if tried[-1].took_years_for_a_row:
        return tried[-1].again(skip=tried[-1].skipped, header=True)
    return next((each for each in tried if each.has_a_good_header and not each.header_looks_like_data), reading)


def _lines_to_skip(first_lines: list[str], given: int | None) -> int | None:
    """As many as are given, or else the comments at the top. Then also the empty lines, which would confuse DuckDB."""
    comments = len(list(takewhile(lambda line: re.match(r"#+\s", line), first_lines)))
    if given is None and comments in (0, len(first_lines)):
        return None
    skip = comments if given is None else given
    return skip + len(list(takewhile(str.isspace, first_lines[skip:])))


def reading_of(con: duckdb.DuckDBPyConnection, path: str, given: CsvOptions) -> Reading | None:
    """None for an empty file."""
    with text_of(path, "utf-8-sig") as text:
        first_lines = list(islice(text, _FIRST_LINES))
    if not first_lines:
        return None
    header = True if given.skip is not None and given.header is None else given.header  # it follows what is skipped
    options = replace(given, skip=_lines_to_skip(first_lines, given.skip), header=header)
    reading = _first_reading(con, path, first_lines, options)
    if not given.delim and options.skip is None:
        reading = _without_splitting_decimals(reading)
    reading = _with_short_lines_padded(reading)
    if header is None:
        reading = _from_its_header(reading)
        if reading.has_a_line_with_too_many_fields:
            raise _refusal_of_a_longer_line(path, reading.delimiter)
    return _with_its_decimal_mark(reading)
