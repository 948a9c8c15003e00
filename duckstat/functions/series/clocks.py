"""A series' clock, which gives the time of each step before or after a known one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare import BIGINT, VARCHAR, Struct, WrongCall, whole_numbers
from duckstat.declare.extending import TICKS_PER_DAY, Id, SqlType
from duckstat.modelling import Stored

UNITS = ("tick", "day", "weekday", "month")  # a tick is the unit of the time's type
# A timestamp's tick is stored by its name, since saving a model may change the type. How many there are in a day:
_TICKS = {"second": 86_400, "millisecond": 86_400 * 10**3, "microsecond": 86_400 * 10**6, "nanosecond": 86_400 * 10**9}
_TICK_NAMES = {ticks_per_day: name for name, ticks_per_day in _TICKS.items()}
CLOCK = Struct(step_unit=VARCHAR, step=BIGINT, step_anchor=BIGINT, time_zone=VARCHAR)


def _rezoned(function: Any, times: np.ndarray, zone: str | None, **options: Any) -> np.ndarray:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(times))]
    result = function(pa.Array.from_buffers(pa.timestamp("us", zone), len(times), buffers), **options)
    return np.frombuffer(result.buffers()[1], np.int64, len(times))


def on_wall_clock(times: np.ndarray, zone: str) -> np.ndarray:
    """Instants as the clocks of a time zone show them."""
    return times if zone == "UTC" else _rezoned(pc.local_timestamp, times, zone)


def _as_instants(times: np.ndarray, zone: str) -> np.ndarray:
    options = {"timezone": zone, "ambiguous": "earliest", "nonexistent": "latest"}
    return times if zone == "UTC" else _rezoned(pc.assume_timezone, times, None, **options)


def months_of(days: np.ndarray) -> np.ndarray:
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def first_days(months: np.ndarray) -> np.ndarray:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def days_in_months(months: np.ndarray, day_of_month: int) -> np.ndarray:
    """That day of each month, or its last if it is shorter."""
    return np.minimum(first_days(months) + day_of_month, first_days(months + 1)) - 1


def weekdays_in(mask: int) -> np.ndarray:
    """Each as the remainder of its days since 1970 by 7, so 0 is Thursday."""
    return np.array([day for day in range(7) if mask >> day & 1])


def count_weekdays(days: np.ndarray, mask: int) -> np.ndarray:
    """How many of those weekdays there are from 1970 up to each day."""
    return days // 7 * mask.bit_count() + np.searchsorted(weekdays_in(mask), days % 7)


@dataclass(frozen=True)
class Clock:
    type: SqlType
    unit: str = "tick"
    step: int = 1  # in that unit
    anchor: int = 0  # the day of the month, with 31 for its end, or a bit for each weekday that counts
    zone: str = "UTC"  # on whose wall clock the steps are even

    @property
    def ticks_per_day(self) -> int:
        return TICKS_PER_DAY.get(self.type.id, 0)

    @property
    def period(self) -> int:
        """The steps in the usual season."""
        if self.unit == "weekday":
            return self.anchor.bit_count()
        if self.unit == "tick":
            return 24 if 24 * self.step == self.ticks_per_day else 1
        return {("day", 1): 7, ("day", 7): 52, ("month", 1): 12, ("month", 3): 4}.get((self.unit, self.step), 1)

    def _day_after(self, day: np.ndarray, steps: np.ndarray) -> np.ndarray:
        if self.unit == "month":
            return days_in_months(months_of(day) + steps, self.anchor)
        if self.unit == "weekday":
            weeks, places = np.divmod(count_weekdays(day, self.anchor) + steps, self.anchor.bit_count())
            return 7 * weeks + weekdays_in(self.anchor)[places]
        return day + steps

    def times(self, last: int, steps: np.ndarray) -> np.ndarray:
        """So many steps from the series' last time."""
        longest = self.step * {"tick": 1, "month": 31 * self.ticks_per_day}.get(self.unit, 7 * self.ticks_per_day)
        if last + longest * int(steps.max(initial=0)) > np.iinfo(self.type.layout).max:
            raise WrongCall(f"the coming times do not fit in {self.type}. Cast time to a wider type.")
        start = on_wall_clock(np.array([last]), self.zone)
        if self.unit == "tick":
            return _as_instants(start + self.step * steps, self.zone)
        day, time_of_day = np.divmod(start, self.ticks_per_day)
        return _as_instants(self._day_after(day, self.step * steps) * self.ticks_per_day + time_of_day, self.zone)

    @property
    def stored(self) -> dict[str, Any]:
        unit = _TICK_NAMES.get(self.ticks_per_day, "tick") if self.unit == "tick" else self.unit
        return {"step_unit": unit, "step": self.step, "step_anchor": self.anchor, "time_zone": self.zone}

    @classmethod
    def load(cls, model: Stored, type: SqlType) -> Self:
        unit = model.text("step_unit", [*UNITS, *_TICKS] if type.is_date else UNITS[:1])
        zone = model.text("time_zone")
        if zone != "UTC" and (type.id != Id.TIMESTAMP_TZ or not is_known_zone(zone)):
            raise model.wrong("time_zone", "UTC, or for a TIMESTAMPTZ, a zone that this machine knows")
        anchors = {"month": whole_numbers(1, 31), "weekday": whole_numbers(1, 127)}.get(unit, whole_numbers(0, 0))
        model.number("step", whole_numbers(1))
        step = model.ticks("step")
        if unit in _TICKS:
            step, rest = divmod(step * TICKS_PER_DAY[type.id], _TICKS[unit])
            if rest:
                raise model.wrong("last_time", f"of a type that holds {unit}s, which {type} does not")
            unit = "tick"
        return cls(type, unit, step, int(model.number("step_anchor", anchors)), zone)


def is_known_zone(zone: str) -> bool:
    try:
        on_wall_clock(np.zeros(1, np.int64), zone)
    except pa.ArrowException:
        return False
    return bool(zone)
