"""Applying prepared fits to rows, when each row may have a different fit.

A prepared fit is a run of doubles, in one of two layouts: a `table` to look a value up in, or `weighted_sums`.
Each has a kernel that gives one number for each row: `kernel(data, starts, columns, count, out)`.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from duckstat.engine.api.native import FLOAT64, WORD, Address, at
from duckstat.engine.fits.argument import Fits
from duckstat.engine.memory.heap import free, malloc
from duckstat.runtime.jit import Kernel, inlined


def table(keys: np.ndarray, values: np.ndarray, extra: Sequence[float] | np.ndarray = ()) -> np.ndarray:
    """Laid out as: the size, the sorted keys, their values, and whatever else the caller wants at hand."""
    order = np.argsort(keys, kind="stable")[: np.count_nonzero(~np.isnan(keys))]
    return np.concatenate([[len(order)], keys[order], values[order], extra])


@inlined
def _find(data: Any, start: int, key: float, exact: bool) -> float:
    size = left = int(data[start])
    place = start + 1
    while left > 1:  # without branches, which would be coin tosses
        place += (left >> 1) * (data[place + (left >> 1)] <= key)
        left -= left >> 1
    return data[place + size] if size and (data[place] == key if exact else data[place] <= key) else np.nan


@inlined
def _look_up(data: Address, starts: Address, columns: Address, count: int, out: Address, exact: bool) -> int:
    keys = at(at(columns, WORD)[0], FLOAT64)
    for row in range(count):
        start = at(starts, WORD)[row]
        at(out, FLOAT64)[row] = _find(at(data, FLOAT64), start, keys[row], exact) if start >= 0 else np.nan
    return 1


@Kernel
def exact_match(data: Address, starts: Address, columns: Address, count: int, out: Address) -> int:
    """The value that the first column has in its row's `table`."""
    return _look_up(data, starts, columns, count, out, True)


@Kernel
def last_not_above(data: Address, starts: Address, columns: Address, count: int, out: Address) -> int:
    """The value of the last key in its row's `table` that is not above the first column."""
    return _look_up(data, starts, columns, count, out, False)


@Kernel
def exact_or_nearby(data: Address, starts: Address, columns: Address, count: int, out: Address) -> int:
    """As `exact_match`. But where the second column is 1, a value that is no key is taken for a key next to it."""
    _look_up(data, starts, columns, count, out, True)
    keys, is_inexact = at(at(columns, WORD)[0], FLOAT64), at(at(columns, WORD)[1], FLOAT64)
    for row in range(count):
        start = at(starts, WORD)[row]
        if is_inexact[row] and start >= 0 and not np.isnan(keys[row]):
            first_key = at(data, FLOAT64)[start + 1]
            at(out, FLOAT64)[row] = _find(at(data, FLOAT64), start, max(keys[row], first_key), False)
    return 1


def extras_of(fits: Fits, rows: np.ndarray, count: int) -> list[np.ndarray]:
    """The first items of `extra` in the `table` of each of these rows, which must have one."""
    starts = fits.starts[rows]
    starts += 1 + 2 * fits.data[starts].astype(int)
    return [fits.data[starts + index] for index in range(count)]


class Result(IntEnum):
    """What `score` makes of the outputs of `weighted_sums`."""

    FIRST, LOGISTIC, LENGTH, BEST_TAG = range(4)


_FIRST, _LOGISTIC, _LENGTH, _BEST_TAG = map(int, Result)
_TAGS = 5  # where they start, after the numbers of outputs, inputs and labels, `squared` and `result`


def weighted_sums(
    inputs: Sequence[int],
    weights: np.ndarray,
    centers: np.ndarray | float = 0,
    constants: np.ndarray | float = 0,
    *,
    squared: bool = False,
    labels: Sequence[tuple[int, np.ndarray, np.ndarray]] = (),
    tags: np.ndarray | float = 0,
    result: Result = Result.FIRST,
) -> np.ndarray:
    """Output j is constants[j] + Σi weights[j, i]·d, or ·d² if `squared`, for d = column inputs[i] - centers[j, i].

    Each of `labels` is a column, the codes of its levels, and a row for each level of what it adds to the outputs;
    any other label makes them NaN.
    """
    outputs = len(weights)
    per_output = [np.broadcast_to(each, outputs) for each in (tags, constants)]
    terms = np.stack(np.broadcast_arrays(np.array(inputs, float), centers, weights), axis=-1)
    lookups = [
        part
        for column, codes, effects in labels
        for part in ([column, effects.size], table(codes, outputs * np.arange(len(codes)), effects.ravel()))
    ]
    return np.concatenate([[outputs, len(inputs), len(labels), squared, result], *per_output, terms.ravel(), *lookups])


