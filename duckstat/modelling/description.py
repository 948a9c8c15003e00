"""What `model_summary` shows of a model, and how figures and tables are written there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Description:
    title: str
    table: Mapping[str, Any] = field(default_factory=dict)  # its columns by heading. The first names the rows.
    measures: Mapping[str, float] = field(default_factory=dict)  # those that are NaN are left out
    notes: Sequence[str] = ()
    lines: Sequence[str] = ()  # shown last, as they are


def as_text(value: Any) -> str:
    """A number gets four significant digits, or all of its whole part. NaN is blank."""
    if isinstance(value, str):
        return " ".join(value.split())
    if np.isnan(value):
        return ""
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:.4g}"


def listed(names: Sequence[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(as_text, names[:most])) + more


def table_cells(table: Mapping[str, Sequence[Any] | np.ndarray]) -> list[list[str]]:
    """Each column from its heading down. One that is all blank is left out."""
    columns = [[heading, *map(as_text, values)] for heading, values in table.items()]
    return [column for column in columns if any(column[1:])]


def table_lines(table: Mapping[str, Sequence[Any] | np.ndarray]) -> list[str]:
    columns = table_cells(table)
    widths = [max(map(len, column)) for column in columns]
    lines = []
    for name, *cells in zip(*columns, strict=True):
        figures = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        lines.append("  ".join([name.ljust(widths[0]), *figures]).rstrip())
    return lines
