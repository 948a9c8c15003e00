"""The words and signs of a formula, and the arithmetic that it may hold.

comparison = addition [("<" | "<=" | ">" | ">=" | "==" | "!=") addition]
addition   = multiple {("+" | "-") multiple}
multiple   = signed {("*" | "/") signed}
signed     = "-" signed | operand ["^" signed]
operand    = number | name | [function] "(" comparison ")"
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from duckstat.engine.calls.messages import WrongCall
from duckstat.modelling.formula import Step, Variable

MOST_DEPTH = 30
ARITHMETIC_FUNCTIONS = ("ln", "log", "log1p", "log2", "log10", "sqrt", "exp", "abs", "sin", "cos")
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_TOKEN = re.compile(
    r"""\s*(?:(?P<name>[^\W\d][\w.]*)|(?P<quoted>"(?:[^"]|"")+"|`[^`]+`)|(?P<text>'(?:[^']|'')*')"""
    r"""|(?P<number>(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!\w))|(?P<symbol>\|\||[<>=!]=|\S))"""
)
HINTS = {
    "~": "Give only the right side: the outcome is the first argument.",
    "|": "The parts are 'terms | effects | endogenous ~ instruments'.",
    "[": "An ARRAY stands for all its items. For one, make it a column, as in struct_pack(first := emb[1]).",
    "&": "For two conditions at once, multiply them, as in I((a > 1) * (b > 1)).",
    "%": "For a %in% b, write a:b. For a remainder, make a column of it in the STRUCT.",
    '"': "This quote is never closed.",
    "'": "This quote is never closed.",
    **dict.fromkeys(_COMPARISONS, "Put a comparison of numbers in I(), as in I(age > 65)."),
}


def mistake(text: str, offset: int, problem: str) -> WrongCall:
    """An error that shows the formula around a character."""
    start = max(offset - 50, 0)
    shown = re.sub(r"\s", " ", text[start : offset + 30])
    return WrongCall(
        f"formula has a mistake at character {offset + 1}: {problem}\n    {shown}\n    {'^':>{offset - start + 1}}"
    )


class Token(NamedTuple):
    kind: str
    text: str
    offset: int


class Tokens:
    """The tokens of a text that are still to be read."""

    def __init__(self, text: str) -> None:
        self.text = text
        found = ((match.lastgroup or "", match) for match in _TOKEN.finditer(text.rstrip()))
        tokens = [Token(kind, match[kind], match.start(kind)) for kind, match in found]
        self._left = [Token("end", "", len(text.rstrip())), *reversed(tokens)]

    @property
    def next(self) -> Token:
        return self._left[-1]

    @property
    def ahead(self) -> list[Token]:
        return self._left[::-1]

    def pop(self) -> Token:
        return self._left.pop()

    def takes(self, *symbols: str) -> str:
        """Read the next token if it is one of these symbols, and return it. Otherwise return empty text."""
        return self.pop().text if self.next.kind == "symbol" and self.next.text in symbols else ""

    def takes_keyword(self, word: str) -> bool:
        """Read the word and an equals sign, as in `df =`, if they come next."""
        is_there = [token.text.lower() for token in self._left[-2:]] == ["=", word]
        if is_there:
            del self._left[-2:]
        return is_there

    def mistake(self, problem: str, offset: int | None = None) -> WrongCall:
        return mistake(self.text, self.next.offset if offset is None else offset, problem)

    def expected(self, what: str) -> WrongCall:
        found = "the formula ends" if self.next.kind == "end" else f"found {self.next.text}"
        return self.mistake(f"expected {what}, but {found}. {HINTS.get(self.next.text, '')}".strip())

    def require(self, symbol: str) -> None:
        if not self.takes(symbol):
            raise self.expected(symbol)

    def check_depth(self, depth: int) -> None:
        if depth > MOST_DEPTH:
            raise self.mistake(f"it has more than {MOST_DEPTH} parentheses open.")

    def name(self) -> Variable:
        if self.next.kind not in ("name", "quoted"):
            raise self.expected("a column's name")
        token = self.pop()
        name = token.text if token.kind == "name" else token.text[1:-1].replace('""', '"')
        return Variable(name, offset=token.offset)


class Arithmetic(NamedTuple):
    text: str  # spaced as R does it
    steps: tuple[Step, ...]

    def within(self, function: str) -> "Arithmetic":
        """As the argument of a function or, if the name is empty, in plain parentheses."""
        steps = (*self.steps, Step(function)) if function in ARITHMETIC_FUNCTIONS else self.steps
        return Arithmetic(f"{function}({self.text})", steps)

    def joined(self, sign: str, other: "Arithmetic") -> "Arithmetic":
        spaced = sign if sign in "/^" else f" {sign} "
        return Arithmetic(self.text + spaced + other.text, (*self.steps, *other.steps, Step(sign)))


def _chain(tokens: Tokens, depth: int, signs: tuple[str, ...], part: Callable[[Tokens, int], Arithmetic]) -> Arithmetic:
    found = part(tokens, depth)
    while sign := tokens.takes(*signs):
        found = found.joined(sign, part(tokens, depth))
    return found


def arithmetic(tokens: Tokens, depth: int) -> Arithmetic:
    found = _addition(tokens, depth)
    sign = tokens.takes(*_COMPARISONS)
    return found.joined(sign, _addition(tokens, depth)) if sign else found


def _addition(tokens: Tokens, depth: int) -> Arithmetic:
    return _chain(tokens, depth, ("+", "-"), _multiple)


def _multiple(tokens: Tokens, depth: int) -> Arithmetic:
    return _chain(tokens, depth, ("*", "/"), _signed)


def _signed(tokens: Tokens, depth: int) -> Arithmetic:
    tokens.check_depth(depth)
    if tokens.takes("-"):
        text, steps = _signed(tokens, depth + 1)
        return Arithmetic(f"-{text}", (*steps, Step("negate")))
    base = _operand(tokens, depth)
    return base.joined("^", _signed(tokens, depth + 1)) if tokens.takes("^") else base


def _operand(tokens: Tokens, depth: int) -> Arithmetic:
    if tokens.next.kind == "number":
        text = tokens.pop().text
        return Arithmetic(text, (Step("number", float(text)),))
    function = ""
    if not tokens.takes("("):
        if tokens.next.kind == "text":
            raise tokens.mistake("arithmetic takes only numbers. Compare text in the STRUCT, as in {new: kind = 'a'}.")
        spelled = tokens.next.text
        name = tokens.name()
        if not tokens.takes("("):
            return Arithmetic(spelled, (Step("column", name),))
        if (function := name.column.lower()) not in ARITHMETIC_FUNCTIONS:
            raise tokens.mistake(f"{name.column} is none of {', '.join(ARITHMETIC_FUNCTIONS)}.", name.offset)
    inner = arithmetic(tokens, depth + 1)
    tokens.require(")")
    return inner.within(function)
