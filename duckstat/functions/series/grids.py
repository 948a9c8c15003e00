"""Finding the step of a series from its times, and the place of each row among the steps."""

from dataclasses import dataclass, replace

import numpy as np

from duckstat.declare import WrongCall, spell
from duckstat.declare.extending import SqlType, arrays
from duckstat.functions.series.clocks import (
    Clock,
    count_weekdays,
    days_in_months,
    first_days,
    is_known_zone,
    months_of,
    on_wall_clock,
)

_MONDAY_TO_FRIDAY = 0b1110011
_MEND = "Round the times, as with date_trunc or time_bucket, and aggregate y for each."


@dataclass(frozen=True)
class Grid:
    clock: Clock
    places: np.ndarray  # of each row, from 0


class _OffGrid(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def _even_step(counts: np.ndarray, whole: int) -> int:
    """The greatest divisor of the differences, unless that would hide a time that is off the grid of the others.

    A multiple of `whole`, such as an hour, is a step even for a sparse series.
    """
    differences = np.diff(counts)
    if differences.min() == differences.max():
        return int(differences[0])
    distinct, frequencies = np.unique(differences, return_counts=True)
    usual = distinct[frequencies.argmax()]
    step = int(np.gcd.reduce(distinct))
    usual_share = frequencies.max() / len(differences)
    if step % whole == 0 or (usual == step and usual_share >= 0.2):
        return step
    remainders = counts % usual
    is_off = remainders != np.sort(remainders)[len(counts) // 2]
    raise _OffGrid(int(is_off.argmax() if is_off.any() else differences.argmax()))


def _grid(clock: Clock, counts: np.ndarray, whole: int = 1) -> Grid:
    step = _even_step(counts, whole)
    return Grid(replace(clock, step=step), (counts - counts[0]) // step)


def _monthly(clock: Clock, days: np.ndarray) -> Grid | None:
    """One day of the month throughout, or nearly so, as with the last trading day."""
    months = months_of(days)
    if not np.diff(months).all():
        return None
    day_of_month = days - first_days(months) + 1
    days_left = first_days(months + 1) - 1 - days
    anchor = int(day_of_month.max()) if days_left.any() else 31
    if (days != days_in_months(months, anchor)).any():
        is_in_weeks = np.gcd.reduce(np.diff(days)) >= 7
        wobble = min(days_left.max(), np.ptp(day_of_month))  # in days, from the end or about one day
        if len(days) < 4 or is_in_weeks or wobble > 4:
            return None
        anchor = 31 if days_left.max() <= 4 else int(np.bincount(day_of_month).argmax())
    return _grid(replace(clock, unit="month", anchor=anchor), months)


def _has_closed_weekdays(days: np.ndarray, mask: int) -> bool:
    """Whether more than chance explains that only the weekdays in the mask occur."""
    if mask.bit_count() in (1, 7):
        return False
    chance = (mask.bit_count() / 7) ** len(days)
    is_full = np.ptp(count_weekdays(days, mask)) < 1.25 * len(days)
    if is_full:
        return chance < 0.02 or (mask == _MONDAY_TO_FRIDAY and len(days) > 5)
    return chance < 0.001 and mask.bit_count() >= 5


def _by_days(clock: Clock, days: np.ndarray) -> Grid:
    differences = np.diff(days)
    if differences.min() > 20 and (monthly := _monthly(clock, days)):
        return monthly
    mask = int(np.bitwise_or.reduce(1 << days % 7))
    if _has_closed_weekdays(days, mask):
        counts = count_weekdays(days, mask)
        return Grid(replace(clock, unit="weekday", anchor=mask), counts - counts[0])
    is_monthly = (differences >= 28) & (differences <= 31)
    if len(days) > 20 and np.mean(is_monthly) > 0.8 and np.gcd.reduce(differences) == 1:
        raise _OffGrid(int(is_monthly.argmin()) + 1)
    is_weekly = len(days) > 20 and np.mean(differences == 7) > 0.8
    return _grid(replace(clock, unit="day"), days, whole=7 if is_weekly else 1)


def _days_of(times: np.ndarray, ticks_per_day: int) -> np.ndarray | None:
    """If each time is a whole number of days from the last, give or take a change of clocks."""
    days, offsets = np.divmod(times - times[-1] + ticks_per_day // 2, ticks_per_day)
    if 24 * int(np.ptp(offsets)) > ticks_per_day or not np.diff(days).all():
        return None
    return days + times[-1] // ticks_per_day


def _grid_on(clock: Clock, times: np.ndarray) -> Grid:
    times = on_wall_clock(times, clock.zone)
    if not clock.ticks_per_day:
        return _grid(clock, times)
    if (days := _days_of(times, clock.ticks_per_day)) is not None:
        return _by_days(clock, days)
    if (goes_back := np.diff(times) <= 0).any():  # on a wall clock that was put back
        raise _OffGrid(int(goes_back.argmax()))
    return _grid(clock, times, whole=clock.ticks_per_day // 24)


def _zones_to_try(times: np.ndarray, clock: Clock, zone: str) -> list[str]:
    """The session's zone comes first for whole days there, and for steps that are even only there."""
    if zone == "UTC" or not is_known_zone(zone) or not (times % clock.ticks_per_day).any():
        return ["UTC"]
    is_daily = np.ptp(on_wall_clock(times, zone) % clock.ticks_per_day) == 0
    return [zone] if is_daily else ["UTC", zone]


def _spelled(time: int, type: SqlType) -> str:
    return spell(arrays.to_arrow(type, np.array([time], type.layout), np.ones(1, bool))[0])


def _far_apart(times: np.ndarray, type: SqlType) -> WrongCall:
    row = int(np.diff(times.astype(float)).argmax())
    return WrongCall(
        f"time jumps from {_spelled(times[row], type)} to {_spelled(times[row + 1], type)}, which would leave the "
        f"series nearly all gaps. Leave a stray time out with FILTER. Or else: {_MEND}"
    )


def _has_stray_end(times: np.ndarray, ticks_per_day: int) -> bool:
    """One or two rows that lie ten years from the others, and further than those span."""
    times = times.astype(float)
    if max(-times[0], times[-1]) >= (2**31 - 1 if ticks_per_day == 1 else 2**63 - 1024):  # an infinite one
        return True
    row = np.diff(times).argmax()
    jump = times[row + 1] - times[row]
    is_far = jump > 10 * 365.25 * ticks_per_day and jump > (times[-1] - times[0]) / 2
    fewer, more = sorted([row + 1, len(times) - row - 1])  # the rows on either side of the jump
    return bool(ticks_per_day and is_far and fewer <= 2 and more > 4)


def grid_of(times: np.ndarray, type: SqlType, zone: str) -> Grid:
    """Of two or more times, in order."""
    clock = Clock(type)
    if _has_stray_end(times, clock.ticks_per_day) or int(times[-1]) - int(times[0]) >= 2**62:
        raise _far_apart(times, type)
    grids = []
    off_rows = []
    for each in _zones_to_try(times, clock, zone):
        try:
            grids.append(_grid_on(replace(clock, zone=each), times))
        except _OffGrid as off_grid:
            off_rows.append(off_grid.row)
    if not grids:
        raise WrongCall(
            f"time has no regular step: {_spelled(times[off_rows[0]], type)} does not fit the others. {_MEND}"
        )
    coarsest = max(grids, key=lambda grid: (grid.clock.unit != "tick", grid.clock.step))
    if coarsest.places[-1] > 10_000 + 20 * len(times):
        raise _far_apart(times, type)
    return coarsest
