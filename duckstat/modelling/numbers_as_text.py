"""A reader takes a column of numbers for text once it meets `NA`. As a predictor, each number would get a term."""

import itertools
import re

import numpy as np

from duckstat.accumulators.base import Part
from duckstat.accumulators.per_label import LabelLimit
from duckstat.engine.api.native import Address
from duckstat.engine.api.sqltypes import Id, SqlType, quote_name
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.modelling.formula import HOW_TO_ABSORB
from duckstat.numerics.arrow_arrays import text_array
from duckstat.numerics.typed_numbers import read_numbers

_MANY_NUMBERS = 20
_FEW_WORDS = 3
_MAY_BE_A_NUMBER = re.compile(r"(?=.*\d)[^a-df-z]*|[-+]?inf(inity)?", re.IGNORECASE | re.ASCII | re.DOTALL)


def are_surely_labels(levels: list[str]) -> bool:
    """A quick look, since `read_numbers` takes a millisecond. If it holds, it does for any part of the levels."""
    are_whole_numbers = all(level.isascii() and level.isdigit() for level in levels)
    return are_whole_numbers or sum(bool(_MAY_BE_A_NUMBER.fullmatch(level)) for level in levels) <= 2


def refuse_numbers_as_text(name: str, type: SqlType, levels: list[str]) -> None:
    """Raise for several numbers with the usual marks of a gap, or for many that are not all whole numbers."""
    if type.id != Id.VARCHAR or are_surely_labels(levels):
        return
    texts = text_array(levels)
    read = read_numbers(texts)
    with_commas = read_numbers(texts, ",")
    has_commas = with_commas.is_other.sum() < read.is_other.sum()
    read = with_commas if has_commas else read
    is_word = np.isnan(read.values)
    words = list(itertools.compress(levels, is_word))
    numbers = list(itertools.compress(levels, ~is_word))
    are_plain = not any(re.search(r"[^-+.\deE\s]", each) for each in numbers)  # '5%', '10%' and 'none' may be labels
    have_gaps = bool(words) and len(numbers) > 2 and are_plain and not read.is_other.any()
    may_be_codes = not words and all(re.fullmatch(r"\s*[-+]?\d+\s*", each) for each in numbers)
    are_many = len(numbers) >= _MANY_NUMBERS and len(words) <= _FEW_WORDS and not may_be_codes
    if have_gaps or are_many:
        column = name if name.isidentifier() else quote_name(name)
        others = f" and {', '.join(map(spell, words[:_FEW_WORDS]))}" if words else ""
        function = "try_to_number" if read.is_other.any() else "to_number"
        converted = f"{function}({column}, ',')" if has_commas else f"{function}({column})"
        raise WrongCall(
            f"{name} is text, but holds only numbers{others}. If they are measurements, pass struct_pack({column} := "
            f"{converted}). If they are labels, say so with {column} := '#' || {column}."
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
            f"{super().past_limit(part, state)} If it is numbers read as text, use to_number(). {HOW_TO_ABSORB}"
        )
