"""A query's FROM clause: the files that it reads, and how a worker reads its piece of them."""

import os
from typing import NamedTuple

import duckdb

from duckstat.distributed.syntax import CannotSplit, Node, Syntax, bare_name, called_name
from duckstat.sqltext import quote_name, quote_text, without_globs

# Each is there unless the files have a column of that name.
VIRTUAL_COLUMNS = {"filename": "VARCHAR", "file_index": "UBIGINT", "file_row_number": "BIGINT"}
_NOT_PARQUET = {"JOIN": "A join", "SUBQUERY": "A subquery in FROM", "EMPTY": "A query without FROM", "PIVOT": "PIVOT"}


def as_read_parquet(con: duckdb.DuckDBPyConnection, table: Node) -> Node:
    """A FROM clause as a call of `read_parquet`, with the alias that it had."""
    if table["type"] == "TABLE_FUNCTION" and called_name(table["function"]) in ("read_parquet", "parquet_scan"):
        if table["with_ordinality"] == "WITH_ORDINALITY":
            raise CannotSplit("WITH ORDINALITY", "filename and file_row_number tell the rows apart too.")
        return table | {"alias": table["alias"] or called_name(table["function"])}
    if table["type"] == "BASE_TABLE" and table["table_name"].lower().endswith(".parquet"):
        path = ".".join(filter(None, table["qualified_name"]["path"]))
        listing = "SELECT 1 FROM information_schema.tables WHERE lower(table_name) = lower(?)"
        if con.execute(listing, [table["table_name"]]).fetchall():
            mend = f"If you mean the file, write read_parquet({quote_text(path)})."
            raise CannotSplit(f"The table or view {table['table_name']}", mend)
        own_name = os.path.basename(path).partition(".")[0] if path == without_globs(path) else table["table_name"]
        scan = Syntax(con).table(f"parquet_scan({quote_text(path)})")
        return scan | {"alias": table["alias"] or own_name, "column_name_alias": table["column_name_alias"]}
    name = table.get("table_name") or table.get("function", {}).get("function_name") or table["type"]
    raise CannotSplit(
        _NOT_PARQUET.get(table["type"], f"FROM {name}"), "FROM must be a quoted path of Parquet files, or read_parquet."
    )


def columns_of(con: duckdb.DuckDBPyConnection, query: str) -> list[tuple[str, str]]:
    """Their names and types."""
    return [row[:2] for row in con.execute(f"DESCRIBE {query}").fetchall()]


def _option(argument: Node) -> tuple[str, Node]:
    """Its name and value, whether it is written `name := value` or `name = value`."""
    expression = argument["expression"]
    if argument["name"]:
        return argument["name"].lower(), expression
    return bare_name(expression["left"]), expression["right"]


class Paths(NamedTuple):
    files: list[str]
    folder: str | None = None  # the working folder that workers must have, if the paths are relative
    ignores_partitions: bool = False


class Scan:
    """A call of `read_parquet`."""

    def __init__(self, con: duckdb.DuckDBPyConnection, table: Node) -> None:
        self._con = con
        self._syntax = Syntax(con)
        self.table = table
        self._first, *others = table["function"]["arguments"]
        self._options = {_option(each)[0]: each for each in others}
        self.columns = columns_of(con, self._syntax.select([self._syntax.expression("*")], table))
        self.names = {name.lower() for name, _ in self.columns}
        # New names for the columns may hide which are DuckDB's own.
        self._is_renamed = bool(table["column_name_alias"])
        self.may_divide_files = "file_row_number" not in self.names and not self._is_renamed

    def stand_in(self, mentioned: set[str]) -> Node:
        """A table with the same columns, to be bound but never run. DuckDB cannot show a plan that reads Parquet."""
        virtual = [(name, type) for name, type in VIRTUAL_COLUMNS.items() if name in mentioned - self.names]
        items = [
            f"CAST('duckstat_column_{number}' AS {type}) AS {quote_name(name)}"
            for number, (name, type) in enumerate(self.columns + virtual)
        ]
        return self._syntax.table(f"(SELECT {', '.join(items)})") | {"alias": self.table["alias"]}

    def _value_of(self, expression: Node) -> object:
        try:
            return self._con.execute(self._syntax.select([expression])).fetchall()[0][0]
        except duckdb.BinderException:  # in FROM, DuckDB takes an unknown name for text
            raise CannotSplit(f"The name {self._syntax.text(expression)}", "Put text in single quotes.") from None

    def _matches(self, pattern: str) -> list[str]:
        """`read_parquet` takes a folder for all the Parquet files in it."""
        files = [name for (name,) in self._con.execute("SELECT file FROM glob(?)", [pattern]).fetchall()]
        if files or pattern != without_globs(pattern):
            return files
        return self._matches(os.path.join(pattern, "**", "*.parquet"))

    def paths(self, mentioned: set[str]) -> Paths:
        """Workers may have another working folder, so paths are made absolute, unless that would change a column."""
        value = self._value_of(self._first["expression"])
        patterns = value if isinstance(value, list) else [value]
        if not all(isinstance(each, str) for each in patterns):
            raise CannotSplit("A file given as a STRUCT", "Give its path as text.")
        files = [name for pattern in patterns for name in self._matches(pattern)]
        if not files:
            raise CannotSplit("A query of no files")
        folder = os.getcwd()
        absolute = [name if "://" in name else os.path.join(folder, name) for name in files]  # abspath drops link/..
        if absolute == files:
            return Paths(files)
        shows_paths = "filename" in self._options or "filename" in mentioned - self.names
        adds_partitions = "=" in folder  # DuckDB reads a folder such as year=2024 as a column
        has_partitions = any("=" in os.path.dirname(name) for name in files)
        if shows_paths or (adds_partitions and has_partitions):
            return Paths(files, folder)
        return Paths(absolute, ignores_partitions=adds_partitions)

    def of_worker(self, paths: Paths) -> Node:
        """Every worker is given all the files, so that all see the same columns and types."""
        all_files = self._first | {"expression": self._syntax.expression("getvariable('duckstat_all_files')")}
        options = dict(self._options)
        if paths.ignores_partitions:
            [options["hive_partitioning"]] = self._syntax.expression("f(hive_partitioning := false)")["arguments"]
        return self.table | {"function": self.table["function"] | {"arguments": [all_files, *options.values()]}}

    def _column_of_paths(self) -> str | None:
        option = self._value_of(_option(self._options["filename"])[1]) if "filename" in self._options else False
        if self._is_renamed or (not option and "filename" in self.names):
            return None
        return option if isinstance(option, str) else "filename"

    def in_piece(self, where: Node | None) -> Node:
        """A WHERE clause for those rows of a worker's piece that pass the query's own. DuckDB skips the other files."""
        condition = self._syntax.text(where) if where else "true"
        if column := self._column_of_paths():
            path = f'{quote_name(column)} COLLATE "binary"'  # the default collation may take two paths for one
            in_files = f"list_contains(getvariable('duckstat_own_files'), {path})"
        elif "file_index" not in self.names:
            in_files = "list_contains(getvariable('duckstat_own_file_indexes'), file_index)"
            # If DuckDB could skip a partition by this condition alone, it would number the other files anew.
            condition = f"CASE WHEN {in_files} THEN CAST({condition} AS BOOLEAN) END"
        else:
            raise CannotSplit("A table with columns named both filename and file_index")
        if self.may_divide_files:
            in_files += " AND file_row_number >= getvariable('duckstat_first_row')"
            in_files += " AND file_row_number < getvariable('duckstat_stop_row')"
        return self._syntax.expression(f"{in_files} AND ({condition})")
