"""Cox's partial likelihood, with Efron's treatment of ties.

Of m events at one time, number k from 0 has the denominator d = R - f·E, where f = k / m. R is the total risk of the
rows at risk, and E that of the m rows themselves. Each counts with the mean of their weights.

A row that enters late has a twin at its start, with no event and the opposite weight. So before then the two cancel.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from duckstat.declare import compiled, inlined, interruptible
from duckstat.functions.models.survival import with_ties
from duckstat.numerics.levels import Levels
from duckstat.numerics.matrices import diagonals, times_vectors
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
    """Each stratum's rows from the latest time to the earliest, so those at risk at a time are all so far."""

    x: TermMatrix
    time: np.ndarray
    event: np.ndarray
    weights: np.ndarray
    origins: np.ndarray  # the row that each was, or is the twin of
    strata: Segments  # of the rows
    strata_of_groups: Segments

    @classmethod
    def of(
        cls,
        x: TermMatrix,
        time: np.ndarray,
        event: np.ndarray,
        weights: np.ndarray,
        strata: Levels,
        start: np.ndarray | None,
    ) -> Self:
        origins = strata.order()
        runs = Segments(strata.sizes)
        groups = x.groups
        if start is None:
            time, event, weights = (each[origins] for each in (time, event, weights))
        else:
            pairs = ((time, start), (event, 0 * event), (weights, -weights))
            time, event, weights = (np.column_stack(pair)[origins].ravel() for pair in pairs)
            origins = origins.repeat(2)
            runs = Segments(2 * runs.sizes)
            groups = Segments(2 * groups.sizes)
        time = with_ties(time, groups)
        order = runs.order(-time)
        origins = origins[order]
        return cls(x.of_rows(origins, groups), time[order], event[order], weights[order], origins, runs, strata.groups)

    def __getitem__(self, groups: np.ndarray) -> Self:
        taken, rows = self.x.groups.take(groups)
        strata_of_groups, strata = self.strata_of_groups.take(groups)
        of_rows = self.time[rows], self.event[rows], self.weights[rows], self.origins[rows]
        return type(self)(self.x.of_rows(rows, taken), *of_rows, Segments(self.strata.sizes[strata]), strata_of_groups)

    @cached_property
    def is_new_time(self) -> np.ndarray:
        return self.strata.run_starts(self.time)

    @cached_property
    def times(self) -> Segments:
        """Each stratum's distinct times."""
        return self.strata.where(self.is_new_time)

    @cached_property
    def time_of_row(self) -> np.ndarray:
        return np.cumsum(self.is_new_time) - 1

    @cached_property
    def group_of_time(self) -> np.ndarray:
        return self.strata_of_groups.owners[self.times.owners]

    @cached_property
    def arrays(self) -> "Times":
        row_starts = np.append(np.flatnonzero(self.is_new_time), len(self.event))
        return Times(self.event, self.weights, row_starts, self.times.starts)


class Times(NamedTuple):
    """A cohort for compiled code."""

    event: np.ndarray
    weights: np.ndarray
    row_starts: np.ndarray  # of each distinct time, and the end of the last
    time_starts: np.ndarray  # of each stratum, and the end of the last


class RiskSets(NamedTuple):
    """An item for each time, with sums over its events. Risks are exp(eta - shift)."""

    shift: np.ndarray  # the largest eta at risk
    decay: np.ndarray  # what the change of the shift does to a risk. It is 0 at a stratum's first time.
    hazard: np.ndarray  # Σ 1 / d
    tied_hazard: np.ndarray  # Σ f / d, the part of the hazard that the events' own rows do not meet
    squares: np.ndarray  # Σ 1 / d²
    mixed_squares: np.ndarray  # Σ f / d²
    tied_squares: np.ndarray  # Σ f² / d²


