"""The minimum of a smooth function of a few numbers, with its curvature there, from the function's gradient."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from duckstat.numerics.libraries import scipy
from duckstat.runtime.threads import interruptible

Objective = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]  # its value, gradient, and any other figures

_MOST_ROUNDS = 30
_MOST_HALVINGS = 30
_STEPS = (1e-4, 1e-2)  # of a difference. The longer one is for a gradient that has lost digits to rounding.
_ASYMMETRY = 1e-4  # in the Hessian, which shows that loss
_FLAT = 1e-7  # a curvature below this is none
_NEARLY_FLAT = 1e-3
_LAST_GAIN = 1e-8
_SMALL_GAIN = 1e-4  # which is given up if rounding hides it


class Minimum(NamedTuple):
    x: np.ndarray
    inverse_root: np.ndarray  # R with R'R the inverse of the Hessian, without its flat directions
    slopes_of_figures: np.ndarray  # by each number
    flat: np.ndarray  # a row for each flat direction. It moves no number by more than its size, or 1.


def _differences(objective: Objective, x: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes of the gradient, and those of the other figures."""
    hessian = []
    slopes = []
    for step in interruptible(np.diag(steps)):
        _, above, figures_above = objective(x + step)
        _, below, figures_below = objective(x - step)
        hessian.append((above - below) / (2 * step.sum()))
        slopes.append((figures_above - figures_below) / (2 * step.sum()))
    return np.array(hessian), np.array(slopes)


def _curvature(objective: Objective, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A unit for each number, the Hessian in those units, and the slopes of the other figures.

    The units give no number a curvature above 1, so a steep direction cannot make an ordinary one look flat.
    """
    sizes = np.maximum(np.abs(x), 1)
    for step in _STEPS:
        hessian, slopes = _differences(objective, x, step * sizes)
        units = np.minimum(sizes, 1 / np.sqrt(np.abs(hessian.diagonal())))
        hessian = hessian * units * units[:, None]
        if not np.abs(hessian - hessian.T).max() > _ASYMMETRY:
            break
    return units, (hessian + hessian.T) / 2, slopes


def _flat_directions(objective: Objective, x: np.ndarray, curvatures_nearby: np.ndarray) -> np.ndarray:
    """A bent valley is flat only at its very floor, so a doubtful one is measured again there."""
    none = np.empty((0, len(x)))
    if curvatures_nearby.min() > _NEARLY_FLAT:
        return none
    units, hessian, _ = _curvature(objective, x)
    if not np.isfinite(hessian).all():
        return none
    sizes, directions = np.linalg.eigh(hessian)
    flat = directions.T[np.abs(sizes) <= _FLAT] * units
    return flat / np.abs(flat / np.maximum(np.abs(x), 1)).max(axis=1, keepdims=True)


def _downhill(objective: Objective, x: np.ndarray, value: float, step: np.ndarray) -> np.ndarray | None:
    for halvings in interruptible(range(_MOST_HALVINGS)):
        if objective(x + step / 2**halvings)[0] < value:
            return x + step / 2**halvings
    return None


def _remembering_the_last(objective: Objective) -> Objective:
    """Each stage of a search starts where the one before it ended."""
    at = lru_cache(maxsize=1)(lambda numbers: objective(np.array(numbers)))
    return lambda x: at(tuple(x))


def minimum(objective: Objective, start: np.ndarray) -> Minimum | None:
    """By L-BFGS and then by Newton's method, which also leaves a saddle. None if it does not converge.

    The function should change by about 1 when a number does. Where it is undefined, it is infinite.
    """
    options = {"maxiter": 500, "maxcor": 30, "ftol": 1e-14, "gtol": 1e-4}
    objective = _remembering_the_last(objective)
    highest = objective(start)[0]

    def with_a_ceiling(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, _ = objective(x)
        return (value, gradient) if np.isfinite(value) else (highest + abs(highest) + 1, np.zeros(len(x)))

    x = scipy.optimize.minimize(with_a_ceiling, start, jac=True, method="L-BFGS-B", options=options).x
    previous_gain = np.inf
    for _ in range(_MOST_ROUNDS):
        value, gradient, _ = objective(x)
        units, hessian, slopes = _curvature(objective, x)
        if not np.isfinite(value + hessian).all():
            return None
        sizes, directions = np.linalg.eigh(hessian)
        directions = directions * units[:, None]
        is_flat = np.abs(sizes) <= _FLAT
        inverse_root = directions.T / np.sqrt(np.where(is_flat, np.inf, np.abs(sizes)))[:, None]
        whitened = inverse_root @ gradient
        newtons_step = -inverse_root.T @ whitened
        step = newtons_step
        gain = whitened @ whitened / 2
        if sizes[0] < 0 and not is_flat[0]:
            step = step - np.copysign(1, directions[:, 0] @ gradient) * directions[:, 0]
        elif gain < _LAST_GAIN or previous_gain / 2 < gain < _SMALL_GAIN:
            return Minimum(x + step, inverse_root, slopes, _flat_directions(objective, x + step, sizes))
        if (lower := _downhill(objective, x, value - 1e-13 * abs(value), step)) is None:
            if not gain < _SMALL_GAIN + 1e-12 * abs(value):  # more than rounding can hide
                return None
            return Minimum(x, inverse_root[sizes > 0], slopes, _flat_directions(objective, x + newtons_step, sizes))
        x = lower
        previous_gain = gain
    return None
