"""Cox's partial likelihood, with Efron's treatment of ties, and Harrell's concordance.

Of m events at one time, number k from 0 has the denominator d = R - f·E, where f = k / m. R is the total risk of the
rows at risk, and E that of the m rows themselves.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from duckstat.declare import compiled, inlined, interruptible
from duckstat.numerics.matrices import column_lengths, diagonals, times_vectors
from duckstat.numerics.newton import Curvature, Step, climb, has_settled
from duckstat.numerics.segments import Segments, add_grams
from duckstat.numerics.separation import separated_terms
from duckstat.numerics.standardizing import Standardized
from duckstat.numerics.term_matrix import TermMatrix, dummy_value
from duckstat.runtime.intrinsics import borrowed

_DRIFTING_STEPS = 50  # after so many steps that gain nothing and yet move eta, the maximum is taken to be at infinity
_ROUNDING = 1e-11  # of a term's information, as a share of the sums that it is the difference of
_NEGLIGIBLE = 10  # in a separated fit, a gap in eta this wide is taken to grow without end
_VALUES_AT_ONCE = 1 << 16
_WILD_ETA = 1e6  # past this, a move is judged against the eta itself, as its rounding is
_VANISHED = 1000  # exp(-1000) is exactly 0


@dataclass(frozen=True)
class Cohort:
    """Each group's rows from the latest time to the earliest, so those at risk at a time are all so far."""

    x: TermMatrix
    event: np.ndarray
    is_new_time: np.ndarray

    @classmethod
    def of(cls, x: TermMatrix, time: np.ndarray, event: np.ndarray) -> Self:
        order = x.groups.order(-time)
        return cls(x.of_rows(order, x.groups), event[order], x.groups.run_starts(time[order]))

    def __getitem__(self, groups: np.ndarray) -> Self:
        taken, rows = self.x.groups.take(groups)
        return type(self)(self.x.of_rows(rows, taken), self.event[rows], self.is_new_time[rows])

    @cached_property
    def times(self) -> Segments:
        """Each group's distinct times."""
        return self.x.groups.where(self.is_new_time)

    @cached_property
    def arrays(self) -> "_Times":
        row_starts = np.append(np.flatnonzero(self.is_new_time), len(self.event))
        return _Times(self.event, row_starts, self.times.starts)


class _Times(NamedTuple):
    """A cohort for compiled code."""

    event: np.ndarray
    row_starts: np.ndarray  # of each distinct time, and the end of the last
    time_starts: np.ndarray  # of each group, and the end of the last


class _RiskSets(NamedTuple):
    """An item for each time, with sums over its events. Risks are exp(eta - shift)."""

    shift: np.ndarray  # the largest eta at risk
    decay: np.ndarray  # what the change of the shift since the time before does to a risk. It is 0 for a group's first.
    hazard: np.ndarray  # Σ 1 / d
    tied_hazard: np.ndarray  # Σ f / d, the part of the hazard that the events' own rows do not meet
    squares: np.ndarray  # Σ 1 / d²
    mixed_squares: np.ndarray  # Σ f / d²
    tied_squares: np.ndarray  # Σ f² / d²


@compiled
def _fill_risk_sets(
    times: _Times, eta: np.ndarray, risks: np.ndarray, sets: _RiskSets, log_likelihoods: np.ndarray
) -> None:
    times, eta, risks, sets = borrowed((times, eta, risks, sets))
    for group in range(len(log_likelihoods)):
        shift = -np.inf
        total = 0.0
        value = 0.0
        for time in range(times.time_starts[group], times.time_starts[group + 1]):
            rows = range(times.row_starts[time], times.row_starts[time + 1])
            last_shift = shift
            for row in rows:
                shift = max(shift, eta[row])
            sets.shift[time] = shift
            sets.decay[time] = 1.0 if shift == last_shift else np.exp(last_shift - shift)
            total *= sets.decay[time]
            of_events = 0.0
            events = 0
            for row in rows:
                risks[row] = np.exp(eta[row] - shift)
                total += risks[row]
                if times.event[row]:
                    of_events += risks[row]
                    events += 1
                    value += eta[row] - shift
            for number in range(events):
                share = number / events
                inverse = 1 / (total - share * of_events)
                value += np.log(inverse)
                sets.hazard[time] += inverse
                sets.tied_hazard[time] += share * inverse
                sets.squares[time] += inverse**2
                sets.mixed_squares[time] += share * inverse**2
                sets.tied_squares[time] += (share * inverse) ** 2
        log_likelihoods[group] = value


