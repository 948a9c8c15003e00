"""Splitting and sampling

Assign rows to training, test and validation folds, or draw a sample.
"""

import math
from dataclasses import dataclass

from duckstat.declare import BOOLEAN, PROBABILITY, SEED, Column, Number, WrongCall, rowwise, spell, whole_numbers
from duckstat.declare.extending import Argument, Call, Id, Parameter

DRAW = Number("draw")
FRACTION = Number("fraction", domain=PROBABILITY)
FOLDS = Number("k", domain=whole_numbers(2, 1_000_000))


@dataclass(frozen=True)
class ColumnName(Parameter):
    """A table macro's column. In quotes it would be one text for all rows, which is never what was meant."""

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.id == Id.VARCHAR and (text := argument.constant()) is not None:
            raise WrongCall(f"{self.name} is the text {spell(text[0])}, but must be a column. Drop the quotes.")
        return []


@rowwise(DRAW, FRACTION, SEED, returns=BOOLEAN)
def duckstat_is_test(draw: float, fraction: float) -> float:
    """Whether a draw from 0 to 1 falls in the test share."""
    return 1.0 if draw < fraction else 0.0 if draw >= fraction else math.nan


@rowwise(DRAW, FOLDS, SEED)
def duckstat_kfold(draw: float, k: float) -> float:
    """The fold that a draw from 0 to 1 falls in."""
    return draw * k // 1


@rowwise(Number("position"), ColumnName("stratum"), FOLDS, SEED)
def duckstat_kfold_stratified(position: float, k: float) -> float:
    """The fold that is dealt the row at a position, from 1."""
    return (position - 1) % k


@rowwise(Number("before"), Number("n"), DRAW, ColumnName("stratum"), FRACTION, SEED)
def duckstat_sample_stratified(before: float, n: float, draw: float, fraction: float) -> float:
    """How many of a stratum's n rows to take: on average n·fraction. `before` counts the rows of earlier strata."""
    return ((before + n) * fraction + draw) // 1 - (before * fraction + draw) // 1


@rowwise(Number("position"), ColumnName("order_column"), Number("step", domain=whole_numbers(1)), returns=BOOLEAN)
def duckstat_sample_systematic(position: float, step: float) -> float:
    """Whether the row at a position, from 1, is taken."""
    return 1.0 if (position - 1) % step == 0 else 0.0
