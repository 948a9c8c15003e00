"""A robust autoregression on the lags around each season, with a constant for each place in one."""

import numpy as np

from duckstat.declare import check_interrupt, compiled, inlined
from duckstat.functions.series.background import robust_sd
from duckstat.functions.series.rolling import Trials
from duckstat.functions.series.timelines import Season
from duckstat.numerics.regressing import least_squares, unexplained

_MOST_ROWS = 4000
_HUBER = 1.0  # standard deviations
_HUBER_ROUNDS = 5


@inlined
def _centre(columns: np.ndarray, weights: np.ndarray, places: np.ndarray, means: np.ndarray) -> None:
    """Move each column's weighted mean at each place out of it, and into `means`."""
    totals = np.zeros(means.shape[1])
    for row in range(len(places)):
        totals[places[row]] += weights[row]
    for column in range(len(columns)):
        own = np.zeros(len(totals))
        for row in range(len(places)):
            own[places[row]] += weights[row] * columns[column, row]
        for place in range(len(totals)):
            own[place] /= max(totals[place], 1e-9)
            means[column, place] += own[place]
        for row in range(len(places)):
            columns[column, row] -= own[places[row]]


@compiled
def _fit(columns: np.ndarray, places: np.ndarray, slopes: np.ndarray, constants: np.ndarray) -> None:
    """By Huber's method. The last column is the outcome, and all are overwritten."""
    weights = np.ones(len(places))
    errors = np.empty(len(places))
    means = np.zeros((len(columns), len(constants)))
    for _ in range(_HUBER_ROUNDS):
        _centre(columns, weights, places, means)
        least_squares(columns, weights, slopes)
        unexplained(columns, slopes, errors)
        limit = _HUBER * robust_sd(errors)
        for row in range(len(places)):
            weights[row] = 1 / max(abs(errors[row]) / limit, 1.0)
    unexplained(means, slopes, constants)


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


@compiled
def _lay_out(z: np.ndarray, rows: np.ndarray, lags: np.ndarray, columns: np.ndarray) -> None:
    """A column for each lag, and then the values themselves."""
    for column in range(len(columns)):
        lag = lags[column] if column < len(lags) else 0
        for place, row in enumerate(rows):
            columns[column, place] = z[row - lag]


def _lags(seasons: list[Season], count: int) -> np.ndarray:
    lags = {1, 2, 3}
    for season in seasons:
        period = int(season.period)
        cycles = [each for each in (2, 3, 4) if count > 6 * each * period][: 3 if season is seasons[-1] else 1]
        lags |= {period - 1, period, period + 1, *(each * period for each in cycles)}
    return np.array(sorted(lags))


def autoregression(
    z: np.ndarray, known: np.ndarray, seasons: list[Season], constants_by: Season, trials: Trials
) -> np.ndarray:
    """z has its gaps filled, and only its `known` steps are fitted. With too few, the result is NaN."""
    check_interrupt()
    lags = _lags(seasons, len(z))
    rows = known[known.searchsorted(lags[-1]) :][-max(_MOST_ROWS, 8 * lags[-1]) :]
    out = trials.empty()
    slopes = np.empty(len(lags))
    constants = np.empty(int(constants_by.period))
    if len(rows) < 2 * (len(slopes) + len(constants)):
        out.fill(np.nan)
        return out
    columns = np.empty((len(lags) + 1, len(rows)))
    _lay_out(z, rows, lags, columns)
    _fit(columns, constants_by.places[rows], slopes, constants)
    _run_on(z, lags, slopes, constants[constants_by.places], trials.origins, out)
    return out
