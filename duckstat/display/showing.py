"""`duckstat.show`."""

import sys

import duckdb

from duckstat.display.blocks import Block, blocks_of
from duckstat.display.html import as_html
from duckstat.display.text import as_text, width_of_the_screen


class Shown:
    """A result that has been shown. `str` gives it as text."""

    def __init__(self, blocks: list[Block]) -> None:
        self._blocks = blocks

    def __str__(self) -> str:
        return as_text(self._blocks, width_of_the_screen())

    def _repr_html_(self) -> str:
        return as_html(self._blocks)

    def _ipython_display_(self) -> None:
        """At the end of a cell, it must not appear a second time."""


def show(relation: duckdb.DuckDBPyRelation) -> Shown:
    """Show a result with its models summarised and its tests spread out: as HTML in a notebook, otherwise as text."""
    if not isinstance(relation, duckdb.DuckDBPyRelation):
        raise TypeError(f"show takes a relation, as con.sql('SELECT ...') gives, but got {type(relation).__name__}.")
    shown = Shown(blocks_of(relation))
    if (ipython := sys.modules.get("IPython")) and ipython.get_ipython():
        ipython.display.display({"text/html": shown._repr_html_(), "text/plain": str(shown)}, raw=True)
    else:
        print(shown)
    return shown
