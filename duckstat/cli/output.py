"""Writing a result to the terminal or a file, in one of the formats."""

import argparse
import os
import re
import secrets
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import duckdb

from duckstat.cli.errors import UserError
from duckstat.display.blocks import blocks_of
from duckstat.display.cells import cell
from duckstat.display.columns import Relation, flat_columns, readable, with_table_opened
from duckstat.display.table_one import table_one_cells
from duckstat.progress import progress_bar
from duckstat.sqltext import is_number, quote_name, quote_text

FORMATS = ("table", "csv", "json", "markdown")
_BY_SUFFIX = {".parquet": "parquet", ".csv": "csv", ".json": "json", ".md": "markdown"}
_FORMULA = r"^[\s\p{Z}]*[-+=@－＋＝＠]"  # what a spreadsheet would run, unless it is a number
_NUMBER = r"\s*[-+][\d.]*(\d[eE][-+]?\d+)?\s*"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, help="how to print results (default: table)")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write the last result to a .parquet, .csv, .json or .md file"
    )
    parser.add_argument(
        "--verbatim", action="store_true", help="in CSV, leave text that a spreadsheet would run as a formula as it is"
    )


def _lines(relation: Relation, expression: str) -> Iterator[str]:
    for batch in relation.project(f"{expression} AS line").to_arrow_reader(20_000):
        yield from batch[0].to_pylist()


def _markdown_row(values: Sequence[Any]) -> str:
    markup = r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)"
    return "| " + " | ".join(re.sub(markup, r"\\\g<0>", cell(value)) for value in values) + " |"


def _markdown_table(names: Sequence[str], are_numbers: Iterable[bool], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    rule = f"| {' | '.join('--:' if is_a_number else '---' for is_a_number in are_numbers)} |"
    return chain([f"{_markdown_row(names)}\n{rule}"], map(_markdown_row, rows))


def _markdown(relation: Relation) -> Iterator[str]:
    if cells := table_one_cells(relation):
        return _markdown_table(*cells)
    relation = with_table_opened(relation)
    columns = flat_columns(relation)
    shown = relation.project(", ".join(f"{readable(each.sql, each.type)} AS c{at}" for at, each in enumerate(columns)))
    return _markdown_table(
        [each.name for each in columns], (is_number(each.type) for each in columns), shown.iter_rows()
    )


def _csv(con: duckdb.DuckDBPyConnection, relation: Relation, verbatim: bool) -> Iterator[str]:
    def field(sql: str, is_text: bool) -> str:
        if not is_text:
            return f"coalesce({sql}::VARCHAR, '')"
        text = f"{sql}::VARCHAR"
        if not verbatim:
            is_a_formula = f"regexp_matches({text}, '{_FORMULA}') AND NOT regexp_full_match({text}, '{_NUMBER}')"
            text = f"if({is_a_formula}, '''' || {text}, {text})"
        quoted = f"""'"' || replace({text}, '"', '""') || '"'"""
        return f"""coalesce(if(regexp_matches({text}, '[",\r\n]|^$'), {quoted}, {text}), '')"""

    columns = flat_columns(relation)
    [header] = _lines(con.sql("SELECT 1"), " || ',' || ".join(field(quote_text(name), True) for name, _, _ in columns))
    fields = (field(sql, not is_number(type)) for _, sql, type in columns)
    return chain([header], _lines(relation, f"concat_ws(',', {', '.join(fields)})"))


def _json(relation: Relation) -> Iterator[str]:
    """An array of objects. JSON has no words for infinity and NaN, so they become 1e999 and null."""
    words = {"NaN": "null", "Infinity": "1e999"}
    not_finite = re.compile(r'"(?:[^"\\]|\\.)*"|NaN|Infinity')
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
            from duckstat.display import text  # rich takes a while to import

            yield text.as_text(blocks_of(relation), text.UNLIMITED if self.path else text.width_of_the_screen())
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
