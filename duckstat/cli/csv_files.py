"""CSV files. DuckDB reads them; this checks that it found the header and the numbers, as it fails at both silently."""

import re
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from duckstat.cli.errors import UserError
from duckstat.sqltext import quote_name, quote_path, quote_text

_MOST_TITLE_LINES = 20
_MISSING = "('', 'NA', 'N/A', 'n/a', '#N/A', 'NULL', 'null', 'None', '-')"  # in a column of numbers
_PLAIN = r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?"  # a leading 0 marks a code, such as a ZIP code
_WITH_MARKS = r"[-+]?\d*([.,''’ \x{a0}\x{202f}]?\d)+([eE][-+]?\d+)?"
_WITH_UNIT = rf"[-+]?\p{{Sc}} ?{_WITH_MARKS}|{_WITH_MARKS} ?[%\p{{Sc}}]"


@dataclass(frozen=True)
class CsvOptions:
    encoding: str | None = None
    decimal_separator: str | None = None
    thousands: str | None = None
    skip: int | None = None
    header: bool | None = None
    null_padding: bool | None = None
    delim: str | None = None

    @property
    def sql(self) -> str:
        return "".join(
            f", {name} = {quote_text(str(value))}" for name, value in vars(self).items() if value is not None
        )


def _is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"column\d+", name))


def _sniff(con: duckdb.DuckDBPyConnection, path: str, options: CsvOptions) -> tuple[str, dict[str, str], int]:
    """The arguments of `read_csv`, the type of each column that it would find, and the lines that it would skip."""
    given = f"{quote_path(path)}, sample_size = -1, comment = ''{options.sql}"
    [(columns, skipped)] = con.execute(f"SELECT Columns, SkipRows FROM sniff_csv({given})").fetchall()
    return given, {column["name"]: column["type"] for column in columns}, skipped


def _reader(con: duckdb.DuckDBPyConnection, path: str, options: CsvOptions) -> str:
    """The SQL that reads one file from its header on. A spreadsheet pads a title line to look like a header."""
    if options.skip is not None and options.header is None:
        options = replace(options, header=True)
    if not Path(path).stat().st_size:
        raise UserError(f"{path} is empty.")
    for skip in [None, *range(1, _MOST_TITLE_LINES)] if options.skip is None else [options.skip]:
        try:
            given, columns, skipped = _sniff(con, path, replace(options, skip=skip))
        except duckdb.InvalidInputException:
            if skip == options.skip:
                raise
            break  # past the end of the file
        named = [not _is_unnamed(name) for name in columns]
        if len(columns) == 1 and not options.null_padding and _has_separators(con, given):
            return _reader(con, path, replace(options, null_padding=True))  # one short line hid the separator
        has_header = 2 * sum(named) > len(named) or named == [False, True]
        if options.header is None and any(re.fullmatch(r"[-+\d.,]+", name) for name in columns) and skipped:
            has_header = False  # a row of data, below lines that DuckDB passed over for having fewer fields
        if options.header is None and not any(named) and not skipped and set(columns.values()) != {"VARCHAR"}:
            break
        if has_header and skipped:  # DuckDB may take a header below an empty line for a row, so skip those too
            with suppress(duckdb.InvalidInputException):
                while (further := _sniff(con, path, replace(options, skip=skipped + 1)))[1].keys() == columns.keys():
                    given, skipped = further[0], skipped + 1
        if has_header or options.header is not None:
            if skipped and options.skip is None:
                print(f"duckstat: {path} is read from line {skipped + 1}. To choose, pass --skip.", file=sys.stderr)
            return f"read_csv({given})"
    if options.decimal_separator == "," and not options.delim:  # a single column has no separator to find
        return _reader(con, path, replace(options, delim=";"))
    raise UserError(
        f"cannot find the header of {path}. Say how many lines are above it with --skip, which may be 0, or pass "
        "--no-header. Otherwise look for a line with a stray separator, or decimal commas, which need --decimal ,"
    )


