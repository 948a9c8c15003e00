"""What all models of a series share: how they are stored, and what `forecast` asks of them."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

from duckstat.declare import INTEGER, VARCHAR, Accumulator, Fields, Struct, TimeSeries, rows_of
from duckstat.declare.aggregates import COUNTING
from duckstat.declare.extending import Parameter, SqlType, arrays
from duckstat.functions.series.clocks import CLOCK, CLOCK_SECONDS
from duckstat.functions.series.dependence import ljung_box_test
from duckstat.functions.series.predictors import REGRESSORS
from duckstat.functions.series.steps import SERIES, TIME, Steps, count_of, read_for_forecast, reader_of
from duckstat.modelling import (
    FRAME,
    KIND,
    NOTE,
    VERSION,
    CannotFit,
    Description,
    Forecasts,
    Kind,
    Stored,
    Terms,
    each_group,
    model,
)
from duckstat.modelling.regression_notes import coefficient_columns
from duckstat.numerics.inference import estimate_test
from duckstat.numerics.libraries import scipy

_FIGURES = ("estimate", "std_error", "statistic", "p_value", "ci_low", "ci_high")
NO_SERIES = "There are fewer than two values, or one is infinite."


F = TypeVar("F", bound=Callable[..., Fields])


class Forecaster(Protocol):
    @property
    def method(self) -> str:
        """Its name for people, such as ETS(A,N,N)."""

    def forecast(self, horizon: int, confidence: float) -> Fields:
        """The columns `estimate`, `ci_low` and `ci_high`."""


class Residuals(NamedTuple):
    """A model's one-step errors, with NaN in the gaps."""

    values: np.ndarray
    fitted: int = 0  # the coefficients that were chosen to make them uncorrelated

    def tested(self, period: int) -> Fields:
        """At as many lags as R's `checkresiduals` takes."""
        lags = max(min(2 * period if period > 1 else 10, round(count_of(self.values) / 5)), self.fitted + 3)
        test = ljung_box_test(self.values, lags, self.fitted)
        return {f"ljung_box_{name}": test[name] for name in test}


NO_RESIDUALS = Residuals(np.empty(0))  # of a model that was loaded


class Storable(Forecaster, Protocol):
    @property
    def residuals(self) -> Residuals: ...

    def stored(self) -> Fields:
        """The kind's own fields, as Python values."""

    @classmethod
    def load(cls, model: Stored) -> Self: ...


def normal_band(estimates: np.ndarray, sds: np.ndarray, confidence: float) -> Fields:
    margins = np.where(np.isfinite(sds), scipy.special.ndtri((1 + confidence) / 2) * sds, np.nan)
    return {"estimate": estimates, "ci_low": estimates - margins, "ci_high": estimates + margins}


def tested(terms: Sequence[str], estimates: np.ndarray, std_errors: np.ndarray) -> list[dict[str, Any]]:
    tests = estimate_test(estimates, std_errors, None, "two-sided", 0.95)
    return rows_of({"term": np.array(terms, object)} | {name: tests[name] for name in _FIGURES})


def aicc(log_likelihood: float, parameters: int, n: int) -> float:
    """Infinite if there are too few values for it."""
    return 2 * parameters * n / (n - parameters - 1) - 2 * log_likelihood if n > parameters + 1 else np.inf


PERIOD_FIELD = Struct(period=INTEGER)


def series_model(
    *parameters: Parameter, kind: type[Kind], fields: Struct, state: Accumulator = SERIES, later: Struct = Struct()
) -> Callable[[F], F]:
    """`@model` for a series. `fields` are the kind's own, and `later` those that it has gained since it was released.

    With `REGRESSORS`, it also has those of a frame.
    """
    shape = Struct(KIND, VERSION, Struct(method=VARCHAR), "n", fields, NOTE, Struct(last_time=TIME), CLOCK)
    if REGRESSORS in parameters:
        shape = Struct(shape, "n_missing", FRAME)
    shape = Struct(shape, CLOCK_SECONDS, "ljung_box_statistic ljung_box_df ljung_box_p_value", later)
    return model(*parameters, kind=kind, state=state, returns=shape, counting=COUNTING.added_later())


def models(
    series: TimeSeries,
    fit: Callable[[Steps], Storable],
    period: int | None,
    read: Callable[..., Steps] | None = None,
    predictors: Terms | None = None,
) -> Fields:
    """Each series' stored model."""
    steps_at = reader_of(series, predictors, needs_y=True, read=read or read_for_forecast(period, predictors))
    count = len(series.values.n)
    n = np.zeros(count, np.int64)
    last_times = np.zeros(count, np.int64)
    is_fitted = np.zeros(count, bool)

    def model_of(place: int) -> Fields:
        steps = steps_at(place)
        n[place] = steps.n
        if not steps.is_usable:
            raise CannotFit(NO_SERIES)
        fitted = fit(steps)
        last_times[place] = steps.known_times[-1]
        is_fitted[place] = True
        fields = {"method": fitted.method} | steps.clock.stored | fitted.stored()
        fields |= fitted.residuals.tested(period or steps.clock.period)
        if steps.frame:
            fields |= {"predictors": steps.frame.predictors, "dates": steps.frame.dates}
        return {name: [value] if isinstance(value, list) else value for name, value in fields.items()}

    fields = each_group(model_of, range(count), series.values.threads)
    last_time = arrays.take(series.in_time_type(last_times), np.where(is_fitted, np.arange(count), -1))
    if predictors:
        fields["formula"] = predictors.formula.text
    return fields | {"n": n, "last_time": last_time}


class SeriesModel(Forecasts):
    reads = ("method", "last_time")
    applied_by = "forecast(model, horizon)"
    measures: ClassVar[str]  # the fields that its summary shows
    forecaster: ClassVar[type[Storable]]

    @property
    def is_fitted(self) -> bool:
        if self.stored.has("last_time"):
            self.stored.text("method")
        return self.stored.has("method")

    def forecast(self, horizon: int, confidence: float, future: pa.Scalar, time_type: SqlType) -> Fields:
        return self.forecaster.load(self.stored).forecast(horizon, confidence)

    def describe(self) -> Description:
        stored = self.stored
        table: dict[str, Any] = {}
        if stored.has("coefficients") and stored.length("coefficients"):
            table = coefficient_columns(stored, ratio_name="")
        figures = {name: stored.figure(name) for name in [*self.measures.split(), "ljung_box_p_value"]}
        return Description(stored.text("method"), table, figures)
