"""Exponential smoothing in state-space form (Hyndman, Koehler, Ord and Snyder, 2008): its recursion, and its fit.

The likelihood is that of a least-squares problem, if relative errors are multiplied by the geometric mean of the
one-step forecasts. Its unknowns are the smoothing parameters, as shares of their ranges, and the first states.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import compiled, inlined
from duckstat.numerics.minimizing import bounded_least_squares

NONE, ADDITIVE, MULTIPLICATIVE = range(3)  # kinds of error and of season
DAMPED = 2  # a trend is that, NONE or ADDITIVE
_LEAST = 1e-4


class Problem(NamedTuple):
    y: np.ndarray
    error: int
    trend: int
    season: int
    first_states: np.ndarray  # a guess at the level, the slope and each step of the season
    spread: float  # about how far these may be off
    fits_season: bool  # or else its first states are kept
    states: np.ndarray  # after the last value
    parameters: np.ndarray  # alpha, beta, gamma, phi, and what the errors were multiplied by


@inlined
def _unpack(problem: Problem, x: np.ndarray) -> None:
    """Write the parameters and the first states that x stands for, within the usual bounds."""
    alpha = _LEAST + (1 - 2 * _LEAST) * x[0]
    beta = 0.0
    gamma = 0.0
    phi = 1.0
    place = 1
    if problem.trend:
        beta = _LEAST + (alpha - _LEAST) * x[place]
        place = place + 1
    if problem.season:
        gamma = _LEAST + (1 - alpha - _LEAST) * x[place]
        place = place + 1
    if problem.trend == DAMPED:
        phi = 0.8 + 0.18 * x[place]
        place = place + 1
    parameters = problem.parameters
    states = problem.states
    parameters[0] = alpha
    parameters[1] = beta
    parameters[2] = gamma
    parameters[3] = phi
    for state in range(len(states)):
        states[state] = problem.first_states[state]
    for state in range(2 if problem.trend else 1):
        states[state] = states[state] + problem.spread * x[place]
        place = place + 1
    for step in range(len(states) - 3 if problem.fits_season else 0):  # the last step keeps their sum
        change = x[place + step] * (problem.spread if problem.season == ADDITIVE else 0.1)
        states[2 + step] += change
        states[-1] -= change


@compiled
def smooth(problem: Problem, x: np.ndarray, errors: np.ndarray) -> None:
    """Write the one-step errors, scaled for least squares. A gap has none, and moves no state."""
    _unpack(problem, x)
    states = problem.states
    parameters = problem.parameters
    alpha = parameters[0]
    beta = parameters[1]
    gamma = parameters[2]
    phi = parameters[3]
    level = states[0]
    slope = states[1]
    step = 2
    count = 0
    product = 1.0
    log_product = 0.0
    for row in range(len(errors)):
        slope *= phi
        level += slope
        seasonal = states[step]
        errors[row] = 0.0
        if not np.isnan(problem.y[row]):
            expected = level * seasonal if problem.season == MULTIPLICATIVE else level + seasonal
            error = errors[row] = problem.y[row] - expected
            if problem.error == MULTIPLICATIVE:
                errors[row] = error / expected if expected > 0 else np.inf
                product = product * expected
                count = count + 1
                if not 1e-100 < product < 1e100:  # one logarithm for many rows
                    log_product = log_product + np.log(product)
                    product = 1.0
            if problem.season == MULTIPLICATIVE:
                states[step] = seasonal + gamma * error / level
                error = error / seasonal
            else:
                states[step] = seasonal + gamma * error
            level = level + alpha * error
            slope = slope + beta * error
        step = step + 1 if step + 1 < len(states) else 2
    states[0] = level
    states[1] = slope
    if problem.error == MULTIPLICATIVE:
        mean = np.exp((log_product + np.log(product)) / count)
        parameters[4] = mean
        for row in range(len(errors)):
            errors[row] *= mean


_minimize = bounded_least_squares(smooth)


@compiled
def fit(problem: Problem, x: np.ndarray, shares: int, work: np.ndarray, tolerance: float) -> float:
    """The least sum of squares. The problem's states and parameters are left at that optimum."""
    squares = _minimize(problem, x, shares, work, tolerance)
    smooth(problem, x, work[0])
    return squares


@compiled
def relative_variances(means: np.ndarray, effects: np.ndarray, variance: float) -> np.ndarray:
    """Of forecasts with multiplicative errors, where an error moves the forecast j steps later by effects[j - 1]."""
    squares = np.empty(len(means))  # the expected square of each one-step forecast
    for step in range(len(means)):
        carried = 0.0
        for earlier in range(step):
            carried += effects[step - 1 - earlier] ** 2 * squares[earlier]
        squares[step] = means[step] ** 2 + variance * carried
    return (1 + variance) * squares - means**2
