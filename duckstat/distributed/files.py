"""The Parquet files that a query reads, and the pieces of them that workers get."""

import math
import os
from itertools import accumulate, groupby
from typing import NamedTuple

import duckdb

from duckstat.distributed.syntax import CannotSplit, Node, Syntax
from duckstat.sqltext import quote_text, without_globs

_MOST_FILES_TO_OPEN = 1000  # with more, they are shared out by their number, without reading their sizes
_MOST_ROWS = 50_000_000  # in a piece, so that its kept values fit in one state
_NOT_PARQUET = {"JOIN": "A join", "SUBQUERY": "A subquery in FROM", "EMPTY": "A query without FROM", "PIVOT": "PIVOT"}


def as_read_parquet(table: Node, syntax: Syntax) -> Node:
    """A FROM clause as a call of `read_parquet`, with the alias that it had."""
    if table["type"] == "TABLE_FUNCTION" and table["function"]["function_name"].lower() in (
        "read_parquet",
        "parquet_scan",
    ):
        return table
    if table["type"] == "BASE_TABLE" and table["table_name"].lower().endswith(".parquet"):
        scan = syntax.parse(f"FROM read_parquet({quote_text(table['table_name'])})")["from_table"]
        alias = table["alias"] or os.path.basename(table["table_name"]).partition(".")[0]
        return scan | {"alias": alias, "column_name_alias": table["column_name_alias"]}
    name = table.get("table_name") or table.get("function", {}).get("function_name") or table["type"]
    raise CannotSplit(_NOT_PARQUET.get(table["type"], f"FROM {name}"), "FROM must name Parquet files, or read_parquet.")


def files_matching(con: duckdb.DuckDBPyConnection, patterns: str | list[str]) -> list[str]:
    """As `read_parquet` lists them, which takes a folder for all the Parquet files in it."""

    def matches(pattern: str) -> list[str]:
        return [name for (name,) in con.execute("SELECT file FROM glob(?)", [pattern]).fetchall()]

    listed = [patterns] if isinstance(patterns, str) else patterns
    return [name for pattern in listed for name in matches(pattern) or matches(f"{pattern.rstrip('/')}/**/*.parquet")]


class Piece(NamedTuple):
    files: list[str]
    rows: range | None = None  # of its one file, or None for all


def _in_shares(sizes: list[int], most: float) -> list[list[int]]:
    """The places of the sizes, in runs that each add up to about `most`."""
    runs: list[list[int]] = []
    total = math.inf
    for place, size in enumerate(sizes):
        if total + size / 2 > most:
            runs.append([])
            total = 0
        runs[-1].append(place)
        total += size
    return runs


def pieces_of(con: duckdb.DuckDBPyConnection, files: list[str], wanted: int, may_divide: bool) -> list[Piece]:
    """About so many. A large file is divided between its row groups, and small ones go together."""
    files = list(dict.fromkeys(files))
    if len(files) > _MOST_FILES_TO_OPEN:
        size = math.ceil(len(files) / max(wanted, _MOST_FILES_TO_OPEN // 4))
        return [Piece(files[start : start + size]) for start in range(0, len(files), size)]
    listing = "SELECT DISTINCT file_name, row_group_id, row_group_num_rows FROM parquet_metadata(?) ORDER BY ALL"
    row_groups = con.execute(listing, [list(map(without_globs, files))]).fetchall()
    sizes = {name: [rows for _, _, rows in own] for name, own in groupby(row_groups, key=lambda row: row[0])}
    most = min(sum(map(sum, sizes.values())) / wanted, _MOST_ROWS)
    large = [name for name in files if may_divide and sum(sizes.get(name, [])) > 1.5 * most]
    small = [name for name in files if name not in large]
    shares = _in_shares([sum(sizes.get(name, [])) for name in small], most)
    pieces = [Piece([small[place] for place in share]) for share in shares]
    for name in large:
        starts = [0, *accumulate(sizes[name])]
        pieces += [Piece([name], range(starts[run[0]], starts[run[-1] + 1])) for run in _in_shares(sizes[name], most)]
    return pieces
