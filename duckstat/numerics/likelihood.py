"""Maximum likelihood for models in which each row's likelihood depends on one linear predictor, eta = Xb.

If some direction of b fits some rows ever better and leaves the others alone, the maximum lies at infinity: those rows
are separated (Albert and Anderson, 1984). They are set aside. The others then decide every term that takes no part
in such a direction.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from duckstat.numerics.newton import Curvature, Step, newton_steps
from duckstat.numerics.term_matrix import TermMatrix

_ROWS_FOR_A_ROUGH_START, _SAMPLE_STEP = 100_000, 20
_NEARLY_FITTED = 0.01  # a gain, or a row's score, below which separation is looked for
_CERTAIN = 1e-8  # a score below which a row's outcome is as good as certain
_LEAST_MOVE = 1e-3  # of a row's eta along a direction, for it to count as moved
_MOVED = 0.5  # a separating direction moves its own rows by 1 or more, and the others by nothing
_FAR_OUT = 30  # the eta that a separated row is given at least


class Likelihood(Protocol):
    """The outcomes of some rows, and their distribution."""

    @property
    def side(self) -> np.ndarray:
        """For each row, 1 if its likelihood rises for ever with eta, -1 if it does as eta falls, and else 0."""

    def __getitem__(self, rows: Any) -> Self: ...

    def constant_fit(self) -> float:
        """The best eta if all rows share one. It may be infinite."""

    def at(self, eta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log-likelihood, each row's derivative of it by eta, and minus each row's second derivative."""


@dataclass(frozen=True)
class Estimates:
    """A fit, with an item for the intercept and for each term. `values` is None if nothing can be estimated."""

    values: np.ndarray | None  # to predict with: a collinear term has 0, and a separated one a large stand-in
    is_collinear: np.ndarray
    is_separated: np.ndarray
    converged: bool = False
    std_errors: np.ndarray | None = None
    log_likelihood: float = np.nan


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
        self.log_likelihood, self.scores, self.weights = self.problem.y.at(self.eta)
        self.value = self.log_likelihood - self.problem.penalty @ self.estimates**2 / 2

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
    problem, point = step.point.problem, step.point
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
    side, may_separate, last_move = problem.y.side, not problem.penalty.any(), np.inf
    for step in newton_steps(lambda estimates: _Point(problem, estimates), _Point(problem, start)):
        eta = step.point.eta
        move = np.max(np.abs(problem.x.times(step.change)) / np.maximum(np.abs(eta), 1))
        is_last = move < 1e-8 or last_move / 2 < move < 1e-4  # a small step that does not shrink is only rounding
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
    """The constant fit or, for many rows, the fit of a sample if that is better."""
    constant = np.zeros(problem.x.width)
    constant[0] = problem.y.constant_fit()
    if len(problem.x) < _ROWS_FOR_A_ROUGH_START:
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
    values, no_terms = step.point.estimates + step.change, np.zeros(problem.x.width, bool)
    if not step.curvature.is_kept.all():  # a penalty too slight to show in the curvature still chooses among equal fits
        flat, root = _unweighted(problem.x).flat_directions(), np.sqrt(problem.penalty)
        values -= flat @ np.linalg.lstsq(root[:, None] * flat, root * values)[0]
    return Estimates(
        problem.to_units @ values, no_terms, no_terms, not _lost_rank(step), None, step.point.log_likelihood
    )


def _std_errors(problem: _Problem, curvature: Curvature) -> np.ndarray:
    units = np.diagonal(problem.to_units)  # kept out of the variances, which they could take past a double's range
    mixing = problem.to_units / units[:, None]
    return units * np.sqrt(np.diagonal(mixing @ curvature.inverse() @ mixing.T))


