"""What `profile` reads for the name that it is given."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import duckdb
import numpy as np

from duckstat.declare import DECIMAL_MARK, VARCHAR, Argument, Call, Id, Option, SqlType, WrongCall, quote_text, scalar
from duckstat.reading import files
from duckstat.reading.csv_readings import CsvOptions, NeedsAnOption


class Source(NamedTuple):
    names: list[str]
    may_read_files: bool


@dataclass(frozen=True)
class _SourceNames(Option):
    @property
    def allowed(self) -> str:
        return "the name of a table, view or file in single quotes"

    def convert(self, value: Any, type: SqlType) -> Any:
        names = value if type.id == Id.LIST else [value]
        return names if names and all(isinstance(name, str) for name in names) else None

    def bind(self, call: Call, argument: Argument) -> Source:
        call.name = "profile"
        return Source(super().bind(call, argument), call.client.sees_files_as_python_does())


def _may_need_mending(name: str) -> bool:
    """A local CSV file, or a folder. A folder's name needs a slash, or it could be that of a table."""
    kind = files.KINDS.get(files.ending_of(name))
    return "://" not in name and (kind == "csv" or (kind is None and bool(re.search(r"[/\\]", name))))


def _rows_of_files(names: list[str], decimal: str | None) -> str | None:
    """The files are looked at in a database of their own, since the user's is in the middle of binding a query."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as con:
        matches = [files.files_matching(con, name) for name in names]
        if not all(matches):
            return None
        paths = [path for each in matches for path in each]
        if files.common_kind(paths) != "csv":
            return files.rows_of_others(paths)
        return files.rows_of_csv(con, files.readings_of(con, paths, CsvOptions(decimal_separator=decimal)))


@scalar(_SourceNames("source"), DECIMAL_MARK.but(default=None), returns=VARCHAR)
def duckstat_profile_source(_: np.ndarray, source: Source, decimal: str | None) -> str:
    """The query for the rows of a table, or of files as `duckstat profile` reads them."""
    are_files = source.may_read_files and all(map(_may_need_mending, source.names))
    try:
        if are_files and (rows := _rows_of_files(source.names, decimal)):
            return rows
    except NeedsAnOption as error:
        in_sql = "Those are options of the command `duckstat profile`. In SQL, profile a view of read_csv(...)."
        raise WrongCall(f"{error} {in_sql}") from None
    names = ", ".join(map(quote_text, source.names))
    return f"FROM query_table([{names}])" if len(source.names) > 1 else f"FROM query_table({names})"
