"""What Tab offers in the shell: tables, columns and functions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import duckdb
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from duckstat.cli import catalog
from duckstat.display.cells import printable
from duckstat.sqltext import quote_name, quote_text

_COMMANDS = (".functions", ".help", ".quit", ".tables", ".timer")


class SqlCompleter(Completer):
    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        self._con = con

    def _rows(self, query: str) -> list[tuple]:
        """No rows if it fails, as any query does in a transaction that is aborted."""
        with suppress(duckdb.Error):
            return self._con.execute(query).fetchall()
        return []

    @cached_property
    def _functions(self) -> dict[str, str]:
        built_in = self._rows("SELECT DISTINCT function_name FROM duckdb_functions() ORDER BY 1")
        others = [name for (name,) in built_in if name[0].isalpha() and not name.startswith("duckstat_")]
        ours = {each.name: each.signature for each in sorted(catalog.public_functions(), key=lambda each: each.name)}
        return ours | {name: "" for name in others if name not in ours}

    @cached_property
    def _reserved_words(self) -> set[str]:
        rows = self._rows("SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'")
        return {word for (word,) in rows}

    def _tables_and_columns(self, statement: str) -> dict[str, str]:
        """Each with its type. The columns of a table or a file that the statement names come first."""
        rows = self._rows("SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE NOT internal")
        for path in re.findall(r"'([^']+\.(?:parquet|csv|tsv|json))'", statement, re.IGNORECASE):
            if Path(path).is_file():
                rows += self._rows(f"SELECT NULL, column_name, column_type FROM (DESCRIBE FROM {quote_text(path)})")
        rows.sort(key=lambda row: row[0] is not None and row[0].lower() not in statement.lower())
        return {table: "table" for table, _, _ in rows if table} | {column: type for _, column, type in rows}

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        if re.fullmatch(r"\.\w*", command := document.text_before_cursor.lstrip()):
            yield from (Completion(each, -len(command)) for each in _COMMANDS if each.startswith(command))
            return
        typed = re.split(r'[^\w"]', document.text_before_cursor)[-1]
        start = typed.lstrip('"').lower()
        for name, type in self._tables_and_columns(document.text).items():
            if name.lower().startswith(start) and name == printable(name):
                is_plain = name.isidentifier() and name.lower() not in self._reserved_words
                yield Completion(name if is_plain else quote_name(name), -len(typed), display_meta=type)
        for name, signature in self._functions.items():
            if name.startswith(start):
                yield Completion(name, -len(typed), display_meta=signature)
