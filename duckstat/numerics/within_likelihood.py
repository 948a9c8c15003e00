"""Maximum likelihood beside absorbed effects. Each of Newton's steps is a weighted least-squares fit within them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from duckstat.numerics.absorbing import PRECISE, Absorber
from duckstat.numerics.effects import Effects
from duckstat.numerics.families import Derivatives, Family
from duckstat.numerics.likelihood import Estimates
from duckstat.numerics.newton import Curvature, has_settled
from duckstat.numerics.separation import separated_terms
from duckstat.numerics.standardizing import Standardized
from duckstat.numerics.within import Within, weighted_fit
from duckstat.runtime.threads import interruptible

_MOST_STEPS = 200
_MOST_HALVINGS = 50
_ROUGH = 1e-7  # the tolerance of the effects while the steps are large
_FINE = 1e-14  # that of the last step
_LAST_MOVE = 1e-6
_CERTAIN = 1e-9  # a score, beside the usual curvature, below which a row's outcome is as good as certain
_DRIFTING = 0.01  # a last step of such a row that shows it to be separated


@dataclass(frozen=True)
class BesideEffects(Standardized):
    """Terms as they came, since absorbing centres them."""

    effects: Effects
    threads: int

    def __getitem__(self, groups: np.ndarray) -> Self:
        return type(self)(self.x[groups], self.to_units[groups], self.effects[groups], self.threads)


def _advanced(family: Family, eta: np.ndarray, value: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, Derivatives]:
    """A step that overshoots is halved until it does not."""
    for _ in interruptible(range(_MOST_HALVINGS)):
        trial = eta + change
        derivatives = family.at(trial)
        overshoots = ~(derivatives[0] >= value - 1e-12 * np.abs(value)) & np.isfinite(value)
        if not overshoots.any():
            break
        change = change * family.groups.spread(np.where(overshoots, 0.5, 1))
    return trial, derivatives


class _Summit(NamedTuple):
    eta: np.ndarray
    is_separated: np.ndarray  # each row
    is_reached: np.ndarray
    within: Within


def _climb(within: Within, family: Family) -> _Summit:
    groups = family.groups
    eta = family.constant_fit()[groups.owners]
    value = family.at(eta)[0]
    start = family.eta_at(0.9 * family.y + 0.1 * family.means(eta))  # from there, the first step lands much nearer
    _, scores, curvature = family.at(start)
    scores = scores + curvature * (start - eta)
    certain = groups.spread(_CERTAIN * groups.sums(curvature) / groups.sizes)
    is_separated = np.zeros(len(eta), bool)
    is_open = within.has_converged.copy()
    is_reached = np.zeros(len(groups), bool)
    last_moves = np.full(len(groups), np.inf)

    for _ in interruptible(range(_MOST_STEPS)):
        wanted = np.divide(scores, curvature, out=np.zeros(len(eta)), where=curvature > 0)
        tolerance = max(_ROUGH * last_moves[is_open].min(initial=1) ** 2, PRECISE)
        within = Within.of(within.absorber.with_weights(curvature), within.x, [wanted], tolerance)
        left = within.outcomes[0].residuals
        change = wanted - left + within.x.times(weighted_fit(within.x, curvature, left)[0])
        sizes = np.abs(change) / np.maximum(np.abs(eta), family.unit)
        if len(rows := np.flatnonzero(np.abs(scores) < certain)):
            rows = rows[family.side[rows] != 0]
            is_separated[rows] |= family.side[rows] * change[rows] > _DRIFTING
            sizes[rows] = 0
        moves = groups.maxima(sizes)
        is_open &= within.has_converged & np.isfinite(moves)
        if not is_open.all():
            change[~is_open[groups.owners]] = 0
        eta, (value, scores, curvature) = _advanced(family, eta, value, change)
        is_quadratic = moves < np.minimum(_LAST_MOVE, 100 * last_moves**2)  # so that the next would be rounding
        if tolerance <= _FINE:
            is_reached |= is_open & (has_settled(moves, last_moves, family.has_true_curvature) | is_quadratic)
        is_open &= ~is_reached
        last_moves = moves
        if not is_open.any():
            break
    return _Summit(eta, is_separated, is_reached, within)


def maximum_within(terms: BesideEffects, y: Family, start: np.ndarray | None = None) -> Estimates:
    """As `maximum_likelihood`, with the intercept's place left empty. It has no use for a `start`."""
    plain = Within.of(Absorber(terms.effects, y.weights, terms.threads), terms.x)
    summit = _climb(plain, y)

    weights = np.where(summit.is_separated, 0, y.fishers_weights(summit.eta))
    fitted = plain.absorber.split(summit.eta)  # which the terms and the effects make exactly
    values, of_all_rows = weighted_fit(plain.x, y.weights, fitted.residuals)
    nearly_within = plain.x if summit.is_separated.any() else summit.within.x
    deciding = Within.of(summit.within.absorber.with_weights(weights), nearly_within)  # by the rows not separated
    curvature = Curvature.of(deciding.x.products(weights, weights)[0])

    has_values = summit.is_reached & fitted.has_converged & deciding.has_converged
    is_collinear = ~of_all_rows.is_kept & plain.has_converged[:, None]
    is_separated = separated_terms(terms.to_units, curvature, is_collinear) & has_values[:, None]
    values[~has_values] = np.nan
    return Estimates(
        values=values,
        is_collinear=is_collinear,
        is_separated=is_separated & ~is_collinear,
        converged=has_values & ~(is_separated.any(axis=1) & (is_collinear | is_separated).all(axis=1)),
        eta=summit.eta,
        next_start=values,
        inverse_root=curvature.inverse_root(),
        within=deciding,
        effects=plain.effects_beside(values, fitted),
    )
