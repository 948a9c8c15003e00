"""A formula's terms as a learner's predictors.

A factor that stands alone stays one predictor, with any number of levels. The other terms make a frame, and each of its
columns is a numeric predictor. The predictors are in the order of the formula's terms.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from duckstat.declare import Column, WrongCall
from duckstat.declare.matching import columns_named
from duckstat.modelling import Batch, Frame, Nested, Scorer, Terms, block_of, output_of, outputs_of, scorer
from duckstat.modelling.contents import Contents, FittedFormula, Predictor, damaged
from duckstat.modelling.formula import Formula
from duckstat.modelling.formula_parser import parse_formula
from duckstat.modelling.layout import Layout
from duckstat.modelling.term_columns import with_term_columns
from duckstat.runtime.jit import Indexes

T = TypeVar("T")

_BLOCK = 64  # rows


class SplitFormula:
    """A formula as its lone factors, and the rest."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        terms = layout.formula.terms
        is_lone = [len(term) == 1 and term[0] in layout.factors for term in terms]
        self.lone_terms = [number for number, flag in enumerate(is_lone) if flag]
        self.other_terms = [number for number, flag in enumerate(is_lone) if not flag]
        self.lone_variables = [terms[number][0] for number in self.lone_terms]
        self.other_variables = sorted({place for number in self.other_terms for place in terms[number]})

    @cached_property
    def rest(self) -> Layout:
        formula = self.layout.formula
        new_place = {place: new for new, place in enumerate(self.other_variables)}
        variables = tuple(formula.variables[place] for place in self.other_variables)
        terms = tuple(tuple(new_place[place] for place in formula.terms[number]) for number in self.other_terms)
        has_levels = [place in self.layout.factors for place in self.other_variables]
        return Layout(replace(formula, variables=variables, terms=terms), has_levels)

    def rest_of(self, terms: Terms) -> Terms:
        pairs = zip(self.layout.factors, terms.labels, strict=True)
        labels = [column for place, column in pairs if place in self.other_variables]
        return replace(terms, layout=self.rest, labels=labels)


class _Summed(NamedTuple):
    of: Nested
    targets: Indexes  # the output to which each of its own is added
    width: int


@scorer
def _summed(fit: _Summed, batch: Batch) -> None:
    for output in range(fit.width):
        output_of(batch, output)[:] = 0
    for start in range(0, batch.size, _BLOCK):
        block = block_of(batch, start, _BLOCK)
        parts = outputs_of(fit.of, block)
        for part in range(len(parts)):
            out = output_of(block, fit.targets[part])
            for row in range(block.size):
                out[row] += parts[part, row]


@dataclass(frozen=True)
class FormulaTerms:
    """Of one model."""

    split: SplitFormula
    frame: Frame  # of the rest

    @property
    def formula(self) -> Formula:
        return self.split.layout.formula

    @property
    def names(self) -> list[str]:
        return list(map(self.formula.name_of, self.formula.terms))

    @cached_property
    def _unsorted_terms(self) -> np.ndarray:
        """The term of each of the frame's columns, and then of each lone factor."""
        return np.array([self.split.other_terms[own] for own in self.frame.formula_term] + self.split.lone_terms)

    @cached_property
    def term_of_predictor(self) -> np.ndarray:
        return np.sort(self._unsorted_terms)

    @cached_property
    def is_lone(self) -> np.ndarray:
        """For each predictor."""
        return np.isin(self.term_of_predictor, self.split.lone_terms)

    def in_order(self, columns: list[T], lone_factors: list[T]) -> list[T]:
        """An item for each predictor, from one for each of the frame's columns and one for each lone factor."""
        items = columns + lone_factors
        return [items[place] for place in np.argsort(self._unsorted_terms, kind="stable")]

    def stored(self) -> FittedFormula:
        """A factor that only stands alone has no levels here. Its predictor has those that the model needs."""
        layout = self.split.layout
        factors = [self.split.other_variables[place] for place in self.split.rest.factors]
        levels = {place: [""] for place in layout.factors} | dict(zip(factors, self.frame.levels, strict=True))
        variables = [
            Predictor(variable.name, levels.get(place), is_date=variable.column in (self.frame.dates or ()))
            for place, variable in enumerate(self.formula.variables)
        ]
        return FittedFormula(self.formula.text or "", variables)

    @classmethod
    def _from_stored(cls, stored: FittedFormula) -> Self | None:
        names = [each.name for each in stored.variables]
        formula = parse_formula(stored.text).with_items_among(names)
        if names != [variable.name for variable in formula.variables] or not formula.intercept or formula.splines:
            return None
        pairs = list(zip(formula.variables, stored.variables, strict=True))
        if any(variable.function not in ("", "factor") and own.levels for variable, own in pairs):
            return None
        split = SplitFormula(Layout(formula, [bool(each.levels) for each in stored.variables]))
        levels = [stored.variables[place].levels for place in split.other_variables]
        dates = [variable.column for variable, own in pairs if own.is_date]
        has_arithmetic = any(variable.steps for variable in formula.variables)  # whose dates are not stored
        return cls(split, Frame(split.rest, [own for own in levels if own], dates=None if has_arithmetic else dates))

    @classmethod
    def load(cls, contents: Contents) -> Self | None:
        """None for a model without a formula."""
        if contents.formula is None:
            return None
        try:
            terms = cls._from_stored(contents.formula)
        except WrongCall:
            terms = None
        if terms is None or terms.is_lone.tolist() != [bool(each.levels) for each in contents.predictors]:
            raise damaged("its predictors are not the terms of its formula")
        return terms

    def scorer(self, given: list[Column], of_predictors: Callable[[list[Column]], Scorer]) -> Scorer:
        """One that reads raw rows, from one that needs a column for each predictor."""
        names = [self.formula.variables[place].column for place in self.split.lone_variables]
        return with_term_columns(
            self.frame,
            given,
            range(self.frame.size),
            columns_named(names, given),
            lambda columns, lone_factors: of_predictors(self.in_order(columns, lone_factors)),
        )

    def contributions(self, of_predictors: Scorer) -> Scorer:
        """For each raw score, the base and then the sum of what each term's predictors add."""
        scores = of_predictors.width // (1 + len(self.term_of_predictor))
        width_of_score = 1 + len(self.formula.terms)
        targets = np.append(0, 1 + self.term_of_predictor) + width_of_score * np.arange(scores)[:, None]
        width = scores * width_of_score
        return _summed(_Summed(of_predictors.nested, targets.ravel(), width), width, uses=of_predictors)
