"""Correlation

Rank correlations, matrices, and their tests. For Pearson's r alone, use DuckDB's `corr`.
"""

import itertools
import math

import numpy as np

from duckstat.declare import (
    ALTERNATIVE,
    COLUMNS,
    CONFIDENCE,
    DOUBLE,
    VARCHAR,
    Accumulator,
    Choice,
    Column,
    Fields,
    Lists,
    Pairs,
    Pairwise,
    Samples,
    Struct,
    Table,
    Values,
    X,
    Y,
    aggregate,
    compiled,
    equal_lists,
    interruptible,
    map_on_threads,
)
from duckstat.declare.shapes import with_weighted_counts
from duckstat.declare.vocabulary import FREQUENCY
from duckstat.functions.describe.weighted_ranks import weighted_rho, weighted_tau
from duckstat.numerics.exact import spearman_tail
from duckstat.numerics.inference import bounded, if_positive, interval, p_value, ratio
from duckstat.numerics.libraries import scipy
from duckstat.numerics.ranks import replace_by_ranks

METHOD = Choice("method", "pearson", among=("pearson", "spearman", "kendall"), doc="Which correlation.")
MATRIX = with_weighted_counts(Table(Struct(x=VARCHAR, y=VARCHAR), "estimate n"))
_MOST_FOR_PAIRS = 1000  # rows. With more, SciPy's sorting is quicker.


def varies(pair: np.ndarray) -> bool:
    return pair.shape[1] > 1 and bool((pair.min(axis=1) < pair.max(axis=1)).all())


def rho(pair: np.ndarray, threads: int = 0) -> float:
    """Spearman's correlation of two rows of values, which are overwritten."""
    if not varies(pair):
        return np.nan
    map_on_threads(replace_by_ranks, list(pair), threads)
    pair -= (pair.shape[1] + 1) / 2
    x, y = pair
    return np.clip(x @ y / np.sqrt((x @ x) * (y @ y)), -1, 1)


@compiled
def _tau_by_pairs(x: np.ndarray, y: np.ndarray) -> float:
    agreement = untied_in_x = untied_in_y = 0
    for i in range(len(x)):
        for j in range(i):
            of_x = int(x[i] > x[j]) - int(x[i] < x[j])
            of_y = int(y[i] > y[j]) - int(y[i] < y[j])
            agreement += of_x * of_y
            untied_in_x += abs(of_x)
            untied_in_y += abs(of_y)
    return agreement / np.sqrt(untied_in_x * untied_in_y)


def tau(pair: np.ndarray) -> float:
    if pair.shape[1] <= _MOST_FOR_PAIRS:
        return _tau_by_pairs(pair[0], pair[1])
    return scipy.stats.kendalltau(*pair).statistic if varies(pair) else np.nan


@aggregate(X, Y, state=Values(X, Y), returns=DOUBLE)
def spearman(pairs: Samples) -> np.ndarray:
    """Spearman's rank correlation. Ties share their mean rank.

    Example:
        SELECT spearman(x, y) FROM (VALUES (1, 10), (2, 30), (3, 20), (4, 900)) t(x, y)
    """
    return np.array(pairs.map(lambda pair: rho(pair, pairs.useful_threads if len(pairs.n) == 1 else 0)))


@aggregate(X, Y, state=Values(X, Y), returns=DOUBLE)
def kendall(pairs: Samples) -> np.ndarray:
    """Kendall's tau-b, which allows for ties. It takes n log n time.

    Example:
        SELECT kendall(x, y) FROM (VALUES (1, 10), (2, 30), (3, 20), (4, 900)) t(x, y)
    """
    return np.array(pairs.map(tau))


def _matrix_rows(columns: list[Column], estimate: np.ndarray, n: np.ndarray) -> Lists:
    names = np.array([column.name for column in columns])
    filled = n.sum(axis=(1, 2)) > 0
    x, y = (np.broadcast_to(each, n[filled].shape).ravel() for each in (names[:, None], names))
    return equal_lists(
        len(names) ** 2, filled, {"x": x, "y": y, "estimate": estimate[filled].ravel(), "n": n[filled].ravel()}
    )


def _rank_correlation(rows: np.ndarray, method: str) -> tuple[float, float]:
    """Of a row of x, one of y, and perhaps one of weights. Also the number of cases."""
    pair = rows[:2]
    if len(rows) == 2:
        return (rho(pair) if method == "spearman" else tau(pair)), pair.shape[1]
    correlate = weighted_rho if method == "spearman" else weighted_tau
    return (correlate(pair, rows[2]) if varies(pair) else np.nan), rows[2].sum()


def _rank_matrix(data: np.ndarray, width: int, method: str) -> np.ndarray:
    """`data` has a row for each of `width` columns, and then any weights."""
    data = np.atleast_2d(data)
    result = np.empty((2, width, width))
    present = ~np.isnan(data)
    for i, j in interruptible(itertools.combinations_with_replacement(range(width), 2)):
        rows = np.compress(present[i] & present[j], data[[i, j, *range(width, len(data))]], axis=1)
        result[:, i, j] = result[:, j, i] = _rank_correlation(rows, method)
    return result


