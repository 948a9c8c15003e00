"""Finding the step of a series from its times, and the place of each row among the steps."""

from dataclasses import dataclass, replace

import numpy as np

from duckstat.declare import WrongCall, spell
from duckstat.declare.extending import SqlType, arrays
from duckstat.functions.series.clocks import (
    DAY,
    Clock,
    count_month_days,
    days_in_months,
    first_days,
    month_days_in,
    months_of,
    nth_weekdays,
)
from duckstat.functions.series.opening_hours import count_weekdays, open_steps, open_weekdays
from duckstat.functions.series.zones import as_instants, on_wall_clock

_MOST_DAYS_OF_MONTH = 10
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
    if is_last.any() and not mask >> int(day_of_month[is_last].max()):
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
    """Rows that are about evenly far apart, but never a step, follow a calendar that is not known, such as 4-4-5."""
    differences = np.diff(grid.places)
    least = differences.min()
    if (
        len(differences) >= 11
        and least >= 3
        and np.diff(days).min() >= 10
        and np.mean(differences <= 1.6 * least) > 0.85
    ):
        raise _OffGrid(int((differences != differences[0]).argmax()) + 1)


def _by_days(clock: Clock, days: np.ndarray) -> Grid:
    differences = np.diff(days)
    if differences.min() > 20 and (monthly := _monthly(clock, days) or _on_weekday_of_month(clock, days)):
        return monthly
    if np.ptp(differences) and (within_month := _on_days_of_month(clock, days)):
        return within_month
    if mask := open_weekdays(days):
        counts = count_weekdays(days, mask)
        grid = Grid(replace(clock, unit="weekday", anchor=mask), counts - counts[0])
    else:
        is_monthly = (differences >= 28) & (differences <= 31)
        if len(days) > 20 and np.mean(is_monthly) > 0.8 and np.gcd.reduce(differences) == 1:
            raise _OffGrid(int(is_monthly.argmin()) + 1)
        is_weekly = len(days) > 20 and np.mean(differences == 7) > 0.8
        grid = _grid(replace(clock, unit="day"), days, whole=7 if is_weekly else 1)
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
    if (goes_back := np.diff(times) <= 0).any():  # on a wall clock that was put back
        raise _OffGrid(int(goes_back.argmax()))
    return _within_opening_hours(_grid(clock, times, whole=clock.ticks_per_day // 24), times)


def _zones_to_try(times: np.ndarray, clock: Clock, zone: str) -> list[str]:
    """The session's zone is taken for whole days there, unless they are midnights only in UTC."""
    if zone == "UTC":
        return ["UTC"]
    usual = _usual_time_of_day(times, replace(clock, zone=zone))
    if usual != 0 and not (times % clock.ticks_per_day).any():
        return ["UTC"]
    return ["UTC", zone] if usual is None else [zone]


def _refuse_dates_as_numbers(times: np.ndarray) -> None:
    """As 202312, after which 202313 would come. The last digits may also count weeks, quarters or periods."""
    if times[0] >= 1900_01_01 and times[-1] <= 2100_12_31:
        months, days = np.divmod(times % 10_000, 100)
        if ((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all():
            raise WrongCall(
                f"time is {times[0]}, which seems to be a date. Convert it: strptime(time::VARCHAR, '%Y%m%d')."
            )
    for in_a_year, most in ((100, 53), (10, 4)):
        years, parts = np.divmod(times, in_a_year)
        is_in_years = years[0] >= 1900 and years[-1] <= 2100 and parts.min() >= 1 and parts.max() <= most
        if is_in_years and (years[0] < years[-1] or (in_a_year == 100 and parts.max() <= 12)) and np.ptp(parts):
            count = "12" if in_a_year == 100 and parts.max() <= 12 else str(max(parts.max(), 4))
            as_date = "For months, write make_date(time // 100, time % 100, 1). " if count == "12" else ""
            raise WrongCall(
                f"time is {times[0]}, which seems to be a year and a part of it. {as_date}To count {count} parts a "
                f"year, write {count} * (time // {in_a_year}) + time % {in_a_year}, with period := {count}. "
                "If it is a plain count, subtract its first value."
            )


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
    if not clock.ticks_per_day:
        _refuse_dates_as_numbers(times)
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
    # Opening hours go by the wall clock, and anything else that is even in both zones by UTC.
    coarsest = min(
        grids, key=lambda grid: (grid.places[-1], grid.clock.unit == "opening hour" and grid.clock.zone == "UTC")
    )
    if coarsest.places[-1] > 10_000 + 20 * len(times):
        raise _far_apart(times, type)
    return coarsest
