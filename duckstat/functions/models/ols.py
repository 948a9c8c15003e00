"""Linear regression

Least squares from co-moments kept at twice a double's precision, so memory does not grow with rows and a window
frame makes a rolling regression.
"""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from duckstat.declare import (
    BOOLEAN,
    CONFIDENCE,
    DOUBLE,
    F_TEST,
    WEIGHT,
    Blocks,
    Column,
    Count,
    Fields,
    Flag,
    List,
    Samples,
    Struct,
    Sum,
    Summary,
    Values,
    aggregate,
    derived,
)
from duckstat.functions.models.coefficients import (
    RESPONSE,
    TESTED,
    Linear,
    coefficient_table,
    linear_kind,
    load_linear,
    term_names,
    wald_tests,
)
from duckstat.functions.models.describing import describe_regression
from duckstat.functions.models.errors import (
    CLUSTER,
    SE,
    UNCERTAINTY,
    Outcomes,
    check_errors,
    packed_roots,
    robust_covariance,
    rows_and_outcomes,
)
from duckstat.functions.models.term_products import FramedProducts, TermState, framed_products, term_products
from duckstat.modelling import FORMULA, PREDICTORS, Description, Stored, Terms
from duckstat.modelling.frame import FOR_PREDICT, VERSION, WITH_FORMULA
from duckstat.modelling.framing import FramedRows
from duckstat.numerics.inference import f_result, if_positive, ratio
from duckstat.numerics.least_squares import Regression, least_squares
from duckstat.numerics.matrices import about_zero
from duckstat.numerics.sandwich import ScoredRows
from duckstat.numerics.term_matrix import TermMatrix

INTERCEPT = Flag("intercept", True, doc="Whether to fit an intercept.")


@derived
def has_weight(weight: float) -> float:
    return 1.0 if weight > 0 else 0.0


@derived
def log_weight(weight: float) -> float:
    return math.log(weight) if weight > 0 else 0.0


@derived
def is_not_0_or_1(weight: float) -> float:
    return 0.0 if weight in (0, 1) else 1.0


def _state(predictors: Terms, weight: list[Column], se: str, cluster: list[Column]) -> tuple[Any, ...]:
    n = Sum(has_weight(WEIGHT)) if weight else Count()
    weight_sums = [Sum(log_weight(WEIGHT)), Sum(is_not_0_or_1(WEIGHT))] if weight else None
    kept_rows = Values(PREDICTORS, RESPONSE, WEIGHT, CLUSTER) if cluster or se != "classic" else None
    return term_products(predictors, RESPONSE, weight=WEIGHT), n, weight_sums, kept_rows


def _goodness(fit: Regression, y: Summary, n: np.ndarray, log_weights: np.ndarray, intercept: bool) -> Fields:
    total_squares, df_of_mean = (y.ss, 1) if intercept else (y.ss + y.n * y.mean**2, 0)
    rank = np.count_nonzero(~np.isnan(fit.coefficients), axis=1)
    df = rank - df_of_mean
    df_resid = np.where(np.isnan(fit.rss), np.nan, n - rank)
    f = ratio(np.maximum(total_squares - fit.rss, 0) / df, fit.rss / df_resid)
    unexplained = ratio(fit.rss, total_squares)
    minus_twice_log_likelihood = n * (np.log(2 * np.pi * if_positive(fit.rss) / n) + 1) - log_weights
    return f_result(f, df, df_resid) | {
        "r2": 1 - unexplained,
        "adj_r2": 1 - unexplained * ratio(n - df_of_mean, df_resid),
        "residual_sd": np.sqrt(ratio(fit.rss, df_resid)),
        "aic": minus_twice_log_likelihood + 2 * rank,
        "bic": minus_twice_log_likelihood + np.log(n) * rank,
        "n": n,
        "outcome_mean": y.mean,
    }


