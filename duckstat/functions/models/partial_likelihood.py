"""Cox's partial likelihood, with Efron's treatment of ties, and Harrell's concordance.

Of m events at one time, number k from 0 has the denominator d = R - f·E, where f = k / m. R is the total risk of the
rows at risk, and E that of the m rows themselves.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from duckstat.declare import compiled, inlined, interruptible
from duckstat.numerics.likelihood import separated_terms
from duckstat.numerics.matrices import column_lengths
from duckstat.numerics.newton import Curvature, Step, has_settled, newton_steps
from duckstat.numerics.sorting import argsort
from duckstat.numerics.standardizing import standardize
from duckstat.numerics.term_matrix import TermMatrix

_DRIFTING_STEPS = 50  # after so many steps that gain nothing and yet move eta, the maximum is taken to be at infinity
_ROUNDING = 1e-11  # of a term's information, as a share of the sums that it is the difference of
_NEGLIGIBLE = 10  # in a separated fit, a gap in eta this wide is taken to grow without end
_VANISHED = 1000  # exp(-1000) is exactly 0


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
    """An item for each time, with sums over its events. Risks are exp(eta - shift)."""

    shift: np.ndarray  # the largest eta at risk
    hazard: np.ndarray  # Σ 1 / d
    tied_hazard: np.ndarray  # Σ f / d, the part of the hazard that the events' own rows do not meet
    squares: np.ndarray  # Σ 1 / d²
    mixed_squares: np.ndarray  # Σ f / d²
    tied_squares: np.ndarray  # Σ f² / d²


@compiled
def _fill_risk_sets(eta: np.ndarray, event: np.ndarray, ends: np.ndarray, out: tuple) -> float:
    """Returns the log-likelihood."""
    shifts, hazard, tied_hazard, squares, mixed_squares, tied_squares = out
    start = 0
    shift = eta[0]
    total = 0.0
    value = 0.0
    for time in range(len(ends)):
        stop = ends[time]
        new_shift = max(shift, eta[start:stop].max())
        total = total * np.exp(shift - new_shift)
        shift = new_shift
        of_events = 0.0
        events = 0
        for row in range(start, stop):
            risk = np.exp(eta[row] - shift)
            total += risk
            if event[row]:
                of_events = of_events + risk
                events = events + 1
                value = value + (eta[row] - shift)
        for number in range(events):
            share = number / events
            inverse = 1 / (total - share * of_events)
            value += np.log(inverse)
            hazard[time] += inverse
            tied_hazard[time] += share * inverse
            squares[time] += inverse**2
            mixed_squares[time] += share * inverse**2
            tied_squares[time] += (share * inverse) ** 2
        shifts[time] = shift
        start = stop
    return value


@compiled
def _expected_events(eta: np.ndarray, event: np.ndarray, ends: np.ndarray, sets: tuple, out: np.ndarray) -> None:
    """Each row's risk times the hazard up to its time."""
    shifts, hazard, tied_hazard, _, _, _ = sets
    cumulative = 0.0
    shift = shifts[-1]
    for time in range(len(ends) - 1, -1, -1):
        cumulative = cumulative * np.exp(shifts[time] - shift) + hazard[time]
        shift = shifts[time]
        for row in range(ends[time - 1] if time else 0, ends[time]):
            out[row] = np.exp(eta[row] - shift) * (cumulative - tied_hazard[time] if event[row] else cumulative)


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

    With A the sum of risk·x at risk and B that over the events, a = (A - f·B) / d. Completing the square gives two rows
    for a time: √squares·(A - mean_f·B), and with ties, √(tied_squares - mean_f·mixed_squares)·B. `at_risk` is A so far.
    """
    eta, event, ends = rows
    shifts, _, _, squares, mixed_squares, tied_squares = sets
    of_events = np.empty_like(at_risk)
    count = 0
    for time in range(times[0], times[1]):
        if time and shifts[time] != shifts[time - 1]:
            at_risk *= np.exp(shifts[time - 1] - shifts[time])
        is_tied = tied_squares[time] > 0
        if is_tied:
            of_events[:] = 0
        for row in range(ends[time - 1] if time else 0, ends[time]):
            risk = np.exp(eta[row] - shifts[time])
            _add_row(x, row, risk, at_risk)
            if is_tied and event[row]:
                _add_row(x, row, risk, of_events)
        if not squares[time] > 0:
            continue
        scale = np.sqrt(squares[time])
        mean_f = mixed_squares[time] / squares[time]
        for column in range(len(at_risk)):
            out[count, column] = scale * (at_risk[column] - mean_f * of_events[column] if is_tied else at_risk[column])
        count += 1
        if is_tied:
            out[count] = np.sqrt(max(tied_squares[time] - mean_f * mixed_squares[time], 0)) * of_events
            count += 1
    return count


class _Likelihood:
    """At each row's eta."""

    def __init__(self, cohort: Cohort, eta: np.ndarray) -> None:
        self.cohort = cohort
        self.eta = eta
        self.sets = _RiskSets(*np.zeros((len(_RiskSets._fields), len(cohort.ends))))
        self.value = _fill_risk_sets(eta, cohort.event, cohort.ends, tuple(self.sets))

    def _products_of_means(self) -> np.ndarray:
        x = self.cohort.x
        ends = self.cohort.ends
        products = np.zeros((x.width, x.width))
        at_risk = np.zeros(x.width)
        at_once = 1024
        means = np.empty((2 * at_once, x.width))
        for first in interruptible(range(0, len(ends), at_once)):
            times = (first, min(first + at_once, len(ends)))
            count = _risk_means(x.arrays, (self.eta, self.cohort.event, ends), tuple(self.sets), times, at_risk, means)
            products += means[:count].T @ means[:count]
        return products

    def derivatives(self, is_left_out: np.ndarray | bool = False) -> tuple[np.ndarray, Curvature]:
        cohort = self.cohort
        expected = np.empty(len(self.eta))
        _expected_events(self.eta, cohort.event, cohort.ends, tuple(self.sets), expected)
        squares, gradient = cohort.x.products(expected, cohort.event - expected, np.zeros(cohort.x.width))
        information = squares - self._products_of_means()
        is_flat = is_left_out | (np.diagonal(information) <= _ROUNDING * np.diagonal(squares))
        is_flat[0] = True  # an intercept would cancel
        information[is_flat] = information[:, is_flat] = 0
        return gradient, Curvature(information, np.eye(cohort.x.width))


