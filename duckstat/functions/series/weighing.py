"""The forecast of a series with many cycles: quick methods, weighed by how they did from recent origins.

Their errors from those origins also give the intervals.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from duckstat.functions.series.effects import background_of
from duckstat.functions.series.rolling import Weights, a_year_before, autoregression, repeated, smoothed
from duckstat.functions.series.timelines import Season, Timeline
from duckstat.numerics.libraries import scipy

_MOST_ORIGINS = 60
_MOST_FORECASTS = 100_000  # of one method, from all origins
_WEEKS_IN_A_YEAR = 52
_SHARPNESS = 4  # a method's weight is its errors to minus this power
_ROUNDING = 1e-15
_TAIL_DF = 5  # of the t distribution that gives the other levels of confidence from that of 95%
_HINDSIGHT = 1.1  # times wider than past errors, since the methods were fitted and chosen on those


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
    if is_known.all():
        return z
    background = background_of(timeline, is_known)
    season = background.parts(z)[1][background.places]
    known = np.flatnonzero(is_known)
    return np.where(is_known, z, season + np.interp(np.arange(len(z)), known, (z - season)[known]))


def _origins(count: int, longest: int, horizon: int) -> np.ndarray:
    """Among so many values. They end with the series' own end, and fall on many places of the season."""
    span = min(max(3 * horizon, 12 * longest, 365), count - max(count // 3, min(2 * longest, count // 2 + 1)))
    number = max(min(_MOST_ORIGINS, _MOST_FORECASTS // horizon), 5)
    jitter = np.arange(number) * 0.618 % 1
    return np.append(np.unique(count - 1 - ((np.arange(number) + jitter) * span / number).astype(np.int64)), count)


def _smoothings(seasons: list[Season]) -> list[Weights]:
    levels = [1 - (1 - each) ** (7 / max(seasons[0].period, 7)) for each in (0.01, 0.1, 0.4)] + [0.6]
    shorter = (0.0, 0.1, 0.3) if len(seasons) > 1 else (0.0,)
    longer = (0.08, 0.25) if len(seasons) > 1 else (0.03, 0.1, 0.3)
    return [Weights(*each) for each in itertools.product(levels, shorter, longer)]


def _by_distance(sizes: np.ndarray) -> np.ndarray:
    """The mean size of the errors near each step ahead. The last axes are the origins and the steps ahead."""
    steps = np.arange(sizes.shape[-1])
    low = (steps * 0.6).astype(int)
    high = np.minimum(steps * 1.5 + 2, len(steps)).astype(int)

    def near(values: np.ndarray) -> np.ndarray:
        totals = np.cumulative_sum(values, axis=-1, include_initial=True)
        return totals[..., high] - totals[..., low]

    return near(np.nansum(sizes, axis=-2)) / near(np.sum(~np.isnan(sizes), axis=-2))


def _spreads(errors: np.ndarray) -> np.ndarray:
    """For each step ahead. They do not shrink, and past the steps that could be tried, they grow as a root."""
    spreads = _by_distance(np.abs(errors))
    tried = max(int(np.count_nonzero(np.sum(~np.isnan(errors), axis=0) >= len(errors) / 4)), 1)
    known = scipy.optimize.isotonic_regression(np.nan_to_num(spreads[:tried])).x
    return np.append(known, known[-1] * (np.arange(tried + 1, len(spreads) + 1) / tried) ** 0.3)


def _margins(errors: np.ndarray, places: np.ndarray, period: int) -> np.ndarray:
    """`places` has each error's place in the season, and then a row for the coming steps."""
    spreads = _spreads(errors)
    is_known = ~np.isnan(errors)
    sizes = np.abs(errors / np.maximum(spreads, 1e-300))[is_known]
    bins = places * min(period, 24) // period
    own_bins = bins[:-1][is_known]
    prior = 0.3 * len(sizes) / min(period, 24)
    by_bin = (np.bincount(own_bins, sizes, 24) + prior) / (np.bincount(own_bins, minlength=24) + prior)
    few_origins = 1 + 2 / len(errors)
    return _HINDSIGHT * few_origins * np.quantile(sizes / by_bin[own_bins], 0.95) * spreads * by_bin[bins[-1]]


def weighed(z: np.ndarray, added: np.ndarray, timeline: Timeline, importance: np.ndarray) -> Weighed:
    """Of the timeline's steps after z, which lacks what is `added` at each. A past error counts by its `importance`."""
    count = len(z)
    horizon = len(timeline) - count
    is_known = ~np.isnan(z)
    seasons = timeline.seasons_seen(np.count_nonzero(is_known))
    known = np.flatnonzero(is_known)
    origins = np.append(known, count)[_origins(len(known), int(seasons[-1].period), horizon)]
    ahead = origins[:, None] + np.arange(horizon)
    actual, counts_for = (np.append(each, np.full(horizon, np.nan))[ahead[:-1]] for each in (z, importance))
    z = _filled(z, timeline)

    def misfit(forecasts: np.ndarray) -> float:
        return np.nanmean(np.abs(forecasts[:-1] - actual) * counts_for)

    members = []
    for number, season in enumerate(seasons):
        own = seasons[: number + 1]
        members.append(min((smoothed(z, own, each, origins, horizon) for each in _smoothings(own)), key=misfit))
        members.append(autoregression(z, is_known, seasons, season, origins, horizon))
        members += [repeated(z, int(season.period), cycles, origins, horizon) for cycles in (1, 3)]
    weeks = [int(each.period) for each in seasons if each.name == "week"]
    if weeks and origins[0] > _WEEKS_IN_A_YEAR * weeks[0]:
        raw = z + added[:count]
        members.append(a_year_before(raw, _WEEKS_IN_A_YEAR * weeks[0], origins, horizon) - added[ahead])
    middle = (z.max() + z.min()) / 2
    reach = np.ptp(z) * (1.5 + 2 * horizon / count)  # which a line keeps to
    stable = np.array([each for each in members if (np.abs(each - middle) <= reach).all()])

    sizes = (np.abs(stable[:, :-1] - actual) + _ROUNDING) * counts_for
    overall = np.nanmean(sizes, axis=(1, 2))[:, None]
    near = _by_distance(sizes)
    misfits = np.sqrt(np.where(np.isnan(near), overall, near) * overall)
    weights = (misfits.min(axis=0) / misfits) ** _SHARPNESS
    forecasts = np.sum(weights[:, None] * stable, axis=0) / weights.sum(axis=0)
    margins = _margins(actual - forecasts[:-1], seasons[0].places[ahead], int(seasons[0].period))
    disagreement = np.sqrt(np.sum(weights * (stable[:, -1] - forecasts[-1]) ** 2, axis=0) / weights.sum(axis=0))
    fitted_share = seasons[-1].period / count
    return Weighed(forecasts[-1], np.hypot(margins * np.sqrt(1 + 3 * fitted_share), 1.5 * disagreement))
