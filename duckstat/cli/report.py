"""A script as one HTML page: each statement's leading comment as text, and then its result."""

import re
import sys
from collections.abc import Iterable, Iterator
from html import escape
from importlib.util import find_spec

import duckdb

from duckstat.cli.page import page
from duckstat.display.blocks import Table, blocks_of
from duckstat.display.cells import printable
from duckstat.display.columns import Relation
from duckstat.display.html import as_html

_COMMENT = re.compile(r"\s*(?:--(?P<line>[^\n]*)|/\*(?P<block>.*?)\*/)", re.DOTALL)
_HEADING = re.compile(r"(#{1,3}) +(.*)")
_MOST_DRAWN = 20_000  # rows
_LONGEST_OPEN = 15  # rows of a table under a chart. A longer one is folded.


def _comment_lines(query: str, is_first: bool) -> Iterator[str]:
    """A comment on the line of the last statement's semicolon belongs to that statement."""
    place = 0
    if not is_first and (trailing := re.match(r"[ \t]*--[^\n]*", query)):
        place = trailing.end()
    while found := _COMMENT.match(query, place):
        if query.count("\n", place, found.start(found.lastgroup or 0)) > 1:
            yield ""
        yield from (re.sub(r"^[-*\s]+$", "", line).strip() for line in found[found.lastgroup or 0].split("\n"))
        place = found.end()


def _text(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each heading and paragraph, as its tag and its text."""
    paragraph: list[str] = []
    for line in [*map(printable, lines), ""]:
        heading = _HEADING.fullmatch(line)
        if paragraph and (heading or not line):
            yield "p", " ".join(paragraph)
            paragraph = []
        if heading:
            yield f"h{len(heading[1])}", heading[2]
        elif line:
            paragraph.append(line)


def _result(con: duckdb.DuckDBPyConnection, result: Relation, has_charts: bool) -> str:
    """The query runs once, however often its rows are read."""
    if not has_charts:
        return as_html(blocks_of(result))
    from duckstat.cli.charts import chart_of, may_have_chart  # Matplotlib takes a while to import

    if not may_have_chart(result):
        return as_html(blocks_of(result))
    result.limit(_MOST_DRAWN + 1).query("duckstat_rows", "CREATE TEMP TABLE duckstat_result AS FROM duckstat_rows")
    try:
        rows = con.sql("FROM temp.duckstat_result")
        chart = chart_of(rows) if len(rows) <= _MOST_DRAWN else None
        blocks = blocks_of(rows)
    finally:
        con.execute("DROP TABLE temp.duckstat_result; DROP VIEW IF EXISTS duckstat_rows")
    if not chart:
        return as_html(blocks)
    is_long = [isinstance(each, Table) and len(each.rows) > _LONGEST_OPEN for each in blocks]
    if not any(is_long):
        return chart + as_html(blocks)
    first_long = is_long.index(True)
    folded = f"<details><summary>The rows</summary>{as_html(blocks[first_long:])}</details>"
    return chart + as_html(blocks[:first_long]) + folded


def report(con: duckdb.DuckDBPyConnection, results: Iterable[tuple[str, Relation | None]], name: str) -> str:
    """From each statement and its result. Its title is the first heading, or else the `name`."""
    has_charts = find_spec("matplotlib") is not None
    if not has_charts:
        print(
            "duckstat: the page has no charts, since those need Matplotlib. Run: pip install matplotlib",
            file=sys.stderr,
        )
    pieces = []
    headings = []
    for number, (query, result) in enumerate(results):
        for tag, text in _text(_comment_lines(query, is_first=number == 0)):
            pieces.append(f"<{tag}>{escape(text)}</{tag}>")
            headings += [text] if tag != "p" else []
        if result is not None:
            pieces.append(f"<article>{_result(con, result, has_charts)}</article>")
    body = "\n".join(pieces)
    return page(headings[0] if headings else name, f'<main class="report">\n{body}\n</main>')
