"""Searching the functions, for `duckstat functions` and the shell."""

import textwrap
from itertools import groupby

from duckstat.cli.errors import UserError
from duckstat.engine.catalog import Listing, listings

_MOST_IN_FULL = 12


def public_functions() -> list[Listing]:
    return sorted((each for each in listings.values() if each.is_public), key=lambda each: (each.module, each.name))


def _text_of(function: Listing) -> str:
    return " ".join(f"{function.name} {function.topic} {function.description}".replace("_", " ").lower().split())


def in_full(function: Listing) -> str:
    return f"{function.signature}\n" + textwrap.indent(f"{function.description}\n\n{function.example}".strip(), "    ")


def search(words: str) -> str:
    """Signatures by topic, or where few match, each with its description and example. Names come before text."""
    wanted = words.lower().split()
    functions = public_functions()
    by_name = [each for each in functions if all(word in each.name for word in wanted)]
    phrase = " ".join(wanted)
    by_text = [each for each in functions if each not in by_name and phrase in _text_of(each)]
    if not by_name and not by_text:
        by_text = [each for each in functions if all(word in _text_of(each) for word in wanted)]
    found = sorted(by_name, key=lambda each: each.name != phrase) + by_text
    if not found:
        raise UserError(f"no function matches {words!r}. Run `duckstat functions` for the whole list.")
    if wanted and len(found) <= _MOST_IN_FULL:
        return "\n\n".join(map(in_full, found))
    topics = groupby((each for each in functions if each in found), key=lambda each: each.topic.replace("_", " "))
    listing = "\n\n".join("\n    ".join([topic, *(each.signature for each in members)]) for topic, members in topics)
    return f"{in_full(found[0])}\n\n{listing}" if found[0].name == phrase else listing
