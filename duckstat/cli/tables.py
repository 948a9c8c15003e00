"""Rows as text for people: an aligned table, or Markdown."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

_LONGEST_CELL = 100


def printable(text: str) -> str:
    """With escapes in place of control characters, which a terminal would act on."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda found: ascii(found[0])[1:-1], text)


def cell(value: Any) -> str:
    """A float has six significant digits, or all of its whole part."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value + 0:.6g}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(cell, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{cell(key)}: {cell(item)}" for key, item in value.items()) + "}"
    return "NULL" if value is None else str(value).lower() if isinstance(value, bool) else printable(str(value))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _column(name: str, values: Sequence[Any], is_number: bool) -> list[str]:
    cells = [
        text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 3] + "..." for text in map(cell, [name, *values])
    ]
    width = max(map(_width, cells))
    padded = [
        " " * (width - _width(text)) + text if is_number else text + " " * (width - _width(text)) for text in cells
    ]
    return [padded[0], "-" * width, *padded[1:]]


def aligned(names: Sequence[str], is_number: Sequence[bool], rows: Sequence[Sequence[Any]], width: float) -> str:
    """A table wider than `width` continues in blocks below, each starting with the first column again."""
    first, *others = (_column(name, [row[at] for row in rows], is_number[at]) for at, name in enumerate(names))
    blocks = [[first]]
    for column in others:
        if sum(len(each[1]) + 2 for each in blocks[-1]) + len(column[1]) > width:
            blocks.append([first] if len(rows) > 1 else [])
        blocks[-1].append(column)
    return "\n\n".join("\n".join("  ".join(line).rstrip() for line in zip(*block, strict=True)) for block in blocks)


def markdown_row(values: Sequence[Any]) -> str:
    markup = r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)"
    return "| " + " | ".join(re.sub(markup, r"\\\g<0>", cell(value)) for value in values) + " |"


def markdown_header(names: Sequence[str], is_number: Sequence[bool]) -> str:
    return f"{markdown_row(names)}\n| {' | '.join('--:' if each else '---' for each in is_number)} |"