@compiled
def _expected_events(times: _Times, risks: np.ndarray, sets: _RiskSets, out: np.ndarray) -> None:
    """Each row's risk times the hazard up to its time."""
    times, risks, sets, out = borrowed((times, risks, sets, out))
    for group in range(len(times.time_starts) - 1):
        cumulative = 0.0
        for time in range(times.time_starts[group + 1] - 1, times.time_starts[group] - 1, -1):
            cumulative += sets.hazard[time]
            for row in range(times.row_starts[time], times.row_starts[time + 1]):
                out[row] = risks[row] * (cumulative - sets.tied_hazard[time] if times.event[row] else cumulative)
            cumulative *= sets.decay[time]


@inlined
def _add_row(x: Any, row: int, risk: float, total: np.ndarray) -> None:
    for index in range(len(x.numeric)):
        total[x.numeric[index]] += risk * x.numbers[index, row]
    for slot in range(len(x.dummy_columns)):
        if x.dummy_columns[slot, row] >= 0:
            total[x.dummy_columns[slot, row]] += risk * dummy_value(x, slot, row)


class _Room(NamedTuple):
    at_risk: np.ndarray  # A, which is carried from one span of times to the next
    of_events: np.ndarray  # B
    means: np.ndarray  # M
    owners: np.ndarray  # the group of each row of M


@compiled
def _risk_means(
    x: Any,
    times: _Times,
    sets: _RiskSets,
    risks: np.ndarray,
    group_of_time: np.ndarray,
    span: tuple[int, int],
    room: _Room,
) -> int:
    """Write rows M such that M'M is Σ aa' over the events at some times, where a is the mean x at risk. Count them.

    With A the sum of risk·x at risk and B that over the events, a = (A - f·B) / d. Completing the square gives two rows
    for a time: √squares·(A - mean_f·B), and with ties, √(tied_squares - mean_f·mixed_squares)·B.
    """
    first_time, stop_time = span
    x, times, sets, (at_risk, of_events, means, owners) = borrowed((x, times, sets, room))
    count = 0
    for time in range(first_time, stop_time):
        is_tied = sets.tied_squares[time] > 0
        if sets.decay[time] != 1:
            for column in range(len(at_risk)):
                at_risk[column] = at_risk[column] * sets.decay[time] if sets.decay[time] > 0 else 0.0
        if is_tied:
            of_events[:] = 0
        for row in range(times.row_starts[time], times.row_starts[time + 1]):
            _add_row(x, row, risks[row], at_risk)
            if is_tied and times.event[row]:
                _add_row(x, row, risks[row], of_events)
        if not sets.squares[time] > 0:
            continue
        scale = np.sqrt(sets.squares[time])
        mean_f = sets.mixed_squares[time] / sets.squares[time]
        for column in range(len(at_risk)):
            means[count, column] = scale * (
                at_risk[column] - mean_f * of_events[column] if is_tied else at_risk[column]
            )
        owners[count] = group_of_time[time]
        count += 1
        if is_tied:
            scale = np.sqrt(max(sets.tied_squares[time] - mean_f * sets.mixed_squares[time], 0))
            for column in range(len(at_risk)):
                means[count, column] = scale * of_events[column]
            owners[count] = group_of_time[time]
            count += 1
    return count


