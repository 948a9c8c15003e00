"""ARIMA

A series as a regression on its own past values and errors, after differences.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    BIGINT,
    DOUBLE,
    INTEGER,
    NOT_NEGATIVE,
    VARCHAR,
    Constant,
    Constants,
    Fields,
    List,
    Series,
    Struct,
    TimeSeries,
    whole_numbers,
)
from duckstat.declare.extending import SqlType
from duckstat.functions.series import arma
from duckstat.functions.series.arima_fitting import MOST_STATES, constant_at, estimate
from duckstat.functions.series.clocks import Clock
from duckstat.functions.series.forecasters import (
    NO_RESIDUALS,
    PERIOD_FIELD,
    Residuals,
    SeriesModel,
    aicc,
    models,
    normal_band,
    series_model,
    tested,
)
from duckstat.functions.series.holiday_dates import HOLIDAYS, Holidays
from duckstat.functions.series.holiday_effects import HOLIDAY_FIELDS, HolidayEffects
from duckstat.functions.series.orders import Orders, Wanted, difference_polynomial
from duckstat.functions.series.predictors import REGRESSORS, coming_terms
from duckstat.functions.series.seasons import by_cycle
from duckstat.functions.series.steps import PERIOD, TIME, VALUE, Steps, unit_of
from duckstat.modelling import TESTED, CannotFit, Frame, Stored, Terms
from duckstat.modelling.kinds import version_of
from duckstat.modelling.predictors import NAMED_FORMULA
from duckstat.modelling.protocols import TakesFormula

P = Constant("p", None, domain=whole_numbers(0, 30), doc="The number of past values. By default it is chosen.")
D = Constant("d", None, domain=whole_numbers(0, 2), doc="The number of differences. By default it is chosen.")
Q = P.but(name="q", doc="The number of past errors. By default it is chosen.")


@dataclass(frozen=True)
class _Seasonal(Constants):
    @property
    def allowed(self) -> str:
        return "a list [P, D, Q] of whole numbers, with D up to 2 and the others up to 5"

    def convert(self, value: Any, type: SqlType) -> Any:
        orders = super().convert(value, type)
        return orders if orders and len(orders) == 3 and orders[1] <= 2 else None


SEASONAL = _Seasonal("seasonal", None, domain=whole_numbers(0, 5), doc="The same in seasons. [0, 0, 0] is none.")
_MARKS_OF_TERMS = frozenset("=:([^")  # in the name of a term that is not a plain column
_LONGEST_USUAL_SEASON = 100  # steps. The search for a longer one takes seconds.
_AFTER_HOLIDAYS = ", after holidays"
_NO_WEIGHT = 1e-13
_BRIDGED = "The gaps were bridged to find the coefficients, as the exact search would take too long."


@dataclass(frozen=True)
class Arima:
    orders: Orders
    d: int
    seasonal_d: int
    period: int
    predictors: list[str]  # the names of the regression's terms
    coefficients: np.ndarray  # of all its `terms`
    sigma: float
    errors: np.ndarray  # the last values of y less its regression, with their gaps
    length: int  # of the series, in steps
    about: Fields = field(default_factory=dict)  # what is stored but not needed to forecast
    residuals: Residuals = NO_RESIDUALS
    holidays: HolidayEffects | None = None  # which were taken out of y

    @property
    def method(self) -> str:
        p, q, seasonal_p, seasonal_q, has_constant = self.orders
        seasonal = f"({seasonal_p},{self.seasonal_d},{seasonal_q})[{self.period}]" if self.period > 1 else ""
        constant = f" with {'drift' if self.d + self.seasonal_d else 'mean'}" if has_constant else ""
        return f"ARIMA({p},{self.d},{q}){seasonal}{constant}{_AFTER_HOLIDAYS if self.holidays else ''}"

    @property
    def terms(self) -> list[str]:
        parts = zip(("ar", "ma", "sar", "sma"), self.orders[:4], strict=True)
        constant = ["drift" if self.d + self.seasonal_d else "intercept"] if self.orders.has_constant else []
        return [f"{name}{lag + 1}" for name, count in parts for lag in range(count)] + constant + self.predictors

    def forecast(self, horizon: int, confidence: float, future: np.ndarray | None = None) -> Fields:
        """`future` has a row for each predictor."""
        count = self.orders.arma_size
        differences = -difference_polynomial(self.d, self.seasonal_d, self.period)[1:]
        ar, ma = arma.polynomials(self.coefficients[:count].copy(), self.orders.counts, self.period)
        level = self.errors[-1] if len(differences) else 0.0
        errors = self.errors[np.argmax(~np.isnan(self.errors)) :]
        y = np.append(errors - level, np.full(horizon, np.nan))[None]
        expected = np.empty(y.shape)
        variances = np.empty(y.size)
        arma.kalman(y, ar, ma, differences, expected, variances)
        regressors = [] if future is None else list(future)
        if self.orders.has_constant:
            regressors.insert(0, constant_at(self.length + np.arange(horizon), self.d + self.seasonal_d))
        estimates = level + expected[0, -horizon:] + self.coefficients[count:] @ np.reshape(regressors, (-1, horizon))
        variances = variances[-horizon:]
        return normal_band(np.where(variances < np.inf, estimates, np.nan), self.sigma * np.sqrt(variances), confidence)

    def stored(self) -> Fields:
        p, q, seasonal_p, seasonal_q, _ = self.orders
        return (
            self.about
            | (self.holidays.stored() if self.holidays else {})
            | {
                "p": p,
                "d": self.d,
                "q": q,
                "seasonal": [seasonal_p, self.seasonal_d, seasonal_q],
                "period": self.period,
                "sigma": self.sigma,
                "regressors": self.predictors,
                "errors": self.errors.tolist(),
                "steps": self.length,
            }
        )

    @classmethod
    def load(cls, model: Stored) -> Self:
        p, d, q, period = (int(model.number(each.name, each.domain)) for each in (P, D, Q, PERIOD))
        seasonal_p, seasonal_d, seasonal_q = map(int, model.vector("seasonal", 3, SEASONAL.domain))
        if period * (max(seasonal_p, seasonal_q) + seasonal_d) > MOST_STATES:
            raise model.wrong("period", "one that was fitted")
        table = model.columns("coefficients")
        predictors = model.texts("regressors")
        terms = table.texts("term")
        errors = model.vector("errors", None, gaps=True)
        orders = Orders(p, q, seasonal_p, seasonal_q, len(terms) > p + q + seasonal_p + seasonal_q + len(predictors))
        length = int(model.number("steps", whole_numbers(1, 2**53)))
        sigma = model.number("sigma", NOT_NEGATIVE)
        loaded = cls(
            orders, d, seasonal_d, period, predictors, table.vector("estimate", len(terms)), sigma, errors, length
        )
        if terms != loaded.terms:
            raise table.wrong("term", f"those of {loaded.method}")
        if len(errors) != _kept_errors(orders, seasonal_d, period, length):
            raise model.wrong("errors", "the last values of the series, as they were stored")
        return loaded


def _kept_errors(orders: Orders, seasonal_d: int, period: int, length: int) -> int:
    """Enough that earlier ones would not change a forecast."""
    return min(length, 1000 + 10 * period * (max(orders.seasonal_p, orders.seasonal_q) + seasonal_d))


def _only_needed(errors: np.ndarray, orders: Orders, coefficients: np.ndarray, period: int, lags: int) -> np.ndarray:
    """With a gap in place of each value that is too early to change a forecast. `lags` is how far differences reach."""
    _, ma, _, seasonal_ma = np.split(coefficients[: orders.arma_size], np.cumsum(orders.counts)[:-1])
    needed = 1.0 + lags + orders.p + orders.q + period * (orders.seasonal_p + orders.seasonal_q)
    for part, step in ((ma, 1), (seasonal_ma, period)):
        decay = np.abs(np.roots([1, *part])).max(initial=0)  # of a value's weight in the forecast
        needed += step * np.log(_NO_WEIGHT) / np.log(decay) if decay < 1 else np.inf
    is_needed = np.arange(len(errors))[::-1] < needed
    return errors if np.isnan(errors[is_needed]).any() else np.where(is_needed, errors, np.nan)


def fit_arima(
    y: np.ndarray,
    period: int,
    wanted: Wanted = Wanted(),
    predictors: Sequence[tuple[str, np.ndarray]] = (),
    tests: bool = False,
) -> Arima:
    """With `tests`, it also makes the table of coefficients, which takes longer."""
    names = [name for name, _ in predictors]
    columns = np.vstack([*(values for _, values in predictors), y])
    if np.nanmax(np.abs(columns)) > 1e300:
        raise CannotFit("A predictor has an infinite value.")
    if wanted.seasonal and any(wanted.seasonal) and period == 1:
        raise CannotFit("Seasonal orders need a period above 1, and the times give none. Pass period.")
    units = np.array([unit_of(column) for column in columns])
    scaled = columns / units[:, None]
    unit = units[-1]
    series, orders, found = estimate(scaled[-1], scaled[:-1], period, wanted)

    d = series.d
    seasonal_d = series.seasonal_d
    period = period if orders.seasonal_p + seasonal_d + orders.seasonal_q else 1
    constant_units, regressors = ([unit], series.columns[:-1]) if orders.has_constant else ([], series.predictors)
    in_units = np.concatenate([np.ones(orders.arma_size), constant_units, unit / units[:-1]])
    coefficients = in_units * np.append(found.coefficients, found.slopes)
    errors = unit * (scaled[-1] - found.slopes @ regressors)
    kept = errors[-_kept_errors(orders, seasonal_d, period, len(y)) :]
    model = Arima(orders, d, seasonal_d, period, names, coefficients, unit * np.sqrt(found.variance), kept, len(y))
    if not tests:
        return model
    log_likelihood = found.log_likelihood - found.n * np.log(unit)
    criterion = aicc(log_likelihood, len(coefficients) + 1, found.n)
    about = {
        "coefficients": tested(model.terms, coefficients, in_units * found.std_errors()),
        "log_likelihood": log_likelihood,
        "aicc": criterion if criterion < np.inf else None,
        "note": None if found.is_exact else _BRIDGED,
    }
    if seasonal_d and np.isnan(by_cycle(y, period)).all(axis=0).any():
        about["note"] = "Some step of the season has no value in any cycle, so its forecasts are NULL."
    kept = _only_needed(kept, orders, coefficients, period, d + period * seasonal_d)
    return replace(model, errors=kept, about=about, residuals=Residuals(found.residuals, orders.arma_size))


_FIELDS = Struct(
    Struct(p=INTEGER, d=INTEGER, q=INTEGER, seasonal=List(INTEGER)), PERIOD_FIELD, Struct(coefficients=TESTED),
    "sigma log_likelihood aicc", regressors=List(VARCHAR), errors=List(DOUBLE), steps=BIGINT,
)  # fmt: skip


def _frame_of(model: Stored, regressors: list[str]) -> Frame | None:
    """A model of version 2 has no frame, and its regressors are numbers. A table of those drops a new model's frame."""
    if model.has("predictors") or model.has("formula"):
        model.require("predictors", "formula")
        frame = Frame.load(model)
        if frame.terms != regressors:
            raise model.wrong("regressors", "the terms of model.predictors and model.formula")
        return frame
    if not regressors:
        return None
    is_old = version_of(model) <= 2
    if not is_old and any(_MARKS_OF_TERMS.intersection(name) for name in regressors):
        model.require("predictors")
        raise model.wrong("predictors", "those of model.regressors")
    return Frame(Frame.of_numbers(model.names("regressors")).layout, [], dates=[] if is_old else None)


