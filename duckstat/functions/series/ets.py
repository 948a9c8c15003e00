"""Exponential smoothing

A level, a slope and a season, each of which follows the latest errors.
"""

import itertools
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from duckstat.declare import (
    DOUBLE,
    NOT_NEGATIVE,
    PROBABILITY,
    VARCHAR,
    Fields,
    List,
    Struct,
    Table,
    TimeSeries,
    interruptible,
)
from duckstat.declare.extending import SqlType
from duckstat.declare.options import Option
from duckstat.functions.series import smoothing
from duckstat.functions.series.forecasters import (
    NO_RESIDUALS,
    PERIOD_FIELD,
    Residuals,
    SeriesModel,
    aicc,
    models,
    normal_band,
    series_model,
)
from duckstat.functions.series.seasons import classical, filled
from duckstat.functions.series.steps import PERIOD, TIME, VALUE, count_of, is_constant, recent, unit_of
from duckstat.modelling import CannotFit, Stored

_CODE = re.compile(r"([AMZ])(N|Ad|A|Z)([NAMZ])")
_KINDS = {"N": smoothing.NONE, "A": smoothing.ADDITIVE, "M": smoothing.MULTIPLICATIVE, "Ad": smoothing.DAMPED}
_FIRST_SHARES = {"beta": 0.05, "gamma": 0.05, "phi": 0.9}  # of their ranges
LONGEST_FITTED_SEASON = 24


class Form(NamedTuple):
    error: str
    trend: str
    season: str

    @classmethod
    def parse(cls, code: str) -> Self | None:
        found = _CODE.fullmatch(code.upper().replace("D", "d"))
        return cls(*found.groups()) if found else None

    @property
    def parameters(self) -> list[str]:
        is_used = (True, self.trend != "N", self.season != "N", self.trend == "Ad")
        return list(itertools.compress(("alpha", "beta", "gamma", "phi"), is_used))

    def unknowns(self, period: int) -> int:
        """With the first states, but without the variance."""
        return len(self.parameters) + 1 + (self.trend != "N") + (period - 1 if self.season != "N" else 0)


ANY_FORM = Form("Z", "Z", "Z")
SIMPLE = Form("A", "N", "N")


@dataclass(frozen=True)
class Ets:
    form: Form
    parameters: dict[str, float]
    level: float
    slope: float
    seasons: np.ndarray  # from the next step on
    sigma: float  # of the errors, which are relative if they are multiplicative
    log_likelihood: float = np.nan
    aicc: float = np.inf
    residuals: Residuals = NO_RESIDUALS

    @property
    def method(self) -> str:
        return f"ETS({','.join(self.form)})"

    def forecast(self, horizon: int, confidence: float) -> Fields:
        alpha, beta, gamma = (self.parameters.get(name, 0) for name in ("alpha", "beta", "gamma"))
        steps = np.arange(1, horizon + 1)
        seasons = np.resize(self.seasons, horizon)
        slopes = np.cumsum(self.parameters.get("phi", 1.0) ** steps)
        is_scaled = self.form.season == "M"
        trend = self.level + self.slope * slopes
        estimates = trend * seasons if is_scaled else trend + seasons
        effects = alpha + beta * slopes + gamma * (steps % len(self.seasons) == 0)
        if self.form.error == "A":
            return normal_band(estimates, self.sigma * np.sqrt(1 + np.cumsum(effects**2) - effects**2), confidence)
        unit = abs(self.level) or 1
        variances = smoothing.relative_variances(
            (trend if is_scaled else estimates) / unit, effects, np.square(self.sigma)
        )
        return normal_band(estimates, unit * np.sqrt(variances) * (np.abs(seasons) if is_scaled else 1), confidence)

    def stored(self) -> Fields:
        return {
            "model": "".join(self.form),
            "period": len(self.seasons),
            "coefficients": [{"term": term, "estimate": value} for term, value in self.parameters.items()],
            "sigma": self.sigma,
            "log_likelihood": self.log_likelihood,
            "aicc": self.aicc if self.aicc < np.inf else None,
            "level": self.level,
            "slope": self.slope,
            "seasons": self.seasons.tolist(),
        }

    @classmethod
    def load(cls, model: Stored) -> Self:
        if (form := Form.parse(model.text("model"))) is None or "Z" in form:
            raise model.wrong("model", "a form such as 'AAdA'")
        if (table := model.columns("coefficients")).texts("term") != form.parameters:
            raise table.wrong("term", f"those of {''.join(form)}")
        parameters = dict(
            zip(form.parameters, table.vector("estimate", len(form.parameters), PROBABILITY), strict=True)
        )
        seasons = model.vector("seasons", int(model.number("period", PERIOD.domain)))
        return cls(
            form, parameters, model.number("level"), model.number("slope"), seasons, model.number("sigma", NOT_NEGATIVE)
        )


