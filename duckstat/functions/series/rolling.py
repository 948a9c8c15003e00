"""Quick forecasts of a series with short seasons, each made from many origins in one pass.

An origin is the number of values that a forecast knows. A result has a row for each, with an item for each step ahead.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import check_interrupt, compiled
from duckstat.functions.series.effects import robust_sd
from duckstat.functions.series.timelines import Season

_CLIPPED = 4.0  # times the recent mean size of an error
_MOST_ROWS = 4000
_HUBER = 1.0  # standard deviations


class Weights(NamedTuple):
    """How far an error moves the level, the shorter season and the longer one."""

    level: float
    shorter: float
    longer: float


@compiled
def _smooth(
    z: np.ndarray, shorter: np.ndarray, longer: np.ndarray, weights: Weights, origins: np.ndarray, out: np.ndarray
) -> None:
    """Taylor's smoothing with two seasons, in which a share of the last error carries on. A wild error is clipped."""
    of_shorter = np.zeros(shorter.max() + 1)
    of_longer = np.zeros(longer.max() + 1)
    visits = np.zeros(len(of_longer))
    level = z[: len(of_longer)].mean()
    size = 0.0
    error = 0.0
    squares = 1e-300
    products = 0.0
    origin = 0
    for step in range(len(z)):
        visits[longer[step]] += 1
        last_error = error
        error = z[step] - level - of_shorter[shorter[step]] - of_longer[longer[step]]
        if visits[longer[step]] == 1:
            of_longer[longer[step]] += error
            error = 0.0
        else:
            whole = error
            if visits[longer[step]] > 2:
                error = min(max(error, -_CLIPPED * size), _CLIPPED * size)
            size += (abs(whole) - size) * max(1 / len(of_longer), 0.1)
            level += weights.level * error
            of_shorter[shorter[step]] += weights.shorter * (1 - weights.level) * error
            share = max(weights.longer, 1 / visits[longer[step]])
            of_longer[longer[step]] += share * (1 - weights.level) * (1 - weights.shorter) * error
            squares += last_error * last_error
            products += last_error * error
        while origin < len(origins) and origins[origin] == step + 1:
            carried = error
            for ahead in range(out.shape[1]):
                carried *= min(max(products / squares, 0.0), 0.99)
                out[origin, ahead] = (
                    level + of_shorter[shorter[step + 1 + ahead]] + of_longer[longer[step + 1 + ahead]] + carried
                )
            origin += 1


def smoothed(z: np.ndarray, seasons: list[Season], weights: Weights, origins: np.ndarray, horizon: int) -> np.ndarray:
    check_interrupt()
    out = np.empty((len(origins), horizon))
    _smooth(z, seasons[0].places, seasons[-1].places, weights, origins, out)
    return out


def repeated(z: np.ndarray, period: int, cycles: int, origins: np.ndarray, horizon: int) -> np.ndarray:
    """The median of the last cycles."""
    steps = origins[:, None] + np.arange(min(horizon, period)) - period * np.arange(1, cycles + 1)[:, None, None]
    last = np.median(z[np.where(steps < 0, steps % period, steps)], axis=0)
    return last[:, np.arange(horizon) % period]


def a_year_before(z: np.ndarray, year: int, origins: np.ndarray, horizon: int) -> np.ndarray:
    """Plus the median change since then in the last quarter. A year of whole weeks keeps a holiday on its weekday."""
    changes = z[year:] - z[:-year]
    growth = [np.median(changes[max(origin - year - year // 4, 0) : origin - year]) for origin in origins]
    return repeated(z, year, 1, origins, horizon) + np.array(growth)[:, None]


@compiled
def _run_on(
    z: np.ndarray, lags: np.ndarray, slopes: np.ndarray, constants: np.ndarray, origins: np.ndarray, out: np.ndarray
) -> None:
    for number, origin in enumerate(origins):
        path = out[number]
        for ahead in range(len(path)):
            total = constants[origin + ahead]
            for place, lag in enumerate(lags):
                total += slopes[place] * (path[ahead - lag] if lag <= ahead else z[max(origin + ahead - lag, 0)])
            path[ahead] = total


def _lags(seasons: list[Season], count: int) -> np.ndarray:
    lags = [1, 2, 3]
    for season in seasons:
        period = int(season.period)
        cycles = [each for each in (2, 3, 4) if count > 6 * each * period][: 3 if season is seasons[-1] else 1]
        lags += [period - 1, period, period + 1, *(each * period for each in cycles)]
    return np.unique(lags)


def autoregression(
    z: np.ndarray, is_known: np.ndarray, seasons: list[Season], constants_by: Season, origins: np.ndarray, horizon: int
) -> np.ndarray:
    """On the lags around each season, with a constant for each place in one, by Huber's method."""
    lags = _lags(seasons, len(z))
    rows = np.flatnonzero(is_known[lags[-1] :])[-max(_MOST_ROWS, 8 * lags[-1]) :] + lags[-1]
    places = constants_by.places[rows]
    period = int(constants_by.period)
    if len(rows) < 2 * (len(lags) + period):
        return np.full((len(origins), horizon), np.nan)
    columns = z[rows - np.append(lags, 0)[:, None]]
    weights = np.ones(len(rows))
    for _ in range(5):
        check_interrupt()
        totals = np.maximum(np.bincount(places, weights, period), 1e-9)
        means = np.array([np.bincount(places, weights * each, period) for each in columns]) / totals
        centred = columns - means[:, places]
        products = (centred * weights) @ centred.T
        slopes = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1], 1e-10)[0]
        errors = centred[-1] - slopes @ centred[:-1]
        weights = 1 / np.maximum(np.abs(errors) / (_HUBER * robust_sd(errors)), 1)
    out = np.empty((len(origins), horizon))
    _run_on(z, lags, slopes, (means[-1] - slopes @ means[:-1])[constants_by.places], origins, out)
    return out
