"""Describing a column

Summaries that DuckDB lacks. For `avg`, `median`, `mode`, `geomean` and `weighted_avg`, use its own.
"""

import math

import numpy as np

from duckstat.accumulators.repeated import repeated
from duckstat.declare import (
    BIGINT,
    CATEGORY,
    COUNTS,
    DDOF,
    DOUBLE,
    FINITE,
    PROBABILITY,
    QUANTILE_METHOD,
    UNLIMITED,
    Cells,
    Constants,
    Count,
    Domain,
    Fields,
    HigherMoments,
    HigherSummary,
    List,
    Lists,
    Moments,
    Number,
    Ordered,
    PerLabel,
    Samples,
    Sortable,
    Struct,
    Sum,
    Summary,
    Table,
    Values,
    X,
    aggregate,
    derived,
    equal_lists,
)
from duckstat.declare.shapes import with_weighted_counts
from duckstat.declare.vocabulary import FREQUENCY, LOWER, UPPER, tail_shares
from duckstat.numerics.inference import ratio
from duckstat.numerics.quantiles import Ranked, quantiles_of, tail_counts
from duckstat.numerics.segments import Segments
from duckstat.numerics.squares import mean_square, square

PROBABILITIES = Constants("probabilities", domain=PROBABILITY, doc="Which quantiles.")
NOT_NEGATIVE_X = X.but(domain=Domain("0 or more", 0))
RETURN = Number("r", domain=Domain("-1 or more, as a fraction: 0.05 for 5%", -1), doc="One period's return.")
TARGET = Number("target", 0, domain=FINITE, doc="Values below this fall short.")
SUMMARY = Struct("n n_missing mean sd variance min q1 median q3 max iqr range skewness kurtosis")


def summary_of(values: Ranked, x: Summary, shape: HigherSummary, rows: np.ndarray) -> Fields:
    n = x.n
    q1, median, q3 = quantiles_of(values, [0.25, 0.5, 0.75])
    return {
        "n": n,
        "n_missing": np.where(np.isclose(rows, n, rtol=1e-11, atol=0), 0, rows - n),  # sums of weights round
        "mean": x.mean,
        "sd": x.sd(),
        "variance": x.variance(),
        "min": shape.min,
        "q1": q1,
        "median": median,
        "q3": q3,
        "max": shape.max,
        "iqr": q3 - q1,
        "range": shape.max - shape.min,
        "skewness": shape.skewness * ratio(np.sqrt(n * (n - 1)), n - 2),
        "kurtosis": ((n + 1) * shape.kurtosis + 6) * ratio(n - 1, n - 2) * ratio(1, n - 3),
    }


@aggregate(
    X, FREQUENCY,
    state=(
        Sortable(X, FREQUENCY),
        Moments(X, weight=FREQUENCY),
        HigherMoments(X, weight=FREQUENCY),
        Count(weight=FREQUENCY, requires=[FREQUENCY]),
    ),
    returns=with_weighted_counts(SUMMARY),
)  # fmt: skip
def summary_stats(values: Ordered, x: Summary, shape: HigherSummary, rows: np.ndarray) -> Fields:
    """A column's count, centre, spread and shape.

    The variance, skewness and excess kurtosis are the sample forms, SciPy's `bias=False`.

    Example:
        SELECT summary_stats(x) FROM (VALUES (2), (4), (NULL), (4), (6), (19)) t(x)
    """
    return summary_of(repeated(values), x, shape, rows)


@aggregate(X, PROBABILITIES, QUANTILE_METHOD, FREQUENCY, state=Sortable(X, FREQUENCY), returns=List(DOUBLE))
def quantiles(x: Ordered, probabilities: list[float], method: str) -> Lists:
    """Quantiles by any of NumPy's methods, in the order asked for.

    Example:
        SELECT quantiles(x, [0.25, 0.9], method := 'hazen') FROM range(1, 11) t(x)
    """
    found = quantiles_of(repeated(x), probabilities, method)
    return equal_lists(len(probabilities), x.n > 0, found.T[x.n > 0].ravel())


@derived
def reciprocal(x: float) -> float:
    return 1 / abs(x)  # -0.0 is 0


