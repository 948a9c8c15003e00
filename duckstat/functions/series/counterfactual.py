"""What a series would have done after some step, from its values until then and from regressors that are always known.

The model is a regression whose errors are a wandering level, a drift, an autoregression and white noise. A short series
cannot tell how much of each there is, though that decides how far a long sum of errors may stray. So the model is
fitted for a grid of mixtures, and their forecasts are averaged by their restricted likelihoods.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from duckstat.declare import compiled, inlined, interruptible
from duckstat.numerics.matrices import diagonals, times_vectors

_NUMBERS_AT_ONCE = 1 << 18


class Errors(NamedTuple):
    """The variances are relative to one another."""

    persistence: float  # of the autoregression, whose shocks have a variance of 1
    white: float
    level: float  # of its steps
    drift: float  # which is the same at every step


def error_grid(steps: int) -> np.ndarray:
    """A row of `Errors` for each mixture."""
    short_run = [(0, 0), (0.3, 0), (0.6, 0), (0.85, 0), (0.7, 3), (0.9, 15), (0.97, 1)]
    levels = [0, 3 / steps**2, 100 / steps**2, 0.02, 0.1, 0.5, 3, 100]
    drifts = [0, (5 / steps) ** 2, 1]
    return np.array(
        [
            Errors(persistence, white, level * (1 + white), drift * (1 + white) * (1 + level))
            for (persistence, white), level, drift in itertools.product(short_run, levels, drifts)
        ]
    )


@inlined
def _advance(covariance: np.ndarray, errors: Errors) -> None:
    """By one step. The states are the level, the drift, the autoregression, and a weighted sum of values."""
    for state in range(4):
        covariance[0, state] += covariance[1, state]
        covariance[2, state] *= errors.persistence
    for state in range(4):
        covariance[state, 0] += covariance[state, 1]
        covariance[state, 2] *= errors.persistence
    covariance[0, 0] += errors.level
    covariance[2, 2] += 1


@inlined
def _filter(
    rows: np.ndarray, known: int, errors: Errors, weights: np.ndarray, surprises: np.ndarray, variances: np.ndarray
) -> float:
    """Kalman's, of each column at once. It learns from the first `known` rows, and forecasts the others.

    It writes how far each row is from its forecast, and the variance of that. It returns the variance of the weighted
    sum of the later rows' errors.
    """
    levels, drifts, deviations = np.zeros((3, rows.shape[1]))
    covariance = np.zeros((4, 4))
    covariance[1, 1] = errors.drift
    covariance[2, 2] = 1 / (1 - errors.persistence**2)
    with_value = np.empty(4)
    for step in range(len(rows)):
        for state in range(4):
            with_value[state] = covariance[state, 0] + covariance[state, 2]
        variance = variances[step] = with_value[0] + with_value[2] + errors.white
        learns = step < known and not np.isnan(rows[step, -1])
        for column in range(rows.shape[1]):
            surprises[step, column] = rows[step, column] - levels[column] - deviations[column]
            news = surprises[step, column] / variance if learns else 0.0
            drifts[column] += with_value[1] * news
            levels[column] += with_value[0] * news + drifts[column]
            deviations[column] = errors.persistence * (deviations[column] + with_value[2] * news)
        if learns:
            for i in range(3):
                for j in range(3):
                    covariance[i, j] -= with_value[i] * with_value[j] / variance
        elif step >= known:
            weight = weights[step - known]
            covariance[3, 3] += weight * (2 * with_value[3] + weight * variance)
            for state in range(3):
                covariance[3, state] = covariance[state, 3] = covariance[state, 3] + weight * with_value[state]
        _advance(covariance, errors)
    return covariance[3, 3]


@compiled
def _filter_each(
    rows: np.ndarray, known: int, grid: np.ndarray, weights: np.ndarray, surprises: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    of_sums = np.empty(len(grid))
    for place in range(len(grid)):
        errors = Errors(grid[place, 0], grid[place, 1], grid[place, 2], grid[place, 3])
        of_sums[place] = _filter(rows, known, errors, weights, surprises[place], variances[place])
    return of_sums


class Fits(NamedTuple):
    """Each has an item or a row for each mixture of errors."""

    log_likelihood: np.ndarray
    residuals: np.ndarray  # each value less its forecast: from the step before, or from the last known step
    variances: np.ndarray  # of those
    variance_of_sum: np.ndarray  # of the later residuals, by their weights


def degrees_of_freedom(rows: np.ndarray, known: int) -> int:
    return int(np.count_nonzero(~np.isnan(rows[:known, -1]))) - (rows.shape[1] - 1)


def _some_fits(grid: np.ndarray, rows: np.ndarray, known: int, weights: np.ndarray) -> Fits:
    surprises = np.empty((len(grid), *rows.shape))
    variances = np.empty((len(grid), len(rows)))
    of_sums = _filter_each(rows, known, grid, weights, surprises, variances)
    used = np.flatnonzero(~np.isnan(rows[:known, -1]))
    root: Any = np.linalg.qr(surprises[:, used] / np.sqrt(variances[:, used, None]), mode="r")
    df = degrees_of_freedom(rows, known)
    scale = np.maximum(root[:, -1, -1] ** 2 / df, 1e-24)
    log_determinants = np.log(variances[:, used]).sum(axis=1) + np.log(diagonals(root)[:, :-1] ** 2).sum(axis=1)
    leverage_roots = surprises[:, :, :-1] @ np.linalg.inv(root[:, :-1, :-1])
    of_slopes = np.sum((weights @ np.nan_to_num(leverage_roots[:, known:])) ** 2, axis=1)
    return Fits(
        -(df * np.log(scale) + log_determinants) / 2,
        surprises[:, :, -1] - times_vectors(leverage_roots, root[:, :-1, -1]),
        scale[:, None] * (variances + np.vecdot(leverage_roots, leverage_roots)),
        scale * (of_sums + of_slopes),
    )


def fits_with(grid: np.ndarray, rows: np.ndarray, known: int, weights: np.ndarray) -> Fits:
    """`rows` has the regressors and then y, for each step. The regressors must be independent in the known rows."""
    size = max(_NUMBERS_AT_ONCE // rows.size, 1)
    parts = [
        _some_fits(grid[first : first + size], rows, known, weights)
        for first in interruptible(range(0, len(grid), size))
    ]
    return Fits(*map(np.concatenate, zip(*parts, strict=True)))
