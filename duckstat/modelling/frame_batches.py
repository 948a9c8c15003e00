"""The frames of many groups. Each group has its own levels, but those with equally many are fitted together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from duckstat.accumulators.factor import Factor, labels_at
from duckstat.engine.api.sqltypes import SqlType
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.engine.calls.results import Lists
from duckstat.engine.memory.budgets import reserve
from duckstat.modelling.coding import Coding
from duckstat.modelling.formula import Variable
from duckstat.modelling.frame import Frame
from duckstat.modelling.numbers_as_text import are_surely_labels, refuse_numbers_as_text
from duckstat.modelling.predictors import Terms
from duckstat.numerics.arrow_arrays import text_array
from duckstat.numerics.inference import Fields
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import distinct_rows, numbered
from duckstat.runtime.threads import interruptible


def _without_trailing_zeros(number: str) -> str:
    return number.rstrip("0").rstrip(".") if "." in number else number


class GroupLevels:
    """The levels of one factor that each group has, with the reference first.

    A key stands for one level of one group: it is the group's place times the number of texts, plus the level's code.
    """

    def __init__(self, variable: Variable, factor: Factor, groups: Segments) -> None:
        """`factor` has a code for each of the groups' rows or cells, in the order of `Factor.baseline_first`."""
        self._arrow_texts = factor.levels.cast(pa.large_string())
        self._reservation = reserve(2 * self._arrow_texts.nbytes + 200 * len(factor.levels))  # for Python's copies
        self.texts: list[str] = self._arrow_texts.to_pylist()  # of all groups, by code
        self._keys, which = numbered(self._keys_of(factor.codes, groups))
        owners, self._codes = np.divmod(self._keys, max(len(self.texts), 1))
        self._lists = Segments(np.bincount(owners, minlength=len(groups)))  # each group's keys
        self._places = np.arange(len(owners)) - self._lists.starts[owners]  # of each key among its group's levels
        if variable.reference is not None:
            self._move_to_front(variable, factor.type)
        if variable.function != "factor" and not are_surely_labels(self.texts):
            for codes in interruptible({tuple(self._codes_of(group)) for group in range(len(groups))}):
                refuse_numbers_as_text(factor.name, factor.type, [self.texts[code] for code in codes])
        self.level_of_row = self._places[which]  # among its group's, for the rows or cells that it was made from

    @property
    def counts(self) -> np.ndarray:
        return self._lists.sizes

    def _keys_of(self, codes: np.ndarray, groups: Segments) -> np.ndarray:
        return groups.spread(np.arange(len(groups))) * len(self.texts) + codes

    def _codes_of(self, group: int) -> list[int]:
        return self._codes[self._lists.starts[group] : self._lists.starts[group + 1]].tolist()

    def _move_to_front(self, variable: Variable, type: SqlType) -> None:
        spelling = _without_trailing_zeros if type.is_number else str
        wanted = spelling(variable.reference or "")
        is_reference = np.array([spelling(text) == wanted for text in self.texts], bool)[self._codes]
        if len(lacking := np.flatnonzero(~self._lists.any(is_reference) & (self.counts > 0))):
            levels = [self.texts[code] for code in self._codes_of(lacking[0])]
            raise WrongCall(
                f"no row has the reference level {spell(variable.reference)} of {variable.column}, "
                f"only {spell(levels)}. With GROUP BY, every group needs it."
            )
        order = np.lexsort([~is_reference, self._lists.owners])
        self._codes = self._codes[order]
        self._places = self._places[np.argsort(order)]

    def places_of(self, codes: np.ndarray, groups: Segments) -> np.ndarray:
        """Of other cells of the same groups, each among its own group's levels."""
        return self._places[np.searchsorted(self._keys, self._keys_of(codes, groups))]

    def table(self, groups: np.ndarray, count: int) -> np.ndarray:
        """A row of codes for each of some groups, which have so many levels."""
        return self._codes[self._lists.starts[groups, None] + np.arange(count)]


