"""The rows that a model learns from, one group at a time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from duckstat.declare import Factor, Samples, WrongCall, interruptible
from duckstat.declare.extending import arrays
from duckstat.functions.learning.formula_terms import FormulaTerms, SplitFormula
from duckstat.modelling import CannotFit, Frame, Terms
from duckstat.modelling.contents import Predictor
from duckstat.modelling.formula import MOST_TERMS, Variable
from duckstat.modelling.group_terms import GroupTerms, group_terms
from duckstat.modelling.kept_rows import NO_ROWS
from duckstat.modelling.numbers_as_text import refuse_numbers_as_text
from duckstat.numerics.segments import Segments
from duckstat.numerics.shuffling import shuffled_order

ID = -1  # in place of a level that is not learned: one of a single row, in a predictor of very many
_VERY_MANY_LEVELS = 255
_MOST_COPIES = 20_000  # of the rows of a table of counts


@dataclass(frozen=True)
class Training:
    """The rows are in a random order, except that one of each class comes first. So any first part has every class."""

    predictors: list[Predictor]
    x: np.ndarray  # a column for each predictor. Text is the number of its level, or ID. NaN is missing.
    y: np.ndarray  # in a classifier, the number of the class
    classes: int  # 0 in a regression
    weights: np.ndarray | None
    seed: int
    threads: int
    holds_back: bool  # whether the call leaves it to the learner how closely to fit
    terms: FormulaTerms | None = None
    labels: pa.Array | None = None  # of the classes

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(
            self, x=self.x[rows], y=self.y[rows], weights=None if self.weights is None else self.weights[rows]
        )

    @property
    def shares(self) -> np.ndarray:
        """The weights, adding up to 1."""
        return np.full(len(self), 1 / len(self)) if self.weights is None else self.weights / self.weights.sum()

    def with_mean_weight_1(self) -> Self:
        return self if self.weights is None else replace(self, weights=self.shares * len(self))

    def split(self, early_stopping: bool | None) -> tuple[Self, Self | None]:
        """The rows to fit, and the tenth that decides when to stop. By default, that takes more than 10,000 rows."""
        fitted = max(len(self) - len(self) // 10, self.classes)
        wanted = len(self) > 10_000 if early_stopping is None else early_stopping
        return (self[:fitted], self[fitted:]) if wanted and fitted < len(self) else (self, None)


@dataclass(frozen=True)
class Group:
    """A group's rows as they were kept. It uses no memory of the query, so it can be fitted on any thread."""

    data: np.ndarray  # a row for each predictor, then y, and then the weight if there is one
    predictors: list[Predictor]
    classes: pa.Array | None
    terms: FormulaTerms | None = None

    @property
    def n(self) -> int:
        return self.data.shape[1]

    def training(self, balanced: bool, seed: int, threads: int, holds_back: bool) -> Training:
        width = len(self.predictors)
        classes = 0 if self.classes is None else len(self.classes)
        if not self.n:
            raise CannotFit(NO_ROWS)
        if classes == 1:
            raise CannotFit("y has only one class.")
        if np.isinf(self.data[width]).any():
            raise CannotFit("y has an infinite value. Leave its row out with FILTER.")
        is_weighted = len(self.data) > width + 1 and (self.data[-1] != 1).any()
        data = self.data if is_weighted else self.data[: width + 1]
        if is_weighted and holds_back and _is_table_of_counts(data):
            data = _with_copies(data)
        order = _order_by_ranks(data, seed) if holds_back else shuffled_order(data, seed)
        _rearrange(data, order, class_row=width if classes else None)
        y = data[width].astype(np.int64) if classes else data[width]
        weights = data[-1] if is_weighted else None
        if balanced:
            weights = np.ones(len(y)) if weights is None else weights
            weights = weights * (weights.sum() / classes / np.bincount(y, weights))[y]
        if weights is not None and not np.isfinite(weights.sum()):
            raise CannotFit("The weights are too large to add up. Divide them by a constant.")
        x = data[:width].T
        return Training(
            self.predictors, x, y, classes, weights, seed % 2**31, threads, holds_back, self.terms, self.classes
        )


def _is_table_of_counts(data: np.ndarray) -> bool:
    """Whether the weights are whole, and most rows share their predictors with another."""
    if (data[-1] % 1).any() or data.shape[1] > _MOST_COPIES:
        return False
    _, rows_with_same_x = np.unique(np.nan_to_num(data[:-2].T, nan=np.inf), axis=0, return_counts=True)
    return bool(np.count_nonzero(rows_with_same_x == 1) < data.shape[1] / 2)


def _with_copies(data: np.ndarray) -> np.ndarray:
    """Copies share each row's weight. Held out whole, a row would leave only other outcomes for its predictors."""
    copies = np.ceil(data[-1] * min(_MOST_COPIES / data[-1].sum(), 1)).clip(1).astype(np.int64)
    return np.repeat(np.vstack([data[:-1], data[-1] / copies]), copies, axis=1)


def _order_by_ranks(data: np.ndarray, seed: int) -> np.ndarray:
    """A random order of the rows. Unlike `shuffled_order`, it stays the same if a column's units change."""
    places = np.zeros(data.shape[1], np.int64)
    for values in interruptible(data):
        distinct, ranks = np.unique(values, return_inverse=True)
        distinct, places = np.unique(places * len(distinct) + ranks, return_inverse=True)
        if len(distinct) == len(places):
            break
    return np.random.default_rng(seed % 2**64).permutation(np.argsort(places))


