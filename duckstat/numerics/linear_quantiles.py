"""Linear quantiles in many groups at once, by Portnoy and Koenker's (1997) two ideas.

The fit is the dual of a linear program: give each row a share a from 0 to 1, with X'a = (1 - quantile)·X'1, so that y'a
is greatest. Rows above the plane get 1, and rows below it 0. An interior-point method solves that. In a large group, a
sample first tells which rows are surely above or below, and only the others are solved.
"""

from typing import NamedTuple

import numpy as np

from duckstat.numerics.newton import Curvature
from duckstat.numerics.segments import Segments
from duckstat.numerics.term_matrix import TermMatrix
from duckstat.runtime.intrinsics import borrowed
from duckstat.runtime.jit import compiled
from duckstat.runtime.threads import interruptible

_MOST_STEPS = 100
_SOLVED = 1e-13  # the mean gap between the two programs, for a y on the standard scale
_GOOD_ENOUGH = 1e-8  # if rounding allows no more
_NEARLY_ALL = 0.99995  # of the way to a bound that a step goes
_DAMPING = 1e-6  # added to each weight, so that rounding does not choose among fits that are equally good
_WORTH_A_SAMPLE = 20_000  # rows
_RARE = 20  # times the mean leverage
_BOUNDS = (1e6, 1e12, np.inf)  # of y on the standard scale
_MOST_ROUNDS = 4  # of mending the rows that were wrongly set aside


class _Point(NamedTuple):
    """For each row. The residual is `above` less `below`."""

    share: np.ndarray
    rest: np.ndarray  # 1 less the share
    above: np.ndarray
    below: np.ndarray


@compiled
def _write_change(
    point: _Point, weights: np.ndarray, pull: np.ndarray, aims: tuple, starts: np.ndarray, out: tuple
) -> None:
    """Newton's change from `pull`, which is minus that of the share over its weight. `aims` are for the two products.

    Also for each group, how much of it the shares can take, and how much the residuals can.
    """
    (share, rest, above, below), (aim_below, aim_above), (change, lengths) = borrowed((point, aims, out))
    for group in range(len(starts) - 1):
        of_shares = _NEARLY_ALL
        of_residuals = _NEARLY_ALL
        for row in range(np.uint64(starts[group]), np.uint64(starts[group + 1])):
            moved = -weights[row] * pull[row]
            change[0, row] = moved
            change[1, row] = (aim_above[row] + above[row] * moved) / rest[row] - above[row]
            change[2, row] = (aim_below[row] - below[row] * moved) / share[row] - below[row]
            of_shares = max(of_shares, -moved / share[row], moved / rest[row])
            of_residuals = max(of_residuals, -change[1, row] / above[row], -change[2, row] / below[row])
        lengths[0, group] = _NEARLY_ALL / of_shares
        lengths[1, group] = _NEARLY_ALL / of_residuals


def _gaps(point: _Point, groups: Segments) -> np.ndarray:
    return (
        groups.weighted_sums(point.share, point.below) + groups.weighted_sums(point.rest, point.above)
    ) / groups.sizes


def _step(x: TermMatrix, point: _Point, shortfall: np.ndarray) -> tuple[_Point, np.ndarray]:
    """Mehrotra's predictor and corrector: the next point, and the change of the coefficients."""
    groups = x.groups
    weights = 1 / (point.below / point.share + point.above / point.rest)
    pull = point.below - point.above
    gaps = _gaps(point, groups)
    damping = _DAMPING * np.minimum(groups.sums(weights) / groups.sizes / gaps, 1)  # less if all residuals are large
    grams, sums = x.products(weights + groups.spread(damping), weights * pull)
    curvature = Curvature.of(grams)
    change = np.empty((3, len(x)))
    lengths = np.empty((2, len(groups)))

    def moved(pull: np.ndarray, sums: np.ndarray, aims: tuple) -> tuple[_Point, np.ndarray]:
        slopes = curvature.step(-sums - shortfall)[0]
        _write_change(point, weights, pull + x.times(slopes), aims, groups.starts, (change, lengths))
        shift = groups.spread(lengths[0]) * change[0]
        length = groups.spread(lengths[1])
        residuals = point.above + length * change[1], point.below + length * change[2]
        return _Point(point.share + shift, point.rest - shift, *residuals), slopes * lengths[1, :, None]

    nothing = np.zeros(len(x))
    predicted, _ = moved(pull, sums, (nothing, nothing))
    aim = groups.spread((_gaps(predicted, groups) / gaps) ** 3 * gaps / 2)
    aims = aim - change[0] * change[2], aim + change[0] * change[1]
    pull = pull + aims[1] / point.rest - aims[0] / point.share
    return moved(pull, x.transposed_times(weights * pull), aims)


