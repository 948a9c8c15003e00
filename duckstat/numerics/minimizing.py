"""Minimizers that run wholly in compiled code, for the many small fits of time series. They need no derivatives.

Each takes a compiled function of `(data, x)`, and returns one to call from compiled code, which improves x in place.
The items of x should be of a size near 1.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import interruptible

_MOST_ROUNDS = 300


@compiled
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for place in range(len(a)):
        total = add_unordered(total, a[place] * b[place])
    return total


@inlined
def _learn_curvature(inverse: np.ndarray, step: np.ndarray, change: np.ndarray) -> None:
    """The BFGS update of the inverse Hessian, from a step and the change of the gradient along it."""
    along = dot(step, change)
    mapped = np.empty(len(step))
    if along > 1e-20:
        for row in range(len(step)):
            mapped[row] = dot(inverse[row], change)
        weight = 1 + dot(mapped, change) / along
        for row in range(len(step)):
            for column in range(len(step)):
                crossed = mapped[row] * step[column] + step[row] * mapped[column]
                inverse[row, column] += (weight * step[row] * step[column] - crossed) / along


def quasi_newton(objective: Callable[[Any, np.ndarray], float]) -> Callable[[Any, np.ndarray, float], float]:
    """`minimize(data, x, tolerance)` by BFGS, which returns the least value. Two gains below tolerance end it."""

    @inlined
    def write_gradient(data: Any, x: np.ndarray, value: float, is_precise: bool, out: np.ndarray) -> None:
        for place in range(len(x)):
            held = x[place]
            step = 1e-5 if is_precise else 1e-7
            x[place] = held + step
            above = objective(data, x)
            x[place] = held - step
            slope = (above - objective(data, x)) / (2 * step) if is_precise else (above - value) / step
            x[place] = held
            out[place] = slope if np.isfinite(slope) else 0.0

    @inlined
    def minimize(data: Any, x: np.ndarray, tolerance: float) -> float:
        size = len(x)
        value = objective(data, x)
        small_gains = 0
        inverse = np.eye(size)
        step = np.zeros(size)
        trial = x.copy()
        gradient = np.zeros(size)
        change = np.zeros(size)
        if not size:
            return value
        new_gradient = np.zeros(size)
        for _ in range(_MOST_ROUNDS):
            write_gradient(data, x, value, tolerance < 1e-9, new_gradient)
            for place in range(size):
                change[place] = new_gradient[place] - gradient[place]
                gradient[place] = new_gradient[place]
            _learn_curvature(inverse, step, change)
            for place in range(size):
                step[place] = -dot(inverse[place], gradient)
            share = 1 / max(np.sqrt(dot(step, step)), 1.0)
            slope = dot(step, gradient)
            for _ in range(20):
                for place in range(size):
                    trial[place] = x[place] + share * step[place]
                found = objective(data, trial)
                if found <= value + 1e-4 * share * slope:
                    break
                share *= 0.3
            if not found < value:
                break
            for place in range(size):
                x[place] = trial[place]
                step[place] = share * step[place]
            small_gains = small_gains + 1 if value - found < tolerance else 0
            value = found
            if small_gains == 2:
                break
        return value

    return minimize


@compiled
def _damped_step(gram: np.ndarray, gradient: np.ndarray, is_free: np.ndarray, damping: float) -> np.ndarray:
    """Solve (gram + damping · its diagonal) step = -gradient for the free items, by elimination."""
    size = len(gradient)
    matrix = np.zeros((size, size))
    step = np.zeros(size)
    for row in range(size):
        for column in range(row + 1):
            matrix[row, column] = gram[row, column] if is_free[row] and is_free[column] else 0.0
        matrix[row, row] = gram[row, row] * (1 + damping) + 1e-300
        step[row] = -gradient[row] if is_free[row] else 0.0
    for pivot in range(size):
        for row in range(pivot + 1, size):
            factor = matrix[row, pivot] / matrix[pivot, pivot]
            step[row] -= factor * step[pivot]
            for column in range(pivot + 1, row + 1):
                matrix[row, column] -= factor * matrix[column, pivot]
    for pivot in range(size - 1, -1, -1):
        for row in range(pivot + 1, size):
            step[pivot] -= matrix[row, pivot] * step[row]
        step[pivot] /= matrix[pivot, pivot]
    return step


def bounded_least_squares(residuals: Callable[[Any, np.ndarray, np.ndarray], None]) -> Callable[..., float]:
    """`minimize(data, x, shares, work, tolerance)` by Levenberg and Marquardt, which returns the least sum of squares.

    `residuals(data, x, out)` writes them. The first `shares` items of x stay from 0 to 1. `work` has a column for
    each residual, and two rows more than x has items. It stops at a relative gain below the tolerance.
    """

    @inlined
    def minimize(data: Any, x: np.ndarray, shares: int, work: np.ndarray, tolerance: float) -> float:
        size = len(x)
        damping = 1e-2
        errors = work[size]
        trial_errors = work[size + 1]
        trial = x.copy()
        gram = np.zeros((size, size))
        gradient = np.zeros(size)
        is_free = np.ones(size, np.bool_)
        residuals(data, x, errors)
        value = dot(errors, errors)
        if not 0 < value < np.inf:
            return value
        for _ in range(_MOST_ROUNDS):
            for place in range(size):
                held = x[place]
                x[place] = held + 1e-7
                residuals(data, x, work[place])
                x[place] = held
                for row in range(len(errors)):
                    work[place, row] = (work[place, row] - errors[row]) * 1e7
                gradient[place] = dot(work[place], errors)
                is_free[place] = place >= shares or (held > 0 if gradient[place] > 0 else held < 1)
                for other in range(place + 1):
                    gram[place, other] = dot(work[place], work[other])
            while True:
                step = _damped_step(gram, gradient, is_free, damping)
                for place in range(size):
                    trial[place] = x[place] + step[place]
                    trial[place] = min(max(trial[place], 0.0), 1.0) if place < shares else trial[place]
                residuals(data, trial, trial_errors)
                found = dot(trial_errors, trial_errors)
                if found < value:
                    break
                if (damping := 8 * damping) > 1e9:
                    return value
            for place in range(size):
                x[place] = trial[place]
            is_done = found > value * (1 - tolerance)
            errors, trial_errors = trial_errors, errors
            value = found
            damping = max(damping / 4, 1e-9)
            if is_done:
                break
        return value

    return minimize


def covariance_at(minus_log_likelihood: Callable[[np.ndarray], float], x: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Of the estimates x, from the Hessian at that optimum, by differences."""
    moves = np.diag(steps)
    hessian = np.empty((len(x), len(x)))
    middle = minus_log_likelihood(x)

    def curve_along(move: np.ndarray) -> float:
        return minus_log_likelihood(x + move) + minus_log_likelihood(x - move) - 2 * middle

    alone = list(map(curve_along, moves))
    for row, column in interruptible(zip(*np.tril_indices(len(x)), strict=True)):
        together = 4 * alone[row] if row == column else curve_along(moves[row] + moves[column])
        hessian[row, column] = hessian[column, row] = (together - alone[row] - alone[column]) / 2
    if not np.isfinite(hessian).all():
        return np.full_like(hessian, np.nan)
    return moves @ np.linalg.pinv(hessian, hermitian=True) @ moves


def standard_errors(covariance: np.ndarray) -> np.ndarray:
    """They are NaN where the likelihood is not curved as at a maximum."""
    variances = np.diagonal(covariance)
    return np.sqrt(np.where(variances > 0, variances, np.nan))