def _has_separators(con: duckdb.DuckDBPyConnection, given: str) -> bool:
    lines = f"(SELECT #1::VARCHAR AS line FROM read_csv({given}) LIMIT 100)"
    return con.execute(rf"SELECT avg(regexp_matches(line, '[,;|\t]')::INT) > 0.5 FROM {lines}").fetchall()[0][0]


def _numbers_if_possible(con: duckdb.DuckDBPyConnection, table: str, name: str, options: CsvOptions) -> str:
    """A text column as it is, or as numbers if only words such as NA kept it from being read so."""
    text = f"trim({quote_name(name)})"
    number = f"replace({text}, {quote_text(options.thousands or '')}, '')"
    number = f"translate({number}, ',.', '.,')" if options.decimal_separator == "," else number
    [(filled, all_whole, all_marked, mostly_numbers, odd)] = con.execute(
        rf"""SELECT
            count(*),
            bool_and(regexp_full_match(number, '[-+]?\d{{1,18}}')),
            bool_and(regexp_full_match(text, '{_WITH_MARKS}'))
                AND bool_or(NOT is_plain AND regexp_full_match(text, '.*,.*|[^.]*\.[^.]*')),
            avg((is_plain OR regexp_full_match(text, '{_WITH_UNIT}'))::INT) > 0.5
                AND NOT bool_and(regexp_full_match(text, '\d+')),
            min(text) FILTER (NOT is_plain)
        FROM (
            SELECT {text} AS text, {number} AS number, regexp_full_match({number}, '{_PLAIN}') AS is_plain FROM {table}
        )
        WHERE text NOT IN {_MISSING}"""
    ).fetchall()
    if odd is None:
        return f"TRY_CAST({number} AS {'BIGINT' if all_whole else 'DOUBLE'})" if filled else quote_name(name)
    problem = f"the column {name!r} is read as text, because of values such as {odd[:40]!r}."
    if all_marked and options.decimal_separator != ".":
        advice = "For decimal commas pass --decimal , and for 1,000 --thousands , or if it is text, --decimal ."
        if options.decimal_separator:
            advice = "If points or spaces group its digits, name that with --thousands; if not, leave out --decimal."
        raise UserError(f"{problem} {advice}")
    if mostly_numbers:
        print(f"duckstat: {problem} If that is part of the header, pass --skip.", file=sys.stderr)
    return quote_name(name)


def _explained(error: duckdb.Error, options: CsvOptions) -> UserError:
    if re.search(r"Invalid unicode|is not [\w-]+ encoded|support the encoding|UTF-16", str(error)):
        return UserError(
            f"the file cannot be read as {options.encoding or 'utf-8'}. "
            "Name its encoding with --encoding: utf-8, utf-16 or latin-1. For any other, save it as UTF-8."
        )
    cause = re.split(r"\n\s*(?:Possible|The search space)", str(error))[0].strip()
    return UserError(f"{cause}\nLook for a stray quote or mixed line ends, or try --skip or --encoding.")


def read(con: duckdb.DuckDBPyConnection, paths: list[str], options: CsvOptions) -> str:
    """Load the files, and return a query for their rows."""
    try:
        readers = (f"FROM {_reader(con, path, options)}" for path in paths)
        con.execute(f"CREATE TEMP TABLE csv AS {' UNION ALL BY NAME '.join(readers)}")
    except duckdb.Error as error:
        raise _explained(error, options) from None
    names, types = con.table("csv").columns, con.table("csv").types
    if len(names) > 1:  # in a single column, an empty row is a missing value
        con.execute(f"DELETE FROM csv WHERE trim(concat({', '.join(map(quote_name, names))})) = ''")
    [counts] = con.execute("SELECT count(COLUMNS(*)) FROM csv").fetchall()
    columns = [
        f"{_numbers_if_possible(con, 'csv', name, options)} AS {quote_name(name)}"
        if type.id == "varchar"
        else quote_name(name)
        for name, type, count in zip(names, types, counts, strict=True)
        if count or not _is_unnamed(name) or not any(counts)  # a separator at the end of each line makes no column
    ]
    return f"SELECT {', '.join(columns)} FROM csv"
