"""Time zones by DuckDB's own rules, which differ from Arrow's and from the system's in some places and years."""

from functools import lru_cache

import duckdb
import numpy as np

from duckstat.declare.extending import Id, SqlType
from duckstat.modelling import Stored

_MILLION = 10**6
_DAY = 86_400
_BLOCK = 4096 * _DAY  # seconds, whose changes of clocks are looked up together
_OFFSETS = """
    SELECT list(epoch_us(timezone($zone, to_timestamp(second))) // 1000000 - second ORDER BY second)
    FROM range({}, {}, {}) seconds(second)
"""


@lru_cache(1024)
def _changes(zone: str, block: int) -> list[tuple[int, int]]:
    """The block's first second, and each at which the clocks change, with the offset from UTC from then on."""

    def within(start: int, stop: int, step: int) -> list[tuple[int, int]]:
        [(offsets,)] = con.execute(_OFFSETS.format(start, stop + 1, step), {"zone": zone}).fetchall()
        found = [(start, offsets[0])]
        for place in np.flatnonzero(np.diff(offsets)).tolist():
            before = start + place * step
            if step == 1:
                found.append((before + 1, offsets[place + 1]))
            else:
                found += within(before, before + step, max(step // 360, 1))[1:]
        return found

    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as con:
        return within(block * _BLOCK, (block + 1) * _BLOCK, _DAY)


def _offsets_near(times: np.ndarray, zone: str) -> tuple[np.ndarray, np.ndarray]:
    """The instants from which each offset holds, and those offsets, in microseconds."""
    seconds = times // _MILLION
    blocks = np.unique([(seconds - _DAY) // _BLOCK, (seconds + _DAY) // _BLOCK])
    starts, offsets = np.array([change for block in blocks.tolist() for change in _changes(zone, block)]).T
    return starts * _MILLION, offsets * _MILLION


def on_wall_clock(times: np.ndarray, zone: str) -> np.ndarray:
    """Instants as the clocks of a time zone show them."""
    if zone == "UTC" or not len(times):
        return times
    starts, offsets = _offsets_near(times, zone)
    return times + offsets[np.searchsorted(starts, times, side="right") - 1]


def as_instants(times: np.ndarray, zone: str) -> np.ndarray:
    """As in DuckDB, a time that is skipped moves forward, and one that occurs twice is the later."""
    if zone == "UTC" or not len(times):
        return times
    starts, offsets = _offsets_near(times, zone)
    return times - offsets[np.searchsorted(starts + offsets, times, side="right") - 1]


def stored_zone(model: Stored, name: str, type: SqlType) -> str:
    zone = model.text(name)
    try:
        on_wall_clock(np.zeros(1, np.int64), zone)
    except duckdb.Error:
        raise model.wrong(name, "a zone that DuckDB knows") from None
    if zone != "UTC" and type.id != Id.TIMESTAMP_TZ:
        raise model.wrong(name, "UTC, unless the times are TIMESTAMPTZs")
    return zone


def is_before_the_rest(times: np.ndarray) -> np.ndarray:
    """Whether each time is before all that follow it. Around a change of clocks, some may not be."""
    earliest_later = np.minimum.accumulate(times[:0:-1])[::-1]
    return np.append(times[:-1] < earliest_later, True)