@compiled
def _fill_risk_sets(
    times: Times, eta: np.ndarray, risks: np.ndarray, sets: RiskSets, log_likelihoods: np.ndarray
) -> None:
    times, eta, risks, sets = borrowed((times, eta, risks, sets))
    for stratum in range(len(log_likelihoods)):
        shift = -np.inf
        total = 0.0
        at_risk = 0
        value = 0.0
        for time in range(times.time_starts[stratum], times.time_starts[stratum + 1]):
            rows = range(times.row_starts[time], times.row_starts[time + 1])
            last_shift = shift
            for row in rows:
                shift = max(shift, eta[row])
            sets.shift[time] = shift
            sets.decay[time] = 1.0 if shift == last_shift else np.exp(last_shift - shift)
            total *= sets.decay[time]
            of_events = 0.0
            events = 0
            event_weights = 0.0
            for row in rows:
                risks[row] = times.weights[row] * np.exp(eta[row] - shift)
                total += risks[row]
                at_risk += 1 if times.weights[row] > 0 else -1
                if times.event[row]:
                    of_events += risks[row]
                    events += 1
                    event_weights += times.weights[row]
                    value += times.weights[row] * (eta[row] - shift)
            if not at_risk:  # and so what is left is rounding
                total = 0.0
            for number in range(events):
                share = number / events
                inverse = 1 / (total - share * of_events)
                weighted = inverse * event_weights / events
                value += np.log(inverse) * event_weights / events
                sets.hazard[time] += weighted
                sets.tied_hazard[time] += share * weighted
                sets.squares[time] += weighted * inverse
                sets.mixed_squares[time] += share * weighted * inverse
                sets.tied_squares[time] += share**2 * weighted * inverse
        log_likelihoods[stratum] = value


@compiled
def _expected_events(times: Times, risks: np.ndarray, sets: RiskSets, out: np.ndarray) -> None:
    """Each row's risk times the hazard up to its time."""
    times, risks, sets, out = borrowed((times, risks, sets, out))
    for stratum in range(len(times.time_starts) - 1):
        cumulative = 0.0
        for time in range(times.time_starts[stratum + 1] - 1, times.time_starts[stratum] - 1, -1):
            cumulative += sets.hazard[time]
            for row in range(times.row_starts[time], times.row_starts[time + 1]):
                out[row] = risks[row] * (cumulative - sets.tied_hazard[time] if times.event[row] else cumulative)
            cumulative *= sets.decay[time]


