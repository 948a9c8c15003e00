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
_MOST_UNSEEN = 0.25  # the variance that lone controls may hide, as a share of the rest
_CELLS_AT_ONCE = 1 << 24
_TREATED = 0
_CONTROL = 1
_NEITHER = -1


class Panel(NamedTuple):
    """The rows lie unit after unit. A unit has at most one for each period."""

    starts: np.ndarray  # of each unit's rows
    periods: np.ndarray  # of each row, from 0
    y: np.ndarray
    first_treated: np.ndarray  # the period, for each unit. It is past the last for one that never is.
    cohorts: np.ndarray  # each one's first treated period


@inlined
def _side(panel: Panel, unit: int, cohort: int, period: int) -> int:
    """The unit's part in a cell."""
    if period == cohort - 1:
        return _NEITHER
    if panel.first_treated[unit] == cohort:
        return _TREATED
    return _CONTROL if panel.first_treated[unit] > max(period, cohort - 1) else _NEITHER


@inlined
def _lay_out(panel: Panel, unit: int, by_period: np.ndarray) -> None:
    """Put the unit's y at each period, and NaN where it has none."""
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
                if side != _NEITHER:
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
    """Add the squares of each unit's influence on the estimates, times their treated rows.

    A treated unit is measured from the estimate and not from its own cell, since the cohorts' sizes are random too.
    """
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
                if side == _NEITHER or not cells.control_weights[place, period]:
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
    rows: np.ndarray  # of treated units
    units: np.ndarray  # that are treated. Only in the average does one have several rows.
    controls: np.ndarray  # that a treated row has on average
    rests_on_one_control: np.ndarray  # whose own noise no residual shows
    leads: np.ndarray  # the estimates nearest before treatment
    lead_covariance: np.ndarray
    lead_units: int  # the fewest treated units behind one of those, or the most controls of a cell if they are fewer


def _rests_on_one_control(lone_share: np.ndarray, units: np.ndarray, most_controls: int) -> np.ndarray:
    """`lone_share` is that of the treated rows whose cell has one control. All units are taken as equally noisy."""
    return lone_share**2 > _MOST_UNSEEN * (1 / units + 1 / max(most_controls, 1))


def effects_of(panel: Panel, periods: int) -> Effects:
    units = len(panel.first_treated)
    at_once = 1 + _CELLS_AT_ONCE // (periods * (len(panel.cohorts) + 2))
    spans = [(first, min(first + at_once, units)) for first in range(0, units, at_once)]
    counts, sums = np.zeros((2, 2, len(panel.cohorts), periods))
    for span in interruptible(spans):
        _add_changes(panel, *span, counts, sums)

    counts *= counts.all(axis=0)  # a cell needs both sides
    means = np.nan_to_num(sums / counts) * (counts > 0)
    since = (np.arange(periods) - panel.cohorts[:, None] + periods).ravel()

    def totals_of(values: np.ndarray) -> np.ndarray:
        """Of the cells, for each number of periods since treatment, and last, for all from treatment on."""
        totals = np.bincount(since, values.ravel(), 2 * periods)
        return np.append(totals, totals[periods:].sum())

    rows = totals_of(counts[_TREATED])
    estimates = totals_of(counts[_TREATED] * (means[_TREATED] - means[_CONTROL])) / rows
    most_controls = int(counts[_CONTROL].max(initial=0))
    lone_share = totals_of(counts[_TREATED] * (counts[_CONTROL] == 1)) / rows
    is_testable = (rows > 1) & ~_rests_on_one_control(lone_share, rows, most_controls)
    leads = np.flatnonzero(is_testable[:periods])[::-1][:MOST_LEADS].copy()
    cells = _Cells(means[_CONTROL], np.nan_to_num(counts[_TREATED] / counts[_CONTROL]))
    variances = _Variances(np.zeros(len(rows)), np.zeros((len(leads), len(leads))), np.zeros(1))
    for span in interruptible(spans):
        _add_influences(panel, *span, cells, estimates, leads, variances)

    treated_units = np.append(rows[:-1], variances.contributing)
    listed = np.append(np.flatnonzero(rows[:-1]), len(rows) - 1)
    return Effects(
        since=listed - periods,
        estimates=estimates[listed],
        std_errors=(np.sqrt(variances.squares) / rows)[listed],
        rows=rows[listed],
        units=treated_units[listed],
        controls=np.round(totals_of(counts[_TREATED] * counts[_CONTROL]) / rows)[listed],
        rests_on_one_control=_rests_on_one_control(lone_share, treated_units, most_controls)[listed],
        leads=estimates[leads],
        lead_covariance=variances.of_leads / np.outer(rows[leads], rows[leads]),
        lead_units=int(rows[leads].min(initial=most_controls)),
    )
