"""Least squares on the dummies of some effects, which may have millions of levels.

The effect with the most levels is taken out exactly, by its means. The others are then solved by conjugate gradients,
with one pass over the rows for each step. A few steps do if the levels are well connected. If progress is slow, an
approximate Cholesky factor guides the further steps. All the groups of a batch take each step together.
"""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from duckstat.numerics.effects import Effects
from duckstat.numerics.laplacians import ApproximateCholesky
from duckstat.runtime.intrinsics import borrowed
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import interruptible, map_on_threads

PRECISE = 1e-18  # the sum of the squared errors that are left, as a share of that of the residuals
_LEAST_SHARE = 1e-6  # of a column's squares. Residuals count as having this much, or a perfect fit could never end.
_TOO_SMALL = 1e-270  # a sum of squares whose errors would underflow
_MOST_STEPS = 2000
_STEPS_TO_JUDGE = 5
_GOOD_PROGRESS = 1e-3  # the share of the squared errors that those steps may leave
_WORTH_THREADS = 100_000  # rows


class _Rows(NamedTuple):
    """A run is the rows of one level of the effect with the most."""

    run_starts: np.ndarray
    run_shares: np.ndarray  # 1 over each run's weight, or 0
    weights: np.ndarray


@inlined
def _sum_of_effects(others: tuple, effects: np.ndarray, row: int) -> float:
    total = 0.0
    for levels in others:
        total += effects[levels[row]]
    return total


@compiled
def _center_runs(rows: _Rows, values: np.ndarray, out: np.ndarray, means: np.ndarray) -> None:
    """Each run is first measured from its own first value, so that one which is constant becomes exactly 0."""
    starts, shares, weights = borrowed(rows)
    for run in range(len(shares)):
        own = range(np.uint64(starts[run]), np.uint64(starts[run + 1]))
        origin = values[starts[run]]
        total = 0.0
        for row in own:
            total += weights[row] * (values[row] - origin)
        mean = total * shares[run]
        for row in own:
            out[row] = values[row] - origin - mean
        means[run] = origin + mean


