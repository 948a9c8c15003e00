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
    Given,
    Samples,
    Struct,
    Sum,
    Summary,
    derived,
)
from duckstat.functions.models.goodness import goodness
from duckstat.functions.models.panel_ols import INSTRUMENTED, fit_rows, notes_on_instruments
from duckstat.modelling import (
    FORMULA,
    FRAME,
    MISSING,
    PREDICTORS,
    RESPONSE,
    TERM_MOMENTS,
    TESTED,
    VERSION,
    Description,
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
from duckstat.modelling.absorbed import ABSORBED
from duckstat.modelling.coefficients import wald_tests
from duckstat.modelling.error_options import (
    CLUSTER,
    NAMED_ERROR_OPTIONS,
    SAMPLING_WEIGHT,
    SE,
    Errors,
    check_errors,
    kept_values,
)
from duckstat.modelling.frame import FOR_PREDICT, WITH_FORMULA
from duckstat.modelling.kept_rows import ALL_ZERO, NO_RESIDUALS, NO_ROWS, NOT_FINITE
from duckstat.modelling.standard_errors import (
    FOR_DIAGNOSIS,
    LAGS_USED,
    UNCERTAINTY,
    Covariance,
    cautions,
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
from duckstat.numerics.term_matrix import TermMatrix

INTERCEPT = Flag("intercept", True, doc="Whether to fit an intercept.")


@derived
def log_weight(weight: float) -> float:
    return math.log(weight) if weight > 0 else 0.0


@derived
def is_not_0_or_1(weight: float) -> float:
    return 0.0 if weight in (0, 1) else 1.0


@derived
def less_offset(y: float, offset: float) -> float:
    return y - offset


def _state(
    predictors: Terms,
    weight: list[Column],
    se: str,
    cluster: list[Column],
    sampling_weight: list[Column],
    strata: list[Column],
) -> tuple[Any, ...]:
    outcome = less_offset(RESPONSE, Given(predictors.offset)) if predictors.offset else RESPONSE
    kept_rows = kept_values(PREDICTORS, RESPONSE, PRECISION)(sampling_weight, strata)
    if predictors.formula.has_parts:
        return None, None, None, kept_rows
    weight_sums = [Sum(log_weight(PRECISION)), Sum(is_not_0_or_1(PRECISION))] if weight else None
    any_weight = SAMPLING_WEIGHT if sampling_weight else PRECISION
    products = term_products(predictors, outcome, weight=any_weight)
    is_robust = se != "classic" or cluster or sampling_weight or strata
    return (
        products,
        rows_with_weight(any_weight, weight + sampling_weight),
        weight_sums,
        kept_rows if is_robust else None,
    )


def _goodness(
    fit: LeastSquares, y: Summary, n: np.ndarray, log_weights: np.ndarray, intercept: bool, is_survey: bool
) -> Fields:
    total_squares = y.ss if intercept else y.ss + y.n * y.mean**2
    rank = np.count_nonzero(~np.isnan(fit.coefficients), axis=1)
    fields = goodness(fit.rss, total_squares, n, rank, intercept, np.nan if is_survey else log_weights)
    df = rank - intercept
    df_resid = np.where(np.isnan(fit.rss), np.nan, n - rank)
    f = ratio(np.maximum(total_squares - fit.rss, 0) / df, fit.rss / df_resid)
    if is_survey:  # as if the weights had a mean of 1
        fields["residual_sd"] *= np.sqrt(n / y.n)
    return f_result(f, df, df_resid) | fields | {"n": n, "outcome_mean": y.mean}


def _residuals(rows: FramedRows, x: TermMatrix, fit: LeastSquares) -> np.ndarray:
    """`x` is about the origin. With an intercept they are then centred, so that an offset costs no digits."""
    groups = rows.groups
    slopes = np.nan_to_num(fit.coefficients)
    slopes[:, 0] = 0
    if not x.has_intercept:
        return rows.y - x.times(slopes)
    residuals = (rows.y - groups.spread(groups.minima(rows.y))) - x.times(slopes)
    return residuals - groups.spread(groups.means(rows.weights, residuals))


def _robust(
    rows: FramedRows, fit: LeastSquares, bread: np.ndarray, classic: Fields, total_weights: np.ndarray
) -> tuple[Covariance, Fields]:
    """With the fields that robust errors change."""
    # 0 in a perfect fit, so that its rounding is not taken for noise, NaN with no residuals, and otherwise 1.
    noise_factor = np.sign(classic["residual_sd"])
    weights = rows.weights
    if rows.errors.sampling_weight:  # as they came, for the fit was made with those
        weights = weights * rows.groups.spread(total_weights / rows.groups.sizes)
    x = rows.x.less(fit.origin)
    scores = weights * _residuals(rows, x, fit) * rows.groups.spread(noise_factor)
    scored = ScoredRows(x, scores, weights, fit.inverse_root)
    covariance = robust_covariance(bread, scored, rows, classic["df_resid"], is_least_squares=True)
    is_tested = ~np.isnan(fit.coefficients) & (np.arange(rows.x.width) > 0)
    statistic, df = covariance.wald_f(fit.coefficients, is_tested)
    test = f_result(statistic, np.where(noise_factor > 0, df, classic["df"]), covariance.df)
    leverage_root = None if rows.errors.is_survey else packed_roots(bread)
    return covariance, test | kind_of_errors(rows) | {"leverage_root": leverage_root}


class Ols(HasResiduals, HasLikelihood):
    title = "Linear regression"
    reads = (*Regression.reads, "intercept")
    since: ClassVar = {**Regression.since, "intercept": 3}
    measures = "r2 adj_r2 within_r2 residual_sd statistic df df_resid p_value aic"
    family = Gaussian
    has_deviance_residuals = False
    tests_by_f = True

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

    def describe(self) -> Description:
        description = super().describe()
        if not self.frame.layout.formula.first_stage:
            return description
        notes = [*notes_on_instruments(self.stored), *description.notes]
        return replace(description, title="Two-stage least squares", notes=notes)


@model(
    RESPONSE, PREDICTORS.but(takes=("absorbed", "first_stage", "offsets")), INTERCEPT, PRECISION, SE, CONFIDENCE,
    FORMULA, CLUSTER, MISSING, *NAMED_ERROR_OPTIONS,
    kind=Ols,
    state=_state,
    returns=Struct(
        Struct(coefficients=TESTED), "r2 adj_r2 residual_sd", F_TEST, "aic bic n", FOR_PREDICT,
        Struct(intercept=BOOLEAN), VERSION, WITH_FORMULA, UNCERTAINTY, FOR_DIAGNOSIS, "n_missing", FRAME, TERM_MOMENTS,
        LAGS_USED, "within_r2", INSTRUMENTED, ABSORBED,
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
    confidence: float,
    **options: Any,
) -> Fields:
    """Ordinary or weighted least squares. The statistic is the F test of all terms but the intercept.

    A term that earlier ones explain gets NULL and the rest are fitted. A level's term is named `column=level`.
    Without an intercept, R² is uncentred and the first text predictor has a term for every level. Weights are inverse
    variances, as in R's `lm`. `aic` and `bic` count the coefficients but not the variance, as in statsmodels. With
    robust errors, tests still use t, and the F is Wald's. With `cluster`, `df_resid` is one less than `n_clusters`.

    The formula may have [absorbed effects and instruments](../panels.md). Such a fit keeps its rows in memory.

    A row that fits itself, such as the only one of its level, leaves `'hc2'` and `'hc3'` undefined for the terms that
    depend on it, as all of a predictor's do on its first level. The other errors and the F are as without
    that row. A term that rests on a single cluster has no error either.

    Example:
        SELECT ols(y, struct_pack(x, kind)).coefficients
        FROM (SELECT i AS x, ['a', 'b'][i % 2 + 1] AS kind, 2 * i + 3 * (i % 2) + i % 3 AS y FROM range(12) t(i))
    """
    errors = Errors.of(options)
    batches = [] if kept_rows is None else framed_rows(kept_rows, predictors, Roles(y, weight), intercept, errors)
    if predictors.offset:
        batches = [replace(rows, columns=rows.columns | {"outcome": rows.y - rows.offset}) for rows in batches]
    if predictors.formula.has_parts:
        return fit_rows(batches, options["threads"], confidence)
    log_weights, n_weighted = weight_sums or np.zeros((2, len(n)))
    # Rows and products have the same levels, and so fall into the same batches.
    rows_by_first_group = {rows.places[0]: rows for rows in batches}

    def models(some: FramedProducts) -> Fields:
        coding = some.frames.coding
        x = some.products
        fit = least_squares(x, coding.intercept, coding.rounding)
        own = some.places
        fields = _goodness(fit, x.column(-1), n[own], log_weights[own], coding.intercept, errors.is_survey)
        bread = np.where(np.isnan(fit.rss)[:, None, None], np.nan, about_zero(fit.inverse_root, fit.origin))
        reasons = [
            (x.n == 0, NO_ROWS),
            (np.isnan(fit.rss), NOT_FINITE),
            (np.isnan(fit.coefficients).all(axis=1), ALL_ZERO),
            (np.isnan(fields["df_resid"]), NO_RESIDUALS),
        ]
        if errors.are_classic:
            covariance = classic_covariance(bread, fields["residual_sd"], fields["df_resid"])
            changed = {"se": errors.name}
            std_errors = np.sqrt(diagonals(fit.inverse)) * fields["residual_sd"][:, None]  # which has more digits
        else:
            rows = rows_by_first_group[own[0]]
            covariance, changed = _robust(rows, fit, bread, fields, x.n)
            std_errors = covariance.std_errors
            reasons += cautions(rows, covariance, fit.coefficients)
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
            "weighted": n_weighted[own] > 0,
            "note": notes_where(*reasons),
        }

    return each_batch(models, framed_products(state, predictors, intercept))