@aggregate(NOT_NEGATIVE_X, state=(Sum(reciprocal(X)), Count()), returns=DOUBLE)
def harmonic_mean(reciprocals: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The reciprocal of the mean reciprocal, as for speeds over equal distances. A 0 makes it 0.

    Example:
        SELECT harmonic_mean(speed) FROM (VALUES (40), (60)) t(speed)
    """
    return n / reciprocals


def _middle(x: Ordered, lower: float, upper: float | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sum of the values between the tails, and for each tail its size and the nearest value left."""
    tails = np.column_stack(tail_counts(x.n, *tail_shares(lower, upper)))
    bounds, total = x.middle(tails)
    return total, tails, bounds


@aggregate(X, LOWER, UPPER, state=Sortable(X), returns=DOUBLE, check=tail_shares)
def trimmed_mean(x: Ordered, lower: float, upper: float | None) -> np.ndarray:
    """The mean without the floor(n·lower) smallest and the floor(n·(1 - upper)) largest values.

    Example:
        SELECT trimmed_mean(x, 0.2, 0.8) FROM (VALUES (-30), (4), (5), (9), (40)) t(x)
    """
    total, tails, _ = _middle(x, lower, upper)
    return ratio(total, x.n - tails.sum(axis=1))


@aggregate(X, LOWER, UPPER, state=Sortable(X), returns=DOUBLE, check=tail_shares)
def winsor_mean(x: Ordered, lower: float, upper: float | None) -> np.ndarray:
    """The mean once the values that `trimmed_mean` leaves out are replaced with the nearest one left.

    Example:
        SELECT winsor_mean(x, 0.2, 0.8) FROM (VALUES (-30), (4), (5), (9), (40)) t(x)
    """
    total, tails, bounds = _middle(x, lower, upper)
    return ratio(total + np.sum(tails * bounds, axis=1, where=tails > 0), x.n)


@aggregate(X, state=(Values(X), Moments(X)), returns=DOUBLE)
def mean_abs_dev(x: Samples, moments: Summary) -> np.ndarray:
    """The mean distance from the mean. DuckDB's `mad` is the median distance from the median.

    Example:
        SELECT mean_abs_dev(x) FROM (VALUES (2), (4), (9)) t(x)
    """
    distances = x.values
    distances -= x.spread(moments.center)
    distances -= x.spread(moments.rest)
    return ratio(x.sums(np.abs(distances, out=distances)), x.n)


@derived
def log_growth(r: float) -> float:
    return math.log1p(r)


@aggregate(RETURN, state=(Sum(log_growth(RETURN)), Count()), returns=DOUBLE)
def geometric_return(growth: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The compound rate per period: the constant return that would end at the same value.

    Example:
        SELECT geometric_return(r) FROM (VALUES (0.1), (0.3), (-0.2)) t(r)
    """
    return np.expm1(growth / n)


@derived
def squared_shortfall(x: float, target: float) -> float:
    return square(min(x - target, 0.0))


@aggregate(X, TARGET, DDOF, state=(Sum(squared_shortfall(X, TARGET)), Count()), returns=DOUBLE)
def downside_dev(squares: np.ndarray, n: np.ndarray, ddof: int) -> np.ndarray:
    """The root mean square of the shortfalls below the target. Rows at or above it count, as 0.

    Example:
        SELECT downside_dev(r) FROM (VALUES (0.1), (-0.03), (0.02), (-0.04)) t(r)
    """
    return np.sqrt(mean_square(squares, n - ddof))


@aggregate(CATEGORY, state=COUNTS, returns=List(CATEGORY))
def modes(counts: Cells[np.ndarray]) -> Lists:
    """All the values that tie for most frequent, in order.

    Example:
        SELECT modes(x) FROM unnest(['tea', 'milk', 'tea', 'coffee', 'coffee']) t(x)
    """
    tied = counts.where_largest(counts.states)
    return Lists(tied.sizes, tied.factor.labels)


@aggregate(
    CATEGORY, FREQUENCY,
    state=PerLabel(CATEGORY, keep=Count(weight=FREQUENCY), most=UNLIMITED),
    returns=with_weighted_counts(Table(value=CATEGORY, count=BIGINT, relative=DOUBLE, cumulative=DOUBLE)),
)  # fmt: skip
def frequency(counts: Cells[np.ndarray]) -> Lists:
    """A frequency table in value order. `relative` is each value's share, and `cumulative` the share so far.

    Example:
        SELECT frequency(x) FROM unnest([3, 1, 3, 2, 3]) t(x)
    """
    count = counts.states
    so_far = Segments(counts.sizes).running(np.add, count)
    total = so_far[counts.starts[counts.group + 1] - 1]
    shares = {"relative": count / total, "cumulative": so_far / total}
    return Lists(counts.sizes, {"value": counts.factor.labels, "count": count, **shares})
