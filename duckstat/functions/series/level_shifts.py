"""The steps in a series that has a smooth trend and autocorrelated noise.

A set of steps is judged by the likelihood of that whole model, with the autocorrelation estimated anew, and by a price
for each step and for each term of the trend.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import check_interrupt

SHORTEST_LEVEL = 5  # values
_MOST_STEPS = 100
_PATIENCE = 2  # more steps are tried after the last that paid its price, since two may pay only together
_DEGREES = (0, 1, 2, 3, 5, 8, 12, 18, 27)  # of the trend
_PRICE_OF_A_DEGREE = 5


class Shifts(NamedTuple):
    starts: list[int]  # the first row of each new level
    trend: np.ndarray  # a row for each of its terms
    weights: np.ndarray  # of the last errors in the next
    cost: float


def trend_terms(positions: np.ndarray, degree: int) -> np.ndarray:
    """Legendre's polynomials, at positions from 0 to 1."""
    return np.polynomial.legendre.legvander(2 * positions - 1, degree).T


def design(trend: np.ndarray, starts: list[int]) -> np.ndarray:
    return np.vstack([trend, np.arange(trend.shape[1]) >= np.array(starts, int)[:, None]])


def _whitened(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return rows[..., 2:] - weights[0] * rows[..., 1:-1] - weights[1] * rows[..., :-2]


def _least_squares(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(x @ x.T, x @ y, 1e-13)[0]


def _fitted(y: np.ndarray, trend: np.ndarray, starts: list[int]) -> Shifts:
    """By Cochrane and Orcutt's iteration."""
    check_interrupt()
    x = design(trend, starts)
    weights = np.zeros(2)
    for _ in range(3):
        errors = y - _least_squares(_whitened(x, weights), _whitened(y, weights)) @ x
        weights = _least_squares(np.array([errors[1:-1], errors[:-2]]), errors[2:])
        weights /= max(abs(weights.sum()) / 0.999, 1)
    count = len(y)
    squares = max(np.sum(_whitened(errors, weights) ** 2), 1e-18 * count)
    price = 7.5 + 1.1 * np.log(count) + 45 / count  # the first step pays a third more, which keeps noise quiet
    cost = (count - 2) * np.log(squares) + price * (len(starts) + bool(starts) / 3) + _PRICE_OF_A_DEGREE * len(trend)
    return Shifts(sorted(starts), trend, weights, cost)


def _best_start(y: np.ndarray, found: Shifts, weights: np.ndarray) -> int | None:
    """The step that would take the most from the squares of the errors, if they had these weights."""
    basis = np.linalg.qr(_whitened(design(found.trend, found.starts), weights).T)[0].T
    errors = _whitened(y, weights)
    rows = np.pad(np.vstack([basis, errors - (basis @ errors) @ basis]), ((0, 0), (2, 2)))
    with_steps = np.cumsum(_whitened(rows[:, ::-1], weights), axis=1)[:, ::-1]  # each row's product with every step
    starts = np.arange(len(y))
    lengths = 1 + (1 - weights[0]) ** 2 + (len(y) - starts - 2) * (1 - weights.sum()) ** 2
    gains = with_steps[-1] ** 2 / np.maximum(lengths - np.sum(with_steps[:-1] ** 2, axis=0), 1e-9)
    for taken in (0, *found.starts, len(y)):
        gains[max(taken - SHORTEST_LEVEL + 1, 0) : taken + SHORTEST_LEVEL] = 0
    return int(gains.argmax()) if gains.max() > 0 else None


def _with_one_more(y: np.ndarray, found: Shifts) -> Shifts | None:
    """A step that is not yet in the model looks like autocorrelation, so the search is also made without any."""
    starts = {_best_start(y, found, weights) for weights in (found.weights, np.zeros(2))}
    fits = [_fitted(y, found.trend, [*found.starts, start]) for start in starts if start is not None]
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
    """y has no gaps, and a spread near 1. The `waves` of long seasons are the first rows of the trend."""
    trends = [np.vstack([waves, trend_terms(positions, degree)]) for degree in _DEGREES if 10 * degree <= len(y)]
    return min((_polished(y, _search(y, trend)) for trend in trends), key=lambda fit: fit.cost)