class _Likelihood:
    """At each row's eta."""

    def __init__(self, cohort: Cohort, eta: np.ndarray) -> None:
        self.cohort = cohort
        self.eta = eta
        self.risks = np.empty(len(eta))
        self.sets = _RiskSets(*np.zeros((len(_RiskSets._fields), cohort.times.starts[-1])))
        self.value = np.empty(len(cohort.times))
        _fill_risk_sets(cohort.arrays, eta, self.risks, self.sets, self.value)

    def _products_of_means(self) -> np.ndarray:
        x = self.cohort.x
        times = self.cohort.times
        products = np.zeros((len(times), x.width, x.width))
        at_once = max(_VALUES_AT_ONCE // x.width, 1024)
        room = _Room(
            np.zeros(x.width), np.zeros(x.width), np.empty((2 * at_once, x.width)), np.empty(2 * at_once, np.int64)
        )
        for first in interruptible(range(0, times.starts[-1], at_once)):
            span = first, int(min(first + at_once, times.starts[-1]))
            count = _risk_means(x.arrays, self.cohort.arrays, self.sets, self.risks, times.owners, span, room)
            add_grams(products, room.means[:count], room.owners[:count])
        return products

    def derivatives(self, is_left_out: np.ndarray | bool = False) -> tuple[np.ndarray, Curvature]:
        cohort = self.cohort
        expected = np.empty(len(self.eta))
        _expected_events(cohort.arrays, self.risks, self.sets, expected)
        squares, gradient = cohort.x.products(expected, cohort.event - expected)
        information = squares - self._products_of_means()
        is_flat = is_left_out | (diagonals(information) <= _ROUNDING * diagonals(squares))
        is_flat[:, 0] = True  # an intercept would cancel
        information[is_flat[:, :, None] | is_flat[:, None, :]] = 0
        return gradient, Curvature.of(information)


class _Point(_Likelihood):
    def __init__(self, cohort: Cohort, estimates: np.ndarray) -> None:
        super().__init__(cohort, cohort.x.times(estimates))
        self.estimates = estimates

    def __getitem__(self, groups: np.ndarray) -> "_Point":
        return _Point(self.cohort[groups], self.estimates[groups])

    def moved_to(self, estimates: np.ndarray) -> "_Point":
        return _Point(self.cohort, estimates)


@dataclass(frozen=True)
class HazardFit:
    """Each group's, with an item for the intercept, which is collinear, and for each term. All is NaN if it failed."""

    values: np.ndarray
    std_errors: np.ndarray
    is_collinear: np.ndarray
    is_separated: np.ndarray
    log_likelihood: np.ndarray
    null_log_likelihood: np.ndarray
    concordance: np.ndarray
    has_no_risk: np.ndarray  # for each row: whether it is separated from all the events


class _Climb(NamedTuple):
    first: Step[_Point]
    last: Step[_Point]
    has_ended: np.ndarray
    is_at_infinity: np.ndarray  # the maximum


def _climb(cohort: Cohort) -> _Climb:
    count = len(cohort.times)
    first: Step[_Point] | None = None
    last_moves = np.full(count, np.inf)
    drifting = np.zeros(count)
    is_at_infinity = np.zeros(count, bool)

    def should_stop(step: Step[_Point], places: np.ndarray) -> np.ndarray:
        nonlocal first
        first = first or step
        x = step.point.cohort.x
        changes = x.times(step.change) / np.maximum(np.abs(step.point.eta) / _WILD_ETA, 1)
        moves = x.groups.maxima(changes) - x.groups.minima(changes)
        has_flattened = np.any(first.curvature.is_kept[places] & ~step.curvature.is_kept, axis=1)
        drifting[places] += (step.gain < 1e-9) & ((moves > 0.1) | has_flattened)
        has_drifted = drifting[places] == _DRIFTING_STEPS
        is_last = has_drifted | has_settled(moves, last_moves[places])
        is_at_infinity[places] = has_drifted | has_flattened
        last_moves[places] = moves
        return is_last

    last, has_ended = climb(_Point(cohort, np.zeros((count, cohort.x.width))), should_stop)
    return _Climb(first or last, last, has_ended, is_at_infinity & has_ended)


def _limiting_curvature(last: Step[_Point]) -> Curvature:
    """What the rows say of the terms in the limit that a separated fit tends to.

    There, the rows fall into strata, each with infinitely more risk than the one before. Only rows of one stratum are
    compared. A censored row that is negligible at every event is compared with none.
    """
    point = last.point
    cohort = point.cohort
    has_event: np.ndarray = point.sets.hazard > 0
    shifts = point.sets.shift[has_event]
    strata = np.cumsum(np.diff(shifts, prepend=shifts[0]) > _NEGLIGIBLE)
    events_before: np.ndarray = np.cumsum(has_event) - has_event
    # For each row, the place among the event times of the latest one at which it is at risk.
    entry = events_before[np.cumsum(cohort.is_new_time) - 1]
    groups_last = cohort.times.where(has_event).starts[1:] - 1
    entry = np.minimum(entry, cohort.x.groups.spread(groups_last))  # a row that is never at risk may be given any
    is_compared = cohort.event.astype(bool) | (point.eta > shifts[entry] - _NEGLIGIBLE)
    # Equal risks within a stratum, and none beside a higher one, make the usual sums give the limit.
    limit = _Likelihood(cohort, float(_VANISHED) * np.where(is_compared, strata[entry], -1))
    _, curvature = limit.derivatives()
    stopped_short = curvature.rank > last.curvature.rank  # a wild value can flatten a term early
    return curvature.with_groups(stopped_short, last.curvature[stopped_short])


@inlined
def _count_below(tree: np.ndarray, rank: int) -> float:
    count = 0.0
    while rank > 0:
        count += tree[rank]
        rank &= rank - 1
    return count


@inlined
def _enter(tree: np.ndarray, rank: int) -> None:
    place = rank + 1
    while place < len(tree):
        tree[place] += 1
        place += place & -place


@compiled
def _write_concordance(times: _Times, ranks: np.ndarray, out: np.ndarray) -> None:
    """Of the pairs in which one row's event came first, the share in which that row has the higher risk."""
    for group in range(len(out)):
        first_time = times.time_starts[group]
        stop_time = times.time_starts[group + 1]
        size = times.row_starts[stop_time] - times.row_starts[first_time]
        tree = np.zeros(size + 1)  # Fenwick's tree of the ranks of later rows
        seen = 0
        pairs = 0.0
        agreeing = 0.0
        for time in range(first_time, stop_time):
            rows = range(times.row_starts[time], times.row_starts[time + 1])
            for row in rows:
                if not times.event[row]:
                    _enter(tree, ranks[row])
                    seen += 1
            for row in rows:
                if times.event[row]:
                    pairs += seen
                    agreeing += (_count_below(tree, ranks[row]) + _count_below(tree, ranks[row] + 1)) / 2
            for row in rows:
                if times.event[row]:
                    _enter(tree, ranks[row])
                    seen += 1
        out[group] = agreeing / pairs


def _concordance(point: _Point) -> np.ndarray:
    groups = point.cohort.x.groups
    order = groups.order(point.eta)
    running = np.cumsum(groups.run_starts(point.eta[order]))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = running - groups.spread(running[groups.starts[:-1]])
    concordance = np.empty(len(groups))
    _write_concordance(point.cohort.arrays, ranks, concordance)
    return concordance


def _has_no_risk(terms: TermMatrix, event: np.ndarray, values: np.ndarray, is_at_infinity: np.ndarray) -> np.ndarray:
    if not is_at_infinity.any():
        return np.zeros(len(event), bool)
    eta = terms.times(values)
    least_at_events = terms.groups.minima(np.where(event, eta, np.inf))
    return eta < terms.groups.spread(np.where(is_at_infinity, least_at_events - _NEGLIGIBLE, -np.inf))


def proportional_hazards(terms: Standardized, time: np.ndarray, event: np.ndarray) -> HazardFit:
    """Each group must have an event."""
    to_units = terms.to_units.copy()
    to_units[:, 0] = 0  # there is no intercept to take up the centres
    first, last, has_ended, is_at_infinity = _climb(Cohort.of(terms.x, time, event))
    inverse_root = last.curvature.inverse_root()
    is_collinear = ~last.curvature.is_kept
    is_separated = np.zeros(is_collinear.shape, bool)
    if len(places := np.flatnonzero(is_at_infinity)):
        own_last = last[places]
        deciding = _limiting_curvature(own_last)
        is_collinear[places] = ~first.curvature.is_kept[places] & ~deciding.is_kept
        is_separated[places] = separated_terms(to_units[places], deciding, is_collinear[places]) & ~is_collinear[places]
        inverse_root[places] = own_last.point.derivatives(is_left_out=~deciding.is_kept)[1].inverse_root()
    values = first.curvature.zeroed(last.point.estimates + last.change, is_collinear)
    if_ended = np.where(has_ended, 1, np.nan)
    return HazardFit(
        values=np.where(is_collinear, 0, times_vectors(to_units, values)) * if_ended[:, None],
        std_errors=column_lengths(inverse_root @ to_units.mT),
        is_collinear=is_collinear,
        is_separated=is_separated,
        log_likelihood=last.point.value * if_ended,
        null_log_likelihood=first.point.value * if_ended,
        concordance=_concordance(last.point) * if_ended,
        has_no_risk=_has_no_risk(terms.x, event, values, is_at_infinity),
    )
