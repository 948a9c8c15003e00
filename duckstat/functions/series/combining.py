"""The forecast that needs no choices: the mean of ETS, ARIMA and Theta."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from duckstat.declare import Fields
from duckstat.functions.series.arima import fit_arima
from duckstat.functions.series.dependence import autocorrelations
from duckstat.functions.series.ets import fit_ets
from duckstat.functions.series.forecasters import Forecaster
from duckstat.functions.series.orders import LONG_PERIOD
from duckstat.functions.series.seasons import STRONG, seasonal_strength, stl_parts
from duckstat.functions.series.simple import fit_croston, fit_naive, fit_theta, last_smoothed
from duckstat.functions.series.steps import count_of, is_constant, recent, unit_of
from duckstat.modelling import CannotFit
from duckstat.numerics.libraries import scipy

FEWEST_VALUES = 6
_MANY_ZEROS = 0.3
_IN_STRETCHES = 0.6  # an autocorrelation at lag 1
_FAR_OUTSIDE = 5  # times as far from the median as nearly all other values
_FAR_WORSE = 5  # times the errors of the best member
_ONE_SD = math.erf(math.sqrt(0.5))  # the confidence of an interval of one standard deviation


@dataclass(frozen=True)
class _Mean:
    members: dict[str, Forecaster]
    seasons: np.ndarray  # that were taken out first, from the next step on
    unit: float
    n: int

    @property
    def method(self) -> str:
        return " + ".join(self.members) + (f", after STL[{len(self.seasons)}]" if len(self.seasons) > 1 else "")

    def forecast(self, horizon: int, confidence: float) -> Fields:
        """Its variance is that of a mixture of the members: the mean of theirs, plus their disagreement."""
        bands = [each.forecast(horizon, _ONE_SD) for each in self.members.values()]
        estimates, highs = (np.array([band[name] for band in bands]) for name in ("estimate", "ci_high"))
        sds = highs - estimates
        variances = np.mean(sds**2, axis=0) + estimates.var(axis=0)
        variances *= self.n / (self.n - len(self.seasons) + 1)  # for the fitted steps of a season that was taken out
        margins = scipy.special.stdtrit(self.n - 2, (1 + confidence) / 2) * np.sqrt(variances)
        mean = estimates.mean(axis=0) + np.resize(self.seasons, horizon)
        return {
            "estimate": self.unit * mean,
            "ci_low": self.unit * (mean - margins),
            "ci_high": self.unit * (mean + margins),
        }


def _without_far_worse(members: dict[str, Forecaster], period: int) -> dict[str, Forecaster]:
    """By their mean standard deviation over the coming season. One that cannot forecast every step is left out too."""
    bands = {name: each.forecast(period, _ONE_SD) for name, each in members.items()}
    sds = {name: np.mean(band["ci_high"] - band["estimate"]) for name, band in bands.items()}
    sds = {name: sd for name, sd in sds.items() if np.isfinite(sd)}
    return {name: members[name] for name, sd in sds.items() if sd <= _FAR_WORSE * min(sds.values())}


def is_intermittent(y: np.ndarray, period: int) -> bool:
    """Often 0, and not because of a season or for long stretches, as before a launch."""
    if np.nanmin(y) != 0 or np.sum(y == 0) <= _MANY_ZEROS * count_of(y):
        return False
    return not autocorrelations(y, 1)[0] > _IN_STRETCHES and seasonal_strength(y / unit_of(y), period) < STRONG


def _smoothed_rate(y: np.ndarray) -> Forecaster:
    """The mean of a quick and a slow smoothing. Unlike Croston's rate, it falls while demand stays away."""
    y = y[~np.isnan(y)]
    rate = (last_smoothed(y, 0.1, y.mean()) + last_smoothed(y, 0.03, y.mean())) / 2
    return replace(fit_croston(y[-200:]), rate=rate, method="Smoothed rate")


def _without_spikes(y: np.ndarray, period: int) -> np.ndarray:
    """A value far outside the range of all others becomes a gap, or a model would take it for part of the season.

    It stays if it recurs a period apart, or is one of the last two, which may start a new level.
    """
    distances = np.abs(y / 2 - np.nanmedian(y) / 2)
    usual = np.nanquantile(distances, 0.98, method="lower")
    is_spike = distances / _FAR_OUTSIDE > usual
    is_spike[period:] &= ~(distances[:-period] > distances[period:] / 3)
    is_spike[:-period] &= ~(distances[period:] > distances[:-period] / 3)
    is_spike[-2:] = False
    cleaned = np.where(is_spike, np.nan, y)
    return cleaned[np.argmax(~np.isnan(cleaned)) :]


def fit_combination(y: np.ndarray, period: int) -> Forecaster:
    y = recent(y, period)
    if count_of(y) < FEWEST_VALUES or is_constant(y):
        return fit_naive(y, 1)
    if is_intermittent(y, period):
        return _smoothed_rate(y)
    y = _without_spikes(y, period)
    unit = unit_of(y)
    y = y / unit
    seasons = np.zeros(1)
    if period > LONG_PERIOD:  # which has too many states to estimate, and makes ARIMA slow
        if seasonal_strength(y, period) > STRONG:
            seasonal = stl_parts(y, period)[1]
            y = y - seasonal
            seasons = seasonal[-period:]
        period = 1
    members: dict[str, Forecaster] = {}
    for name, fit in (("ETS", fit_ets), ("ARIMA", fit_arima), ("Theta", fit_theta)):
        with suppress(CannotFit):
            members[name] = fit(y, period)
    return _Mean(_without_far_worse(members, period), seasons, unit, count_of(y))
