"""Fitting an ARIMA model to one series."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from duckstat.declare import compiled
from duckstat.functions.series import arma
from duckstat.functions.series.forecasters import aicc
from duckstat.functions.series.orders import Orders, Search, Wanted, difference_polynomial, differences_needed
from duckstat.functions.series.seasons import filled
from duckstat.functions.series.steps import count_of, recent
from duckstat.modelling import CannotFit
from duckstat.numerics.minimizing import covariance_at, standard_errors

# The filter for gaps costs the rows times the square of its states. Past these, the gaps are bridged instead.
_MOST_WORK_TO_CHOOSE = 1e6
_MOST_WORK_WITH_FEW_GAPS = 1.5e5  # to choose, if under a tenth of the steps are gaps
_MOST_WORK_TO_FIT = 3e7
MOST_STATES = 2500
_ROUNDING = 1e-14  # as a share of the predictors' sizes before any difference


@compiled
def _has_roots_within(coefficients: np.ndarray, radius: float) -> bool:
    """Of 1 - Σ coefficients[j]·z^(j + 1), by Levinson's recursion backwards."""
    weights = coefficients.copy()
    for lag in range(len(weights)):
        weights[lag] *= radius ** (lag + 1)
    for lag in range(len(weights) - 1, -1, -1):
        partial = weights[lag]
        before = weights.copy()
        if abs(partial) >= 1:
            return True
        for earlier in range(lag):
            weights[earlier] = (before[earlier] + partial * before[lag - 1 - earlier]) / (1 - partial * partial)
    return False


def _is_near_unit_root(coefficients: np.ndarray, orders: Orders, period: int) -> bool:
    """Such a model forecasts unstably. A root must lie beyond 1.01 for each step, up to 12 for a seasonal one."""
    start = 0
    seasonal_radius = 1.01 ** min(period, 12)
    radii = 1.01, 1.01, seasonal_radius, seasonal_radius
    for count, sign, radius in zip(orders.counts, (1, -1, 1, -1), radii, strict=True):
        if count and _has_roots_within(sign * coefficients[start : start + count], radius):
            return True
        start += count
    return False


@dataclass(frozen=True)
class Differenced:
    """A series whose differences are settled. y and the predictors are in units near their size."""

    y: np.ndarray
    predictors: np.ndarray
    d: int
    seasonal_d: int
    period: int

    @cached_property
    def polynomial(self) -> np.ndarray:
        return difference_polynomial(self.d, self.seasonal_d, self.period)

    @cached_property
    def n(self) -> int:
        return count_of(self.y) - len(self.polynomial) + 1

    @cached_property
    def columns(self) -> np.ndarray:
        """The constant, the predictors and y."""
        return np.vstack([constant_at(np.arange(len(self.y)), self.d + self.seasonal_d), self.predictors, self.y])

    @cached_property
    def bridged_changes(self) -> np.ndarray:
        columns = np.array([filled(column, self.period) for column in self.columns])
        for lag in [1] * self.d + [self.period] * self.seasonal_d:
            columns = columns[:, lag:] - columns[:, :-lag]
        return np.ascontiguousarray(columns)

    def states(self, orders: Orders) -> int:
        lags = max(orders.p + self.period * orders.seasonal_p, orders.q + self.period * orders.seasonal_q + 1)
        return lags + len(self.polynomial) - 1

    @property
    def has_gaps(self) -> bool:
        return self.n + len(self.polynomial) - 1 < len(self.y)

    def work(self, orders: Orders) -> float:
        """Of the filter for gaps."""
        return len(self.y) * self.states(orders) ** 2 if self.has_gaps else 0

    def problem(self, orders: Orders, bridges_gaps: bool) -> arma.Problem:
        has_gaps = self.has_gaps and not bridges_gaps
        columns = self.columns if has_gaps else self.bridged_changes
        columns = columns if orders.has_constant else columns[1:]
        return arma.Problem(
            columns, -self.polynomial[1:], has_gaps, orders.counts, self.period, np.empty(columns.shape)
        )

    def unknowns(self, orders: Orders) -> int:
        """Without the variance."""
        return orders.arma_size + int(orders.has_constant) + len(self.predictors)


def constant_at(places: np.ndarray, differences: int) -> np.ndarray:
    """The regressor of the mean, or after a difference, of the drift."""
    return places + 1.0 if differences else np.ones(len(places))


def _chosen_orders(series: Differenced, search: Search) -> Orders:
    seasonal = int(series.period > 1)
    most_work = _MOST_WORK_WITH_FEW_GAPS if count_of(series.y) > 0.9 * len(series.y) else _MOST_WORK_TO_CHOOSE
    bridges_gaps = series.work(Orders(2, 2, seasonal, seasonal, True)) > most_work

    def aicc_of(orders: Orders) -> float:
        if series.unknowns(orders) + 2 >= series.n:
            return np.inf
        x = np.zeros(orders.arma_size)
        value = arma.fit(series.problem(orders, bridges_gaps), x, 1e-4 / series.n)
        if orders != search.simplest and _is_near_unit_root(
            arma.coefficients_at(x, orders.counts), orders, series.period
        ):
            return np.inf
        return aicc(-series.n * value, series.unknowns(orders) + 1, series.n)

    return search.best(aicc_of) if aicc_of(search.simplest) < np.inf else search.simplest


