"""The terms of each row, for scorers. A row has a term and a value for each slot of its frame."""

from typing import Annotated, NamedTuple

import numpy as np

from duckstat.engine.calls.columns import Column
from duckstat.engine.fits.scorers import Batch, Scorer, output_of, scorer
from duckstat.modelling.coding import NO_TERM
from duckstat.modelling.frame import Frame
from duckstat.modelling.inputs import Inputs, levels_of, numbers_of
from duckstat.modelling.layout import TRANSFORMS, Transform, transformed
from duckstat.modelling.scores import additive_scorer
from duckstat.runtime.jit import ArrayType, Indexes, Matrix, Vector, inlined

IndexMatrix = Annotated[np.ndarray, ArrayType(np.dtype(np.int64), 2)]


class TermInputs(NamedTuple):
    """Read them with `term_rows`."""

    inputs: Inputs
    transforms: Indexes  # of each numeric predictor
    powers: IndexMatrix  # of each numeric predictor in each slot's value
    strides: IndexMatrix  # of each factor in each slot's table, or 0
    table_starts: Indexes
    tables: Indexes  # the frame's, laid end to end, with the terms counted from 1. NO_TERM is then 0.


def term_inputs(frame: Frame, given: list[Column]) -> TermInputs:
    layout = frame.layout
    tables = [frame.tables[slot] for slot in frame.layout.slots]
    powers = np.zeros((len(tables), len(layout.numbers)), np.int64)
    strides = np.zeros((len(tables), len(layout.factors)), np.int64)
    for number, (slot, table) in enumerate(zip(layout.slots, tables, strict=True)):
        for place, power in slot.powers:
            powers[number, layout.numbers.index(place)] = power
        strides[number, list(slot.factors)] = np.array(table.strides) // table.itemsize
    return TermInputs(
        frame.inputs(given),
        np.array(
            [TRANSFORMS.get(layout.formula.variables[place].function, Transform.NONE) for place in layout.numbers],
            np.int64,
        ),
        powers,
        strides,
        np.cumsum([0, *(table.size for table in tables)]),
        np.concatenate([np.empty(0, np.int64), *(table.ravel() + 1 for table in tables)]),
    )


@inlined
def _slot_values(fit: TermInputs, batch: Batch) -> np.ndarray:
    values = np.ones((len(fit.powers), batch.size))
    for index in range(len(fit.transforms)):
        x = numbers_of(fit.inputs, batch, index)
        if fit.transforms[index] != Transform.NONE.value:
            x = x.copy()
            for row in range(batch.size):
                x[row] = transformed(x[row], fit.transforms[index])
        for slot in range(len(values)):
            for _ in range(fit.powers[slot, index]):
                for row in range(batch.size):
                    values[slot, row] *= x[row]
    return values


@inlined
def term_rows(fit: TermInputs, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Each slot's term, from 1, and its value in each row.

    At a reference level the term is 0 and the value 0. A gap or an unseen level makes the value NaN.
    """
    values = _slot_values(fit, batch)
    terms = np.zeros(values.shape, np.int64)  # at first, places in the slots' tables
    for index in range(fit.strides.shape[1]):
        levels = levels_of(fit.inputs, batch, index)
        first_level = fit.inputs.starts[index]
        for slot in range(len(values)):
            if fit.strides[slot, index]:
                for row in range(batch.size):
                    if levels[row] >= 0:
                        terms[slot, row] += fit.strides[slot, index] * (levels[row] - first_level)
                    else:
                        values[slot, row] = np.nan
    for slot in range(len(values)):
        table = fit.tables[fit.table_starts[slot] : fit.table_starts[slot + 1]]
        if len(table) == 1 and table[0]:  # as for any slot without factors
            terms[slot] = table[0]
            continue
        for row in range(batch.size):
            terms[slot, row] = table[terms[slot, row]]
            if not terms[slot, row] and not np.isnan(values[slot, row]):
                values[slot, row] = 0
    return terms, values


@inlined
def weighted_sum(weights: np.ndarray, terms: np.ndarray, values: np.ndarray, row: int) -> float:
    """Of one of the `term_rows`. `weights` starts with the intercept's."""
    total = weights[0]
    for slot in range(len(terms)):
        total += weights[np.uint64(terms[slot, row])] * values[slot, row]
    return total


class _Weighted(NamedTuple):
    inputs: TermInputs
    weights: Matrix


@scorer
def _weighted(fit: _Weighted, batch: Batch) -> None:
    terms, values = term_rows(fit.inputs, batch)
    for output in range(len(fit.weights)):
        weights = fit.weights[output]
        out = output_of(batch, output)
        for row in range(batch.size):
            out[row] = weighted_sum(weights, terms, values, row)


def linear_scorer(
    frame: Frame,
    given: list[Column],
    weights: np.ndarray,
    constants: np.ndarray | float = 0,
    center: np.ndarray | float = 0,
) -> Scorer:
    """Output j is constants[j] + weights[j]·(terms - center), where the terms are the frame's, dummies included."""
    center = np.full(frame.size, center)
    if frame.layout.formula.text is not None:
        with_constants = np.column_stack([constants - weights @ center, weights])
        return _weighted(_Weighted(term_inputs(frame, given), with_constants), width=len(weights))
    has_term = frame.term_of_level != NO_TERM  # without a formula, each predictor can be read where it lies
    numeric = frame.numeric_terms
    dummies = frame.term_of_level[has_term]
    effects = np.zeros((len(weights), len(has_term)))
    effects[:, has_term] = weights[:, dummies]
    constants = constants - weights[:, dummies] @ center[dummies]
    return additive_scorer(
        frame.inputs(given), weights[:, numeric], constants=constants, centers=center[numeric], effects=effects
    )


class _Apart(NamedTuple):
    inputs: TermInputs
    weights: Vector
    formula_terms: Indexes  # of each slot
    constants: Vector  # of each output


@scorer
def _each_term(fit: _Apart, batch: Batch) -> None:
    terms, values = term_rows(fit.inputs, batch)
    for output in range(len(fit.constants)):
        output_of(batch, output)[:] = fit.constants[output]
    for slot in range(len(terms)):
        out = output_of(batch, 1 + fit.formula_terms[slot])
        for row in range(batch.size):
            out[row] += fit.weights[terms[slot, row]] * values[slot, row]


def term_scorer(frame: Frame, given: list[Column], weights: np.ndarray, means: np.ndarray) -> Scorer:
    """The weighted sum at the terms' means, and what each of the formula's terms adds to it. The notes name these.

    `weights` starts with the constant.
    """
    formula = frame.layout.formula
    slots = np.array([slot.term for slot in frame.layout.slots], np.int64)
    at_means = np.bincount(np.array(frame.formula_term, np.int64), weights[1:] * means, len(formula.terms))
    fit = _Apart(term_inputs(frame, given), weights, slots, np.append(weights[0] + at_means.sum(), -at_means))
    return _each_term(fit, width=1 + len(formula.terms)).with_notes(list(map(formula.name_of, formula.terms)))
