"""Callaway and Sant'Anna's (2021) differences in differences, for one panel.

A cohort is the units that are first treated in one period. Its base is the period before. A cell is a cohort in another
period. Its effect is the cohort's mean change from the base, less that of the units not yet treated in either.
"""

from typing import NamedTuple

import numpy as np

from duckstat.runtime.intrinsics import borrowed
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import interruptible

MOST_LEADS = 5  # that the test of the earlier trend takes
_CELLS_AT_ONCE = 1 << 24
_TREATED = 0
_CONTROL = 1


class Panel(NamedTuple):
    """The rows lie unit after unit, with at most one for each period."""

    starts: np.ndarray  # of each unit's rows
    periods: np.ndarray  # of each row, from 0
    y: np.ndarray
    first_treated: np.ndarray  # the period, for each unit. It is past the last for one that never is.
    cohorts: np.ndarray  # the distinct ones of those that are treated


@inlined
def _side(panel: Panel, unit: int, cohort: int, period: int) -> int:
    """The unit's part in a cell, or -1."""
    if period == cohort - 1:
        return -1
    if panel.first_treated[unit] == cohort:
        return _TREATED
    return _CONTROL if panel.first_treated[unit] > max(period, cohort - 1) else -1


@inlined
def _lay_out(panel: Panel, unit: int, by_period: np.ndarray) -> None:
    by_period[:] = np.nan
    for row in range(panel.starts[unit], panel.starts[unit + 1]):
        by_period[panel.periods[row]] = panel.y[row]


@compiled
def _add_changes(panel: Panel, first: int, stop: int, counts: np.ndarray, sums: np.ndarray) -> None:
    panel = borrowed(panel)
    by_period = np.empty(counts.shape[2])
    for unit in range(first, stop):
        _lay_out(panel, unit, by_period)
        for place, cohort in enumerate(panel.cohorts):
            base = by_period[cohort - 1]
            if np.isnan(base):
                continue
            for row in range(panel.starts[unit], panel.starts[unit + 1]):
                side = _side(panel, unit, cohort, panel.periods[row])
                if side >= 0:
                    counts[side, place, panel.periods[row]] += 1
                    sums[side, place, panel.periods[row]] += panel.y[row] - base


class _Cells(NamedTuple):
    """With a row for each cohort and a column for each period. A cell that lacks a side has 0."""

    control_means: np.ndarray
    control_weights: np.ndarray  # the treated units for each control


class _Variances(NamedTuple):
    squares: np.ndarray  # for each number of periods since treatment, and last, for the average
    of_leads: np.ndarray
    contributing: np.ndarray  # how many treated units there are in the average


@compiled
def _add_influences(
    panel: Panel, first: int, stop: int, cells: _Cells, estimates: np.ndarray, leads: np.ndarray, out: _Variances
) -> None:
    """A unit's influence on a sum over the treated rows. That allows for the cohorts' sizes being drawn too."""
    panel, cells = borrowed((panel, cells))
    periods = cells.control_means.shape[1]
    by_period = np.empty(periods)
    influence = np.empty(len(estimates))
    for unit in range(first, stop):
        _lay_out(panel, unit, by_period)
        influence[:] = 0
        contributes = False
        for place, cohort in enumerate(panel.cohorts):
            base = by_period[cohort - 1]
            if np.isnan(base):
                continue
            for row in range(panel.starts[unit], panel.starts[unit + 1]):
                period = panel.periods[row]
                side = _side(panel, unit, cohort, period)
                if side < 0 or not cells.control_weights[place, period]:
                    continue
                excess = panel.y[row] - base - cells.control_means[place, period]
                since = period - cohort + periods
                if side == _CONTROL:
                    influence[since] -= cells.control_weights[place, period] * excess
                    influence[-1] -= cells.control_weights[place, period] * excess * (period >= cohort)
                else:
                    influence[since] += excess - estimates[since]
                    influence[-1] += (excess - estimates[-1]) * (period >= cohort)
                    contributes |= period >= cohort
        out.contributing[0] += contributes
        for since in range(len(influence)):
            out.squares[since] += influence[since] ** 2
        for i, a in enumerate(leads):
            for j, b in enumerate(leads):
                out.of_leads[i, j] += influence[a] * influence[b]


class Effects(NamedTuple):
    """With an item for each number of periods since treatment that has rows, and last, one for the average."""

    since: np.ndarray
    estimates: np.ndarray
    std_errors: np.ndarray
    rows: np.ndarray  # that are treated
    units: np.ndarray  # the same, but for the average
    controls: int  # the most that any cell has
    leads: np.ndarray  # the estimates nearest before treatment
    lead_covariance: np.ndarray
    lead_units: int  # the fewest treated units behind one of those


def effects_of(panel: Panel, periods: int) -> Effects:
    units = len(panel.first_treated)
    at_once = 1 + _CELLS_AT_ONCE // (periods * (len(panel.cohorts) + 2))
    spans = [(first, min(first + at_once, units)) for first in range(0, units, at_once)]
    counts, sums = np.zeros((2, 2, len(panel.cohorts), periods))
    for span in interruptible(spans):
        _add_changes(panel, *span, counts, sums)

    counts *= counts.all(axis=0)
    means = np.nan_to_num(sums / counts) * (counts > 0)
    since = (np.arange(periods) - panel.cohorts[:, None] + periods).ravel()

    def with_average(values: np.ndarray) -> np.ndarray:
        totals = np.bincount(since, values.ravel(), 2 * periods)
        return np.append(totals, totals[periods:].sum())

    rows = with_average(counts[_TREATED])
    estimates = with_average(counts[_TREATED] * (means[_TREATED] - means[_CONTROL])) / rows
    leads = np.flatnonzero(rows[:periods] > 1)[::-1][:MOST_LEADS].copy()
    cells = _Cells(means[_CONTROL], np.nan_to_num(counts[_TREATED] / counts[_CONTROL]))
    variances = _Variances(np.zeros(len(rows)), np.zeros((len(leads), len(leads))), np.zeros(1))
    for span in interruptible(spans):
        _add_influences(panel, *span, cells, estimates, leads, variances)

    listed = np.append(np.flatnonzero(rows[:-1]), len(rows) - 1)
    return Effects(
        since=listed - periods,
        estimates=estimates[listed],
        std_errors=(np.sqrt(variances.squares) / rows)[listed],
        rows=rows[listed],
        units=np.append(rows[:-1], variances.contributing)[listed],
        controls=int(counts[_CONTROL].max(initial=0)),
        leads=estimates[leads],
        lead_covariance=variances.of_leads / np.outer(rows[leads], rows[leads]),
        lead_units=int(rows[leads].min(initial=units)),
    )
