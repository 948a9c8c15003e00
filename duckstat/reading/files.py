"""Builds the query that reads a user's files, for `profile` and for the command `duckstat profile`."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import duckdb

from duckstat.declare import WrongCall, quote_path
from duckstat.reading.csv_readings import CsvOptions, NeedsAnOption, Reading, reading_of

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


def as_refusal(error: duckdb.Error, path: str) -> Exception:
    if isinstance(error, duckdb.InterruptException | duckdb.OutOfMemoryException):
        return error
    cause = re.split(r"\n\s*(?:Possible|The search space|LINE \d|file = )", str(error))[0].strip()
    if re.search(r"Invalid unicode|is not utf-8 encoded|UTF-16", cause, re.IGNORECASE):
        return wrong_encoding(path, "utf-8")
    return NeedsAnOption(
        f"{cause[:500]}\nLook for a quote that is not closed, or try --delimiter, --skip or --encoding."
    )


def wrong_encoding(path: str, encoding: str) -> WrongCall:
    return NeedsAnOption(
        f"{path} is not in {encoding}. Name its encoding: --encoding windows-1252 for what Excel saves as CSV in "
        "Western countries, or --encoding utf-16 for what it saves as Unicode text."
    )


def _with_one_order_of_dates(readings: list[Reading]) -> list[Reading]:
    """DuckDB takes the day to come first wherever it can, so one file in which it cannot decides for all."""
    for type_id, option in (("date", "dateformat"), ("timestamp", "timestampformat")):
        formats = {each.date_formats[type_id] or "" for each in readings}
        if month_first := next((each for each in formats if each.startswith("%m")), None):
            readings = [
                each.again(**{option: month_first}) if (each.date_formats[type_id] or "").startswith("%d") else each
                for each in readings
            ]
    return readings


def readings_of(con: duckdb.DuckDBPyConnection, paths: list[str], options: CsvOptions) -> list[Reading]:
    """A reading for each CSV file that is not empty."""
    readings = []
    for path in paths:
        has_tabs = ending_of(path) in (".tsv", ".tab") and not options.delim
        try:
            readings.append(reading_of(con, path, replace(options, delim="\t") if has_tabs else options))
        except duckdb.Error as error:
            raise as_refusal(error, path) from None
        except OSError as error:
            raise WrongCall(f"cannot read {path}: {error}") from None
    if not any(readings):
        raise WrongCall(f"{paths[0]} is empty.")
    return _with_one_order_of_dates([each for each in readings if each])


def _listed(paths: list[str]) -> str:
    return f"[{', '.join(map(quote_path, paths))}]"


def _empty_unnamed_columns(con: duckdb.DuckDBPyConnection, readings: list[Reading], rows: str) -> list[str]:
    candidates = {
        name
        for reading in readings
        for place, name in enumerate(reading.names)
        if name in reading.made_up_names and reading.rows and not any(row[place] for row in reading.rows)
    }
    if not candidates:
        return []
    counts = con.sql(f"SELECT count(COLUMNS({sorted(candidates)})) FROM ({rows})").to_dicts()[0]
    return [name for name, count in counts.items() if not count]


def rows_of_csv(con: duckdb.DuckDBPyConnection, readings: list[Reading]) -> str:
    """The query, without empty rows or the empty columns that delimiters at the end of each line make."""
    paths_by_options = defaultdict(list)
    for reading in readings:
        paths_by_options[reading.options].append(reading.path)
    rows = " UNION ALL BY NAME ".join(
        f"FROM read_csv({_listed(paths)}, union_by_name = true, sample_size = -1, {options.sql})"
        for options, paths in paths_by_options.items()
    )
    if all(len(reading.names) == 1 for reading in readings):  # in which an empty row is a missing value
        return rows
    if empty := _empty_unnamed_columns(con, readings, rows):
        rows = f"SELECT * EXCLUDE ({', '.join(empty)}) FROM ({rows})"
    return f"FROM ({rows}) WHERE trim(concat(*COLUMNS(*))) <> ''"


def rows_of_others(paths: list[str]) -> str:
    """The query for Parquet or JSON files."""
    sample_option = ", sample_size = -1" if common_kind(paths) == "json" else ""
    return f"FROM read_{common_kind(paths)}({_listed(paths)}, union_by_name = true{sample_option})"
