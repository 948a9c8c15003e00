"""From users' files to a query for their rows. `profile` and the command `duckstat profile` both read by it."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import duckdb

from duckstat.declare import WrongCall, quote_path
from duckstat.functions.describe.csv_readings import CsvOptions, Reading, is_unnamed, reading_of

_ENDINGS = {"parquet": (".parquet", ".pq"), "json": (".json", ".jsonl", ".ndjson"), "csv": (".csv", ".tsv", ".tab")}
KINDS = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings}


def ending_of(path: str) -> str:
    return Path(re.sub(r"\.(gz|zst)$", "", path.lower())).suffix


def _kind_of(path: str) -> str:
    if ending_of(path) in (".xlsx", ".xls", ".ods", ".duckdb", ".db", ".zip"):
        raise WrongCall(f"{path} is not a Parquet, CSV or JSON file.")
    return KINDS.get(ending_of(path), "csv")


def kind_of(paths: list[str]) -> str:
    examples = {_kind_of(path): path for path in reversed(paths)}
    if len(examples) > 1:
        raise WrongCall(f"{' and '.join(examples.values())} are of different kinds. Pass files of one kind.")
    return _kind_of(paths[0])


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
    """Of a file, a folder or a glob."""
    if Path(pattern).is_dir():
        return _files_in(Path(pattern))
    if Path(pattern).is_file():
        return [pattern]
    return [path for (path,) in con.execute("FROM glob(?)", [pattern]).fetchall()]


def explained(error: duckdb.Error, path: str) -> Exception:
    if isinstance(error, duckdb.InterruptException | duckdb.OutOfMemoryException):
        return error
    cause = re.split(r"\n\s*(?:Possible|The search space|LINE \d|file = )", str(error))[0].strip()
    if re.search(r"Invalid unicode|is not utf-8 encoded|UTF-16", cause, re.IGNORECASE):
        return wrong_encoding(path, "utf-8")
    return WrongCall(f"{cause}\nLook for a quote that is not closed, or try --delimiter, --skip or --encoding.")


def wrong_encoding(path: str, encoding: str) -> WrongCall:
    return WrongCall(
        f"{path} is not in {encoding}. Name its encoding: --encoding windows-1252 for what Excel saves as CSV in "
        "Western countries, or --encoding utf-16 for what it saves as Unicode text."
    )


def readings_of(con: duckdb.DuckDBPyConnection, paths: list[str], options: CsvOptions) -> list[Reading]:
    """Of each CSV file that is not empty."""
    readings = []
    for path in paths:
        has_tabs = ending_of(path) in (".tsv", ".tab") and not options.delim
        try:
            readings.append(reading_of(con, path, replace(options, delim="\t") if has_tabs else options))
        except duckdb.Error as error:
            raise explained(error, path) from None
    if not any(readings):
        raise WrongCall(f"{paths[0]} is empty.")
    return [each for each in readings if each]


def _listed(paths: list[str]) -> str:
    return f"[{', '.join(map(quote_path, paths))}]"


def rows_of_csv(con: duckdb.DuckDBPyConnection, readings: list[Reading]) -> str:
    """Without empty rows, or the empty columns that delimiters at the end of each line make."""
    paths_by_options = defaultdict(list)
    for reading in readings:
        paths_by_options[reading.options].append(reading.path)
    rows = " UNION ALL BY NAME ".join(
        f"FROM read_csv({_listed(paths)}, union_by_name = true, sample_size = -1, {options.sql})"
        for options, paths in paths_by_options.items()
    )
    if all(len(reading.names) == 1 for reading in readings):  # in which an empty row is a missing value
        return rows
    ends = {reading.names[-1] for reading in readings if not any(row[-1] for row in reading.rows)}
    if any(map(is_unnamed, ends)):
        counts = con.sql(rf"SELECT count(COLUMNS('^column\d+$')) FROM ({rows})").to_dicts()[0]
        if empty := [name for name, count in counts.items() if not count]:
            rows = f"SELECT * EXCLUDE ({', '.join(empty)}) FROM ({rows})"
    return f"FROM ({rows}) WHERE trim(concat(*COLUMNS(*))) <> ''"


def rows_of_others(paths: list[str]) -> str:
    """Of Parquet or JSON files."""
    whole = ", sample_size = -1" if kind_of(paths) == "json" else ""
    return f"FROM read_{kind_of(paths)}({_listed(paths)}, union_by_name = true{whole})"