@dataclass(frozen=True)
class Estimates:
    """In the units of a `Differenced` series."""

    problem: arma.Problem
    coefficients: np.ndarray
    slopes: np.ndarray
    variance: float
    log_likelihood: float
    n: int
    is_exact: bool  # false if gaps were bridged to find the coefficients
    residuals: np.ndarray

    def std_errors(self) -> np.ndarray:
        """Of the coefficients, and then of the slopes."""
        count = len(self.coefficients)
        white = self.problem.white

        if not self.is_exact or self.variance < 1e-22:
            return np.full(count + len(self.slopes), np.nan)
        arma.whiten(self.problem, self.coefficients)
        # The slopes are moved as those of orthonormal predictors, so that offsets and powers cost no digits.
        to_slopes = np.linalg.inv(np.linalg.qr(white[:-1].T, mode="r")).T
        predictors = self.problem.columns[:-1]
        y = self.problem.columns[-1]
        problem = self.problem._replace(columns=np.vstack([to_slopes @ predictors, y - self.slopes @ predictors]))

        def minus_log_likelihood(values: np.ndarray) -> float:
            log_variances, n = arma.whiten(problem, values[:count].copy())
            return (n * np.log(np.sum((white[-1] - values[count:] @ white[:-1]) ** 2)) + log_variances) / 2

        steps = np.append(np.full(count, 1e-4), np.full(len(self.slopes), 1e-2 * np.sqrt(self.variance)))
        covariance = covariance_at(minus_log_likelihood, np.append(self.coefficients, 0 * self.slopes), steps)
        to_estimates = np.eye(len(steps))
        to_estimates[count:, count:] = to_slopes
        return standard_errors(to_estimates.T @ covariance @ to_estimates)


def _starts(orders: Orders, is_given: bool) -> list[np.ndarray]:
    """A model with both parts may have several optima. One that was chosen keeps the one that it was chosen for."""
    size = orders.arma_size
    if not is_given or not (orders.p and orders.q):
        return [np.zeros(size)]
    nearly_cancelling = np.zeros(size)  # an AR and an MA root close together, on either side of 0
    nearly_cancelling[[0, orders.p]] = 1, -0.7
    return [np.zeros(size), nearly_cancelling, -nearly_cancelling]


def _estimates(series: Differenced, orders: Orders, is_given: bool) -> Estimates:
    is_exact = series.work(orders) <= _MOST_WORK_TO_FIT
    problem = series.problem(orders, bridges_gaps=not is_exact)
    starts = _starts(orders, is_given)
    x = starts[int(np.argmin([arma.fit(problem, start, 1e-12) for start in starts]))]
    problem = series.problem(orders, bridges_gaps=False)
    coefficients = arma.coefficients_at(x, orders.counts)
    log_variances, n = arma.whiten(problem, coefficients)
    regressors = problem.white[:-1].T
    y = problem.white[-1]
    if not n or not np.isfinite(problem.white).all():
        raise CannotFit("The likelihood cannot be computed for these orders. Take fewer, or leave them out.")
    sizes = np.linalg.norm(np.nan_to_num(series.columns[-len(problem.white) : -1]), axis=1)
    slopes, _, _, spreads = np.linalg.lstsq(regressors / np.where(sizes, sizes, 1), y, 1e-16)
    if np.count_nonzero(spreads > _ROUNDING) < len(slopes):
        raise CannotFit("A predictor is constant, or follows from the others or from the differences. Leave it out.")
    residuals = y - regressors @ (slopes / sizes)
    variance = np.sum(residuals**2) / n
    if problem.has_gaps:
        residuals[~problem.white.any(axis=0)] = np.nan
    log_likelihood = -(n * (np.log(2 * np.pi * max(variance, 1e-24)) + 1) + log_variances) / 2
    return Estimates(problem, coefficients, slopes / sizes, variance, log_likelihood, n, is_exact, residuals)


def _without_predictors(y: np.ndarray, predictors: np.ndarray) -> np.ndarray:
    if not len(predictors):
        return y
    known = ~np.isnan(y)
    x = np.vstack([np.ones(len(y)), predictors]).T
    return y - x @ np.linalg.lstsq(x[known], y[known])[0]


def estimate(
    y: np.ndarray, predictors: np.ndarray, period: int, wanted: Wanted
) -> tuple[Differenced, Orders, Estimates]:
    """The orders are chosen on the recent values, and the model is fitted to all."""
    start = len(y) - len(recent(y, period))
    complete = filled(_without_predictors(y[start:], predictors[:, start:]), period)
    d, seasonal_d = differences_needed(complete, period, wanted)
    series = Differenced(y, predictors, d, seasonal_d, period)
    search = Search(wanted, len(complete), period, d + seasonal_d)
    if series.n <= series.unknowns(search.simplest):
        raise CannotFit("There are too few values for these orders. Take fewer, or leave them out.")
    latest = Differenced(y[start:], predictors[:, start:], d, seasonal_d, period) if start else series
    orders = search.simplest if search.is_settled else _chosen_orders(latest, search)
    if series.states(orders) > MOST_STATES:
        raise CannotFit(
            f"The lags reach back more than {MOST_STATES:,} steps. Take a shorter period, or auto_forecast."
        )
    return series, orders, _estimates(series, orders, search.is_settled)
