"""A reader takes a column of numbers for text once it meets `NA`. As a predictor, each number would get a term."""

import itertools
import re

import numpy as np
import pyarrow as pa

from duckstat.accumulators.base import Part
from duckstat.accumulators.per_label import LabelLimit
from duckstat.engine.api.native import Address
from duckstat.engine.api.sqltypes import Id, SqlType, quote_name
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.numerics.typed_numbers import read_numbers

_MANY_NUMBERS, _FEW_WORDS = 20, 3


def refuse_numbers_as_text(name: str, type: SqlType, levels: list[str]) -> None:
    """Raise for several numbers with the usual marks of a gap, or many numbers with a few words of any kind."""
    if type.id != Id.VARCHAR:
        return
    read = read_numbers(pa.array(levels, pa.large_string()))
    is_word = np.isnan(read.values)
    words, numbers = list(itertools.compress(levels, is_word)), np.count_nonzero(~is_word)
    has_units = any(re.search(r"[^-+.\deE\s]", level) for level in itertools.compress(levels, ~is_word))
    are_marks = numbers > 2 and not read.is_other.any() and not has_units  # '5%', '10%' and 'none' may be labels
    are_few = numbers >= _MANY_NUMBERS and len(words) <= _FEW_WORDS
    if words and (are_marks or are_few):
        column = name if name.isidentifier() else quote_name(name)
        raise WrongCall(
            f"{name} is text, but holds only numbers and {', '.join(map(spell, words[:_FEW_WORDS]))}. If they are "
            f"measurements, pass {'try_to_number' if read.is_other.any() else 'to_number'}({column}). "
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
        return WrongCall(f"{super().past_limit(part, state)} If it is numbers read as text, use to_number().")