@compiled
def _add_to_levels(others: tuple, weights: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    others, sums = borrowed((others, sums))
    for row in range(len(values)):
        for levels in others:
            sums[levels[row]] += weights[row] * values[row]


@compiled
def _add_centred_effects(rows: _Rows, others: tuple, effects: np.ndarray, sums: np.ndarray) -> None:
    """Add to each level what its rows get from the effects, less their runs' means."""
    (starts, shares, weights), others, effects, sums = borrowed((rows, others, effects, sums))
    for run in range(len(shares)):
        own = range(np.uint64(starts[run]), np.uint64(starts[run + 1]))
        total = 0.0
        for row in own:
            total += weights[row] * _sum_of_effects(others, effects, row)
        mean = total * shares[run]
        for row in own:
            value = weights[row] * (_sum_of_effects(others, effects, row) - mean)
            for levels in others:
                sums[levels[row]] += value


@compiled
def _subtract_centred_effects(
    rows: _Rows, others: tuple, effects: np.ndarray, values: np.ndarray, means: np.ndarray
) -> None:
    (starts, shares, weights), others, effects = borrowed((rows, others, effects))
    for run in range(len(shares)):
        own = range(np.uint64(starts[run]), np.uint64(starts[run + 1]))
        total = 0.0
        for row in own:
            total += weights[row] * _sum_of_effects(others, effects, row)
        mean = total * shares[run]
        for row in own:
            values[row] -= _sum_of_effects(others, effects, row) - mean
        means[run] -= mean


def _quotient(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros(len(denominator)), where=denominator > 0)


class Split(NamedTuple):
    """A column as its effects and the rest."""

    residuals: np.ndarray
    effects: list[np.ndarray]
    has_converged: np.ndarray  # in each group
    squares_within_runs: np.ndarray  # in each group. The residuals' errors are in proportion to these.


class Absorber:
    """Takes the effects out of columns, under one set of weights, which may be 0.

    A design `is_hard` once it has proved to be so poorly connected that it needs the Cholesky factors.
    """

    def __init__(self, effects: Effects, weights: np.ndarray, threads: int = 0, is_hard: bool = False) -> None:
        self.effects = effects
        self.weights = np.ascontiguousarray(weights, float)
        self._threads = threads if len(weights) >= _WORTH_THREADS else 0
        self._is_hard = is_hard
        run_weights = np.add.reduceat(self.weights, effects.run_starts[:-1])
        self._rows = _Rows(effects.run_starts, _quotient(1, run_weights), self.weights)
        self._level_weights = self._sums_of_levels(None) if effects.others else np.empty(0)
        self._factors: list[ApproximateCholesky] = []
        self._factoring = threading.Lock()

    def with_weights(self, weights: np.ndarray) -> Self:
        return type(self)(self.effects, weights, self._threads, self._is_hard)

    def _sums_of_levels(self, values: np.ndarray | None) -> np.ndarray:
        sums = np.zeros(len(self.effects.owners_of_others))
        values = np.broadcast_to(1.0, len(self.weights)) if values is None else values
        _add_to_levels(self.effects.others_together, self.weights, values, sums)
        return sums

    def _by_factors(self, gradient: np.ndarray) -> np.ndarray:
        """Each other effect is solved as if it were the only one."""
        with self._factoring:
            self._factors = self._factors or [
                ApproximateCholesky.beyond_hubs(self._rows.run_starts, levels.of_row, self.weights, len(levels))
                for levels in self.effects.others
            ]
        parts = self.effects.of_each_other(gradient)
        return np.concatenate([factor.solve(part) for factor, part in zip(self._factors, parts, strict=True)])

    def _by_weights(self, gradient: np.ndarray) -> np.ndarray:
        return _quotient(gradient, self._level_weights)

    def _solve(self, gradient: np.ndarray, squares: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """The other effects, and whether each group has converged. `squares` are those that the runs leave."""
        owners = self.effects.owners_of_others

        def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return np.bincount(owners, a * b, len(squares))

        guide: Callable[[np.ndarray], np.ndarray] = self._by_factors if self._is_hard else self._by_weights
        solution = np.zeros(len(gradient))
        direction = np.zeros(len(gradient))
        least_squares = _LEAST_SHARE * squares
        is_open = np.ones(len(squares), bool)
        history = [np.zeros(len(squares))]  # of the squared errors
        for _ in interruptible(range(_MOST_STEPS)):
            guided = guide(gradient)
            errors = dot(gradient, guided)
            is_open &= errors > tolerance * np.maximum(squares, least_squares)
            if not is_open.any():
                break
            is_slow = len(history) > _STEPS_TO_JUDGE and (errors > _GOOD_PROGRESS * history[-_STEPS_TO_JUDGE])[is_open]
            if guide == self._by_weights and np.any(is_slow):
                self._is_hard = True
                guide = self._by_factors
                history = history[:1]
                continue
            direction = guided + _quotient(errors * is_open, history[-1])[owners] * direction
            product = np.zeros(len(direction))
            _add_centred_effects(self._rows, self.effects.others_together, direction, product)
            lengths = _quotient(errors * is_open, dot(direction, product))
            solution += lengths[owners] * direction
            gradient = gradient - lengths[owners] * product
            squares = squares - lengths * errors
            history = [*history[-_STEPS_TO_JUDGE:], errors]
        return solution, ~is_open

    def split(self, values: np.ndarray, tolerance: float = PRECISE, out: np.ndarray | None = None) -> Split:
        effects = self.effects
        residuals = np.empty(len(values)) if out is None else out
        means = np.empty(len(self._rows.run_shares))
        _center_runs(self._rows, np.ascontiguousarray(values, float), residuals, means)
        squares = effects.rows.weighted_squares(self.weights, residuals)
        is_in_range = np.isfinite(squares)
        if (is_tiny := squares < _TOO_SMALL).any():
            is_in_range &= ~is_tiny | ~effects.rows.any((residuals != 0) & (self.weights > 0))
        if not effects.others:
            return Split(residuals, [means], is_in_range, squares)
        solution, has_converged = self._solve(self._sums_of_levels(residuals), squares, tolerance)
        _subtract_centred_effects(self._rows, effects.others_together, solution, residuals, means)
        estimates = effects.of_each_other(solution)
        estimates.insert(effects.most, means)
        return Split(residuals, estimates, has_converged & is_in_range, squares)

    def split_all(self, columns: Sequence[np.ndarray], tolerance: float = PRECISE) -> tuple[np.ndarray, list[Split]]:
        """The first result has the residuals together, in a row for each column."""
        residuals = np.empty((len(columns), len(self.weights)))
        threads = self._threads
        if 1 < threads < len(columns) < 2 * threads:  # a second round would leave some threads idle
            threads = len(columns)

        def split(place: int) -> Split:
            return self.split(columns[place], tolerance, residuals[place])

        return residuals, map_on_threads(split, range(len(columns)), threads)
