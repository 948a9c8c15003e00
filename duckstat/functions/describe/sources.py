"""What `profile` reads for the name that it is given."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import duckdb
import numpy as np

from duckstat.declare import VARCHAR, Choice, WrongCall, scalar
from duckstat.declare.extending import Argument, Call, Id, SqlType, quote_text
from duckstat.declare.options import Option
from duckstat.declare.vocabulary import DECIMAL_MARK
from duckstat.reading import files
from duckstat.reading.csv_readings import CsvOptions, NeedsAnOption

_ODD_LINES = Choice("odd_lines", None, among=("drop", "keep"))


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


def _rows_of_files(names: list[str], options: CsvOptions) -> str | None:
    """The files are looked at in a database of their own, since the user's is in the middle of binding a query."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as con:
        matches = [files.files_matching(con, name) for name in names]
        if not all(matches):
            return None
        paths = [path for each in matches for path in each]
        if files.common_kind(paths) != "csv":
            return files.rows_of_others(paths)
        readings = files.readings_of(con, paths, options)
        certain_dates = [each for each in files.dates_of_csv(con, readings, None) if not each.other_formats]
        return files.rows_of_csv(con, readings, certain_dates)


@scalar(_SourceNames("source"), DECIMAL_MARK.but(default=None), _ODD_LINES, returns=VARCHAR)
def duckstat_profile_source(_: np.ndarray, source: Source, decimal: str | None, odd_lines: str | None) -> str:
    """The query for the rows of a table, or of files as `duckstat profile` reads them."""
    are_files = source.may_read_files and all(map(_may_need_mending, source.names))
    options = CsvOptions(decimal_separator=decimal, odd_lines=odd_lines)
    try:
        if are_files and (rows := _rows_of_files(source.names, options)):
            return rows
    except NeedsAnOption as error:
        message = re.sub(r"--odd-lines (\w+)", r"odd_lines := '\1'", str(error))
        in_sql = " Those are options of `duckstat profile`. In SQL, profile a view of read_csv(...) with like options."
        raise WrongCall(message + in_sql if " --" in message else message) from None
    names = ", ".join(map(quote_text, source.names))
    return f"FROM query_table([{names}])" if len(source.names) > 1 else f"FROM query_table({names})"
