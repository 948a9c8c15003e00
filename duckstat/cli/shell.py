"""The interactive shell."""

import re
import sys
from pathlib import Path

import duckdb
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

import duckstat
from duckstat.cli import catalog, running
from duckstat.cli.errors import UserError, explain
from duckstat.cli.output import Destination

HELP = """End a statement with ; to run it. Tab completes function names. Ctrl-C stops a query.

.functions [WORD]   search the functions
.tables             list the tables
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


def _answer(
    con: duckdb.DuckDBPyConnection, text: str, destination: Destination, cluster: running.Cluster | None = None
) -> None:
    command, _, word = text.partition(" ")
    if command in (".help", ".functions"):
        print(HELP if command == ".help" else catalog.search(word.strip()))
    elif command.startswith(".") and command != ".tables":
        raise UserError(f"there is no command {command}. Try .help")
    else:
        running.run(con, "SHOW TABLES" if command == ".tables" else text, destination, cluster)


def interact(con: duckdb.DuckDBPyConnection, destination: Destination, cluster: running.Cluster | None = None) -> None:
    signatures = {each.name: each.signature for each in catalog.public_functions()}
    built_in = con.execute(
        "SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_name GLOB '[a-z]*'"
    ).fetchall()
    names = sorted(signatures) + sorted(
        name for (name,) in built_in if name not in signatures and not name.startswith("duckstat_")
    )
    session: PromptSession[str] = PromptSession(
        "duckstat> ",
        prompt_continuation="       .. ",
        history=_history(),
        completer=WordCompleter(names, ignore_case=True, meta_dict=signatures),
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
            if text in (".quit", ".exit"):
                return
            _answer(con, text, destination, cluster)
        except EOFError:
            return
        except (Exception, KeyboardInterrupt) as error:
            print(explain(error)[0], file=sys.stderr)