@inlined
def add_row(x: Any, row: int, risk: float, total: np.ndarray) -> None:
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
    times: Times,
    sets: RiskSets,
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
            add_row(x, row, risks[row], at_risk)
            if is_tied and times.event[row]:
                add_row(x, row, risks[row], of_events)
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
        self.sets = RiskSets(*np.zeros((len(RiskSets._fields), cohort.times.starts[-1])))
        of_strata = np.empty(len(cohort.times))
        _fill_risk_sets(cohort.arrays, eta, self.risks, self.sets, of_strata)
        self.value = cohort.strata_of_groups.sums(of_strata)

    def _products_of_means(self, sets: RiskSets) -> np.ndarray:
        x = self.cohort.x
        group_of_time = self.cohort.group_of_time
        products = np.zeros((len(x.groups), x.width, x.width))
        at_once = max(_VALUES_AT_ONCE // x.width, 1024)
        room = _Room(
            np.zeros(x.width), np.zeros(x.width), np.empty((2 * at_once, x.width)), np.empty(2 * at_once, np.int64)
        )
        for first in interruptible(range(0, len(group_of_time), at_once)):
            span = first, min(first + at_once, len(group_of_time))
            count = _risk_means(x.arrays, self.cohort.arrays, sets, self.risks, group_of_time, span, room)
            add_grams(products, room.means[:count], room.owners[:count])
        return products

    def expected_events(self, sets: RiskSets) -> np.ndarray:
        expected = np.empty(len(self.eta))
        _expected_events(self.cohort.arrays, self.risks, sets, expected)
        return expected

    def gradient_and_information(self, of_times: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each time may count with a factor of 0 or more. A term that the rows cannot tell of gets zeros."""
        cohort = self.cohort
        sets = self.sets
        events = cohort.weights * cohort.event
        if of_times is not None:
            sets = RiskSets(sets.shift, sets.decay, *(sums * of_times for sums in sets[2:]))
            events = events * of_times[cohort.time_of_row]
        expected = self.expected_events(sets)
        squares, gradient = cohort.x.products(expected, events - expected)
        information = squares - self._products_of_means(sets)
        is_flat = diagonals(information) <= _ROUNDING * np.abs(diagonals(squares))
        is_flat[:, 0] = True  # an intercept would cancel
        return gradient, _without(information, is_flat)

    def derivatives(self, is_left_out: np.ndarray | None = None) -> tuple[np.ndarray, Curvature]:
        gradient, information = self.gradient_and_information()
        return gradient, Curvature.of(information if is_left_out is None else _without(information, is_left_out))


def _without(information: np.ndarray, is_left_out: np.ndarray) -> np.ndarray:
    return np.where(is_left_out[:, :, None] | is_left_out[:, None, :], 0, information)


class HazardPoint(_Likelihood):
    def __init__(self, cohort: Cohort, estimates: np.ndarray) -> None:
        super().__init__(cohort, cohort.x.times(estimates))
        self.estimates = estimates

    def __getitem__(self, groups: np.ndarray) -> "HazardPoint":
        return HazardPoint(self.cohort[groups], self.estimates[groups])

    def moved_to(self, estimates: np.ndarray) -> "HazardPoint":
        return HazardPoint(self.cohort, estimates)


@dataclass(frozen=True)
class HazardFit:
    """Each group's, with an item for the intercept, which is collinear, and for each term. All is NaN if it failed."""

    values: np.ndarray
    inverse_root: np.ndarray  # for the standardized terms
    is_collinear: np.ndarray
    is_separated: np.ndarray
    log_likelihood: np.ndarray
    null_log_likelihood: np.ndarray
    point: HazardPoint  # the likelihood at those values
    has_no_risk: np.ndarray  # for each row: whether it is separated from all the events


class _Climb(NamedTuple):
    first: Step[HazardPoint]
    last: Step[HazardPoint]
    has_ended: np.ndarray
    is_at_infinity: np.ndarray  # the maximum


def _climb(cohort: Cohort) -> _Climb:
    count = len(cohort.x.groups)
    first: Step[HazardPoint] | None = None
    last_moves = np.full(count, np.inf)
    drifting = np.zeros(count)
    is_at_infinity = np.zeros(count, bool)

    def should_stop(step: Step[HazardPoint], places: np.ndarray) -> np.ndarray:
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

    last, has_ended = climb(HazardPoint(cohort, np.zeros((count, cohort.x.width))), should_stop)
    return _Climb(first or last, last, has_ended, is_at_infinity & has_ended)


def _limiting_curvature(last: Step[HazardPoint]) -> Curvature:
    """What the rows say of the terms in the limit that a separated fit tends to.

    There, the rows fall into tiers, each with infinitely more risk than the one before. Only rows of one tier are
    compared. A censored row that is negligible at every event is compared with none.
    """
    point = last.point
    cohort = point.cohort
    has_event: np.ndarray = point.sets.hazard > 0
    shifts = point.sets.shift[has_event]
    tiers = np.cumsum(np.diff(shifts, prepend=shifts[0]) > _NEGLIGIBLE)
    events_before: np.ndarray = np.cumsum(has_event) - has_event
    # For each row, the place among the event times of the latest one at which it is at risk.
    entry = events_before[cohort.time_of_row]
    strata_last = cohort.times.where(has_event).starts[1:] - 1
    entry = np.minimum(entry, cohort.strata.spread(strata_last))  # a row that is never at risk may be given any
    is_compared = cohort.event.astype(bool) | (point.eta > shifts[entry] - _NEGLIGIBLE)
    # Equal risks within a tier, and none beside a higher one, make the usual sums give the limit.
    limit = _Likelihood(cohort, float(_VANISHED) * np.where(is_compared, tiers[entry], -1))
    _, curvature = limit.derivatives()
    stopped_short = curvature.rank > last.curvature.rank  # a wild value can flatten a term early
    return curvature.with_groups(stopped_short, last.curvature[stopped_short])


def _has_no_risk(terms: TermMatrix, event: np.ndarray, values: np.ndarray, is_at_infinity: np.ndarray) -> np.ndarray:
    if not is_at_infinity.any():
        return np.zeros(len(event), bool)
    eta = terms.times(values)
    least_at_events = terms.groups.minima(np.where(event, eta, np.inf))
    return eta < terms.groups.spread(np.where(is_at_infinity, least_at_events - _NEGLIGIBLE, -np.inf))


def proportional_hazards(terms: Standardized, cohort: Cohort, event: np.ndarray) -> HazardFit:
    """Each group must have an event. Row 0 of `to_units` must be 0, since no intercept takes up the centres."""
    to_units = terms.to_units
    first, last, has_ended, is_at_infinity = _climb(cohort)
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
        inverse_root=inverse_root,
        is_collinear=is_collinear,
        is_separated=is_separated,
        log_likelihood=last.point.value * if_ended,
        null_log_likelihood=first.point.value * if_ended,
        point=last.point,
        has_no_risk=_has_no_risk(terms.x, event, values, is_at_infinity),
    )
