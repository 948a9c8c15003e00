"""A regression's predictions, or their slopes, in some scenarios, added up over rows with their exact gradients.

The sums are the number of rows and then, for each scenario, the total and its derivative by each parameter.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import Column, inlined
from duckstat.declare.extending import FLOAT64, WORD, Address, at
from duckstat.modelling import Batch, HasCovariance, Nested, Scorer, outputs_of, scorer
from duckstat.modelling.programs import NO_COLUMN
from duckstat.modelling.term_rows import (
    Programs,
    TermInputs,
    programs_of,
    slot_values,
    sum_of_programs,
    term_inputs,
    term_rows,
)
from duckstat.numerics.links import mean_and_derivatives
from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import Indexes, Vector


class Scenario(NamedTuple):
    """The prediction if every row had this value in the column or, if the value is NaN, its slope by the column."""

    column: Column
    value: float = np.nan


class _Fit(NamedTuple):
    inputs: TermInputs
    beside_terms: Nested  # the sum of the offsets and the absorbed effects
    offsets: Programs
    coefficients: Vector
    link: int
    thresholds: Vector
    heights: Vector
    parameters: int
    columns: Indexes  # of each scenario
    values: Vector  # of each scenario
    column_count: int


class _Rows(NamedTuple):
    sums: Address  # for each row, the address of its group's sums
    is_used: np.ndarray
    are_one_group: bool


@inlined
def _add(rows: _Rows, place: int, a: np.ndarray, b: np.ndarray) -> None:
    """Add each row's product to its group's sum."""
    if rows.are_one_group:
        total = 0.0
        for row in range(len(a)):
            total = add_unordered(total, a[row] * b[row] if rows.is_used[row] else 0.0)
        at(at(rows.sums, WORD)[0], FLOAT64)[place] += total
    else:
        for row in range(len(a)):
            if rows.is_used[row]:
                at(at(rows.sums, WORD)[row], FLOAT64)[place] += a[row] * b[row]


@inlined
def _add_terms(rows: _Rows, first: int, fit: _Fit, terms: np.ndarray, values: np.ndarray, factors: np.ndarray) -> None:
    """The same for each slot, to the sum of the row's term."""
    for slot in range(len(terms)):
        if not values[slot].any():
            continue
        if fit.inputs.table_starts[slot + 1] - fit.inputs.table_starts[slot] == 1 and not np.isnan(values[slot, 0]):
            _add(rows, first + terms[slot, 0], values[slot], factors)
            continue
        for row in range(len(factors)):
            if rows.is_used[row] and terms[slot, row]:
                at(at(rows.sums, WORD)[row], FLOAT64)[first + terms[slot, row]] += values[slot, row] * factors[row]


@inlined
def _weighted_sums(coefficients: np.ndarray, terms: np.ndarray, values: np.ndarray, start: np.ndarray) -> np.ndarray:
    sums = start.copy()
    for slot in range(len(terms)):
        for row in range(len(sums)):
            sums[row] += coefficients[np.uint64(terms[slot, row])] * values[slot, row]
    return sums


@inlined
def _steps_at(fit: _Fit, eta: np.ndarray) -> np.ndarray:
    """For each step, and last for them all, the mean and its two derivatives in each row."""
    found = np.zeros((len(fit.heights) + 1, 3, len(eta)))
    for step, height in enumerate(fit.heights):
        for row in range(len(eta)):
            for order, value in enumerate(mean_and_derivatives(eta[row] - fit.thresholds[step], fit.link)):
                found[step, order, row] = height * value
                found[-1, order, row] += height * value
    return found


@inlined
def _add_scenario(
    rows: _Rows, first: int, fit: _Fit, terms: np.ndarray, values: np.ndarray, means: np.ndarray, factors: np.ndarray
) -> None:
    """Add each row's factor times `means`, and the gradient of that. `means` has a value and its derivative by eta."""
    _add(rows, first, means[-1, 0], factors)
    _add(rows, first + 1, means[-1, 1], factors)
    _add_terms(rows, first + 1, fit, terms, values, means[-1, 1] * factors)
    for step in range(fit.parameters - len(fit.coefficients)):
        _add(rows, first + 1 + len(fit.coefficients) + step, means[step, 1], -factors)


@inlined
def _with_column(batch: Batch, column: int, room: np.ndarray, addresses: np.ndarray) -> Batch:
    """The batch with one column read from `room`. It lasts as long as `room` and `addresses` do."""
    for each in range(len(addresses)):
        addresses[each] = at(batch.columns, WORD)[each] + 8 * batch.start
    addresses[column] = room.ctypes.data
    return Batch(np.int64(addresses.ctypes.data), 0, batch.size, 0, 0)  # type: ignore[arg-type]


@scorer
def _add_up(fit: _Fit, batch: Batch) -> None:
    constants = outputs_of(fit.beside_terms, batch)[0] + fit.coefficients[0]
    offsets = sum_of_programs(fit.offsets, batch, NO_COLUMN)[0]
    terms, values = term_rows(fit.inputs, batch)
    means = _steps_at(fit, _weighted_sums(fit.coefficients, terms, values, constants))
    are_one_group = True
    for row in range(batch.size):
        are_one_group &= at(batch.out, WORD)[row] == at(batch.out, WORD)[0]
    rows = _Rows(batch.out, np.isfinite(means[-1, 0]), are_one_group)
    ones = np.ones(batch.size)
    room = np.empty(batch.size)
    addresses = np.empty(fit.column_count, np.int64)
    _add(rows, 0, ones, ones)

    for number, column in enumerate(fit.columns):
        first = 1 + number * (1 + fit.parameters)
        is_slope = np.isnan(fit.values[number])
        if is_slope:
            _, slopes = slot_values(fit.inputs, batch, column)
            own_terms = terms
            own_values = values
            own_means = means[:, 1:].copy()
            offset_slopes = sum_of_programs(fit.offsets, batch, column)[1]
            factors = _weighted_sums(fit.coefficients, terms, slopes * (terms > 0), offset_slopes)
            _add_terms(rows, first + 1, fit, terms, slopes, means[-1, 1])
        else:
            room[:] = fit.values[number]
            changed = _with_column(batch, column, room, addresses)
            own_terms, own_values = term_rows(fit.inputs, changed)
            own_constants = constants + (sum_of_programs(fit.offsets, changed, NO_COLUMN)[0] - offsets)
            own_means = _steps_at(fit, _weighted_sums(fit.coefficients, own_terms, own_values, own_constants))
            factors = ones
        _add_scenario(rows, first, fit, own_terms, own_values, own_means, factors)


def summing_scorer(model: HasCovariance, given: list[Column], scenarios: list[Scenario]) -> Scorer:
    """Each row keeps its absorbed effects in all scenarios."""
    beside_terms = model.offset_scorer(given)
    parameters = len(model.parameters)
    fit = _Fit(
        term_inputs(model.frame, given),
        beside_terms.nested,
        programs_of(model.frame.layout.formula.offsets, given),
        model.constant_and_slopes,
        model.link,
        model.staircase.thresholds,
        model.staircase.heights,
        parameters,
        np.array([each.column.index for each in scenarios], np.int64),
        np.array([each.value for each in scenarios], float),
        1 + max((column.index for column in given), default=0),
    )
    return _add_up(fit, width=1 + len(scenarios) * (1 + parameters), uses=beside_terms)
