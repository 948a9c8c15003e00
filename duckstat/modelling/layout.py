"""What a formula needs of each row, which is known before any level is.

A row has one value in each slot, and its levels say which term gets that value. `hour:origin` is one slot, whose value
is the hour. `poly(x, 2):origin` is two.
"""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from duckstat.engine.calls.messages import WrongCall
from duckstat.modelling.formula import MOST_TERMS, Formula

Powers = tuple[tuple[int, int], ...]  # a product of powers of numeric variables, each as (variable, power)
MOST_SLOTS = MOST_TERMS


@dataclass(frozen=True)
class Slot:
    term: int  # of the formula
    powers: Powers  # none for the value 1
    factors: tuple[int, ...]  # its variables that have levels, as places among all that do


class Layout:
    def __init__(self, formula: Formula, has_levels: Sequence[bool], floats: Collection[int] = ()) -> None:
        """`floats` are the variables whose columns are FLOAT, which is known only when fitting."""
        self.formula = formula
        self.floats = floats
        self.factors = [place for place, flag in enumerate(has_levels) if flag]  # the variables that have levels
        self.numbers = [place for place, flag in enumerate(has_levels) if not flag]
        self.slots: list[Slot] = []
        for number, term in enumerate(formula.terms):
            factors = tuple(self.factors.index(place) for place in term if has_levels[place])
            choices = [
                [(place, power) for power in range(1, formula.variables[place].degree + 1)]
                for place in term
                if not has_levels[place]
            ]
            if len(self.slots) + math.prod(map(len, choices)) > MOST_SLOTS:
                raise WrongCall(f"formula makes more than {MOST_TERMS:,} terms, which is the limit.")
            self.slots += [Slot(number, powers, factors) for powers in first_varies_fastest(choices)]
        self.plain_slots = [slot for slot in self.slots if not slot.factors]
        self.level_slots = [slot for slot in self.slots if slot.factors]
        self.values = list(dict.fromkeys(slot.powers for slot in self.plain_slots + self.level_slots if slot.powers))

    def has_reference(self, term: int, variable: int) -> bool:
        """As in R, a factor leaves out its first level if an earlier term covers the rest of this one."""
        rest = set(self.formula.terms[term]) - {variable}
        return not rest or any(rest <= set(earlier) for earlier in self.formula.terms[:term])

    def has_every_level(self, variable: int, has_intercept: bool) -> bool:
        """Whether a factor keeps its first level in some term. Without an intercept, the first factor does."""
        terms = self.formula.terms
        if not has_intercept and variable == next(place for term in terms for place in term if place in self.factors):
            return True
        return any(variable in term and not self.has_reference(number, variable) for number, term in enumerate(terms))


def first_varies_fastest(choices: Sequence[Sequence[Any]]) -> list[tuple]:
    """Every way to take one item from each, in R's order."""
    return [combination[::-1] for combination in itertools.product(*reversed(choices))]
