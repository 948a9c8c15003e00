"""The steps in a series that has a smooth trend and autocorrelated noise.

A set of steps is judged by the likelihood of that whole model, with the autocorrelation estimated anew, and by a price
for each step and for each term of the trend.
"""

import math
from typing import NamedTuple

import numpy as np

from duckstat.declare import check_interrupt, compiled, inlined
from duckstat.numerics.minimizing import dot
from duckstat.numerics.regressing import least_squares, orthonormalize, unexplained

SHORTEST_LEVEL = 5  # values
_MOST_STEPS = 100
_PATIENCE = 2  # more steps are tried after the last that paid its price, since two may pay only together
_DEGREES = (0, 1, 2, 3, 5, 8, 12, 18, 27)  # of the trend
_PRICE_OF_A_DEGREE = 5
_MOST_PERSISTENCE = 0.999  # the sum of the weights
_WANDERING = 0.85  # from this sum of the weights on, the errors last so long that they are part of the level


class Shifts(NamedTuple):
    starts: list[int]  # the first row of each new level
    trend: np.ndarray  # a row for each of its terms
    weights: np.ndarray  # of the last two errors in the next
    cost: float


@inlined
def _columns(y: np.ndarray, trend: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The terms of the trend, the steps, and y."""
    columns = np.empty((len(trend) + len(starts) + 1, len(y)))
    for term in range(len(trend)):
        for row in range(len(y)):
            columns[term, row] = trend[term, row]
    for number, start in enumerate(starts):
        for row in range(len(y)):
            columns[len(trend) + number, row] = row >= start
    for row in range(len(y)):
        columns[-1, row] = y[row]
    return columns


@compiled
def _whitened(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What is new in each row after the first two."""
    out = np.empty((len(columns), columns.shape[1] - 2))
    for term, column in enumerate(columns):
        for row in range(out.shape[1]):
            out[term, row] = column[row + 2] - weights[0] * column[row + 1] - weights[1] * column[row]
    return out


@compiled
def _fit(y: np.ndarray, trend: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> float:
    """Find the weights, by Cochrane and Orcutt's iteration. Returns the sum of the squares that is left."""
    columns = _columns(y, trend, starts)
    ones = np.ones(len(y) - 2)
    slopes = np.empty(len(columns) - 1)
    errors = np.empty((1, len(y)))
    lagged = np.empty((3, len(ones)))
    for _ in range(3):
        least_squares(_whitened(columns, weights), ones, slopes)
        unexplained(columns, slopes, errors[0])
        for column, lag in enumerate((1, 2, 0)):
            for row in range(len(ones)):
                lagged[column, row] = errors[0, row + 2 - lag]
        least_squares(lagged, ones, weights)
        excess = max(abs(weights[0] + weights[1]) / _MOST_PERSISTENCE, 1.0)
        weights[0] /= excess
        weights[1] /= excess
    left = _whitened(errors, weights)[0]
    return dot(left, left)


def _fitted(y: np.ndarray, trend: np.ndarray, starts: list[int]) -> Shifts:
    check_interrupt()
    count = len(y)
    weights = np.zeros(2)
    squares = max(_fit(y, trend, np.array(starts, np.int64), weights), 1e-18 * count)
    price = 7.5 + 1.1 * math.log(count) + 45 / count
    steps_charged = len(starts) + 1 / 3 if starts else 0  # the first step pays a third more, which keeps noise quiet
    cost = (count - 2) * math.log(squares) + price * steps_charged + _PRICE_OF_A_DEGREE * len(trend)
    return Shifts(sorted(starts), trend, weights, cost)


@inlined
def _products_with_steps(whitened: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Of a whitened column with a whitened step, for each start of that from 2 on."""
    from_next = 0.0
    from_second_next = 0.0
    for start in range(len(out) - 1, 1, -1):
        from_start = from_next + whitened[start - 2]
        out[start] = from_start - weights[0] * from_next - weights[1] * from_second_next
        from_second_next = from_next
        from_next = from_start


@compiled
def _best_start(y: np.ndarray, trend: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> int:
    """The row at which a new step would most reduce the squared errors under these weights, or 0 if there is none."""
    columns = _whitened(_columns(y, trend, starts), weights)
    orthonormalize(columns)
    products = np.zeros(len(y))
    explained = np.zeros(len(y))  # of each step's own sum of squares
    for term in range(len(columns) - 1):
        _products_with_steps(columns[term], weights, products)
        for start in range(len(y)):
            explained[start] += products[start] ** 2
    _products_with_steps(columns[-1], weights, products)
    for taken in starts:
        products[taken - SHORTEST_LEVEL + 1 : taken + SHORTEST_LEVEL] = 0

    best = 0
    most = 0.0
    for start in range(SHORTEST_LEVEL, len(y) - SHORTEST_LEVEL + 1):
        squares = 1 + (1 - weights[0]) ** 2 + (len(y) - start - 2) * (1 - weights[0] - weights[1]) ** 2
        gain = products[start] ** 2 / max(squares - explained[start], 1e-9)
        if gain > most:
            best = start
            most = gain
    return best


def _with_one_more(y: np.ndarray, found: Shifts) -> Shifts | None:
    """A step that is not yet in the model looks like autocorrelation, so the search is also made without any."""
    taken = np.array(found.starts, np.int64)
    starts = {_best_start(y, found.trend, taken, weights) for weights in (found.weights, np.zeros(2))}
    fits = [_fitted(y, found.trend, [*found.starts, start]) for start in starts if start]
    return min(fits, key=lambda fit: fit.cost, default=None)


def _search(y: np.ndarray, trend: np.ndarray) -> Shifts:
    best = _fitted(y, trend, [])
    last: Shifts | None = best
    while last and len(last.starts) < min(len(best.starts) + _PATIENCE + len(best.starts) // 2, _MOST_STEPS):
        if (last := _with_one_more(y, last)) and last.cost < best.cost:
            best = last
    return best


def _polished(y: np.ndarray, best: Shifts) -> Shifts:
    """Each step is dropped or moved, if that is better now that the others are known."""
    for start in best.starts:
        without = _fitted(y, best.trend, [each for each in best.starts if each != start])
        best = min(filter(None, (best, without, _with_one_more(y, without))), key=lambda fit: fit.cost)
    return best


def level_shifts(y: np.ndarray, positions: np.ndarray, waves: np.ndarray) -> Shifts:
    """y has no gaps, and a spread near 1. Its positions go from 0 to 1. The `waves` of long seasons start the trend."""
    degrees = [degree for degree in _DEGREES if 10 * degree <= len(y)]
    polynomials = np.polynomial.legendre.legvander(2 * positions - 1, degrees[-1]).T
    terms = np.ascontiguousarray(np.vstack([waves, polynomials]))
    fits = (_polished(y, _search(y, terms[: len(waves) + degree + 1])) for degree in degrees)
    return min(fits, key=lambda fit: fit.cost)


def levels_around(y: np.ndarray, found: Shifts, waves: int) -> tuple[np.ndarray, np.ndarray]:
    """Just before each step and just after, without the first terms of the trend, which are `waves`."""
    starts = np.array(found.starts, np.int64)
    columns = np.vstack([found.trend, np.arange(len(y)) >= starts[:, None], y])
    is_wandering = found.weights.sum() >= _WANDERING
    fitted = _whitened(columns, found.weights) if is_wandering else columns
    slopes = np.linalg.lstsq(fitted[:-1].T, fitted[-1])[0]
    after = slopes[waves:] @ columns[waves:-1, starts]
    if is_wandering:
        after += y[starts] - slopes @ columns[:-1, starts]
    return after - slopes[len(found.trend) :], after
