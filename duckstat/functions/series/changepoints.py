"""Changes of level

When a series moved to another level and stayed there.
"""

import math
from typing import NamedTuple

import numpy as np

from duckstat.declare import Fields, Lists, Struct, Table, TimeSeries, aggregate
from duckstat.functions.series.background import background_of, robust_sd
from duckstat.functions.series.effects import effects_of
from duckstat.functions.series.holiday_dates import HOLIDAYS, Holidays
from duckstat.functions.series.level_shifts import SHORTEST_LEVEL, Shifts, level_shifts, levels_around
from duckstat.functions.series.scales import Scale, best_scale, plain_scale
from duckstat.functions.series.steps import SERIES, TIME, VALUE, Steps, each_usable, is_constant, tables
from duckstat.functions.series.timelines import PERIODS, Periods, Timeline, timeline_of
from duckstat.numerics.libraries import scipy

_FEWEST_VALUES = 12
_MOST_MEANS = 1500  # a longer series is searched in the means of its stretches
_HARMONICS = 5
_WILD = 4  # standard deviations


def _without_seasons(z: np.ndarray, timeline: Timeline) -> np.ndarray:
    z = z - effects_of(z, timeline).total
    background = background_of(timeline, ~np.isnan(z))
    season = background.parts(z)[1]
    return z - (season - season.mean())[background.places]


def _without_spikes(z: np.ndarray) -> np.ndarray:
    """A run that is too short to be a level gets the median around it. At either end, that is the nearest whole one."""
    reach = SHORTEST_LEVEL - 1
    medians = np.pad(scipy.ndimage.median_filter(z, 2 * reach + 1)[reach:-reach], reach, mode="edge")
    slope = np.median(np.diff(z))
    limit = _WILD * robust_sd(np.diff(z) - slope) + SHORTEST_LEVEL * abs(slope)
    return np.where(np.abs(z - medians) > limit, medians, z)


def _exact_start(z: np.ndarray, start: int, size: int, shift: float) -> int:
    """Within the two stretches on either side of a start that was found in their means."""
    near = z[start - 2 * size : start + 2 * size]
    return start - 2 * size + 1 + int(np.argmin(np.sign(shift) * np.cumsum(near - near.mean())[:-1]))


def _means(values: np.ndarray, size: int) -> np.ndarray:
    firsts = np.arange(0, values.shape[-1], size)
    return np.add.reduceat(values, firsts, axis=-1) / np.diff(firsts, append=values.shape[-1])


def _waves(timeline: Timeline) -> np.ndarray:
    """A large step hides a long season from `effects_of`, so its first harmonics are also fitted with the steps."""
    angles = [
        2 * np.pi * harmonic * season.places
        for season in timeline.long
        for harmonic in range(1, _HARMONICS + 1)
        if 4 * harmonic < season.period < len(timeline) / 1.9
    ]
    return np.reshape([np.sin(angles), np.cos(angles)], (-1, len(timeline)))


class _Search(NamedTuple):
    cost: float  # which can be compared between scales
    scale: Scale
    z: np.ndarray
    found: Shifts


def _search(steps: Steps, timeline: Timeline, waves: np.ndarray, scale: Scale, size: int) -> _Search:
    known = steps.known_places
    z = _without_spikes(_without_seasons(scale.of(steps.y), timeline)[known])
    sd = max(z.std(), 1e-9)
    standard = _means((z - z.mean()) / sd, size)
    found = level_shifts(standard, _means(known / known[-1], size), waves)
    log_unit = np.log(sd) - np.mean(np.log(scale.slopes(steps.y[known])))
    return _Search(found.cost + 2 * (len(standard) - 2) * log_unit, scale, z, found)


def _changes(steps: Steps, timeline: Timeline) -> Fields:
    known = steps.known_places
    size = math.ceil(steps.n / _MOST_MEANS)
    scales = dict.fromkeys([plain_scale(steps.y), best_scale(steps.y, timeline)])
    waves = _means(_waves(timeline)[:, known], size)
    searches = [_search(steps, timeline, waves, each, size) for each in scales]
    _, scale, z, found = min(searches, key=lambda each: each.cost)
    adjusted = scale.back(z) / scale.unit
    if scale.power != 1:  # which has taken the season out about a mean that is lower than y's
        adjusted *= np.mean(_without_spikes(steps.y[known] / scale.unit)) / adjusted.mean()
    before, after = levels_around(_means(adjusted, size), found, len(waves))
    starts = [
        _exact_start(z, start * size, size, shift) if size > 1 else start
        for start, shift in zip(found.starts, after - before, strict=True)
    ]
    return {"time": steps.known_times[starts], "before": scale.unit * before, "after": scale.unit * after}


@aggregate(
    VALUE, TIME, PERIODS.but(by_name=True), HOLIDAYS,
    state=SERIES, returns=Table(Struct(time=TIME), "before after"),
)  # fmt: skip
def changepoints(series: TimeSeries, period: Periods, holidays: Holidays | None) -> Lists:
    """The lasting changes of level, beyond what seasons, a smooth trend and autocorrelation explain.

    `time` is the first at the new level. `before` and `after` are the levels on either side of it, without the seasons.
    A level lasts for at least five values, and for a 300th of the series. At most 100 changes are found. The list is
    empty if there are none, and NULL under twelve values.

    Example:
        SELECT unnest(changepoints(10 + 5 * (i >= 30)::INT + sin(i * i), i), recursive := true) FROM range(50) t(i)
    """

    def changes(steps: Steps) -> Fields | None:
        if steps.n < _FEWEST_VALUES:
            return None
        if is_constant(steps.y):
            return {"time": steps.known_times[:0], "before": np.empty(0), "after": np.empty(0)}
        return _changes(steps, timeline_of(steps, 0, period, holidays, series.time_zone))

    return tables(each_usable(series, changes, threads_from=400), series.in_time_type)
