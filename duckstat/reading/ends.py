"""Where the table in a CSV file begins and ends.

A line at either end is odd if it differs from the rows as they do not differ from each other: in shape, in types, or by
standing apart. With several such signs and no value, it is a title or a note, and is left out. If not, it may be data.
"""

import math
import re
from collections import Counter
from itertools import pairwise, takewhile
from statistics import mode
from typing import NamedTuple

import numpy as np

from duckstat.numerics.arrow_arrays import text_array
from duckstat.numerics.typed_numbers import MISSING_MARKS, read_numbers
from duckstat.reading.dates import DATE
from duckstat.reading.lines import Line

_FEW = 20  # odd lines at one end
_NEAR = 100  # lines from an end. The sample has all of them.
_KIND = re.compile(
    rf"(?P<date>{DATE.pattern}|\d\d?:\d\d|\d{{4}}-\d\d)"
    r"|(?P<number>(\W{0,4}(\d[\d.,'’\s]{0,40}(e[-+]?\d+)?|inf|infinity)\W{0,4}|true|false)$)|(?P<word>\W*([^\W\d]|$))",
    re.IGNORECASE,
)
_YEAR = re.compile(r"(18|19|20)\d\d")
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum):?", re.IGNORECASE)
_NOTE = re.compile(r"(sources?|notes?):", re.IGNORECASE)
_PROSE = re.compile(r"[*#†©]|[^\d:]+:\s|(\S+\s+){4}")  # such as "Source: a bank", or five words


class Table(NamedTuple):
    first: Line  # the header, if there is one
    has_header: bool | None  # None leaves it to DuckDB, which goes by the types
    top: Line  # the first line, or the last that is left out below it
    rows: list[Line]
    in_doubt: list[Line]
    left_out: list[Line]  # apart from titles

    @property
    def last(self) -> Line:
        return self.rows[-1] if self.rows else self.top


class _Columns:
    """What the rows have in common."""

    def __init__(self, lines: list[Line], missing: tuple[str, ...]) -> None:
        self._missing = {*MISSING_MARKS, *map(str.lower, missing)}
        self.width = mode([len(line.cells) for line in lines if len(line.cells) > 1] or [1])
        whole = [line for line in lines if len(line.cells) == self.width]
        self.used = sum(map(any, zip(*(line.cells for line in whole), strict=True)))
        self.types = {}  # of the columns that hold numbers or dates, apart from a few words at the ends
        for place, column in enumerate(zip(*(line.cells for line in whole if not self.is_lone(line)), strict=True)):
            kinds = list(filter(None, map(self.kind, column)))
            type = mode([kind for kind in kinds[::-1] if kind != "word"] or [None])
            values = [at for at, kind in enumerate(kinds) if kind == type]
            values = values[1:] if values[:1] == [0] and kinds[1:2] == ["word"] else values  # such as a title's year
            are_together = values and values[-1] - values[0] < len(values)
            if are_together and len(kinds) - len(values) <= min(_FEW, len(values) + 1):
                self.types[place] = type

    def kind(self, cell: str) -> str | None:
        found = cell.lower() not in self._missing and _KIND.match(cell)
        return found.lastgroup if found else None

    def is_lone(self, line: Line) -> bool:
        return len(line.filled) == 1 < self.used

    def count(self, line: Line) -> Counter[str]:
        """How many of its cells in the typed columns are a "value" of that type, a "word", or of another kind."""
        pairs = [(self.kind(line.cell(place)), type) for place, type in self.types.items()]
        return Counter("value" if kind == type else kind for kind, type in pairs if kind)

    def signs(self, line: Line, header: Line) -> set[str]:
        counts = self.count(line)
        label = line.filled[0]
        has_a_label_for_a_value = line.cells.index(label) in self.types and self.kind(label) == "word"
        found = {
            "shape": len(line.cells) < self.width or any(line.cells[len(header.cells) :]),
            "type": counts["word"] > counts["value"] or has_a_label_for_a_value,
            "total": counts["value"] and any(map(_TOTAL.fullmatch, line.cells)),
            "prose": _PROSE.match(label),
        }
        return {sign for sign, is_shown in found.items() if is_shown}


def _is_title(columns: _Columns, line: Line, below: Line) -> bool:
    is_apart = below.number > line.number + 1
    has_another_shape = len(line.cells) < columns.width or (is_apart and len(line.cells) > columns.width)
    is_sparse = 2 * len(line.filled) < columns.used
    sign_count = has_another_shape + is_sparse + columns.is_lone(line) + (is_apart or bool(columns.types))
    return sign_count > 1 and (has_another_shape or is_apart or not columns.count(line)["value"])


def _is_header(columns: _Columns, first: Line, *rows: Line) -> bool:
    """Whether it has names above the values. They may be years, or lack one for the index that pandas writes."""
    counts = columns.count(first)
    if counts.total() > counts["value"] and counts.total() >= 2 * counts["value"]:
        return True
    numbers = [place for place, cell in enumerate(first.cells) if columns.kind(cell) == "number"]
    if not numbers:
        return not first.cells[0] and not counts and all(row.cells[0] for row in rows)
    has_years, *below = (all(_YEAR.fullmatch(line.cell(place)) for place in numbers) for line in (first, *rows))
    return has_years and 2 * sum(below) < len(below)


