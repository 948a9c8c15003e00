"""Finding rows that a model can fit perfectly (Albert and Anderson, 1984).

If some direction of the estimates fits some rows ever better and leaves the others alone, the likelihood's maximum lies
at infinity, and those rows are separated. A row's side is 1 if it fits better as eta rises, -1 as eta falls, or 0.
"""

import numpy as np

from duckstat.numerics.matrices import times_vectors
from duckstat.numerics.newton import Curvature
from duckstat.numerics.term_matrix import TermMatrix
from duckstat.runtime.threads import check_interrupt

FAR_OUT = 30  # the eta that a separated row is given at least
SEPARATED_ETA = FAR_OUT - 1  # with room for rounding
_LEAST_MOVE = 1e-3  # of a row's eta along a direction, for it to count as moved
_MOVED = 0.5  # a separating direction moves its own rows by 1 or more, and the others by nothing


def curvature_of(x: TermMatrix, weights: np.ndarray) -> Curvature:
    """Centring on the rows that carry weight keeps the matrix well-conditioned, wherever the other rows lie."""
    weights = weights.astype(float, copy=False)
    centers = x.centers(weights)
    return Curvature.of(x.products(weights, weights, centers)[0], centers)


def _direction_near(x: TermMatrix, side: np.ndarray, suspects: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """For each group, a direction near its guess that moves some suspects to their side and no other row, or NaN."""
    while True:
        check_interrupt()
        directions = times_vectors(curvature_of(x, ~suspects).flat_directions(), guesses)
        moves = x.times(directions)
        is_moved = suspects & (side * moves > _LEAST_MOVE)
        if (is_moved == suspects).all():
            break
        suspects = is_moved
    least_move = x.groups.minima(np.where(suspects, np.abs(moves), np.inf))
    is_exact = x.groups.maxima(np.where(suspects, 0, np.abs(moves))) < 1e-6 * least_move
    return directions / np.where(is_exact & (least_move < np.inf), least_move, np.nan)[:, None]


def separating_directions(
    x: TermMatrix, side: np.ndarray, suspects: np.ndarray, guesses: list[np.ndarray]
) -> np.ndarray:
    """For each group, a direction that moves each row which it separates by 1 or more, or NaN."""
    ones = np.ones(len(x))
    _, summed_sides = x.products(ones, np.where(suspects, side, 0), x.centers(ones))
    directions = np.full(summed_sides.shape, np.nan)
    for guess in (*guesses, summed_sides):
        if len(places := np.flatnonzero(np.isnan(directions[:, 0]) & x.groups.any(suspects))):
            groups, rows = x.groups.take(places)
            directions[places] = _direction_near(x.of_rows(rows, groups), side[rows], suspects[rows], guess[places])
    return directions


def is_moved_by(x: TermMatrix, directions: np.ndarray) -> np.ndarray:
    return np.abs(x.times(directions)) >= _MOVED


def pushed_out(x: TermMatrix, side: np.ndarray, estimates: np.ndarray, directions: list[np.ndarray]) -> np.ndarray:
    """Go along each direction until its rows are all but certain. In a group that has none, it is 0.

    They are taken in reverse, since an earlier direction does not move the rows that were found later.
    """
    is_left = np.ones(len(x), bool)
    found = []
    for direction in directions:
        is_moved = is_left & is_moved_by(x, direction)
        is_left &= ~is_moved
        found.append((direction, is_moved))
    for direction, is_moved in reversed(found):
        shortfalls = (FAR_OUT - side * x.times(estimates)) / (side * x.times(direction))
        distances = np.maximum(x.groups.maxima(np.where(is_moved, shortfalls, 0)), 0)
        estimates = estimates + distances[:, None] * direction
    return estimates


def separated_terms(to_units: np.ndarray, deciding: Curvature, is_collinear: np.ndarray) -> np.ndarray:
    """Those that take part in a direction which the deciding rows leave free, but the other rows do not."""
    free = deciding.flat_directions() * ~is_collinear[:, None, :]
    rounding = 1e-7 * np.abs(to_units) @ np.abs(free)
    return np.any(np.abs(to_units @ free) > rounding, axis=2)
