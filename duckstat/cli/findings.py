"""What a reader of a profile should know first, as sentences."""

from collections.abc import Callable, Iterator
from typing import Any

import duckdb

from duckstat.display.cells import cell
from duckstat.sqltext import quote_name

Column = dict[str, Any]  # a row of `profile`
_MOST_NAMED = 8
_FEWEST_ROWS = 20
_MOST_ASSOCIATED = 100  # columns
_SAMPLE = 50_000  # rows, for the associations
_NEARLY_THE_SAME = 0.95


def _sentence(opening: str, items: list[str]) -> Iterator[str]:
    more = f", and {len(items) - _MOST_NAMED:,} more" if len(items) > _MOST_NAMED else ""
    if items:
        yield f"{opening}: {', '.join(items[:_MOST_NAMED])}{more}."


def _name(column: Column) -> str:
    return cell(column["column_name"])


def _by_share(opening: str, columns: list[Column], share_of: Callable[[Column], float], least: float) -> Iterator[str]:
    chosen = sorted((each for each in columns if share_of(each) >= least), key=share_of, reverse=True)
    return _sentence(opening, [f"{_name(each)} ({min(share_of(each), 0.999):.1%})" for each in chosen])


def _is_text(column: Column) -> bool:
    return column["column_type"] == "VARCHAR"


def _repeated_rows(con: duckdb.DuckDBPyConnection, source: str, rows: int) -> Iterator[str]:
    [(distinct,)] = con.execute(f"SELECT count(DISTINCT hash(*COLUMNS(*))) FROM {source}").fetchall()
    if distinct < rows:
        yield f"Rows that repeat an earlier one in every column: {rows - distinct:,} of {rows:,}."


def _has_respelled_labels(con: duckdb.DuckDBPyConnection, source: str, column: Column) -> bool:
    labels = f"count(DISTINCT lower(trim({quote_name(column['column_name'])})))"
    [(count,)] = con.execute(f"SELECT {labels} FROM {source}").fetchall()
    return count < column["n_distinct"]


def _close_pairs(con: duckdb.DuckDBPyConnection, source: str, columns: list[Column]) -> list[str]:
    usable = [each for each in columns if each["min"] is not None or _is_text(each)][:_MOST_ASSOCIATED]
    if len(usable) < 2:
        return []
    fields = ", ".join(f"c{place} := {quote_name(each['column_name'])}" for place, each in enumerate(usable))
    sample = f"(FROM {source} USING SAMPLE reservoir({_SAMPLE} ROWS) REPEATABLE (0))"
    [(pairs,)] = con.execute(f"SELECT associations(struct_pack({fields})) FROM {sample}").fetchall()
    names = {f"c{place}": _name(each) for place, each in enumerate(usable)}
    return [
        f"{names[pair['term']]} and {names[pair['other']]} ({pair['estimate']:.2f})"
        for pair in pairs
        if (pair["estimate"] or 0) >= _NEARLY_THE_SAME and (pair["p_adjusted"] or 0) < 0.01
    ]


def findings(con: duckdb.DuckDBPyConnection, source: str, columns: list[Column]) -> Iterator[str]:
    """Of the rows `source`, whose `profile` is `columns`."""
    rows = columns[0]["n"] + columns[0]["n_missing"]
    filled = [each for each in columns if each["n"]]
    varied = [each for each in filled if each["n_distinct"] > 1]
    yield from _sentence("Empty", [_name(each) for each in columns if not each["n"]])
    yield from _by_share("Often missing", filled, lambda each: each["n_missing"] / rows, 0.05)
    yield from _sentence(
        "Stored as text", [_name(each) for each in filled if each["column_type"].startswith("VARCHAR (")]
    )
    respelled = [_name(each) for each in varied if _is_text(each) and _has_respelled_labels(con, source, each)]
    yield from _sentence("Labels that differ only in letter case or spaces", respelled)
    if rows < _FEWEST_ROWS:
        return
    yield from _repeated_rows(con, source, rows)
    yield from _sentence("Only one value", [_name(each) for each in filled if each["n_distinct"] == 1])
    yield from _by_share("Nearly always one value", varied, lambda each: each["top_count"] / each["n"], 0.99)
    ids = [each for each in varied if each["n_distinct"] == rows and each["column_type"] not in ("DOUBLE", "FLOAT")]
    yield from _sentence("Different in every row, like an id", list(map(_name, ids)))
    spread = [each for each in varied if each["iqr"]]
    yield from _by_share("Many outliers", spread, lambda each: (each["n_outliers"] or 0) / each["n"], 0.05)
    yield from _sentence("Closely associated", _close_pairs(con, source, varied))
