"""Changes of level

When a series moved to another level and stayed there.
"""

import numpy as np

from duckstat.declare import Fields, Lists, Struct, Table, TimeSeries, aggregate
from duckstat.functions.series.effects import background_of, effects_of, robust_sd
from duckstat.functions.series.holiday_dates import HOLIDAYS, Holidays
from duckstat.functions.series.level_shifts import SHORTEST_LEVEL, Shifts, design, level_shifts
from duckstat.functions.series.scales import best_scale
from duckstat.functions.series.steps import SERIES, TIME, VALUE, Steps, each_usable, is_constant, tables
from duckstat.functions.series.timelines import PERIODS, Periods, Timeline, timeline_of
from duckstat.numerics.libraries import scipy

_FEWEST_VALUES = 12
_MOST_MEANS = 1500  # a longer series is searched in the means of its stretches
_WILD = 4  # standard deviations


def _without_seasons(z: np.ndarray, timeline: Timeline) -> np.ndarray:
    z = z - effects_of(z, timeline).total
    background = background_of(timeline, ~np.isnan(z))
    season = background.parts(z)[1]
    return z - (season - season.mean())[background.places]


def _without_spikes(z: np.ndarray) -> np.ndarray:
    medians = scipy.ndimage.median_filter(z, 2 * SHORTEST_LEVEL - 1, mode="mirror")
    return np.where(np.abs(z - medians) > _WILD * robust_sd(np.diff(z)), medians, z)


def _exact_start(z: np.ndarray, start: int, size: int, shift: float) -> int:
    """Within the two stretches on either side of a start that was found in their means."""
    near = z[start - 2 * size : start + 2 * size]
    return start - 2 * size + 1 + int(np.argmin(np.sign(shift) * np.cumsum(near - near.mean())[:-1]))


def _levels(y: np.ndarray, found: Shifts) -> tuple[np.ndarray, np.ndarray]:
    """Just before each step and just after, with the trend as it is there."""
    x = design(found.trend, found.starts)
    slopes = np.linalg.lstsq(x.T, y)[0]
    after = slopes @ x[:, found.starts]
    return after - slopes[len(found.trend) :], after


def _changes(steps: Steps, timeline: Timeline) -> Fields:
    known = steps.known_places
    scale = best_scale(steps.y, timeline)
    z = _without_spikes(_without_seasons(scale.of(steps.y), timeline)[known])
    size = -(-len(z) // _MOST_MEANS)
    firsts = np.arange(0, len(z), size)

    def means(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, firsts) / np.diff(firsts, append=len(values))

    standard = (z - z.mean()) / max(z.std(), 1e-9)
    found = level_shifts(means(standard), means(known / known[-1]))
    adjusted = scale.back(z) / scale.unit
    if scale.power != 1:  # which has taken the season out about a mean that is lower than y's
        adjusted *= np.mean(_without_spikes(steps.y[known] / scale.unit)) / adjusted.mean()
    before, after = _levels(means(adjusted), found)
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

    return tables(each_usable(series, changes), series.in_time_type)
