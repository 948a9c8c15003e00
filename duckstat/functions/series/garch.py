"""Volatility

How the variance of returns follows their recent size.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from duckstat.declare import (
    DOUBLE,
    INTEGER,
    NOT_NEGATIVE,
    VARCHAR,
    Choice,
    Constant,
    Fields,
    List,
    Struct,
    TimeSeries,
    WrongCall,
    compiled,
    whole_numbers,
)
from duckstat.functions.series.clocks import Clock
from duckstat.functions.series.forecasters import (
    NO_RESIDUALS,
    Residuals,
    SeriesModel,
    aicc,
    models,
    series_model,
    tested,
)
from duckstat.functions.series.grids import Grids
from duckstat.functions.series.steps import TIME, VALUE, Steps, is_constant, unit_of, usual_steps_of
from duckstat.modelling import TESTED, CannotFit, Stored
from duckstat.numerics.libraries import scipy
from duckstat.numerics.minimizing import covariance_at, dot, quasi_newton, standard_errors

P = Constant(
    "p", 1, domain=whole_numbers(1, 20), doc="The number of past squared errors, whose weights are the alphas."
)
Q = Constant("q", 1, domain=whole_numbers(0, 20), doc="The number of past variances, whose weights are the betas.")
DISTRIBUTION = Choice(
    "distribution", "normal", among=("normal", "t"), doc="Of the errors, in units of their volatility."
)
_MOST_NU = 500
_LANES = 8


class _Problem(NamedTuple):
    y: np.ndarray  # standardized
    p: int
    q: int
    is_t: bool
    squares: np.ndarray  # room for p before the series, and one for each row
    variances: np.ndarray  # likewise with q
    work: np.ndarray  # room for each row


@compiled
def _sum_of_logs(values: np.ndarray) -> float:
    """It takes one logarithm for 16 values, from products that it builds side by side."""
    total = 0.0
    products = np.empty(_LANES)
    whole = len(values) - len(values) % (16 * _LANES)
    for start in range(0, whole, 16 * _LANES):
        products[:] = 1
        for line in range(start, start + 16 * _LANES, _LANES):
            for lane in range(_LANES):
                products[lane] *= values[np.uint64(line + lane)]
        for lane in range(_LANES):
            total += np.log(products[lane])
    for place in range(whole, len(values)):
        total += np.log(values[place])
    return total


@compiled
def _write_variances(problem: _Problem, values: np.ndarray) -> None:
    """Before the series, the squares and the variances are at the mean squared error."""
    p = problem.p
    q = problem.q
    n = len(problem.y)
    squares = problem.squares[p:]
    variances = problem.variances[q:]
    errors = problem.work
    for row in range(n):
        errors[row] = problem.y[row] - values[0]
        squares[row] = errors[row] ** 2
        variances[row] = values[1]
    problem.squares[:p] = problem.variances[:q] = last = dot(errors, errors) / n
    for lag in range(p):
        alpha = values[2 + lag]
        earlier = problem.squares[p - 1 - lag :]
        for row in range(n):
            variances[row] += alpha * earlier[row]
    if q == 1:  # the usual case, in which the last variance need not be read back
        beta = values[2 + p]
        for row in range(n):
            variances[row] = last = variances[row] + beta * last
    elif q > 1:
        for row in range(n):
            for lag in range(q):
                variances[row] += values[2 + p + lag] * problem.variances[q + row - 1 - lag]


@compiled
def _minus_log_likelihood(problem: _Problem, values: np.ndarray) -> float:
    """Of the mean, omega, the alphas, the betas and, with t errors, nu."""
    _write_variances(problem, values)
    squares = problem.squares[problem.p :]
    variances = problem.variances[problem.q :]
    work = problem.work
    n = len(work)
    log_variances = _sum_of_logs(variances)
    if not problem.is_t:
        for row in range(n):
            work[row] = 1 / variances[row]
        return (log_variances + dot(squares, work) + n * np.log(2 * np.pi)) / 2
    nu = values[-1]
    for row in range(n):
        work[row] = 1 + squares[row] / (variances[row] * (nu - 2))
    constant = math.lgamma(nu / 2) - math.lgamma((nu + 1) / 2) + np.log(np.pi * (nu - 2)) / 2
    return (log_variances + (nu + 1) * _sum_of_logs(work)) / 2 + n * constant


@compiled
def _values_at(problem: _Problem, x: np.ndarray) -> np.ndarray:
    """Any x gives weights that are not negative and add up to at most 1: each takes a share of what is left."""
    values = x.copy()
    left = 1.0
    values[1] = np.exp(x[1])
    for place in range(2, 2 + problem.p + problem.q):
        values[place] = left * np.sin(x[place]) ** 2
        left -= values[place]
    if problem.is_t:
        values[-1] = 2.01 + (_MOST_NU - 2.01) / (1 + np.exp(-x[-1]))
    return values


@compiled
def _objective(problem: _Problem, x: np.ndarray) -> float:
    value = _minus_log_likelihood(problem, _values_at(problem, x)) / len(problem.y)
    return value if np.isfinite(value) else np.inf


_minimize = quasi_newton(_objective)


@compiled
def _fit(problem: _Problem, x: np.ndarray) -> float:
    return _minimize(problem, x, 1e-13)


def _start(problem: _Problem, alpha: float, beta: float) -> np.ndarray:
    weights = np.append(np.full(problem.p, alpha / problem.p), np.full(problem.q, beta / max(problem.q, 1)))
    angles = np.arcsin(np.sqrt(weights / (1 - np.cumsum(weights) + weights)))
    start = np.array([0, np.log(1 - weights.sum()), *angles])
    return np.append(start, -4.5) if problem.is_t else start  # about 7 degrees of freedom


@dataclass(frozen=True)
class Garch:
    p: int
    q: int
    distribution: str
    coefficients: np.ndarray
    errors: np.ndarray  # the last p, oldest first
    volatilities: np.ndarray  # the last q
    about: Fields = field(default_factory=dict)  # what is stored but not needed to forecast
    residuals: Residuals = NO_RESIDUALS  # each over its volatility

    @property
    def method(self) -> str:
        name = f"GARCH({self.p},{self.q})" if self.q else f"ARCH({self.p})"
        return f"{name} with t errors" if self.distribution == "t" else name

    @property
    def terms(self) -> list[str]:
        weights = [f"{name}{lag + 1}" for name, count in (("alpha", self.p), ("beta", self.q)) for lag in range(count)]
        return ["mean", "omega", *weights] + (["nu"] if self.distribution == "t" else [])

    def forecast(self, horizon: int, confidence: float) -> Fields:
        mean, omega, *rest = self.coefficients
        alphas = np.array(rest[: self.p][::-1])
        betas = np.array(rest[self.p : self.p + self.q][::-1])
        squares, variances = (np.append(last**2, np.empty(horizon)) for last in (self.errors, self.volatilities))
        for step in range(horizon):
            variance = omega + alphas @ squares[step : step + self.p] + betas @ variances[step : step + self.q]
            squares[step + self.p] = variances[step + self.q] = variance
        volatility = np.sqrt(variances[self.q :])
        share = (1 + confidence) / 2
        if self.distribution == "t":
            margins = volatility * scipy.special.stdtrit(rest[-1], share) * np.sqrt(1 - 2 / rest[-1])
        else:
            margins = volatility * scipy.special.ndtri(share)
        band = {"estimate": np.full(horizon, mean), "ci_low": mean - margins, "ci_high": mean + margins}
        return band | {"volatility": volatility}

    def stored(self) -> Fields:
        lists = {"errors": self.errors.tolist(), "volatilities": self.volatilities.tolist()}
        return self.about | {"p": self.p, "q": self.q, "distribution": self.distribution} | lists

    @classmethod
    def load(cls, model: Stored) -> Self:
        p = int(model.number("p", P.domain))
        q = int(model.number("q", Q.domain))
        table = model.columns("coefficients")
        distribution = model.text("distribution", DISTRIBUTION.among)
        estimates = table.vector("estimate", 2 + p + q + (distribution == "t"))
        loaded = cls(
            p, q, distribution, estimates, model.vector("errors", p), model.vector("volatilities", q, NOT_NEGATIVE)
        )
        if table.texts("term") != loaded.terms:
            raise table.wrong("term", f"those of {loaded.method}")
        return loaded


def _fit_garch(y: np.ndarray, p: int, q: int, distribution: str) -> Garch:
    n = len(y)
    is_t = distribution == "t"
    unit = unit_of(y)
    if n < 5 * (2 + p + q) or is_constant(y) or not 1e-140 < unit < 1e140:
        raise CannotFit(f"It takes at least {5 * (2 + p + q)} returns that vary, and whose squares a DOUBLE can hold.")
    mean = y.mean()
    sd = y.std()
    problem = _Problem((y - mean) / sd, p, q, is_t, np.empty(p + n), np.empty(q + n), np.empty(n))
    starts = [_start(problem, *each) for each in ((0.1, 0.8), (0.03, 0.95), (0.3, 0.3))]
    x = min(starts, key=lambda start: _objective(problem, start))
    log_likelihood = -n * (_fit(problem, x) + np.log(sd))
    values = _values_at(problem, x)
    steps = 1e-4 * np.maximum(np.abs(values), 0.01)
    errors = standard_errors(covariance_at(lambda each: _minus_log_likelihood(problem, each), values, steps))
    _minus_log_likelihood(problem, values)  # for its last variances

    units = np.array([sd, sd * sd, *np.ones(len(values) - 2)])
    coefficients = units * values
    coefficients[0] += mean
    model = Garch(p, q, distribution, coefficients, y[-p:] - coefficients[0], sd * np.sqrt(problem.variances[n:]))
    about: Fields = {"log_likelihood": log_likelihood, "aicc": aicc(log_likelihood, len(values), n)}
    about |= {
        "coefficients": tested(model.terms, coefficients, units * errors),
        "persistence": values[2 : 2 + p + q].sum(),
    }
    if np.isnan(errors).any():
        about["note"] = "The returns do not settle every coefficient, so some have no standard error."
    return replace(model, about=about, residuals=Residuals((problem.y - values[0]) / np.sqrt(problem.variances[q:])))


def _closed_up(grids: Grids, times: np.ndarray, y: np.ndarray) -> Steps:
    """The clock only dates the forecasts. For times on no grid it takes their median step."""
    clock = Clock(grids.type)
    is_known = ~np.isnan(y)
    if len(times) > 1:
        try:
            no_gaps = np.zeros(len(times))  # so that the times alone decide
            clock = usual_steps_of(grids, times, no_gaps).clock
        except WrongCall:
            clock = Clock(grids.type, step=max(int(np.median(np.diff(times))), 1))
    return Steps(y[is_known], np.empty((0, 0)), clock, np.arange(is_known.sum()), times[is_known])


_FIELDS = Struct(
    Struct(p=INTEGER, q=INTEGER, distribution=VARCHAR, coefficients=TESTED),
    "persistence log_likelihood aicc", errors=List(DOUBLE), volatilities=List(DOUBLE),
)  # fmt: skip


class GarchModel(SeriesModel):
    title = "GARCH"
    forecaster = Garch
    measures = "persistence log_likelihood aicc"


@series_model(VALUE.but(doc="The return."), TIME, P, Q, DISTRIBUTION, kind=GarchModel, fields=_FIELDS)
def garch(series: TimeSeries, p: int, q: int, distribution: str) -> Fields:
    """GARCH with a constant mean, or with `q := 0`, ARCH. The rows are consecutive trading periods, so gaps close up.

    The variance is omega, plus the alphas times the last squared errors, plus the betas times the last variances.
    `persistence` is the sum of those weights, at most 1. With t errors, the last coefficient is their degrees of
    freedom, `nu`. `forecast` gives each coming `volatility`, as a standard deviation.

    Example:
        SELECT garch(sin(i * i) * (2 + sin(i / 20)), i).persistence > 0.5 FROM range(500) t(i)
    """
    return models(series, lambda steps: _fit_garch(steps.y, p, q, distribution), period=1, read=_closed_up)
