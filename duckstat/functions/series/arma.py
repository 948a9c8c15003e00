"""The exact likelihood of a regression with ARIMA errors, by Kalman's filter.

The ARMA part is in Harvey's form: state i is `ar[i]` times the first state, plus state i + 1, plus `ma[i]` times the
new shock, with ma[0] = 1. All variances are in units of the shock's. A filter whitens y and the regressors together,
so that least squares then gives their coefficients.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import compiled, inlined
from duckstat.numerics.minimizing import dot, quasi_newton


class Problem(NamedTuple):
    columns: np.ndarray  # the regressors, and then y. With gaps they are as given, and otherwise differenced.
    differences: np.ndarray  # empty without gaps. Otherwise y[t] is the ARMA part plus Σ differences[j]·y[t - 1 - j].
    has_gaps: bool
    counts: np.ndarray  # of the coefficients: p, q, P and Q
    period: int
    white: np.ndarray  # room for the whitened columns


@compiled
def coefficients_at(x: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Any x gives a stationary and invertible model, through partial autocorrelations. An MA root may reach 1."""
    out = np.empty(len(x))
    start = 0
    for part in range(4):
        own = out[start : start + counts[part]]
        before = np.empty(counts[part])
        for lag in range(len(own)):
            own[lag] = partial = np.sin(x[start + lag]) if part % 2 else np.tanh(x[start + lag])
            for earlier in range(lag):
                before[earlier] = own[earlier]
            for earlier in range(lag):
                own[earlier] += (partial if part % 2 else -partial) * before[lag - 1 - earlier]
        start += len(own)
    return out


@compiled
def polynomials(coefficients: np.ndarray, counts: np.ndarray, period: int) -> tuple[np.ndarray, np.ndarray]:
    """`ar` and `ma` with the seasonal parts multiplied in. Both have the length of the state."""
    p = counts[0]
    q = counts[1]
    seasonal_p = counts[2]
    seasonal_q = counts[3]
    size = max(p + period * seasonal_p, q + period * seasonal_q + 1)
    ar = np.zeros(size + 1)
    ma = np.zeros(size)
    for season in range(seasonal_p + 1):
        factor = -coefficients[p + q + season - 1] if season else 1.0
        for lag in range(p + 1):
            ar[season * period + lag] -= factor * (-coefficients[lag - 1] if lag else 1.0)
    for season in range(seasonal_q + 1):
        factor = coefficients[p + q + seasonal_p + season - 1] if season else 1.0
        for lag in range(q + 1):
            ma[season * period + lag] += factor * (coefficients[p + lag - 1] if lag else 1.0)
    return ar[1:], ma


@inlined
def _ar_covariances(ar: np.ndarray, count: int) -> np.ndarray:
    """Of the pure autoregression, from lag 0: down Levinson's recursion and up again. NaN unless it is stationary."""
    order = len(ar)
    while order and ar[order - 1] == 0:
        order -= 1
    weights = ar[:order].copy()
    before = np.empty(order)
    partials = np.empty(order)
    variance = 1.0
    for lag in range(order - 1, -1, -1):
        partials[lag] = partial = weights[lag]
        variance = variance / (1 - partial * partial) if abs(partial) < 1 else np.nan
        for earlier in range(lag):
            before[earlier] = weights[earlier]
        for earlier in range(lag):
            weights[earlier] = (before[earlier] + partial * before[lag - 1 - earlier]) / (1 - partial * partial)
    out = np.zeros(count)
    out[0] = variance
    for lag in range(count - 1):
        if lag < order:
            for earlier in range(lag):
                before[earlier] = weights[earlier]
            for earlier in range(lag):
                weights[earlier] -= partials[lag] * before[lag - 1 - earlier]
            weights[lag] = partials[lag]
        total = 0.0
        for earlier in range(min(lag + 1, order)):
            total += weights[earlier] * out[lag - earlier]
        out[lag + 1] = total
    return out