class _Point(_Likelihood):
    def __init__(self, cohort: Cohort, estimates: np.ndarray) -> None:
        super().__init__(cohort, cohort.x.times(estimates))
        self.estimates = estimates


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

    @property
    def is_estimated(self) -> np.ndarray:
        return ~self.is_collinear & ~self.is_separated


class _Climb(NamedTuple):
    first: Step[_Point]
    last: Step[_Point]
    is_separated: bool  # whether the maximum is at infinity


def _climb(cohort: Cohort) -> _Climb | None:
    first = None
    last_move = np.inf
    drifting = 0
    for step in newton_steps(lambda estimates: _Point(cohort, estimates), _Point(cohort, np.zeros(cohort.x.width))):
        first = first or step
        move = np.ptp(cohort.x.times(step.change))
        has_flattened = np.any(first.curvature.is_kept & ~step.curvature.is_kept)
        if step.gain < 1e-9 and (move > 0.1 or has_flattened):
            drifting += 1
        if drifting == _DRIFTING_STEPS:
            return _Climb(first, step, True)
        if has_settled(move, last_move):
            return _Climb(first, step, bool(has_flattened))
        last_move = move
    return None


def _limiting_curvature(last: Step[_Point]) -> Curvature:
    """What the rows say of the terms in the limit that a separated fit tends to.

    There, the rows fall into strata, each with infinitely more risk than the one before. Only rows of one stratum are
    compared. A censored row that is negligible at every event is compared with none.
    """
    point = last.point
    cohort = last.point.cohort
    has_event: np.ndarray = point.sets.hazard > 0
    shifts = point.sets.shift[has_event]
    strata = np.cumsum(np.diff(shifts, prepend=shifts[0]) > _NEGLIGIBLE)
    events_before: np.ndarray = np.cumsum(has_event) - has_event
    # For each row, the place among the event times of the latest one at which it is at risk.
    entry = np.repeat(events_before, np.diff(cohort.ends, prepend=0))
    entry = np.minimum(entry, len(shifts) - 1)  # a row that is never at risk may be given any
    is_compared = cohort.event.astype(bool) | (point.eta > shifts[entry] - _NEGLIGIBLE)
    # Equal risks within a stratum, and none beside a higher one, make the usual sums give the limit.
    limit = _Likelihood(cohort, float(_VANISHED) * np.where(is_compared, strata[entry], -1))
    _, curvature = limit.derivatives()
    stopped_short = curvature.is_kept.sum() > last.curvature.is_kept.sum()  # a wild value can flatten a term early
    return last.curvature if stopped_short else curvature


@compiled
def _concordance(ranks: np.ndarray, event: np.ndarray, ends: np.ndarray) -> float:
    """Of the pairs in which one row's event came first, the share in which that row has the higher risk."""
    tree = np.zeros(ranks.max() + 2)  # Fenwick's tree of the ranks of later rows
    seen = 0
    pairs = 0.0
    agreeing = 0.0

    def count_below(rank: int) -> float:
        count = 0.0
        while rank > 0:
            count = count + tree[rank]
            rank = rank & (rank - 1)
        return count

    def enter(rank: int) -> None:
        place = rank + 1
        while place < len(tree):
            tree[place] += 1
            place += place & -place

    for time in range(len(ends)):
        start = ends[time - 1] if time else 0
        stop = ends[time]
        for row in range(start, stop):
            if not event[row]:
                enter(ranks[row])
                seen += 1
        for row in range(start, stop):
            if event[row]:
                pairs = pairs + seen
                agreeing = agreeing + (count_below(ranks[row]) + count_below(ranks[row] + 1)) / 2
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
    to_units[0] = 0  # there is no intercept to take up the centres
    cohort = Cohort.of(scaled_x, time, event)
    if (climb := _climb(cohort)) is None:
        return None
    first = climb.first
    last = climb.last
    values = last.point.estimates + last.change
    curvature = last.curvature
    is_collinear = ~curvature.is_kept
    is_separated = np.zeros(x.width, bool)
    if climb.is_separated:
        deciding = _limiting_curvature(last)
        is_collinear = ~first.curvature.is_kept & ~deciding.is_kept
        is_separated = separated_terms(to_units, deciding, is_collinear) & ~is_collinear
        _, curvature = last.point.derivatives(is_left_out=~deciding.is_kept)
    values = first.curvature.zeroed(values, is_collinear)
    return HazardFit(
        values=np.where(is_collinear, 0, to_units @ values),
        std_errors=column_lengths(curvature.inverse_root() @ to_units.T),
        is_collinear=is_collinear,
        is_separated=is_separated,
        log_likelihood=last.point.value,
        null_log_likelihood=first.point.value,
        concordance=_concordance(np.unique(last.point.eta, return_inverse=True)[1], cohort.event, cohort.ends),
    )
