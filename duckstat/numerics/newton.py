"""Newton's method for any concave objective, such as a log-likelihood."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
import scipy

from duckstat.runtime.threads import check_interrupt, interruptible

_MOST_STEPS = 1000  # most fits take under ten, but each factor of ten in one wild value may take five more
_COLLINEAR = 1e-11  # a column is skipped if those before it explain all but this share of its sum of squares
_NO_PART = 1e-7  # a column with less than this share in a collinearity takes no part in it


class Curvature:
    """Minus an objective's second derivatives, factored so that collinear columns are skipped.

    `matrix` may be for other coordinates than the estimates', in which it is better conditioned. `basis` takes those
    to the estimates'.
    """

    def __init__(self, matrix: np.ndarray, basis: np.ndarray) -> None:
        self._sizes, self._basis = np.sqrt(np.diagonal(matrix)), basis
        self._lower, self.is_kept = np.zeros_like(matrix), np.zeros(len(matrix), bool)
        for column in range(len(matrix)):  # Cholesky's factorisation
            left = matrix[column:, column] - self._lower[column:, :column] @ self._lower[column, :column]
            if left[0] > _COLLINEAR * matrix[column, column]:
                self._lower[column:, column], self.is_kept[column] = left / np.sqrt(left[0]), True
        self._factor = self._lower[self.is_kept][:, self.is_kept]

    def _solve(self, right: np.ndarray) -> np.ndarray:
        solution = np.zeros_like(right)
        solution[self.is_kept] = scipy.linalg.cho_solve((self._factor, True), right[self.is_kept], check_finite=False)
        return solution

    def step(self, gradient: np.ndarray) -> tuple[np.ndarray, float]:
        """Newton's step from a gradient in the matrix's coordinates, and the gain that it promises."""
        step = self._solve(gradient)
        return self._basis @ step, gradient @ step / 2

    def inverse(self) -> np.ndarray:
        return self._basis @ self._solve(self._basis.T)

    def flat_directions(self) -> np.ndarray:
        """A column for each skipped estimate: a move of it by 1, and the moves of the kept ones that cancel it."""
        skipped = np.flatnonzero(~self.is_kept)
        moves = -self._solve(self._lower @ self._lower[skipped].T)
        moves[np.abs(moves) * self._sizes[:, None] < _NO_PART * self._sizes[skipped]] = 0
        moves[skipped, np.arange(len(skipped))] = 1
        return self._basis @ moves


class Point(Protocol):
    """An objective at some estimates."""

    estimates: np.ndarray
    value: float

    def derivatives(self) -> tuple[np.ndarray, Curvature]: ...


P = TypeVar("P", bound=Point)


@dataclass(frozen=True)
class Step(Generic[P]):
    """The full Newton step from a point."""

    point: P
    curvature: Curvature
    change: np.ndarray
    gain: float


def newton_steps(objective: Callable[[np.ndarray], P], point: P) -> Iterator[Step[P]]:
    """Climb from a point, and yield each step before taking it. The caller stops once one is small enough.

    A step that overshoots is halved until it does not. The steps run out if the objective is not finite.
    """
    for _ in interruptible(range(_MOST_STEPS)):
        gradient, curvature = point.derivatives()
        change, gain = curvature.step(gradient)
        if not np.isfinite(point.value + change).all():
            return
        yield Step(point, curvature, change, gain)
        good_enough = point.value - 1e-12 * abs(point.value)  # a step may gain less than the value's rounding
        trial = objective(point.estimates + change)
        while not trial.value >= good_enough:
            check_interrupt()
            change = change / 2
            trial = objective(point.estimates + change)
        point = trial
