"""Maximum likelihood for models in which each row's likelihood depends on one linear predictor, eta = Xb.

If some direction of b fits some rows ever better and leaves the others alone, the maximum lies at infinity: those rows
are separated (Albert and Anderson, 1984). They are set aside. The others then decide every term that takes no part
in such a direction.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from duckstat.numerics.newton import Curvature, Step, has_settled, newton_steps
from duckstat.numerics.standardizing import standardize
from duckstat.numerics.term_matrix import TermMatrix

_ROWS_FOR_A_ROUGH_START = 100_000
_SAMPLE_STEP = 20
_NEARLY_FITTED = 0.01  # a gain, or a row's score, below which separation is looked for
_CERTAIN = 1e-8  # a score below which a row's outcome is as good as certain
_LEAST_MOVE = 1e-3  # of a row's eta along a direction, for it to count as moved
_MOVED = 0.5  # a separating direction moves its own rows by 1 or more, and the others by nothing
FAR_OUT = 30  # the eta that a separated row is given at least


class Likelihood(Protocol):
    """The outcomes of some rows, and their distribution."""

    @property
    def side(self) -> np.ndarray:
        """For each row, 1 if its likelihood rises for ever with eta, -1 if it does as eta falls, and else 0."""

    @property
    def unit(self) -> float:
        """The size of a change in eta that matters."""

    @property
    def weights(self) -> np.ndarray: ...

    def with_weights(self, weights: np.ndarray) -> Self: ...

    def __getitem__(self, rows: Any) -> Self: ...

    def constant_fit(self) -> float:
        """The best eta if all rows share one. It may be infinite."""

    def at(self, eta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log-likelihood, each row's derivative of it by eta, and minus each row's second derivative."""

    def expected_curvature(self, eta: np.ndarray) -> np.ndarray | None:
        """The mean of those over the outcomes that might have been, or None if they do not depend on the outcome."""


@dataclass(frozen=True)
class Information:
    """How precise the estimates are if the dispersion is 1, on the scale that the solver worked in."""

    x: TermMatrix
    estimates: np.ndarray
    inverse_root: np.ndarray  # the lower triangular T for which T'T is their covariance
    to_units: np.ndarray

    def in_units(self, root: np.ndarray) -> np.ndarray:
        """The root of a covariance, for the predictors as they came."""
        return root @ self.to_units.T


@dataclass(frozen=True)
class Estimates:
    """A fit, with an item for the intercept and for each term. `values` is None if nothing can be estimated."""

    values: np.ndarray | None  # to predict with: a collinear term has 0, and a separated one a large stand-in
    is_collinear: np.ndarray
    is_separated: np.ndarray
    converged: bool = False
    eta: np.ndarray | None = None  # of every row
    information: Information | None = None  # a penalized fit has none


def _curvature(x: TermMatrix, weights: np.ndarray, scores: np.ndarray, penalty: Any) -> tuple[np.ndarray, Curvature]:
    """Centring on the rows that carry weight keeps the matrix well-conditioned, wherever the other rows lie."""
    gram, gradient, means = x.centred_products(weights, scores)
    basis = np.eye(x.width)
    basis[0] -= means
    return gradient, Curvature(gram + penalty * np.eye(x.width), basis)


def _unweighted(x: TermMatrix, is_used: np.ndarray | bool = True) -> Curvature:
    return _curvature(x, np.where(is_used, np.ones(len(x)), 0), np.zeros(len(x)), 0)[1]


@dataclass(frozen=True)
class _Problem:
    x: TermMatrix
    y: Likelihood
    penalty: np.ndarray  # the objective is the log-likelihood less Σ penalty·b² / 2
    to_units: np.ndarray  # takes estimates for x, which is standardized, to those for the predictors as they came

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, x=self.x[rows], y=self.y[rows])


@dataclass
class _Point:
    problem: _Problem
    estimates: np.ndarray
    value: float = field(init=False)

    def __post_init__(self) -> None:
        self.eta = self.problem.x.times(self.estimates)
        log_likelihood, self.scores, self.weights = self.problem.y.at(self.eta)
        self.value = log_likelihood - self.problem.penalty @ self.estimates**2 / 2

    def derivatives(self) -> tuple[np.ndarray, Curvature]:
        penalty = self.problem.penalty
        gradient, curvature = _curvature(self.problem.x, self.weights, self.scores, penalty)
        return gradient - penalty * self.estimates, curvature


