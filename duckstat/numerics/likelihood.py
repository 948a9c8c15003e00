"""Maximum likelihood, in many groups at once, for models in which a row's likelihood depends on eta = Xb.

Rows that are separated are set aside. The others then decide every term that takes no part in the separation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from duckstat.numerics.families import Family
from duckstat.numerics.inference import if_positive
from duckstat.numerics.matrices import diagonals, times_vectors
from duckstat.numerics.newton import Curvature, Step, climb, has_settled
from duckstat.numerics.separation import curvature_of, is_moved_by, pushed_out, separated_terms, separating_directions
from duckstat.numerics.standardizing import Standardized
from duckstat.numerics.term_matrix import TermMatrix
from duckstat.numerics.within import Within
from duckstat.runtime.threads import interruptible

_ROWS_FOR_A_ROUGH_START = 100_000
_SAMPLE_STEP = 20
_NEARLY_FITTED = 0.01  # a gain, or a row's score, below which separation is looked for
_CERTAIN = 1e-8  # a score below which a row's outcome is as good as certain


@dataclass(frozen=True)
class Estimates:
    """Each group's fit, with an item for the intercept and for each term."""

    values: np.ndarray  # to predict with: 0 for a collinear term, a large stand-in for a separated one, or all NaN
    is_collinear: np.ndarray
    is_separated: np.ndarray
    converged: np.ndarray
    eta: np.ndarray  # of every row
    next_start: np.ndarray  # for a similar fit of the same terms, or NaN
    # For the standardized terms, the lower triangular T for which T'T is their covariance if the dispersion is 1.
    # A penalized fit has none.
    inverse_root: np.ndarray | None = None
    within: Within | None = None  # if effects are absorbed, the terms to which that root belongs
    effects: Sequence[np.ndarray] = ()  # and the estimates of their levels

    @property
    def has_values(self) -> np.ndarray:
        return ~np.isnan(self.values[:, 0])


Maximizer = Callable[..., Estimates]  # of terms, a family and a `start`


@dataclass(frozen=True)
class _Problem:
    x: TermMatrix
    family: Family
    penalty: np.ndarray  # the objective is the log-likelihood less Σ penalty·b² / 2

    def __getitem__(self, groups: np.ndarray) -> Self:
        return type(self)(self.x[groups], self.family[groups], self.penalty[groups])

    def where(self, is_kept: np.ndarray) -> Self:
        """Only some rows."""
        rows = np.flatnonzero(is_kept)
        groups = self.x.groups.where(is_kept)
        return type(self)(self.x.of_rows(rows, groups), self.family.of_rows(rows, groups), self.penalty)

    @cached_property
    def unweighted(self) -> Curvature:
        return curvature_of(self.x, np.ones(len(self.x)))

    def at(self, estimates: np.ndarray) -> "_Point":
        eta = self.x.times(estimates)
        log_likelihood, scores, weights = self.family.at(eta)
        return _Point(self, estimates, log_likelihood - np.vecdot(self.penalty, estimates**2) / 2, eta, scores, weights)


@dataclass
class _Point:
    problem: _Problem
    estimates: np.ndarray
    value: np.ndarray
    eta: np.ndarray
    scores: np.ndarray
    weights: np.ndarray

    def __getitem__(self, groups: np.ndarray) -> "_Point":
        _, rows = self.problem.x.groups.take(groups)
        of_rows = self.eta[rows], self.scores[rows], self.weights[rows]
        return _Point(self.problem[groups], self.estimates[groups], self.value[groups], *of_rows)

    def moved_to(self, estimates: np.ndarray) -> "_Point":
        return self.problem.at(estimates)

    def derivatives(self) -> tuple[np.ndarray, Curvature]:
        x = self.problem.x
        penalty = self.problem.penalty
        centers = x.centers(self.weights)
        grams, gradient = x.products(self.weights, self.scores, centers)
        grams[:, range(x.width), range(x.width)] += penalty
        return gradient - penalty * self.estimates, Curvature.of(grams, centers)


def _separating_directions(step: Step[_Point], is_doubtful: np.ndarray) -> np.ndarray:
    """NaN where none is found. Newton's steps, and so the estimates, soon point that way."""
    point = step.point
    x = point.problem.x
    side = point.problem.family.side
    margins = x.groups.minima(side * point.eta)
    directions = point.estimates / if_positive(margins)[:, None]  # which separate all the rows
    if (is_doubtful := is_doubtful & ~(margins > 0)).any():
        groups, rows = x.groups.take(is_doubtful)
        suspects = (side[rows] != 0) & (np.abs(point.scores[rows]) < _NEARLY_FITTED)
        if suspects.any():
            guesses = [step.change[is_doubtful], point.estimates[is_doubtful]]
            directions[is_doubtful] = separating_directions(x.of_rows(rows, groups), side[rows], suspects, guesses)
    return directions