def _interior(x: TermMatrix, y: np.ndarray, target: np.ndarray, start: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The coefficients for X'a = target, or NaN."""
    residuals = y - x.times(start)
    slack = x.groups.spread(x.groups.sums(np.minimum(np.abs(residuals), 1)) / x.groups.sizes / 4 + 1e-6)
    above = np.maximum(residuals, 0) + slack
    shares = share[x.groups.owners]
    point = _Point(shares, 1 - shares, above, np.maximum(-residuals, 0) + slack)
    coefficients = start.copy()
    best = np.full(start.shape, np.nan)
    least_gaps = np.full(len(start), _GOOD_ENOUGH)
    places = np.arange(len(start))
    for _ in interruptible(range(_MOST_STEPS)):
        shortfall = target[places] - x.transposed_times(point.share)
        gaps = _gaps(point, x.groups)
        is_better = (gaps < least_gaps[places]) & (np.abs(shortfall).max(axis=1) < 1e-4)
        best[places[is_better]] = coefficients[places[is_better]]
        least_gaps[places[is_better]] = gaps[is_better]
        if not (goes_on := gaps > _SOLVED).all():
            groups, rows = x.groups.take(goes_on)
            x = x.of_rows(rows, groups)
            point = _Point(*(each[rows] for each in point))
            places = places[goes_on]
        if not len(places):
            break
        point, change = _step(x, point, shortfall[goes_on])
        coefficients[places] += change
    return best


def _of_all_rows(x: TermMatrix, y: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    ones = np.ones(len(x))
    grams, sums = x.products(ones, np.clip(y, -10, 10))
    target = (1 - quantiles[:, None]) * x.transposed_times(ones)
    return _interior(x, y, target, Curvature.of(grams).step(sums)[0], 1 - quantiles)


def _some(x: TermMatrix, rows: np.ndarray) -> TermMatrix:
    return x.of_rows(rows, Segments.of_one(len(rows)))


def _by_setting_aside(
    x: TermMatrix, y: np.ndarray, quantile: float, spreads: np.ndarray, size: int
) -> np.ndarray | None:
    """Of one group, by a sample of this size. None if too many rows were set aside wrongly."""
    is_rare = spreads > np.sqrt(_RARE * x.width / len(y))  # as are the rows of a small level, which are all solved
    is_sampled = is_rare.copy()
    is_sampled[np.random.default_rng(0).integers(len(y), size=size)] = True
    sample = np.flatnonzero(is_sampled)
    coefficients = _of_all_rows(_some(x, sample), y[sample], np.array([quantile]))
    distances = (y - x.times(coefficients)) / spreads
    if np.isnan(coefficients).any():
        return None
    half = size / len(y) / 2
    low, high = np.quantile(distances[:: 1 + len(y) // (4 * size)], [max(quantile - half, 0), min(quantile + half, 1)])
    is_above = (distances > high) & ~is_rare
    is_below = (distances < low) & ~is_rare
    for _ in interruptible(range(_MOST_ROUNDS)):
        rows = np.flatnonzero(~is_above & ~is_below)
        target = x.transposed_times(1 - quantile - is_above)
        coefficients = _interior(_some(x, rows), y[rows], target, coefficients, np.array([0.5]))
        residuals = y - x.times(coefficients)
        is_wrong = (is_above & (residuals < -1e-10)) | (is_below & (residuals > 1e-10))
        if np.isnan(coefficients).any() or np.count_nonzero(is_wrong) > size / 2:
            return None
        if not is_wrong.any():
            return coefficients
        is_above &= ~is_wrong
        is_below &= ~is_wrong
    return None


def row_spreads(x: TermMatrix) -> np.ndarray | None:
    """The root of each row's leverage, if there is one group that is large enough to sample."""
    if len(x.groups) > 1 or len(x) < _WORTH_A_SAMPLE:
        return None
    [root] = Curvature.of(x.gram()).inverse_root()
    squares = np.full(len(x), 1e-300)
    for direction in interruptible(root):
        squares += x.times(direction[None]) ** 2
    return np.sqrt(squares)


def _solve(x: TermMatrix, y: np.ndarray, quantiles: np.ndarray, spreads: np.ndarray | None) -> np.ndarray:
    size = int(np.sqrt(x.width) * len(y) ** (2 / 3))
    while spreads is not None and size < len(y) / 3:
        if (coefficients := _by_setting_aside(x, y, quantiles[0], spreads, size)) is not None:
            return coefficients
        size *= 2
    return _of_all_rows(x, y, quantiles)


def linear_quantile(x: TermMatrix, y: np.ndarray, quantiles: np.ndarray, spreads: np.ndarray | None) -> np.ndarray:
    """Each group's coefficients, or NaN. y must be on a standard scale.

    A wild y would cost the other rows their digits. Only its side of the plane counts, so it is pulled in to a bound.
    If the plane then comes near that row, the group is solved again with a wider bound.
    """
    coefficients = np.full((len(x.groups), x.width), np.nan)
    is_unsolved = np.ones(len(x.groups), bool)
    for bound in _BOUNDS:
        is_wild = np.abs(y) > bound
        found = _solve(x, np.clip(y, -bound, bound), quantiles, spreads)
        coefficients[is_unsolved] = found[is_unsolved]
        if not is_wild.any():
            break
        is_far_from_plane = np.sign(y) * x.times(found) < bound / 2
        is_unsolved &= x.groups.any(is_wild & ~is_far_from_plane)
        if not is_unsolved.any():
            break
    return coefficients
