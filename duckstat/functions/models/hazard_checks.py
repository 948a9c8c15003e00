"""What follows from a fit of Cox's model: its concordance, its rows' scores, and the test of its assumption."""

from typing import Any

import numpy as np

from duckstat.declare import Fields, compiled, inlined, interruptible
from duckstat.functions.models.partial_likelihood import HazardPoint, RiskSets, Times, add_row
from duckstat.functions.models.survival import risk_table
from duckstat.numerics.inference import chi2_result, ratio
from duckstat.numerics.matrices import diagonals, times_vectors
from duckstat.numerics.newton import Curvature
from duckstat.runtime.intrinsics import borrowed


@inlined
def _count_below(tree: np.ndarray, rank: int) -> float:
    count = 0.0
    while rank > 0:
        count += tree[rank]
        rank &= rank - 1
    return count


@inlined
def _enter(tree: np.ndarray, rank: int, weight: float) -> None:
    place = rank + 1
    while place < len(tree):
        tree[place] += weight
        place += place & -place


@compiled
def _write_concordance(times: Times, ranks: np.ndarray, out: np.ndarray) -> None:
    """For each stratum, the pairs in which one row's event came first, and those in which it has the higher risk."""
    for stratum in range(out.shape[1]):
        first_time = times.time_starts[stratum]
        stop_time = times.time_starts[stratum + 1]
        size = times.row_starts[stop_time] - times.row_starts[first_time]
        tree = np.zeros(size + 1)  # Fenwick's tree of the ranks of later rows
        seen = 0.0
        for time in range(first_time, stop_time):
            rows = range(times.row_starts[time], times.row_starts[time + 1])
            for row in rows:
                if not times.event[row]:
                    _enter(tree, ranks[row], times.weights[row])
                    seen += times.weights[row]
            for row in rows:
                if times.event[row]:
                    below = (_count_below(tree, ranks[row]) + _count_below(tree, ranks[row] + 1)) / 2
                    out[0, stratum] += times.weights[row] * seen
                    out[1, stratum] += times.weights[row] * below
            for row in rows:
                if times.event[row]:
                    _enter(tree, ranks[row], times.weights[row])
                    seen += times.weights[row]


def concordance(point: HazardPoint) -> np.ndarray:
    """Harrell's."""
    strata = point.cohort.strata
    order = strata.order(point.eta)
    running = np.cumsum(strata.run_starts(point.eta[order]))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = running - strata.spread(running[strata.starts[:-1]])
    counts = np.zeros((2, len(strata)))
    _write_concordance(point.cohort.arrays, ranks, counts)
    pairs, agreeing = map(point.cohort.strata_of_groups.sums, counts)
    return ratio(agreeing, pairs)


@compiled
def _write_scores(x: Any, times: Times, sets: RiskSets, risks: np.ndarray, sums: np.ndarray, out: np.ndarray) -> None:
    """Add what the means at risk give to each row's score. `sums` is room for A and B of each time."""
    x, times, sets, sums, out = borrowed((x, times, sets, sums, out))
    width = out.shape[1]
    for time in range(len(sets.decay)):
        if sets.decay[time] > 0:
            for column in range(width):
                sums[time, 0, column] = sums[time - 1, 0, column] * sets.decay[time]
        for row in range(times.row_starts[time], times.row_starts[time + 1]):
            add_row(x, row, risks[row], sums[time, 0])
            add_row(x, row, risks[row] * times.event[row], sums[time, 1])
    cumulative = np.zeros(width)  # of the hazard times the mean at risk
    for time in range(len(sets.decay) - 1, -1, -1):
        rows = range(times.row_starts[time], times.row_starts[time + 1])
        event_weights = 0.0
        for row in rows:
            event_weights += times.weights[row] * times.event[row]
        for column in range(width):
            at_risk = sums[time, 0, column]
            of_events = sums[time, 1, column]
            cumulative[column] += sets.squares[time] * at_risk - sets.mixed_squares[time] * of_events
            not_met = sets.mixed_squares[time] * at_risk - sets.tied_squares[time] * of_events
            mean = (sets.hazard[time] * at_risk - sets.tied_hazard[time] * of_events) / event_weights
            for row in rows:
                out[row, column] += risks[row] * cumulative[column]
                if times.event[row]:
                    out[row, column] -= risks[row] * not_met + times.weights[row] * mean
            cumulative[column] = cumulative[column] * sets.decay[time] if sets.decay[time] > 0 else 0.0


