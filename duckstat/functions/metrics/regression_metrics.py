"""Metrics for regression

How close predictions come to observed numbers.
"""

import numpy as np

from duckstat.declare import (
    DOUBLE,
    WEIGHT,
    Accumulator,
    Count,
    Moments,
    Number,
    Sum,
    Summary,
    WrongCall,
    aggregate,
    derived,
    whole_numbers,
)
from duckstat.declare.extending import Derived
from duckstat.declare.vocabulary import ACTUAL, PREDICTED
from duckstat.numerics.inference import ratio
from duckstat.numerics.squares import mean_square, square

P = Number("p", domain=whole_numbers(0), doc="The number of predictors, without the intercept.")


@derived
def squared_error(actual: float, predicted: float) -> float:
    return square(actual - predicted)


@aggregate(
    ACTUAL, PREDICTED, WEIGHT,
    state=(Moments(ACTUAL, weight=WEIGHT), Sum(squared_error(ACTUAL, PREDICTED), weight=WEIGHT)),
    returns=DOUBLE,
)  # fmt: skip
def r2(actual: Summary, rss: np.ndarray) -> np.ndarray:
    """The coefficient of determination, 1 - RSS/TSS. It is negative for predictions worse than the mean.

    Example:
        SELECT r2(y, fitted) FROM (VALUES (1, 1.2), (2, 1.9), (3, 3.3), (4, 3.6)) t(y, fitted)
    """
    return 1 - ratio(rss, actual.ss)


@aggregate(
    ACTUAL,
    PREDICTED,
    P,
    state=(Moments(ACTUAL), Sum(squared_error(ACTUAL, PREDICTED)), Moments(P)),
    returns=DOUBLE,
)
def adj_r2(actual: Summary, rss: np.ndarray, p: Summary) -> np.ndarray:
    """R² adjusted for the number of predictors, 1 - (1 - R²)(n - 1)/(n - p - 1).

    Example:
        SELECT adj_r2(y, fitted, 1) FROM (VALUES (1, 1.2), (2, 1.9), (3, 3.3), (4, 3.6)) t(y, fitted)
    """
    if (p.ss > 0).any():
        raise WrongCall("p differs between the rows of a group, but must be one number. Add it to GROUP BY.")
    return 1 - (1 - r2(actual, rss)) * ratio(actual.n - 1, actual.n - p.mean - 1)


def weighted_mean_of(term: Derived) -> tuple[Accumulator, Accumulator]:
    return Sum(term, weight=WEIGHT), Count(weight=WEIGHT)


@aggregate(ACTUAL, PREDICTED, WEIGHT, state=weighted_mean_of(squared_error(ACTUAL, PREDICTED)), returns=DOUBLE)
def mse(total: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The mean squared error.

    Example:
        SELECT mse(y, fitted) FROM (VALUES (10, 12), (20, 19), (40, 36)) t(y, fitted)
    """
    return mean_square(total, n)


@aggregate(ACTUAL, PREDICTED, WEIGHT, state=weighted_mean_of(squared_error(ACTUAL, PREDICTED)), returns=DOUBLE)
def rmse(total: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The root of the mean squared error.

    Example:
        SELECT rmse(y, fitted) FROM (VALUES (10, 12), (20, 19), (40, 36)) t(y, fitted)
    """
    return np.sqrt(mean_square(total, n))


@derived
def absolute_error(actual: float, predicted: float) -> float:
    return abs(actual - predicted)


@aggregate(ACTUAL, PREDICTED, WEIGHT, state=weighted_mean_of(absolute_error(ACTUAL, PREDICTED)), returns=DOUBLE)
def mae(total: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The mean absolute error.

    Example:
        SELECT mae(y, fitted) FROM (VALUES (10, 12), (20, 19), (40, 36)) t(y, fitted)
    """
    return total / n


@derived
def relative_error(actual: float, predicted: float) -> float:
    return abs((actual - predicted) / actual) if actual != 0 else np.nan


@aggregate(ACTUAL, PREDICTED, WEIGHT, state=weighted_mean_of(relative_error(ACTUAL, PREDICTED)), returns=DOUBLE)
def mape(total: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The mean absolute error relative to the actual value, as a fraction. NULL if an actual value is 0.

    Example:
        SELECT mape(y, fitted) FROM (VALUES (10, 12), (20, 19), (40, 36)) t(y, fitted)
    """
    return total / n


@derived
def symmetric_error(actual: float, predicted: float) -> float:
    return abs(actual - predicted) / (abs(actual) / 2 + abs(predicted) / 2) if actual != predicted else 0.0


@aggregate(ACTUAL, PREDICTED, WEIGHT, state=weighted_mean_of(symmetric_error(ACTUAL, PREDICTED)), returns=DOUBLE)
def smape(total: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The mean absolute error relative to the mean size of both values, from 0 to 2. Two zeros have no error.

    Example:
        SELECT smape(y, fitted) FROM (VALUES (10, 12), (0, 0), (40, 36)) t(y, fitted)
    """
    return total / n


@derived
def size_of(actual: float) -> float:
    return abs(actual)


@aggregate(
    ACTUAL, PREDICTED, WEIGHT,
    state=(Sum(absolute_error(ACTUAL, PREDICTED), weight=WEIGHT), Sum(size_of(ACTUAL), weight=WEIGHT)),
    returns=DOUBLE,
)  # fmt: skip
def wape(errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The sum of the absolute errors as a fraction of the sum of the absolute actual values. Some of these may be 0.

    Example:
        SELECT wape(y, fitted) FROM (VALUES (10, 12), (0, 1), (40, 36)) t(y, fitted)
    """
    return ratio(errors, sizes)