class _Summit(NamedTuple):
    last: Step[_Point]
    is_reached: np.ndarray
    directions: np.ndarray  # that separate rows, which a group may have found instead. The others have NaN.


def _climb(start: _Point) -> _Summit:
    """Steps are judged by how far they move eta.

    Their gain would mislead: while one wild row is being fitted ever better, it is as tiny as at the maximum.
    """
    may_separate = not start.problem.penalty.any() and start.problem.family.side.any()
    last_moves = np.full(len(start.value), np.inf)
    directions = np.full(start.estimates.shape, np.nan)

    def should_stop(step: Step[_Point], places: np.ndarray) -> np.ndarray:
        x = step.point.problem.x
        moves = x.groups.maxima(
            np.abs(x.times(step.change)) / np.maximum(np.abs(step.point.eta), step.point.problem.family.unit)
        )
        is_last = has_settled(moves, last_moves[places], step.point.problem.family.has_true_curvature)
        if may_separate:
            is_drifting = (step.gain < _NEARLY_FITTED) & (moves > np.maximum(last_moves[places] / 2, 1e-4))
            is_stuck = is_last & (step.curvature.rank < x.width)
            if is_stuck.any():
                is_stuck &= _lost_rank(step)
            directions[places] = _separating_directions(step, is_drifting | is_stuck)
        last_moves[places] = moves
        return is_last | ~np.isnan(directions[places, 0])

    last, was_stopped = climb(start, should_stop)
    directions[~was_stopped] = np.nan
    return _Summit(last, was_stopped & np.isnan(directions[:, 0]), directions)


def _constant_start(problem: _Problem) -> np.ndarray:
    x = problem.x
    start = np.zeros((len(x.groups), x.width))
    if x.has_intercept:
        start[:, 0] = problem.family.constant_fit()
    elif not np.isfinite(problem.at(start).value).all():  # under an inverse link, so come as near to it as may be
        ones = np.ones(len(x))
        grams, gradient = x.products(ones, ones * x.groups.spread(problem.family.constant_fit()))
        start, _ = Curvature.of(grams).step(gradient)
    return start


def _start(problem: _Problem, given: np.ndarray | None = None) -> _Point:
    """Where no start is given, the constant fit or, for many rows, the fit of a sample if that is better.

    With many terms a sample saves nothing, since solving then costs more than a pass over the rows.
    """
    x = problem.x
    if given is not None and not np.isnan(given).all():
        return problem.at(np.where(np.isnan(given), _constant_start(problem), given))
    constant = problem.at(_constant_start(problem))
    if x.groups.sizes.min() < max(_ROWS_FOR_A_ROUGH_START, 10 * x.width**2):
        return constant
    is_sampled = np.zeros(len(x), bool)
    is_sampled[::_SAMPLE_STEP] = True
    sample = replace(problem.where(is_sampled), penalty=problem.penalty / _SAMPLE_STEP)
    summit = _climb(sample.at(constant.estimates))
    is_far_out = np.abs(summit.directions) > 0.5  # as is a rare level that has only one outcome in the sample
    rough = problem.at(np.where(is_far_out, constant.estimates, summit.last.point.estimates))
    has_ended = summit.is_reached | is_far_out.any(axis=1)
    return rough if (has_ended & (rough.value > constant.value)).all() else constant


def _lost_rank(step: Step[_Point]) -> np.ndarray:
    """Whether a column was skipped that is collinear only among the rows which still carry weight."""
    if step.curvature.is_kept.all():
        return np.zeros(len(step.gain), bool)
    return step.curvature.rank < step.point.problem.unweighted.rank


def _maximize_with_penalty(problem: _Problem, to_units: np.ndarray) -> Estimates:
    last, is_reached, _ = _climb(_start(problem))
    values = np.where(is_reached[:, None], last.point.estimates + last.change, np.nan)
    # A penalty too slight to show in the curvature still chooses among equal fits.
    if len(places := np.flatnonzero(is_reached & (last.curvature.rank < problem.x.width))):
        flat = problem[places].unweighted.flat_directions()
        for group, directions in interruptible(zip(places, flat, strict=True)):
            directions = directions[:, directions.any(axis=0)]
            root = np.sqrt(problem.penalty[group])
            values[group] -= directions @ np.linalg.lstsq(root[:, None] * directions, root * values[group])[0]
    no_terms = np.zeros(values.shape, bool)
    converged = is_reached & ~_lost_rank(last)
    return Estimates(times_vectors(to_units, values), no_terms, no_terms, converged, problem.x.times(values), values)


class _FinalClimb(NamedTuple):
    last: Step[_Point]  # on the rows that are not separated
    is_reached: np.ndarray
    is_all_separated: np.ndarray
    directions: list[np.ndarray]  # in the order in which they were found, with 0 in a group that had no more


