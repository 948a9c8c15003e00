"""Applying prepared fits to rows, when each row may have a different fit.

A prepared fit is a run of doubles. There are two layouts, each with a function that builds it and one that
applies it: a table to look values up in, and a set of weighted sums.
"""

from collections.abc import Sequence

import numpy as np

from duckstat.engine.fits import Fits
from duckstat.engine.jit import compiled, inner


def table(keys: np.ndarray, values: np.ndarray, extra: Sequence[float] | np.ndarray = ()) -> np.ndarray:
    """Laid out as: the size, the sorted keys, their values, and whatever else the caller wants at hand."""
    order = np.argsort(keys, kind="stable")[: np.count_nonzero(~np.isnan(keys))]
    return np.concatenate([[len(order)], keys[order], values[order], extra])


@inner
def _find(data: np.ndarray, start: int, key: float, exact: bool) -> float:
    size = left = int(data[start])
    place = start + 1
    while left > 1:  # without branches, which would be coin tosses
        place += (left // 2) * (data[place + left // 2] <= key)
        left -= left // 2
    return data[place + size] if size and (data[place] == key if exact else data[place] <= key) else np.nan


@compiled
def _look_up(data: np.ndarray, starts: np.ndarray, keys: np.ndarray, exact: bool, out: np.ndarray) -> None:
    for row in range(len(keys)):
        out[row] = _find(data, starts[row], keys[row], exact) if starts[row] >= 0 else np.nan


def look_up(fits: Fits, keys: np.ndarray, exact: bool = True) -> np.ndarray:
    """Each key's value in its row's `table`, or NaN. Unless `exact`, the value of the last key not above it."""
    values = np.empty(len(keys))
    _look_up(fits.data, fits.starts, keys, exact, values)
    return values


def extra_of(fits: Fits, rows: np.ndarray, index: int) -> np.ndarray:
    """An item of `extra` in the `table` of each of these rows, which must have one."""
    return fits.data[fits.starts[rows] + 1 + 2 * fits.data[fits.starts[rows]].astype(int) + index]


def weighted_sums(
    inputs: Sequence[int],
    weights: np.ndarray,
    centers: np.ndarray | float = 0,
    constants: np.ndarray | float = 0,
    *,
    squared: bool = False,
    labels: Sequence[tuple[int, np.ndarray, np.ndarray]] = (),
    tags: np.ndarray | float = 0,
) -> np.ndarray:
    """Output j is constants[j] + Σi weights[j, i]·d, or ·d² if `squared`, for d = column inputs[i] - centers[j, i].

    Each of `labels` is a column, the codes of its levels, and a row for each level of what it adds to the outputs;
    any other label makes them NaN. An output's tag is for the caller to read back.
    """
    outputs = len(weights)
    per_output = [np.broadcast_to(each, outputs) for each in (tags, constants)]
    terms = np.stack([np.broadcast_to(centers, weights.shape), weights], axis=-1)
    lookups = [
        part
        for column, codes, effects in labels
        for part in ([column, effects.size], table(codes, outputs * np.arange(len(codes)), effects.ravel()))
    ]
    return np.concatenate([[outputs, len(inputs), len(labels), squared], *per_output, inputs, terms.ravel(), *lookups])


_TAGS = 4


@compiled
def _most_outputs(data: np.ndarray, starts: np.ndarray) -> int:
    most = 1
    for start in starts:
        most = max(most, int(data[start]) if start >= 0 else 0)
    return most


@compiled
def _evaluate(data: np.ndarray, starts: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    first = 0
    while first < len(starts):  # a run of rows with one fit at a time, so that the inner loops vectorise
        start, stop = starts[first], first + 1
        while stop < len(starts) and starts[stop] == start:
            stop += 1
        outputs, inputs = (int(data[start]), int(data[start + 1])) if start >= 0 else (0, 0)
        numbers = start + _TAGS + 2 * outputs
        term = numbers + inputs
        for output in range(outputs):
            for row in range(first, stop):
                out[output, np.uint64(row)] = data[start + _TAGS + outputs + output]
            for number in range(numbers, numbers + inputs):
                column, center, weight, squared = int(data[number]), data[term], data[term + 1], data[start + 3] != 0
                for row in range(first, stop):
                    distance = columns[column, np.uint64(row)] - center
                    out[output, np.uint64(row)] += weight * (distance * distance if squared else distance)
                term += 2
        for _ in range(int(data[start + 2]) if start >= 0 else 0):
            effects = term + 3 + 2 * int(data[term + 2])
            for row in range(first, stop):
                place = _find(data, term + 2, columns[int(data[term]), row], True)
                for output in range(outputs):
                    out[output, row] += place if np.isnan(place) else data[effects + int(place) + output]
            term = effects + int(data[term + 1])
        first = stop


def evaluate(fits: Fits, columns: np.ndarray) -> np.ndarray:
    """The `weighted_sums` of each row, as a row for each output. A fit with fewer outputs leaves NaN."""
    out = np.full((_most_outputs(fits.data, fits.starts), len(fits.starts)), np.nan)
    _evaluate(fits.data, fits.starts, columns, out)
    return out


def _header(fits: Fits, offsets: np.ndarray | int) -> np.ndarray:
    return fits.data.take(fits.starts + offsets, mode="clip")


def output_counts(fits: Fits) -> np.ndarray:
    """How many outputs each row's `weighted_sums` have."""
    return np.where(fits.starts >= 0, _header(fits, 0), 0).astype(int)


def tags_of(fits: Fits, outputs: np.ndarray | int) -> np.ndarray:
    """The tag of an output of each row's `weighted_sums`. It means nothing where the row has no such output."""
    return _header(fits, _TAGS + outputs)
