"""Scorers that look a column's value up among sorted keys."""

from typing import NamedTuple

import numpy as np

from duckstat.engine.calls.columns import Column
from duckstat.engine.fits.scorers import Batch, Scorer, column_of, output_of, scorer
from duckstat.runtime.intrinsics import either
from duckstat.runtime.jit import Vector, inlined


class _Table(NamedTuple):
    column: int
    keys: Vector
    values: Vector


class _RedrawnTable(NamedTuple):
    table: _Table
    redrawn_column: int


@inlined
def last_not_above(keys: np.ndarray, key: float) -> int:
    """The place of the last of some sorted keys that is not above this one, or else 0. NaN sorts last."""
    place = 0
    left = len(keys)
    while left > 1:
        half = left // 2
        place = place + half if keys[np.uint64(place + half)] <= key else place
        left -= half
    return place


@inlined
def _find_places(keys: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """`last_not_above` of each row. All take each step together, so that they wait for a large table at once."""
    out[:] = 0
    left = len(keys)
    while left > 1:
        half = left // 2
        for row in range(len(out)):
            out[row] += either(keys[np.uint64(int(out[row]) + half)] <= x[row], half, 0)
        left -= half


@scorer
def _exact(fit: _Table, batch: Batch) -> None:
    x = column_of(batch, fit.column)
    out = output_of(batch, 0)
    _find_places(fit.keys, x, out)
    for row in range(batch.size):
        place = int(out[row])
        out[row] = fit.values[place] if fit.keys[place] == x[row] else np.nan


@scorer
def _exact_unless_redrawn(fit: _RedrawnTable, batch: Batch) -> None:
    keys = fit.table.keys
    values = fit.table.values
    x = column_of(batch, fit.table.column)
    is_redrawn = column_of(batch, fit.redrawn_column)
    out = output_of(batch, 0)
    _find_places(keys, x, out)
    for row in range(batch.size):
        place = int(out[row])
        is_found = keys[place] == x[row] or (is_redrawn[row] and not np.isnan(x[row]))
        out[row] = values[place] if is_found else np.nan


@scorer
def _by_range(fit: _Table, batch: Batch) -> None:
    x = column_of(batch, fit.column)
    out = output_of(batch, 0)
    _find_places(fit.keys, x, out)
    for row in range(batch.size):
        out[row] = np.nan if np.isnan(x[row]) else fit.values[int(out[row])]


@scorer
def _by_lines(fit: _Table, batch: Batch) -> None:
    keys = fit.keys
    values = fit.values
    x = column_of(batch, fit.column)
    out = output_of(batch, 0)
    _find_places(keys, x, out)
    for row in range(batch.size):
        low = int(out[row])
        high = min(low + 1, len(keys) - 1)
        if x[row] <= keys[low] or (low == high and x[row] > keys[low]):  # on a key, or outside them all
            out[row] = values[low]
        elif keys[low] == -np.inf and x[row] > keys[low]:
            out[row] = values[high]
        else:  # which NaN comes to as well, and stays NaN
            share = (x[row] / 2 - keys[low] / 2) / (keys[high] / 2 - keys[low] / 2)  # halves cannot overflow
            out[row] = values[low] + share * (values[high] - values[low])


def exact_lookup(x: Column, keys: np.ndarray, values: np.ndarray, redrawn: Column | None = None) -> Scorer:
    """The value of the key that equals x. Where `redrawn` is 1, a key next to x will do. There must be a key."""
    if not (keys[:-1] <= keys[1:]).all():  # a large table comes sorted, and needs no copy
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        values = values[order]
    table = _Table(x.index, keys, values)
    return _exact_unless_redrawn(_RedrawnTable(table, redrawn.index)) if redrawn else _exact(table)


def range_lookup(x: Column, starts: np.ndarray, values: np.ndarray) -> Scorer:
    """The value of the range that x is in. `starts` are sorted, and the first range is open below."""
    return _by_range(_Table(x.index, starts, values))


def interpolation(x: Column, keys: np.ndarray, values: np.ndarray) -> Scorer:
    """Lines between points whose keys rise. Between a finite key and an infinite one, the finite one counts.

    Outside the keys it is constant.
    """
    return _by_lines(_Table(x.index, keys, values))
