"""Holidays

Public holidays come from the package [holidays](https://github.com/vacanza/holidays), which lists the countries and
their subdivisions. Their names are in English wherever it has that.
"""

import datetime
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare import VARCHAR, WrongCall, interruptible, scalar, spell
from duckstat.declare.extending import TICKS_PER_DAY, Argument, Call, Id, Parameter, SqlType, arrays
from duckstat.declare.options import Option
from duckstat.declare.parameters import bind_for_arrow
from duckstat.numerics.arrow_arrays import text_array
from duckstat.runtime.importing import import_uninterrupted

_FIRST_DAY = datetime.date(1970, 1, 1)
_PLACE = "a country's code, such as 'US', or one with its subdivision, such as 'DE-BY'"


@lru_cache(1024)
def _known_place(text: str) -> str | None:
    """As the package spells it, which is mostly in capitals."""
    country, dash, subdivision = text.strip().partition("-")
    subdivisions = import_uninterrupted("holidays").list_supported_countries().get(country.upper())
    if subdivisions is None:
        return None
    spellings = {own.upper(): own for own in subdivisions}
    if dash and subdivision.upper() not in spellings:
        return None
    return country.upper() + dash + spellings.get(subdivision.upper(), "")


def _subdivisions_hint(text: str) -> str:
    country = text.strip().partition("-")[0].upper()
    subdivisions = import_uninterrupted("holidays").list_supported_countries().get(country)
    return f" The subdivisions of {country} are {', '.join(subdivisions)}." if subdivisions else ""


@lru_cache(4096)
def _holidays_of(place: str, year: int) -> dict[int, str]:
    """By their days since 1970."""
    country, _, subdivision = place.partition("-")
    library = import_uninterrupted("holidays")
    listed = library.country_holidays(country, subdivision or None, years=year, expand=False, language="en_US")
    return {(day - _FIRST_DAY).days: name for day, name in listed.items()}


@dataclass(frozen=True)
class Holidays:
    """Those of a place, or else some days since 1970, each of which is named by its day of the year."""

    place: str = ""
    days: tuple[int, ...] = ()

    @classmethod
    def of_place(cls, text: str) -> Self | None:
        return cls(place) if (place := _known_place(text)) else None

    def in_years_of(self, days: np.ndarray) -> dict[int, str]:
        """The names by their days."""
        if not self.place:
            return {day: f"{_FIRST_DAY + datetime.timedelta(day):%m-%d}" for day in self.days}
        years = 1970 + np.unique(days.astype("datetime64[D]").astype("datetime64[Y]").astype(np.int64))
        names: dict[int, str] = {}
        for year in interruptible(years[(years > 1500) & (years < 2500)].tolist()):
            names |= _holidays_of(self.place, year)
        return names


@dataclass(frozen=True)
class _HolidaysOption(Option):
    @property
    def allowed(self) -> str:
        return f"{_PLACE}, or a list of DATEs, as in ['2024-11-29']::DATE[]"

    def convert(self, value: Any, type: SqlType) -> Any:
        if isinstance(value, str):
            return Holidays.of_place(value)
        if type.id != Id.LIST or (value and type.element.id != Id.DATE):
            return None
        try:
            days = {(datetime.date.fromisoformat(each) - _FIRST_DAY).days for each in value if each is not None}
        except ValueError:  # an infinite one
            return None
        return Holidays(days=tuple(sorted(days)))


HOLIDAYS = _HolidaysOption("holidays", None, by_name=True, doc="The holidays, whose effects are learned.")


@dataclass(frozen=True)
class _Day(Parameter):
    def usual_sample(self) -> str:
        return "make_date(2000 + TRY_CAST({number} AS INT) % 9, 12, 25)"

    def bind(self, call: Call, argument: Argument) -> Any:
        type = argument.type
        if type.id != Id.SQLNULL and (not type.is_date or type.id == Id.TIMESTAMP_TZ):
            raise WrongCall(f"{self.name} is {type}, but must be a DATE or a TIMESTAMP. Cast it with ::DATE.")
        return bind_for_arrow(self.name, call, argument)


@dataclass(frozen=True)
class _Place(Parameter):
    def usual_sample(self) -> str:
        return "'US'"

    def bind(self, call: Call, argument: Argument) -> Any:
        if argument.type.id not in (Id.VARCHAR, Id.ENUM, Id.SQLNULL):
            raise WrongCall(f"{self.name} is {argument.type}, but must be {_PLACE}.")
        return bind_for_arrow(self.name, call, argument)


def _as_days(values: pa.Array) -> np.ndarray:
    type = next(own for id in TICKS_PER_DAY if (own := SqlType(id, id.name)).arrow == values.type)
    return arrays.from_arrow(type, values).astype(np.int64) // TICKS_PER_DAY[type.id]


@scalar(_Day("day", doc="A DATE or a TIMESTAMP."), _Place("country", doc=f"It is {_PLACE}."), returns=VARCHAR)
def holiday(_: np.ndarray, day: pa.Array, country: pa.Array) -> pa.Array:
    """The name of the public holiday on a day, or NULL. Several on one day are joined by semicolons.

    Example:
        SELECT holiday(DATE '2024-08-15', 'FR'), holiday(DATE '2024-01-06', 'DE-BY')
    """
    if day.null_count == len(day) or country.null_count == len(country):
        return pa.nulls(len(day), pa.large_string())
    days = _as_days(day)
    places = pc.dictionary_encode(country.cast(pa.large_string()))
    codes = np.array(places.indices.to_pylist())
    has_day = arrays.validity(day)
    names: list[str | None] = [None] * len(day)
    for code, text in enumerate(places.dictionary.to_pylist()):
        if (holidays := Holidays.of_place(text)) is None:
            raise WrongCall(f"country is {spell(text)}, but must be {_PLACE}.{_subdivisions_hint(text)}")
        rows = np.flatnonzero(has_day & (codes == code))
        listed = holidays.in_years_of(days[rows])
        for row, own in zip(rows.tolist(), days[rows].tolist(), strict=True):
            names[row] = listed.get(own)
    return text_array(names)
