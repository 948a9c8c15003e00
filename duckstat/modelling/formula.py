"""What a model's formula says. `formula_parser.py` reads it from text."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from duckstat.declare.fields import item_name
from duckstat.engine.api.sqltypes import quote_name
from duckstat.engine.calls.messages import WrongCall

MOST_TERMS = 1000
HOW_TO_ABSORB = "In ols, glm and logistic, absorb any number of levels after a |, as in formula := 'price | shop'."


class Step(NamedTuple):
    """Of some arithmetic, in which an operation comes after its operands."""

    operation: str  # or "column", or "number"
    operand: "Variable | float | None" = None


@dataclass(frozen=True)
class Variable:
    """A column or some arithmetic, or a function of either."""

    column: str  # or the text of the arithmetic
    function: str = ""  # "I" if it is all arithmetic
    degree: int = 1  # how many parts it has: the powers of `poly`, or the curves of `ns`
    reference: str | None = None  # the first level of a factor
    offset: int = 0  # of its first character in the formula's text
    array: str = ""  # the ARRAY whose item the column is
    item: int = 0  # counting from 1
    steps: tuple[Step, ...] = ()  # of the arithmetic

    @property
    def field(self) -> str:
        """The name of the STRUCT's field that holds it."""
        return self.array or self.column

    @property
    def sources(self) -> "list[Variable]":
        """Those that each read one column."""
        return [step.operand for step in self.steps if isinstance(step.operand, Variable)] if self.steps else [self]

    def of_item(self, item: int) -> Self:
        return replace(self, column=item_name(self.column, item), array=self.column, item=item)

    @property
    def identity(self) -> tuple:
        return self.column.lower(), self.function, self.degree, self.reference

    @property
    def name(self) -> str:
        if self.function in ("poly", "ns"):
            return f"{self.function}({self.column}, {self.degree})"
        return self.column if self.function in ("", "I") else f"{self.function}({self.column})"

    def name_of_power(self, power: int) -> str:
        if self.function == "ns":
            return f"{self.name}{power}"
        if self.function != "poly":
            return self.name
        base = f"({self.column})" if self.steps else self.column
        return base if power == 1 else f"{base}^{power}"


class RandomTerm(NamedTuple):
    """Such as `(1 + days | subject)`."""

    formula: "Formula"  # of what varies between the levels
    grouping: tuple[Variable, ...]
    is_correlated: bool

    @property
    def name(self) -> str:
        return ":".join(variable.column for variable in self.grouping)


@dataclass(frozen=True)
class Formula:
    variables: tuple[Variable, ...]
    terms: tuple[tuple[int, ...], ...]  # the places of each one's variables
    intercept: bool = True
    text: str | None = None  # None for a plain list of columns
    removed: tuple[Variable, ...] = ()  # named in the text, but in no term
    end_of_terms: int = 0  # in the text
    absorbed: tuple[tuple[Variable, ...], ...] = ()  # the columns of each effect
    first_stage: "Formula | None" = None  # the terms that are not endogenous, and then the instruments
    offsets: tuple[Variable, ...] = ()  # which are added with a coefficient of 1
    strata: tuple[Variable, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    dotted_text: str = ""  # if it had a `.`, which `text` has spelled out as these columns:
    dot_columns: tuple[str, ...] = ()

    @classmethod
    def of_columns(cls, names: Iterable[str]) -> Self:
        variables = tuple(map(Variable, names))
        return cls(variables, tuple((place,) for place in range(len(variables))))

    def name_of(self, term: tuple[int, ...]) -> str:
        return ":".join(self.variables[place].name for place in term)

    @property
    def has_parts(self) -> bool:
        """After a `|`."""
        return bool(self.absorbed or self.first_stage)

    @property
    def splines(self) -> list[int]:
        """The places of those variables."""
        return [place for place, variable in enumerate(self.variables) if variable.function == "ns"]

    @property
    def sources(self) -> Iterator[Variable]:
        """For each column that the terms read, as often as they do."""
        return (source for variable in self.variables for source in variable.sources)

    @property
    def absorbed_names(self) -> list[str]:
        return [":".join(variable.column for variable in effect) for effect in self.absorbed]

    def _identity_of(self, term: tuple[int, ...]) -> frozenset[tuple]:
        return frozenset(self.variables[place].identity for place in term)

    def terms_not_in(self, other: "Formula") -> list[int]:
        """Their places."""
        theirs = set(map(other._identity_of, other.terms))
        return [number for number, term in enumerate(self.terms) if self._identity_of(term) not in theirs]

    def with_columns(self, names: Sequence[str]) -> Self:
        """With one more term for each, as if the text went on with them."""
        added = range(len(self.variables), len(self.variables) + len(names))
        text = self.text
        if text is not None:
            text = " + ".join([text[: self.end_of_terms], *map(quote_name, names)]) + text[self.end_of_terms :]
        return replace(
            self,
            variables=(*self.variables, *map(Variable, names)),
            terms=tuple(sorted([*self.terms, *((place,) for place in added)], key=len)),
            text=text,
        )

    def with_items(self, lengths: Sequence[int]) -> Self:
        """With a variable for each item of those that are ARRAYs, and a term for each way to choose the items.

        `lengths` has the length of each variable's ARRAY, or 0.
        """
        count = sum(math.prod(lengths[place] or 1 for place in term) for term in self.terms)
        if count > MOST_TERMS:
            raise WrongCall(
                f"formula makes {count:,} terms, counting each item of an ARRAY, but the limit is {MOST_TERMS:,}."
            )
        variables: list[Variable] = []
        new_places = []
        for variable, length in zip(self.variables, lengths, strict=True):
            start = len(variables)
            variables += [variable.of_item(item) for item in range(1, length + 1)] or [variable]
            new_places.append(range(start, len(variables)))
        terms = [new for term in self.terms for new in itertools.product(*(new_places[place] for place in term))]
        return replace(self, variables=tuple(variables), terms=tuple(terms))

    def with_items_among(self, names: Sequence[str]) -> Self:
        """As it was fitted, given the names that its variables had then."""
        fitted = set(names)
        lengths = []
        for variable in self.variables:
            length = 0
            while variable.name not in fitted and not variable.steps and variable.of_item(length + 1).name in fitted:
                length += 1
            lengths.append(length)
        return self.with_items(lengths)