@compiled
def _covariances_with_first_state(ar: np.ndarray, ma: np.ndarray) -> np.ndarray:
    """Of each state, in the stationary distribution. It has one more item, which is 0."""
    size = len(ar)
    pure = _ar_covariances(ar, 2 * size)
    covariances = np.zeros(size + 1)
    psi = ma.copy()
    out = np.zeros(size + 1)
    for shift in range(size):
        weight = dot(ma[shift:], ma[: size - shift]) * (1.0 if shift else 0.5)
        if weight != 0:
            for lag in range(size + 1):
                covariances[lag] += weight * (pure[lag + shift] + pure[abs(lag - shift)])
        for lag in range(shift + 1, size):
            psi[lag] += ar[lag - 1 - shift] * psi[shift]
    for later in range(size):
        if ar[later] != 0 or ma[later] != 0:
            for state in range(later + 1):
                out[state] += ar[later] * covariances[later + 1 - state] + ma[later] * psi[later - state]
    return out


@compiled
def _whiten_complete(columns: np.ndarray, ar: np.ndarray, ma: np.ndarray, white: np.ndarray) -> float:
    """Chandrasekhar's recursions, which carry one vector for the change of the covariance. Returns Σ log variance."""
    size = len(ar)
    first = _covariances_with_first_state(ar, ma)
    states = np.zeros((len(columns), size + 1))
    gain = np.zeros(size)
    change = np.zeros(size + 1)
    for state in range(size):
        gain[state] = change[state] = ar[state] * first[0] + first[state + 1]
    variance = first[0]
    weight = -1 / first[0]
    is_steady = False
    log_product = 0.0
    product = 1.0
    for row in range(columns.shape[1]):
        inverse_sd = 1 / np.sqrt(variance)
        for column in range(len(columns)):
            expected = states[column, 0]
            white[column, row] = (columns[column, row] - expected) * inverse_sd
            surprise = white[column, row] * inverse_sd
            for state in range(size):
                states[column, state] = ar[state] * expected + states[column, state + 1] + gain[state] * surprise
        product *= variance
        if not 1e-100 < product < 1e100:  # one logarithm for many rows
            log_product = log_product + np.log(product)
            product = 1.0
        if not is_steady:
            lead = change[0]
            share = lead / variance
            push = weight * lead
            for state in range(size):
                advanced = ar[state] * lead + change[state + 1]
                change[state] = advanced - gain[state] * share
                gain[state] = gain[state] + advanced * push
            variance += push * lead
            weight -= push * push / variance
            is_steady = row % 16 == 15 and -weight * dot(change, change) < 1e-18
    return log_product + np.log(product)


@compiled
def _advance(rows: np.ndarray, ar: np.ndarray, differences: np.ndarray, out: np.ndarray) -> None:
    """Multiply by the transition. The ARMA states are followed by the last values of y."""
    size = len(ar)
    width = rows.shape[1]
    for state in range(len(rows)):
        of_first = ar[state] if state < size else 1.0 if state == size else 0.0
        for column in range(width):
            out[state, column] = of_first * rows[0, column]
        if state not in (size - 1, size):  # the ARMA states move up, and the last values down
            source = state + 1 if state < size else state - 1
            for column in range(width):
                out[state, column] += rows[source, column]
    for lag in range(len(differences)):
        if differences[lag] != 0:
            for column in range(width):
                out[size, column] += differences[lag] * rows[size + lag, column]


@inlined
def _observe(rows: np.ndarray, differences: np.ndarray, out: np.ndarray) -> None:
    """y's combination of the states."""
    for column in range(len(out)):
        out[column] = rows[0, column]
    for lag in range(len(differences)):
        if differences[lag] != 0:
            for column in range(len(out)):
                out[column] += differences[lag] * rows[len(rows) - len(differences) + lag, column]


@inlined
def _advance_covariance(covariance: np.ndarray, ar: np.ndarray, differences: np.ndarray, scratch: np.ndarray) -> None:
    for _ in range(2):
        _advance(covariance, ar, differences, scratch)
        for row in range(len(scratch)):
            for column in range(len(scratch)):
                covariance[row, column] = scratch[column, row]


@inlined
def _first_covariance(ar: np.ndarray, ma: np.ndarray, width: int) -> np.ndarray:
    first = _covariances_with_first_state(ar, ma)
    size = len(ar)
    out = np.zeros((width, width))
    for row in range(size - 1, -1, -1):
        for column in range(size - 1, -1, -1):
            later = out[row + 1, column + 1] if max(row, column) + 1 < size else 0.0
            crossed = ar[row] * first[column + 1] + ar[column] * first[row + 1]
            out[row, column] = later + crossed + ar[row] * ar[column] * first[0] + ma[row] * ma[column]
    return out


