"""Newton's method for any concave objective, such as a log-likelihood."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from duckstat.numerics.sweep import COLLINEAR_IN_DOUBLE, sweep
from duckstat.runtime.threads import check_interrupt, interruptible

_MOST_STEPS = 1000  # most fits take under ten, but each factor of ten in one wild value may take five more
_NO_PART = 1e-7  # a column with less than this share in a collinearity takes no part in it


class Curvature:
    """Minus an objective's second derivatives, inverted so that collinear columns are skipped.

    `matrix` may be for other coordinates than the estimates', in which it is better conditioned. `basis` takes those
    to the estimates'.
    """

    def __init__(self, matrix: np.ndarray, basis: np.ndarray) -> None:
        sizes = np.sqrt(np.diagonal(matrix))
        self._sizes = np.where(sizes > 0, sizes, 1)
        self._basis = basis
        self._swept = matrix / self._sizes / self._sizes[:, None]
        [self.is_kept], [self._inverse_root] = sweep(self._swept[None], np.full((1, len(matrix)), COLLINEAR_IN_DOUBLE))

    def _solve(self, right: np.ndarray) -> np.ndarray:
        """For each column of `right`, the solution in which the skipped estimates are 0."""
        kept = self.is_kept
        solution = np.zeros_like(right)
        sizes = self._sizes[kept, None]
        solution[kept] = -self._swept[np.ix_(kept, kept)] @ (right[kept] / sizes) / sizes
        return solution

    def step(self, gradient: np.ndarray) -> tuple[np.ndarray, float]:
        """Newton's step from a gradient in the matrix's coordinates, and the gain that it promises."""
        step = self._solve(gradient[:, None]).ravel()
        return self._basis @ step, gradient @ step / 2

    def inverse_root(self) -> np.ndarray:
        """The lower triangular T for which T'T is the inverse. A skipped column has a row of zeros."""
        return self._inverse_root / self._sizes @ self._basis.T

    def flat_directions(self) -> np.ndarray:
        """A column for each skipped estimate: a move of it by 1, and the moves of the kept ones that cancel it."""
        skipped = np.flatnonzero(~self.is_kept)
        shares = self._swept[:, skipped]
        takes_part = self.is_kept[:, None] & (np.abs(shares) >= _NO_PART)
        moves = np.where(takes_part, -shares * self._sizes[skipped] / self._sizes[:, None], 0)
        moves[skipped, np.arange(len(skipped))] = 1
        return self._basis @ moves

    def zeroed(self, estimates: np.ndarray, is_collinear: np.ndarray) -> np.ndarray:
        """Estimates that fit as these do, but with 0 for the collinear ones, which must be among the skipped."""
        return estimates - self.flat_directions() @ np.where(is_collinear, estimates, 0)[~self.is_kept]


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


def has_settled(move: float, last_move: float) -> bool:
    """From the sizes of two steps in a row. A small step that does not shrink is only rounding."""
    return move < 1e-8 or last_move / 2 < move < 1e-4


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
        while not trial.value >= good_enough:  # also true for NaN
            check_interrupt()
            change = change / 2
            trial = objective(point.estimates + change)
        point = trial