def _residuals(x: TermMatrix, outcomes: Outcomes, estimates: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """With an intercept, they are found about the origin and then centred, so that an offset costs no digits."""
    slopes = np.append(0, np.nan_to_num(estimates[1:]))
    if not x.has_intercept:
        return outcomes.y - x.times(slopes)
    residuals = (outcomes.y - outcomes.y[0]) - replace(x, numbers=x.numbers - origin[x.numeric, None]).times(slopes)
    return residuals - np.average(residuals, weights=outcomes.weights)


def _robust(x: TermMatrix, outcomes: Outcomes, fit: Regression, group: int, se: str) -> Fields:
    """The fields of one group that robust errors change."""
    estimates = fit.coefficients[group]
    origin = fit.origin[group]
    scores = outcomes.weights * _residuals(x, outcomes, estimates, origin)
    is_fitted = ~np.isnan(estimates)
    rows = ScoredRows(x, scores, outcomes.weights, origin, fit.inverse_root[group])
    robust = robust_covariance(rows, outcomes, se, int(is_fitted.sum()), is_least_squares=True)
    f, df = robust.wald_f(estimates, is_fitted & (np.arange(x.width) > 0))
    return {"std_errors": robust.std_errors, "covariance_root": robust.root, "statistic": f, "df": df}


def _with_robust_errors(model: Fields, fit: Regression, groups: list[tuple[FramedRows, Outcomes]], se: str) -> Fields:
    model = model | {"n_clusters": np.array([outcomes.n_clusters for _, outcomes in groups])}
    for group, (rows, outcomes) in enumerate(groups):
        if model["residual_sd"][group] > 0:
            for name, value in _robust(rows.x, outcomes, fit, group, se).items():
                model[name][group] = value
    df_resid = np.where(np.isnan(model["n_clusters"]), model["df_resid"], model["n_clusters"] - 1)
    return model | f_result(model["statistic"], model["df"], df_resid)


@aggregate(
    RESPONSE, PREDICTORS, INTERCEPT, WEIGHT, SE, CONFIDENCE, FORMULA, CLUSTER,
    state=_state,
    returns=Struct(
        Struct(coefficients=TESTED), "r2 adj_r2 residual_sd", F_TEST, "aic bic n", FOR_PREDICT,
        Struct(intercept=BOOLEAN), VERSION, WITH_FORMULA, UNCERTAINTY, leverage_root=List(DOUBLE), weighted=BOOLEAN,
    ),
    check=check_errors,
    counts_missing=True,
)  # fmt: skip
def ols(
    state: TermState,
    n: np.ndarray,
    weight_sums: list[np.ndarray] | None,
    kept_rows: Samples | None,
    predictors: Terms,
    intercept: bool,
    weight: list[Column],
    se: str,
    confidence: float,
    cluster: list[Column],
) -> Blocks:
    """Ordinary or weighted least squares. The statistic is the F test of all terms but the intercept.

    A term that earlier ones explain gets NULL and the rest are fitted. A level's term is named `column=level`.
    Without an intercept, R² is uncentred and the first text predictor has a term for every level. Weights are inverse
    variances, as in R's `lm`. `aic` and `bic` count the coefficients but not the variance, as in statsmodels. With
    robust errors, tests still use t, and the F is Wald's. With `cluster`, `df_resid` is one less than `n_clusters`.

    A row that fits itself, such as the only one of its level, leaves `'hc2'` and `'hc3'` undefined for the terms that
    depend on it, as all of a predictor's do on its first level. The other errors and the F are as without
    that row.

    Example:
        SELECT ols(y, struct_pack(x, kind)).coefficients
        FROM (SELECT i AS x, ['a', 'b'][i % 2 + 1] AS kind, 2 * i + 3 * (i % 2) + i % 3 AS y FROM range(12) t(i))
    """
    if weight_sums is None:
        log_weights = np.zeros(len(n))
        n_weighted = np.zeros(len(n))
    else:
        log_weights, n_weighted = weight_sums
    kept = None if kept_rows is None else rows_and_outcomes(kept_rows, predictors, weight, cluster, intercept=intercept)

    def models(some: FramedProducts) -> Fields:
        frame = some.frame
        y = some.products.column(-1)
        fit = least_squares(some.products, frame.intercept, frame.rounding)
        model = _goodness(fit, y, n[some.groups], log_weights[some.groups], frame.intercept)
        leverage_root = about_zero(fit.inverse_root, fit.origin)
        model["covariance_root"] = leverage_root * model["residual_sd"][:, None, None]
        model["std_errors"] = np.sqrt(np.diagonal(fit.inverse, axis1=1, axis2=2)) * model["residual_sd"][:, None]
        if kept is not None:
            model = _with_robust_errors(model, fit, list(itertools.islice(kept, len(some))), se)
            model["leverage_root"] = packed_roots(np.where(np.isnan(fit.rss)[:, None, None], np.nan, leverage_root))
        std_errors = np.where(np.isnan(fit.coefficients), np.nan, model.pop("std_errors"))
        tests = wald_tests(fit.coefficients, std_errors, model["df_resid"], confidence)
        return (
            model
            | frame.stored("ols", len(some))
            | {
                "coefficients": coefficient_table(term_names(frame), tests),
                "intercept": frame.intercept,
                "se": "cr1" if cluster else se,
                "df_tests": model["df_resid"],
                "covariance_root": packed_roots(model["covariance_root"]),
                "weighted": n_weighted[some.groups] > 0,
            }
        )

    return Blocks([(len(some), models(some)) for some in framed_products(state, predictors, intercept)])


def _describe(model: Stored) -> Description:
    return describe_regression(model, "Linear regression", "r2 adj_r2 residual_sd statistic df df_resid p_value aic")


@linear_kind(ols, _describe, also_reads=("intercept",))
def _load(model: Stored) -> Linear | None:
    return load_linear(model, model.flag("intercept") if model.has("intercept") else True)