def _without_titles(columns: _Columns, lines: list[Line]) -> list[Line]:
    """Only what is above a header is a title."""
    count = len(list(takewhile(lambda pair: _is_title(columns, *pair), pairwise(lines[:_NEAR]))))
    if columns.types and not _is_header(columns, *lines[count:]):
        count = max((place for place in range(count) if 2 * len(lines[place].filled) > columns.used), default=0)
    return lines[count:]


def _is_sum(columns: _Columns, line: Line, rows: list[Line], decimal: str) -> bool:
    """Whether it has a label or a gap, and then mostly sums of the rows, which may be rounded."""

    def adds_up(place: int) -> bool:
        cells = text_array([each.cell(place) for each in (line, *rows)])
        total, *values = np.nan_to_num(read_numbers(cells, decimal).values, posinf=0, neginf=0)
        return math.isclose(sum(values), total, rel_tol=0.002) and sum(map(bool, values)) > 2

    places = [place for place, type in columns.types.items() if type == columns.kind(line.cell(place)) == "number"]
    return bool(places) and places[0] > 0 and 2 * sum(map(adds_up, places)) >= len(places)


def _footer(columns: _Columns, header: Line, rows: list[Line], decimal: str) -> tuple[list[Line], list[Line]]:
    """The lines in doubt, and the notes below them."""

    def is_odd(line: Line, signs: set[str]) -> bool:
        """A row may be wordy, follow an empty line, or stop short after a first value."""
        harmless = set() if columns.is_lone(line) and not columns.count(line)["value"] else {"prose", "apart"}
        if 0 in columns.types and columns.types[0] == columns.kind(line.cells[0]):
            harmless.add("shape")
        return bool(signs - harmless) or _is_sum(columns, line, rows[: rows.index(line)], decimal)

    last_lines = reversed(rows[1:][-_FEW:])
    count = len(list(takewhile(lambda line: is_odd(line, columns.signs(line, header) | {"apart"}), last_lines)))
    totals = [place for place, line in enumerate(reversed(rows), 1) if "total" in columns.signs(line, header)]
    if len(totals) == 1 and totals[0] <= min(_FEW, len(rows) // 2):  # it may have a mean or the like below it
        count = max(count, totals[0])
    if not count:
        return [], []
    body = rows[:-count][-_NEAR:]
    usual = {sign for line in body for sign in columns.signs(line, header)}
    has_gaps = body[-1].number - body[0].number >= len(body)
    in_doubt: list[Line] = []
    notes: list[Line] = []
    for distance, line in enumerate(rows[-count:], 1):
        signs = columns.signs(line, header) - usual
        if line.number - body[-1].number > distance and not has_gaps:
            signs.add("apart")
        has_values = not {"number", "date"}.isdisjoint(map(columns.kind, line.cells))
        may_be_data = has_values or columns.used == 1 or "\n" in "".join(line.cells)  # a stray quote joins rows
        has_enough_signs = len(signs) >= (2 if columns.is_lone(line) or "prose" in signs else 3)
        may_be_a_short_row = signs <= {"shape", "prose"} and not _NOTE.match(line.filled[0])
        if has_enough_signs and not may_be_data and not may_be_a_short_row:
            notes.append(line)
        elif in_doubt or notes or is_odd(line, signs):
            in_doubt += [*notes, line]
            notes = []
    return in_doubt, notes


def _below_header(columns: _Columns, header: Line, rows: list[Line], decimal: str) -> list[Line]:
    """The lines in doubt: those above the first row, if one has a word in a value's place; or a total."""
    has_one_total = sum("total" in columns.signs(line, header) for line in rows) == 1
    odd_signs = {"type", "total"} if has_one_total else {"type"}
    first_lines = takewhile(
        lambda line: odd_signs & columns.signs(line, header) or not columns.count(line)["value"], rows
    )
    odd = [place for place, line in enumerate(first_lines, 1) if odd_signs & columns.signs(line, header)]
    is_a_sum = bool(rows) and _is_sum(columns, rows[0], rows[1:], decimal)
    return rows[: max(odd, default=int(is_a_sum))]


def table_in(lines: list[Line], missing: tuple[str, ...], decimal: str, has_header: bool | None, drop: bool) -> Table:
    """Titles are looked for unless `has_header` is given. With `drop`, the lines in doubt are left out."""
    columns = _Columns(lines, missing)
    if has_header is None:
        lines = _without_titles(columns, lines)
        has_header = _is_header(columns, *lines) or None
    first, *rows = lines
    above = _below_header(columns, first, rows, decimal) if has_header else []
    below, notes = _footer(columns, first, rows[len(above) :], decimal)
    left_out = above + below + notes if drop else notes
    top = above[-1] if above and drop else first
    return Table(first, has_header, top, [line for line in rows if line not in left_out], above + below, left_out)