def _separated_terms(problem: _Problem, deciding: Curvature, is_collinear: np.ndarray) -> np.ndarray:
    """Those that take part in a direction which the deciding rows leave free, but the other rows do not."""
    free = deciding.flat_directions()[:, ~is_collinear[~deciding.is_kept]]
    rounding = 1e-9 * np.abs(problem.to_units) @ np.abs(free)
    return np.any(np.abs(problem.to_units @ free) > rounding, axis=1)


def _maximize(problem: _Problem) -> Estimates:
    rest, directions = problem, []
    while isinstance(outcome := _climb(rest, _start(rest)), _Separation):
        directions.append(outcome.direction)
        rest = rest[np.abs(rest.x.times(outcome.direction)) < _MOVED]
        if not len(rest.x) or np.isinf(rest.y.constant_fit()):
            return _no_estimates(problem.x, True)
    if outcome is None:
        return _no_estimates(problem.x, False)

    values = _push_out(problem, outcome.point.estimates + outcome.change, directions)
    is_collinear = is_separated = np.zeros(problem.x.width, bool)
    if not outcome.curvature.is_kept.all():
        deciding, whole = _deciding_rows(outcome), _unweighted(problem.x)
        if deciding.is_kept.sum() > outcome.curvature.is_kept.sum():
            return _no_estimates(problem.x, False)
        is_collinear = ~whole.is_kept & ~deciding.is_kept
        is_separated = _separated_terms(problem, deciding, is_collinear)
        values -= whole.flat_directions() @ np.where(is_collinear, values, 0)[~whole.is_kept]  # collinear ones get 0
    return Estimates(
        values=problem.to_units @ values,
        is_collinear=is_collinear,
        is_separated=is_separated,
        converged=not (is_collinear | is_separated).all(),
        std_errors=_std_errors(problem, outcome.curvature),
        log_likelihood=outcome.point.log_likelihood,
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
    x, side = problem.x, problem.y.side
    is_left, found = np.ones(len(x), bool), []
    for direction in directions:
        is_moved = is_left & (np.abs(x.times(direction)) >= _MOVED)
        is_left &= ~is_moved
        found.append((direction, is_moved))
    for direction, is_moved in reversed(found):
        shortfalls = (_FAR_OUT - side * x.times(values)) / (side * x.times(direction))
        values = values + shortfalls[is_moved].max(initial=0) * direction
    return values


def _standardize(x: TermMatrix, least_scale: float) -> np.ndarray | None:
    """Centre and scale the numbers in place, and return `to_units`. None if a value is too wild to compute beside."""
    to_units, sample = np.eye(x.width), slice(None, None, len(x) // 1000 + 1)
    for column, numbers in zip(x.numeric, x.numbers, strict=True):
        center = np.quantile(numbers[sample], 0.5, method="lower")  # which a wild value cannot move
        numbers -= center
        largest, typical = np.abs(numbers).max(), np.quantile(np.abs(numbers[sample]), 0.75, method="lower")
        if 0 < typical < 1e-150 * largest:  # the squares of the typical values would vanish
            return None
        scale = max(largest, least_scale) or 1
        numbers /= scale
        to_units[0, column], to_units[column, column] = -center / scale, 1 / scale
    return to_units


def maximum_likelihood(x: TermMatrix, y: Likelihood, alpha: float = 0) -> Estimates:
    """Maximise the log-likelihood less alpha·Σb² / 2, which leaves out the intercept. `x.numbers` is overwritten."""
    can_be_fitted = len(x) and np.isfinite(y.constant_fit()) and np.isfinite(x.numbers).all()
    if not can_be_fitted or (to_units := _standardize(x, np.sqrt(alpha / len(x)))) is None:
        no_terms = np.zeros(x.width, bool)
        return Estimates(None, no_terms, no_terms)
    penalty = (np.sqrt(alpha) * np.diagonal(to_units)) ** 2
    penalty[0] = 0
    problem = _Problem(x, y, penalty, to_units)
    return _maximize_with_penalty(problem) if alpha else _maximize(problem)
