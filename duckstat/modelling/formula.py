"""Model formulas, such as `carrier + hour * origin + ln(distance)`. They are parsed, and never run as code.

    formula  = sum ["|" effects] ["|" sum "~" sum]
    effects  = name {":" name} {"+" name {":" name}}
    sum      = ["-"] product {("+" | "-") product}
    product  = crossing {"*" crossing}
    crossing = atom {":" atom}
    atom     = name | function "(" name ["," constant] ")" | "(" sum ")" | "0" | "1"

The terms and their order are those of R's `terms`. What follows a `|` is as in fixest: the absorbed effects, and
then the endogenous terms with their instruments.
"""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

from duckstat.declare.fields import item_name
from duckstat.engine.api.sqltypes import quote_name
from duckstat.engine.calls.messages import WrongCall

MOST_TERMS = 1000
MOST_CHARACTERS = 20_000
MOST_DEPTH = 30
MOST_DEGREE = 10
MOST_EFFECTS = 10
HOW_TO_ABSORB = "In ols, glm and logistic, absorb any number of levels after a |, as in formula := 'price | shop'."
FUNCTIONS = ("ln", "log1p", "sqrt", "poly", "factor")

_TOKEN = re.compile(
    r"""\s*(?:(?P<name>[^\W\d]\w*)|(?P<quoted>"(?:[^"]|"")+"|`[^`]+`)|(?P<text>'(?:[^']|'')*')"""
    r"""|(?P<number>\d+(?:\.\d+)?(?!\w))|(?P<symbol>\S))"""
)
_HINTS = {
    "~": "Give only the right side: the outcome is the first argument.",
    "|": "The parts are 'terms | effects | endogenous ~ instruments'.",
    "^": "For powers, write poly(x, 2).",
    ".": "Name each column, and put a name with a dot in double quotes.",
    "[": "An ARRAY stands for all its items. For one, make it a column, as in struct_pack(first := emb[1]).",
    '"': "This quote is never closed.",
    "'": "This quote is never closed.",
}
# As R and patsy call them.
_OTHER_NAMES = {"log": "ln", "c": "factor", "i": "poly", "relevel": "factor", "offset": "glm's argument exposure"}


@dataclass(frozen=True)
class Variable:
    """A column, or a function of one."""

    column: str
    function: str = ""
    degree: int = 1
    reference: str | None = None  # the first level of a factor
    offset: int = 0  # of its first character in the formula's text
    array: str = ""  # the ARRAY whose item the column is
    item: int = 0  # counting from 1

    @property
    def field(self) -> str:
        """The name of the STRUCT's field that holds it."""
        return self.array or self.column

    def of_item(self, item: int) -> Self:
        return replace(self, column=item_name(self.column, item), array=self.column, item=item)

    @property
    def identity(self) -> tuple:
        return self.column.lower(), self.function, self.degree, self.reference

    @property
    def name(self) -> str:
        if self.function == "poly":
            return f"poly({self.column}, {self.degree})"
        return f"{self.function}({self.column})" if self.function else self.column

    def name_of_power(self, power: int) -> str:
        if self.function != "poly":
            return self.name
        return self.column if power == 1 else f"{self.column}^{power}"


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
            while variable.name not in fitted and variable.of_item(length + 1).name in fitted:
                length += 1
            lengths.append(length)
        return self.with_items(lengths)


def mistake(text: str, offset: int, problem: str) -> WrongCall:
    """An error that shows the formula around a character."""
    start = max(offset - 50, 0)
    shown = re.sub(r"\s", " ", text[start : offset + 30])
    return WrongCall(
        f"formula has a mistake at character {offset + 1}: {problem}\n    {shown}\n    {'^':>{offset - start + 1}}"
    )


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


