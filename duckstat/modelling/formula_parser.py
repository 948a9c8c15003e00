"""Model formulas, such as `carrier + hour * origin + ln(distance)`. They are parsed, and never run as code.

    formula  = sum ["|" effects] ["|" sum "~" sum]
    effects  = name {":" name} {"+" name {":" name}}
    sum      = ["-"] product {("+" | "-") product}
    product  = crossing {("*" | "/") crossing}
    crossing = power {":" power}
    power    = atom ["^" number]
    atom     = name | function "(" arithmetic ["," constant] ")" | "(" sum ")" | random | "." | "0" | "1"
    random   = "(" sum ("|" | "||") name {(":" | "/") name} ")"

The terms and their order are those of R's `terms`. What follows a `|` is as in fixest: the absorbed effects, and then
the endogenous terms with their instruments. A random term is as in lme4.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from duckstat.declare.fields import as_written
from duckstat.engine.calls.messages import WrongCall
from duckstat.modelling.formula import MOST_TERMS, Formula, RandomTerm, Variable
from duckstat.modelling.formula_tokens import ARITHMETIC_FUNCTIONS, HINTS, Arithmetic, Tokens, arithmetic

MOST_CHARACTERS = 20_000
MOST_DEGREE = 10  # of a polynomial
MOST_CURVES = 50  # of a spline
MOST_EFFECTS = 10
OF_A_COLUMN = ("ln", "log", "log1p", "sqrt")  # these check its values, and keep its order
FUNCTIONS = (*ARITHMETIC_FUNCTIONS, "I", "poly", "ns", "factor", "offset", "strata")
_SAME_FUNCTION = {"i": "I", "as.factor": "factor", "c": "factor"}
_OTHER_NAMES = {"relevel": "factor", "bs": "ns", "s": "ns", "rcs": "ns", "cluster": "the argument cluster"}

Term = frozenset[int]  # the offsets at which its variables first stand


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = Tokens(text)
        self.intercept = True
        self.variables: dict[tuple, Variable] = {}  # by identity, in the order of their first mention
        self.offsets: list[Variable] = []
        self.strata: list[Variable] = []
        self.random: list[RandomTerm] = []
        self.dots: list[int] = []
        if self._comes_first("~", "|"):
            tilde = next(token for token in self.tokens.ahead if token.text == "~")
            raise self.tokens.mistake(HINTS["~"], tilde.offset)

    def _comes_first(self, symbol: str, other: str) -> bool:
        return next((token.text for token in self.tokens.ahead if token.text in (symbol, other)), "") == symbol

    def _distinct(self, terms: Iterable[Term]) -> list[Term]:
        distinct: dict[Term, None] = {}
        for term in terms:
            distinct[term] = None
            if len(distinct) > MOST_TERMS:
                raise self.tokens.mistake(f"it makes more than {MOST_TERMS:,} terms, which is the limit.")
        return list(distinct)

    def _crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        return self._distinct(a | b for a in left for b in right)

    def _formula(self, terms: list[Term]) -> Formula:
        variables = [each for each in self.variables.values() if any(each.offset in term for term in terms)]
        seen = set()
        for variable in variables:
            if variable.name.lower() in seen:
                raise self.tokens.mistake(f"{variable.name} was written differently before.", variable.offset)
            seen.add(variable.name.lower())
        numbers = {variable.offset: number for number, variable in enumerate(variables)}
        numbered = tuple(tuple(sorted(numbers[offset] for offset in term)) for term in terms)
        removed = tuple(each for each in self.variables.values() if each.offset not in numbers)
        return Formula(tuple(variables), numbered, self.intercept, self.tokens.text, removed)

    def whole(self) -> Formula:
        tokens = self.tokens
        terms = sorted(self._sum(0, sets_intercept=True), key=len)
        end_of_terms = len(tokens.text[: tokens.next.offset].rstrip())
        absorbed: tuple[tuple[Variable, ...], ...] = ()
        first_stage = None
        has_part = tokens.takes("|")
        if has_part and not self._comes_first("~", "|"):
            absorbed = self._effects()
            self.intercept = True  # so that a factor has a reference level, as the effects hold the constant
            has_part = tokens.takes("|")
        if has_part:
            endogenous, instruments = self._instruments(terms)
            first_stage = self._formula(terms + sorted(instruments, key=len))
            terms = sorted(terms + endogenous, key=len)
        if tokens.next.kind != "end":
            raise tokens.expected("+, -, * or :")
        if not terms and not self.intercept and not self.dots:
            raise tokens.mistake("it has no terms, and no intercept.", 0)
        return replace(
            self._formula(terms),
            end_of_terms=end_of_terms,
            absorbed=absorbed,
            first_stage=first_stage,
            offsets=tuple({each.identity: each for each in self.offsets}.values()),
            strata=tuple(self.strata),
            random=tuple(self.random),
            dotted_text=tokens.text if self.dots else "",
        )

    def _combination(self) -> tuple[Variable, ...]:
        columns = [self.tokens.name()]
        while self.tokens.takes(":"):
            columns.append(self.tokens.name())
        if self.tokens.next.text == "(":
            raise self.tokens.mistake("write a column's name alone here. Each value is a level.", columns[-1].offset)
        if len(columns) > MOST_EFFECTS:
            raise self.tokens.mistake(f"the limit is {MOST_EFFECTS} columns in a combination.", columns[0].offset)
        return tuple(columns)

    def _effects(self) -> tuple[tuple[Variable, ...], ...]:
        effects: dict[frozenset[str], tuple[Variable, ...]] = {}
        while not effects or self.tokens.takes("+"):
            columns = self._combination()
            effects.setdefault(frozenset(each.column.lower() for each in columns), columns)
            if len(effects) > MOST_EFFECTS:
                raise self.tokens.mistake(f"the limit is {MOST_EFFECTS} absorbed effects.", columns[0].offset)
        if self.tokens.next.kind != "end" and self.tokens.next.text != "|":
            raise self.tokens.mistake(
                "an absorbed effect is a column, or a combination such as a:b, and + joins several."
            )
        return tuple(effects.values())

    def _instruments(self, exogenous: list[Term]) -> tuple[list[Term], list[Term]]:
        """The endogenous terms, and their instruments."""
        start = self.tokens.next.offset
        endogenous = self._sum(1)
        self.tokens.require("~")
        instruments = [term for term in self._sum(1) if term not in exogenous]
        if set(endogenous) & {*exogenous, *instruments}:
            raise self.tokens.mistake("an endogenous term must stand only here, between | and ~.", start)
        if not endogenous or not instruments:
            raise self.tokens.mistake("~ needs a term before it, and after it one that is no other predictor.", start)
        return endogenous, instruments

    def _count_special(self) -> int:
        return len(self.offsets) + len(self.strata) + len(self.random)

    def _sum(self, depth: int, sets_intercept: bool = False) -> list[Term]:
        tokens = self.tokens
        terms: list[Term] = []
        is_added = not tokens.takes("-")
        while True:
            start = tokens.next.offset
            if sets_intercept and tokens.next.kind == "number" and tokens.next.text in ("0", "1"):
                self.intercept = (tokens.pop().text == "1") == is_added
            else:
                special_before = self._count_special()
                own, stands_alone = self._product(depth)
                if self._count_special() > special_before and not (is_added and stands_alone and depth == 0):
                    raise tokens.mistake("offset(), strata() and (x | group) can only be added with +.", start)
                terms = self._distinct([*terms, *own]) if is_added else [term for term in terms if term not in own]
            if not (sign := tokens.takes("+", "-")):
                return terms
            is_added = sign == "+"

    def _product(self, depth: int) -> tuple[list[Term], bool]:
        """Its terms, and whether it is a single atom."""
        terms, stands_alone = self._crossing(depth)
        while sign := self.tokens.takes("*", "/"):
            right, _ = self._crossing(depth)
            if sign == "*":
                terms = self._distinct([*terms, *right, *self._crossed(terms, right)])
            else:
                terms = self._distinct([*terms, *self._crossed([Term().union(*terms)], right)])
            stands_alone = False
        return terms, stands_alone

    def _crossing(self, depth: int) -> tuple[list[Term], bool]:
        terms = self._power(depth)
        stands_alone = True
        while self.tokens.takes(":"):
            terms = self._crossed(terms, self._power(depth))
            stands_alone = False
        return terms, stands_alone

    def _power(self, depth: int) -> list[Term]:
        start = self.tokens.next.offset
        dots_before = len(self.dots)
        terms = self._atom(depth)
        written = self.tokens.text[start : self.tokens.next.offset].strip()
        if not self.tokens.takes("^"):
            return terms
        degree = self._whole_number(MOST_DEGREE)
        if len(terms) < 2 and len(self.dots) == dots_before and not written.startswith("("):
            mend = f"For the power, write I({written}^{degree}), or for a curve, poly({written}, {degree})."
            raise self.tokens.mistake(f"^ crosses the terms of a sum, so it would do nothing here. {mend}", start)
        crossed = terms
        for _ in range(degree - 1):
            crossed = self._crossed(terms, crossed)
        return crossed

    def _atom(self, depth: int) -> list[Term]:
        tokens = self.tokens
        tokens.check_depth(depth)
        offset = tokens.next.offset
        if tokens.takes("."):
            self.dots.append(offset)
            return []
        if tokens.takes("("):
            terms = self._random_term(depth) if self._opens_random_term() else self._sum(depth + 1)
            tokens.require(")")
            return terms
        if (variable := self._variable(depth)) is None:
            return []
        return [frozenset([self.variables.setdefault(variable.identity, variable).offset])]

    def _opens_random_term(self) -> bool:
        open_parentheses = 1
        for token in self.tokens.ahead:
            open_parentheses += (token.text == "(") - (token.text == ")")
            if not open_parentheses or (open_parentheses == 1 and token.text in ("|", "||")):
                return bool(open_parentheses)
        return False

    def _random_term(self, depth: int) -> list[Term]:
        """`a/b` stands for two."""
        start = self.tokens.next.offset
        fixed_intercept = self.intercept
        self.intercept = True
        formula = self._formula(sorted(self._sum(depth + 1, sets_intercept=True), key=len))
        self.intercept = fixed_intercept
        if not formula.terms and not formula.intercept:
            raise self.tokens.mistake("nothing varies here. For an intercept, write (1 | group).", start)
        if not (bar := self.tokens.takes("|", "||")):
            raise self.tokens.expected("|")
        grouping: tuple[Variable, ...] = ()
        while not grouping or self.tokens.takes("/"):
            grouping += self._combination()
            self.random.append(RandomTerm(formula, grouping, is_correlated=bar == "|"))
            if len(self.random) > MOST_EFFECTS:
                raise self.tokens.mistake(f"the limit is {MOST_EFFECTS} random terms.", start)
        return []

    def _variable(self, depth: int) -> Variable | None:
        """None for an offset or for strata, which make no term."""
        tokens = self.tokens
        first = tokens.name()
        if not tokens.takes("("):
            return first
        function = _SAME_FUNCTION.get(first.column.lower(), first.column.lower())
        if function not in FUNCTIONS:
            hint = f" Did you mean {_OTHER_NAMES[function]}?" if function in _OTHER_NAMES else ""
            raise tokens.mistake(f"{first.column} is none of {', '.join(FUNCTIONS)}.{hint}", first.offset)
        variable: Variable | None = None
        if function == "factor":
            variable = replace(tokens.name(), function=function, reference=self._level() if tokens.takes(",") else None)
        elif function == "strata":
            self.strata.append(tokens.name())
            while tokens.takes(","):
                self.strata.append(tokens.name())
        elif function == "offset":
            self.offsets.append(self._of_numbers("I", arithmetic(tokens, depth + 1), first.offset))
        else:
            variable = self._of_numbers(function, arithmetic(tokens, depth + 1), first.offset)
        tokens.require(")")
        return variable

    def _of_numbers(self, function: str, inner: Arithmetic, offset: int) -> Variable:
        variable = Variable(inner.text, function, offset=offset, steps=inner.steps)
        if not variable.sources:
            raise self.tokens.mistake("this names no column.", offset)
        if len(inner.steps) == 1 and function in (*OF_A_COLUMN, "poly", "ns"):
            variable = replace(variable.sources[0], function=function)
        elif function not in ("poly", "ns"):
            text, steps = inner.within(function)
            return Variable(text, "I", offset=offset, steps=steps)
        return replace(variable, degree=self._degree(function)) if function in ("poly", "ns") else variable

    def _degree(self, function: str) -> int:
        tokens = self.tokens
        tokens.require(",")
        tokens.takes_keyword("df" if function == "ns" else "degree")
        degree = self._whole_number(MOST_CURVES if function == "ns" else MOST_DEGREE)
        if function == "poly" and tokens.takes(","):
            if not tokens.takes_keyword("raw") or tokens.next.text.upper() not in ("T", "TRUE"):
                raise tokens.mistake("the powers are always raw. Leave this out.")
            tokens.pop()
        return degree

    def _whole_number(self, most: int) -> int:
        if self.tokens.next.text not in map(str, range(1, most + 1)):
            raise self.tokens.expected(f"a degree from 1 to {most}")
        return int(self.tokens.pop().text)

    def _level(self) -> str:
        if self.tokens.next.kind == "name":
            raise self.tokens.expected("a level in quotes")
        if self.tokens.next.kind not in ("text", "quoted", "number"):
            raise self.tokens.expected("a level")
        token = self.tokens.pop()
        quote = token.text[0]
        return token.text if token.kind == "number" else token.text[1:-1].replace(quote * 2, quote)


@lru_cache(64)
def parse_formula(text: str) -> Formula:
    """A `.` has no terms until `with_dots_as` spells it out."""
    if len(text) > MOST_CHARACTERS:
        raise WrongCall(f"formula has {len(text):,} characters, but the limit is {MOST_CHARACTERS:,}.")
    return _Parser(text).whole()


def with_dots_as(formula: Formula, columns: Sequence[str]) -> Formula:
    if not columns:
        raise WrongCall("formula has a ., but the STRUCT has no other column for it to stand for.")
    text = formula.dotted_text
    for token in reversed(Tokens(text).ahead):
        if token.kind == "symbol" and token.text == ".":
            text = f"{text[: token.offset]}({' + '.join(map(as_written, columns))}){text[token.offset + 1 :]}"
    return replace(parse_formula(text), dotted_text=formula.dotted_text, dot_columns=tuple(columns))