def _climb_past_separation(problem: _Problem, start: np.ndarray | None) -> _FinalClimb:
    """Set aside the rows that a direction separates, and climb again on the rest."""
    x = problem.x
    last, is_reached, found = _climb(_start(problem, start))
    estimates = last.point.estimates.copy()
    is_all_separated = np.zeros(len(estimates), bool)
    is_left = np.ones(len(x), bool)
    directions = []
    while (has_direction := ~np.isnan(found[:, 0])).any():
        directions.append(np.nan_to_num(found))
        is_left &= ~is_moved_by(x, directions[-1])
        rest = problem.where(is_left)
        is_all_separated |= has_direction & ~np.isfinite(rest.family.constant_fit())
        found[:] = np.nan
        if len(places := np.flatnonzero(has_direction & ~is_all_separated)):
            own_last, is_reached[places], found[places] = _climb(rest[places].at(estimates[places]))
            estimates[places] = own_last.point.estimates
    if directions:
        last = Step.starting_at(problem.where(is_left).at(estimates))
    return _FinalClimb(last, is_reached, is_all_separated, directions)


def _deciding_rows(step: Step[_Point]) -> Curvature:
    """Of the rows that decide the estimates. Rows that are fitted too well to move a step are as good as separated."""
    x = step.point.problem.x
    if not (lost_rank := _lost_rank(step)).any():
        return step.point.problem.unweighted
    is_uncertain = (step.point.problem.family.side == 0) | (np.abs(step.point.scores) > _CERTAIN)
    return curvature_of(x, is_uncertain | ~x.groups.spread(lost_rank))


def _fishers_curvature(last: Step[_Point]) -> Curvature:
    weights = last.point.problem.family.expected_curvature(last.point.eta)
    return last.curvature if weights is None else curvature_of(last.point.problem.x, weights)


class _Verdict(NamedTuple):
    has_values: np.ndarray
    is_collinear: np.ndarray
    is_separated: np.ndarray


def _judge_terms(
    last: Step[_Point],
    of_all_rows: Curvature,
    is_reached: np.ndarray,
    is_all_separated: np.ndarray,
    to_units: np.ndarray,
) -> _Verdict:
    """A term that no rows can decide is collinear. One that only separated rows could is separated."""
    deciding = _deciding_rows(last)
    has_values = is_reached & (deciding.rank <= last.curvature.rank)
    is_collinear = ~of_all_rows.is_kept & ~(deciding.is_kept & has_values[:, None])
    is_separated = separated_terms(to_units, deciding, is_collinear) & has_values[:, None]
    return _Verdict(has_values, is_collinear, is_separated | (of_all_rows.is_kept & is_all_separated[:, None]))


def _maximize(problem: _Problem, to_units: np.ndarray, start: np.ndarray | None) -> Estimates:
    x = problem.x
    last, is_reached, is_all_separated, directions = _climb_past_separation(problem, start)
    values = last.point.estimates + last.change
    if directions:
        values = pushed_out(x, problem.family.side, values, directions)

    has_values = is_reached.copy()
    is_collinear = np.zeros(values.shape, bool)
    is_separated = np.zeros(values.shape, bool)
    if len(places := np.flatnonzero(~is_reached | (last.curvature.rank < x.width))):
        of_all_rows = problem[places].unweighted
        verdict = _judge_terms(
            last[places], of_all_rows, is_reached[places], is_all_separated[places], to_units[places]
        )
        has_values[places], is_collinear[places], is_separated[places] = verdict
        values[places] = of_all_rows.zeroed(values[places], verdict.is_collinear)
    values[~has_values] = np.nan

    return Estimates(
        values=times_vectors(to_units, values),
        is_collinear=is_collinear,
        is_separated=is_separated,
        converged=has_values & ~(is_collinear | is_separated).all(axis=1),
        eta=x.times(values),
        next_start=np.where(is_separated.any(axis=1, keepdims=True), np.nan, values),
        inverse_root=_fishers_curvature(last).inverse_root(),
    )


def maximum_likelihood(terms: Standardized, y: Family, alpha: float = 0, start: np.ndarray | None = None) -> Estimates:
    """Maximise the log-likelihood less alpha·Σb² / 2, without the intercept. Each constant fit must be finite."""
    mean_weights = y.total_weight / y.groups.sizes
    if (mean_weights != 1).any():  # the solver's thresholds are for weights near 1
        y = replace(y, weights=y.weights / y.groups.spread(mean_weights))
    penalty = (np.sqrt(alpha / mean_weights)[:, None] * diagonals(terms.to_units)) ** 2
    penalty[:, 0] = 0
    problem = _Problem(terms.x, y, penalty)
    if alpha:
        return _maximize_with_penalty(problem, terms.to_units)
    fit = _maximize(problem, terms.to_units, start)
    return replace(fit, inverse_root=fit.inverse_root / np.sqrt(mean_weights)[:, None, None])
