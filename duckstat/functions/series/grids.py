"""Finding the step of a series from its times, and the place of each row among the steps."""

from dataclasses import dataclass, field, replace

import numpy as np

from duckstat.declare import WrongCall, spell
from duckstat.declare.extending import SqlType, arrays
from duckstat.functions.series.clocks import (
    DAY,
    Clock,
    count_month_days,
    first_days,
    month_days_in,
    months_of,
    nearest_weekdays,
    nth_weekdays,
    on_day_of_month,
)
from duckstat.functions.series.numbered_dates import refuse_dates_as_numbers
from duckstat.functions.series.opening_hours import count_weekdays, open_steps, open_weekdays
from duckstat.functions.series.zones import as_instants, is_before_the_rest, on_wall_clock
from duckstat.numerics.libraries import scipy

_MOST_DAYS_OF_MONTH = 10
_BY_CHANCE = 1e-5  # a pattern that sparse rows show less often than this is taken to be real
_MEND = "Round the times, as with date_trunc or time_bucket, and aggregate y for each."


@dataclass(frozen=True)
class Grid:
    clock: Clock
    places: np.ndarray  # of each of the rows, from 0
    rows: np.ndarray | slice = field(default_factory=lambda: slice(None))  # those kept: of a repeated hour, the later


class _OffGrid(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def _even_step(counts: np.ndarray, hour: int) -> int:
    """The greatest divisor of the differences, unless that would hide a time that is off the grid of the others.

    A sparse series may have steps of whole hours, or of a multiple of five minutes if many of its rows need those.
    """
    differences = counts[1:] - counts[:-1]
    if not np.count_nonzero(differences != differences[0]):
        return int(differences[0])
    distinct, frequencies = np.unique(differences, return_counts=True)
    usual = distinct[frequencies.argmax()]
    step = int(np.gcd.reduce(distinct))
    usual_share = frequencies.max() / len(differences)
    if step % hour == 0 or (usual == step and usual_share >= 0.2):
        return step
    remainders = counts % usual
    is_off = remainders != np.sort(remainders)[len(counts) // 2]
    five_minutes = max(hour // 12, 1)
    if step % five_minutes == 0 and len(counts) >= 20 and (usual == step or is_off.mean() > 0.3):
        return step
    raise _OffGrid(int(is_off.argmax() if is_off.any() else differences.argmax()))


def _refuse_nearly_even(places: np.ndarray) -> None:
    """If most rows are about the same large number of steps apart, some are off a coarser grid."""
    differences = np.diff(places)
    usual = np.sort(differences)[len(differences) // 2]
    if usual < 5:
        return
    reach = max(usual // 10, 1)
    is_usual = np.abs(differences - usual) <= reach
    chance_of_one = (reach + 0.5) / usual
    chance = scipy.special.bdtrc(np.count_nonzero(is_usual) - 2, len(differences) - 1, chance_of_one)
    if is_usual.mean() > 0.6 and chance < _BY_CHANCE:
        raise _OffGrid(int(is_usual.argmin() if not is_usual.all() else np.argmax(differences != usual)) + 1)


def _grid(clock: Clock, counts: np.ndarray, hour: int = 1) -> Grid:
    """`hour` is the number of counts in an hour. It is 1 for days, months and whole numbers, which may be sparse."""
    step = _even_step(counts, hour)
    places = (counts - counts[0]) // step
    if hour == 1 and places[-1] >= len(places):
        _refuse_nearly_even(places)
    return Grid(replace(clock, step=step), places)


def _monthly(clock: Clock, days: np.ndarray) -> Grid | None:
    """One day of the month throughout, or nearly so, as with the last trading day."""
    months = months_of(days)
    if not np.diff(months).all():
        return None
    day_of_month = days - first_days(months) + 1
    days_left = first_days(months + 1) - 1 - days
    anchor = int(day_of_month.max()) if days_left.any() else 31
    if (days != on_day_of_month(months, anchor)).any():
        is_in_weeks = np.gcd.reduce(np.diff(days)) >= 7
        wobble = min(days_left.max(), np.ptp(day_of_month))  # in days, from the end or about one day
        if len(days) < 4 or is_in_weeks or wobble > 4:
            return None
        anchor = 31 if days_left.max() <= 4 else int(np.bincount(day_of_month).argmax())
    return _grid(replace(clock, unit="month", anchor=anchor), months)


def _on_weekday_of_month(clock: Clock, days: np.ndarray) -> Grid | None:
    """Such as each first Monday, or each last Friday. Even steps of whole weeks are taken as they are."""
    months = months_of(days)
    if len(days) < 3 or np.ptp(days % 7) or np.gcd.reduce(np.diff(days)) > 7:
        return None
    weekday = int(days[0] % 7)
    for earlier in (4, int(days[0] - first_days(months[0])) // 7):
        if (days == nth_weekdays(months, weekday + 7 * earlier)).all():
            return _grid(replace(clock, unit="weekday of month", anchor=weekday + 7 * earlier), months)
    return None


def _on_days_of_month(clock: Clock, days: np.ndarray) -> Grid | None:
    """Such as the 1st and the 15th, or the 15th and the last."""
    months = months_of(days)
    is_last = days + 1 == first_days(months + 1)
    day_of_month = days - first_days(months) + 1
    mask = int(np.bitwise_or.reduce(1 << day_of_month[~is_last]))
    latest_fixed_day = mask.bit_length() - 1
    if (day_of_month[is_last] > latest_fixed_day).any():
        mask |= 1 << 31
    count = mask.bit_count()
    if (
        not 2 <= count <= _MOST_DAYS_OF_MONTH
        or len(days) < 3 * count
        or np.count_nonzero(month_days_in(mask) >= 28) > 1
    ):
        return None
    counts = count_month_days(days, mask)
    if np.ptp(counts) >= 1.25 * len(days):
        return None
    return Grid(replace(clock, unit="day of month", anchor=mask), counts - counts[0])


def _refuse_uneven_steps(grid: Grid, days: np.ndarray) -> None:
    """Rows that are almost evenly spaced, and always several steps apart, follow an unknown calendar such as 4-4-5."""
    differences = np.diff(grid.places)
    least = differences.min()
    is_long_enough = len(differences) >= (11 if least >= 3 else 20)
    if is_long_enough and least >= 2 and np.diff(days).min() >= 10 and np.mean(differences <= 1.6 * least) > 0.85:
        raise _OffGrid(int((differences != differences[0]).argmax()) + 1)


def _on_usual_weekday(days: np.ndarray) -> np.ndarray | None:
    """If a few are a little off the weekday of the others, as the first working day of a week may be."""
    counts = np.bincount(days % 7)
    if not 0.6 * len(days) < counts.max() < len(days):
        return None
    moved = nearest_weekdays(days, int(counts.argmax()))
    chance = 7 * scipy.special.bdtrc(counts.max() - 1, len(days), 1 / 7)
    return moved if chance < 10 * _BY_CHANCE and np.diff(moved).all() else None


def _by_days(clock: Clock, days: np.ndarray) -> Grid:
    if (moved := _on_usual_weekday(days)) is not None:
        days = moved
        clock = replace(clock, anchor=1 + int(days[0] % 7))
    differences = np.diff(days)
    if differences.min() > 20 and (monthly := _monthly(clock, days) or _on_weekday_of_month(clock, days)):
        return monthly
    if np.ptp(differences) and (within_month := _on_days_of_month(clock, days)):
        return within_month
    if mask := open_weekdays(days):
        counts = count_weekdays(days, mask)
        grid = Grid(replace(clock, unit="weekday", anchor=mask), counts - counts[0])
        _refuse_nearly_even(grid.places)
    else:
        grid = _grid(replace(clock, unit="day"), days)
    _refuse_uneven_steps(grid, days)
    return grid


def _within_opening_hours(grid: Grid, times: np.ndarray) -> Grid:
    """Without the times of the week that never occur."""
    clock = grid.clock
    ticks_per_second = clock.ticks_per_day // DAY
    if grid.places[-1] < len(times) or not clock.steps_per_day or (times % ticks_per_second).any():
        return grid
    steps, rest = np.divmod(times, clock.step)
    is_open = open_steps(steps, clock.steps_per_day).ravel()
    if is_open.all():
        return grid
    weeks, places = np.divmod(steps, len(is_open))
    counts = weeks * np.count_nonzero(is_open) + np.cumsum(is_open)[places]
    seconds = (np.flatnonzero(is_open) * clock.step + rest[0]) // ticks_per_second
    return Grid(replace(clock, unit="opening hour", step=1, seconds=tuple(seconds.tolist())), counts - counts[0])


def _days_of(times: np.ndarray, ticks_per_day: int) -> np.ndarray | None:
    """If each time is a whole number of days from the last, give or take a change of clocks."""
    days, offsets = np.divmod(times - times[-1] + ticks_per_day // 2, ticks_per_day)
    if 24 * int(np.ptp(offsets)) > ticks_per_day or not np.diff(days).all():
        return None
    return days + times[-1] // ticks_per_day


def _usual_time_of_day(times: np.ndarray, clock: Clock) -> int | None:
    """On the wall clock, if every time is that, or what it became when the clocks skipped it."""
    days, times_of_day = np.divmod(on_wall_clock(times, clock.zone), clock.ticks_per_day)
    usual = int(np.sort(times_of_day)[(len(times) - 1) // 2])
    is_other = times_of_day != usual
    if np.count_nonzero(is_other) > len(times) // 2:
        return None
    return (
        usual
        if (as_instants(days[is_other] * clock.ticks_per_day + usual, clock.zone) == times[is_other]).all()
        else None
    )


def _grid_on(clock: Clock, instants: np.ndarray) -> Grid:
    times = on_wall_clock(instants, clock.zone)
    if not clock.ticks_per_day:
        return _grid(clock, times)
    if (days := _days_of(times, clock.ticks_per_day)) is not None:
        if clock.zone != "UTC" and (usual := _usual_time_of_day(instants, clock)) is not None:
            clock = replace(
                clock, seconds=(usual * DAY // clock.ticks_per_day,) if np.ptp(times % clock.ticks_per_day) else ()
            )
        return _by_days(clock, days)
    hour = clock.ticks_per_day // 24
    if not (goes_back := np.diff(times) <= 0).any():
        return _within_opening_hours(_grid(clock, times, hour), times)
    # The wall clock was put back. Opening hours go by it, so they keep only the later of an hour that came twice.
    rows = is_before_the_rest(times)
    if np.count_nonzero(rows) > 1:
        grid = _within_opening_hours(_grid(clock, times[rows], hour), times[rows])
        if grid.clock.unit == "opening hour":
            return replace(grid, rows=rows)
    raise _OffGrid(int(goes_back.argmax()))


def _zones_to_try(times: np.ndarray, clock: Clock, zone: str) -> list[str]:
    """UTC if the times are midnights only there, the session's zone if they share a time of day in it, or else both."""
    if zone == "UTC":
        return ["UTC"]
    usual = _usual_time_of_day(times, replace(clock, zone=zone))
    if usual != 0 and not (times % clock.ticks_per_day).any():
        return ["UTC"]
    return ["UTC", zone] if usual is None else [zone]


def _suits_its_zone(clock: Clock, time: np.ndarray) -> bool:
    """Opening hours go by the wall clock. Other steps go by the first zone in which they start at midnight."""
    if clock.unit == "opening hour":
        return clock.zone != "UTC"
    return clock.unit == "tick" and not (on_wall_clock(time, clock.zone) % clock.step).any()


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


def _grid_of(times: np.ndarray, type: SqlType, zone: str) -> Grid:
    """Of two or more times, in order."""
    clock = Clock(type)
    if _has_stray_end(times, clock.ticks_per_day) or int(times[-1]) - int(times[0]) >= 2**62:
        raise _far_apart(times, type)
    if not clock.ticks_per_day:
        refuse_dates_as_numbers(times)
    grids = []
    off_rows = []
    for each in _zones_to_try(times, clock, zone):
        try:
            grids.append(_grid_on(replace(clock, zone=each), times))
        except _OffGrid as off_grid:
            off_rows.append(off_grid.row)
    if not grids:
        raise WrongCall(
            f"time has no regular step: {_spelled(times[off_rows[0]], type)} does not fit the others. {_MEND} "
            "For periods of uneven length, number them and pass that as time."
        )
    coarsest = min(grids, key=lambda grid: (grid.places[-1], not _suits_its_zone(grid.clock, times[-1:])))
    if coarsest.places[-1] > 10_000 + 20 * len(times):
        raise _far_apart(times, type)
    return coarsest


class Grids:
    """Of the series in one batch. Those often have the same times, so it remembers the last."""

    def __init__(self, type: SqlType, zone: str) -> None:
        self.type = type
        self._zone = zone
        self._last: tuple[np.ndarray, Grid] | None = None

    def of(self, times: np.ndarray) -> Grid:
        last = self._last
        if last is None or len(last[0]) != len(times) or np.count_nonzero(last[0] != times):
            last = self._last = times, _grid_of(times, self.type, self._zone)
        return last[1]
