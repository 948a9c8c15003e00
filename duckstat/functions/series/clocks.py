"""A series' clock, which gives the time of each step before or after a known one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from duckstat.declare import BIGINT, INTEGER, VARCHAR, List, Struct, WrongCall, whole_numbers
from duckstat.declare.extending import TICKS_PER_DAY, Id, SqlType
from duckstat.functions.series.opening_hours import count_weekdays, weekdays_in
from duckstat.functions.series.zones import as_instants, on_wall_clock, stored_zone
from duckstat.modelling import Stored

DAY = 86_400  # seconds
WEEK = 7 * DAY
DAYS_IN_A_YEAR = 365.2425
# A tick is the unit of the time's type.
UNITS = ("tick", "opening hour", "day", "weekday", "day of month", "weekday of month", "month")
_ANCHORS = {
    "day": whole_numbers(0, 7),  # for weeks of which some are dated a little off, 1 plus the usual weekday
    "weekday": whole_numbers(1, 127),  # a bit for each one that counts
    "day of month": whole_numbers(2, 2**32 - 1),  # the same
    "weekday of month": whole_numbers(0, 34),  # as `nth_weekdays` takes it
    "month": whole_numbers(1, 31),  # the day, with 31 for the month's end
}
_LONGEST_USUAL_SEASON = 1440
# A timestamp's tick is stored by its name, since saving a model may change the type. How many there are in a day:
_TICKS = {"second": 86_400, "millisecond": 86_400 * 10**3, "microsecond": 86_400 * 10**6, "nanosecond": 86_400 * 10**9}
_TICK_NAMES = {ticks_per_day: name for name, ticks_per_day in _TICKS.items()}
CLOCK = Struct(step_unit=VARCHAR, step=BIGINT, step_anchor=BIGINT, time_zone=VARCHAR)
CLOCK_SECONDS = Struct(step_seconds=List(INTEGER))


def months_of(days: np.ndarray) -> np.ndarray:
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def first_days(months: np.ndarray) -> np.ndarray:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def on_day_of_month(months: np.ndarray, day_of_month: int | np.ndarray) -> np.ndarray:
    """That day of each month, or its last if it is shorter."""
    return np.minimum(first_days(months) + day_of_month, first_days(months + 1)) - 1


def nth_weekdays(months: np.ndarray, anchor: int) -> np.ndarray:
    """The anchor is the weekday, plus 7 for each earlier one in the month. From 28 on, it is the month's last."""
    earlier, weekday = divmod(anchor, 7)
    earliest = first_days(months + 1) - 7 if earlier == 4 else first_days(months) + 7 * earlier
    return earliest + (weekday - earliest) % 7


def nearest_weekdays(days: np.ndarray, weekday: int) -> np.ndarray:
    return days + (weekday - days + 3) % 7 - 3


def month_days_in(mask: int) -> np.ndarray:
    return np.array([day for day in range(1, 32) if mask >> day & 1])


def count_month_days(days: np.ndarray, mask: int) -> np.ndarray:
    """How many of those days of the month there are from 1970 up to each day."""
    months = months_of(days)
    return months * mask.bit_count() + np.searchsorted(month_days_in(mask), days - first_days(months) + 1)


