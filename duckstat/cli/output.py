"""Writing a result to the terminal or a file, in one of the formats."""

import math
import os
import re
import secrets
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import duckdb

from duckstat.cli import tables
from duckstat.cli.errors import UserError
from duckstat.progress import progress_bar
from duckstat.sqltext import is_number, quote_name, quote_text

Relation = duckdb.DuckDBPyRelation
FORMATS = ("table", "csv", "json", "markdown")
MOST_TABLE_ROWS = 1000
_BY_SUFFIX = {".parquet": "parquet", ".csv": "csv", ".json": "json", ".md": "markdown"}
_FORMULA = r"^\s*(=|[-+@].*[(|!])"  # what a spreadsheet would run, short of plain arithmetic


def _flat_columns(relation: Relation) -> list[tuple[str, str, Any]]:
    """The name, SQL and type of each column, with STRUCTs spread. Only a name that would come twice keeps its path."""

    def leaves(path: tuple[str, ...], sql: str, type: Any) -> Iterator[tuple[tuple[str, ...], str, Any]]:
        if type.id != "struct" or not all(name for name, _ in type.children):
            yield path, sql, type
            return
        for name, child in type.children:
            yield from leaves((*path, name), f"struct_extract({sql}, {quote_text(name)})", child)

    columns = enumerate(zip(relation.columns, relation.types, strict=True), 1)
    found = [leaf for number, (name, type) in columns for leaf in leaves((name,), f"#{number}", type)]
    uses = Counter(path[-1].lower() for path, _, _ in found)
    return [(path[-1] if uses[path[-1].lower()] == 1 else ".".join(path), sql, type) for path, sql, type in found]


def _with_table_opened(relation: Relation) -> Relation:
    """If one column is a LIST of STRUCTs, as table-like results are, give each STRUCT a row."""
    is_table = [bool(re.fullmatch(r"STRUCT\(.*\)\[\]", str(type), re.DOTALL)) for type in relation.types]
    if sum(is_table) != 1:
        return relation
    columns = (
        f"{f'unnest(if(len(#{number}) > 0, #{number}, [NULL]))' if opened else f'#{number}'} AS {quote_name(name)}"
        for number, (name, opened) in enumerate(zip(relation.columns, is_table, strict=True), 1)
    )
    return relation.project(", ".join(columns))


def _has_floats(type: Any) -> bool:
    nested = type.id in ("list", "struct", "map")
    return any(_has_floats(child) for _, child in type.children) if nested else type.id in ("float", "double")


def _for_people(relation: Relation) -> tuple[list[str], list[bool], Relation]:
    """Floats stay floats, to be rounded. DuckDB spells everything else."""
    relation = _with_table_opened(relation)
    names, expressions, types = zip(*_flat_columns(relation), strict=True)
    shown = (
        f"{sql}{'' if _has_floats(type) else '::VARCHAR'} AS c{at}"
        for at, (sql, type) in enumerate(zip(expressions, types, strict=True))
    )
    return list(names), [is_number(type) for type in types], relation.project(", ".join(shown))


def as_table(relation: Relation, width: float = math.inf) -> str:
    if relation.columns == ["explain_key", "explain_value"]:
        return "\n".join(plan for _, plan in relation.fetchall())
    names, numeric, shown = _for_people(relation)
    rows = shown.limit(MOST_TABLE_ROWS + 1).fetchall()
    if len(names) == 1 and 0 < len(rows) <= MOST_TABLE_ROWS and all("\n\n" in str(text) for (text,) in rows):
        lines = "\n\n".join(text for (text,) in rows).split("\n")  # pages of text, as from `model_summary`
        return "\n".join(map(tables.printable, lines))
    more = f"\n\nOnly the first {MOST_TABLE_ROWS:,} rows are shown. For all, use --format or -o."
    return tables.aligned(names, numeric, rows[:MOST_TABLE_ROWS], width) + more * (len(rows) > MOST_TABLE_ROWS)


def _lines(relation: Relation, expression: str) -> Iterator[str]:
    for batch in relation.project(f"{expression} AS line").to_arrow_reader(20_000):
        yield from batch[0].to_pylist()


def _markdown(relation: Relation) -> Iterator[str]:
    names, numeric, shown = _for_people(relation)
    return chain([tables.markdown_header(names, numeric)], map(tables.markdown_row, shown.iter_rows()))


