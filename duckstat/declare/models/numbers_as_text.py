"""A reader takes a column of numbers for text once it meets `NA`. As a predictor, each number would get a term."""

import re

import numpy as np

from duckstat.accumulators.base import Part
from duckstat.accumulators.per_label import LabelLimit
from duckstat.engine.api.native import Address
from duckstat.engine.api.sqltypes import Id, SqlType, quote_name
from duckstat.engine.calls.messages import WrongCall, spell

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
_MISSING_MARKS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-", "--", "."}
_MANY_NUMBERS, _FEW_WORDS = 20, 3


def refuse_numbers_as_text(name: str, type: SqlType, levels: list[str]) -> None:
    """Raise for several numbers with the usual marks of a gap, or many numbers with a few words of any kind."""
    words = [level for level in levels if not _NUMBER.fullmatch(level)]
    numbers = len(levels) - len(words)
    are_marks = numbers > 2 and all(word.strip().lower() in _MISSING_MARKS for word in words)
    are_few = numbers >= _MANY_NUMBERS and len(words) <= _FEW_WORDS
    if type.id == Id.VARCHAR and words and (are_marks or are_few):
        column = name if name.isidentifier() else quote_name(name)
        raise WrongCall(
            f"{name} is text, but holds only numbers and {', '.join(map(spell, words[:_FEW_WORDS]))}. If they are "
            f"measurements, pass TRY_CAST({column} AS DOUBLE), or read the file with nullstr = {spell(words[0])}. "
            f"If they are labels, say so by passing '#' || {column}."
        )


class LevelLimit(LabelLimit):
    """The limit on a text predictor's levels, which numbers that were read as text soon pass."""

    def past_limit(self, part: Part, state: Address) -> WrongCall:
        factor = self.cells(part, np.array([state])).factor
        try:
            refuse_numbers_as_text(factor.name, factor.type, factor.levels.to_pylist())
        except WrongCall as refusal:
            return refusal
        return WrongCall(
            f"{super().past_limit(part, state)} If it is numbers read as text, use TRY_CAST(... AS DOUBLE)."
        )