@dataclass(frozen=True)
class Clock:
    type: SqlType
    unit: str = "tick"
    step: int = 1  # in that unit
    anchor: int = 0  # which days count, in a way that depends on the unit
    zone: str = "UTC"  # on whose wall clock the steps are even
    # For opening hours, the seconds of the week that occur. For whole days, the usual second of the day, if the last
    # time is not that because the clocks skipped it.
    seconds: tuple[int, ...] = ()

    @property
    def ticks_per_day(self) -> int:
        return TICKS_PER_DAY.get(self.type.id, 0)

    @cached_property
    def steps_per_day(self) -> int:
        """0 unless there are several, and equally many on every day that has any."""
        if self.unit == "opening hour":
            counts = np.unique(np.array(self.seconds) // DAY, return_counts=True)[1]
            return 0 if np.ptp(counts) else int(counts[0])
        is_within_day = self.unit == "tick" and 0 < self.step < self.ticks_per_day
        return self.ticks_per_day // self.step if is_within_day and self.ticks_per_day % self.step == 0 else 0

    @cached_property
    def steps_per_week(self) -> int:
        """0 unless that is a whole number."""
        if self.unit == "opening hour":
            return len(self.seconds)
        if self.unit == "weekday":
            return self.anchor.bit_count()
        return {1: 7, 7: 1}.get(self.step, 0) if self.unit == "day" else 7 * self.steps_per_day

    @cached_property
    def steps_per_year(self) -> float:
        """0 for times that are no dates."""
        if self.unit in ("month", "weekday of month"):
            return 12 / self.step
        if self.unit == "day of month":
            return 12 * self.anchor.bit_count()
        if self.steps_per_week:
            return self.steps_per_week * DAYS_IN_A_YEAR / 7
        return DAYS_IN_A_YEAR * (1 if self.unit == "day" else self.ticks_per_day) / self.step

    @cached_property
    def period(self) -> int:
        """The steps in the usual season."""
        if self.steps_per_day > 1:
            return self.steps_per_day if self.steps_per_day <= _LONGEST_USUAL_SEASON else 1
        if self.steps_per_week > 1:
            return self.steps_per_week if self.steps_per_week <= _LONGEST_USUAL_SEASON else 1
        if self.unit == "day of month":
            return self.anchor.bit_count()
        return int(self.steps_per_year) if int(self.steps_per_year) in (4, 12, 52) and self.unit != "tick" else 1

    def _day_after(self, day: np.ndarray, steps: np.ndarray) -> np.ndarray:
        if self.unit == "month":
            return on_day_of_month(months_of(day) + steps, self.anchor)
        if self.unit == "weekday of month":
            return nth_weekdays(months_of(day) + steps, self.anchor)
        if self.unit == "day of month":
            months, places = np.divmod(count_month_days(day, self.anchor) + steps, self.anchor.bit_count())
            return on_day_of_month(months, month_days_in(self.anchor)[places])
        if self.unit == "weekday":
            weeks, places = np.divmod(count_weekdays(day, self.anchor) + steps, self.anchor.bit_count())
            return 7 * weeks + weekdays_in(self.anchor)[places]
        return (nearest_weekdays(day, self.anchor - 1) if self.anchor else day) + steps

    def _opening_hour_after(self, start: np.ndarray, steps: np.ndarray) -> np.ndarray:
        ticks_per_second = self.ticks_per_day // DAY
        week, second = np.divmod(start // ticks_per_second, WEEK)
        weeks, places = np.divmod(np.searchsorted(self.seconds, second) + steps, len(self.seconds))
        return ((week + weeks) * WEEK + np.array(self.seconds)[places]) * ticks_per_second

    def _latest_after(self, last: int, steps: int) -> int:
        """A bound, which cannot overflow."""
        if self.unit == "tick":
            return last + self.step * steps
        if self.unit == "opening hour":
            return last + 7 * self.ticks_per_day * (1 + steps // len(self.seconds))
        return last + self.step * steps * self.ticks_per_day * (35 if "month" in self.unit else 7)

    def times(self, last: int, steps: np.ndarray) -> np.ndarray:
        """So many steps from the series' last time."""
        if self._latest_after(last, int(steps.max(initial=0))) > np.iinfo(self.type.layout).max:
            raise WrongCall(f"the coming times do not fit in {self.type}. Cast time to a wider type.")
        start = on_wall_clock(np.array([last]), self.zone)
        if self.unit == "tick":
            return as_instants(start + self.step * steps, self.zone)
        if self.unit == "opening hour":
            return as_instants(self._opening_hour_after(start, steps), self.zone)
        day, time_of_day = np.divmod(start, self.ticks_per_day)
        if self.seconds:
            time_of_day[:] = self.seconds[0] * self.ticks_per_day // DAY
        return as_instants(self._day_after(day, self.step * steps) * self.ticks_per_day + time_of_day, self.zone)

    @property
    def stored(self) -> dict[str, Any]:
        unit = _TICK_NAMES.get(self.ticks_per_day, "tick") if self.unit == "tick" else self.unit
        fields = {"step_unit": unit, "step": self.step, "step_anchor": self.anchor, "time_zone": self.zone}
        return fields | {"step_seconds": list(self.seconds)}

    @classmethod
    def load(cls, model: Stored, type: SqlType) -> Self:
        unit = model.text("step_unit", [*UNITS, *_TICKS] if type.is_date else UNITS[:1])
        zone = stored_zone(model, "time_zone", type)
        anchors = _ANCHORS.get(unit, whole_numbers(0, 0))
        model.number("step", whole_numbers(1))
        step = model.ticks("step")
        if unit in _TICKS:
            step, rest = divmod(step * TICKS_PER_DAY[type.id], _TICKS[unit])
            if rest:
                raise model.wrong("last_time", f"of a type that holds {unit}s, which {type} does not")
            unit = "tick"
        anchor = int(model.number("step_anchor", anchors))
        if unit == "day of month" and anchor % 2:
            raise model.wrong("step_anchor", "a bit for each day of the month, from 1")
        return cls(type, unit, step, anchor, zone, _stored_seconds(model, unit, type))


def _stored_seconds(model: Stored, unit: str, type: SqlType) -> tuple[int, ...]:
    if unit == "opening hour":
        if type.id == Id.DATE:
            raise model.wrong("last_time", "a timestamp, as the series has opening hours")
        seconds = model.vector("step_seconds", None, whole_numbers(0, WEEK - 1))
        if not len(seconds) or (np.diff(seconds) <= 0).any():
            raise model.wrong("step_seconds", "the seconds of the week that occur, in order")
    elif model.has("step_seconds") and model.length("step_seconds"):
        seconds = model.vector("step_seconds", 1, whole_numbers(0, DAY - 1))
    else:
        return ()
    return tuple(map(int, seconds))