class _Start(NamedTuple):
    """First guesses for one kind of season."""

    seasons: np.ndarray
    mean: float  # of the first values without that season
    first: float
    level: float  # of a line through those values, before the first
    slope: float
    spread: float


class _Optimum(NamedTuple):
    squares: float
    form: Form
    center: float  # that was taken from y
    problem: smoothing.Problem
    errors: np.ndarray


class _Fitter:
    """One series, with the first guesses that its forms share."""

    def __init__(self, y: np.ndarray, period: int) -> None:
        self._unit = unit_of(y)
        self._n = count_of(y)
        self._period = period
        self._y = y / self._unit
        self._complete = filled(self._y, period)
        self._starts: dict[str, _Start] = {}

    def _start(self, season: str) -> _Start:
        early = self._y[: 5 * self._period] if self._period > LONGEST_FITTED_SEASON else self._y
        seasons = np.zeros(1) if season == "N" else classical(early, self._period, season == "M")[1]
        y = self._complete[: max(10, 2 * len(seasons))]
        y = y / np.resize(seasons, len(y)) if season == "M" else y - np.resize(seasons, len(y))
        times = np.arange(len(y)) - (len(y) - 1) / 2
        mean = y.mean()
        slope = float(times @ y / (times @ times))
        spread = np.abs(np.diff(y)).mean() or np.ptp(self._complete) or 1.0
        return _Start(seasons, mean, y[0], mean - slope * (len(y) + 1) / 2, slope, spread)

    def _problem(self, form: Form, center: float) -> smoothing.Problem:
        if form.season not in self._starts:
            self._starts[form.season] = self._start(form.season)
        start = self._starts[form.season]
        level, slope = (start.mean, 0.0) if form.trend == "N" else (start.level, start.slope)
        if "M" in form and level + slope <= 0:
            level = start.first
            slope = 0.0
        return smoothing.Problem(
            y=self._y - center,
            error=_KINDS[form.error],
            trend=_KINDS[form.trend],
            season=_KINDS[form.season],
            first_states=np.concatenate([[level - center, slope], start.seasons]),
            spread=start.spread,
            fits_season=len(start.seasons) <= LONGEST_FITTED_SEASON,
            states=np.empty(2 + len(start.seasons)),
            parameters=np.ones(5),
        )

    def _optimum(
        self, form: Form, center: float, problem: smoothing.Problem, shares: dict, tolerance: float
    ) -> _Optimum:
        x = np.zeros(form.unknowns(self._period if problem.fits_season else 1))
        x[: len(form.parameters)] = [shares[name] for name in form.parameters]
        work = np.empty((len(x) + 2, len(self._y)))
        squares = smoothing.fit(problem, x, len(form.parameters), work, tolerance)
        return _Optimum(math.inf if math.isnan(squares) else squares, form, center, problem, work[0].copy())

    def fit(self, form: Form, tolerance: float, first_alpha: float) -> _Optimum:
        """A multiplicative error needs forecasts above 0. If the first guess fails that, a level alone is next."""
        center = 0.0 if "M" in form else self._y[0]  # so that an offset costs no digits
        problem = self._problem(form, center)
        found = self._optimum(form, center, problem, _FIRST_SHARES | {"alpha": first_alpha}, tolerance)
        if found.squares < math.inf:
            return found
        problem.first_states[:2] = self._y[0] - center, 0
        problem.first_states[2:] = 1 if form.season == "M" else 0
        return self._optimum(
            form, center, problem, _FIRST_SHARES | {"alpha": first_alpha, "beta": 0, "gamma": 0}, tolerance
        )

    def _log_likelihood(self, found: _Optimum) -> float:
        variance = max(found.squares / self._n, 1e-28)  # so that forms which fit exactly tie
        return -self._n * ((math.log(2 * math.pi * variance) + 1) / 2 + math.log(self._unit))

    def aicc(self, found: _Optimum) -> float:
        return aicc(self._log_likelihood(found), found.form.unknowns(self._period) + 1, self._n)

    def model(self, found: _Optimum) -> Ets:
        form = found.form
        level, slope, *seasons = found.problem.states
        unit = self._unit
        alpha, beta, gamma, phi, error_factor = found.problem.parameters.tolist()
        named = {"alpha": alpha, "beta": beta, "gamma": gamma, "phi": phi}
        sigma = np.sqrt(found.squares / max(self._n - form.unknowns(self._period), 1))
        return Ets(
            form,
            {name: named[name] for name in form.parameters},
            unit * (level + found.center),
            unit * slope,
            np.roll(seasons, -len(self._y)) * (1 if form.season == "M" else unit),
            sigma / error_factor if form.error == "M" else sigma * unit,
            self._log_likelihood(found),
            self.aicc(found),
            Residuals(np.where(np.isnan(self._y), np.nan, found.errors)),
        )


