"""Models side by side

The table of a report or a paper.
"""

import re
from collections.abc import Callable

import numpy as np

from duckstat.declare import VARCHAR, Choice, interruptible, scalar
from duckstat.modelling import DistinctFits, Regression, WholeModel
from duckstat.modelling.description import as_text
from duckstat.modelling.regression_notes import coefficient_columns

FIRST = WholeModel("a", can=Regression, doc="A regression.")
OTHERS = [FIRST.but(name=name, default=None, doc="Another.") for name in "bcdefgh"]
FORMAT = Choice("format", "text", by_name=True, among=("text", "markdown", "latex"), doc="How it is written.")
_STARS = (0.05, 0.01, 0.001)
_FOOTNOTE = "Standard errors are in parentheses. * p < 0.05, ** p < 0.01, *** p < 0.001"
_MEASURES = ("n_events", "n_clusters", "r2", "within_r2", "pseudo_r2", "concordance", "aic")
_IN_LATEX = {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
_IN_LATEX |= {sign: f"${sign}$" for sign in "<>"} | {sign: f"\\{sign}" for sign in "&%$#_{}"} | {"[": "{[}", "*": "{*}"}

Block = list[list[str]]  # some rows of cells


def _cells_of_terms(model: Regression) -> dict[str, tuple[str, str]]:
    if not model.is_fitted:
        return {}
    table = coefficient_columns(model.stored, ratio_name="")
    nothing = np.full(len(table["term"]), np.nan)
    cells = {}
    columns = table["term"], table["estimate"], table.get("std_error", nothing), table.get("p_value", nothing)
    for term, estimate, std_error, p_value in zip(*columns, strict=True):
        stars = "*" * sum(p_value < level for level in _STARS)
        cells[as_text(term)] = as_text(estimate) + stars, f"({as_text(std_error)})" if std_error >= 0 else ""
    return cells


def _facts(model: Regression) -> dict[str, str]:
    stored = model.stored
    effects = dict.fromkeys(model.frame.layout.formula.absorbed_names, "absorbed") if model.is_fitted else {}
    words = {name: stored.text(name) for name in ("family", "se") if stored.has(name)}
    return effects | words | {name: as_text(stored.figure(name)) for name in ("n", *_MEASURES)}


def _blocks(models: list[Regression]) -> list[Block]:
    """The heading, the terms, and the facts."""
    heading = [["", *(f"({number}) {model.name}" for number, model in enumerate(models, 1))]]
    of_terms = list(map(_cells_of_terms, models))
    terms = []
    for term in dict.fromkeys(term for cells in of_terms for term in cells):
        estimates, errors = zip(*(cells.get(term, ("", "")) for cells in of_terms), strict=True)
        terms += [[term, *estimates], ["", *errors]] if any(errors) else [[term, *estimates]]
    of_facts = list(map(_facts, models))
    last = ("family", "se", "n", *_MEASURES)
    names = [*dict.fromkeys(name for facts in of_facts for name in facts if name not in last), *last]
    facts = [[as_text(name), *(own.get(name, "") for own in of_facts)] for name in names]
    return [heading, terms, [row for row in facts if any(row[1:])]]


def _text(blocks: list[Block]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*(row for block in blocks for row in block), strict=True)]
    lines = []
    for block in blocks:
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in block]
        lines.append("  ".join("-" * width for width in widths))
    return [*lines, _FOOTNOTE]


def _markdown(blocks: list[Block]) -> list[str]:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)

    heading, *rows = (f"| {' | '.join(map(escaped, row))} |" for block in blocks for row in block)
    return [heading, "| --- |" + " --: |" * (len(blocks[0][0]) - 1), *rows, "", escaped(_FOOTNOTE)]


def _latex(blocks: list[Block]) -> list[str]:
    def escaped(text: str) -> str:
        return "".join(_IN_LATEX.get(character, character) for character in text)

    count = len(blocks[0][0])
    lines = [rf"\begin{{tabular}}{{l{'c' * (count - 1)}}}", r"\hline"]
    for block in blocks:
        lines += [*(" & ".join(map(escaped, row)) + r" \\" for row in block), r"\hline"]
    return [*lines, rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {escaped(_FOOTNOTE)}}}", r"\end{tabular}"]


_WRITERS: dict[str, Callable[[list[Block]], list[str]]] = {"text": _text, "markdown": _markdown, "latex": _latex}


@scalar(FIRST, *OTHERS, FORMAT, returns=VARCHAR)
def model_table(_: np.ndarray, format: str, **given: DistinctFits) -> list[str | None]:
    """Up to eight regressions in one table: each term's estimate and error, the rows used, and how well each fits.

    Example:
        SELECT model_table(ols(y, t, formula := 'x'), ols(y, t, formula := 'x + kind'))
        FROM (SELECT i AS x, ['a', 'b'][i % 2 + 1] AS kind, 2 * i + 3 * (i % 2) + i % 3 AS y FROM range(12) r(i)) t
    """
    parameters = [FIRST, *OTHERS]
    choices = list(zip(*(given[each.name].which.tolist() for each in parameters), strict=True))
    tables = {}
    for choice in interruptible(set(choices)):
        stored = [given[each.name].fits[place] for each, place in zip(parameters, choice, strict=True)]
        models = [each.load(own) for each, own in zip(parameters, stored, strict=True) if own]
        has_any = any(model.is_fitted for model in models)
        tables[choice] = "\n".join(_WRITERS[format](_blocks(models))) if has_any else None
    return [tables[choice] for choice in choices]