def _usual_period(clock: Clock) -> int:
    return clock.period if clock.period <= _LONGEST_USUAL_SEASON else 1


def _require_levels(frame: Frame) -> None:
    formula = frame.layout.formula
    for number, term in enumerate(formula.terms):
        if number not in frame.formula_term:
            raise CannotFit(f"The predictor {formula.name_of(term)} has only one level. Leave it out.")


class ArimaModel(SeriesModel, TakesFormula):
    title = "ARIMA"
    forecaster = Arima
    measures = "sigma log_likelihood aicc"

    def forecast(self, horizon: int, confidence: float, future: pa.Scalar, time_type: SqlType) -> Fields:
        stored = self.stored
        fitted = Arima.load(stored)
        clock = Clock.load(stored, time_type)
        times = clock.times(stored.ticks("last_time"), np.arange(1, horizon + 1))
        frame = _frame_of(stored, fitted.predictors)
        coming = None if frame is None else coming_terms(frame, future, times, time_type)
        band = fitted.forecast(horizon, confidence, coming)
        if not stored.text("method").endswith(_AFTER_HOLIDAYS):
            return band
        added = HolidayEffects.load(stored, clock).at(times, clock)
        return {name: values + added for name, values in band.items()}


@series_model(
    VALUE, TIME, P, D, Q, SEASONAL, PERIOD, REGRESSORS, NAMED_FORMULA, HOLIDAYS,
    state=Series(VALUE, REGRESSORS, time=TIME), kind=ArimaModel, fields=_FIELDS, later=HOLIDAY_FIELDS,
)  # fmt: skip
def arima(
    series: TimeSeries,
    p: int | None,
    d: int | None,
    q: int | None,
    seasonal: list[int] | None,
    period: int | None,
    predictors: Terms,
    holidays: Holidays | None,
) -> Fields:
    """ARIMA by exact maximum likelihood, with gaps. With `predictors`, it is a regression with ARIMA errors.

    Orders that are left out are chosen as Hyndman and Khandakar do: the differences by tests, and the rest by a
    stepwise search for the lowest AICc. With `p` and `q` given, there is a mean if there is no difference, and no
    drift. `seasonal` is chosen too, unless it is given. `errors` has the last values of y less its regression,
    from which `forecast` goes on. Those that are too early to matter are NULL. The effects of `holidays` are learned
    first, and the model is of y less those.

    Example:
        SELECT model_summary(arima(sin(i) + sin(i * i) / 2, i, 2, 0, 0)) FROM range(60) t(i)
    """

    def fit(steps: Steps) -> Arima:
        frame = steps.frame
        if frame:
            _require_levels(frame)
        named = list(zip(frame.terms, steps.predictors, strict=True)) if frame else []
        for name, values in named:
            if np.array_equal(values, steps.y, equal_nan=True) and np.nanstd(values) > 0:
                raise CannotFit(f"The predictor {name} equals y. Name the others, as in formula := 'a + b'.")
        effects = HolidayEffects.learned(steps, holidays, period, series.time_zone) if holidays else None
        y = steps.y - effects.at(steps.times, steps.clock) if effects else steps.y
        fitted = fit_arima(y, period or _usual_period(steps.clock), Wanted(p, d, q, seasonal), named, tests=True)
        return replace(fitted, holidays=effects)

    return models(series, fit, period, predictors=predictors)