@dataclass(frozen=True)
class FrameBatch:
    """Some groups whose terms differ in nothing but their levels' names."""

    places: np.ndarray  # of the groups among all
    coding: Coding
    levels: list[GroupLevels]
    dates: list[str] | None = None

    @classmethod
    def of_numbers(cls, columns: list[Column], groups: int) -> Self:
        return cls(np.arange(groups), Frame.of_numbers(column.name for column in columns), [])

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, groups: np.ndarray) -> Self:
        return replace(self, places=self.places[groups])

    @cached_property
    def _level_codes(self) -> list[np.ndarray]:
        counts = self.coding.level_counts
        return [levels.table(self.places, count) for levels, count in zip(self.levels, counts, strict=True)]

    def frame(self, group: int) -> Frame:
        pairs = zip(self.levels, self._level_codes, strict=True)
        levels = [[own.texts[code] for code in codes[group].tolist()] for own, codes in pairs]
        return Frame(self.coding.layout, levels, self.coding.intercept, self.dates)

    @cached_property
    def _names(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct names, and which of them each group's columns have."""
        names = ["intercept"]
        which = np.zeros((len(self), 1 + self.coding.size), np.int64)
        for slot in self.coding.layout.slots:
            terms, places = self.coding.terms_in(slot)
            codes = np.empty((len(self), len(terms), len(slot.factors)), np.int64)
            for number, factor in enumerate(slot.factors):
                codes[:, :, number] = self._level_codes[factor][:, places[:, number]]
            distinct, numbers = distinct_rows(codes.reshape(len(self) * len(terms), len(slot.factors)))
            which[:, 1 + terms] = len(names) + numbers.reshape(len(self), len(terms))
            for own_codes in distinct.tolist():
                levels = (self.levels[factor].texts[code] for factor, code in zip(slot.factors, own_codes, strict=True))
                names.append(self.coding.name_of(slot, levels))
        return text_array(names), which

    def term_names(self, is_named: np.ndarray) -> pa.Array:
        """Of some columns, from the intercept's on, for one group after another. The flags may be the same for all."""
        names, which = self._names
        return labels_at(names, which[np.broadcast_to(is_named, which.shape)])

    def _for_each_group(self, texts: list[str]) -> Lists:
        items = labels_at(text_array(texts), np.tile(np.arange(len(texts)), len(self)))
        return Lists(np.full(len(self), len(texts)), items, np.ones(len(self), bool))

    def _stored_levels(self) -> Lists:
        """A list for each predictor of each group."""
        layout = self.coding.layout
        counts = np.zeros(len(layout.formula.variables), np.int64)
        counts[layout.factors] = self.coding.level_counts
        texts: list[str] = []
        which: list[np.ndarray] = [np.empty((len(self), 0), np.int64)]
        for levels, codes in zip(self.levels, self._level_codes, strict=True):
            used, numbers = numbered(codes.ravel())
            which.append(len(texts) + numbers.reshape(codes.shape))
            texts += [levels.texts[code] for code in used.tolist()]
        is_factor = np.isin(np.arange(len(counts)), layout.factors)
        items = labels_at(text_array(texts), np.hstack(which).ravel())
        return Lists(np.tile(counts, len(self)), items, np.tile(is_factor, len(self)))

    def stored(self) -> Fields:
        """The fields from which each group's `Frame` is loaded."""
        formula = self.coding.layout.formula
        names = self._for_each_group([variable.name for variable in formula.variables])
        table = {"name": names.elements, "levels": self._stored_levels()}
        fields: Fields = {"predictors": replace(names, elements=table)}
        if formula.text is not None:
            fields["formula"] = formula.text
        if self.dates is not None:
            fields["dates"] = self._for_each_group(self.dates)
        return fields


def group_levels(terms: Terms, factors: Sequence[Factor], groups: Segments) -> list[GroupLevels]:
    """Of all the factors, from the same rows or cells."""
    variables = [terms.formula.variables[place] for place in terms.layout.factors]
    return [GroupLevels(variable, factor, groups) for variable, factor in zip(variables, factors, strict=True)]


def frame_batches(terms: Terms, levels: list[GroupLevels], groups: int, intercept: bool = True) -> Iterator[FrameBatch]:
    counts = np.array([each.counts for each in levels], np.int64).reshape(len(levels), groups)
    shapes, which = distinct_rows(counts.T)
    for number, shape in interruptible(enumerate(shapes.tolist())):
        yield FrameBatch(np.flatnonzero(which == number), Coding(terms.layout, shape, intercept), levels, terms.dates)
