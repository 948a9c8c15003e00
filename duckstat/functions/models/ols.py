"""Linear regression

Least squares from co-moments kept at twice a double's precision, so memory does not grow with rows and a window
frame makes a rolling regression.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from duckstat.declare import (
    BOOLEAN,
    CONFIDENCE,
    F_TEST,
    PRECISION,
    Column,
    Fields,
    Flag,
    Samples,
    Struct,
    Sum,
    Summary,
    Values,
    derived,
)
from duckstat.modelling import (
    FORMULA,
    FRAME,
    MISSING,
    PREDICTORS,
    RESPONSE,
    TERM_MOMENTS,
    TESTED,
    VERSION,
    Frame,
    FramedRows,
    HasLikelihood,
    HasResiduals,
    Regression,
    Roles,
    Terms,
    coefficient_table,
    each_batch,
    framed_rows,
    model,
    notes_where,
    term_moments,
)
from duckstat.modelling.coefficients import wald_tests
from duckstat.modelling.frame import FOR_PREDICT, WITH_FORMULA
from duckstat.modelling.kept_rows import ALL_ZERO, NO_RESIDUALS, NO_ROWS, NOT_FINITE
from duckstat.modelling.standard_errors import (
    CLUSTER,
    FOR_DIAGNOSIS,
    SE,
    UNCERTAINTY,
    Covariance,
    check_errors,
    classic_covariance,
    kind_of_errors,
    packed_roots,
    robust_covariance,
)
from duckstat.modelling.term_products import FramedProducts, TermState, framed_products, rows_with_weight, term_products
from duckstat.numerics.families import Gaussian
from duckstat.numerics.inference import f_result, if_positive, ratio
from duckstat.numerics.least_squares import LeastSquares, least_squares
from duckstat.numerics.matrices import about_zero, diagonals
from duckstat.numerics.sandwich import ScoredRows

INTERCEPT = Flag("intercept", True, doc="Whether to fit an intercept.")


@derived
def log_weight(weight: float) -> float:
    return math.log(weight) if weight > 0 else 0.0


@derived
def is_not_0_or_1(weight: float) -> float:
    return 0.0 if weight in (0, 1) else 1.0


def _state(predictors: Terms, weight: list[Column], se: str, cluster: list[Column]) -> tuple[Any, ...]:
    weight_sums = [Sum(log_weight(PRECISION)), Sum(is_not_0_or_1(PRECISION))] if weight else None
    kept_rows = Values(PREDICTORS, RESPONSE, PRECISION, CLUSTER) if cluster or se != "classic" else None
    products = term_products(predictors, RESPONSE, weight=PRECISION)
    return products, rows_with_weight(PRECISION, weight), weight_sums, kept_rows


def _goodness(fit: LeastSquares, y: Summary, n: np.ndarray, log_weights: np.ndarray, intercept: bool) -> Fields:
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


def _residuals(rows: FramedRows, fit: LeastSquares) -> np.ndarray:
    """With an intercept, they are found about the origin and then centred, so that an offset costs no digits."""
    x = rows.x
    groups = rows.groups
    slopes = np.nan_to_num(fit.coefficients)
    slopes[:, 0] = 0
    if not x.has_intercept:
        return rows.y - x.times(slopes)
    shifted = replace(x, numbers=np.ascontiguousarray(x.numbers - groups.spread(fit.origin[:, x.numeric]).T))
    residuals = (rows.y - groups.spread(groups.minima(rows.y))) - shifted.times(slopes)
    return residuals - groups.spread(groups.weighted_sums(rows.weights, residuals) / groups.sums(rows.weights))


def _robust(
    rows: FramedRows, fit: LeastSquares, bread: np.ndarray, classic: Fields, se: str
) -> tuple[Covariance, Fields]:
    """With the fields that robust errors change."""
    # 0 in a perfect fit, so that its rounding is not taken for noise, NaN with no residuals, and otherwise 1.
    noise_factor = np.sign(classic["residual_sd"])
    scores = rows.weights * _residuals(rows, fit) * rows.groups.spread(noise_factor)
    scored = ScoredRows(rows.x, scores, rows.weights, fit.origin, fit.inverse_root)
    covariance = robust_covariance(bread, scored, se, rows.clusters, classic["df_resid"], is_least_squares=True)
    is_tested = ~np.isnan(fit.coefficients) & (np.arange(rows.x.width) > 0)
    statistic, df = covariance.wald_f(fit.coefficients, is_tested)
    test = f_result(statistic, np.where(noise_factor > 0, df, classic["df"]), covariance.df)
    return covariance, test | kind_of_errors(se, rows.clusters) | {"leverage_root": packed_roots(bread)}


class Ols(HasResiduals, HasLikelihood):
    title = "Linear regression"
    reads = (*Regression.reads, "intercept")
    since: ClassVar = {**Regression.since, "intercept": 3}
    measures = "r2 adj_r2 residual_sd statistic df df_resid p_value aic"
    family = Gaussian
    has_deviance_residuals = False

    @cached_property
    def frame(self) -> Frame:
        return Frame.load(self.stored, self.stored.flag("intercept") if self.stored.has("intercept") else True)

    @property
    def noise_sd(self) -> float:
        return self.stored.figure("residual_sd")

    @property
    def dispersion(self) -> float:
        return self.noise_sd**2

    @property
    def estimated_dispersion(self) -> float:
        return self.dispersion

    @property
    def misfit(self) -> float:
        return self.dispersion * self.stored.figure("df_resid")


@model(
    RESPONSE, PREDICTORS, INTERCEPT, PRECISION, SE, CONFIDENCE, FORMULA, CLUSTER, MISSING,
    kind=Ols,
    state=_state,
    returns=Struct(
        Struct(coefficients=TESTED), "r2 adj_r2 residual_sd", F_TEST, "aic bic n", FOR_PREDICT,
        Struct(intercept=BOOLEAN), VERSION, WITH_FORMULA, UNCERTAINTY, FOR_DIAGNOSIS, "n_missing", FRAME, TERM_MOMENTS,
    ),
    check=check_errors,
)  # fmt: skip
def ols(
    state: TermState,
    n: np.ndarray,
    weight_sums: list[np.ndarray] | None,
    kept_rows: Samples | None,
    y: list[Column],
    predictors: Terms,
    intercept: bool,
    weight: list[Column],
    se: str,
    confidence: float,
    cluster: list[Column],
) -> Fields:
    """Ordinary or weighted least squares. The statistic is the F test of all terms but the intercept.

    A term that earlier ones explain gets NULL and the rest are fitted. A level's term is named `column=level`.
    Without an intercept, R² is uncentred and the first text predictor has a term for every level. Weights are inverse
    variances, as in R's `lm`. `aic` and `bic` count the coefficients but not the variance, as in statsmodels. With
    robust errors, tests still use t, and the F is Wald's. With `cluster`, `df_resid` is one less than `n_clusters`.

    A row that fits itself, such as the only one of its level, leaves `'hc2'` and `'hc3'` undefined for the terms that
    depend on it, as all of a predictor's do on its first level. The other errors and the F are as without
    that row. A term that rests on a single cluster has no error either.

    Example:
        SELECT ols(y, struct_pack(x, kind)).coefficients
        FROM (SELECT i AS x, ['a', 'b'][i % 2 + 1] AS kind, 2 * i + 3 * (i % 2) + i % 3 AS y FROM range(12) t(i))
    """
    log_weights, n_weighted = weight_sums or np.zeros((2, len(n)))
    kept = {}  # by their first group. Rows and products have the same levels, and so fall into the same batches.
    if kept_rows is not None:
        batches = framed_rows(kept_rows, predictors, Roles(y, weight, cluster=cluster), intercept)
        kept = {rows.places[0]: rows for rows in batches}

    def models(some: FramedProducts) -> Fields:
        coding = some.frames.coding
        x = some.products
        fit = least_squares(x, coding.intercept, coding.rounding)
        fields = _goodness(fit, x.column(-1), n[some.places], log_weights[some.places], coding.intercept)
        bread = np.where(np.isnan(fit.rss)[:, None, None], np.nan, about_zero(fit.inverse_root, fit.origin))
        note = notes_where(
            (x.n == 0, NO_ROWS),
            (np.isnan(fit.rss), NOT_FINITE),
            (np.isnan(fit.coefficients).all(axis=1), ALL_ZERO),
            (np.isnan(fields["df_resid"]), NO_RESIDUALS),
        )
        if kept:
            covariance, changed = _robust(kept[some.places[0]], fit, bread, fields, se)
            std_errors = covariance.std_errors
        else:
            covariance = classic_covariance(bread, fields["residual_sd"], fields["df_resid"])
            changed = {"se": se}
            std_errors = np.sqrt(diagonals(fit.inverse)) * fields["residual_sd"][:, None]  # which has more digits
        tests = wald_tests(fit.coefficients, std_errors, covariance.df, confidence)
        return {
            **fields,
            **changed,
            **some.frames.stored(),
            **term_moments(coding, fit.coefficients, *some.moments_of_terms()),
            "coefficients": coefficient_table(some.frames, tests),
            "intercept": coding.intercept,
            "df_tests": if_positive(covariance.df),
            "covariance_root": packed_roots(covariance.root),
            "weighted": n_weighted[some.places] > 0,
            "note": note,
        }

    return each_batch(models, framed_products(state, predictors, intercept))
