"""The terms of each row, for scorers. A row has a term and a value for each slot of its frame."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from duckstat.declare.matching import columns_named
from duckstat.engine.api.native import Address, invoke
from duckstat.engine.calls.columns import Column
from duckstat.engine.fits.scorers import Batch, Scorer, column_of, output_of, scorer
from duckstat.modelling.coding import NO_TERM
from duckstat.modelling.formula import Variable
from duckstat.modelling.frame import Frame
from duckstat.modelling.inputs import Inputs, inputs_of, levels_of
from duckstat.modelling.programs import NO_COLUMN, Op, base_program, run_program
from duckstat.modelling.scores import additive_scorer
from duckstat.numerics.splines import spline_tables
from duckstat.runtime.jit import ArrayType, Indexes, Matrix, Vector, inlined

IndexMatrix = Annotated[np.ndarray, ArrayType(np.dtype(np.int64), 2)]


class Programs(NamedTuple):
    """Several programs, laid end to end in `code`."""

    kernel: Address  # `run_program`, or 0 if each only reads a column
    starts: Indexes
    code: Vector

    @classmethod
    def of(cls, programs: list[list[float]]) -> "Programs":
        kernel = run_program.address if any(len(program) > 2 for program in programs) else 0
        return cls(
            kernel, np.cumsum([0, *map(len, programs)]), np.array([word for own in programs for word in own], float)
        )


@inlined
def run(programs: Programs, number: int, batch: Batch, by: int, out: np.ndarray) -> None:
    """`out` gets a row with the values, and one with their derivatives by the column `by`."""
    code = programs.code[programs.starts[number] : programs.starts[number + 1]]
    if len(code) == 2:
        given = column_of(batch, int(code[1]))
        for row in range(batch.size):
            out[0, row] = given[row]
            out[1, row] = code[1] == by
        return
    where = (
        np.int64(code.ctypes.data),
        len(code),
        batch.columns,
        batch.start,
        batch.size,
        by,
        np.int64(out.ctypes.data),
    )
    if not invoke(programs.kernel, where):
        raise MemoryError


class TermInputs(NamedTuple):
    """Read them with `term_rows`."""

    inputs: Inputs
    parts: Programs  # of each number, or of each of its powers or curves
    has_part: IndexMatrix  # whether each slot's value has each as a factor
    strides: IndexMatrix  # of each factor in each slot's table, or 0
    table_starts: Indexes
    tables: Indexes  # the frame's, laid end to end, with the terms counted from 1. NO_TERM is then 0.


def _program_of(variable: Variable, given: list[Column]) -> list[float]:
    return base_program(variable, lambda source: columns_named([source.column], given)[0].use())


def _programs_of_parts(frame: Frame, given: list[Column]) -> dict[tuple[int, int], list[float]]:
    """By the variable's place and the power."""
    formula = frame.layout.formula
    tables = dict(zip(formula.splines, map(spline_tables, frame.knots), strict=True))
    numbers, _ = frame.columns(given)
    indexes = iter(column.use() for column in numbers)
    programs = {}
    for place in frame.layout.numbers:
        base = base_program(formula.variables[place], lambda _: next(indexes))
        for power in range(1, formula.variables[place].degree + 1):
            if place in tables:
                programs[place, power] = [*base, Op.SPLINE, tables[place].shape[1], *tables[place][power - 1]]
            else:
                programs[place, power] = [*base, Op.WHOLE_POWER, power] if power > 1 else base
    return programs


def term_inputs(frame: Frame, given: list[Column]) -> TermInputs:
    layout = frame.layout
    inputs = frame.inputs(given)
    programs = _programs_of_parts(frame, given)
    place_of_part = {part: place for place, part in enumerate(programs)}
    tables = [frame.tables[slot] for slot in layout.slots]
    has_part = np.zeros((len(tables), len(programs)), np.int64)
    strides = np.zeros((len(tables), len(layout.factors)), np.int64)
    for number, (slot, table) in enumerate(zip(layout.slots, tables, strict=True)):
        has_part[number, [place_of_part[part] for part in slot.powers]] = 1
        strides[number, list(slot.factors)] = np.array(table.strides) // table.itemsize
    return TermInputs(
        inputs,
        Programs.of(list(programs.values())),
        has_part,
        strides,
        np.cumsum([0, *(table.size for table in tables)]),
        np.concatenate([np.empty(0, np.int64), *(table.ravel() + 1 for table in tables)]),
    )


@inlined
def slot_values(fit: TermInputs, batch: Batch, by: int) -> tuple[np.ndarray, np.ndarray]:
    """With their derivatives by the column `by`, unless that is NO_COLUMN."""
    values = np.ones((len(fit.has_part), batch.size))
    slopes = np.zeros((len(values) * (by != NO_COLUMN), batch.size))
    part = np.empty((2, batch.size))
    for number in range(fit.has_part.shape[1]):
        run(fit.parts, number, batch, by, part)
        for slot in range(len(values)):
            if fit.has_part[slot, number]:
                if len(slopes):
                    for row in range(batch.size):
                        slopes[slot, row] = slopes[slot, row] * part[0, row] + values[slot, row] * part[1, row]
                for row in range(batch.size):
                    values[slot, row] *= part[0, row]
    return values, slopes


@inlined
def terms_of_slots(fit: TermInputs, batch: Batch, values: np.ndarray) -> np.ndarray:
    """Each slot's term in each row. At a reference level it is 0, and so becomes the value.

    A gap or an unseen level makes the value NaN.
    """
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
    return terms


@inlined
def term_rows(fit: TermInputs, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Each slot's term, from 1, and its value in each row."""
    values, _ = slot_values(fit, batch, NO_COLUMN)
    return terms_of_slots(fit, batch, values), values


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


@inlined
def sum_of_programs(programs: Programs, batch: Batch, by: int) -> np.ndarray:
    """A row with the sums, and one with their derivatives by the column `by`."""
    total = np.zeros((2, batch.size))
    part = np.empty((2, batch.size))
    for number in range(len(programs.starts) - 1):
        run(programs, number, batch, by, part)
        for row in range(batch.size):
            total[0, row] += part[0, row]
            total[1, row] += part[1, row]
    return total


@scorer
def _sum_of_programs(fit: Programs, batch: Batch) -> None:
    total = sum_of_programs(fit, batch, NO_COLUMN)
    out = output_of(batch, 0)
    for row in range(batch.size):
        out[row] = total[0, row]


def programs_of(variables: Sequence[Variable], given: list[Column]) -> Programs:
    return Programs.of([_program_of(variable, given) for variable in variables])


def sum_scorer(variables: Sequence[Variable], given: list[Column]) -> Scorer:
    """Of some numbers, which may be none."""
    names = [source.column for variable in variables for source in variable.sources]
    inputs_of(columns_named(names, given), [], [])  # which refuses text
    return _sum_of_programs(programs_of(variables, given))
