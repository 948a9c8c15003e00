"""Opening users' data files as a view."""

import re
from collections.abc import Sequence
from pathlib import Path

import duckdb

from duckstat.cli import csv_files
from duckstat.cli.csv_files import CsvOptions
from duckstat.cli.errors import UserError
from duckstat.sqltext import quote_path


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
        raise UserError("--encoding, --decimal, --thousands, --skip and --no-header are only for CSV files.")
    listed, whole = ", ".join(map(quote_path, paths)), ", sample_size = -1" if kind == "json" else ""
    query = (
        csv_files.read(con, paths, options)
        if kind == "csv"
        else f"FROM read_{kind}([{listed}], union_by_name = true{whole})"
    )
    con.execute(f"CREATE TEMP VIEW {view} AS {query}")