def scores(point: HazardPoint) -> np.ndarray:
    """Each of the cohort's rows' part in the gradient (Lin and Wei, 1989)."""
    cohort = point.cohort
    found = cohort.x.dense()
    found *= (cohort.weights * cohort.event - point.expected_events(point.sets))[:, None]
    room = np.zeros((len(cohort.group_of_time), 2, cohort.x.width))
    _write_scores(cohort.x.arrays, cohort.arrays, point.sets, point.risks, room, found)
    return found


def _share_gone(point: HazardPoint) -> np.ndarray:
    """For each time, 1 less Kaplan and Meier's curve of its whole group just before it."""
    cohort = point.cohort
    table = risk_table(cohort.time, cohort.event, cohort.x.groups, np.sign(cohort.weights))
    before = np.roll(1 - np.nan_to_num(table.events / table.at_risk), 1)
    before[table.groups.starts[:-1]] = 1
    of_rows = np.empty(len(cohort.time))
    of_rows[table.order] = np.repeat(1 - table.groups.running(np.multiply, before), table.sizes)
    return of_rows[cohort.is_new_time]


def _as_written(to_units: np.ndarray, term_of_column: np.ndarray) -> np.ndarray:
    """Sums of the standardized columns that span each term as the formula has it.

    Standardizing takes earlier terms out of later ones, as when it centres x in `x:g`. That would change their tests.
    """
    mixing = to_units[:, 1:, 1:] / diagonals(to_units)[:, 1:, None]
    within_terms = mixing * (term_of_column[:, None] == term_of_column)
    return np.pad(np.linalg.solve(mixing, within_terms), [(0, 0), (1, 0), (1, 0)])


def _score_test(gradient: np.ndarray, information: np.ndarray) -> Fields:
    curvature = Curvature.of(information)
    _, gain = curvature.step(gradient)
    return chi2_result(2 * gain, curvature.rank)


def trend_tests(
    point: HazardPoint, to_units: np.ndarray, term_of_column: np.ndarray, is_estimated: np.ndarray
) -> Fields:
    """Grambsch and Therneau's score test that no effect changes with time, for each term and last for all together."""
    gone = _share_gone(point)
    gradient, curvature = point.derivatives(is_left_out=~is_estimated)
    trends, mixed = point.gradient_and_information(gone)
    _, of_trends = point.gradient_and_information(gone**2)
    root = curvature.inverse_root()
    explained = root @ mixed
    trends -= times_vectors(explained.mT, times_vectors(root, gradient))
    information = of_trends - explained.mT @ explained
    is_tested = curvature.is_kept & (diagonals(information) > 1e-9 * diagonals(of_trends))
    information *= is_tested[:, :, None] & is_tested[:, None, :]
    trends *= is_tested

    directions = _as_written(to_units, term_of_column) * is_tested[:, None, :]
    tests = []
    for term in interruptible(range(term_of_column.max(initial=-1) + 1)):
        own = directions[:, :, 1 + np.flatnonzero(term_of_column == term)]
        own = np.pad(own, [(0, 0), (0, 0), (1, 0)])  # so that a term without columns has a matrix too
        tests.append(_score_test(times_vectors(own.mT, trends), own.mT @ information @ own))
    tests.append(_score_test(trends, information))
    return {name: np.column_stack([test[name] for test in tests]) for name in tests[0]}
