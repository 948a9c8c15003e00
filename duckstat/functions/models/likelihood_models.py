"""What `logistic` and `glm` report of a fit by maximum likelihood."""

from collections.abc import Callable, Iterator

import numpy as np

from duckstat.declare import Blocks, Fields, FramedRows, Samples, Struct, map_on_threads
from duckstat.functions.models.coefficients import coefficient_table, separation_fields, term_names, wald_tests
from duckstat.functions.models.errors import Outcomes, packed_roots, robust_covariance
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
    weights, origin = curvature if expected is None else expected, np.zeros(information.x.width)
    rows = ScoredRows(information.x, scores, weights, origin, information.inverse_root)
    robust = robust_covariance(rows, outcomes, se, rank, is_least_squares=False)
    root, unknown = information.in_units(robust.root), information.in_units(robust.unknown)
    return Robust(
        root, np.where(np.abs(unknown) > 1e-8 * column_lengths(information.in_units(rows.inverse_root)), unknown, 0)
    )


def likelihood_model(
    kind: str, rows: FramedRows, outcomes: Outcomes, family: Family, fit: Estimates, se: str, confidence: float
) -> Fields:
    """It has the fields `dispersion` and `df_resid`, among others. Tests use t if the errors rest on a dispersion."""
    n, rank, is_estimated = (
        len(family.y),
        int(np.count_nonzero(~fit.is_collinear)),
        ~fit.is_collinear & ~fit.is_separated,
    )
    is_robust = se != "classic" or outcomes.clusters is not None
    estimates, std_errors = np.full((2, rows.x.width), np.nan)
    df = if_positive(np.array([n - rank])) if family.has_dispersion and not is_robust else None
    model = rows.frame.stored(kind) | separation_fields(rows.frame, fit.is_separated, fit.values)
    model |= {"converged": fit.converged, "n": n, "n_clusters": outcomes.n_clusters, "outcome_mean": family.mean_of_y}
    model |= {"se": se if outcomes.clusters is None else "cr1"}
    if fit.values is not None and fit.eta is not None:
        estimates[is_estimated] = fit.values[is_estimated]
        deviance, dispersion = max(family.deviance(fit.eta), 0), _dispersion(family, fit.eta, n - rank)
        model |= {"deviance": deviance, "null_deviance": _null_deviance(rows.x, family), "dispersion": dispersion}
        model |= {
            "log_likelihood": family.log_likelihood(fit.eta, deviance),
            "df_resid": n - rank,
            "df_tests": np.inf if df is None else df,
        }
        if fit.information:
            if is_robust:
                robust = _robust(fit.information, family, fit.eta, outcomes, se, rank)
                root, errors = robust.root, robust.std_errors
            else:
                root = np.sqrt(dispersion) * fit.information.in_units(fit.information.inverse_root)
                errors = column_lengths(root)
            std_errors[is_estimated] = errors[is_estimated]
            model["covariance_root"] = packed_roots(root[None])
            model["aic"] = 2 * (rank + family.extra_parameters - model["log_likelihood"])
    tests = wald_tests(estimates[None], std_errors[None], df, confidence)
    return model | {"coefficients": coefficient_table(term_names(rows.frame), tests)}


def fit_groups(samples: Samples, groups: Iterator[tuple], model: Callable[..., Fields]) -> Blocks:
    """`model(*group)` for each group, on several threads where that pays."""
    models = map_on_threads(lambda group: model(*group), list(groups), samples.useful_threads)
    return Blocks([(1, each) for each in models])
