"""Wald's tests of weighted sums of a stored regression's parameters."""

import numpy as np

from duckstat.modelling.regression import HasCovariance
from duckstat.numerics.inference import Fields, chi2_result, estimate_test, f_result
from duckstat.numerics.matrices import column_lengths

SINGLE_TEST = "estimate std_error statistic p_value ci_low ci_high"


def single_tests(
    model: HasCovariance, estimates: np.ndarray, gradients: np.ndarray, has_error: np.ndarray, confidence: float
) -> Fields:
    """Of some functions of the parameters, each with a row of derivatives by them."""
    std_errors = np.where(has_error & ~np.isnan(estimates), column_lengths(model.root() @ gradients.T), np.nan)
    df = model.dfs_of_each(gradients)
    tests = estimate_test(estimates, std_errors, None if np.isinf(df).all() else df, "two-sided", confidence)
    return tests | {"df": df}


def _chi_square(model: HasCovariance, contrasts: np.ndarray) -> float:
    roots = model.root() @ contrasts.T
    lengths = column_lengths(roots)
    if not len(contrasts) or not (lengths > 0).all() or contrasts[:, model.lacks_error].any():
        return np.nan
    _, sizes, directions = np.linalg.svd(roots / lengths, full_matrices=False)
    if sizes[-1] <= 1e-12 * sizes[0]:  # as with fewer clusters than contrasts
        return np.nan
    return float(np.sum((directions @ (contrasts @ model.parameters / lengths) / sizes) ** 2))


def joint_test(model: HasCovariance, contrasts: np.ndarray) -> dict[str, float]:
    """That some weighted sums, one in each row, are all 0."""
    df = np.array(len(contrasts))
    statistic = np.array(_chi_square(model, contrasts))
    df_resid = np.inf if np.isnan(statistic) else model.df_of(contrasts)
    if model.tests_by_f and np.isfinite(df_resid):
        test = f_result(statistic / df, df, np.array(df_resid))
    else:
        test = chi2_result(statistic, df)
    return {name: float(test[name]) for name in ("statistic", "df", "p_value")}


def selecting(model: HasCovariance, is_chosen_term: np.ndarray) -> np.ndarray:
    """A contrast for each of these terms that is not collinear."""
    places = 1 + np.flatnonzero(is_chosen_term)
    return np.eye(len(model.parameters))[places[~model.is_collinear[places]]]