Term = frozenset[int]


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.intercept = True
        self.variables: dict[tuple, Variable] = {}  # by identity, in the order of their first mention
        found = ((match.lastgroup or "", match) for match in _TOKEN.finditer(text.rstrip()))
        tokens = [_Token(kind, match[kind], match.start(kind)) for kind, match in found]
        self._left = [_Token("end", "", len(text.rstrip())), *reversed(tokens)]
        first = next((token for token in tokens if token.text in ("|", "~")), None)
        if first and first.text == "~":
            raise mistake(text, first.offset, _HINTS["~"])

    @property
    def _next(self) -> _Token:
        return self._left[-1]

    def _takes(self, symbol: str) -> bool:
        is_there = self._next.kind == "symbol" and self._next.text == symbol
        if is_there:
            self._left.pop()
        return is_there

    def _expected(self, what: str) -> WrongCall:
        found = "the formula ends" if self._next.kind == "end" else f"found {self._next.text}"
        return mistake(
            self.text, self._next.offset, f"expected {what}, but {found}. {_HINTS.get(self._next.text, '')}".strip()
        )

    def _require(self, symbol: str) -> None:
        if not self._takes(symbol):
            raise self._expected(symbol)

    def _distinct(self, terms: Iterable[Term]) -> list[Term]:
        distinct: dict[Term, None] = {}
        for term in terms:
            distinct[term] = None
            if len(distinct) > MOST_TERMS:
                raise mistake(
                    self.text, self._next.offset, f"it makes more than {MOST_TERMS:,} terms, which is the limit."
                )
        return list(distinct)

    def _crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        return self._distinct(a | b for a in left for b in right)

    def _comes_first(self, symbol: str, other: str) -> bool:
        return next((token.text for token in reversed(self._left) if token.text in (symbol, other)), "") == symbol

    def _formula(self, terms: list[Term]) -> Formula:
        """Each term holds the offsets at which its variables first stand."""
        variables = [each for each in self.variables.values() if any(each.offset in term for term in terms)]
        seen = set()
        for variable in variables:
            if variable.name.lower() in seen:
                raise mistake(self.text, variable.offset, f"{variable.name} was written differently before.")
            seen.add(variable.name.lower())
        numbers = {variable.offset: number for number, variable in enumerate(variables)}
        numbered = tuple(tuple(sorted(numbers[offset] for offset in term)) for term in terms)
        removed = tuple(each for each in self.variables.values() if each.offset not in numbers)
        return Formula(tuple(variables), numbered, self.intercept, self.text, removed)

    def whole(self) -> Formula:
        terms = sorted(self._sum(0), key=len)
        end_of_terms = len(self.text[: self._next.offset].rstrip())
        absorbed: tuple[tuple[Variable, ...], ...] = ()
        first_stage = None
        has_part = self._takes("|")
        if has_part and not self._comes_first("~", "|"):
            absorbed = self._effects()
            self.intercept = True  # so that a factor has a reference level, as the effects hold the constant
            has_part = self._takes("|")
        if has_part:
            endogenous, instruments = self._instruments(terms)
            first_stage = self._formula(terms + sorted(instruments, key=len))
            terms = sorted(terms + endogenous, key=len)
        if self._next.kind != "end":
            raise self._expected("+, -, * or :")
        if not terms and not self.intercept:
            raise mistake(self.text, 0, "it has no terms, and no intercept.")
        return replace(self._formula(terms), end_of_terms=end_of_terms, absorbed=absorbed, first_stage=first_stage)

    def _effects(self) -> tuple[tuple[Variable, ...], ...]:
        effects: dict[frozenset[str], tuple[Variable, ...]] = {}
        while not effects or self._takes("+"):
            columns = [self._name()]
            while self._takes(":"):
                columns.append(self._name())
            effects.setdefault(frozenset(each.column.lower() for each in columns), tuple(columns))
            if len(effects) > MOST_EFFECTS or len(columns) > MOST_EFFECTS:
                raise mistake(self.text, columns[0].offset, f"the limit is {MOST_EFFECTS} effects of as many columns.")
        if self._next.kind != "end" and self._next.text != "|":
            problem = "an absorbed effect is a column, or a combination such as a:b, and + joins several."
            raise mistake(self.text, self._next.offset, problem)
        return tuple(effects.values())

    def _instruments(self, exogenous: list[Term]) -> tuple[list[Term], list[Term]]:
        """The endogenous terms, and their instruments."""
        start = self._next.offset
        endogenous = self._sum(1)
        self._require("~")
        instruments = [term for term in self._sum(1) if term not in exogenous]
        if set(endogenous) & {*exogenous, *instruments}:
            raise mistake(self.text, start, "an endogenous term must stand only here, between | and ~.")
        if not endogenous or not instruments:
            raise mistake(self.text, start, "~ needs a term before it, and after it one that is no other predictor.")
        return endogenous, instruments

    def _sum(self, depth: int) -> list[Term]:
        terms: list[Term] = []
        is_added = not self._takes("-")
        while True:
            if depth == 0 and self._next.kind == "number" and self._next.text in ("0", "1"):
                is_one = self._left.pop().text == "1"
                self.intercept = is_one if is_added else not is_one
            elif is_added:
                terms = self._distinct([*terms, *self._product(depth)])
            else:
                removed = set(self._product(depth))
                terms = [term for term in terms if term not in removed]
            is_added = self._takes("+")
            if not is_added and not self._takes("-"):
                return terms

    def _product(self, depth: int) -> list[Term]:
        terms = self._crossing(depth)
        while self._takes("*"):
            right = self._crossing(depth)
            terms = self._distinct([*terms, *right, *self._crossed(terms, right)])
        return terms

    def _crossing(self, depth: int) -> list[Term]:
        terms = self._atom(depth)
        while self._takes(":"):
            terms = self._crossed(terms, self._atom(depth))
        return terms

    def _atom(self, depth: int) -> list[Term]:
        if depth > MOST_DEPTH:
            raise mistake(self.text, self._next.offset, f"it has more than {MOST_DEPTH} parentheses open.")
        if self._takes("("):
            terms = self._sum(depth + 1)
            self._require(")")
            return terms
        variable = self._variable()
        self.variables.setdefault(variable.identity, variable)
        return [frozenset([self.variables[variable.identity].offset])]

    def _name(self) -> Variable:
        if self._next.kind not in ("name", "quoted"):
            raise self._expected("a column's name")
        token = self._left.pop()
        name = token.text if token.kind == "name" else token.text[1:-1].replace('""', '"')
        return Variable(name, offset=token.offset)

    def _variable(self) -> Variable:
        first = self._name()
        if not self._takes("("):
            return first
        function = first.column.lower()
        if function not in FUNCTIONS:
            hint = f" Did you mean {_OTHER_NAMES[function]}?" if function in _OTHER_NAMES else ""
            raise mistake(self.text, first.offset, f"{first.column} is none of {', '.join(FUNCTIONS)}.{hint}")
        variable = replace(self._name(), function=function)
        if function == "poly":
            self._require(",")
            variable = replace(variable, degree=self._degree())
        elif function == "factor" and self._takes(","):
            variable = replace(variable, reference=self._level())
        if function == "ln" and self._next.text == "+":
            raise mistake(self.text, self._next.offset, "ln takes only a column. For ln(x + 1), write log1p(x).")
        self._require(")")
        return variable

    def _degree(self) -> int:
        if self._next.text not in map(str, range(1, MOST_DEGREE + 1)):
            raise self._expected(f"a degree from 1 to {MOST_DEGREE}")
        return int(self._left.pop().text)

    def _level(self) -> str:
        if self._next.kind == "name":
            raise self._expected("a level in quotes")
        if self._next.kind not in ("text", "quoted", "number"):
            raise self._expected("a level")
        token = self._left.pop()
        quote = token.text[0]
        return token.text if token.kind == "number" else token.text[1:-1].replace(quote * 2, quote)


@lru_cache(64)
def parse_formula(text: str) -> Formula:
    if len(text) > MOST_CHARACTERS:
        raise WrongCall(f"formula has {len(text):,} characters, but the limit is {MOST_CHARACTERS:,}.")
    return _Parser(text).whole()
