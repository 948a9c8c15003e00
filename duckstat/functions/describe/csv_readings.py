"""How to read a CSV file. DuckDB finds its dialect; this mends the readings that are plainly wrong, or says why not."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import duckdb
import pyarrow as pa

from duckstat.declare import WrongCall, quote_path, quote_text

_MOST_TITLE_LINES, _MOST_COLUMNS = 20, 5000
_YEAR, _NUMBER = re.compile(r"(18|19|20)\d\d"), re.compile(r"[-+\d.,]+")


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


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"column\d+", name))


def text_of(path: str, encoding: str = "utf-8", errors: str = "replace") -> io.TextIOWrapper:
    """Decompressed, if its ending says so."""
    return io.TextIOWrapper(pa.input_stream(path), encoding, errors)


class Reading:
    """How DuckDB reads a file under some options."""

    def __init__(self, con: duckdb.DuckDBPyConnection, path: str, options: CsvOptions) -> None:
        self._con, self.path, self.options = con, path, options
        sniffed = con.sql(f"FROM sniff_csv({quote_path(path)}, sample_size = -1, {options.sql})").to_dicts()[0]
        self.skipped, self.has_header, self.delimiter = sniffed["SkipRows"], sniffed["HasHeader"], sniffed["Delimiter"]
        self.date_formats = {"date": sniffed["DateFormat"], "timestamp": sniffed["TimestampFormat"]}
        self.names = [column["name"] for column in sniffed["Columns"]]
        if len(self.names) > _MOST_COLUMNS:
            raise WrongCall(f"{path} has {len(self.names):,} columns, but the limit is {_MOST_COLUMNS:,}.")
        as_text = f"sample_size = -1, all_varchar = true, hive_partitioning = false, {options.sql}"
        self.rows = con.execute(f"FROM read_csv({quote_path(path)}, {as_text}) LIMIT 100").fetchall()

    def again(self, **changes: object) -> "Reading":
        return Reading(self._con, self.path, replace(self.options, **changes))  # type: ignore[arg-type]

    @property
    def missed_delimiter(self) -> str | None:
        """The delimiter of most lines, if DuckDB read each as one text. One short line, such as a footer, does that."""
        if len(self.names) > 1:
            return None
        lines = [self.names[0], *(row[0] or "" for row in self.rows)]
        [(delimiter, count)] = Counter({each: sum(each in line for line in lines) for each in "\t;|,"}).most_common(1)
        return delimiter if 2 * count > len(lines) else None

    def _first_line_is_filled(self) -> list[bool]:
        """For each column that has values."""
        places = [place for place in range(len(self.names)) if any(row[place] for row in self.rows)]
        return [not is_unnamed(self.names[at]) if self.has_header else bool(self.rows[0][at]) for at in places]

    @property
    def has_a_good_header(self) -> bool:
        """A spreadsheet pads a title with delimiters, so that it looks like a header with few names."""
        is_named = self._first_line_is_filled()
        is_title_over_two_columns = is_named == [True, False]
        return self.has_header and 2 * sum(is_named) >= len(is_named) > 0 and not is_title_over_two_columns

    @property
    def may_start_with_a_title(self) -> bool:
        is_filled = self._first_line_is_filled()
        if self.has_a_good_header:
            return not is_filled[-1]
        return not all(is_filled)

    @property
    def took_years_for_a_row(self) -> bool:
        """As DuckDB does with `country,2023,2024`: the first row's numbers are years, and those below are not."""
        if self.has_header or not self.rows:
            return False
        places = [place for place, cell in enumerate(self.rows[0]) if cell and _NUMBER.fullmatch(cell.strip())]
        are_years = [all(_YEAR.fullmatch(row[at].strip()) for at in places if row[at]) for row in self.rows]
        return are_years[0] and not all(are_years)

    @property
    def met_a_longer_line(self) -> bool:
        """Then DuckDB passes over all the lines before it, or else pads them with a column that has no name."""
        if self.options.null_padding and is_unnamed(self.names[-1]):
            return True
        header_is_data = any(_NUMBER.fullmatch(name) and not _YEAR.fullmatch(name) for name in self.names)
        return self.skipped > 0 and (header_is_data or not self.has_header)


def _has_mixed_line_ends(path: str) -> bool:
    with text_of(path) as text:
        while text.read(1 << 20):
            pass
        return isinstance(text.newlines, tuple)


def _refusal_of_a_longer_line(path: str, delimiter: str) -> WrongCall:
    with text_of(path) as text:
        lines = csv.reader(text, delimiter=delimiter[0])
        fields = len(next(filter(None, lines)))
        longer = next((len(line) for line in lines if len(line) > fields), None)
    mends = "For decimal commas, pass --decimal=, or for a file without a header, --no-header."
    if not longer:
        return WrongCall(f"cannot find the header of {path}. {mends}")
    return WrongCall(
        f"in {path}, line {lines.line_num} has {longer} fields, but the first has {fields}. Put quotes around a value "
        f"that holds the delimiter. If that line is the header, pass --skip {lines.line_num - 1}. {mends}"
    )


def _with_columns_found(con: duckdb.DuckDBPyConnection, path: str, options: CsvOptions) -> Reading:
    try:
        reading = Reading(con, path, options)
    except duckdb.InvalidInputException:
        if options.strict_mode is None and _has_mixed_line_ends(path):
            return _with_columns_found(con, path, replace(options, strict_mode=False))
        return Reading(con, path, replace(options, null_padding=True))
    if options.delim or not (delimiter := reading.missed_delimiter):
        return reading
    try:
        padded = reading.again(null_padding=True, delim=delimiter)
    except duckdb.InvalidInputException:
        raise _refusal_of_a_longer_line(path, delimiter) from None
    return padded if len(padded.names) > 1 else reading  # or else the delimiter was inside quotes


def _below_titles(reading: Reading, filled_lines: list[int]) -> Reading:
    tried = [reading]
    with suppress(duckdb.InvalidInputException):  # from some line on, the file may be unreadable
        for number in filled_lines:
            if number > tried[-1].skipped and tried[-1].may_start_with_a_title:
                tried.append(reading.again(skip=number))
    if tried[-1].took_years_for_a_row:
        return tried[-1].again(skip=tried[-1].skipped, header=True)
    return next((each for each in tried if each.has_a_good_header), reading)


def reading_of(con: duckdb.DuckDBPyConnection, path: str, options: CsvOptions) -> Reading | None:
    """None for an empty file."""
    with text_of(path, "utf-8-sig") as text:
        first_lines = list(islice(text, _MOST_TITLE_LINES))
    if not first_lines:
        return None
    filled_lines = [number for number, line in enumerate(first_lines) if line.strip()]
    if options.skip is not None:  # the header follows. Below an empty line, DuckDB would read it as a row too.
        skip = next((number for number in filled_lines if number >= options.skip), options.skip)
        options = replace(options, skip=skip, header=options.header is not False)
    reading = _with_columns_found(con, path, options)
    if options.header is not None:
        return reading
    reading = _below_titles(reading, filled_lines)
    skipped_only_comments = reading.skipped and all(line[0] in "#\n" for line in first_lines[: reading.skipped])
    if not reading.met_a_longer_line or skipped_only_comments:
        return reading
    if options.decimal_separator == "," and not options.delim:  # a single column, which was cut at its commas
        return reading_of(con, path, replace(options, delim=";"))
    raise _refusal_of_a_longer_line(path, reading.delimiter)
