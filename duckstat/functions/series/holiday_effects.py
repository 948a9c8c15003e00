"""The effects of holidays in a stored model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from duckstat.declare import BOOLEAN, DOUBLE, INTEGER, VARCHAR, Fields, List, Struct, Table, whole_numbers
from duckstat.functions.series.clocks import Clock
from duckstat.functions.series.holiday_dates import Holidays
from duckstat.functions.series.holiday_terms import HolidayTerm, holiday_table, holiday_terms
from duckstat.functions.series.steps import Steps, unit_of
from duckstat.functions.series.timelines import holidays_around, is_dated_by_end, local_days, timeline_of
from duckstat.functions.series.zones import stored_zone
from duckstat.modelling import Stored

HOLIDAY_FIELDS = Struct(
    holiday_place=VARCHAR,
    holiday_days=List(INTEGER),
    holiday_zone=VARCHAR,
    holiday_effects=Table(holiday=VARCHAR, days_after=INTEGER, estimate=DOUBLE),
    dated_by_end=BOOLEAN,
)
_DAYS = whole_numbers(-719_162, 2_932_896)  # the years from 1 to 9999


@dataclass(frozen=True)
class HolidayEffects:
    holidays: Holidays
    zone: str
    slopes: dict[HolidayTerm, float]
    dated_by_end: bool

    @classmethod
    def learned(cls, steps: Steps, holidays: Holidays, period: int | None, zone: str) -> Self:
        unit = unit_of(steps.y)
        slopes = holiday_table(steps.y / unit, timeline_of(steps, 0, period, holidays, zone))
        in_units = {term: unit * slope for term, slope in slopes.items()}
        return cls(holidays, zone, in_units, is_dated_by_end(steps, holidays, zone))

    def at(self, times: np.ndarray, clock: Clock) -> np.ndarray:
        days = local_days(times, clock, self.zone)
        effects = np.zeros(len(days))
        for term, steps in holiday_terms(days, holidays_around(days, self.holidays, clock, self.dated_by_end)).items():
            np.add.at(effects, steps, self.slopes.get(term, 0))
        return effects

    def stored(self) -> Fields:
        table = [
            {"holiday": term.name, "days_after": term.offset, "estimate": slope} for term, slope in self.slopes.items()
        ]
        return {
            "holiday_place": self.holidays.place,
            "holiday_days": list(self.holidays.days),
            "holiday_zone": self.zone,
            "holiday_effects": table,
            "dated_by_end": self.dated_by_end,
        }

    @classmethod
    def load(cls, model: Stored, clock: Clock) -> Self:
        model.require("holiday_place", "holiday_days", "holiday_zone", "holiday_effects")
        if not clock.ticks_per_day:
            raise model.wrong("last_time", "a date, as the model has holidays")
        place = model.text("holiday_place")
        days = tuple(map(int, model.vector("holiday_days", model.length("holiday_days"), _DAYS)))
        if (holidays := Holidays.of_place(place) if place else Holidays(days=days)) is None:
            raise model.wrong("holiday_place", "a place whose holidays are known")
        slopes = {}
        if count := model.length("holiday_effects"):
            table = model.columns("holiday_effects")
            terms = map(HolidayTerm, table.texts("holiday"), map(int, table.vector("days_after", count)))
            slopes = dict(zip(terms, table.vector("estimate", count).tolist(), strict=True))
        dated_by_end = model.has("dated_by_end") and model.flag("dated_by_end")
        return cls(holidays, stored_zone(model, "holiday_zone", clock.type), slopes, dated_by_end)