@inlined
def _sum_rows(fit: Any, columns: Address, first: int, rows: int, out: Address, stride: int) -> None:
    """Write the outputs of a run of rows that share a fit, each output `stride` doubles after the last."""
    outputs, inputs, squared = int(fit[0]), int(fit[1]), fit[3] != 0
    term = _TAGS + 2 * outputs
    for output in range(outputs):
        sums, total = at(out + 8 * stride * output, FLOAT64), fit[_TAGS + outputs + output]
        if rows == 1:  # as below, without the cost of starting a vectorised loop
            for place in range(term, term + 3 * inputs, 3):
                distance = at(at(columns, WORD)[int(fit[place])], FLOAT64)[first] - fit[place + 1]
                total += fit[place + 2] * (distance * distance if squared else distance)
            sums[0] = total
        else:
            for row in range(rows):
                sums[row] = total
            for place in range(term, term + 3 * inputs, 3):
                values = at(at(columns, WORD)[int(fit[place])] + 8 * first, FLOAT64)
                center, weight = fit[place + 1], fit[place + 2]
                for row in range(rows):
                    distance = values[row] - center
                    sums[row] += weight * (distance * distance if squared else distance)
        term += 3 * inputs
    for _ in range(int(fit[2])):
        effects = term + 3 + 2 * int(fit[term + 2])
        for row in range(rows):
            found = _find(fit, term + 2, at(at(columns, WORD)[int(fit[term])], FLOAT64)[first + row], True)
            for output in range(outputs):
                at(out, FLOAT64)[stride * output + row] += (
                    found if np.isnan(found) else fit[effects + int(found) + output]
                )
        term = effects + int(fit[term + 1])


@inlined
def _run_length(starts: Any, first: int, count: int) -> int:
    stop = first + 1
    while stop < count and starts[stop] == starts[first]:
        stop += 1
    return stop - first


@inlined
def _reduce(fit: Any, sums: Any, stride: int) -> float:
    if fit[4] == _LOGISTIC:
        return 1 / (1 + np.exp(-sums[0]))
    best, squares = 0, 0.0
    for output in range(int(fit[0])):
        squares += sums[stride * output] ** 2
        best = output if sums[stride * output] > sums[stride * best] else best
    if fit[4] == _LENGTH:
        return np.sqrt(squares)
    return fit[_TAGS + best] if np.isfinite(sums[stride * best]) else np.nan


@Kernel
def score(data: Address, starts_address: Address, columns: Address, count: int, out: Address) -> int:
    """Each row's `result` of its `weighted_sums`. Returns 0 if memory ran out."""
    starts, first, scratch, room = at(starts_address, WORD), 0, 0, 0
    while first < count:
        rows, fit = _run_length(starts, first, count), at(data + 8 * starts[first], FLOAT64)
        if starts[first] >= 0 and fit[4] == _FIRST:
            _sum_rows(fit, columns, first, rows, out + 8 * first, 0)
        elif starts[first] >= 0:
            if rows * int(fit[0]) > room:
                free(scratch)
                room = rows * int(fit[0])
                scratch = malloc(8 * room)
                if not scratch:
                    return 0
            _sum_rows(fit, columns, first, rows, scratch, rows)
            for row in range(rows):
                at(out, FLOAT64)[first + row] = _reduce(fit, at(scratch + 8 * row, FLOAT64), rows)
        else:
            for row in range(rows):
                at(out, FLOAT64)[first + row] = np.nan
        first += rows
    free(scratch)
    return 1


@Kernel
def _all_outputs(data: Address, starts_address: Address, columns: Address, count: int, out: Address) -> None:
    starts, first = at(starts_address, WORD), 0
    while first < count:
        rows = _run_length(starts, first, count)
        if starts[first] >= 0:
            _sum_rows(at(data + 8 * starts[first], FLOAT64), columns, first, rows, out + 8 * first, count)
        first += rows


def outputs_of(fits: Fits, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `weighted_sums` of each row, as a row for each output, and which of those the row's fit has."""
    counts = np.where(fits.starts >= 0, fits.data.take(fits.starts, mode="clip"), 0)
    sums = np.full((max(int(counts.max()), 1), len(counts)), np.nan)
    addresses = columns.ctypes.data + columns.strides[0] * np.arange(len(columns))
    _all_outputs(fits.data.ctypes.data, fits.starts.ctypes.data, addresses.ctypes.data, len(counts), sums.ctypes.data)
    return sums, np.arange(len(sums))[:, None] < counts


def tags_of(fits: Fits, outputs: int) -> np.ndarray:
    """The tags that go with `outputs_of`."""
    return fits.data.take(fits.starts + _TAGS + np.arange(outputs)[:, None], mode="clip")
