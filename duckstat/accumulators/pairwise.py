"""The co-moments of every pair of columns, each over the rows that have both. Summed as in `moments.py`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from duckstat.accumulators.base import Accumulator, Part, Source, input_of, one_state, weights_of
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, gather, record
from duckstat.engine.calls.aggregates import DONE, PART
from duckstat.numerics.summary import within_range
from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import Kernel, inlined

_PAIR = record(doubles="n center_x center_y x y xx yy xy")  # the last five are sums over distances from the centre
_PAIR_SIZE = _PAIR.itemsize


@inlined
def _absorb(pair: Any, center_x: float, center_y: float, sums: tuple) -> None:
    n, x, y, xx, yy, xy = sums
    if pair.n == 0:
        pair.center_x = center_x
        pair.center_y = center_y
    share = 1 / (pair.n + n)
    moved_x = pair.center_x + (pair.x + x + n * (center_x - pair.center_x)) * share
    moved_y = pair.center_y + (pair.y + y + n * (center_y - pair.center_y)) * share
    a = pair.center_x - moved_x
    b = pair.center_y - moved_y
    c = center_x - moved_x
    d = center_y - moved_y
    pair.xx += a * (2 * pair.x + pair.n * a) + xx + c * (2 * x + n * c)
    pair.yy += b * (2 * pair.y + pair.n * b) + yy + d * (2 * y + n * d)
    pair.xy += a * pair.y + b * (pair.x + pair.n * a) + xy + c * y + d * (x + n * c)
    pair.x += pair.n * a + x + n * c
    pair.y += pair.n * b + y + n * d
    pair.n = pair.n + n
    pair.center_x = moved_x
    pair.center_y = moved_y


@inlined
def _sums(xs: Any, ys: Any, weights: Address, count: int, center_x: float, center_y: float) -> tuple:
    n = x = y = xx = yy = xy = 0.0
    for row in range(count):
        both = (xs[row] == xs[row]) & (ys[row] == ys[row])
        a = xs[row] - center_x if both else 0.0
        b = ys[row] - center_y if both else 0.0
        weight = at(weights, FLOAT64)[row] if weights else 1.0
        n = add_unordered(n, weight if both else 0.0)
        x = add_unordered(x, weight * a)
        y = add_unordered(y, weight * b)
        xx = add_unordered(xx, weight * a * a)
        yy = add_unordered(yy, weight * b * b)
        xy = add_unordered(xy, weight * a * b)
    return n, x, y, xx, yy, xy


@inlined
def _absorb_batch(pair: Any, xs: Any, ys: Any, weights: Address, count: int, complete_row: int) -> None:
    n, x, y, _, _, _ = _sums(xs, ys, weights, count, xs[complete_row], ys[complete_row])
    center_x = xs[complete_row] + x / n
    center_y = ys[complete_row] + y / n
    _absorb(pair, center_x, center_y, _sums(xs, ys, weights, count, center_x, center_y))


@Kernel
def _update(call: Address, address: Address, states: Address, columns: Address, count: int) -> int:
    part = at(address, PART)
    whole_batch = one_state(states, count)
    weights = weights_of(part, columns)
    offset = 0
    for i in range(part.width):
        for j in range(i + 1):
            xs = input_of(part, columns, i)
            ys = input_of(part, columns, j)
            for row in range(count):
                weight = at(weights, FLOAT64)[row] if weights else 1.0
                if np.isnan(xs[row]) or np.isnan(ys[row]) or weight == 0:
                    continue
                pair = at(at(states, WORD)[row] + offset, _PAIR)
                if whole_batch:
                    if weights:
                        _absorb_batch(pair, xs, ys, weights, count, row)
                    else:  # the same call, which the compiler makes quicker
                        _absorb_batch(pair, xs, ys, 0, count, row)
                    break
                _absorb(pair, xs[row], ys[row], (weight, 0.0, 0.0, 0.0, 0.0, 0.0))
            offset += _PAIR_SIZE
    return DONE


@Kernel
def _combine(call: Address, part: Address, source: Address, target: Address) -> int:
    for offset in range(0, at(part, PART).size, _PAIR_SIZE):
        pair = at(source + offset, _PAIR)
        if pair.n:
            sums = (pair.n, pair.x, pair.y, pair.xx, pair.yy, pair.xy)
            _absorb(at(target + offset, _PAIR), pair.center_x, pair.center_y, sums)
    return DONE


@dataclass(frozen=True)
class Pairs:
    """A symmetric matrix for each group. Whatever is undefined is NaN."""

    n: np.ndarray
    covariance: np.ndarray
    correlation: np.ndarray


class Pairwise(Accumulator):
    """`Pairwise(columns, weight=...)`, read as `Pairs`."""

    update = _update
    combine = _combine

    def __init__(self, *inputs: Source, weight: Source | None = None) -> None:
        super().__init__(*inputs, weight=weight, requires=[weight] if weight else [])

    def state_size(self, part: Part) -> int:
        return len(part.columns) * (len(part.columns) + 1) // 2 * _PAIR_SIZE

    def read(self, part: Part, states: np.ndarray) -> Pairs:
        i, j = np.indices((len(part.columns),) * 2)
        offsets = (np.maximum(i, j) * (np.maximum(i, j) + 1) // 2 + np.minimum(i, j)) * _PAIR_SIZE
        pair = gather(np.add.outer(states, offsets).ravel(), _PAIR).reshape(len(states), *offsets.shape)
        n = pair["n"]
        xx, yy, xy = (pair[a + b] - pair[a] * pair[b] / n for a, b in (("x", "x"), ("y", "y"), ("x", "y")))
        scale = np.sqrt(within_range(xx, n, pair["center_x"])) * np.sqrt(within_range(yy, n, pair["center_y"]))
        correlation = np.where(scale > 0, np.where(i == j, 1, np.clip(xy / scale, -1, 1)), np.nan)
        return Pairs(n, np.where((n > 1) & (scale >= 0), xy / (n - 1), np.nan), correlation)