def _candidates(wanted: Form, y: np.ndarray, period: int) -> list[Form]:
    """Left to choose, it does not pair additive errors with a multiplicative season, which is unstable."""
    n = count_of(y)
    is_positive = np.nanmin(y) > 0
    if "M" in wanted and not is_positive:
        raise CannotFit("A multiplicative form needs every value to be above 0. Take an additive one.")
    if wanted.season in "AM" and not 1 < period <= n / 2:
        raise CannotFit(f"A season needs a period above 1, and two full cycles. The period is {period}.")
    seasons = "NAM" if 1 < period <= n / 2 else "N"
    choices = [
        every if own == "Z" else [own] for own, every in zip(wanted, ("AM", ("N", "A", "Ad"), seasons), strict=True)
    ]
    forms = [Form(*each) for each in itertools.product(*choices) if is_positive or "M" not in each]
    if (wanted.error, wanted.season) != ("A", "M"):
        forms = [form for form in forms if (form.error, form.season) != ("A", "M")]
    affordable = [form for form in forms if form.unknowns(period) + 4 < n]
    if not affordable and forms[0] != SIMPLE and forms[0].unknowns(period) >= n:
        raise CannotFit("There are too few values for this form. Leave model out.")
    return forms[:1] if is_constant(y) or not affordable else affordable


def fit_ets(y: np.ndarray, period: int, wanted: Form = ANY_FORM) -> Ets:
    y = recent(y, period)
    fitter = _Fitter(y, period)
    forms = _candidates(wanted, y, period)
    form = forms[0]
    if len(forms) > 1:  # a rough fit is enough to choose
        form = min((fitter.fit(each, 1e-4, 0.2) for each in interruptible(forms)), key=fitter.aicc).form
    best = fitter.model(min((fitter.fit(form, 1e-10, alpha) for alpha in (0.2, 0.8)), key=lambda each: each.squares))
    if not np.isfinite(best.sigma):
        raise CannotFit("The one-step forecasts of this form do not stay above 0. Take an additive one.")
    return best


@dataclass(frozen=True)
class _FormCode(Option):
    @property
    def allowed(self) -> str:
        return "an error (A or M), a trend (N, A or Ad) and a season (N, A or M), as in 'AAdA', with Z for any"

    def convert(self, value: Any, type: SqlType) -> Any:
        return Form.parse(value) if isinstance(value, str) else None


FORM = _FormCode("model", None, doc="N is none, A additive, Ad damped and M multiplicative. By default, by AICc.")
_FIELDS = Struct(
    Struct(model=VARCHAR), PERIOD_FIELD, Struct(coefficients=Table("term estimate")),
    "sigma log_likelihood aicc level slope", seasons=List(DOUBLE),
)  # fmt: skip


class EtsModel(SeriesModel):
    title = "Exponential smoothing"
    forecaster = Ets
    measures = "sigma log_likelihood aicc"


@series_model(VALUE, TIME, FORM, PERIOD, kind=EtsModel, fields=_FIELDS)
def ets(series: TimeSeries, model: Form | None, period: int | None) -> Fields:
    """Exponential smoothing by maximum likelihood. `model` in the result says which form it took.

    A multiplicative form is tried only if every value is above 0, and a season only if it occurs twice. A season of
    more than 24 steps starts from a classical decomposition. `level`, `slope` and `seasons` are the last states.

    Example:
        SELECT ets(10 + i + 5 * (i % 4 = 0)::INT + sin(i * i), i, period := 4).method FROM range(40) t(i)
    """
    return models(series, lambda steps: fit_ets(steps.y, period or steps.clock.period, model or ANY_FORM), period)
