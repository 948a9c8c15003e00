"""Quick forecasts of a series with short seasons, each made from many origins in one pass.

An origin is the number of values that a forecast knows. A result has a row for each, with an item for each step ahead.
"""

import itertools
from typing import NamedTuple

import numpy as np

from duckstat.declare import check_interrupt, compiled, inlined
from duckstat.functions.series.timelines import Season
from duckstat.numerics.selection import median_of_three, quantile
from duckstat.runtime.intrinsics import add_unordered

_CLIPPED = 4.0  # times the recent mean size of an error


class Trials(NamedTuple):
    """The origins to forecast from. The last is the series' end, and what followed each other one is known."""

    origins: np.ndarray
    actual: np.ndarray  # a row for each past origin, with NaN in a gap and past the end
    importance: np.ndarray  # of an error in each of those

    def empty(self) -> np.ndarray:
        return np.empty((len(self.origins), self.actual.shape[1]))


@inlined
def _smooth(
    z: np.ndarray, shorter: np.ndarray, longer: np.ndarray, weights: np.ndarray, origins: np.ndarray, out: np.ndarray
) -> None:
    """Taylor's smoothing with two seasons, in which a share of the last error carries on. A wild error is clipped."""
    level_weight, shorter_weight, longer_weight = weights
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
            level += level_weight * error
            of_shorter[shorter[step]] += shorter_weight * (1 - level_weight) * error
            share = max(longer_weight, 1 / visits[longer[step]])
            of_longer[longer[step]] += share * (1 - level_weight) * (1 - shorter_weight) * error
            squares += last_error * last_error
            products += last_error * error
        while origin < len(origins) and origins[origin] == step + 1:
            correlation = min(max(products / squares, 0.0), 0.99)
            carried = error
            for ahead in range(out.shape[1]):
                carried *= correlation
                coming = step + 1 + ahead
                out[origin, ahead] = level + of_shorter[shorter[coming]] + of_longer[longer[coming]] + carried
            origin += 1


@inlined
def _misfit(forecasts: np.ndarray, trials: Trials) -> float:
    total = 0.0
    for origin in range(len(trials.actual)):
        for ahead in range(forecasts.shape[1]):
            size = abs(forecasts[origin, ahead] - trials.actual[origin, ahead]) * trials.importance[origin, ahead]
            total = add_unordered(total, 0.0 if np.isnan(size) else size)
    return total


@compiled
def _smooth_best(
    z: np.ndarray, shorter: np.ndarray, longer: np.ndarray, choices: np.ndarray, trials: Trials, out: np.ndarray
) -> None:
    best = 0
    least = np.inf
    for choice in range(len(choices)):
        _smooth(z, shorter, longer, choices[choice], trials.origins, out)
        misfit = _misfit(out, trials)
        if misfit < least:
            best = choice
            least = misfit
    _smooth(z, shorter, longer, choices[best], trials.origins, out)


def _choices_of_weights(seasons: list[Season]) -> np.ndarray:
    """Each row says how far an error moves the level, the shorter season and the longer one."""
    levels = [1 - (1 - each) ** (7 / max(seasons[0].period, 7)) for each in (0.01, 0.1, 0.4)] + [0.6]
    shorter = (0.0, 0.1, 0.3) if len(seasons) > 1 else (0.0,)
    longer = (0.08, 0.25) if len(seasons) > 1 else (0.03, 0.1, 0.3)
    return np.array(list(itertools.product(levels, shorter, longer)))


def smoothed(z: np.ndarray, seasons: list[Season], trials: Trials) -> np.ndarray:
    """With the weights that did best in the trials."""
    check_interrupt()
    out = trials.empty()
    _smooth_best(z, seasons[0].places, seasons[-1].places, _choices_of_weights(seasons), trials, out)
    return out


@inlined
def _cycles_back(z: np.ndarray, step: int, period: int, cycles: int) -> float:
    """Or in the first cycle, if the series does not reach so far back."""
    earlier = step - cycles * period
    return z[earlier if earlier >= 0 else earlier % period]


@compiled
def _repeat(z: np.ndarray, period: int, is_median: bool, origins: np.ndarray, out: np.ndarray) -> None:
    for number, origin in enumerate(origins):
        for ahead in range(out.shape[1]):
            step = origin + ahead % period
            value = _cycles_back(z, step, period, 1)
            if is_median:
                value = median_of_three(value, _cycles_back(z, step, period, 2), _cycles_back(z, step, period, 3))
            out[number, ahead] = value


def repeated(z: np.ndarray, period: int, trials: Trials, is_median: bool = False) -> np.ndarray:
    """The last cycle, or the median of the last three."""
    out = trials.empty()
    _repeat(z, period, is_median, trials.origins, out)
    return out


@compiled
def _add_growth(z: np.ndarray, year: int, origins: np.ndarray, out: np.ndarray) -> None:
    for number, origin in enumerate(origins):
        start = max(origin - year // 4, year)
        out[number] += quantile(z[start:origin] - z[start - year : origin - year], 0.5)


def a_year_before(z: np.ndarray, year: int, trials: Trials) -> np.ndarray:
    """Plus the median change since then in the last quarter. A year of whole weeks keeps a holiday on its weekday."""
    out = repeated(z, year, trials)
    _add_growth(z, year, trials.origins, out)
    return out
