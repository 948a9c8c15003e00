"""Forecasting

The coming values of a series, from a stored model or in one step, and how well that would have worked in the past.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    BIGINT,
    CONFIDENCE,
    VARCHAR,
    Choice,
    Constant,
    Fields,
    List,
    ListOf,
    Lists,
    Series,
    Struct,
    Table,
    TimeSeries,
    WrongCall,
    aggregate,
    interruptible,
    scalar,
    spell,
    whole_numbers,
)
from duckstat.declare.extending import SqlType, arrays
from duckstat.functions.series.arima import fit_arima
from duckstat.functions.series.automatic import automatic_band
from duckstat.functions.series.clocks import Clock
from duckstat.functions.series.ets import fit_ets
from duckstat.functions.series.forecasters import Forecaster
from duckstat.functions.series.holiday_dates import HOLIDAYS, Holidays
from duckstat.functions.series.predictors import NAMED_REGRESSORS
from duckstat.functions.series.simple import fit_croston, fit_naive, fit_theta
from duckstat.functions.series.steps import TIME, VALUE, WITH_PREDICTORS, Steps, each_usable, read_for_forecast, tables
from duckstat.functions.series.timelines import PERIODS, Periods, Timeline, timeline_of
from duckstat.modelling import CannotFit, DistinctFits, Forecasts, Stored, Terms, WholeFitArgument, WholeModel

HORIZON = Constant("horizon", domain=whole_numbers(1, 20_000), doc="How many steps ahead.")
LEVEL = CONFIDENCE.but(doc="The chance that a coming value lies in its interval.")
MODEL = WholeModel(
    "model",
    can=Forecasts,
    made_by="ets",
    fields=("kind", "last_time"),
    doc="A model of a series, such as `ets` returns.",
)
FUTURE = ListOf(
    "future",
    None,
    doc="For a model with predictors, a list with a STRUCT of their raw values for each step. "
    "They are matched by their time if they have one, and otherwise taken in order.",
)
PLANNED = NAMED_REGRESSORS.but(sample="")
BAND = Struct("estimate ci_low ci_high")


def _time_type(model: SqlType) -> SqlType:
    type = dict(model.children).get("last_time", BIGINT)
    if not TIME.takes(type):
        raise MODEL.refusal(f"a STRUCT whose field last_time is {type}")
    return type


def _forecast_type(model: WholeFitArgument) -> List:
    volatility = "volatility" if "volatilities" in dict(model.type.children) else ""
    return Table(Struct(time=_time_type(model.type)), BAND, volatility)


@scalar(MODEL, HORIZON, LEVEL, FUTURE, returns=_forecast_type)
def forecast(_: np.ndarray, model: DistinctFits, horizon: int, confidence: float, future: pa.Array) -> Lists:
    """The next values of a stored model's series, with their intervals. GARCH also gives each `volatility`.

    The first is one step after the series' last value. If the model could not be fitted, its `note` says why.

    Example:
        SELECT unnest(forecast(ets(10 + i + sin(i * i), DATE '2024-01-01' + i::INT), 3), recursive := true)
        FROM range(40) t(i)
    """
    type = _time_type(model.type)
    has_volatility = "volatilities" in dict(model.type.children)

    def table(stored: Stored | None, coming: pa.Scalar) -> Fields | None:
        if stored is None or (fitted := MODEL.fitted(stored)) is None:
            return None
        band = fitted.forecast(horizon, confidence, coming, type)
        times = Clock.load(stored, type).times(stored.ticks("last_time"), np.arange(1, horizon + 1))
        if has_volatility:  # as the column may mix kinds
            band.setdefault("volatility", np.full(horizon, np.nan))
        return {"time": times} | band

    if future.null_count < len(future):
        found = [
            table(model.fits[place], coming) for place, coming in interruptible(zip(model.which, future, strict=True))
        ]
    else:
        distinct = [table(each, future[0]) for each in interruptible(model.fits)]
        found = [distinct[place] for place in model.which]
    return tables(found, lambda times: arrays.to_arrow(type, times.astype(type.layout), np.ones(len(times), bool)))


Fit = Callable[[np.ndarray, int], Forecaster]
_METHODS: dict[str, Fit] = {
    "ets": fit_ets,
    "arima": fit_arima,
    "theta": fit_theta,
    "seasonal_naive": fit_naive,
    "croston": lambda y, _: fit_croston(y),
}


def _single_period(clock: Clock, period: Periods) -> int:
    """For a method that has one season."""
    return round(min(period) if isinstance(period, list) else period or clock.period)


def _automatic(y: np.ndarray, timeline: Timeline, clock: Clock, period: Periods, confidence: float) -> Fields:
    is_fine = isinstance(period, list) or (period != 1 and clock.steps_per_week > 0) or (period or 0) % 1 != 0
    return automatic_band(y, timeline, _single_period(clock, period), is_fine, confidence)


def _require_plan(steps: Steps, times: np.ndarray, series: TimeSeries) -> None:
    if len(steps.predictors) and (steps.planned is None or steps.planned.shape[1] < len(times)):
        raise WrongCall(
            f"predictors need their coming values, up to {spell(series.in_time_type(times[-1:])[0])}. Add a row for "
            "each of those times, with y NULL, or shorten the horizon."
        )


@aggregate(
    VALUE, TIME, HORIZON, PERIODS, LEVEL, HOLIDAYS, PLANNED,
    state=Series(VALUE, PLANNED, time=TIME), returns=Table(Struct(time=TIME), BAND, method=VARCHAR),
)  # fmt: skip
def auto_forecast(
    series: TimeSeries, horizon: int, period: Periods, confidence: float, holidays: Holidays | None, predictors: Terms
) -> Lists:
    """The next values of a series. `method` says [what was used](../forecasting.md#how-it-forecasts).

    Rows after the last value, with y NULL, give the coming values of `predictors`. A step at which one is missing is
    NULL. A series that was never below 0 is not forecast to be.

    Example:
        SELECT unnest(auto_forecast(10 + i % 7 + sin(i * i), DATE '2024-01-01' + i::INT, 3), recursive := true)
        FROM range(140) t(i)
    """

    def table(steps: Steps) -> Fields:
        times = steps.coming_times(horizon)
        _require_plan(steps, times, series)
        timeline = timeline_of(steps, horizon, period, holidays, series.time_zone)
        return {"time": times} | _automatic(steps.y, timeline, steps.clock, period, confidence)

    read = read_for_forecast(period, predictors)
    return tables(each_usable(series, table, predictors, read=read), series.in_time_type)


FOLDS = Constant("folds", 3, domain=whole_numbers(1, 1000), doc="How many cutoffs, each one horizon before the next.")
METHOD = Choice(
    "method",
    "auto",
    among=("auto", *_METHODS),
    doc="'auto' is `auto_forecast`. The others have their defaults, and use neither holidays nor predictors.",
)


def _scale(y: np.ndarray, period: int) -> float:
    """The mean absolute change over a season, or over one step if no season is complete."""
    changes = np.abs(y[period:] - y[:-period])
    if np.isnan(changes).all():
        return _scale(y, 1) if period > 1 else np.nan
    return np.nanmean(changes) or np.nan


@aggregate(
    VALUE, TIME, HORIZON, FOLDS, METHOD, PERIODS, LEVEL, HOLIDAYS, NAMED_REGRESSORS,
    state=WITH_PREDICTORS,
    returns=Table(Struct(cutoff=TIME, time=TIME), "actual", BAND, "scale", method=VARCHAR),
)  # fmt: skip
def backtest(
    series: TimeSeries,
    horizon: int,
    folds: int,
    method: str,
    period: Periods,
    confidence: float,
    holidays: Holidays | None,
    predictors: Terms,
) -> Lists:
    """Forecasts of the series' last values, each from a model that saw only the values up to its `cutoff`.

    `scale` is the mean absolute error that `seasonal_naive` made before the cutoff, so MASE is
    `avg(abs(actual - estimate) / scale)`. A cutoff with too few values before it is left out.

    Example:
        SELECT avg(abs(actual - estimate) / scale) AS mase
        FROM (SELECT unnest(backtest(i + sin(i * i), i, 4, method := 'theta'), recursive := true) FROM range(40) t(i))
    """

    def table(steps: Steps) -> Fields | None:
        times = steps.times
        own_period = _single_period(steps.clock, period)
        timeline = timeline_of(steps, 0, period, holidays, series.time_zone)

        def band_of(y: np.ndarray, stop: int) -> Fields:
            if method == "auto":
                return _automatic(y, timeline[:stop], steps.clock, period, confidence)
            fitted = _METHODS[method](y, own_period)
            return fitted.forecast(stop - len(y), confidence) | {"method": np.full(horizon, fitted.method, object)}

        parts = []
        for start in interruptible(range(len(steps.y) - folds * horizon, len(steps.y), horizon)):
            if len(known := steps.known_places[steps.known_places < start]) < 2:
                continue
            y = steps.y[: known[-1] + 1]
            ahead = slice(start, start + horizon)
            with suppress(CannotFit):
                band = band_of(y, ahead.stop)
                fixed = {"cutoff": np.full(horizon, times[start - 1]), "scale": np.full(horizon, _scale(y, own_period))}
                band = {name: values[-horizon:] for name, values in band.items()}
                parts.append(fixed | {"time": times[ahead], "actual": steps.y[ahead]} | band)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]} if parts else None

    read = read_for_forecast(period, predictors)
    return tables(each_usable(series, table, predictors, read=read), series.in_time_type)
