"""Opening users' data files as a view. DuckDB reads them; this checks that it understood a CSV file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from duckstat.cli.errors import UserError
from duckstat.sqltext import quote_name, quote_text

_MOST_TITLE_LINES = 20
_MISSING = "('', 'NA', 'N/A', 'n/a', '#N/A', 'NULL', 'null', 'None', '-')"  # in a column of numbers
_NUMBER_IN_ANY_STYLE = r"[-+−]?[0-9]*([.,''’ \x{a0}\x{202f}]?[0-9])+([eE][-+]?[0-9]+)?"


@dataclass(frozen=True)
class CsvOptions:
    encoding: str | None = None
    decimal_separator: str | None = None
    thousands: str | None = None
    skip: int | None = None

    @property
    def sql(self) -> str:
        given = {name: value for name, value in vars(self).items() if value is not None}
        return "".join(f", {name} = {quote_text(str(value))}" for name, value in given.items())


def _kind(path: str) -> str:
    suffix = Path(re.sub(r"\.(gz|zst)$", "", path.lower())).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".duckdb", ".db", ".zip"):
        raise UserError(f"{path} is not a Parquet, CSV or JSON file.")
    return {".parquet": "parquet", ".pq": "parquet", ".json": "json", ".jsonl": "json", ".ndjson": "json"}.get(
        suffix, "csv"
    )


def _expand(con: duckdb.DuckDBPyConnection, pattern: str) -> list[str]:
    if Path(pattern).is_file():
        return [pattern]
    if Path(pattern).is_dir():
        raise UserError(f"{pattern} is a folder. Name its files with a glob, such as '{Path(pattern) / '*.parquet'}'.")
    if found := [path for (path,) in con.execute("FROM glob(?)", [pattern]).fetchall()]:
        return found
    raise UserError(f"no file matches {pattern}.")


def _literally(path: str) -> str:
    """A path that DuckDB will not take for a glob."""
    return quote_text(re.sub(r"[*?\[]", r"[\g<0>]", path))


def _read_csv(con: duckdb.DuckDBPyConnection, path: str, options: CsvOptions) -> str:
    """The SQL that reads one file from its header on. A spreadsheet pads a title line to look like a header."""
    if not Path(path).stat().st_size:
        raise UserError(f"{path} is empty.")
    for skip in [options.skip] if options.skip is not None else [None, *range(1, _MOST_TITLE_LINES)]:
        sql = f"read_csv({_literally(path)}, sample_size = -1{replace(options, skip=skip).sql})"
        names = con.sql(f"FROM {sql}").columns
        unnamed = [name for name in names if re.fullmatch(r"column\d+", name)]
        if options.skip is not None or not (
            len(names) > 1 and len(unnamed) == len(names) - 1 and names[0] not in unnamed
        ):
            return sql
    raise UserError(f"cannot find the header of {path}. Say how many lines are above it with --skip.")


def _typed_column(con: duckdb.DuckDBPyConnection, source: str, name: str, options: CsvOptions) -> str:
    """A text column as it is, or as numbers if only words such as NA kept it from being read so."""
    text = f"trim({quote_name(name)})"
    number = f"replace({text}, {quote_text(options.thousands)}, '')" if options.thousands else text
    number = f"translate({number}, ',.', '.,')" if options.decimal_separator == "," else number
    plain = rf"regexp_full_match({number}, '[-+]?(0|[1-9][0-9]*)?(\.[0-9]+)?([eE][-+]?[0-9]+)?') AND TRY_CAST({number} AS DOUBLE) IS NOT NULL"
    [(all_plain, all_whole, all_numeric, marked)] = con.execute(
        f"""SELECT bool_and({plain}), bool_and(regexp_full_match({number}, '[-+]?[0-9]{{1,18}}')),
            bool_and(regexp_full_match({text}, '{_NUMBER_IN_ANY_STYLE}')),
            min({text}) FILTER (regexp_full_match({text}, '[^,]*(,[0-9]{{3}})*,[0-9.]+') OR regexp_full_match({text}, '[^.,]*[.][0-9]+') AND NOT ({plain}))
        FROM {source} WHERE {text} NOT IN {_MISSING}"""
    ).fetchall()
    if all_plain:
        return f"TRY_CAST({number} AS {'BIGINT' if all_whole else 'DOUBLE'}) AS {quote_name(name)}"
    if all_numeric and marked and options.decimal_separator != ".":
        advice = "Pass --decimal , if the comma is a decimal mark, --thousands , if it groups digits, or --decimal . if it is text."
        if options.decimal_separator:
            advice = "If points group digits, add --thousands . and if they are decimal marks, leave out --decimal."
        raise UserError(f"the column {name!r} would be read as text, because of values such as {marked!r}. {advice}")
    return quote_name(name)


def _csv_query(con: duckdb.DuckDBPyConnection, paths: list[str], options: CsvOptions) -> str:
    try:
        sources = [_read_csv(con, path, options) for path in paths]
        con.execute(f"CREATE TEMP TABLE csv AS {' UNION ALL BY NAME '.join(f'FROM {each}' for each in sources)}")
    except duckdb.Error as error:
        if re.search(r"unicode|encod|utf-?(8|16)", str(error).partition("Possible")[0], re.IGNORECASE):
            raise UserError(
                f"the file cannot be read as {options.encoding or 'utf-8'}. "
                "Name its encoding with --encoding: utf-8, utf-16 or latin-1. For any other, save it as UTF-8."
            ) from None
        cause = re.split(r"\n\s*(?:Possible|The search space)", str(error))[0].strip()
        raise UserError(
            f"{cause}\nIf there are lines above the header, pass --skip; for another encoding, --encoding."
        ) from None
    table = con.table("csv")
    if len(table.columns) > 1:  # in a single column, an empty row is a missing value
        con.execute("DELETE FROM csv WHERE coalesce(trim(concat(*COLUMNS(*))), '') = ''")
    columns = (
        _typed_column(con, "csv", name, options) if type.id == "varchar" else quote_name(name)
        for name, type in zip(table.columns, table.types, strict=True)
    )
    return f"SELECT {', '.join(columns)} FROM csv"


def open_as_view(
    con: duckdb.DuckDBPyConnection,
    view: str,
    patterns: Sequence[str],
    options: CsvOptions,
    written: Sequence[Path | None],
) -> None:
    """`written` are the files that the command will write, which must not be among those it reads."""
    con.execute("SET autoinstall_known_extensions = false")
    paths = [path for pattern in patterns for path in _expand(con, pattern)]
    if clash := {Path(path).resolve() for path in paths} & {path.resolve() for path in written if path}:
        raise UserError(f"{clash.pop()} is being profiled, so it cannot also be the output.")
    kind, *others = sorted({_kind(path) for path in paths})
    if others:
        raise UserError(f"the files are a mix of {kind} and {others[0]}. Profile one kind at a time.")
    if kind != "csv" and options.sql:
        raise UserError("--encoding, --decimal, --thousands and --skip are only for CSV files.")
    listed, whole = ", ".join(map(_literally, paths)), ", sample_size = -1" * (kind == "json")
    query = (
        _csv_query(con, paths, options)
        if kind == "csv"
        else f"FROM read_{kind}([{listed}], union_by_name = true{whole})"
    )
    con.execute(f"CREATE TEMP VIEW {view} AS {query}")