def _separate_along(problem: _Problem, suspects: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
    """A direction near `guess` that moves some suspects to their own side and no other row, if there is one."""
    while suspects.any():
        others = _unweighted(problem.x, ~suspects)
        direction = others.flat_directions() @ guess[~others.is_kept]
        moves = problem.x.times(direction)
        is_moved = suspects & (problem.y.side * moves > _LEAST_MOVE)
        if (is_moved == suspects).all():
            is_exact = np.abs(moves[~suspects]).max(initial=0) < 1e-6 * np.abs(moves[suspects]).min()
            return direction / np.abs(moves[suspects]).min() if is_exact else None
        suspects = is_moved
    return None


def _separating_direction(step: Step[_Point]) -> np.ndarray | None:
    """It moves each row that it separates by 1 or more. Newton's steps, and so the estimates, soon point that way."""
    problem = step.point.problem
    point = step.point
    suspects = (problem.y.side != 0) & (np.abs(point.scores) < _NEARLY_FITTED)
    summed_sides = problem.x.centred_products(np.ones(len(suspects)), np.where(suspects, problem.y.side, 0))[1]
    for guess in (step.change, point.estimates, summed_sides):
        if (direction := _separate_along(problem, suspects, guess)) is not None:
            return direction
    return None


@dataclass(frozen=True)
class _Separation:
    direction: np.ndarray


def _climb(problem: _Problem, start: np.ndarray) -> Step[_Point] | _Separation | None:
    """The last step to the maximum, or a direction that separates rows, or None if neither was found.

    Steps are judged by how far they move eta. Their gain would mislead: while one wild row is being fitted ever
    better, it is as tiny as at the maximum.
    """
    side = problem.y.side
    may_separate = not problem.penalty.any()
    last_move = np.inf
    for step in newton_steps(lambda estimates: _Point(problem, estimates), _Point(problem, start)):
        eta = step.point.eta
        move = np.max(np.abs(problem.x.times(step.change)) / np.maximum(np.abs(eta), problem.y.unit))
        is_last = has_settled(move, last_move)
        if may_separate and (side * eta > 0).all():
            return _Separation(step.point.estimates / np.min(side * eta))
        is_drifting = step.gain < _NEARLY_FITTED and move > max(last_move / 2, 1e-4)
        is_stuck = is_last and not step.curvature.is_kept.all()
        if may_separate and (is_drifting or is_stuck) and (direction := _separating_direction(step)) is not None:
            return _Separation(direction)
        if is_last:
            return step
        last_move = move
    return None


def _start(problem: _Problem) -> np.ndarray:
    """The constant fit or, for many rows, the fit of a sample if that is better.

    With many terms a sample saves nothing, since solving then costs more than a pass over the rows.
    """
    constant = np.zeros(problem.x.width)
    if problem.x.has_intercept:
        constant[0] = problem.y.constant_fit()
    elif not np.isfinite(_Point(problem, constant).value):  # under an inverse link, so come as near to it as may be
        ones = np.ones(len(problem.x))
        gradient, curvature = _curvature(problem.x, ones, ones * problem.y.constant_fit(), 0)
        constant, _ = curvature.step(gradient)
    if len(problem.x) < max(_ROWS_FOR_A_ROUGH_START, 10 * problem.x.width**2):
        return constant
    sample = replace(problem[::_SAMPLE_STEP], penalty=problem.penalty / _SAMPLE_STEP)
    rough = _climb(sample, constant)
    if isinstance(rough, Step) and _Point(problem, rough.point.estimates).value > _Point(problem, constant).value:
        return rough.point.estimates
    return constant


def _no_estimates(x: TermMatrix, is_separated: bool) -> Estimates:
    is_kept = _unweighted(x).is_kept
    return Estimates(None, ~is_kept, is_kept & is_separated)


def _lost_rank(step: Step[_Point]) -> bool:
    """Whether a column was skipped that is collinear only among the rows which still carry weight."""
    is_kept = step.curvature.is_kept
    return not is_kept.all() and is_kept.sum() < _unweighted(step.point.problem.x).is_kept.sum()


def _maximize_with_penalty(problem: _Problem) -> Estimates:
    step = _climb(problem, _start(problem))
    if not isinstance(step, Step):
        return _no_estimates(problem.x, False)
    values = step.point.estimates + step.change
    no_terms = np.zeros(problem.x.width, bool)
    if not step.curvature.is_kept.all():  # a penalty too slight to show in the curvature still chooses among equal fits
        flat = _unweighted(problem.x).flat_directions()
        root = np.sqrt(problem.penalty)
        values -= flat @ np.linalg.lstsq(root[:, None] * flat, root * values)[0]
    return Estimates(problem.to_units @ values, no_terms, no_terms, not _lost_rank(step), problem.x.times(values))


def _fishers_curvature(last: Step[_Point]) -> Curvature:
    problem = last.point.problem
    weights = problem.y.expected_curvature(last.point.eta)
    return last.curvature if weights is None else _curvature(problem.x, weights, last.point.scores, 0)[1]


def separated_terms(to_units: np.ndarray, deciding: Curvature, is_collinear: np.ndarray) -> np.ndarray:
    """Those that take part in a direction which the deciding rows leave free, but the other rows do not."""
    free = deciding.flat_directions()[:, ~is_collinear[~deciding.is_kept]]
    rounding = 1e-7 * np.abs(to_units) @ np.abs(free)
    return np.any(np.abs(to_units @ free) > rounding, axis=1)


def _maximize(problem: _Problem, start: np.ndarray | None) -> Estimates:
    rest = problem
    directions = []
    while isinstance(outcome := _climb(rest, _start(rest) if start is None else start), _Separation):
        start = None
        directions.append(outcome.direction)
        rest = rest[np.abs(rest.x.times(outcome.direction)) < _MOVED]
        if not len(rest.x) or np.isinf(rest.y.constant_fit()):
            return _no_estimates(problem.x, True)
    if outcome is None:
        return _no_estimates(problem.x, False)

    values = _push_out(problem, outcome.point.estimates + outcome.change, directions)
    is_collinear = is_separated = np.zeros(problem.x.width, bool)
    if not outcome.curvature.is_kept.all():
        deciding = _deciding_rows(outcome)
        whole = _unweighted(problem.x)
        if deciding.is_kept.sum() > outcome.curvature.is_kept.sum():
            return _no_estimates(problem.x, False)
        is_collinear = ~whole.is_kept & ~deciding.is_kept
        is_separated = separated_terms(problem.to_units, deciding, is_collinear)
        values = whole.zeroed(values, is_collinear)
    return Estimates(
        values=problem.to_units @ values,
        is_collinear=is_collinear,
        is_separated=is_separated,
        converged=not (is_collinear | is_separated).all(),
        eta=problem.x.times(values),
        information=Information(problem.x, values, _fishers_curvature(outcome).inverse_root(), problem.to_units),
    )


def _deciding_rows(step: Step[_Point]) -> Curvature:
    """Of the rows that decide the estimates. Rows that are fitted too well to move a step are as good as separated."""
    problem = step.point.problem
    if _lost_rank(step):
        return _unweighted(problem.x, (problem.y.side == 0) | (np.abs(step.point.scores) > _CERTAIN))
    return _unweighted(problem.x)


def _push_out(problem: _Problem, values: np.ndarray, directions: list[np.ndarray]) -> np.ndarray:
    """Go along each direction until its rows are all but certain.

    They are taken in reverse, since an earlier direction does not move the rows that were found later.
    """
    x = problem.x
    side = problem.y.side
    is_left = np.ones(len(x), bool)
    found = []
    for direction in directions:
        is_moved = is_left & (np.abs(x.times(direction)) >= _MOVED)
        is_left &= ~is_moved
        found.append((direction, is_moved))
    for direction, is_moved in reversed(found):
        shortfalls = (FAR_OUT - side * x.times(values)) / (side * x.times(direction))
        values = values + shortfalls[is_moved].max(initial=0) * direction
    return values


def maximum_likelihood(x: TermMatrix, y: Likelihood, alpha: float = 0, near: Estimates | None = None) -> Estimates:
    """Maximise the log-likelihood less alpha·Σb² / 2, which leaves out the intercept. `near` is a similar fit of x."""
    standardized = None
    if len(x) > 0 and np.isfinite(y.constant_fit()):
        standardized = standardize(x, np.sqrt(alpha / y.weights.sum()))
    if standardized is None:
        no_terms = np.zeros(x.width, bool)
        return Estimates(None, no_terms, no_terms)
    scaled_x, to_units = standardized
    mean_weight = y.weights.mean()  # the solver's thresholds are for weights near 1
    penalty = (np.sqrt(alpha / mean_weight) * np.diagonal(to_units)) ** 2
    penalty[0] = 0
    problem = _Problem(scaled_x, y if mean_weight == 1 else y.with_weights(y.weights / mean_weight), penalty, to_units)
    if alpha:
        return _maximize_with_penalty(problem)
    start = near.information.estimates if near and near.information and not near.is_separated.any() else None
    fit = _maximize(problem, start)
    if fit.information is None:
        return fit
    return replace(
        fit, information=replace(fit.information, inverse_root=fit.information.inverse_root / np.sqrt(mean_weight))
    )
