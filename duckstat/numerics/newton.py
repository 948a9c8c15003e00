"""Newton's method for any concave objective, such as a log-likelihood. It takes a step in many groups at once.

Every array has the groups as its first axis. Indexing one of these classes takes some of its groups.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from duckstat.numerics.matrices import about_zero, diagonals, times_vectors
from duckstat.numerics.sweep import COLLINEAR_IN_DOUBLE, sweep
from duckstat.runtime.threads import check_interrupt, interruptible

_MOST_STEPS = 1000  # most fits take under ten, but each factor of ten in one wild value may take five more
# The rounding in sums of products is as if each column were off by this share of its length. It matters where a column
# is a sum of others with large weights.
_ROUNDING = 4e-8
_NO_MOVE = 1e-14  # as a share of the step that was wanted
_NO_PART = 1e-7  # a column with less than this share in a collinearity takes no part in it


@dataclass(frozen=True)
class Curvature:
    """Minus an objective's second derivatives, inverted so that collinear columns are skipped."""

    is_kept: np.ndarray
    sizes: np.ndarray  # by which the columns were divided before they were swept
    swept: np.ndarray
    swept_root: np.ndarray
    centers: np.ndarray

    @classmethod
    def of(cls, matrices: np.ndarray, centers: np.ndarray | None = None) -> Self:
        """The matrices may be those of columns that lost their `centers` to column 0, and so are better conditioned."""
        sizes = np.sqrt(diagonals(matrices))
        sizes = np.where(sizes > 0, sizes, 1)
        swept = np.ascontiguousarray(matrices / sizes[:, None, :] / sizes[:, :, None])
        is_kept, swept_root = sweep(swept, np.full(sizes.shape, COLLINEAR_IN_DOUBLE), np.full(sizes.shape, _ROUNDING))
        return cls(is_kept, sizes, swept, swept_root, np.zeros(sizes.shape) if centers is None else centers)

    def __getitem__(self, groups: np.ndarray) -> Self:
        return type(self)(*(array[groups] for array in vars(self).values()))

    def with_groups(self, groups: np.ndarray, others: Self) -> Self:
        """With these groups' curvatures replaced."""
        changed = type(self)(*(array.copy() for array in vars(self).values()))
        for name, array in vars(others).items():
            getattr(changed, name)[groups] = array
        return changed

    @property
    def rank(self) -> np.ndarray:
        return self.is_kept.sum(axis=1)

    def step(self, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Newton's step from the gradient of the centred columns, and the gain that it promises."""
        whitened = times_vectors(self.swept_root, np.where(self.is_kept, gradient / self.sizes, 0))
        change = times_vectors(self.swept_root.mT, whitened) / self.sizes
        change[:, 0] -= np.vecdot(self.centers, change)
        return change, np.vecdot(whitened, whitened) / 2

    def inverse_root(self) -> np.ndarray:
        """The lower triangular T for which T'T is the inverse. A skipped column has a row of zeros."""
        return about_zero(self.swept_root / self.sizes[:, None, :], self.centers)

    def flat_directions(self) -> np.ndarray:
        """In each skipped column, a move of its estimate by 1, and the moves of the kept ones that cancel it.

        The other columns are 0.
        """
        is_skipped = ~self.is_kept[:, None, :]
        takes_part = self.is_kept[:, :, None] & is_skipped & (np.abs(self.swept) >= _NO_PART)
        moves = np.where(takes_part, -self.swept * self.sizes[:, None, :] / self.sizes[:, :, None], 0)
        moves += np.eye(self.sizes.shape[1]) * is_skipped
        moves[:, 0] -= times_vectors(moves.mT, self.centers)
        return moves

    def zeroed(self, estimates: np.ndarray, is_collinear: np.ndarray) -> np.ndarray:
        """Estimates that fit as these do, but with 0 for the collinear ones, which must be among the skipped."""
        return estimates - times_vectors(self.flat_directions(), np.where(is_collinear, estimates, 0))


class Point(Protocol):
    """An objective at some estimates."""

    estimates: np.ndarray
    value: np.ndarray

    def __getitem__(self, groups: np.ndarray) -> Self: ...

    def moved_to(self, estimates: np.ndarray) -> Self: ...

    def derivatives(self) -> tuple[np.ndarray, Curvature]: ...


P = TypeVar("P", bound=Point)


@dataclass(frozen=True)
class Step(Generic[P]):
    """The full Newton step from a point."""

    point: P
    curvature: Curvature
    change: np.ndarray
    gain: np.ndarray

    @classmethod
    def starting_at(cls, point: P) -> Self:
        gradient, curvature = point.derivatives()
        return cls(point, curvature, *curvature.step(gradient))

    def __getitem__(self, groups: np.ndarray) -> Self:
        return type(self)(self.point[groups], self.curvature[groups], self.change[groups], self.gain[groups])


def has_settled(move: np.ndarray, last_move: np.ndarray, has_true_curvature: bool = True) -> np.ndarray:
    """From the sizes of two steps in a row. A small step that does not shrink is only rounding."""
    if not has_true_curvature:
        return (move < 1e-10) | ((last_move <= move) & (move < 1e-7))
    return (move < 1e-8) | ((last_move / 2 < move) & (move < 1e-4))


def _overshoots(trial: Point, point: Point) -> np.ndarray:
    """A step may gain less than the value's rounding. NaN counts as a loss."""
    return ~(trial.value >= point.value - 1e-12 * np.abs(point.value))


def _advanced(point: P, change: np.ndarray) -> P:
    """A step that overshoots is halved until it does not."""
    trial = point.moved_to(point.estimates + change)
    groups = np.flatnonzero(_overshoots(trial, point))
    if not len(groups):
        return trial
    change = change.copy()
    while len(groups):
        check_interrupt()
        change[groups] /= 2
        own = point[groups]
        groups = groups[_overshoots(own.moved_to(own.estimates + change[groups]), own)]
    return point.moved_to(point.estimates + change)


def climb(start: P, should_stop: Callable[[Step[P], np.ndarray], np.ndarray]) -> tuple[Step[P], np.ndarray]:
    """Each group's last step, which is not taken, and whether the group was told to stop there.

    `should_stop` gets the step of the groups that are still climbing, and their places among all. A group also ends if
    its objective is not finite, if it cannot move, as at the edge of what a link allows, or after too many steps.
    """
    places = np.arange(len(start.value))
    estimates = start.estimates.copy()
    was_stopped = np.zeros(len(places), bool)
    last_sizes = np.zeros(len(places))  # of the steps that were wanted
    point = start
    for _ in interruptible(range(_MOST_STEPS)):
        step = Step.starting_at(point)
        is_stuck = np.abs(point.estimates - estimates[places]).max(axis=1) < _NO_MOVE * last_sizes[places]
        last_sizes[places] = np.abs(step.change).max(axis=1)
        is_finite = np.isfinite(point.value[:, None] + step.change).all(axis=1)
        estimates[places] = point.estimates
        was_stopped[places] = is_finite & should_stop(step, places)
        goes_on = is_finite & ~was_stopped[places] & ~is_stuck
        if not goes_on.any():
            break
        if goes_on.all():
            point = _advanced(point, step.change)
        else:
            places = places[goes_on]
            point = _advanced(point[goes_on], step.change[goes_on])
    if len(step.gain) < len(estimates):  # they ended at different steps
        step = Step.starting_at(start.moved_to(estimates))
    return step, was_stopped
