"""Simple forecasts

Methods that are hard to beat on short series, and against which any other should be compared.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    BOOLEAN,
    DOUBLE,
    FINITE,
    NOT_NEGATIVE,
    PROBABILITY,
    Constant,
    Domain,
    Fields,
    List,
    Struct,
    TimeSeries,
    compiled,
)
from duckstat.functions.series.dependence import autocorrelations
from duckstat.functions.series.ets import SIMPLE, fit_ets
from duckstat.functions.series.forecasters import (
    NO_RESIDUALS,
    PERIOD_FIELD,
    Residuals,
    SeriesModel,
    models,
    normal_band,
    series_model,
)
from duckstat.functions.series.seasons import by_cycle, classical, filled, usable_period
from duckstat.functions.series.steps import PERIOD, TIME, VALUE, recent, unit_of
from duckstat.modelling import CannotFit, Stored


def _stored_seasons(model: Stored, name: str = "seasons", domain: Domain = FINITE) -> np.ndarray:
    return model.vector(name, int(model.number("period", PERIOD.domain)), domain)


@dataclass(frozen=True)
class Theta:
    alpha: float
    level: float  # of the next step
    drift: float
    sigma: float
    multiplicative: bool
    seasons: np.ndarray  # from the next step on
    residuals: Residuals = NO_RESIDUALS

    @property
    def method(self) -> str:
        return "Theta" if len(self.seasons) == 1 else f"Theta[{len(self.seasons)}]"

    def forecast(self, horizon: int, confidence: float) -> Fields:
        steps = np.arange(horizon)
        seasons = np.resize(self.seasons, horizon)
        trend = self.level + self.drift * steps
        sds = self.sigma * np.sqrt(1 + steps * self.alpha**2)
        if self.multiplicative:
            return normal_band(trend * seasons, sds * np.abs(seasons), confidence)
        return normal_band(trend + seasons, sds, confidence)

    def stored(self) -> Fields:
        figures = {name: getattr(self, name) for name in ("alpha", "level", "drift", "sigma", "multiplicative")}
        return figures | {"period": len(self.seasons), "seasons": self.seasons.tolist()}

    @classmethod
    def load(cls, model: Stored) -> Self:
        figures = model.number("alpha", PROBABILITY), model.number("level"), model.number("drift")
        return cls(*figures, model.number("sigma", NOT_NEGATIVE), model.flag("multiplicative"), _stored_seasons(model))


def _is_seasonal(y: np.ndarray, period: int) -> bool:
    """Whether the autocorrelation at one period differs from 0, at the level of 10%."""
    if usable_period(y, period) == 1:
        return False
    r = autocorrelations(filled(y, period), period)
    return abs(r[-1]) > 1.645 * np.sqrt((1 + 2 * r[:-1] @ r[:-1]) / len(y))


def fit_theta(y: np.ndarray, period: int) -> Theta:
    y = recent(y, period)
    unit = unit_of(y)
    is_multiplicative = False
    seasons = np.zeros(1)
    if _is_seasonal(y, period):
        is_multiplicative = bool(np.nanmin(y) > 0)
        seasons = classical(y / unit, period, is_multiplicative)[1] * (1 if is_multiplicative else unit)
        y = y / np.resize(seasons, len(y)) if is_multiplicative else y - np.resize(seasons, len(y))
    smoothed = fit_ets(y, 1, SIMPLE)
    known = np.flatnonzero(~np.isnan(y))
    alpha = smoothed.parameters["alpha"]
    times = known - known.mean()
    drift = unit * (times @ ((y[known] - y[0]) / unit) / (times @ times)) / 2
    level = smoothed.level + drift * (1 - (1 - alpha) ** len(y)) / alpha
    return Theta(alpha, level, drift, smoothed.sigma, is_multiplicative, np.roll(seasons, -len(y)), smoothed.residuals)


_THETA = Struct(PERIOD_FIELD, "alpha level drift sigma", multiplicative=BOOLEAN, seasons=List(DOUBLE))


class ThetaModel(SeriesModel):
    title = "Theta method"
    forecaster = Theta
    measures = "alpha level drift sigma"


@series_model(VALUE, TIME, PERIOD, kind=ThetaModel, fields=_THETA)
def theta(series: TimeSeries, period: int | None) -> Fields:
    """The Theta method: simple exponential smoothing, with half the slope of a line as its drift.

    If a test finds a season, that is taken out first and put back afterwards: as factors if every value is above 0.

    Example:
        SELECT unnest(forecast(theta(10 + i + sin(i * i), i), 2), recursive := true) FROM range(40) t(i)
    """
    return models(series, lambda steps: fit_theta(steps.y, period or steps.clock.period), period)


@dataclass(frozen=True)
class Naive:
    seasons: np.ndarray  # the last value of each step, from the next one on
    ages: np.ndarray  # how many cycles before that step each was seen
    sigma: float
    residuals: Residuals = NO_RESIDUALS

    @property
    def method(self) -> str:
        return "Naive" if len(self.seasons) == 1 else f"Seasonal naive[{len(self.seasons)}]"

    def forecast(self, horizon: int, confidence: float) -> Fields:
        cycles = np.resize(self.ages, horizon) + np.arange(horizon) // len(self.seasons)
        return normal_band(np.resize(self.seasons, horizon), self.sigma * np.sqrt(cycles), confidence)

    def stored(self) -> Fields:
        lists = {"seasons": self.seasons.tolist(), "ages": self.ages.tolist()}
        return {"period": len(self.seasons), "sigma": self.sigma} | lists

    @classmethod
    def load(cls, model: Stored) -> Self:
        sigma = model.number("sigma", NOT_NEGATIVE)
        return cls(_stored_seasons(model), _stored_seasons(model, "ages", ABOVE_ZERO), sigma)


def fit_naive(y: np.ndarray, period: int) -> Naive:
    backwards = by_cycle(y[::-1], period)[:, ::-1]  # the last cycle first, and each from the next step on
    if np.isnan(backwards).all(axis=0).any():
        return fit_naive(y, 1)
    unit = unit_of(y)
    ages = (~np.isnan(backwards)).argmax(axis=0)
    changes = (y[period:] - y[:-period]) / unit
    if np.isnan(changes).all():  # no step was seen twice in a row, so take the changes between values
        known = np.flatnonzero(~np.isnan(y))
        changes = np.diff(y[known] / unit) / np.sqrt(np.diff(known))
    sigma = unit * np.sqrt(np.nanmean(changes**2))
    return Naive(backwards[ages, np.arange(period)], ages + 1.0, sigma, Residuals(changes))


_NAIVE = Struct(PERIOD_FIELD, "sigma", seasons=List(DOUBLE), ages=List(DOUBLE))


class NaiveModel(SeriesModel):
    title = "Seasonal naive forecast"
    forecaster = Naive
    measures = "sigma"


@series_model(VALUE, TIME, PERIOD, kind=NaiveModel, fields=_NAIVE)
def seasonal_naive(series: TimeSeries, period: int | None) -> Fields:
    """Repeats the last season. If some step of the season was never seen, it repeats the last value.

    Example:
        SELECT unnest(forecast(seasonal_naive(i + 10 * (i % 2), i, 2), 3), recursive := true) FROM range(8) t(i)
    """
    return models(series, lambda steps: fit_naive(steps.y, period or steps.clock.period), period)


_SHARES = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Croston:
    rate: float
    quantiles: np.ndarray  # of the demand in one step
    residuals: Residuals = NO_RESIDUALS
    method: str = "Croston"

    def forecast(self, horizon: int, confidence: float) -> Fields:
        low, high = np.interp([(1 - confidence) / 2, (1 + confidence) / 2], _SHARES, self.quantiles)
        columns = {"estimate": self.rate, "ci_low": min(low, self.rate), "ci_high": max(high, self.rate)}
        return {name: np.full(horizon, value) for name, value in columns.items()}

    def stored(self) -> Fields:
        return {"rate": self.rate, "quantiles": self.quantiles.tolist()}

    @classmethod
    def load(cls, model: Stored) -> Self:
        return cls(model.number("rate", NOT_NEGATIVE), model.vector("quantiles", len(_SHARES), NOT_NEGATIVE))


def last_smoothed(values: np.ndarray, alpha: float, first: float) -> float:
    """The end of simple exponential smoothing."""
    weights = alpha * (1 - alpha) ** np.arange(len(values))[::-1]
    return weights @ values + (1 - alpha) ** len(values) * first


@compiled
def _smooth_in_place(values: np.ndarray, alpha: float) -> None:
    for place in range(1, len(values)):
        values[place] = alpha * values[place] + (1 - alpha) * values[place - 1]


def _all_smoothed(values: np.ndarray, alpha: float) -> np.ndarray:
    smoothed = values.astype(float)
    _smooth_in_place(smoothed, float(alpha))
    return smoothed


def fit_croston(y: np.ndarray, alpha: float = 0.1) -> Croston:
    y = y[~np.isnan(y)]  # a gap is no step without demand
    if y.min() < 0:
        raise CannotFit("Demand cannot be below 0. Take another model, or if(y < 0, 0, y).")
    quantiles = np.quantile(y, _SHARES, method="inverted_cdf")
    demands = np.flatnonzero(y)
    if len(demands) < 2:  # so there is no time between two
        return Croston(y.mean(), quantiles)
    sizes = y[demands]
    intervals = np.diff(demands, prepend=-1)
    rates = _all_smoothed(sizes, alpha) / _all_smoothed(intervals, alpha)
    errors = y[demands[0] + 1 :] - np.repeat(rates, np.diff(demands, append=len(y) - 1))
    return Croston(rates[-1], quantiles, Residuals(errors))


ALPHA = Constant("alpha", 0.1, domain=PROBABILITY, doc="How far each demand moves the estimates.")


class CrostonModel(SeriesModel):
    title = "Croston's method"
    forecaster = Croston
    measures = "rate"


@series_model(VALUE, TIME, ALPHA, kind=CrostonModel, fields=Struct("rate", quantiles=List(DOUBLE)))
def croston(series: TimeSeries, alpha: float) -> Fields:
    """For demand that is mostly 0: the smoothed size of a demand, over the smoothed time between two.

    A step without demand needs a row with 0, since an absent row is a gap. The forecast is the mean `rate` for a step,
    and its interval is that of the past values.

    Example:
        SELECT croston(if(i % 4 = 3, 6, 0), i).rate FROM range(40) t(i)
    """
    return models(series, lambda steps: fit_croston(steps.y, alpha), period=None)
