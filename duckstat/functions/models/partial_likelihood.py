"""Cox's partial likelihood, with Efron's treatment of ties, and Harrell's concordance."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from duckstat.declare import compiled, inlined, interruptible
from duckstat.numerics.matrices import column_lengths
from duckstat.numerics.newton import Curvature, Step, newton_steps
from duckstat.numerics.sorting import argsort
from duckstat.numerics.standardizing import standardize
from duckstat.numerics.term_matrix import TermMatrix

_DRIFTING_STEPS = 50  # after so many steps that gain nothing and yet move eta, the maximum is taken to be at infinity
_ROUNDING = 1e-11  # of a term's information, as a share of the sums that it is the difference of


@dataclass(frozen=True)
class Cohort:
    """Rows from the latest time to the earliest, so that those at risk at a time are all the rows so far."""

    x: TermMatrix
    event: np.ndarray
    ends: np.ndarray  # where the rows of each distinct time end

    @classmethod
    def of(cls, x: TermMatrix, time: np.ndarray, event: np.ndarray) -> Self:
        order = argsort(-time)
        time = time[order]
        return cls(x[order], event[order], np.flatnonzero(np.r_[time[1:] != time[:-1], True]) + 1)


class _RiskSets(NamedTuple):
    """An item for each time. Risks are exp(eta - shift), where the shift is the largest eta at risk."""

    shift: np.ndarray
    hazard: np.ndarray  # Σ 1 / d over the time's events, where d is the total risk less the share f of the events' own
    relief: np.ndarray  # Σ f / d
    squares: np.ndarray  # Σ 1 / d², Σ f / d² and Σ f² / d²


@compiled
def _fill_risk_sets(eta: np.ndarray, event: np.ndarray, ends: np.ndarray, out: tuple) -> float:
    """Returns the log-likelihood."""
    shifts, hazard, relief, squares = out
    start, shift, total, value = 0, eta[0], 0.0, 0.0
    for time in range(len(ends)):
        stop = ends[time]
        new_shift = max(shift, eta[start:stop].max())
        total, shift, of_events, events = total * np.exp(shift - new_shift), new_shift, 0.0, 0
        for row in range(start, stop):
            risk = np.exp(eta[row] - shift)
            total += risk
            if event[row]:
                of_events, events, value = of_events + risk, events + 1, value + (eta[row] - shift)
        for number in range(events):
            share = number / events
            inverse = 1 / (total - share * of_events)
            value += np.log(inverse)
            hazard[time] += inverse
            relief[time] += share * inverse
            squares[time, 0] += inverse**2
            squares[time, 1] += share * inverse**2
            squares[time, 2] += (share * inverse) ** 2
        shifts[time], start = shift, stop
    return value


@compiled
def _expected_events(eta: np.ndarray, event: np.ndarray, ends: np.ndarray, sets: tuple, out: np.ndarray) -> None:
    """Each row's risk times the hazard up to its time."""
    shifts, hazard, relief, _ = sets
    cumulative, shift = 0.0, shifts[-1]
    for time in range(len(ends) - 1, -1, -1):
        cumulative, shift = cumulative * np.exp(shifts[time] - shift) + hazard[time], shifts[time]
        for row in range(ends[time - 1] if time else 0, ends[time]):
            out[row] = np.exp(eta[row] - shift) * (cumulative - relief[time] if event[row] else cumulative)


@inlined
def _add_row(x: tuple, row: int, risk: float, total: np.ndarray) -> None:
    numeric, numbers, hot, hot_values = x
    for index in range(len(numeric)):
        total[numeric[index]] += risk * numbers[index, row]
    for slot in range(hot.shape[1]):
        if hot[row, slot] >= 0:
            total[hot[row, slot]] += risk * hot_values[row, slot] if len(hot_values) else risk


@compiled
def _risk_means(x: tuple, rows: tuple, sets: tuple, times: tuple, at_risk: np.ndarray, out: np.ndarray) -> int:
    """Write rows M such that M'M is Σ aa' over the events at some times, where a is the mean x at risk. Count them.

    `at_risk` is the sum of risk·x so far.
    """
    (eta, event, ends), (shifts, _, _, squares) = rows, sets
    of_events, count = np.empty_like(at_risk), 0
    for time in range(times[0], times[1]):
        if time and shifts[time] != shifts[time - 1]:
            at_risk *= np.exp(shifts[time - 1] - shifts[time])
        is_tied = squares[time, 2] > 0
        if is_tied:
            of_events[:] = 0
        for row in range(ends[time - 1] if time else 0, ends[time]):
            risk = np.exp(eta[row] - shifts[time])
            _add_row(x, row, risk, at_risk)
            if is_tied and event[row]:
                _add_row(x, row, risk, of_events)
        if not squares[time, 0] > 0:
            continue
        scale, mixed = np.sqrt(squares[time, 0]), squares[time, 1] / squares[time, 0]
        for column in range(len(at_risk)):
            out[count, column] = scale * (at_risk[column] - mixed * of_events[column] if is_tied else at_risk[column])
        count += 1
        if is_tied:
            out[count] = np.sqrt(max(squares[time, 2] - mixed * squares[time, 1], 0)) * of_events
            count += 1
    return count


