"""The forecast of a series with many cycles: quick methods, weighed by how they did from recent origins.

Their errors from those origins also give the intervals.
"""

from dataclasses import dataclass

import numpy as np

from duckstat.declare import compiled, inlined
from duckstat.functions.series.autoregression import autoregression
from duckstat.functions.series.background import background_of
from duckstat.functions.series.margins import margins_of, mean_sizes
from duckstat.functions.series.rolling import Trials, a_year_before, repeated, smoothed
from duckstat.functions.series.timelines import Season, Timeline
from duckstat.numerics.libraries import scipy

_MOST_ORIGINS = 60
_FEWEST_ORIGINS = 5
_MOST_FORECASTS = 100_000  # of one method, from all origins
_GOLDEN_RATIO = 0.618
_WEEKS_IN_A_YEAR = 52
_SHARPNESS = 4  # a method's weight is its errors to minus this power
_ROUNDING = 1e-15
_TAIL_DF = 5  # of the t distribution that gives the other levels of confidence from that of 95%
_PER_FITTED_STEP = 3  # the variance that fitting a step of the season adds, as a share of that of one value's error
_PER_DISAGREEMENT = 1.5  # the margin for each standard deviation between the methods


@dataclass(frozen=True)
class Weighed:
    estimates: np.ndarray
    margins: np.ndarray  # of 95% intervals

    def margins_at(self, confidence: float) -> np.ndarray:
        wanted, known = scipy.special.stdtrit(_TAIL_DF, [(1 + confidence) / 2, 0.975])
        return self.margins * wanted / known


def _filled(z: np.ndarray, timeline: Timeline) -> np.ndarray:
    """A gap has the usual value for its time, plus what the values on either side have beyond theirs."""
    is_known = ~np.isnan(z)
    background = background_of(timeline, is_known)
    season = background.parts(z)[1][background.places]
    known = np.flatnonzero(is_known)
    return np.where(is_known, z, season + np.interp(np.arange(len(z)), known, (z - season)[known]))


def _origins(count: int, longest: int, horizon: int) -> np.ndarray:
    """Among so many values, and before their end. They fall on many places of the season."""
    wanted = max(3 * horizon, 12 * longest, 365)
    needed_to_fit = max(count // 3, min(2 * longest, count // 2 + 1))
    span = min(wanted, count - needed_to_fit)
    number = max(min(_MOST_ORIGINS, _MOST_FORECASTS // horizon), _FEWEST_ORIGINS)
    distances = {int((each + each * _GOLDEN_RATIO % 1) * span / number) for each in range(number)}
    return count - 1 - np.array(sorted(distances, reverse=True))


@compiled
def _copy_following(values: np.ndarray, origins: np.ndarray, out: np.ndarray) -> None:
    """A row for each origin, with NaN past the last value."""
    for number in range(len(out)):
        for ahead in range(out.shape[1]):
            step = origins[number] + ahead
            out[number, ahead] = values[step] if step < len(values) else np.nan


def _trials(z: np.ndarray, importance: np.ndarray, past_origins: np.ndarray, horizon: int) -> Trials:
    shape = len(past_origins), horizon
    trials = Trials(np.append(past_origins, len(z)), np.empty(shape), np.empty(shape))
    _copy_following(z, past_origins, trials.actual)
    _copy_following(importance, past_origins, trials.importance)
    return trials


def _members(z: np.ndarray, known: np.ndarray, added: np.ndarray, seasons: list[Season], trials: Trials) -> np.ndarray:
    """Each method's forecasts from each origin."""
    members = []
    for number, season in enumerate(seasons):
        period = int(season.period)
        members += [
            smoothed(z, seasons[: number + 1], trials),
            autoregression(z, known, seasons, season, trials),
            repeated(z, period, trials),
            repeated(z, period, trials, is_median=True),
        ]
        year = _WEEKS_IN_A_YEAR * period
        if season.name == "week" and trials.origins[0] > year:
            coming_added = trials.empty()
            _copy_following(added, trials.origins, coming_added)
            members.append(a_year_before(z + added[: len(z)], year, trials) - coming_added)
    return np.array(members)


@inlined
def _is_stable(forecasts: np.ndarray, z: np.ndarray) -> bool:
    """Whether they stay about as near to the series' range as a straight line through it would."""
    low = z.min()
    high = z.max()
    reach = (high - low) * (1.5 + 2 * forecasts.shape[1] / len(z))
    is_stable = True
    for value in forecasts.flat:
        is_stable &= abs(value - (high + low) / 2) <= reach
    return is_stable


@inlined
def _weights(members: np.ndarray, z: np.ndarray, trials: Trials) -> np.ndarray:
    """Of each member at each step ahead, by its errors near that step and in all. One that is not stable has 0."""
    horizon = members.shape[2]
    misfits = np.full((len(members), horizon), np.inf)
    sizes = np.empty(trials.actual.shape)
    for member, forecasts in enumerate(members):
        if not _is_stable(forecasts, z):
            continue
        for number in range(len(sizes)):
            for ahead in range(horizon):
                size = abs(forecasts[number, ahead] - trials.actual[number, ahead])
                sizes[number, ahead] = (size + _ROUNDING) * trials.importance[number, ahead]
        near = np.empty(horizon)
        overall = mean_sizes(sizes, np.empty(horizon), near)
        for ahead in range(horizon):
            misfits[member, ahead] = overall if np.isnan(near[ahead]) else np.sqrt(near[ahead] * overall)
    weights = np.empty(misfits.shape)
    for ahead in range(horizon):
        least = misfits[:, ahead].min()
        for member in range(len(members)):
            weights[member, ahead] = (least / misfits[member, ahead]) ** _SHARPNESS
        total = weights[:, ahead].sum()
        for member in range(len(members)):
            weights[member, ahead] /= total
    return weights


@compiled
def _combine(members: np.ndarray, z: np.ndarray, trials: Trials, means: np.ndarray, variances: np.ndarray) -> None:
    """Add up the members' weighted means from each origin, and their variances about that from the last."""
    weights = _weights(members, z, trials)
    for member in range(len(members)):
        for number in range(len(means)):
            for ahead, weight in enumerate(weights[member]):
                means[number, ahead] += weight * members[member, number, ahead] if weight else 0.0
    for member in range(len(members)):
        for ahead, weight in enumerate(weights[member]):
            variances[ahead] += weight * (members[member, -1, ahead] - means[-1, ahead]) ** 2 if weight else 0.0


def weighed(z: np.ndarray, added: np.ndarray, timeline: Timeline, importance: np.ndarray) -> Weighed:
    """Of the timeline's steps after z, which lacks what is `added` at each. A past error counts by its `importance`."""
    horizon = len(timeline) - len(z)
    known = np.flatnonzero(~np.isnan(z))
    seasons = timeline.seasons_seen(len(known))
    trials = _trials(z, importance, known[_origins(len(known), int(seasons[-1].period), horizon)], horizon)
    if len(known) < len(z):
        z = _filled(z, timeline)

    forecasts = np.zeros((len(trials.origins), horizon))
    disagreement = np.zeros(horizon)
    _combine(_members(z, known, added, seasons, trials), z, trials, forecasts, disagreement)
    margins = margins_of(trials.actual - forecasts[:-1], trials.origins, seasons[0].places, int(seasons[0].period))
    margins *= np.sqrt(1 + _PER_FITTED_STEP * seasons[-1].period / len(z))
    return Weighed(forecasts[-1], np.hypot(margins, _PER_DISAGREEMENT * np.sqrt(disagreement)))
