"""The lines at both ends of a CSV file, split into cells."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice, product, takewhile
from typing import NamedTuple

import pyarrow as pa

_AT_EACH_END = 200
_NO_DELIMITER = "\x1f"
_NUMBER_OR_WORD = re.compile(r"[-+]?[\d.]+(,\d+)?([eE][-+]?\d+)?|[^\d,]*")  # with a decimal comma, or such as NA
csv.field_size_limit(max(csv.field_size_limit(), 2_000_000))  # DuckDB's limit on a line


class Line(NamedTuple):
    number: int  # as a spreadsheet counts its rows
    end: int  # as an editor counts, with the line ends inside quotes
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


class Sample(NamedTuple):
    lines: list[Line]  # from both ends, without the empty ones
    of_each_length: list[Line]  # among them is the first line of every length in the file
    count_between: int  # of the lines between the ends, without the empty ones
    delimiter: str
    mixed_line_ends: tuple[str, ...]  # empty if all are alike


def text_of(path: str, encoding: str = "utf-8-sig") -> io.TextIOWrapper:
    """Decompressed, if its ending says so."""
    return io.TextIOWrapper(pa.input_stream(path), encoding, newline="")


def _split(text: Iterable[str], delimiter: str, quoting: dict) -> Iterator[tuple[int, int, list[str]]]:
    if len(delimiter) > 1:  # which the csv module does not take
        text = (line.replace(delimiter, _NO_DELIMITER) for line in text)
    reader = csv.reader(text, delimiter=_NO_DELIMITER if delimiter[1:] else delimiter, skipinitialspace=True, **quoting)
    return ((number, reader.line_num, cells) for number, cells in enumerate(reader, 1))


def _lines(rows: list[tuple[int, int, list[str]]]) -> list[Line]:
    return [Line(number, end, [cell.strip() for cell in cells]) for number, end, cells in rows]


def _even_lines(head: list[str], delimiter: str, quoting: dict) -> int:
    """How many lines split into the usual number of cells, or 0 if only stray ones split at all."""
    lengths = [len(cells) for _, _, cells in _split(head, delimiter, quoting)]
    split = [place for place, length in enumerate(lengths) if length > 1]
    are_together = len(split) > 2 and 2 * len(split) > split[-1] - split[0]
    are_most = 2 * len(split) > len(lengths)
    return max(Counter(lengths[place] for place in split).values()) if are_together or are_most else 0


def _dialect(head: list[str], delimiter: str | None) -> tuple[str, dict]:
    """Of those that split equally evenly, the first."""
    has_decimal_commas = "," not in head[0] and all(_NUMBER_OR_WORD.fullmatch(line.strip()) for line in head[1:])
    delimiters = [delimiter] if delimiter else _NO_DELIMITER + ("\t;|" if has_decimal_commas else "\t;|,")
    quotes = "".join(head).count('"')
    quotings: list[dict] = [{}, {"escapechar": "\\"} if quotes else {"quotechar": "'"}]
    if quotes % 2:  # one may be a stray
        quotings.append({"quotechar": None})
    return max(product(delimiters, quotings), key=lambda each: _even_lines(head, *each))


def sample_of(path: str, delimiter: str | None, skip: int | None) -> Sample | None:
    """Below the lines to `skip`, or else below the comments at the top. None if there are no such lines."""
    with text_of(path) as text:
        start = list(islice(text, (skip or 0) + _AT_EACH_END))
    if start and "\0" in start[0]:
        raise UnicodeError("UTF-16, read a byte at a time")
    if skip is None:
        skip = len(list(takewhile(lambda line: re.match(r"#+\s", line), start[:-1])))
    if not (filled := [line for line in start[skip:] if line.strip()]):
        return None
    delimiter, quoting = _dialect(filled, delimiter)
    tail: deque = deque(maxlen=_AT_EACH_END)
    firsts: dict = {}
    count = 0
    with text_of(path) as text:
        rows = _split(text, delimiter, quoting)
        head = list(islice(rows, skip, skip + _AT_EACH_END))
        for row in rows:
            if cells := row[2]:
                firsts.setdefault((len(cells), not cells[-1]), row)
            if any(cells):
                tail.append(row)
                count += 1
        line_ends = text.newlines if isinstance(text.newlines, tuple) else ()
    lines = [line for line in _lines([*head, *tail]) if line.filled]
    of_each_length = _lines([*head, *firsts.values()])
    return Sample(lines, of_each_length, count - len(tail), delimiter, line_ends) if lines else None