class _Point:
    def __init__(self, cohort: Cohort, estimates: np.ndarray) -> None:
        self.cohort, self.estimates, self.eta = cohort, estimates, cohort.x.times(estimates)
        times = len(cohort.ends)
        self._sets = tuple(_RiskSets(np.empty(times), np.zeros(times), np.zeros(times), np.zeros((times, 3))))
        self.value = _fill_risk_sets(self.eta, cohort.event, cohort.ends, self._sets)

    def _products_of_means(self) -> np.ndarray:
        x, ends = self.cohort.x, self.cohort.ends
        products, at_risk, at_once = np.zeros((x.width, x.width)), np.zeros(x.width), 1024
        means, arrays = np.empty((2 * at_once, x.width)), (x.numeric, x.numbers, x.hot, x.hot_values)
        for first in interruptible(range(0, len(ends), at_once)):
            times = (first, min(first + at_once, len(ends)))
            count = _risk_means(arrays, (self.eta, self.cohort.event, ends), self._sets, times, at_risk, means)
            products += means[:count].T @ means[:count]
        return products

    def derivatives(self) -> tuple[np.ndarray, Curvature]:
        cohort, expected = self.cohort, np.empty(len(self.eta))
        _expected_events(self.eta, cohort.event, cohort.ends, self._sets, expected)
        squares, gradient = cohort.x.products(expected, cohort.event - expected, np.zeros(cohort.x.width))
        information = squares - self._products_of_means()
        is_flat = np.diagonal(information) <= _ROUNDING * np.diagonal(squares)
        is_flat[0] = True  # an intercept would cancel
        information[is_flat] = information[:, is_flat] = 0
        return gradient, Curvature(information, np.eye(cohort.x.width))


@dataclass(frozen=True)
class HazardFit:
    """With an item for the intercept, which is collinear, and for each term."""

    values: np.ndarray
    std_errors: np.ndarray
    is_collinear: np.ndarray
    is_separated: np.ndarray
    log_likelihood: float
    null_log_likelihood: float
    concordance: float


def _climb(cohort: Cohort) -> tuple[Step[_Point], Step[_Point], bool] | None:
    """The first and the last step, and whether the estimates were drifting off to infinity."""
    first, last_move, drifting = None, np.inf, 0
    for step in newton_steps(lambda estimates: _Point(cohort, estimates), _Point(cohort, np.zeros(cohort.x.width))):
        first, move = first or step, np.ptp(cohort.x.times(step.change))
        if step.gain < 1e-9 and move > 0.1:
            drifting += 1
        if move < 1e-8 or last_move / 2 < move < 1e-4 or drifting == _DRIFTING_STEPS:
            return first, step, drifting == _DRIFTING_STEPS
        last_move = move
    return None


def _separated(first: Step[_Point], last: Step[_Point], is_drifting: bool) -> np.ndarray:
    """The terms that still move, and those that take part in a direction whose curvature has vanished on the way."""
    is_lost = first.curvature.is_kept & ~last.curvature.is_kept
    is_separated = np.any(last.curvature.flat_directions()[:, is_lost[~last.curvature.is_kept]] != 0, axis=1)
    if is_drifting:
        is_separated |= np.abs(last.change) > 1e-6 * np.abs(last.change).max()
    return is_separated


@compiled
def _concordance(ranks: np.ndarray, event: np.ndarray, ends: np.ndarray) -> float:
    """Of the pairs in which one row's event came first, the share in which that row has the higher risk."""
    tree, seen, pairs, agreeing = np.zeros(ranks.max() + 2), 0, 0.0, 0.0  # Fenwick's tree of the ranks of later rows

    def count_below(rank: int) -> float:
        count = 0.0
        while rank > 0:
            count, rank = count + tree[rank], rank & (rank - 1)
        return count

    def enter(rank: int) -> None:
        place = rank + 1
        while place < len(tree):
            tree[place] += 1
            place += place & -place

    for time in range(len(ends)):
        start, stop = ends[time - 1] if time else 0, ends[time]
        for row in range(start, stop):
            if not event[row]:
                enter(ranks[row])
                seen += 1
        for row in range(start, stop):
            if event[row]:
                pairs, agreeing = pairs + seen, agreeing + (count_below(ranks[row]) + count_below(ranks[row] + 1)) / 2
        for row in range(start, stop):
            if event[row]:
                enter(ranks[row])
                seen += 1
    return agreeing / pairs


def proportional_hazards(x: TermMatrix, time: np.ndarray, event: np.ndarray) -> HazardFit | None:
    """None if there are no events, or the numbers cannot be computed with."""
    if not event.any() or (standardized := standardize(x)) is None:
        return None
    scaled_x, to_units = standardized
    cohort, to_units[0] = Cohort.of(scaled_x, time, event), 0  # there is no intercept to take up the centres
    if (steps := _climb(cohort)) is None:
        return None
    first, last, is_drifting = steps
    return HazardFit(
        values=to_units @ (last.point.estimates + last.change),
        std_errors=column_lengths(last.curvature.inverse_root() @ to_units.T),
        is_collinear=~first.curvature.is_kept,
        is_separated=(np.abs(to_units) @ _separated(first, last, is_drifting) > 0) & first.curvature.is_kept,
        log_likelihood=last.point.value,
        null_log_likelihood=first.point.value,
        concordance=_concordance(np.unique(last.point.eta, return_inverse=True)[1], cohort.event, cohort.ends),
    )
