"""What all models of a series share: how they are stored, and what `forecast` asks of them."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from duckstat.declare import ANY_NUMBER, INTEGER, VARCHAR, Fields, Struct, Table, TimeSeries, rows_of
from duckstat.declare.extending import arrays
from duckstat.functions.series.clocks import CLOCK
from duckstat.functions.series.steps import TIME, Steps, map_series, steps_of
from duckstat.modelling import CannotFit, Description, Stored
from duckstat.modelling.description import notes_of, without_estimates
from duckstat.modelling.frame import FORMAT_VERSION, VERSION
from duckstat.modelling.kinds import kind_without_scores
from duckstat.numerics.inference import estimate_test
from duckstat.numerics.libraries import scipy

_FIGURES = ("estimate", "std_error", "statistic", "p_value", "ci_low", "ci_high")
TESTED = Table("term", *_FIGURES)
_NO_SERIES = "There are fewer than two values, or one is infinite."


class Forecaster(Protocol):
    @property
    def method(self) -> str:
        """Its name for people, such as ETS(A,N,N)."""

    def forecast(self, horizon: int, confidence: float) -> Fields:
        """The columns `estimate`, `ci_low` and `ci_high`."""


class Storable(Forecaster, Protocol):
    def stored(self) -> Fields:
        """The kind's own fields, as Python values."""


def normal_band(estimates: np.ndarray, sds: np.ndarray, confidence: float) -> Fields:
    margins = np.where(np.isfinite(sds), scipy.special.ndtri((1 + confidence) / 2) * sds, np.nan)
    return {"estimate": estimates, "ci_low": estimates - margins, "ci_high": estimates + margins}


def tested(terms: Sequence[str], estimates: np.ndarray, std_errors: np.ndarray) -> list[dict[str, Any]]:
    tests = estimate_test(estimates, std_errors, None, "two-sided", 0.95)
    return rows_of({"term": np.array(terms, object)} | {name: tests[name] for name in _FIGURES})


def aicc(log_likelihood: float, parameters: int, n: int) -> float:
    """Infinite if there are too few values for it."""
    return 2 * parameters * n / (n - parameters - 1) - 2 * log_likelihood if n > parameters + 1 else np.inf


def model_shape(*own: Struct | str) -> Struct:
    first = Struct(Struct(kind=VARCHAR), VERSION, Struct(method=VARCHAR), "n")
    return Struct(first, *own, Struct(note=VARCHAR, last_time=TIME), CLOCK)


PERIOD_FIELD = Struct(period=INTEGER)


def models(
    kind: str, series: TimeSeries, fit: Callable[[Steps], Storable], read: Callable[..., Steps] = steps_of
) -> Fields:
    """Each series' stored model."""

    def model(steps: Steps) -> Fields:
        try:
            if not steps.is_usable:
                raise CannotFit(_NO_SERIES)
            fitted = fit(steps)
        except CannotFit as reason:
            return {"n": steps.n, "note": str(reason)}
        return (
            {"method": fitted.method, "n": steps.n, "last_time": steps.known_times[-1]}
            | steps.clock.stored
            | fitted.stored()
        )

    found = map_series(series, model, read)
    columns: Fields = {name: [each.get(name) for each in found] for name in {name for each in found for name in each}}
    times = series.in_time_type(np.array([each.get("last_time", 0) for each in found]))
    fitted_rows = np.array([row if "last_time" in each else -1 for row, each in enumerate(found)])
    return columns | {"kind": kind, "version": FORMAT_VERSION, "last_time": arrays.take(times, fitted_rows)}


Load = Callable[[Stored], Forecaster]
LOADERS: dict[str, Load] = {}


def is_fitted(model: Stored) -> bool:
    model.require("method", "last_time")
    if model.has("last_time"):
        model.text("method")
    return model.has("method")


def _describe(model: Stored, measures: str) -> Description:
    if not is_fitted(model):
        return without_estimates(model.text("kind"), model)
    notes = notes_of(model)
    table: dict[str, Any] = {}
    if model.has("coefficients") and (terms := model.columns("coefficients").texts("term")):
        stored = model.columns("coefficients")
        table = {name: stored.vector(name, len(terms), ANY_NUMBER, gaps=True) for name in _FIGURES if stored.has(name)}
        table = {"term": terms} | table
    return Description(model.text("method"), table, {name: model.figure(name) for name in measures.split()}, notes)


def series_kind(fit: Callable[..., Any], load: Load, measures: str) -> None:
    """Register how the models of an aggregate are loaded. `measures` names the fields that a summary shows."""
    LOADERS[fit.__name__] = load
    kind_without_scores(fit, lambda model: _describe(model, measures), "forecast(model, horizon)", "last_time")
