"""A result as text that fits a terminal."""

import io
import os
import shutil
import sys
import textwrap
from collections.abc import Iterator

import rich.table
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from duckstat.display.blocks import Block, Model, Table
from duckstat.display.cells import printable

UNLIMITED = 1_000_000
_GAP = 2
_WIDEST_IN_A_PROFILE = 25
_MOST_SIDE_BY_SIDE = 8  # columns of a profile that is shown on its side
_MOST_TELLING = "n_missing n_distinct median min max column_type mean top sd n_outliers earliest latest q1 q3 n"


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


def _width(table: Table) -> int:
    return sum(_widths(table)) + _GAP * (len(table.names) - 1)


def _shortened(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def _short_figure(text: str) -> str:
    if "." not in text:
        return text
    return f"{float(text):.0f}" if 100 <= abs(float(text)) < 1e9 else f"{float(text):.3g}"


def _brief_profile(table: Table, room: int) -> tuple[Table, list[str]]:
    """A row for each of its columns, with the most telling figures that fit. Also the names of those left out."""
    cells = {}
    for name, is_number, *texts in zip(table.names, table.are_numbers, *table.rows, strict=True):
        width = {"column_name": room // 3, "column_type": 9}.get(name, 19)
        texts = [
            "" if text == "NULL" else _short_figure(text) if is_number else _shortened(text, width) for text in texts
        ]
        if any(texts):
            cells[name] = texts

    def with_only(names: list[str]) -> Table:
        places = sorted(map(list(table.names).index, names))
        names = [table.names[place] for place in places]
        rows = list(zip(*(cells[name] for name in names), strict=True))
        return Table(names, [table.are_numbers[place] for place in places], rows)

    chosen = ["column_name"]
    for name in _MOST_TELLING.split():
        if name in cells and _width(with_only([*chosen, name])) <= room:
            chosen.append(name)
    return with_only(chosen), [name for name in cells if name not in chosen]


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
    is_too_wide = _width(table) > room
    if is_too_wide and is_a_profile and len(table.rows) > _MOST_SIDE_BY_SIDE:
        brief, left_out = _brief_profile(table, room)
        advice = f"No room for {', '.join(left_out)}. Select them by name, or write the profile to a file."
        return title + _table(brief, UNLIMITED) + (f"\n\n{textwrap.fill(advice, room)}" if left_out else "")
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
