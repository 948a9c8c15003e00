"""Builds the query that reads a user's files, for `profile` and for the command `duckstat profile`."""

import csv
import os
import re
from collections import defaultdict
from pathlib import Path

import duckdb

from duckstat.declare import WrongCall
from duckstat.engine.api.sqltypes import quote_name, quote_path
from duckstat.reading.csv_readings import CsvOptions, NeedsAnOption, Reading, arguments, reading_of
from duckstat.reading.dates import Dates, dates_in
from duckstat.reading.lines import sample_of

_ENDINGS = {"parquet": (".parquet", ".pq"), "json": (".json", ".jsonl", ".ndjson"), "csv": (".csv", ".tsv", ".tab")}
KINDS = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings}


def ending_of(path: str) -> str:
    return Path(re.sub(r"\.(gz|zst)$", "", path.lower())).suffix


def _kind_of_file(path: str) -> str:
    if ending_of(path) in (".xlsx", ".xls", ".ods", ".duckdb", ".db", ".zip"):
        raise WrongCall(f"{path} is not a Parquet, CSV or JSON file.")
    return KINDS.get(ending_of(path), "csv")


def common_kind(paths: list[str]) -> str:
    examples = {_kind_of_file(path): path for path in paths}
    if len(examples) > 1:
        raise WrongCall(f"{' and '.join(examples.values())} are of different kinds. Pass files of one kind.")
    return _kind_of_file(paths[0])


def _files_in(folder: Path) -> list[str]:
    """At any depth, without the hidden ones and those such as `_SUCCESS`, which writers keep for themselves."""
    if (folder / "_delta_log").exists():
        raise WrongCall(f"{folder} is a Delta table, whose files may hold deleted rows. Profile a view of delta_scan.")
    found = [
        str(path)
        for path in sorted(folder.rglob("*"))
        if path.is_file() and ending_of(path.name) in KINDS
        if not any(part.startswith((".", "_")) and "=" not in part for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise WrongCall(f"{folder} has no Parquet, CSV or JSON file.")
    return found


def files_matching(con: duckdb.DuckDBPyConnection, pattern: str) -> list[str]:
    """The paths that a file's name, a folder's name or a glob stands for."""
    pattern = os.path.expanduser(pattern)
    if Path(pattern).is_dir():
        return _files_in(Path(pattern))
    if Path(pattern).is_file():
        return [pattern]
    return [path for (path,) in con.execute("FROM glob(?)", [pattern]).fetchall()]


def as_refusal(error: Exception, path: str) -> Exception:
    if isinstance(error, duckdb.InterruptException | duckdb.OutOfMemoryException):
        return error
    cause = re.split(r"\n\s*(?:Possible|The search space|LINE \d|file = )", str(error))[0].strip()
    cause = re.sub(r".*Error when sniffing file.*\n", "", cause)  # which may be a copy
    return NeedsAnOption(
        f"{path}: {cause[:500]}\nLook for a quote that is not closed, or try --delimiter, --skip or --encoding."
    )


def wrong_encoding(path: str, encoding: str) -> WrongCall:
    return NeedsAnOption(
        f"{path} is not in {encoding}. Name its encoding: --encoding windows-1252 for what Excel saves as CSV in "
        "Western countries, or --encoding utf-16 for what it saves as Unicode text."
    )


def readings_of(con: duckdb.DuckDBPyConnection, paths: list[str], options: CsvOptions) -> list[Reading]:
    """A reading for each CSV file that is not empty."""
    readings = []
    for path in paths:
        delimiter = options.delim or ("\t" if ending_of(path) in (".tsv", ".tab") else None)
        try:
            if sample := sample_of(path, delimiter, options.skip):
                readings.append(reading_of(con, path, sample, options))
        except (duckdb.Error, csv.Error) as error:
            raise as_refusal(error, path) from None
        except UnicodeError:
            raise wrong_encoding(path, "utf-8") from None
        except OSError as error:
            raise WrongCall(f"cannot read {path}: {error}") from None
    if not readings:
        raise WrongCall(f"{paths[0]} is empty.")
    return readings


def _listed(paths: list[str]) -> str:
    return f"[{', '.join(map(quote_path, paths))}]"


def _union(readings: list[Reading]) -> str:
    """Files that are read alike go together, so that a column which is empty in one gets its type from the others."""
    queries = []
    alike = defaultdict(list)
    for each in readings:
        if each.table.left_out or len(readings) == 1:
            queries.append(each.query)
        else:
            alike[arguments(each.options | {"union_by_name": True, "sample_size": -1})].append(each.path)
    queries += [f"FROM read_csv({_listed(paths)}, {options})" for options, paths in alike.items()]
    return " UNION ALL BY NAME ".join(queries)


def dates_of_csv(con: duckdb.DuckDBPyConnection, readings: list[Reading], given_format: str | None) -> list[Dates]:
    names = dict.fromkeys(name for each in readings for name in each.options["types"])
    return list(dates_in(con, _union(readings), list(names), given_format))


def _empty_unnamed_columns(con: duckdb.DuckDBPyConnection, readings: list[Reading]) -> list[str]:
    candidates = {
        quote_name(name)
        for each in readings
        for place, name in enumerate(each.names)
        if not any(line.cell(place) for line in [each.table.first, *each.table.rows])
    }
    if not candidates:
        return []
    [counts] = con.execute(f"SELECT count({'), count('.join(candidates)}) FROM ({_union(readings)})").fetchall()
    return [name for name, count in zip(candidates, counts, strict=True) if not count]


def rows_of_csv(con: duckdb.DuckDBPyConnection, readings: list[Reading], dates: list[Dates]) -> str:
    """The query, without empty rows or the empty columns that delimiters at the end of each line make."""
    rows = _union(readings)
    if any(len(each.names) > 1 for each in readings):  # in one column, an empty row is a missing value
        if empty := _empty_unnamed_columns(con, readings):
            rows = f"SELECT * EXCLUDE ({', '.join(empty)}) FROM ({rows})"
        rows = f"FROM ({rows}) WHERE trim(concat(*COLUMNS(*))) <> ''"
    parsed = ", ".join(f"{each.sql} AS {quote_name(each.name)}" for each in dates)
    return f"SELECT * REPLACE ({parsed}) FROM ({rows})" if dates else rows


def rows_of_others(paths: list[str]) -> str:
    """The query for Parquet or JSON files."""
    sample_option = ", sample_size = -1" if common_kind(paths) == "json" else ""
    return f"FROM read_{common_kind(paths)}({_listed(paths)}, union_by_name = true{sample_option})"
