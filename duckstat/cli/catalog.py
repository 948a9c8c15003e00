"""Searching the functions, for `duckstat functions` and the shell."""

import textwrap
from itertools import groupby

from duckstat.cli.errors import UserError
from duckstat.engine.catalog import Listing, listings

_MOST_IN_FULL = 12


def public_functions() -> list[Listing]:
    return sorted((each for each in listings.values() if each.is_public), key=lambda each: (each.module, each.name))


def _in_full(function: Listing) -> str:
    return f"{function.signature}\n" + textwrap.indent(f"{function.description}\n\n{function.example}".strip(), "    ")


def search(word: str) -> str:
    """Signatures by topic, or where few match, each with its description and example. Names come before text."""
    word, functions = word.lower(), public_functions()
    by_name = sorted((each for each in functions if word in each.name), key=lambda each: each.name != word)
    found = by_name or [
        each for each in functions if word in f"{each.topic} {' '.join(each.description.split())}".lower()
    ]
    if not found:
        raise UserError(f"no function matches {word!r}. Run `duckstat functions` for the whole list.")
    if word and len(found) <= _MOST_IN_FULL:
        return "\n\n".join(map(_in_full, found))
    topics = groupby((each for each in functions if each in found), key=lambda each: each.topic.replace("_", " "))
    listing = "\n\n".join("\n    ".join([topic, *(each.signature for each in members)]) for topic, members in topics)
    return f"{_in_full(found[0])}\n\n{listing}" if found[0].name == word else listing
