"""What `logistic` and `glm` report of a fit by maximum likelihood."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from duckstat.declare import Blocks, Fields, Lists, Samples, Struct, map_on_threads
from duckstat.functions.models.coefficients import separation_fields, term_names, tested_table
from duckstat.functions.models.errors import Outcomes, packed_roots, robust_covariance
from duckstat.modelling.framing import FramedRows
from duckstat.numerics.families import Family
from duckstat.numerics.inference import if_positive, ratio
from duckstat.numerics.likelihood import Estimates, Information, maximum_likelihood
from duckstat.numerics.matrices import column_lengths
from duckstat.numerics.sandwich import Robust, ScoredRows
from duckstat.numerics.term_matrix import TermMatrix

LIKELIHOOD_MEASURES = Struct("deviance null_deviance aic")


def _null_deviance(x: TermMatrix, family: Family) -> float:
    if not x.has_intercept:
        return family.deviance(np.zeros(len(x)))
    if not family.offset.any():
        return family.deviance(np.full(len(x), family.constant_fit()))
    no_terms = TermMatrix(1, x.numeric[:0], x.numbers[:0], np.empty((len(x), 0), np.int32), np.empty((0, 0)))
    eta = maximum_likelihood(no_terms, family).eta
    return np.nan if eta is None else family.deviance(eta)


def _dispersion(family: Family, eta: np.ndarray, df_resid: int) -> float:
    """By Pearson's statistic, as in R."""
    if not family.has_dispersion:
        return 1.0
    means = family.means(eta)
    return float(ratio(np.nansum(family.weights * (family.y - means) ** 2 / family.variance(means)), df_resid))


def _robust(
    information: Information, family: Family, eta: np.ndarray, outcomes: Outcomes, se: str, rank: int
) -> Robust:
    _, scores, curvature = family.at(eta)
    expected = family.expected_curvature(eta)
    weights = curvature if expected is None else expected
    rows = ScoredRows(information.x, scores, weights, np.zeros(information.x.width), information.inverse_root)
    robust = robust_covariance(rows, outcomes, se, rank, is_least_squares=False)
    influence = information.in_units(robust.self_fitting_influence)
    rounding = 1e-8 * column_lengths(information.in_units(information.inverse_root))
    return Robust(information.in_units(robust.root), np.where(np.abs(influence) > rounding, influence, 0))


def _measures(x: TermMatrix, family: Family, eta: np.ndarray, rank: int) -> Fields:
    deviance = max(family.deviance(eta), 0)
    return {
        "deviance": deviance,
        "null_deviance": _null_deviance(x, family),
        "dispersion": _dispersion(family, eta, len(x) - rank),
        "log_likelihood": family.log_likelihood(eta, deviance),
        "df_resid": len(x) - rank,
    }


def likelihood_model(
    kind: str, rows: FramedRows, outcomes: Outcomes, family: Family, fit: Estimates, se: str, confidence: float
) -> Fields:
    """It has the fields `dispersion` and `df_resid`, among others. Tests use t if the errors rest on a dispersion."""
    n = len(family.y)
    rank = int(np.count_nonzero(~fit.is_collinear))
    is_robust = se != "classic" or outcomes.clusters is not None
    df = if_positive(np.array([n - rank])) if family.has_dispersion and not is_robust else None

    def table(estimates: Any, std_errors: Any) -> Lists:
        is_estimated = ~fit.is_collinear & ~fit.is_separated
        return tested_table(term_names(rows.frame), is_estimated, estimates, std_errors, df, confidence)

    model = {
        **rows.frame.stored(kind),
        **separation_fields(rows.frame, fit.is_separated, fit.values),
        "converged": fit.converged,
        "n": n,
        "n_clusters": outcomes.n_clusters,
        "outcome_mean": family.mean_of_y,
        "se": se if outcomes.clusters is None else "cr1",
    }
    if fit.values is None or fit.eta is None:
        return {**model, "coefficients": table(np.nan, np.nan)}

    model |= _measures(rows.x, family, fit.eta, rank)
    model["df_tests"] = np.inf if df is None else df
    if fit.information is None:  # a penalized fit
        return {**model, "coefficients": table(fit.values, np.nan)}

    if is_robust:
        robust = _robust(fit.information, family, fit.eta, outcomes, se, rank)
        root = robust.root
        std_errors = robust.std_errors
    else:
        root = np.sqrt(model["dispersion"]) * fit.information.in_units(fit.information.inverse_root)
        std_errors = column_lengths(root)
    return {
        **model,
        "coefficients": table(fit.values, std_errors),
        "covariance_root": packed_roots(root[None]),
        "aic": 2 * (rank + family.extra_parameters - model["log_likelihood"]),
    }


def fit_groups(samples: Samples, groups: Iterator[tuple], model: Callable[..., Fields]) -> Blocks:
    """`model(*group)` for each group, on several threads where that pays."""
    models = map_on_threads(lambda group: model(*group), list(groups), samples.useful_threads)
    return Blocks([(1, each) for each in models])
