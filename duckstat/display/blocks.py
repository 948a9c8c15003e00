"""A result as tables and paragraphs, which are then written as text or as HTML."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from duckstat.display.cells import cell, printable, within_limit
from duckstat.display.columns import Column, Relation, flat_columns, is_model, is_table, readable, with_table_opened
from duckstat.display.table_one import table_one_cells
from duckstat.sqltext import is_number

MOST_ROWS = 1000


@dataclass(frozen=True)
class Table:
    names: Sequence[str]
    are_numbers: Sequence[bool]
    rows: Sequence[Sequence[str]]
    title: str = ""

    @property
    def is_a_profile(self) -> bool:
        return list(self.names[:3]) == ["column_name", "column_type", "n"]


@dataclass(frozen=True)
class Paragraph:
    """Lines that are shown as they are."""

    text: str


@dataclass(frozen=True)
class Model:
    summary: str  # from `model_summary`
    parts: dict[str, Any]  # the same, as `duckstat_model_parts` gives it

    @property
    def tables(self) -> list[Table]:
        """Of its terms and of its measures, if it has them."""
        tables = []
        if self.parts["table"]:
            names, *rows = ([printable(text) for text in row] for row in self.parts["table"])
            tables.append(Table(names, [False] + [True] * (len(names) - 1), rows))
        if measures := self.parts["measures"]:
            tables.append(Table(list(measures), [True] * len(measures), [list(measures.values())]))
        return tables


Block = Table | Paragraph | Model
_MORE = Paragraph(f"Only the first {MOST_ROWS:,} rows are shown. For all, write them to a file.")


def _text(value: Any, type: Any) -> str:
    """A table inside a cell has a line for each row."""
    return within_limit("\n".join(map(cell, value)) if value and is_table(type) else cell(value))


def _table(columns: Sequence[Column], rows: Sequence[Sequence[Any]], title: str = "") -> Iterator[Block]:
    cells = [[_text(value, each.type) for value, each in zip(row, columns, strict=True)] for row in rows[:MOST_ROWS]]
    yield Table([cell(each.name) for each in columns], [is_number(each.type) for each in columns], cells, cell(title))
    if len(rows) > MOST_ROWS:
        yield _MORE


def _one_row(columns: Sequence[Column], row: Sequence[Any]) -> Iterator[Block]:
    """Its plain values, and then each model and each table by itself."""
    pairs = list(zip(columns, row, strict=True))
    stands_apart = [bool(value) and (is_model(column.type) or is_table(column.type)) for column, value in pairs]
    if plain := [pair for pair, is_apart in zip(pairs, stands_apart, strict=True) if not is_apart]:
        yield from _table([column for column, _ in plain], [[value for _, value in plain]])
    for column, value in compress(pairs, stands_apart):
        if is_table(column.type):
            fields = [Column(name, "", type) for name, type in column.type.child.children]
            rows = [list(each.values()) if each else [None] * len(fields) for each in value]
            yield from _table(fields, rows, column.name)
        elif value["parts"]:
            if sum(is_model(each.type) for each in columns) > 1:
                yield Paragraph(f"{cell(column.name)}:")
            yield Model(value["summary"], json.loads(value["parts"]))
        else:
            yield Paragraph(within_limit(cell(value["summary"])))


def _shown(column: Column) -> str:
    if not is_model(column.type):
        return readable(column.sql, column.type)
    model = column.sql  # or a STRUCT that only looks like one, which is then shown as it is
    summary = f"coalesce(try(model_summary({model})), {model}::VARCHAR)"
    parts = f"try(duckstat_model_parts({model}))"
    return f"if({model} IS NULL, NULL, {{summary: {summary}, parts: {parts}}})"


def _are_pages(values: list[Any]) -> bool:
    """Texts of several paragraphs, as from `model_summary`."""
    return 0 < len(values) <= MOST_ROWS and all(isinstance(each, str) and "\n\n" in each for each in values)


def blocks_of(relation: Relation) -> list[Block]:
    if relation.columns == ["explain_key", "explain_value"]:
        return [Paragraph(plan) for _, plan in relation.fetchall()]
    if cells := table_one_cells(relation):
        return [Table(*cells)]
    if not any(is_model(type) for type in relation.types):
        relation = with_table_opened(relation)
    columns = flat_columns(relation, whole_models=True)
    shown = ", ".join(f"{_shown(column)} AS c{place}" for place, column in enumerate(columns))
    rows = relation.limit(MOST_ROWS + 1).project(shown).fetchall()
    if len(columns) == 1 and _are_pages([value for (value,) in rows]):
        return [Paragraph(text) for (text,) in rows]
    if len(rows) == 1 or (rows and any(is_model(column.type) for column in columns)):
        more = [_MORE] if len(rows) > MOST_ROWS else []
        return [block for row in rows[:MOST_ROWS] for block in _one_row(columns, row)] + more
    return list(_table(columns, rows))
