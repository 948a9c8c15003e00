"""A series' level and short season, roughly and quickly, as the background against which other things are measured."""

from typing import NamedTuple

import numpy as np

from duckstat.declare import compiled, inlined
from duckstat.functions.series.timelines import Season, Timeline
from duckstat.numerics.selection import quantile

_CYCLES_IN_A_LEVEL = 5
_LEAST_WINDOW = 15
_CLEARLY_LESS = 0.93


@compiled
def robust_sd(values: np.ndarray) -> float:
    """About 0, and without the gaps. Where most values are 0, it goes by their mean size."""
    sizes = np.empty(len(values))
    count = 0
    total = 0.0
    for value in values:
        if not np.isnan(value):
            sizes[count] = abs(value)
            total += abs(value)
            count += 1
    mean = total / count
    usual = quantile(sizes[:count], 0.8) / 1.2816
    return max(usual if usual > 1e-3 * mean else 1.2533 * mean, 1e-12)


class Background(NamedTuple):
    """A moving mean and a fixed season. Both are linear in the values, so predictors can lose theirs alike."""

    is_used: np.ndarray  # of each past step
    places: np.ndarray  # in the season
    period: int

    def parts(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The level at each step, and the effect of each place in the season."""
        level = np.empty(len(values))
        season = np.zeros(self.period)
        if not _fit(np.ascontiguousarray(values), self.is_used, self.places, level, season):
            has_level = ~np.isnan(level)
            level = np.interp(np.arange(len(level)), np.flatnonzero(has_level), level[has_level])
        return level, season

    def remainder(self, values: np.ndarray) -> np.ndarray:
        level, season = self.parts(values)
        return values - level - season[self.places]


@inlined
def _moving_means(
    values: np.ndarray, is_used: np.ndarray, places: np.ndarray, season: np.ndarray, out: np.ndarray
) -> bool:
    """Of the values less the season. Returns whether every window has a value. One that has none gives NaN."""
    reach = max(_CYCLES_IN_A_LEVEL * len(season), _LEAST_WINDOW) // 2
    total = 0.0
    count = 0
    is_complete = True
    for step in range(-reach, len(values)):
        entering = step + reach
        leaving = step - reach - 1
        if entering < len(values) and is_used[entering]:
            total += values[entering] - season[places[entering]]
            count += 1
        if leaving >= 0 and is_used[leaving]:
            total -= values[leaving] - season[places[leaving]]
            count -= 1
        if step >= 0:
            out[step] = total / count if count else np.nan
            is_complete &= count > 0
    return is_complete


@compiled
def _fit(values: np.ndarray, is_used: np.ndarray, places: np.ndarray, level: np.ndarray, season: np.ndarray) -> bool:
    """Each in turn, from what the other leaves. Returns whether every step has a level."""
    is_complete = True
    for _ in range(3 if len(season) > 1 else 1):
        is_complete = _moving_means(values, is_used, places, season, level)
        counts = np.zeros(len(season))
        season[:] = 0
        for step in range(len(values)):
            if is_used[step]:
                season[places[step]] += values[step] - level[step]
                counts[places[step]] += 1
        for place in range(len(season)):
            season[place] /= max(counts[place], 1)
    return is_complete


def background_of(timeline: Timeline, is_used: np.ndarray) -> Background:
    """With the longest short season that has been seen."""
    count = len(is_used)
    if not (seasons := timeline.seasons_seen(np.count_nonzero(is_used))):
        return Background(is_used, np.zeros(count, np.int64), 1)
    return Background(is_used, seasons[-1].places[:count], int(seasons[-1].period))


def seasons_shown(y: np.ndarray, timeline: Timeline) -> list[Season]:
    """The shortest that has been seen, and a longer one if that explains clearly more."""
    is_known = ~np.isnan(y)
    count = np.count_nonzero(is_known)
    if len(seasons := timeline.seasons_seen(count)) < 2:
        return seasons
    shorter, longer = seasons
    both = background_of(timeline, is_known)
    level, season = both.parts(y)
    sizes = np.abs(y - level - season[both.places])[is_known]
    rest = (y - level)[is_known]
    places = shorter.places[: len(y)][is_known]
    rest -= (np.bincount(places, rest) / np.maximum(np.bincount(places), 1))[places]
    fitted_away = np.sqrt((count - longer.period) / (count - shorter.period))
    return seasons if sizes.mean() / fitted_away < _CLEARLY_LESS * np.abs(rest).mean() else [shorter]
