"""What the user is told when something fails."""

import re

import duckdb

from duckstat.display.cells import printable


class UserError(Exception):
    """A problem whose message says it all."""


def explain(error: BaseException) -> tuple[str, int]:
    """The message and the exit status."""
    if isinstance(error, KeyboardInterrupt | duckdb.InterruptException) or str(error) == "Query interrupted":
        return "Interrupted.", 130
    message = str(error) or type(error).__name__
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    elif isinstance(error, UnicodeDecodeError):
        message = "the SQL is not UTF-8. Save it as UTF-8."
    elif transform := re.search(r'"duckstat_(\w+): add OVER', message):
        message = f"{transform[1]} compares each row with the others, so add OVER () after {transform[1]}(...)."
    return "duckstat: " + "\n".join(map(printable, message.strip().expandtabs(4).splitlines())), 1