def _matrix_state(method: str) -> Accumulator:
    if method == "pearson":
        return Pairwise(COLUMNS, weight=FREQUENCY)
    return Values(COLUMNS, FREQUENCY, requires=[FREQUENCY])


@aggregate(COLUMNS, METHOD, FREQUENCY, state=_matrix_state, returns=MATRIX)
def corr_matrix(state: Pairs | Samples, columns: list[Column], method: str) -> Lists:
    """The correlation of every ordered pair of columns, each over the rows that have both.

    Example:
        SELECT corr_matrix(struct_pack(a, b)) FROM (VALUES (1, 2), (2, 1), (3, 7), (4, NULL)) t(a, b)
    """
    if isinstance(state, Pairs):
        return _matrix_rows(columns, state.correlation, state.n)
    matrices = np.array(state.map(lambda data: _rank_matrix(data, len(columns), method)))
    return _matrix_rows(columns, matrices[:, 0], matrices[:, 1])


@aggregate(COLUMNS, FREQUENCY, state=Pairwise(COLUMNS, weight=FREQUENCY), returns=MATRIX)
def cov_matrix(pairs: Pairs, columns: list[Column]) -> Lists:
    """The sample covariance of every ordered pair of columns, each over the rows that have both.

    Example:
        SELECT cov_matrix(struct_pack(a, b)) FROM (VALUES (1, 2), (2, 1), (3, 7), (4, NULL)) t(a, b)
    """
    return _matrix_rows(columns, pairs.covariance, pairs.n)


def _has_ties(pair: np.ndarray) -> bool:
    return any(len(np.unique(values)) < len(values) for values in pair)


def _kendall_test(pair: np.ndarray, alternative: str) -> tuple[float, float]:
    if not varies(pair):
        return np.nan, np.nan
    method = "exact" if pair.shape[1] < 50 and not _has_ties(pair) else "auto"
    return tuple(scipy.stats.kendalltau(*pair, method=method, alternative=alternative))


def _spearman_p(r: float, n: int, alternative: str, from_t: float) -> float:
    """Where R's series gives 0, this is the t approximation, but at least the chance of one order of the rows."""
    tails, tested = (2, -abs(r)) if alternative == "two-sided" else (1, r if alternative == "less" else -r)
    tail = spearman_tail(tested, n)
    return max(from_t, tails / math.factorial(n)) if np.isnan(tail) else min(tails * tail, 1)


def _test_state(method: str) -> Accumulator:
    return Pairwise(X, Y) if method == "pearson" else Values(X, Y)


@aggregate(
    X, Y, METHOD, ALTERNATIVE, CONFIDENCE,
    state=_test_state,
    returns=Struct("statistic df p_value estimate ci_low ci_high n"),
)  # fmt: skip
def corr_test(pairs: Pairs | Samples, method: str, alternative: str, confidence: float) -> Fields:
    """Tests whether a correlation, the estimate, is 0.

    For Pearson's and Spearman's, the statistic is t, and for Kendall's it is tau itself. Without ties, the p-value is
    as in R: Spearman's is exact up to 9 rows and from a series up to 1,290, and Kendall's is exact under 50.

    The interval is Fisher's z, with the variance 1/(n - 3) for Pearson's, (1 + r²/2)/(n - 3) for Spearman's (Bonett
    and Wright) and 0.437/(n - 4) for Kendall's (Fieller).

    Example:
        SELECT corr_test(x, y) FROM (VALUES (1, 2), (2, 1), (3, 4), (4, 3), (5, 7), (6, 8)) t(x, y)
    """
    n = pairs.n[:, 0, 1] if isinstance(pairs, Pairs) else pairs.n
    if isinstance(pairs, Samples) and method == "kendall":
        r, p = np.transpose(pairs.map(lambda pair: _kendall_test(pair, alternative)))
        test = {"statistic": r, "df": np.nan, "p_value": p}
        variance = ratio(0.437, n - 4)
    else:
        r = pairs.correlation[:, 0, 1] if isinstance(pairs, Pairs) else spearman(pairs)
        df = if_positive(n - 2)
        r = np.where(np.abs(r) > 1 - 1e-15, np.sign(r), r)  # a perfect fit, but for rounding
        t = r * np.sqrt(df / ((1 - r) * (1 + r)))
        test = {"statistic": t, "df": df, "p_value": p_value(t, df, alternative)}
        if isinstance(pairs, Samples):
            for group in interruptible(np.flatnonzero((n > 2) & (n <= 1290) & ~np.isnan(r)).tolist()):
                if not _has_ties(pairs[group]):
                    test["p_value"][group] = _spearman_p(r[group], int(n[group]), alternative, test["p_value"][group])
        variance = ratio(1 if method == "pearson" else 1 + r**2 / 2, n - 3)
    low, high = np.tanh(list(interval(np.arctanh(r), np.sqrt(variance), None, alternative, confidence).values()))
    return test | bounded(low, high, alternative, -1, 1) | {"estimate": r, "n": n}