@compiled
def kalman(
    columns: np.ndarray,
    ar: np.ndarray,
    ma: np.ndarray,
    differences: np.ndarray,
    expected: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Write each row's one-step forecasts and their variance. A row whose y is NaN updates nothing.

    Nothing is known of the values before the series, so a forecast that rests on them has an infinite variance. That
    part of the covariance is carried apart, in `unknown`, as in Durbin and Koopman's exact diffuse filter.
    """
    size = len(ar)
    unknowns = len(differences)
    width = size + unknowns
    covariance = _first_covariance(ar, ma, width)
    unknown = np.zeros((width, width))
    scratch = np.empty((width, width))
    for state in range(size, width):
        unknown[state, state] = 1
    states = np.zeros((width, len(columns)))
    next_states = np.empty((width, len(columns)))
    with_y = np.empty(width)
    unknown_with_y = np.zeros(width)
    forecasts = np.empty(len(columns))
    for row in range(columns.shape[1]):
        _observe(states, differences, forecasts)
        _observe(covariance, differences, with_y)
        if unknowns:
            _observe(unknown, differences, unknown_with_y)
        variance = with_y[0] + dot(differences, with_y[size:])
        unknown_variance = dot(differences, unknown_with_y[size:]) if unknowns else 0.0
        is_unknown = unknown_variance > 1e-6
        variances[row] = np.inf if is_unknown else variance
        for column in range(len(columns)):
            expected[column, row] = forecasts[column]
        if not np.isnan(columns[-1, row]):
            for state in range(width):
                gain = unknown_with_y[state] / unknown_variance if is_unknown else with_y[state] / variance
                for column in range(len(columns)):
                    states[state, column] += gain * (columns[column, row] - forecasts[column])
                for other in range(width):
                    covariance[state, other] -= gain * with_y[other]
                if not is_unknown:
                    continue
                for other in range(width):
                    other_gain = unknown_with_y[other] / unknown_variance
                    covariance[state, other] += (gain * variance - with_y[state]) * other_gain
                    unknown[state, other] -= gain * unknown_with_y[other]
            unknowns -= is_unknown
        _advance(states, ar, differences, next_states)
        states, next_states = next_states, states
        _advance_covariance(covariance, ar, differences, scratch)
        for state in range(size):
            for other in range(size):
                covariance[state, other] += ma[state] * ma[other]
        if unknowns:
            _advance_covariance(unknown, ar, differences, scratch)


@compiled
def whiten(problem: Problem, coefficients: np.ndarray) -> tuple[float, int]:
    """Fill `problem.white`, and return Σ log variance and the number of rows that count. The others become 0."""
    ar, ma = polynomials(coefficients, problem.counts, problem.period)
    columns = problem.columns
    white = problem.white
    if not problem.has_gaps:
        return _whiten_complete(columns, ar, ma, white), columns.shape[1]
    variances = np.empty(columns.shape[1])
    log_variances = 0.0
    count = 0
    kalman(columns, ar, ma, problem.differences, white, variances)
    for row in range(len(variances)):
        counts = variances[row] != np.inf and not np.isnan(columns[-1, row])
        log_variances = log_variances + (np.log(variances[row]) if counts else 0.0)
        count = count + counts
        for column in range(len(columns)):
            white[column, row] = (
                (columns[column, row] - white[column, row]) / np.sqrt(variances[row]) if counts else 0.0
            )
    return log_variances, count


@compiled
def _objective(problem: Problem, x: np.ndarray) -> float:
    """Minus the log-likelihood for each row, up to a constant, at the best regression and variance."""
    log_variances, count = whiten(problem, coefficients_at(x, problem.counts))
    white = problem.white
    for column in range(len(white) - 1):
        squares = dot(white[column], white[column])
        if squares == 0:
            continue
        for later in range(column + 1, len(white)):
            slope = dot(white[column], white[later]) / squares
            for row in range(white.shape[1]):
                white[later, row] -= slope * white[column, row]
    value = (np.log(dot(white[-1], white[-1]) / count + 1e-24) + log_variances / count) / 2  # exact fits tie
    return value if np.isfinite(value) else np.inf


_minimize = quasi_newton(_objective)


@compiled
def fit(problem: Problem, x: np.ndarray, tolerance: float) -> float:
    """Move x to the highest likelihood, and return the objective there."""
    return _minimize(problem, x, tolerance)
