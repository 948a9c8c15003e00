"""Opening users' data files as a table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import duckdb

from duckstat.cli import csv_files
from duckstat.cli.csv_files import CsvOptions
from duckstat.cli.errors import UserError
from duckstat.sqltext import quote_path

_ENDINGS = {"parquet": (".parquet", ".pq"), "json": (".json", ".jsonl", ".ndjson"), "csv": (".csv", ".tsv", ".tab")}
_KINDS = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings}


def _ending(path: str) -> str:
    return Path(re.sub(r"\.(gz|zst)$", "", path.lower())).suffix


def _kind(path: str) -> str:
    if _ending(path) in (".xlsx", ".xls", ".ods", ".duckdb", ".db", ".zip"):
        raise UserError(f"{path} is not a Parquet, CSV or JSON file.")
    return _KINDS.get(_ending(path), "csv")


def _files_in(folder: Path) -> list[str]:
    """At any depth, without the hidden ones and those such as `_SUCCESS`, which writers keep for themselves."""
    if (folder / "_delta_log").exists():
        raise UserError(f"{folder} is a Delta table, whose files may hold deleted rows. Use delta_scan in SQL.")
    found = [
        str(path)
        for path in sorted(folder.rglob("*"))
        if path.is_file() and _ending(path.name) in _KINDS
        if not any(part.startswith((".", "_")) and "=" not in part for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise UserError(f"{folder} has no Parquet, CSV or JSON file.")
    return found


def _expand(con: duckdb.DuckDBPyConnection, pattern: str) -> list[str]:
    if Path(pattern).is_dir():
        return _files_in(Path(pattern))
    if Path(pattern).exists():
        return [pattern]
    if found := [path for (path,) in con.execute("FROM glob(?)", [pattern]).fetchall()]:
        return found
    raise UserError(f"no file matches {pattern}.")


def find(con: duckdb.DuckDBPyConnection, patterns: Sequence[str], written: Sequence[Path | None]) -> list[str]:
    """`written` are the files that the command will write, which must not be among those it reads."""
    paths = [path for pattern in patterns for path in _expand(con, pattern)]
    if clash := {Path(path).resolve() for path in paths} & {path.resolve() for path in written if path}:
        raise UserError(f"{clash.pop()} is being profiled, so it cannot also be the output.")
    examples = {_kind(path): path for path in reversed(paths)}
    if len(examples) > 1:
        raise UserError(f"the files are of several kinds, as {' and '.join(examples.values())} are. Name those of one.")
    return paths


def is_csv(paths: list[str]) -> bool:
    return _kind(paths[0]) == "csv"


def open_as(
    con: duckdb.DuckDBPyConnection, name: str, paths: list[str], encoding: str | None, options: CsvOptions
) -> list[str]:
    """Returns what the user should know of how they were read."""
    if is_csv(paths):
        return csv_files.read(con, name, paths, encoding or "utf-8", options)
    if encoding or replace(options, decimal_separator=None).sql:
        raise UserError(f"{paths[0]} is not a CSV file, so leave out the options for those.")
    kind, listed = _kind(paths[0]), ", ".join(map(quote_path, paths))
    whole = ", sample_size = -1" if kind == "json" else ""
    con.execute(f"CREATE TEMP VIEW {name} AS FROM read_{kind}([{listed}], union_by_name = true{whole})")
    return []