def _rearrange(data: np.ndarray, order: np.ndarray, class_row: int | None) -> None:
    if class_row is not None:
        first_of_class = np.full(int(data[class_row].max()) + 1, len(order))
        np.minimum.at(first_of_class, data[class_row, order].astype(np.int64), np.arange(len(order)))
        order = np.concatenate([order[first_of_class], np.delete(order, first_of_class)])
    for values in interruptible(data):
        np.add(values.take(order), 0.0, out=values)  # which makes -0.0 zero


def _number_levels(factor: Factor, out: np.ndarray, drops_ids: bool) -> pa.Array:
    """Write the number of each row's level among those that the group has, and return these."""
    is_known = factor.codes >= 0
    if len(factor.levels) > len(out):  # so that a small group does not pay for the levels of all others
        codes, places, counts = np.unique(factor.codes[is_known], return_inverse=True, return_counts=True)
    else:
        codes = np.arange(len(factor.levels))
        places = factor.codes[is_known]
        counts = np.bincount(places, minlength=len(codes))
    has_ids = drops_ids and np.count_nonzero(counts) > _VERY_MANY_LEVELS
    is_kept = counts >= (2 if has_ids else 1)
    numbers = np.where(is_kept, np.cumsum(is_kept) - 1, ID)
    out[is_known] = numbers[places]
    return arrays.take(factor.levels, codes[is_kept])


def _with_levels(variable: Variable, factor: Factor, out: np.ndarray, drops_ids: bool) -> Predictor:
    levels = _number_levels(factor, out, drops_ids).cast(pa.large_string()).to_pylist()
    if variable.function != "factor":
        refuse_numbers_as_text(factor.name, factor.type, levels)
    return Predictor(variable.name, levels or [""])


def _classes(factor: Factor, values: np.ndarray) -> pa.Array:
    classes = _number_levels(factor, values, drops_ids=False)
    try:
        refuse_numbers_as_text(factor.name, factor.type, list(map(str, classes.to_pylist())))
    except WrongCall as refusal:  # whose advice is for a predictor
        raise WrongCall(
            f"{str(refusal).partition(' If they are')[0]} If they are measurements, pass try_to_number(y), or with "
            "decimal commas try_to_number(y, ','). If they are classes, pass '#' || y."
        ) from None
    if len(classes) > MOST_TERMS:
        raise WrongCall(
            f"y has {len(classes):,} classes, but the limit is {MOST_TERMS:,}. If it is a measurement, pass it as a "
            "number, to a learner other than multinomial."
        )
    return classes


def _plain_group(data: np.ndarray, factors: list[Factor | None], terms: Terms, drops_ids: bool) -> Group:
    """Each column is a predictor."""
    predictors = []
    for variable, factor, values in zip(terms.formula.variables, factors, data, strict=False):
        if factor is None:
            predictors.append(Predictor(variable.name, is_date=variable.column in terms.dates))
        else:
            predictors.append(_with_levels(variable, factor, values, drops_ids))
    outcome = factors[len(predictors)]
    return Group(data, predictors, None if outcome is None else _classes(outcome, data[len(predictors)]))


def _numeric_predictors(frame: Frame) -> list[Predictor]:
    dates = frame.dates or ()
    return [Predictor(name, is_date=name in dates) for name in frame.terms]


def _group_of_terms(
    data: np.ndarray, factors: list[Factor | None], split: SplitFormula, rest: GroupTerms, drops_ids: bool
) -> Group:
    """`data` has a row for each of the layout's values and factors, before y."""
    layout = split.layout
    terms = FormulaTerms(split, rest.frame)
    width = len(terms.term_of_predictor)
    if width > MOST_TERMS:
        raise WrongCall(f"formula makes {width:,} terms, but the limit is {MOST_TERMS:,}. Merge rare levels.")
    y_row = len(layout.values) + len(layout.factors)
    expanded = np.full((width + len(data) - y_row, data.shape[1]), np.nan)
    expanded[width:] = data[y_row:]
    rest.write_columns([expanded[place] for place in np.flatnonzero(~terms.is_lone)])
    lone_factors = []
    for variable, place in zip(split.lone_variables, np.flatnonzero(terms.is_lone), strict=True):
        factor = factors[len(layout.values) + layout.factors.index(variable)]
        assert factor is not None
        lone_factors.append(_with_levels(layout.formula.variables[variable], factor, expanded[place], drops_ids))
    predictors = terms.in_order(_numeric_predictors(rest.frame), lone_factors)
    outcome = factors[y_row]
    return Group(expanded, predictors, None if outcome is None else _classes(outcome, expanded[width]), terms)


def _weighed_rows(samples: Samples, is_weighted: bool) -> Samples:
    """Without those whose weight is 0."""
    if not is_weighted or (has_weight := samples.data[-1] > 0).all():
        return samples
    return replace(samples, data=samples.data.compress(has_weight, axis=1), n=Segments(samples.n).counts(has_weight))


def groups_of(samples: Samples, terms: Terms, drops_ids: bool) -> list[Group]:
    """From `Values(predictors, y, weight)`."""
    samples = _weighed_rows(samples, is_weighted=len(samples.data) > len(terms.values) + len(terms.labels) + 1)
    factors = [samples.factor(place) if column.is_label else None for place, column in enumerate(samples.columns)]
    rows = (
        (samples.data[:, span], [None if factor is None else factor[span] for factor in factors])
        for span in samples.slices()
    )
    if terms.formula.text is None:
        return [_plain_group(data, own, terms, drops_ids) for data, own in rows]
    split = SplitFormula(terms.layout)
    rest = split.rest_of(terms)
    columns = list(map(samples.values_of, rest.values + rest.labels))
    rest_of_groups = group_terms(rest, columns, Segments(samples.n))
    return [
        _group_of_terms(data, own, split, own_rest, drops_ids)
        for (data, own), own_rest in zip(rows, rest_of_groups, strict=True)
    ]
