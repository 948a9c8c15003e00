"""The interactive shell."""

import difflib
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb
from prompt_toolkit import PromptSession
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

import duckstat
from duckstat.cli import catalog, running
from duckstat.cli.completing import SqlCompleter
from duckstat.cli.errors import UserError, explain
from duckstat.cli.output import Destination
from duckstat.engine.catalog import listings

HELP = """End a statement with ; to run it. Tab completes tables, columns and functions. Ctrl-C stops a query.

.functions [WORDS]  search the functions
.help NAME          describe a function
.tables             list the tables
.timer [on|off]     show how long each statement takes
.quit               leave, as Ctrl-D does"""
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|\$(\w*)\$.*?\$\1\$|--[^\n]*|/\*.*?\*/""", re.DOTALL)


class _HistoryWithoutSecrets(FileHistory):
    def store_string(self, string: str) -> None:
        if not re.search(r"secret|password|token|_key\b|://[^/\s]*@", string, re.IGNORECASE):
            super().store_string(string)


def _history() -> History:
    path = Path.home() / ".duckstat_history"
    try:
        path.touch(0o600)
    except OSError:
        return InMemoryHistory()
    return _HistoryWithoutSecrets(path)


def is_complete(text: str) -> bool:
    code = _QUOTED_OR_COMMENT.sub(" ", text).strip()
    return (
        not text.strip()
        or text.lstrip().startswith(".")
        or (code.endswith(";") and not re.search(r"""['"]|/\*""", code))
    )


def _help_on(con: duckdb.DuckDBPyConnection, name: str) -> str:
    if name in listings:
        return catalog.in_full(listings[name])
    built_in = con.execute(
        """SELECT function_name || '(' || array_to_string(parameters, ', ') || ')', description FROM duckdb_functions()
        WHERE function_name = ? ORDER BY description NULLS LAST, len(parameters) LIMIT 1""",
        [name],
    ).fetchall()
    if built_in:
        [(signature, description)] = built_in
        return f"{signature}\n    {description or ''}".rstrip()
    similar = difflib.get_close_matches(name, [each.name for each in catalog.public_functions()], 3)
    mend = f"Did you mean {' or '.join(similar)}?" if similar else f"Try .functions {name}"
    raise UserError(f"there is no function {name}. {mend}")


@dataclass
class Shell:
    con: duckdb.DuckDBPyConnection
    destination: Destination
    cluster: running.Cluster | None = None
    shows_time: bool = False

    def _run(self, sql: str) -> None:
        start = time.perf_counter()
        running.run(self.con, sql, self.destination, self.cluster)
        if self.shows_time and sql:
            print(f"Time: {time.perf_counter() - start:.3f} s")

    def _set_timer(self, is_on: bool) -> None:
        self.shows_time = is_on
        print(f"The timer is {'on' if is_on else 'off'}.")

    def answer(self, text: str) -> None:
        if not text.startswith("."):
            self._run(text)
            return
        match text.rstrip(";").lower().split():
            case [".help"]:
                print(HELP)
            case [".help", name]:
                print(_help_on(self.con, name.removesuffix("()")))
            case [".functions" | ".help", *words]:
                print(catalog.search(" ".join(words).replace('"', "")))
            case [".tables"]:
                self._run("SHOW TABLES")
            case [".timer"]:
                self._set_timer(not self.shows_time)
            case [".timer", "on" | "off" as setting]:
                self._set_timer(setting == "on")
            case [".quit" | ".exit"]:
                raise EOFError
            case _:
                raise UserError(f"there is no command {text}. Try .help")


def interact(shell: Shell) -> None:
    session: PromptSession[str] = PromptSession(
        "duckstat> ",
        prompt_continuation="       .. ",
        history=_history(),
        completer=SqlCompleter(shell.con),
        complete_while_typing=False,
        multiline=Condition(lambda: not is_complete(session.default_buffer.text)),
    )
    print(f"duckstat {duckstat.__version__} on DuckDB {duckdb.__version__}. Type .help for help.")
    while True:
        try:
            try:
                text = session.prompt().strip()
            except KeyboardInterrupt:  # drops the line
                continue
            shell.answer(text)
        except EOFError:
            return
        except (Exception, KeyboardInterrupt) as error:
            print(explain(error)[0], file=sys.stderr)
