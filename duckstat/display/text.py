"""A result as text that fits a terminal."""

import io
import os
import shutil
import sys
import textwrap
from collections.abc import Iterator

import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from duckstat.display.blocks import Block, Model, Table
from duckstat.display.cells import printable

UNLIMITED = 1_000_000
_GAP = 2
_WIDEST_IN_A_PROFILE = 25


def width_of_the_screen() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() or "COLUMNS" in os.environ else UNLIMITED


def _widths(table: Table) -> list[int]:
    columns = zip(table.names, *table.rows, strict=True)
    return [max(cell_len(line) for text in column for line in text.split("\n")) or 1 for column in columns]


def _on_its_side(table: Table) -> Table:
    if not table.is_a_profile:
        return Table(["column", "value"], [False, False], list(zip(table.names, table.rows[0], strict=True)))
    (_, *names), *rows = zip(table.names, *table.rows, strict=True)
    rows = [(name, *("" if each == "NULL" else each for each in row)) for name, *row in rows if set(row) != {"NULL"}]
    return Table(["", *names], [False] + [True] * len(names), rows)


def _side_by_side(widths: list[int], room: int) -> Iterator[list[int]]:
    """The places of as many columns at a time as fit. Each group starts with the first column again."""
    places = [0]
    for place in range(1, len(widths)):
        if len(places) > 1 and sum(widths[each] + _GAP for each in places) + widths[place] > room:
            yield places
            places = [0]
        places.append(place)
    yield places


def _rendered(table: Table, widths: list[int], places: list[int]) -> str:
    drawn = rich.table.Table(box=None, padding=(0, _GAP, 0, 0), pad_edge=False)
    for place in places:
        justify = "right" if table.are_numbers[place] else "left"
        drawn.add_column(Text(table.names[place]), width=widths[place], justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in [["-" * width for width in widths], *table.rows]:
        drawn.add_row(*(Text(row[place]) for place in places))
    file = io.StringIO()
    Console(file=file, width=UNLIMITED, height=UNLIMITED, color_system=None, force_jupyter=False).print(drawn)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def _table(table: Table, room: int) -> str:
    title = f"{table.title}:\n" if table.title else ""
    widths = _widths(table)
    is_a_profile = table.is_a_profile
    is_too_wide = sum(widths) + _GAP * (len(widths) - 1) > room
    if is_too_wide and len(widths) > 1 and (len(table.rows) == 1 or is_a_profile):
        table = _on_its_side(table)
        widths = _widths(table)
    if is_too_wide:  # so that the first column fits beside any other. Longer cells take several lines.
        first = min(widths[0], room if len(widths) == 1 else room // 2)
        widest = min(room - first - _GAP, _WIDEST_IN_A_PROFILE if is_a_profile else room)
        widths = [first, *(max(min(width, widest), 1) for width in widths[1:])]
    return title + "\n\n".join(_rendered(table, widths, places) for places in _side_by_side(widths, room))


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _wrapped(sentences: list[str], room: int) -> str:
    return "\n".join(textwrap.fill(printable(each), room) for each in sentences)


def _model(model: Model, room: int) -> str:
    """As `model_summary` has it if that fits, and otherwise laid out again."""
    if max(map(cell_len, model.summary.split("\n"))) <= room:
        return _printable_lines(model.summary)
    pieces = [_wrapped(model.parts["heading"], room), *(_table(table, room) for table in model.tables)]
    pieces += [_wrapped(model.parts["notes"], room), _printable_lines("\n".join(model.parts["lines"]))]
    return "\n\n".join(filter(None, pieces))


def as_text(blocks: list[Block], room: int = UNLIMITED) -> str:
    def text(block: Block) -> str:
        if isinstance(block, Table):
            return _table(block, room)
        return _model(block, room) if isinstance(block, Model) else _printable_lines(block.text)

    return "\n\n".join(map(text, blocks))
