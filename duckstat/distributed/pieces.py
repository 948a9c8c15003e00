"""The pieces of a query's Parquet files that workers get."""

import math
from collections import defaultdict
from itertools import accumulate
from typing import NamedTuple

import duckdb

_MOST_FILES_TO_OPEN = 1000  # with more, they are shared out by their number, without reading their sizes
_MOST_ROWS = 50_000_000  # in a piece, so that its kept values fit in one state


def as_they_are(files: list[str]) -> list[dict[str, str]]:
    """In the form that DuckDB opens without taking it for a glob or changing its spelling."""
    return [{"filename": name} for name in files]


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


def _row_group_sizes(con: duckdb.DuckDBPyConnection, files: list[str]) -> dict[str, list[int]]:
    """Names are compared in Python, since the connection's collation may take two for one."""
    listing = """SELECT file_name, row_group_num_rows FROM parquet_metadata(?)
        WHERE column_id = 0 ORDER BY row_group_id ASC"""
    sizes = defaultdict(list)
    for name, rows in con.execute(listing, [as_they_are(files)]).fetchall():
        sizes[name].append(rows)
    return sizes


def pieces_of(con: duckdb.DuckDBPyConnection, files: list[str], wanted: int, may_divide: bool) -> list[Piece]:
    """About so many. A large file is divided between its row groups, and small ones go together."""
    files = list(dict.fromkeys(files))
    if len(files) > _MOST_FILES_TO_OPEN:
        size = math.ceil(len(files) / max(wanted, _MOST_FILES_TO_OPEN // 4))
        return [Piece(files[start : start + size]) for start in range(0, len(files), size)]
    sizes = _row_group_sizes(con, files)
    most = min(sum(map(sum, sizes.values())) / wanted, _MOST_ROWS)
    large = [name for name in files if may_divide and sum(sizes[name]) > 1.5 * most]
    small = [name for name in files if name not in large]
    shares = _in_shares([sum(sizes[name]) for name in small], most)
    pieces = [Piece([small[place] for place in share]) for share in shares]
    for name in large:
        starts = [0, *accumulate(sizes[name])]
        pieces += [Piece([name], range(starts[run[0]], starts[run[-1] + 1])) for run in _in_shares(sizes[name], most)]
    return pieces
