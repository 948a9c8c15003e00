"""The p-value of Pearson's statistic, also in a sparse table."""

from typing import NamedTuple

import numpy as np

from duckstat.numerics.inference import Fields, chi2_result
from duckstat.numerics.libraries import special
from duckstat.numerics.segments import Segments

_TOO_WIDE = 1.1  # times the variance of a chi-square


def pearsons_test(
    statistic: np.ndarray, df: np.ndarray, min_expected: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> Fields:
    """`mean` and `variance` are the statistic's exact ones under the null hypothesis."""
    test = chi2_result(statistic, df)
    scale = variance / (2 * mean)
    allowing_for_sparsity = np.fmax(test["p_value"], special.chdtrc(mean / scale, test["statistic"] / scale))
    is_sparse = (min_expected < 1) & (variance > _TOO_WIDE * 2 * df)
    return test | {"p_value": np.where(is_sparse, allowing_for_sparsity, test["p_value"]), "min_expected": min_expected}


class Margin(NamedTuple):
    """The rows, or the columns, of each group's table."""

    labels: np.ndarray  # how many there are
    least: np.ndarray  # the smallest total
    unevenness: np.ndarray  # Σ 1 / total, less what that would be if all were equal

    @classmethod
    def of_totals(cls, totals: np.ndarray, groups: Segments) -> "Margin":
        """A total of 0 is no label."""
        filled = groups.where(totals > 0)
        totals = totals[totals > 0]
        return cls(filled.sizes, filled.minima(totals), filled.sums(1 / totals) - filled.sizes**2 / filled.sums(totals))


def _variance_given(rows: Margin, columns: Margin, n: np.ndarray) -> np.ndarray:
    """Of Pearson's statistic, over all tables with these margins (Haldane, 1940; Dawson, 1954)."""
    n = np.where(n > 3, n, np.nan)
    row_mu, column_mu = (each.unevenness * n / (n - 2) for each in (rows, columns))
    row_nu, column_nu = ((each.labels - 1) * (n - each.labels) / (n - 1) for each in (rows, columns))
    return 2 * n / (n - 3) * (row_nu - row_mu) * (column_nu - column_mu) + n**2 / (n - 1) * row_mu * column_mu


def independence_test(statistic: np.ndarray, rows: Margin, columns: Margin, n: np.ndarray) -> Fields:
    df = np.where(n > 0, (rows.labels - 1) * (columns.labels - 1), 0)
    min_expected = rows.least * columns.least / n
    return pearsons_test(statistic, df, min_expected, df * n / (n - 1), _variance_given(rows, columns, n))