def _csv(con: duckdb.DuckDBPyConnection, relation: Relation, verbatim: bool) -> Iterator[str]:
    def field(sql: str, is_text: bool) -> str:
        if not is_text:
            return f"coalesce({sql}::VARCHAR, '')"
        text = f"{sql}::VARCHAR"
        if not verbatim:
            text = f"if(regexp_matches({text}, '{_FORMULA}', 's'), '''' || {text}, {text})"
        quoted = f"""'"' || replace({text}, '"', '""') || '"'"""
        return f"""coalesce(if(regexp_matches({text}, '[",\r\n]|^$'), {quoted}, {text}), '')"""

    columns = _flat_columns(relation)
    [header] = _lines(con.sql("SELECT 1"), " || ',' || ".join(field(quote_text(name), True) for name, _, _ in columns))
    fields = (field(sql, not is_number(type)) for _, sql, type in columns)
    return chain([header], _lines(relation, f"concat_ws(',', {', '.join(fields)})"))


def _json(relation: Relation) -> Iterator[str]:
    """An array of objects. JSON has no words for infinity and NaN, so they become 1e999 and null."""
    words, not_finite = {"NaN": "null", "Infinity": "1e999"}, re.compile(r'"(?:[^"\\]|\\.)*"|NaN|Infinity')
    uses = Counter(relation.columns)
    members = (
        f"{quote_text(name if uses[name] == 1 else f'{name}_{number}')}, #{number}"
        for number, name in enumerate(relation.columns, 1)
    )
    previous = "["
    for count, line in enumerate(_lines(relation, f"json_object({', '.join(members)})::VARCHAR")):
        yield f"{previous}," if count > 0 else previous
        previous = (
            not_finite.sub(lambda found: words.get(found[0], found[0]), line)
            if "NaN" in line or "Infinity" in line
            else line
        )
    yield from (previous, "]")


def _exact_for_parquet(relation: Relation) -> Relation:
    """DuckDB would write a HUGEINT, which any sum of integers is, as a DOUBLE."""
    columns = (
        f"#{number}{'::DECIMAL(38, 0)' * type.id.endswith('hugeint')} AS {quote_name(name)}"
        for number, (name, type) in enumerate(zip(relation.columns, relation.types, strict=True), 1)
    )
    return relation.project(", ".join(columns))


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A path to write to. What is written there replaces `path` if the block ends well, and otherwise vanishes."""
    if path.exists() and not path.is_file():  # such as /dev/null
        yield path
        return
    target = path.resolve()
    draft = target.with_name(f".duckstat-{secrets.token_hex(6)}.tmp")
    try:
        draft.touch()
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}.") from None
    try:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@dataclass
class Destination:
    format: str | None
    path: Path | None = None
    verbatim: bool = False

    def __post_init__(self) -> None:
        implied = _BY_SUFFIX.get(self.path.suffix.lower()) if self.path else self.format or "table"
        if implied and self.format not in (None, implied):
            raise UserError(f"--format {self.format} does not match {self.path}. Leave it out, or rename the file.")
        self.format = self.format or implied
        if not self.format:
            raise UserError(
                f"cannot tell the format of {self.path}. End it in {', '.join(_BY_SUFFIX)}, or pass --format."
            )

    def _text(self, con: duckdb.DuckDBPyConnection, relation: Relation) -> Iterator[str]:
        if self.format == "table":
            on_screen = sys.stdout.isatty() and not self.path
            yield as_table(relation, shutil.get_terminal_size().columns if on_screen else math.inf)
        elif self.format == "csv":
            yield from _csv(con, relation, self.verbatim)
        else:
            yield from (_json if self.format == "json" else _markdown)(relation)

    def write(self, con: duckdb.DuckDBPyConnection, relation: Relation) -> None:
        lines = self._text(con, relation)
        if self.path is None:
            with progress_bar(con):
                first = list(islice(lines, 2))  # a query that fails prints no header
            _write_lines(chain(first, lines), sys.stdout.buffer)
            return
        with whole_file(self.path) as draft, progress_bar(con):
            if self.format == "parquet":
                _exact_for_parquet(relation).to_parquet(str(draft), use_tmp_file=False)
            else:
                with draft.open("wb") as file:
                    _write_lines(lines, file)


def _write_lines(lines: Iterator[str], file: BinaryIO) -> None:
    while batch := list(islice(lines, 2048)):
        file.write("\n".join([*batch, ""]).encode())
    file.flush()
